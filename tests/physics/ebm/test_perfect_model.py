import runpy
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from emulators.data.errors import EmulithError
from physics.ebm import perfect_model
from physics.ebm.perfect_model import run_perfect_model_test
from physics.ebm.priors import Priors
from physics.ebm.records import DEFAULT_PERIOD, read_forcing, read_model_runs
from physics.ebm.residuals import ResidualModel
from physics.ebm.two_layer import TwoLayer

SCRIPTS = Path(__file__).parents[3] / "scripts"
FORCING = read_forcing()
TOTAL_FORCING = FORCING["ssp245"].sum(axis=1)
RUN = pd.Series(287 + TwoLayer(1.1, 8, 100, 0.7).run(TOTAL_FORCING), TOTAL_FORCING.index)


def run_default_test(runs, forcing=FORCING):
    return run_perfect_model_test(runs, forcing, DEFAULT_PERIOD, Priors(), ResidualModel())


def test_prediction_uses_only_the_observed_period(monkeypatch):
    monkeypatch.setattr(perfect_model, "MAX_DRAWS", 100_000)
    runs = {"known": RUN, "jump": RUN + 3 * (RUN.index > 2020), "extreme": 20 * RUN}
    table = run_default_test({(name, "ssp245"): run for name, run in runs.items()})
    expected = RUN.loc[2081:2100].mean() - RUN.loc[1850:1900].mean()
    assert table["warming"].tolist() == pytest.approx([expected, expected + 3, 20 * expected])
    assert table["q50"][0] == table["q50"][1] == pytest.approx(expected, rel=0.1)
    assert table["covered"].tolist() == [True, False, False]
    assert table["degenerate"].tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("scenario", "run", "message"),
    [
        ("ssp245", RUN.loc[:2035], "covers 1750-2035.* reaches 2040"),
        ("ssp245", RUN.loc[1950:], "starts by 1900"),
        ("rcp45", RUN, "Unknown scenario 'rcp45'"),
        ("short", RUN, "forcing of short covers 1750-2050"),
    ],
)
def test_unusable_run_is_refused(scenario, run, message):
    with pytest.raises(EmulithError, match=message):
        run_default_test({("a", scenario): run}, FORCING | {"short": FORCING["ssp245"].loc[:2050]})


def test_default_range_covers_most_cmip5_models(shared_data):
    script = runpy.run_path(SCRIPTS / "prepare_model_runs.py")
    script["read_cmip5_runs"](shared_data).query("scenario == 'rcp85'").to_csv("r.csv", index=False)
    script["read_rcp_forcing"](shared_data).to_csv("forcing.csv", index=False)
    table = run_default_test(read_model_runs("r.csv"), read_forcing("forcing.csv"))
    assert len(table) > 30 and table["covered"].mean() >= 0.7


def test_defaults_equal_their_fits_to_the_sources(shared_data):
    script = runpy.run_path(SCRIPTS / "fit_ebm_priors.py")
    fits = script["fit_variability"](shared_data) | script["fit_observational_error"](shared_data)
    assert asdict(ResidualModel()) == pytest.approx(fits, rel=0.01)
    for name, fit in script["fit_two_layer_priors"](shared_data).iterrows():
        prior = Priors().parameters[name]
        np.testing.assert_allclose([prior.first, prior.second], fit, rtol=0.01)
