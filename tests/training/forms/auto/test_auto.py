"""`auto` as users run it, on synthetic ensembles."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from emulators.forms.mlp import Mlp
from emulators.tables import read_ensemble
from tests.support import synthetic
from training import cross_validate, fit

CLIMATE = synthetic.build_tables()[0][0]
CONFIG = {"inputs": ["global_temperature", "year"], "cv": "gcm"}


@pytest.fixture(scope="module")
def result():
    warming = CLIMATE.global_temperature
    sectors = {
        "line": 2 * warming,
        "curve": (warming - 1.5) ** 2,
        "slow": warming.groupby([CLIMATE.gcm, CLIMATE.rcp]).transform(
            lambda run: run.ewm(alpha=0.2, adjust=False).mean()
        ),
        "threshold": np.tanh(5 * (warming - 1)),
    }
    impacts = CLIMATE.drop(columns="global_temperature").assign(**sectors)
    impacts = impacts.melt(["gcm", "rcp", "year"], var_name="sector")
    impacts["value"] += np.random.default_rng(1).normal(0, 0.02, len(impacts))
    emulators = {"auto": {}, "ols2i": {}}
    return cross_validate(read_ensemble(CLIMATE, impacts), CONFIG | {"emulators": emulators})


def test_auto_selects_simplest_adequate_model(result):
    models = result.tables.choices.groupby("sector").model.agg(" + ".join)
    assert models["line"] == "ols1" and models["curve"] == "ols2"
    assert "means" in models["slow"] and re.search("mlp|gp", models["threshold"])
    np.testing.assert_allclose(result.tables.choices.groupby("sector").weight.sum(), 1)


def test_auto_matches_ols2i_and_outperforms_it_on_memory_and_thresholds(result):
    scores = result.metrics.pivot(index="sector", columns="emulator", values="rsr")
    ratio = scores["auto"] / scores["ols2i"]
    assert ratio.max() < 1.05 and ratio[["slow", "threshold"]].max() < 0.5


def build_design(compute_values, run_count=45, input_count=6):
    """Return an ensemble with no time axis, whose inputs are uniform on [-1, 1]."""
    inputs = np.random.default_rng(0).uniform(-1, 1, (run_count, input_count))
    members = {"member": [f"m{index}" for index in range(run_count)]}
    parameters = pd.DataFrame(members | {f"x{i}": column for i, column in enumerate(inputs.T)})
    impacts = pd.DataFrame(members | {"sector": "loss", "value": compute_values(*inputs.T)})
    return read_ensemble(parameters, impacts)


def cross_validate_design(ensemble):
    config = {"emulators": {"auto": {}, "ols2i": {}}, "cv": [{"random": {"folds": 5}}]}
    result = cross_validate(ensemble, config)
    return result.metrics.set_index("emulator").rsr, " + ".join(result.tables.choices.model)


def test_auto_matches_ols2i_on_small_quadratic_design():
    noise = np.random.default_rng(1).normal(0, 0.01, 45)
    rsr, _ = cross_validate_design(
        build_design(lambda a, b, c, d, e, f: a * b + c * d + e * f + a**2 - c + noise)
    )
    assert rsr["auto"] < 1.1 * rsr["ols2i"] < 0.1


def test_auto_selects_gaussian_process_on_smooth_design():
    rsr, models = cross_validate_design(build_design(lambda a, b, c: np.sin(4 * a) + b, 45, 3))
    assert "gp" in models and rsr["auto"] < 0.2 * rsr["ols2i"]


def test_auto_transforms_multiplicative_target():
    rsr, models = cross_validate_design(build_design(lambda a, b, c: np.exp(3 * a + b - c), 30, 3))
    assert models == "ols1 of transformed values" and rsr["auto"] < 1e-4


def test_auto_stays_near_mean_without_signal():
    rsr, _ = cross_validate_design(
        build_design(lambda *_: np.random.default_rng(1).normal(size=45))
    )
    assert rsr["auto"] < 1.15 and rsr["ols2i"] > 1.5


@pytest.mark.filterwarnings("ignore::emulators.RangeWarning")
def test_auto_obeys_declarations_with_networks_in_its_blend():
    drivers = CLIMATE[["gcm", "rcp", "year", "global_temperature"]]
    noise = np.random.default_rng(1).normal(0, 0.05, len(drivers))
    values = np.tanh(4 * (drivers.global_temperature - 1)) + np.tanh(4) + noise
    impacts = drivers.drop(columns="global_temperature").assign(sector="loss", value=values)
    declarations = {"zero_at": {"global_temperature": 0}, "increasing_in": ["global_temperature"]}
    emulator = fit(
        read_ensemble(drivers, impacts),
        inputs=["global_temperature"],
        targets={"loss": declarations},
        cv=[{"random": {"folds": 2}}],
    )
    assert any(isinstance(stack.form, Mlp) for stack in emulator.stacks)
    levels = np.linspace(0, drivers.global_temperature.max(), 40)
    paths = pd.DataFrame({"run": range(40), "global_temperature": levels}).merge(
        drivers[["year"]].drop_duplicates(), how="cross"
    )
    table = emulator.predict(paths).query("year == year.max()")
    predicted = table.sort_values("run", key=lambda runs: runs.astype(int)).value.to_numpy()
    assert abs(predicted[0]) < 1e-12 and (np.diff(predicted) >= -1e-12).all()
    np.testing.assert_allclose(predicted, np.tanh(4 * (levels - 1)) + np.tanh(4), atol=0.15)


def test_scikit_learn_regressor_is_scored_but_not_saved():
    entry = {
        "form": "sklearn",
        "regressor": "KNeighborsRegressor",
        "parameters": {"n_neighbors": 3},
    }
    ensemble = synthetic.build_ensemble()
    result = cross_validate(ensemble, CONFIG | {"emulators": {"near": entry}})
    assert not result.emulators

    table = CLIMATE.sort_values(["gcm", "rcp", "year"])
    test_mask, inputs = (table.gcm == "hot").to_numpy(), table[CONFIG["inputs"]]
    pipeline = make_pipeline(StandardScaler(), KNeighborsRegressor(3))
    pipeline.fit(inputs[~test_mask], ensemble.values[0].ravel()[~test_mask])
    actual = result.predictions["near", "gcm"][0].ravel()[test_mask]
    np.testing.assert_allclose(actual, pipeline.predict(inputs[test_mask]), atol=1e-5)
