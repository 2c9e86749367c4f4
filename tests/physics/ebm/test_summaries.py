import numpy as np
import pandas as pd
import pytest
from scipy import stats

from physics.ebm import summaries


def draw_mixture(seed, narrow_weight=0.7, shift=0.0):
    """Return members of a standard normal, and of one with 3 times its std and mean `shift`."""
    generator = np.random.default_rng(seed)
    codes = generator.integers(2, size=4000)
    weight = np.where(codes, 1 - narrow_weight, narrow_weight)
    structure = pd.Categorical.from_codes(codes, ["narrow", "wide", "absent"])
    members = pd.DataFrame({"structure": structure, "weight": weight / weight.sum()})
    return members, pd.DataFrame({"x": generator.normal(shift * codes, 1 + 2 * codes)})


def test_u_and_its_error_match_known_mixture():
    table = pd.concat(summaries.compute_structural_uncertainty(*draw_mixture(x)) for x in range(60))
    assert set(table.index.get_level_values("reference")) == {"narrow", "wide"}
    table = table[table["preferred"]]
    grid = np.linspace(0, 3, 3000)
    quartile = np.interp(0.75, 0.7 * stats.norm.cdf(grid) + 0.3 * stats.norm.cdf(grid / 3), grid)
    assert table["u"].mean() == pytest.approx(quartile / stats.norm.ppf(0.75) - 1, abs=0.015)
    assert table["error"].mean() == pytest.approx(table["u"].std(), rel=0.25)


def test_variance_fraction_and_its_error_match_known_mixture():
    table = pd.concat(
        summaries.compute_structural_variance(*draw_mixture(seed, shift=2)) for seed in range(60)
    )
    between, within = 0.7 * 0.3 * 2**2, 0.7 + 0.3 * 3**2
    fraction = table["variance_fraction"]
    assert fraction.mean() == pytest.approx(between / (between + within), abs=0.005)
    assert table["error"].mean() == pytest.approx(fraction.std(), rel=0.25)


def test_near_tie_has_no_preferred_structure_for_any_seed():
    for seed in range(10):
        assert summaries.find_preferred_structure(draw_mixture(seed, 0.51)[0]) is None


def test_structure_probabilities():
    table = summaries.compute_structure_probabilities(draw_mixture(0, 0.6)[0])
    assert table["probability"].tolist() == pytest.approx([0.6, 0.4, 0], abs=0.02)
    assert table["error"].tolist() == pytest.approx([0.0076, 0.0076, 0], rel=0.4)
