"""Fitting static and categorical inputs, ragged years and weights, on synthetic closed forms."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

from emulators import EmulithError
from emulators.data.ensemble import Column, Drivers, Ensemble, Target
from training import cross_validate, fit
from training.config.sweep import SweepConfig
from training.forms import TRAINERS
from training.forms.polynomial.trainer import Ols1Trainer
from training.sweeps.plan import plan_sweep
from training.workflows.sweep.workflow import prepare_sweep

RUN_COUNT = 6
YEARS = np.arange(2000, 2040)
LABELS = pd.DataFrame({"run": list("abcdef"), "family": list("xxxyyz")})
SENSITIVITY = np.array([2.0, 3.5, 2.5, 4.0, 3.0, 5.0])
FAMILY_EFFECTS = np.array([0.0, 0, 0, 6, 6, 30])


def draw_forcing(years=YEARS):
    return np.random.default_rng(0).uniform(1, 3, (RUN_COUNT, len(years)))


def build_ensemble(forcing, impacts, years=YEARS, **static):
    """`forcing` is [run, year], and `impacts` [run, year] or [target, run, year]."""
    impacts = impacts.reshape(-1, *forcing.shape)
    static = {Column(name): values for name, values in static.items()}
    drivers = Drivers(LABELS, years, (Column("forcing"),), forcing[..., None], static=static)
    targets = tuple(Target("loss", f"r{index}") for index in range(len(impacts)))
    return Ensemble(drivers, targets, years, impacts)


def build_table(forcing, years=YEARS):
    table = pd.DataFrame(forcing, LABELS["run"], pd.Index(years, name="year"))
    return table.stack().dropna().rename("forcing").reset_index()


def validate(ensemble, emulator=None, **keys):
    """Return the result and the out-of-fold predictions [target, run, year] of a linear fit."""
    config = {"inputs": "forcing", "cv": "run", "groups": "run"} | keys
    result = cross_validate(ensemble, config | {"emulators": {"ols1": emulator or {}}})
    return result, result.predictions["ols1", config["cv"]]


def plan_emulator(ensemble, emulator, **keys):
    config = {"inputs": "forcing", "cv": "run", "emulators": {"test": emulator}} | keys
    return plan_sweep(SweepConfig.parse(config, "test"), ensemble)


def test_static_and_categorical_inputs_get_no_memory_or_base_period():
    forcing = draw_forcing()
    anomaly = forcing - forcing[:, :1]
    impacts = anomaly.cumsum(axis=1) + (2 * SENSITIVITY + FAMILY_EFFECTS)[:, None]
    result, _ = validate(
        build_ensemble(forcing, impacts, sensitivity=SENSITIVITY),
        {"memory": {"cumulative": True}},
        inputs=["sensitivity", "family", "forcing"],
        variables={"*": {"relative_to": 2000}},
    )
    assert result.plan.jobs["ols1"].feature_spec.input_maps[0].input_count == 6
    table = build_table(forcing).merge(LABELS.assign(sensitivity=SENSITIVITY))
    predicted = result.emulators["ols1"].predict(table)["value"]
    np.testing.assert_allclose(predicted, impacts.ravel(), atol=1e-8)


def test_pattern_does_not_select_a_label():
    plan = plan_emulator(build_ensemble(draw_forcing(), draw_forcing()), {"inputs": "f*"})
    assert plan.jobs["test"].feature_spec.inputs.columns == (Column("forcing"),)


def test_base_period_of_a_static_input_is_refused():
    ensemble = build_ensemble(draw_forcing(), draw_forcing(), sensitivity=SENSITIVITY)
    with pytest.raises(EmulithError, match="cannot have `relative_to`: it is constant in a run"):
        plan_emulator(ensemble, {}, variables={"sensitivity": {"relative_to": 2000}})


def test_unseen_category_is_the_weighted_mean_of_the_training_categories():
    forcing = draw_forcing()
    ensemble = build_ensemble(forcing, forcing + FAMILY_EFFECTS[:, None])
    keys = {"inputs": ["forcing", "family"], "cv": "family"}
    _, [predicted] = validate(ensemble, **keys)
    np.testing.assert_allclose((predicted - forcing)[[0, 3, 5], 0], [14, 7.5, 2.4], atol=1e-5)
    _, [predicted] = validate(ensemble, weights={"equal": "family"}, **keys)
    np.testing.assert_allclose((predicted - forcing)[[0, 3, 5], 0], [18, 15, 3], atol=1e-5)


def test_category_is_unseen_for_a_target_that_lacks_its_training_runs():
    forcing = draw_forcing()
    impacts = np.stack([forcing + FAMILY_EFFECTS[:, None]] * 2)
    impacts[1, 4] = np.nan
    _, predicted = validate(build_ensemble(forcing, impacts), inputs=["forcing", "family"])
    np.testing.assert_allclose((predicted - forcing)[:, 3, 0], [6, 7.5], atol=1e-5)


@pytest.mark.parametrize("memory", [{"cumulative": True}, {"filters": 5}])
def test_memory_of_a_late_run_starts_in_its_first_year(memory):
    forcing = draw_forcing()
    forcing[0, :15] = forcing[1, 25:] = np.nan
    decay = 1.0 if "cumulative" in memory else np.exp(-1 / 5)
    ages = YEARS - YEARS[:, None]
    impacts = np.nan_to_num(forcing) @ np.triu(decay**ages) + 0 * forcing
    result, [predicted] = validate(build_ensemble(forcing, impacts), {"memory": memory})
    np.testing.assert_allclose(predicted, impacts, atol=1e-4)
    assert any("after 2000 for (run=a" in note for note in result.plan.notes)
    table = result.emulators["ols1"].predict(build_table(forcing))
    np.testing.assert_allclose(table["value"], impacts[~np.isnan(impacts)], atol=1e-8)
    assert table["in_range"].all()


@pytest.mark.parametrize("form", ["ols1", "ols2", "ols2i"])
def test_saved_target_that_lacks_a_category_stays_between_the_others(form):
    forcing = draw_forcing()
    impacts = np.stack([forcing + FAMILY_EFFECTS[:, None]] * 2)
    impacts[1, 5] = np.nan
    emulator = fit(build_ensemble(forcing, impacts), form, inputs=["forcing", "family"], cv="run")
    with pytest.warns(UserWarning, match="family"):
        table = emulator.predict(pd.DataFrame({"family": ["z"], "year": 2020, "forcing": 2.0}))
    assert table["value"][0] == pytest.approx(32) and 2 < table["value"][1] < 8
    assert table["in_range"].tolist() == [True, False]


def test_memory_interpolates_uneven_years_as_prediction_does():
    years = np.array([2000, 2005, 2010, 2020, 2030])
    forcing, steps = draw_forcing(years), np.arange(2000, 2031, 5)
    sums = np.array([np.interp(steps, years, run).cumsum() for run in forcing])
    impacts = sums[:, np.isin(steps, years)]
    ensemble = build_ensemble(forcing, impacts, years)
    result, [predicted] = validate(ensemble, {"memory": {"cumulative": True}})
    np.testing.assert_allclose(predicted, impacts, atol=1e-5)
    assert result.plan.notes == ("For memory, the drivers are interpolated to 5-year steps.",)
    table = result.emulators["ols1"].predict(build_table(forcing, years))
    np.testing.assert_allclose(table["value"], impacts.ravel(), atol=1e-8)


def test_long_gap_is_fitted_without_memory_and_refused_with_it():
    years = np.array([1900, 2000, 2005, 2050, 2300])
    forcing = draw_forcing(years)
    ensemble = build_ensemble(forcing, 2 * forcing - 1, years)
    result, predicted = validate(ensemble)
    np.testing.assert_allclose(predicted, ensemble.values, atol=1e-5)
    assert not result.plan.notes
    plan = plan_emulator(ensemble, {"form": "auto"})
    assert plan.jobs["test"].feature_spec.input_maps[0].memory_input_count == 0
    assert "gets no memory" in plan.notes[0]
    for emulator in {"form": "lstm"}, {"form": "ols1", "memory": {"means": 5}}:
        with pytest.raises(EmulithError, match="skip from 2050 to 2300"):
            plan_emulator(ensemble, emulator)


def test_long_gap_in_one_run_is_named():
    forcing = draw_forcing()
    forcing[2, 5:20] = np.nan
    with pytest.raises(EmulithError, match=r"run=c.* skip from 2004 to 2020"):
        plan_emulator(build_ensemble(forcing, forcing), {"form": "lstm"})


def test_impacts_between_driver_years_use_interpolated_drivers():
    complete = np.outer(SENSITIVITY, np.linspace(1, 2, len(YEARS)))
    forcing = complete.copy()
    forcing[0, 1:5] = forcing[1, 5:20] = np.nan
    result, [predicted] = validate(build_ensemble(forcing, 3 * complete))
    expected = 3 * complete
    expected[1, 5:20] = np.nan
    np.testing.assert_allclose(predicted, expected, atol=1e-5)
    dropped_note, interpolated_note = result.plan.notes
    assert "15 years of (run=b" in dropped_note and "in 4 years" in interpolated_note


def test_base_period_uses_the_years_of_each_run():
    forcing = draw_forcing()
    forcing[0, :5] = np.nan
    ensemble, settings = build_ensemble(forcing, forcing), {"relative_to": [2000, 2009]}
    with pytest.raises(EmulithError, match=r"for run=a.* covers only part of the base period"):
        plan_emulator(ensemble, {}, variables={"forcing": settings})
    plan = plan_emulator(ensemble, {}, variables={"forcing": settings | {"baseline": 7}})
    means = np.r_[7, forcing[1:, :10].mean(axis=1)]
    features = plan.jobs["test"].feature_spec.features
    np.testing.assert_allclose(features[-1, :, 0], forcing[:, -1] - means)


def test_training_range_covers_only_rows_with_impacts():
    forcing = draw_forcing()
    forcing[0, 10], forcing[1, 20] = 9, 5
    impacts = np.stack([forcing, forcing])
    impacts[:, 0, 10] = impacts[1, 1, 20] = np.nan
    result, _ = validate(build_ensemble(forcing, impacts))
    with pytest.warns(UserWarning, match="forcing"):
        table = result.emulators["ols1"].predict(
            pd.DataFrame({"year": [2010, 2020, 2030], "forcing": [2, 4.5, 6]})
        )
    assert table["in_range"].tolist() == [True, True, False, True, False, False]


def test_weighted_fit_with_scattered_gaps_equals_least_squares():
    generator, forcing = np.random.default_rng(1), draw_forcing()
    impacts = forcing + generator.normal(size=(3, *forcing.shape))
    impacts[generator.random(impacts.shape) < 0.3] = np.nan
    result, _ = validate(build_ensemble(forcing, impacts), weights={"equal": "family"})
    weights = np.broadcast_to(1 / np.array([3, 3, 3, 2, 2, 1])[:, None], forcing.shape)
    expected = []
    for values, mask in zip(impacts, ~np.isnan(impacts), strict=True):
        line = np.polyfit(forcing[mask], values[mask], 1, w=np.sqrt(weights[mask]))
        expected.append(np.polyval(line, 2))
    table = result.emulators["ols1"].predict(pd.DataFrame({"year": [2020], "forcing": [2.0]}))
    np.testing.assert_allclose(table["value"], expected)


def test_trainer_without_weight_support_receives_no_padding(monkeypatch):
    class UnweightedTrainer(Ols1Trainer):
        supports_weights: ClassVar[bool] = False

        def fit(self, training_sets, context):
            assert all(training_set.row_weights is None for training_set in training_sets)
            return super().fit(training_sets, context)

    monkeypatch.setitem(TRAINERS, "unweighted", UnweightedTrainer)
    forcing = draw_forcing()
    impacts = forcing + 5
    impacts[0, :9] = np.nan
    result, [predicted] = validate(
        build_ensemble(forcing, impacts), {"form": "unweighted"}, weights={"equal": "family"}
    )
    np.testing.assert_allclose(predicted, impacts, atol=1e-5)
    assert "does not support weights" in result.plan.notes[0]


def test_default_inputs_omit_year_without_a_time_axis():
    static = {Column("sensitivity"): SENSITIVITY}
    drivers = Drivers(LABELS, np.zeros(1, int), (), np.empty((RUN_COUNT, 1, 0)), static=static)
    drivers = replace(drivers, has_time_axis=False)
    impacts = SENSITIVITY[None, :, None] ** 2
    ensemble = Ensemble(drivers, (Target("loss", "all"),), drivers.years, impacts)
    emulator = fit(ensemble, "ols2", cv="run")
    assert emulator.predict(pd.DataFrame({"sensitivity": [4.5]}))["value"].item() == pytest.approx(
        20.25
    )
    with pytest.raises(EmulithError, match="`year` cannot be an input"):
        fit(ensemble, "ols2", inputs=["sensitivity", "year"])


def test_data_keys_reach_the_reader(tmp_path):
    table = build_table(draw_forcing(YEARS[:3]), YEARS[:3])
    table.to_csv(tmp_path / "drivers.csv", index=False)
    impacts = table.rename(columns={"forcing": "value"}).assign(
        weight=np.repeat([1, 3, 2, 2, 2, 9], 3), publication=np.arange(len(table)) % 2
    )
    impacts.drop(index=1).to_csv(tmp_path / "impacts.csv", index=False)
    data = {
        "drivers": str(tmp_path / "drivers.csv"),
        "impacts": str(tmp_path / "impacts.csv"),
        "ignore_columns": "publication",
        "missing_rows": "zero",
        "exclude": {"run": "f"},
    }
    plan = prepare_sweep({"data": data, "weights": {"column": "weight"}, "emulators": {"ols1": {}}})
    assert plan.ensemble.scenarios["run"].tolist() == list("abcde")
    assert plan.ensemble.values[0, 0, 1] == 0
    assert plan.run_weights.tolist() == [0.5, 1.5, 1, 1, 1]
    assert list(plan.jobs["ols1"].feature_spec.inputs.column_slices) == ["forcing", "year"]
