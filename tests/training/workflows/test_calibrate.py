from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from emulators.data.errors import EmulithError
from emulith.cli import main
from physics.ebm.one_layer import OneLayer
from physics.ebm.records import read_forcing
from training.workflows.calibrate import calibrate
from training.workflows.calibrate.plots import FIGURE_NAMES
from training.workflows.calibrate.workflow import TABLE_NAMES


def test_command_writes_and_tracks_its_tables_and_plots(capsys):
    Path("quick.yaml").write_text("effective_size: 1000\n")
    options = "--config quick.yaml --scenarios ssp370 --no-alternatives --replicates 2"
    assert main(["calibrate", "--out", "out", *options.split()]) == 0
    assert "Fraction of the variance that lies between" in capsys.readouterr().out
    assert pd.read_csv("out/structures.csv")["probability"].sum() == pytest.approx(1)
    projections = pd.read_csv("out/projections.csv")
    assert projections["year"].max() == 2300 and projections.notna().all(axis=None)
    uncertainty = pd.read_csv("out/uncertainty.csv").set_index(["reference", "quantity"])
    assert len(uncertainty) == 6 * 12 and not uncertainty["preferred"].any()
    assert uncertainty.loc["feedback_by_temperature", "published"]["temperature_2100"] == 2.3
    forcing = pd.read_csv("out/recent_forcing.csv", index_col="distribution")
    expected = read_forcing()["ssp245"].loc[1990:2020].sum(axis=1).mean()
    assert forcing.loc["prior", "q50"] == pytest.approx(expected, abs=0.01)
    assert forcing.loc["posterior", "q05"] > forcing.loc["prior", "q25"]
    assert pd.read_csv("out/ar6.csv")["q50"].tolist() == pytest.approx([3.6, 3.6], abs=0.5)
    assert {x.stem for x in Path("out").glob("*.png")} == {*FIGURE_NAMES} - {"perfect_model"}
    assert {x.stem for x in Path("out").glob("*.csv")} < {*TABLE_NAMES}
    assert list(Path("mlruns").rglob("uncertainty.csv"))


def test_custom_files_and_priors_recover_a_known_model():
    directory, years = Path("study"), np.arange(1900, 2061)
    directory.mkdir()
    forcing = pd.DataFrame(
        {"scenario": "high $^$ [a]", "year": years, "total": (years - 1900) / 40}
    )
    forcing.to_csv(directory / "forcing.csv", index=False)
    true_warming = OneLayer(7.3, 1.5).run(forcing["total"])
    noise = np.random.default_rng(0).normal(0, 0.2, len(years))
    record = pd.DataFrame({"year": years, "temperature": 14 + true_warming + noise})
    record[:100].to_csv(directory / "record.csv", index=False)
    record.assign(model="known", scenario=forcing["scenario"]).to_csv(
        directory / "runs.csv", index=False
    )
    (directory / "custom.yaml").write_text(
        "{method: cael2022, model_runs: runs.csv, observations: record.csv, "
        "forcing: forcing.csv, baseline: [1900, 1901], "
        "variability: 0.2, autocorrelation: 0, effective_size: 1000, forcing_scales: {total: 1}, "
        "structures: [linear, slow_feedback], priors: {slow_feedback: {uniform: [-0.2, -0.1]}}}"
    )
    result = calibrate("out", directory / "custom.yaml")
    tables = result.tables
    assert tables["perfect_model"][["first_year", "last_year"]].values.tolist() == [[2041, 2060]]
    assert "of 1 runs" in str(result) and Path("out/perfect_model.png").exists()
    parameters = tables["parameters"].set_index(["structure", "parameter"])
    assert parameters.loc["linear", "feedback"]["q50"] == pytest.approx(1.5, abs=0.15)
    assert parameters.loc["slow_feedback", "slow_feedback"].between(-0.2, -0.1).all()
    last = tables["outcomes"].set_index(["structure", "quantity"]).loc["all", "temperature_2060"]
    assert last["q50"] == pytest.approx(true_warming[-1], abs=0.25)
    u = tables["alternatives"].query("reference == 'linear' and quantity == 'temperature_2060'")
    u = u.set_index("assumptions")["u"]
    assert len(u) == 8 and u["nonlinear priors x10"] > u["as configured"]


@pytest.mark.filterwarnings("error:Even the best")
def test_misfit_of_every_member_warns():
    years = np.arange(1850, 1900)
    noisy = np.random.default_rng(0).normal(0, 0.3, len(years))
    pd.DataFrame({"year": years, "temperature": noisy}).to_csv("noisy.csv", index=False)
    with pytest.raises(UserWarning, match="Even the best member misfits"):
        calibrate("out", observations="noisy.csv", effective_size=1000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": {}}, "Did you mean 'priors'"),
        ({"priors": {"feedbak": "2"}}, "Did you mean 'feedback'"),
        ({"priors": {"feedback": {"normal": ["2", "1"]}}}, "feedback must be positive"),
        ({"priors": {"feedback": {"uniform": ["3", "1"]}}}, "priors.feedback: The lower bound"),
        ({"priors": {"feedback": {"gamma": ["3", "1"]}}}, "Unknown distribution 'gamma'"),
        ({"priors": {"feedback": ["1", "2"]}}, "expected a number or a distribution"),
        ({"forcing_scales": {"aerosols": "1"}}, "Did you mean 'aerosol'"),
        ({"structures": ["lineer"]}, "Did you mean 'linear'"),
        ({"scenarios": ["ssp46"]}, "Did you mean 'ssp460'"),
        ({"autocorrelation": "1"}, "within -1 and 1"),
        ({"method": "cael"}, "Did you mean 'cael2022'"),
        ({"method": "cael2022", "priors": {"exchange": "1"}}, "Unknown cael2022 parameter"),
        ({"baseline": [1900, 1850]}, "baseline: expected .first year, last year"),
        ({"trend_error": "-1"}, "trend_error must be zero or positive"),
        ({"model_forcing": "forcing.csv"}, "model_runs, which is not set"),
        ({"most_draws": "1000"}, "degenerate"),
        ({"baseline": [1700, 1750], "effective_size": 1000}, "baseline 1700-1750 must lie"),
    ],
)
def test_invalid_settings_are_named_and_nothing_is_written(options, message):
    with pytest.raises(EmulithError, match=message):
        calibrate("out", **options)
    assert not Path("out").exists()


def test_u_is_reported_when_one_structure_is_preferred():
    options = {"scenarios": ["ssp245"], "alternatives": False, "effective_size": 1000}
    # The record rules out so strong a slow feedback.
    priors = {"slow_feedback": 8}
    result = calibrate("out", structures=["linear", "slow_feedback"], priors=priors, **options)
    assert "preferred structure, linear" in str(result)
    assert result.build_headline()["u"].tolist() == pytest.approx([0, 0, 0], abs=0.05)


def test_foreign_files_need_force_and_inputs_are_never_replaced():
    Path("fit.csv").write_text("year,temperature\n2000,1\n2001,2\n")
    with pytest.raises(EmulithError, match="--force"):
        calibrate(".")
    with pytest.raises(EmulithError, match="is an input"):
        calibrate(".", observations="fit.csv", force=True)
    assert [path.name for path in Path().iterdir()] == ["fit.csv"]
