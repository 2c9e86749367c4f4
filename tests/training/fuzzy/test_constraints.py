"""The constrained least-squares solver."""

import numpy as np
import pytest
from scipy.optimize import minimize

from training.fuzzy.constraints import solve_constrained


def test_solve_constrained_matches_scipy():
    rng = np.random.default_rng(0)
    terms, constraints = rng.normal(size=(30, 4)), rng.uniform(0, 1, (4, 12))
    gram, moments = terms.T @ terms, terms.T @ rng.normal(size=30)
    limits = rng.uniform(0.2, 0.4, 12)
    expected = minimize(
        lambda x: x @ gram @ x / 2 - x @ moments,
        np.ones(4),
        constraints={"type": "ineq", "fun": lambda x: x @ constraints - limits},
        tol=1e-12,
    )
    solution = solve_constrained(gram, moments, constraints, limits)
    np.testing.assert_allclose(solution, expected.x, atol=1e-5)
    assert (solution @ constraints - limits).min() == pytest.approx(0, abs=1e-9)
