"""Fill values and gross outliers, inserted into synthetic ensembles."""

import numpy as np
import pytest

from emulators import EmulithError
from tests.support.correlated_runs import build_ensemble, draw_noise
from training import cross_validate
from training.sweeps.summary import describe_plan
from training.validation.outliers import screen_ensemble

WARMING = np.linspace(0, 1, 20) * np.linspace(1, 3, 30).reshape(10, 3, 1)
CELL = "(gcm=m0004, ssp=m0001) in 2008"


def build_values():
    return 2 * WARMING + 0.05 * draw_noise(*WARMING.shape)


@pytest.mark.parametrize("fill_value", [1e20, 9.969209968386869e36, -9999, -999.9])
def test_fill_value_is_reported_and_not_fitted(fill_value):
    values = build_values()
    values[4, 1, 7] = fill_value
    ensemble = build_ensemble(values, x=WARMING)
    result = cross_validate(ensemble, {"emulators": {"ols1": {}}})
    assert f"loss/world is {fill_value:g} for {CELL}" in describe_plan(result.plan)
    assert result.metrics.rmse.max() < 0.06 and fill_value in ensemble.values


def test_year_of_fill_values_is_excluded():
    values = build_values()
    values[..., 0] = 1e20
    screened, [warning] = screen_ensemble(build_ensemble(values))
    assert np.isnan(screened.values).sum(axis=(0, 1)).tolist() == [30] + [0] * 19
    assert "one of 30 such cells" in warning


def test_fill_value_in_a_driver_is_refused():
    warming = WARMING.copy()
    warming[4, 1, 7] = 1e20
    with pytest.raises(EmulithError, match=r"driver x is 1e\+20 for .*m0004.* in 2008"):
        screen_ensemble(build_ensemble(build_values(), x=warming))


def test_outlying_cell_is_reported_and_retained():
    values = build_values()
    values[4, 1, 7] = 4321
    screened, [warning] = screen_ensemble(build_ensemble(values))
    assert f"is 4321 for {CELL}" in warning and 4321 in screened.values


def test_failed_run_is_reported():
    values = build_values()
    values[4, 1, 10:] = -12
    _, [warning] = screen_ensemble(build_ensemble(values))
    assert warning.endswith(": (gcm=m0004, ssp=m0001) in loss/world.")


def test_skewed_sparse_and_constant_targets_have_no_outliers():
    skewed = np.exp(draw_noise(*WARMING.shape))
    for values in build_values(), skewed, skewed * (skewed > 3), 0 * skewed:
        assert screen_ensemble(build_ensemble(values))[1] == []
