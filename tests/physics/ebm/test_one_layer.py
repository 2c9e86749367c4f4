from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from emulators.data.errors import EmulithError
from physics.ebm.kernels import RUNAWAY_TEMPERATURE
from physics.ebm.one_layer import STRUCTURES, OneLayer

# Each structure's dT/dt as Cael et al. list it, with c = 8 and lambda = 2, and its nonlinearity.
TENDENCIES = {
    "linear": (0, lambda t, s, f: (f - 2 * t) / 8),
    "capacity_by_temperature": (0.2, lambda t, s, f: (f - 2 * t) / (8 * (1 + 0.2 * t))),
    "capacity_by_forcing": (-0.1, lambda t, s, f: (f - 2 * t) / (8 * (1 - 0.1 * f))),
    "feedback_by_temperature": (-0.05, lambda t, s, f: (f - 2 * (1 - 0.05 * t) * t) / 8),
    "feedback_by_forcing": (0.05, lambda t, s, f: (f - 2 * (1 + 0.05 * f) * t) / 8),
    "slow_feedback": (-0.7, lambda t, s, f: (f - 2 * t + 0.7 * s) / 8),
}


def compute_error_against_scipy(structure, steps_per_year):
    """Slowing the model by a factor is the same as shortening its step."""
    coefficient, tendency = TENDENCIES[structure]
    nonlinearity = {structure: coefficient} if coefficient else {}
    model = OneLayer(8 * steps_per_year, 2, memory_time=20 * steps_per_year, **nonlinearity)
    edges = np.arange(40 * steps_per_year + 1) / steps_per_year

    def compute_forcing(time):
        return 0.1 * time + np.sin(time / 3)

    def compute_tendencies(time, y):
        return [tendency(*y, compute_forcing(time)), (y[0] - y[1]) / 20]

    expected = solve_ivp(
        compute_tendencies, (0, 40), [0, 0], t_eval=edges, rtol=1e-10, atol=1e-12
    ).y[0]
    actual = model.run(compute_forcing((edges[1:] + edges[:-1]) / 2))
    return np.abs(actual - (expected[1:] + expected[:-1]) / 2).max()


@pytest.mark.parametrize("structure", STRUCTURES)
def test_each_structure_converges_to_scipy_at_second_order(structure):
    annual, half, quarter = (compute_error_against_scipy(structure, steps) for steps in (1, 2, 4))
    assert annual < 0.01
    assert np.log2(half / quarter) == pytest.approx(2, abs=0.1)


def test_step_response_matches_annual_means_of_exponential():
    expected = 2 * (1 + 4 * np.diff(np.exp(-np.arange(51) / 4)))
    np.testing.assert_allclose(OneLayer(8, 2).run(np.full(50, 4.0)), expected, atol=0.01)


def test_equilibria_in_closed_form():
    def compute_equilibrium(**nonlinearity):
        return OneLayer(8, 2, **nonlinearity).run(np.full(3000, 4.0))[-1]

    assert compute_equilibrium(feedback_by_temperature=0.1) == pytest.approx(
        (np.sqrt(1.8) - 1) / 0.2
    )
    assert compute_equilibrium(feedback_by_forcing=0.1) == pytest.approx(2 / 1.4)
    assert compute_equilibrium(slow_feedback=-0.5) == pytest.approx(4 / 1.5)


def test_members_run_away_just_beyond_the_last_equilibrium():
    model = OneLayer(8, 2, feedback_by_temperature=-0.1)
    forcing = np.outer([4.95, 5.05], np.ones(2000))  # the limit is 2 / (4 x 0.1)
    temperature = model.run(forcing)
    assert temperature[:, -1] == pytest.approx([4.5, RUNAWAY_TEMPERATURE])
    assert np.array(model.detect_breakdowns(forcing, temperature)).tolist() == [[0, 1], [0, 0]]


@pytest.mark.parametrize("structure", ["capacity_by_temperature", "capacity_by_forcing"])
def test_a_member_without_heat_capacity_follows_its_equilibrium(structure):
    model, forcing = OneLayer(8, 2, **{structure: -0.4}), np.linspace(0, 10, 200)
    temperature = model.run(forcing)
    np.testing.assert_allclose(temperature[120:], forcing[120:] / 2, atol=0.02)
    assert model.detect_breakdowns(forcing, temperature) == (False, True)


def test_extreme_parameters_stay_finite():
    generator = np.random.default_rng(0)
    parameters = {name: generator.normal(0, 2, 2000) for name in STRUCTURES[1:]}
    temperature = OneLayer(5, 1, **parameters).run(generator.normal(3, 5, 400))
    assert np.abs(temperature).max() <= RUNAWAY_TEMPERATURE


def test_impossible_parameters_are_refused_by_name():
    with pytest.raises(EmulithError, match="heat_capacity must be positive, not -1"):
        OneLayer(np.array([8, -1]), 2)
    with pytest.raises(EmulithError, match="slow_feedback must be finite"):
        replace(OneLayer(8, 2), slow_feedback=np.nan)
