"""Parsing of sweep configurations, and their validation before fitting."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from emulators import EmulithError
from emulators.tables import read_ensemble
from tests.support import synthetic
from tests.support.sweep_cases import write_config
from training import cross_validate, fit
from training.config.sweep import SweepConfig, read_config
from training.sweeps.plan import plan_sweep
from training.workflows import simulate
from training.workflows.sweep.workflow import prepare_sweep

ENSEMBLE = synthetic.build_ensemble()


def parse_yaml_config(text):
    Path("mine.yaml").write_text(text, encoding="utf-8")
    return read_config("mine.yaml")[0]


def build_config(**entry):
    return {"emulators": {"a": entry}}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"emulator": {}}, "Unknown key 'emulator'. Did you mean 'emulators'?"),
        ({"data": {"driver": "a"}}, "data: Unknown key 'driver'. Did you mean 'drivers'?"),
        ({"data": {"drivers": "a"}}, "give `impacts` and any `drivers`, or else `simulate`"),
        ({"seed": "one"}, "seed: Input should be a valid integer"),
        ({"emulators": {"A": {}, "a": {}}}, "several emulators are called a"),
        ({"emulators": {"": {}}}, "at least 1 character"),
        ({"comparisons": {"t": ["autos"]}}, "'autos'. Did you mean 'auto'?"),
        (build_config(form="lsmt"), "emulators.a: Unknown form 'lsmt'. Did you mean 'lstm'?"),
        (build_config(form="mlp", epoch=3), "Unknown key of mlp 'epoch'. Did you mean 'epochs'?"),
        (build_config(form="ols1", epochs=3), "Unknown key of ols1 'epochs'"),
        (build_config(form="mlp", epochs=0), "emulators.a: epochs: Input should be greater"),
        (build_config(form="ols1", ridge="nan"), "ridge: Input should be a finite number"),
        (build_config(form="ols1", ridge=1, stepwise=True), "`ridge` or `stepwise`, not both"),
        (build_config(form="ols1", grid={"ridge": 1}), "grid must give a list of values"),
        (build_config(form="ols1", grid={"rige": [1]}), "Did you mean 'ridge'?"),
        (build_config(form="sklearn", regressor="SVRegressor"), "Unknown scikit-learn regressor"),
        (build_config(form="sklearn", regressor="SVR", parameters={"c": 1}), "argument 'c'"),
        (build_config(inputs=[]), "emulators.a: inputs: "),
        (build_config(inputs="global_temprature"), "Did you mean 'global_temperature'?"),
        (build_config(inputs={"variable": "gdp", "regions": ["nort"]}), "Did you mean 'north'?"),
        (build_config(memory={"lags": 500}), "less than or equal to 200"),
        ({"cv": "gmc"}, "Unknown scenario label in `cv` 'gmc'. Did you mean 'gcm'?"),
        ({"cv": "year"}, "Unknown scenario label in `cv` 'year'"),
        ({"cv": ["gcm", "GCM"]}, "`cv` has a scheme twice"),
        ({"cv": {"random": {"folds": 1}}}, "folds: Input should be greater than or equal to 2"),
        ({"cv": {"random": {}, "leave_out": "gcm"}}, "give `random` or `leave_out`"),
        ({"variables": {"gpd": {}}}, "Unknown variable 'gpd'. Did you mean 'gdp'?"),
        ({"variables": {"gdp": {"transform": "log_ratio"}}}, "`log_ratio` needs `relative_to`"),
        ({"variables": {"gdp": {"relative_to": [2010, 2001]}}}, "must be [first, last]"),
        (
            {"variables": {"gdp": {"transform": "log_ratio", "relative_to": 1990}}},
            "log ratio to 1990, but the drivers run from 2001 to 2030",
        ),
        (
            {"variables": {"global_*": {"transform": "log_ratio", "relative_to": 2030}}},
            "global_temperature must be positive",
        ),
        ({"targets": {"heta": {}}}, "Unknown target 'heta'. Did you mean 'heat'?"),
        ({"targets": {"heat": {"bounds": [1, 0]}}}, "must be [lower, upper]"),
    ],
)
def test_invalid_configuration_is_refused_at_planning(config, message):
    with pytest.raises(EmulithError) as error_info:
        plan_sweep(SweepConfig.parse(config, "mine.yaml"), ENSEMBLE)
    assert message in str(error_info.value)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"form": "ols2i"}, "260 inputs expand to 34,190 polynomial terms, and the limit is 5,000"),
        ({"form": "anfis", "partition": "grid"}, "fuzzy rules"),
        ({"form": "mlp", "hidden": [10**6]}, "less than or equal to 2048"),
        (
            {"form": "mlp", "grid": dict.fromkeys(["epochs", "patience", "seeds"], [1] * 500)},
            "125,000,000 points, and the limit is 1,000",
        ),
    ],
)
def test_limits_are_refused_before_anything_large_is_allocated(entry, message):
    (climate, _), impacts = synthetic.build_tables()
    noise = np.random.default_rng(0).normal(size=(len(climate), 258))
    ensemble = read_ensemble(climate.join(pd.DataFrame(noise).add_prefix("x")), impacts)
    tracemalloc.start()
    try:
        with pytest.raises(EmulithError, match=message):
            cross_validate(ensemble, build_config(**entry))
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2", "the key 'seed' appears twice"),
        ("cv: [gcm", "mine.yaml is not valid YAML"),
        ("", "mine.yaml must hold keys and values"),
        ("name: !!python/name:os.getcwd", "mine.yaml is not valid YAML"),
    ],
)
def test_bad_yaml_is_named(text, message):
    with pytest.raises(EmulithError, match=message):
        parse_yaml_config(text)


def test_yaml_labels_remain_strings():
    drivers, impacts = synthetic.build_tables()
    names = {"region": {"north": "NO"}, "gcm": {"cool": "010", "hot": "1e3"}}
    write_config(tables=([table.replace(names) for table in drivers], impacts.replace(names)))
    Path("sweep.yaml").write_text(
        "\ufeffdata:\r\n  drivers: [climate.csv, economy.csv]\r\n  impacts: impacts.csv\r\n"
        "  select: {region: NO, rcp: [2.6, 8.5], gcm: [010, 1e3]}\r\n"
        "emulators: {ols1: {ridge: 1e-3}, ols2: {stepwise: yes}}\r\n",
        encoding="utf-8",
    )
    plan = prepare_sweep("sweep.yaml")
    assert {region for _, region in plan.ensemble.targets} == {"NO"}
    assert set(plan.ensemble.scenarios.rcp) == {"rcp26", "rcp85"}
    assert len(plan.ensemble.scenarios) == 4
    line, curve = (emulator.trainer for emulator in plan.config.emulator_configs)
    assert (line.ridge, curve.stepwise) == (0.001, True)


def test_anchors_combine_inputs_and_settings():
    config = parse_yaml_config(
        """
        emulators:
          a: &base {form: ols2, ridge: 1, inputs: &climate [t, p]}
          b: {<<: *base, ridge: 2, inputs: [*climate, [{variable: gdp, regions: all}], year]}
        """
    )
    settings = config.emulator_configs[1].to_dict()
    assert (config.name, settings["form"], settings["ridge"]) == ("mine", "ols2", 2)
    assert settings["inputs"] == ["t", "p", {"variable": "gdp", "regions": "all"}, "year"]


def test_an_emulator_named_after_a_form_has_that_form():
    config = parse_yaml_config("emulators: {mlp: , OLS2: {ridge: 1}, lstm: {form: ols1}, mine: }")
    assert [emulator.form for emulator in config.emulator_configs] == [
        "mlp",
        "ols2",
        "ols1",
        "auto",
    ]


def test_a_grid_equals_its_points_written_out():
    grid = {"form": ["ols1", "ols2"], "memory": [{}, {"means": [2, 9]}]}
    result = cross_validate(ENSEMBLE, {"emulators": {"g": {"grid": grid}}, "cv": "gcm"})
    assert list(result.emulators) == [
        f"g-form={form}-memory={memory}"
        for form in grid["form"]
        for memory in ("none", "means_2+9")
    ]
    alone = cross_validate(
        ENSEMBLE, build_config(form="ols2", memory={"means": [2, 9]}) | {"cv": "gcm"}
    )
    point = result.predictions["g-form=ols2-memory=means_2+9", "gcm"]
    np.testing.assert_array_equal(point, alone.predictions["a", "gcm"])
    assert result.ranking.score.is_monotonic_increasing and result.ranking.score.is_unique


def test_simulator_paths_are_relative_to_configuration(monkeypatch):
    climate_paths = []
    monkeypatch.setattr(
        simulate.ImpactSimulator,
        "run",
        lambda self: climate_paths.append(self.climate) or synthetic.build_tables(),
    )
    prepare_sweep(
        write_config("a/b.yaml", data={"simulate": {"model": "impacts", "climate": "c.nc"}})
    )
    assert climate_paths == [Path("a/c.nc")]


def test_python_api_refuses_unused_keys():
    with pytest.raises(EmulithError, match="cannot have `data`"):
        cross_validate(ENSEMBLE, {"data": {"simulate": "ebm"}})
    with pytest.raises(EmulithError, match="`fit` makes one emulator"):
        fit(ENSEMBLE, "ols1", grid={"ridge": [0, 1]})
