"""Constrained polynomials, compared with independent solvers."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize

from tests.support.training_sets import build_training_set
from training.forms.constrained_fit import fit_constrained, predict_rows
from training.forms.constraints import Constraints
from training.forms.polynomial.trainer import Ols2iTrainer
from training.forms.trainer import FitContext

RNG = np.random.default_rng(0)
SERIES = RNG.uniform(-1, 2, (10, 12, 3))
X, Y, Z = SERIES.reshape(-1, 3).T
VALUES = X**3 + 2 * X * Y - X * Z + Y**2 + RNG.normal(0, 0.1, len(X))
TERMS = np.column_stack([X, X * X, X * Y, X * Z, X**0, Y, Z, Y * Y, Z * Z, Y * Z])


def fit_rows(constraints, weights):
    training_set = build_training_set(
        SERIES, VALUES.reshape(10, 12, 1), constraints=constraints, row_weights=weights
    )
    [result] = fit_constrained(Ols2iTrainer(), [training_set], FitContext())
    return predict_rows(result.models, training_set).ravel()


@pytest.mark.parametrize("weights", [None, RNG.integers(0, 3, (10, 12)) / 2])
@pytest.mark.parametrize("zero_at", [(), ((0, 0.0),)])
def test_fit_equals_quadratic_program_over_all_vertices(zero_at, weights):
    # Only the first four terms vanish at X = 0.
    terms = TERMS[:, :4] if zero_at else TERMS
    vertices = np.array(list(product(*((v.min(), v.max()) for v in (X, Y, Z)))))
    slopes = np.zeros((len(vertices), terms.shape[1]))
    slopes[:, :4] = np.c_[np.ones(len(vertices)), vertices * [2, 1, 1]]
    row_weights = 1 if weights is None else weights.ravel()
    expected = minimize(
        lambda coefficients: np.mean(row_weights * (terms @ coefficients - VALUES) ** 2),
        np.zeros(terms.shape[1]),
        method="SLSQP",
        constraints=LinearConstraint(slopes, 0),
        tol=1e-14,
    ).x
    assert (slopes @ expected).min() == pytest.approx(0, abs=1e-8)
    values = fit_rows(Constraints(zero_at=zero_at, increasing=(0,)), weights)
    np.testing.assert_allclose(values, terms @ expected, atol=1e-4)
