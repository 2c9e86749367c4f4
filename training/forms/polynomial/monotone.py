"""Least squares for a polynomial that increases with some inputs over the whole training range.

A quadratic's slope along one input is affine in the inputs, so its minimum over a box is at the
vertex that the signs of the coefficients select. Each such vertex is a linear constraint on the
coefficients, and the violated ones are added until none is left.
"""

from dataclasses import dataclass

import numpy as np

from emulators.forms.polynomial import Polynomial
from emulators.model.input_map import expand_fixed_inputs
from training.forms.training_set import TrainingSet

MAX_ITERATIONS = 300
# On the standardised scale. A smaller violation is removed through the linear coefficient.
SLOPE_ATOL = 1e-7
# The same for a slope that has no linear coefficient, where it remains as rounding error.
RESIDUAL_SLOPE_ATOL = 1e-11
# Keeps the coefficients moderate along directions that the data do not determine.
MIN_EIGENVALUE_RTOL = 1e-7


@dataclass(frozen=True, eq=False)
class _Slopes:
    """The slope along each increasing input, as a function of the coefficients and the inputs.

    Slope i is the sum over j of `coefficients[term_indices[i, j]]` times a factor from
    `lower[i, j]` to `upper[i, j]`. Entry j = 0 is the linear term. An absent term has the factor 0.
    """

    term_indices: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @property
    def has_linear_term(self) -> np.ndarray:
        return self.upper[:, 0] > 0

    def find_minima(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each slope's minimum, and the factors [slope, j] at which it is attained."""
        entries = coefficients[self.term_indices]
        factors = np.where(entries > 0, self.lower, self.upper)
        return np.vecdot(entries, factors), factors


def project_monotone(
    form: Polynomial, training_set: TrainingSet, gram: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    """Convert unconstrained least-squares coefficients to the constrained optimum.

    Args:
        form: The polynomial.
        training_set: Supplies `constraints.increasing`, any `zero_at`, and the standardisation.
        gram: The mean products of the fitted terms, plus any ridge penalty, [term, term].
        coefficients: The unconstrained optimum, [term, target].

    Returns:
        Coefficients of the same shape, whose slopes are nonnegative throughout the input range.
    """
    slopes = _build_slopes(form, training_set)
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    min_eigenvalue = MIN_EIGENVALUE_RTOL * max(eigenvalues[-1], 1)
    # A step of `basis @ u` adds |u|^2 to the mean squared error.
    basis = eigenvectors / np.sqrt(np.maximum(eigenvalues, min_eigenvalue))
    # The terms of a constant input are not standardised in prediction, so they must stay zero.
    constant_mask = ~training_set.inputs.any(axis=(0, 1))
    factor_indices = form.get_factor_indices(len(constant_mask))
    unused_mask = np.r_[constant_mask, constant_mask[factor_indices].any(axis=0)]
    basis[unused_mask] = 0
    coefficients = np.where(unused_mask[:, None], 0, coefficients)
    return np.column_stack([_project_target(slopes, basis, column) for column in coefficients.T])


def _project_target(slopes: _Slopes, basis: np.ndarray, optimum: np.ndarray) -> np.ndarray:
    if not np.isfinite(optimum).all():
        return optimum
    coefficients, rows, margins = optimum.copy(), np.empty((0, len(optimum))), np.empty(0)
    tolerances = np.where(slopes.has_linear_term, SLOPE_ATOL, RESIDUAL_SLOPE_ATOL)
    for _ in range(MAX_ITERATIONS):
        minima, factors = slopes.find_minima(coefficients)
        if not (violated_mask := minima < -tolerances).any():
            break
        indices, factors = slopes.term_indices[violated_mask], factors[violated_mask]
        rows = np.vstack([rows, np.vecmat(factors, basis[indices])])
        margins = np.r_[margins, np.vecdot(factors, optimum[indices])]
        coefficients = optimum + basis @ _solve_least_distance(rows, -margins)
    # These two repairs make the constraint hold even if the iteration has not converged.
    minima, _ = slopes.find_minima(coefficients)
    if (minima < -tolerances)[~slopes.has_linear_term].any():
        used_mask = (slopes.lower < slopes.upper) & ~slopes.has_linear_term[:, None]
        coefficients[slopes.term_indices[used_mask]] = 0
        minima, _ = slopes.find_minima(coefficients)
    coefficients[slopes.term_indices[:, 0]] -= np.minimum(minima, 0) * slopes.has_linear_term
    return coefficients


def _solve_least_distance(rows: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Minimise |u| subject to `rows` @ u >= `limits` (Lawson and Hanson 1974, chapter 23)."""
    from scipy.optimize import nnls  # It is slow to import, and most fits do not need it.

    matrix = np.vstack([rows.T, limits])
    matrix /= np.linalg.norm(matrix, axis=0)
    target = np.r_[np.zeros(rows.shape[1]), 1.0]
    residual = matrix @ nnls(matrix, target, maxiter=50 * sum(matrix.shape))[0] - target
    return -residual[:-1] / residual[-1]


def _build_slopes(form: Polynomial, training_set: TrainingSet) -> _Slopes:
    input_map, constraints = training_set.input_map, training_set.constraints
    input_count = input_map.input_count
    left, right = form.get_factor_indices(input_count)
    term_indices = np.zeros((input_count, 1 + input_count), int)
    term_indices[:, 0] = np.arange(input_count)
    term_indices[left, 1 + right] = term_indices[right, 1 + left] = input_count + np.arange(
        len(left)
    )
    multipliers = np.c_[np.ones(input_count), (term_indices[:, 1:] > 0) * (1 + np.eye(input_count))]
    box = np.c_[[1, 1], training_set.scale_inputs(_compute_box(training_set, 0))]
    bounds = multipliers * box[:, None]
    if constraints.has_free_increasing_input:
        # Along an input that the reference path shares, only products with a fixed input remain.
        # Their factor is that input's difference from the reference path.
        fixed_mask, values = expand_fixed_inputs(constraints.zero_at, input_map.columns.shape[1])
        fixed_mask = fixed_mask[input_map.source_indices]
        differences = training_set.scale_inputs(_compute_box(training_set, values))
        differences -= training_set.scale_inputs(np.zeros(input_count))
        box = np.c_[[0, 0], differences * fixed_mask]
        bounds[:, ~fixed_mask] = multipliers[~fixed_mask] * box[:, None]
    mask = constraints.build_increasing_mask(input_map)
    return _Slopes(term_indices[mask], *bounds[:, mask])


def _compute_box(training_set: TrainingSet, origin: np.ndarray | float) -> np.ndarray:
    """Return the range [2, input] of the inputs minus `origin`, and of their memory features.

    A memory feature increases with each year's value, so the constant paths at the two ends of its
    input's range enclose its values on every other path.
    """
    input_map, constraints = training_set.input_map, training_set.constraints
    column_count = input_map.columns.shape[1]
    drivers = training_set.series[..., :column_count]
    default_range = np.stack([drivers.min(axis=(0, 1)), drivers.max(axis=(0, 1))])
    input_range, history_range = (
        (default_range if bounds is None else bounds) - origin
        for bounds in (constraints.input_range, constraints.history_range)
    )
    paths = np.broadcast_to(history_range, (len(drivers), *history_range.shape))
    features = input_map.renumber_columns().compute_inputs(paths)[..., column_count:]
    return np.hstack([input_range, [features.min(axis=(0, 1)), features.max(axis=(0, 1))]])
