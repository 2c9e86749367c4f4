import numpy as np
import pytest

from physics.sensitivity import (
    PATTERN_EFFECTS,
    estimate,
    preset,
)
from tests.support.sensitivity_cases import (
    DRAW_COUNT,
    build_forcing_only_budget,
    make_normal,
    select_quantiles,
)


def test_nonpositive_denominator_counts_as_infinite():
    budget = build_forcing_only_budget(make_normal(1.0, 1.5))
    sampled = estimate(budget, DRAW_COUNT)
    assert np.isinf(sampled.compute_draws("tcr")).mean() == pytest.approx(0.1364, abs=0.002)
    for method in ("noninformative", "profile"):
        actual = select_quantiles(sampled.compare_priors(), "tcr", method)
        assert actual[0.05] == pytest.approx(0.8 * 3.71 / 2.5, rel=1e-3)
        assert actual[0.95] == np.inf


def test_pattern_effect_matches_ar6_and_preserves_tcr():
    effective = estimate(preset("ar6").budget, DRAW_COUNT)
    corrected = effective.corrected(PATTERN_EFFECTS["coupled-models"])
    actual = select_quantiles(corrected.quantiles(), "ecs")[[0.05, 0.5, 0.95]]
    assert actual.tolist() == pytest.approx([1.7, 2.7, 5.9], abs=0.1)
    np.testing.assert_array_equal(corrected.compute_draws("tcr"), effective.compute_draws("tcr"))


def test_samples_keep_quantiles_and_satisfy_budget():
    corrected = estimate(preset("ar6").budget, DRAW_COUNT).corrected(PATTERN_EFFECTS["ar6"])
    samples = corrected.select_samples()
    for quantity in ("ecs", "tcr"):
        expected = select_quantiles(corrected.quantiles(), quantity)
        actual = np.quantile(samples[quantity], expected.index, method="inverted_cdf")
        np.testing.assert_allclose(actual, expected, rtol=0.02)
    np.testing.assert_allclose(samples.tcr, samples.f2x * samples.warming / samples.forcing)
    np.testing.assert_array_equal(np.isinf(samples.ecs), samples.feedback <= 0)


def test_sorting_unstable_draws_as_negative_reproduces_ar6():
    corrected = estimate(preset("ar6").budget, DRAW_COUNT).corrected(PATTERN_EFFECTS["ar6"])
    signed_ecs = (
        corrected.budget.compute_input("f2x", corrected.scores) / corrected.compute_feedback()
    )
    assert np.quantile(signed_ecs, [0.05, 0.5, 0.95]) == pytest.approx([1.7, 3.5, 13.8], rel=0.04)
