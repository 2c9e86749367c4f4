"""Single-precision rounding of synthetic inputs is never fitted as signal."""

import numpy as np
import pandas as pd
import pytest

from emulators.tables import read_ensemble
from training.fitting import fit
from training.forms.polynomial.least_squares import solve_least_squares

pytestmark = pytest.mark.filterwarnings("ignore::emulators.RangeWarning")
NETWORK = {"hidden": [6], "epochs": 3}
FORMS = {
    "ols1": {"form": "ols1"},
    "ols2i": {"form": "ols2i"},
    "ridge": {"form": "ols2", "ridge": 1e-16},
    "stepwise": {"form": "ols2i", "stepwise": True},
    "memory": {"form": "ols1", "memory": {"cumulative": True, "filters": 4}},
    "mlp": {"form": "mlp", "bypass": True, **NETWORK},
    "lstm": {"form": "lstm", **NETWORK},
    "anfis": {"form": "anfis", "ridge": 0, "epochs": 2},
    "gp": {"form": "gp", "sample": 60},
}
RNG = np.random.default_rng(0)
RUNS = pd.MultiIndex.from_product([list("abcdef"), range(2001, 2031)], names=["run", "year"])
WARMING = RNG.uniform(0, 4, len(RUNS))
JITTER = 1 + 1e-7 * RNG.standard_normal(len(RUNS))
IMPACTS = pd.DataFrame({"value": 2 * WARMING + RNG.normal(0, 0.1, len(RUNS))}, RUNS)


def predict_with_offset(second_input, offset, **settings):
    """Return the predictions on the training drivers, and with `offset` on the second input."""
    drivers = pd.DataFrame({"warming": WARMING, "second": second_input}, RUNS).reset_index()
    ensemble = read_ensemble(drivers, IMPACTS.reset_index())
    emulator = fit(
        ensemble, inputs=["warming", "second"], cv=[{"random": {"folds": 2}}], **settings
    )
    shifted = drivers.assign(second=drivers.second + offset * (drivers.year == 2030))
    return [emulator.predict(d, extrapolate=True).value.to_numpy() for d in (drivers, shifted)]


@pytest.mark.parametrize("form", FORMS)
def test_input_that_is_constant_up_to_rounding_has_no_effect(form):
    expected, actual = predict_with_offset((7.31e6 * JITTER).astype("f4"), 1e4, **FORMS[form])
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("form", FORMS)
def test_rounding_between_collinear_inputs_is_not_fitted(form):
    expected, actual = predict_with_offset((WARMING + 1361).astype("f4"), 1e-3, **FORMS[form])
    # The true slope is 2, so 1e-3 in one of two equal inputs is worth about 1e-3.
    np.testing.assert_allclose(actual, expected, atol=5e-3)


@pytest.mark.parametrize("transform", ["anomaly", "log_ratio"])
def test_rebasing_does_not_turn_rounding_into_signal(transform):
    variables = {"second": {"relative_to": [2001, 2005], "transform": transform}}
    second_input = (288.15 * JITTER).astype("f4")
    expected, actual = predict_with_offset(second_input, 0.01, form="ols2", variables=variables)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_collinear_terms_get_the_minimum_norm_solution():
    centered = WARMING - WARMING.mean()
    terms = np.stack([centered, centered.astype("f4")], axis=1)
    outputs = IMPACTS.to_numpy() - IMPACTS.to_numpy().mean()
    expected = np.linalg.lstsq(terms, outputs, rcond=1e-6)[0]
    np.testing.assert_allclose(
        solve_least_squares(terms, outputs, np.full(2, 5e-7)), expected, rtol=1e-6
    )
