import numpy as np
from scipy.integrate import solve_ivp

from physics.ebm.nonlinear_two_layer import NonlinearTwoLayer
from physics.ebm.two_layer import TwoLayer


def test_linear_structure_matches_exact_two_layer_model_with_efficacy():
    forcing = np.linspace(0, 8, 400) + np.sin(np.arange(400) / 5)
    model = NonlinearTwoLayer(8, 1.1, exchange=1.3 * 0.6, deep_heat_capacity=1.3 * 100)
    expected = TwoLayer(1.1, 8, 100, 0.6, efficacy=1.3).run(forcing)
    np.testing.assert_allclose(model.run(forcing), expected, atol=0.002)


def test_all_nonlinear_terms_together_match_scipy():
    def compute_tendencies(time, state):
        (surface, memory, deep), forcing = state, 0.03 * time
        uptake = 0.7 * (surface - deep)
        radiation = 1.1 * (1 - 0.04 * surface + 0.02 * forcing) * surface - 0.3 * memory
        capacity = 8 * (1 + 0.1 * surface - 0.05 * forcing)
        return [(forcing - radiation - uptake) / capacity, (surface - memory) / 20, uptake / 90]

    solution = solve_ivp(compute_tendencies, (0, 200), [0, 0, 0], t_eval=range(201), rtol=1e-10)
    model = NonlinearTwoLayer(
        8, 1.1, 0.1, -0.05, -0.04, 0.02, -0.3, 20, exchange=0.7, deep_heat_capacity=90
    )
    expected = (solution.y[0, 1:] + solution.y[0, :-1]) / 2
    np.testing.assert_allclose(model.run(0.03 * (np.arange(200) + 0.5)), expected, atol=0.001)
