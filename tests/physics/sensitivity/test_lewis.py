import numpy as np
import pytest

from physics.sensitivity import (
    Priors,
    estimate,
    lewis,
    preset,
)
from tests.support.sensitivity_cases import DRAW_COUNT, build_forcing_only_budget, select_quantiles


@pytest.mark.parametrize("name", ["AR4", "AR5"])
def test_tcr_densities_match_reweighted_draws(name):
    table = lewis.run_lewis_analysis().tabulate_tcr().set_index(["forcing", "prior"]).sort_index()
    budget = build_forcing_only_budget(lewis.ANTHROPOGENIC_FORCING[name])
    expected = estimate(budget, DRAW_COUNT).compare_priors(Priors(cap=20))
    for prior, method in {"noninformative": "noninformative", "uniform_20": "uniform"}.items():
        actual = table.value[name, prior]
        np.testing.assert_allclose(actual, select_quantiles(expected, "tcr", method), rtol=0.01)


def test_ecs_by_aerosol_matches_closed_form():
    actual = lewis.compute_ecs_by_aerosol(preset("lewis-curry-2014").budget, np.array([-3, -1.0]))
    assert actual == pytest.approx([np.inf, 3.71 * 0.716 / (2.302 - 1 + 0.373 - 0.363)])
