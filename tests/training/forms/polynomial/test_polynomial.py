from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import Ridge

from emulators.tables import read_ensemble
from training import cross_validate, fit
from training.forms.polynomial.stepwise import solve_stepwise

NAMES = ["warming", "gdp", "population", "per_head"]


def build_table(seed=0):
    """Build inputs of very different scales, where `per_head` is exactly gdp minus population."""
    rng = np.random.default_rng(seed)
    rows = pd.MultiIndex.from_product([list("abcdef"), range(2001, 2041)], names=["run", "year"])
    inputs = rng.normal([1, 900, 20], [0.5, 40, 3], (len(rows), 3))
    frame = pd.DataFrame(inputs, rows, NAMES[:3]).eval("per_head = gdp - population")
    signal = frame.eval("3 + 2 * warming - 0.01 * gdp + 0.5 * warming**2")
    return frame.assign(value=signal + rng.normal(0, 0.1, len(rows))).reset_index()


def build_ensemble(frame):
    return read_ensemble(frame.drop(columns="value"), frame[["run", "year", "value"]])


def build_terms(inputs, form):
    columns = dict(inputs.items())
    if form != "ols1":
        columns |= {f"{name}^2": inputs[name] ** 2 for name in inputs}
    if form == "ols2i":
        columns |= {f"{a}*{b}": inputs[a] * inputs[b] for a, b in combinations(inputs, 2)}
    return pd.DataFrame({"intercept": 1.0, **columns})


@pytest.mark.filterwarnings("ignore:.*rank-deficient")
@pytest.mark.parametrize("form", ["ols1", "ols2", "ols2i"])
def test_held_out_predictions_equal_statsmodels_on_collinear_inputs(form):
    frame = build_table()
    result = cross_validate(build_ensemble(frame), {"inputs": NAMES, "emulators": {form: {}}})
    design_matrix = build_terms((frame[NAMES] - frame[NAMES].mean()) / frame[NAMES].std(), form)
    fitted = sm.OLS(frame.value, design_matrix).fit().fittedvalues
    predicted = result.emulators[form].predict(frame.drop(columns="value")).value
    np.testing.assert_allclose(predicted, fitted, rtol=0, atol=1e-8)

    test_mask = frame.run == "a"
    expected = (
        sm.OLS(frame.value[~test_mask], design_matrix[~test_mask])
        .fit()
        .predict(design_matrix[test_mask])
    )
    np.testing.assert_allclose(result.predictions[form, "run"][0, 0], expected, atol=1e-5)


@pytest.mark.parametrize("form", ["ols1", "ols2", "ols2i"])
def test_coefficients_are_in_input_units(form):
    frame, names = build_table(), ["gdp", "population", "warming"]
    actual = (
        fit(build_ensemble(frame), form, inputs=names).coefficients().set_index("term").coefficient
    )
    expected = sm.OLS(frame.value, build_terms(frame[names], form)).fit(method="qr").params
    pd.testing.assert_series_equal(actual[expected.index], expected, check_names=False, rtol=1e-6)


def test_ridge_matches_scikit_learn():
    frame = build_table()
    scaled = (frame[NAMES] - frame[NAMES].mean()) / frame[NAMES].std(ddof=0)
    design_matrix = build_terms(scaled, "ols2").drop(columns="intercept")
    expected = Ridge(0.1 * len(frame)).fit(design_matrix, frame.value).predict(design_matrix)
    actual = fit(build_ensemble(frame), "ols2", inputs=NAMES, ridge=0.1)
    np.testing.assert_allclose(
        actual.predict(frame.drop(columns="value")).value, expected, atol=1e-9
    )


@pytest.mark.parametrize("seed", range(3))
def test_no_single_step_lowers_statsmodels_aic_after_stepwise(seed):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(200, 8)) + rng.normal(size=(200, 1))
    values = inputs[:, :3] @ [1, -0.5, 0.3] + rng.normal(size=200)
    coefficients = solve_stepwise(inputs - inputs.mean(axis=0), (values - values.mean())[:, None])[
        :, 0
    ]

    def fit_reference(selected_mask):
        return sm.OLS(values, sm.add_constant(inputs[:, selected_mask])).fit()

    selected_mask = coefficients != 0
    assert selected_mask[:2].all() and not selected_mask.all()
    np.testing.assert_allclose(coefficients[selected_mask], fit_reference(selected_mask).params[1:])
    assert all(
        fit_reference(selected_mask ^ flip).aic > fit_reference(selected_mask).aic
        for flip in np.eye(8, dtype=bool)
    )


def test_stepwise_targets_are_independent():
    rng = np.random.default_rng(0)
    terms = rng.normal(size=(50, 6))
    outputs = terms @ np.tri(6) + rng.normal(size=(50, 6))
    outputs[:, 0], outputs[:, 1] = 0, terms[:, 2]
    expected = np.hstack([solve_stepwise(terms, column[:, None]) for column in outputs.T])
    np.testing.assert_allclose(solve_stepwise(terms, outputs), expected)
    np.testing.assert_allclose(expected[:, :2].T, [np.zeros(6), np.eye(6)[2]])


@pytest.mark.parametrize(
    ("memory", "compute_feature"),
    [
        ({"cumulative": True}, lambda series: series.cumsum()),
        ({"lags": 3}, lambda series: series.shift(3).bfill()),
        ({"means": 5}, lambda series: series.ewm(alpha=1 - np.exp(-1 / 5)).mean()),
    ],
)
def test_memory_features_match_pandas(memory, compute_feature):
    frame = build_table()
    frame.loc[frame.year == 2001, "warming"] = 0
    frame["value"] = frame.groupby("run").warming.transform(compute_feature)
    emulators = {"with": {"form": "ols1", "memory": memory}, "without": {"form": "ols1"}}
    result = cross_validate(build_ensemble(frame), {"inputs": "warming", "emulators": emulators})
    scores = result.metrics.set_index("emulator").rsr
    assert scores["with"] < 1e-8 and scores["without"] > 0.5
