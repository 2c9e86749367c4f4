import numpy as np
import pytest
from scipy import stats

from physics.sensitivity import (
    Priors,
    ShiftedLogNormal,
    estimate,
    measure_coverage,
)
from tests.support.sensitivity_cases import (
    DRAW_COUNT,
    build_forcing_only_budget,
    make_normal,
    select_quantiles,
)


@pytest.mark.parametrize("cap", [10, 20])
def test_priors_agree_with_quadrature(cap):
    expert = stats.norm(2, 0.6 / stats.norm.ppf(0.95))
    budget = build_forcing_only_budget(make_normal(1.6, 0.9))
    table = estimate(budget, DRAW_COUNT).compare_priors(Priors(cap, {"tcr": make_normal(2, 0.6)}))
    grid = np.linspace(0.01, cap, 100_000)
    likelihood = stats.norm(1.6, 0.9 / stats.norm.ppf(0.95)).pdf(0.8 * 3.71 / grid)
    for method, prior in {"uniform": 1, "expert": expert.pdf(grid)}.items():
        actual, cumulative = select_quantiles(table, "tcr", method), np.cumsum(likelihood * prior)
        expected = np.interp(actual.index, cumulative / cumulative[-1], grid)
        np.testing.assert_allclose(actual, expected, rtol=0.005)


def test_priors_and_truths_outside_support_are_omitted():
    budget = build_forcing_only_budget(
        ShiftedLogNormal(1.9, 2.0, 2.3)
    )  # bounded below, so TCR is at most 1.61 K
    with pytest.warns(UserWarning, match="effective sample size"):
        table = estimate(budget, DRAW_COUNT).compare_priors(Priors(cap=0.1))
    assert select_quantiles(table, "tcr", "uniform").isna().all()
    assert select_quantiles(table, "tcr", "profile")[0.95] == pytest.approx(
        0.8 * 3.71 / 1.9, rel=1e-3
    )
    assert set(measure_coverage(budget, truths={"tcr": [1.4, 2.4]}, trials=50).truth) == {1.4}
