"""Every trainer on weights, missing rows, categorical inputs and ensembles with no time axis."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm

from emulators.model.input_map import InputMap
from emulators.model.memory import Memory
from emulators.ops.numpy_backend import NUMPY
from tests.support.training_sets import build_training_set, fit_and_predict
from training.forms import TRAINERS
from training.forms.trainer import FitContext

CASES = {
    "ols1": TRAINERS["ols1"](),
    "ols2": TRAINERS["ols2"](),
    "ols2i": TRAINERS["ols2i"](),
    "ridge": TRAINERS["ols2i"](ridge=0.01),
    "stepwise": TRAINERS["ols2i"](stepwise=True),
    "mlp": TRAINERS["mlp"](hidden=[8], epochs=10),
    "lstm": TRAINERS["lstm"](hidden=[8], epochs=10),
    "windowed lstm": TRAINERS["lstm"](hidden=[8], epochs=5, window=2),
    "anfis": TRAINERS["anfis"](epochs=3),
    "projected anfis": TRAINERS["anfis"](epochs=3, directions=1),
    "gp": TRAINERS["gp"](),
    "sklearn": TRAINERS["sklearn"](regressor="LinearRegression"),
    "auto": TRAINERS["auto"](),
}
parametrize_cases = pytest.mark.parametrize("case", CASES)
RNG = np.random.default_rng(0)
SERIES = RNG.normal(size=(4, 12, 2))
VALUES = np.sin(SERIES[..., :1]) + RNG.normal(0, 0.1, (4, 12, 1))
WEIGHTS = RNG.uniform(0.2, 3, (4, 12)) * (RNG.random((4, 12)) > 0.2) * (np.arange(12) != 5)
WEIGHTS[0, 0] = 0


def compute_rms(values):
    return np.sqrt(np.mean(values**2))


@pytest.mark.parametrize("case", ["ols2i", "stepwise"])
def test_weighted_polynomial_matches_statsmodels(case):
    training_set = build_training_set(SERIES, VALUES, row_weights=WEIGHTS)
    actual = fit_and_predict(CASES[case], training_set, SERIES).ravel()
    terms = CASES[case].form.compute_terms(NUMPY, training_set.scale_inputs(SERIES).reshape(48, 2))
    row_mask = WEIGHTS.ravel() > 0
    if case == "stepwise":
        [[stack]] = CASES[case].fit([training_set], FitContext())
        terms = terms[:, stack.parameters["coefficients"].ravel() != 0]
    terms = sm.add_constant(terms)
    reference = sm.WLS(VALUES.ravel()[row_mask], terms[row_mask], WEIGHTS.ravel()[row_mask]).fit()
    np.testing.assert_allclose(actual, reference.predict(terms), atol=1e-10)


@pytest.mark.parametrize(
    "trainer",
    [CASES["ols2i"], CASES["ridge"], CASES["sklearn"], TRAINERS["anfis"](rules=1, epochs=1)],
)
def test_weight_of_two_equals_repeated_run(trainer):
    counts = 1 + (np.arange(12) < 4)
    weighted = build_training_set(SERIES, VALUES, row_weights=np.tile(counts, (4, 1)).astype(float))
    repeated = build_training_set(SERIES.repeat(counts, axis=1), VALUES.repeat(counts, axis=1))
    np.testing.assert_allclose(weighted.output_std, repeated.output_std)
    np.testing.assert_allclose(
        fit_and_predict(trainer, weighted, SERIES), fit_and_predict(trainer, repeated, SERIES)
    )


@parametrize_cases
def test_padding_of_missing_rows_does_not_affect_fit(case):
    padded_series = np.where(WEIGHTS.any(axis=0)[:, None], SERIES, 1e9)
    padded_values = np.where(WEIGHTS[..., None] > 0, VALUES, 1e9)
    actual, expected = (
        fit_and_predict(CASES[case], build_training_set(*arrays, row_weights=WEIGHTS), SERIES)
        for arrays in ((padded_series, padded_values), (SERIES, VALUES))
    )
    assert CASES[case].supports_weights
    np.testing.assert_allclose(actual, expected, atol=1e-9, equal_nan=False)


@parametrize_cases
def test_conflicting_runs_give_their_weighted_mean(case):
    series = np.tile(SERIES, (1, 2, 1))
    signs, weights = np.repeat([[1.0, -1.0], [9.0, 1.0]], 12, axis=1)
    training_set = build_training_set(
        series,
        series[..., :1] * signs[:, None],
        row_weights=np.tile(weights, (4, 1)),
        labels=np.arange(24)[None] % 12,
        group_ids=np.arange(24) % 12,
    )
    predictions = fit_and_predict(CASES[case], training_set, SERIES)
    slope = np.polyfit(SERIES[..., 0].ravel(), predictions.ravel(), 1)[0]
    assert slope == pytest.approx(0.8, abs=0.1)


@parametrize_cases
@pytest.mark.parametrize("year_count", [1, 4])
def test_indicators_are_fitted_and_absent_category_is_interpolated(case, year_count):
    rng, scenario_count = np.random.default_rng(1), 240 // year_count
    warming = rng.normal(size=(year_count, scenario_count, 1))
    categories = rng.permutation(scenario_count) % 4
    effects = np.array([-1.0, 0.0, 2.0, 0.0])[categories, None]
    # The second variable is balanced and binary, so that its indicators' squares are constant.
    indicators = np.hstack([np.eye(4)[categories], np.eye(2)[np.arange(scenario_count) % 2]])
    series = np.concatenate([warming, np.tile(indicators, (year_count, 1, 1))], axis=-1)
    values = warming + effects
    training_set = build_training_set(
        series,
        values + rng.normal(0, 0.05, values.shape),
        input_map=InputMap(np.arange(7)[None], (), 1),
        resolution=np.zeros(7),
    ).select_scenarios(categories < 3)
    predictions = fit_and_predict(CASES[case], training_set, series)
    assert compute_rms((predictions - values)[:, categories < 3]) < 0.35
    absent_effects = (predictions - warming)[:, categories == 3]
    assert -1.2 < absent_effects.mean() < 2.2 and absent_effects.std() < 0.7


def test_drop_missing_rows_keeps_each_existing_row_in_its_group():
    dropped = build_training_set(SERIES, VALUES, row_weights=WEIGHTS).drop_missing_rows()
    assert dropped.row_weights is None
    np.testing.assert_array_equal(dropped.series[0], SERIES[WEIGHTS > 0])
    np.testing.assert_array_equal(dropped.values[0], VALUES[WEIGHTS > 0])
    np.testing.assert_array_equal(dropped.group_ids, np.nonzero(WEIGHTS)[1])


def test_drop_missing_rows_keeps_time_axis_of_rectangular_rows():
    weights = np.outer([0, 1, 1, 1], np.arange(12.0))
    dropped = build_training_set(SERIES, VALUES, row_weights=weights).drop_missing_rows()
    np.testing.assert_array_equal(dropped.series, SERIES[:, 1:])
    np.testing.assert_array_equal(dropped.values, VALUES[1:, 1:])
    assert dropped.observed_indices.tolist() == [1, 2, 3]


def test_regressor_without_sample_weight_does_not_support_weights():
    assert not TRAINERS["sklearn"](regressor="KNeighborsRegressor").supports_weights


def test_memory_begins_at_start_indices():
    memory, full = (Memory("sum"),), build_training_set(SERIES, VALUES)
    series = replace(full, start_indices=np.arange(12) % 2).add_memory(memory).series
    np.testing.assert_allclose(series[:, ::2, 2:], SERIES[:, ::2].cumsum(axis=0))
    np.testing.assert_allclose(series[1:, 1::2, 2:], SERIES[1:, 1::2].cumsum(axis=0))
