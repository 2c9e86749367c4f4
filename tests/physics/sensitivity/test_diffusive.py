import numpy as np
import pytest
from scipy.linalg import expm

from emulators.data.errors import EmulithError
from physics import datasets
from physics.sensitivity import (
    diffusive,
    estimate,
    lewis,
    preset,
)
from physics.sensitivity.estimates import QUANTILE_LEVELS
from tests.support.sensitivity_cases import (
    DRAW_COUNT,
    build_forcing_only_budget,
    make_normal,
    select_quantiles,
)


@pytest.mark.parametrize(("feedback", "root_diffusivity"), [(1.2, 0.3), (0.5, 2.0), (3.0, 0.05)])
def test_step_response_matches_finite_volume_ocean(feedback, root_diffusivity):
    thickness = np.geomspace(0.05, 150, 200)
    capacity = np.r_[diffusive.MIXED_LAYER_HEAT_CAPACITY, diffusive.OCEAN_HEAT_CAPACITY * thickness]
    conductivity = diffusive.OCEAN_HEAT_CAPACITY * root_diffusivity**2 * 1e-4 * 365.25 * 86400
    conductance = conductivity / ((np.r_[0, thickness[:-1]] + thickness) / 2)
    difference = np.diff(np.eye(capacity.size), axis=0)
    matrix = difference.T @ (conductance[:, None] * difference)
    matrix[0, 0] += feedback
    for time in (2.0, 100.0):
        expected = (1 - expm(-time * matrix / capacity[:, None])[0].sum()) / feedback
        actual = diffusive.compute_step_response(feedback, root_diffusivity, time)
        assert actual == pytest.approx(expected, rel=1e-3)


def test_noninformative_posterior_matches_sampled_budget():
    analysis = lewis.run_lewis_analysis()
    table = analysis.tabulate_joint_posterior().rename(columns={"prior": "method"})
    draws = estimate(preset("lewis-curry-2014").budget, DRAW_COUNT).compute_draws("ecs")
    expected = np.quantile(draws[draws < 10], QUANTILE_LEVELS)
    np.testing.assert_allclose(
        select_quantiles(table, "ecs", "noninformative"), expected, rtol=0.02
    )
    assert select_quantiles(table, "ecs", "uniform")[0.95] > 1.5 * expected[-1]


def test_prior_falls_with_diffusivity_fastest_at_high_ecs():
    prior = lewis.run_lewis_analysis().joint_posterior.prior
    assert (np.diff(prior, axis=1) < 0).all()
    assert (np.diff(prior[:, 0] / prior[:, -1]) > 0).all()


def test_exact_warming_raises():
    periods, forcing = preset("lewis-curry-2014").periods, datasets.ar5_forcing().co2
    budget = build_forcing_only_budget(make_normal(2, 1))
    with pytest.raises(EmulithError, match="needs ranges for warming"):
        diffusive.compute_joint_posterior(budget, periods, forcing)
