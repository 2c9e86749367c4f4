"""Separating the signal in the inputs from their rounding error."""

import numpy as np

# The precision of a Gram matrix's eigenvalues, as a fraction of the largest.
GRAM_RTOL = 1e-14


def compute_noise_floor(row_count: float, noise: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Compute the sum of squares that rounding error contributes along each direction.

    Args:
        row_count: The number of rows in the sum, or their total weight.
        noise: The rounding error of each column.
        directions: [column, direction].

    Returns:
        One sum of squares for each direction.
    """
    return row_count * noise**2 @ directions**2


def compute_signal_projector(inputs: np.ndarray, noise: np.ndarray) -> np.ndarray | None:
    """Compute the projector onto the directions in which `inputs` vary by more than `noise`.

    Args:
        inputs: Centred values, [row, input].
        noise: The rounding error of each input.

    Returns:
        The matrix [input, input], or None if it is the identity.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(inputs.T @ inputs)
    noise_floor = compute_noise_floor(len(inputs), noise, eigenvectors)
    null_mask = eigenvalues <= np.maximum(noise_floor, GRAM_RTOL * eigenvalues[-1])
    if not null_mask.any():
        return None
    basis = eigenvectors[:, ~null_mask] * inputs.any(axis=0)[:, None]
    return basis @ basis.T
