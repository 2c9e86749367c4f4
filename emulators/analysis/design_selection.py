"""Selecting runs that most reduce a Gaussian process's integrated variance (Cohn 1996).

The process is fitted to the emulator's own values, so the method serves every form. It has a length
scale for each factor.
"""

from collections.abc import Callable, Sequence

import numpy as np

from emulators.data.errors import import_optional

# In units of a factor's range. The upper bound keeps some spread along a factor that an emulator
# with few runs wrongly ignores.
LENGTH_SCALE_BOUNDS = 0.1, 20.0
# The noise variance, relative to the signal's. It keeps covariance matrices positive definite.
NUGGET = 1e-7
MAX_OPTIMIZER_ITERATIONS = 30
# For each factor, the coordinates [point, dimension] of the same points, in about a unit range.
type Coordinates = Sequence[np.ndarray]


def compute_squared_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the squared distances [left point, right point] of two arrays [point, dimension]."""
    distance = import_optional("scipy.spatial.distance", "analysis")
    return distance.cdist(left, right, "sqeuclidean")


def compute_matern(squared_distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the Matern 5/2 correlation, and its derivative by `squared_distances`."""
    radii = np.sqrt(5 * squared_distances)
    decay = np.exp(-radii)
    return (1 + radii + radii**2 / 3) * decay, -5 / 6 * (1 + radii) * decay


def fit_length_scales(coordinates: Coordinates, values: np.ndarray) -> np.ndarray:
    """Return each factor's length scale of maximum likelihood for `values` [point, output]."""
    optimize = import_optional("scipy.optimize", "analysis")
    distances = np.stack([compute_squared_distances(part, part) for part in coordinates])

    def compute_loss(log_scales: np.ndarray) -> tuple[float, np.ndarray]:
        curvatures = np.exp(-2 * log_scales)
        matrix, slopes = compute_matern(np.tensordot(curvatures, distances, 1))
        matrix += NUGGET * np.eye(len(values))
        inverse = np.linalg.inv(matrix)
        weights = inverse @ values
        residual = np.sum(weights * values)
        sensitivities = (inverse - len(values) * weights @ weights.T / residual) * slopes
        gradient = -2 * curvatures * np.tensordot(distances, sensitivities, 2)
        return np.linalg.slogdet(matrix)[1] + len(values) * np.log(residual), gradient

    result = optimize.minimize(
        compute_loss,
        np.zeros(len(coordinates)),
        jac=True,
        method="L-BFGS-B",
        bounds=[np.log(LENGTH_SCALE_BOUNDS)] * len(coordinates),
        options={"maxiter": MAX_OPTIMIZER_ITERATIONS},
    )
    return np.exp(result.x)


def select_candidates(
    candidates: np.ndarray,
    existing: np.ndarray,
    references: np.ndarray,
    count: int,
    report_progress: Callable[[], object],
) -> tuple[np.ndarray, np.ndarray]:
    """Greedily select the candidates that most reduce the mean variance at `references`.

    Args:
        candidates: The possible runs, [point, dimension] in units of the length scales.
        existing: The runs so far, in the same coordinates.
        references: A sample of the inputs at which the emulator will be used.
        count: The number of candidates to select.
        report_progress: Called after each selection.

    Returns:
        The candidates' indices in order of selection, and the fraction of the variance that
        remains after each.
    """
    linalg = import_optional("scipy.linalg", "analysis")

    def correlate(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return compute_matern(compute_squared_distances(left, right))[0]

    # Rows of the Cholesky factor: the posterior covariance is the prior's minus basis.T @ basis.
    basis = np.zeros((len(existing) + count, len(candidates)))
    reference_basis = np.zeros((0, len(references)))
    if len(existing):
        factor = np.linalg.cholesky(correlate(existing, existing) + NUGGET * np.eye(len(existing)))
        basis[: len(existing)], reference_basis = (
            linalg.solve_triangular(factor, correlate(existing, points), lower=True)
            for points in (candidates, references)
        )
    covariances = correlate(candidates, references) - basis[: len(existing)].T @ reference_basis
    variances = 1 + NUGGET - (basis**2).sum(axis=0)
    initial_variance = (1 + NUGGET) * len(references) - np.sum(reference_basis**2)
    indices: list[int] = []
    reductions = []
    for row in range(len(existing), len(basis)):
        gains = np.vecdot(covariances, covariances) / np.maximum(variances, NUGGET)
        gains[indices] = -1
        indices.append(index := int(gains.argmax()))
        reductions.append(gains[index])
        std = np.sqrt(max(variances[index], NUGGET))
        basis[row] = (correlate(candidates[[index]], candidates)[0] - basis[:, index] @ basis) / std
        covariances -= np.outer(basis[row], covariances[index] / std)
        variances -= basis[row] ** 2
        report_progress()
    return np.array(indices), np.maximum(1 - np.cumsum(reductions) / initial_variance, 0)
