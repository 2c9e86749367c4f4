"""Least squares for many targets at once, on terms that may be collinear."""

import numpy as np

from emulators.forms.polynomial import Polynomial
from training.forms.rounding import compute_noise_floor

# The normal equations square the condition number, so they are used only for directions whose
# eigenvalue exceeds this fraction of the largest. The others get a second pass over the rows.
EIGENVALUE_RTOL = 1e-7
# A singular value below this fraction of the largest is rounding error: an exact collinearity.
SINGULAR_VALUE_RTOL = 1e-10


def compute_term_noise(form: Polynomial, input_noise: np.ndarray) -> np.ndarray:
    """Return the rounding error of each term. A product's is the sum of its two factors'."""
    factor_noise = input_noise[form.get_factor_indices(len(input_noise))]
    return np.concatenate([input_noise, factor_noise.sum(axis=0)])


def solve_ridge_path(
    gram: np.ndarray,
    cross_products: np.ndarray,
    row_count: float,
    noise: np.ndarray,
    penalties: np.ndarray,
) -> np.ndarray:
    """Minimise the mean squared error plus each penalty times the sum of squared coefficients.

    Args:
        gram: The sums of products of the centred terms, [term, term].
        cross_products: The sums of products of the centred terms and outputs, [term, target].
        row_count: The number of rows in these sums, or their total weight.
        noise: The rounding error of each term. A direction that varies by less is not fitted.
        penalties: The penalties, all positive.

    Returns:
        The coefficients, [penalty, term, target].
    """
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    projections = eigenvectors.T @ cross_products
    projections[eigenvalues < compute_noise_floor(row_count, noise, eigenvectors)] = 0
    regularized_eigenvalues = np.maximum(eigenvalues, 0) + row_count * penalties[:, None]
    return eigenvectors @ (projections / regularized_eigenvalues[..., None])


def solve_least_squares(terms: np.ndarray, outputs: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Solve ordinary least squares for all targets, with one factorisation.

    Args:
        terms: The centred design matrix, [row, term].
        outputs: The centred values to fit, [row, target].
        noise: The rounding error of each term. A direction that varies by less is not fitted.

    Returns:
        The coefficients of minimum norm, [term, target].
    """
    eigenvalues, eigenvectors = np.linalg.eigh(terms.T @ terms)
    well_conditioned_mask = eigenvalues > np.maximum(
        EIGENVALUE_RTOL * eigenvalues[-1], compute_noise_floor(len(terms), noise, eigenvectors)
    )
    directions = eigenvectors[:, well_conditioned_mask]
    scaled_directions = directions / eigenvalues[well_conditioned_mask]
    coefficients = scaled_directions @ (directions.T @ (terms.T @ outputs))
    if well_conditioned_mask.all():
        return coefficients
    basis, weak_terms = _select_signal_directions(
        terms, eigenvectors[:, ~well_conditioned_mask], noise, eigenvalues[-1]
    )
    # Rounding mixes the well-conditioned directions into the others. Block elimination removes it.
    coupling = terms.T @ weak_terms
    correction = scaled_directions @ (directions.T @ coupling)
    schur_complement = weak_terms.T @ weak_terms - coupling.T @ correction
    unexplained = weak_terms.T @ outputs - coupling.T @ coefficients
    return coefficients + (basis - correction) @ np.linalg.solve(schur_complement, unexplained)


def _select_signal_directions(
    terms: np.ndarray, basis: np.ndarray, noise: np.ndarray, max_eigenvalue: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the directions in `basis` that exceed rounding, and `terms` along them, of norm 1."""
    projected_terms = terms @ basis
    squares, rotation = np.linalg.eigh(projected_terms.T @ projected_terms)
    noise_floor = compute_noise_floor(len(terms), noise, basis @ rotation)
    signal_mask = squares > np.maximum(SINGULAR_VALUE_RTOL**2 * max_eigenvalue, noise_floor)
    rotation = rotation[:, signal_mask] / np.sqrt(squares[signal_mask])
    return basis @ rotation, projected_terms @ rotation
