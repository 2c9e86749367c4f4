"""Selecting inducing rows by a randomly pivoted Cholesky factorisation."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from emulators.forms.gaussian_process import Covariance
from emulators.ops.triangular import invert_lower_triangular, multiply_lower_triangular

MIN_BLOCK_SIZE, MAX_BLOCK_SIZE = 24, 128
# A block's pivots have at least this fraction of its greatest variance, which bounds rounding.
MIN_PIVOT_RATIO = 1e-3


@dataclass(frozen=True, eq=False)
class Basis:
    """Features whose products approximate a covariance, and equal it at the inducing rows.

    Attributes:
        covariance: The prior covariance.
        centers: The inducing rows, [inducing row, input].
        inverse_factor: The inverse of the lower Cholesky factor of their covariance matrix.
    """

    covariance: Covariance
    centers: np.ndarray
    inverse_factor: np.ndarray

    def compute_features(self, inputs: np.ndarray) -> np.ndarray:
        """Return the features [row, inducing row] of `inputs` [row, input]."""
        matrix = self.covariance.compute_matrix(inputs, self.centers)
        return multiply_lower_triangular(self.inverse_factor, matrix.T).T


def select_basis(
    covariance: Covariance, candidates: np.ndarray, max_count: int, tolerance: float, seed: int
) -> Basis:
    """Draw rows in proportion to the prior variance that earlier rows leave unexplained.

    Args:
        covariance: The prior covariance.
        candidates: The rows to select from, [row, input].
        max_count: The maximum number of inducing rows.
        tolerance: The selection stops when no candidate has more unexplained variance than this.
        seed: The seed of the draws.

    Returns:
        The basis, which has at least one inducing row.
    """
    rng = np.random.default_rng(seed)
    max_count = min(max_count, len(candidates))
    features = np.empty((max_count, len(candidates)))
    variances = covariance.compute_diagonal(candidates)
    tolerance = min(tolerance, variances.max() / 2)
    selected = np.empty(0, int)
    while (count := len(selected)) < max_count and variances.max() > tolerance:
        size = min(max(MIN_BLOCK_SIZE, count // 2), MAX_BLOCK_SIZE, max_count - count)
        active = np.flatnonzero(variances > tolerance)
        keys = rng.exponential(size=len(candidates))[active] / variances[active]
        block = active[np.argsort(keys)[:size]]
        residuals = covariance.compute_matrix(candidates[block], candidates)
        residuals -= features[:count, block].T @ features[:count]
        min_pivot = max(tolerance, MIN_PIVOT_RATIO * variances[block].max())
        factor, pivots, rank, _ = lapack.dpstrf(residuals[:, block], tol=min_pivot, lower=True)
        if not rank:  # Only rounding error kept the variances above `tolerance`.
            break
        pivots = pivots[:rank] - 1
        new_features = _invert_factor(factor[:rank, :rank]) @ residuals[pivots]
        features[count : count + rank] = new_features
        variances -= (new_features**2).sum(axis=0)
        variances[block[pivots]] = 0
        selected = np.r_[selected, block[pivots]]
    inverse_factor = _invert_factor(features[: len(selected), selected].T)
    return Basis(covariance, candidates[selected], inverse_factor)


def _invert_factor(factor: np.ndarray) -> np.ndarray:
    return invert_lower_triangular(np.tril(factor))
