"""The posterior mean on all rows, as a ridge regression on the features of the inducing rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import linalg

from emulators.forms.gaussian_process import MIN_NOISE_VARIANCE
from training.forms.gaussian_process.inducing import Basis
from training.forms.gaussian_process.likelihood import Rows

# Rows are processed in blocks with about this many features in all, to fit in the cache.
BLOCK_VALUE_COUNT = 2**18
# Cross-validation multiplies the likelihood's noise variance by a power of this factor.
NOISE_FACTOR = 4.0
MAX_NOISE_POWER = 6
# The search stops when a step lowers the squared error by less than this fraction.
MIN_ERROR_REDUCTION = 1e-3


@dataclass(frozen=True, eq=False)
class Moments:
    """Weighted sums over rows.

    Attributes:
        gram: The products of the features, [feature, feature].
        cross: The products of the features and the outputs, [feature, component].
        squares: The sum of the squared outputs.
    """

    gram: np.ndarray
    cross: np.ndarray
    squares: float

    def __add__(self, other: Moments) -> Moments:
        return Moments(
            self.gram + other.gram, self.cross + other.cross, self.squares + other.squares
        )

    def __sub__(self, other: Moments) -> Moments:
        return Moments(
            self.gram - other.gram, self.cross - other.cross, self.squares - other.squares
        )

    def solve(self, noise_variance: float) -> np.ndarray:
        """Return the posterior mean of the features' coefficients, [feature, component]."""
        matrix = self.gram.copy()
        # The second term exceeds the rounding error of `gram`, which grows with the row count.
        ridge = max(noise_variance + MIN_NOISE_VARIANCE, 1e-14 * matrix.trace())
        matrix.ravel()[:: len(matrix) + 1] += ridge
        factor = np.linalg.cholesky(matrix)  # Unlike SciPy's, it releases the GIL.
        return linalg.cho_solve((factor.T, False), self.cross, check_finite=False)

    def compute_squared_error(self, coefficients: np.ndarray) -> float:
        """Return the weighted sum of squared errors of `coefficients` on these rows."""
        return self.squares + np.vdot(coefficients, self.gram @ coefficients - 2 * self.cross)


def split_rows(indices: np.ndarray, basis: Basis) -> Iterator[np.ndarray]:
    """Yield consecutive blocks of `indices`."""
    size = max(256, BLOCK_VALUE_COUNT // len(basis.centers))
    for start in range(0, len(indices), size):
        yield indices[start : start + size]


def compute_fold_moments(
    basis: Basis, rows: Rows, folds: np.ndarray, raise_if_cancelled: Callable[[], None]
) -> list[Moments]:
    """Sum the moments of each fold's rows.

    Args:
        basis: The features.
        rows: All training rows.
        folds: The fold of each row, numbered from zero.
        raise_if_cancelled: Called before each block of rows.

    Returns:
        The moments of each fold.
    """
    feature_count, results = len(basis.centers), []
    for fold in range(folds.max() + 1):
        gram = np.zeros((feature_count, feature_count))
        cross, squares = np.zeros((feature_count, rows.outputs.shape[1])), 0.0
        for indices in split_rows(np.flatnonzero(folds == fold), basis):
            raise_if_cancelled()
            roots = np.sqrt(rows.weights[indices, None])
            features = basis.compute_features(rows.inputs[indices])
            features *= roots
            outputs = rows.outputs[indices] * roots
            gram += features.T @ features
            cross += features.T @ outputs
            squares += np.vdot(outputs, outputs)
        results.append(Moments(gram, cross, squares))
    return results


def select_noise_variance(total: Moments, folds: Sequence[Moments], initial: float) -> float:
    """Search from `initial` for the noise variance with the least error on held-out folds.

    Rows that share their error carry less information than their number suggests, so they need
    more regularisation. A simulator without noise needs less than a sample of its rows suggests.

    Args:
        total: The moments of all rows.
        folds: The moments of each set of rows to hold out.
        initial: The noise variance of the marginal likelihood.

    Returns:
        `initial` times a power of `NOISE_FACTOR`.
    """
    pairs = [(total - fold, fold) for fold in folds]

    @cache
    def compute_error(power: int) -> float:
        noise_variance = initial * NOISE_FACTOR**power
        return sum(fold.compute_squared_error(rest.solve(noise_variance)) for rest, fold in pairs)

    power = 0
    for step in 1, -1:
        while abs(power) < MAX_NOISE_POWER and compute_error(power + step) < compute_error(
            power
        ) * (1 - MIN_ERROR_REDUCTION):
            power += step
    return initial * NOISE_FACTOR**power


def predict_held_out_rows(
    basis: Basis,
    inputs: np.ndarray,
    folds: np.ndarray,
    fold_moments: Sequence[Moments],
    noise_variance: float,
) -> np.ndarray:
    """Predict each row from the rows of the other folds.

    Args:
        basis: The features.
        inputs: [row, input].
        folds: The fold of each row.
        fold_moments: The result of `compute_fold_moments` for `folds`.
        noise_variance: The variance of a row of weight 1.

    Returns:
        [row, component].
    """
    total = sum(fold_moments[1:], fold_moments[0])
    predictions = np.empty((len(inputs), total.cross.shape[1]))
    for fold, moments in enumerate(fold_moments):
        weights = basis.inverse_factor.T @ (total - moments).solve(noise_variance)
        for indices in split_rows(np.flatnonzero(folds == fold), basis):
            matrix = basis.covariance.compute_matrix(inputs[indices], basis.centers)
            predictions[indices] = matrix @ weights
    return predictions
