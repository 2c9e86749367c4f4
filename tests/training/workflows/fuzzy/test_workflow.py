"""`emulith fuzzy`, from the command line and from Python."""

from pathlib import Path

import pandas as pd
import pytest

from emulators.data.errors import EmulithError
from emulith.cli import main
from physics.fuzzy import read_history
from training.workflows.fuzzy import fuzzy


def test_command_validates_projects_and_tracks():
    assert main(["fuzzy", "--out", "out"]) == 0
    runs, scores = pd.read_csv("out/validation.csv"), pd.read_csv("out/scores.csv")
    assert runs.query("test == 'hindcast from 1961' and predictor == 'fuzzy'").run.nunique() == 50

    rmse = scores.set_index(["test", "sector", "predictor"]).sort_index().rmse
    pooled_rmse = rmse["all forecasts from 1950-2000"]
    observed = read_history().temperature
    squared_errors = [
        (observed.loc[year : year + 14] - observed[year - 1]) ** 2 for year in range(1950, 2001)
    ]
    expected = pd.concat(squared_errors).mean() ** 0.5
    assert pooled_rmse["temperature", "persistence"] == pytest.approx(expected)
    assert round(pooled_rmse["temperature", "fuzzy"], 2) <= 0.15
    assert pooled_rmse["concentration", "fuzzy"] < pooled_rmse["concentration", "trend"]

    projections = pd.read_csv("out/projections.csv")
    assert projections.year.max() == 2029
    assert projections.eval("lower < value < upper").all()
    figure_names = {"training", "validation", "forecasts", "emissions", "projections", "surfaces"}
    assert {path.stem for path in Path("mlruns").rglob("*.png")} == figure_names


def test_short_history_and_unlabelled_pathway_extrapolate_without_interval():
    history = read_history().loc[1970:].drop(columns=["lower", "upper"]).reset_index()
    result = fuzzy(
        "out",
        history=history,
        emissions=pd.DataFrame({"year": [2020, 2050], "emissions": [11.0, 8.0]}),
        until=2040,
        extrapolate=True,
        hindcasts=[1990],
        forecast=2010,
    )
    assert result.projections.dropna().year.max() == 2019
    assert "Projected for 2040:" in str(result)


@pytest.mark.parametrize(
    ("options", "message"), [({"seed": -1}, "seed"), ({"method": "physicl"}, "physical")]
)
def test_invalid_option_raises_before_writing(options, message):
    with pytest.raises(EmulithError, match=message):
        fuzzy("out", **options)
    assert not Path("out").exists()
