"""Triangular matrices in NumPy alone. Unlike SciPy's routines, these release the GIL."""

import numpy as np

# Larger matrices are split, since matrix products are faster than LAPACK's general inverse.
MAX_DIRECT_SIZE = 32
PRODUCT_BLOCK_SIZE = 128


def invert_lower_triangular(matrix: np.ndarray) -> np.ndarray:
    """Return the inverse of a lower triangular `matrix`, whose upper triangle is zero."""
    if len(matrix) <= MAX_DIRECT_SIZE:
        # An upper triangular matrix needs no pivoting, so its zeros stay exact.
        return np.linalg.inv(matrix.T).T
    head, tail = slice(len(matrix) // 2), slice(len(matrix) // 2, None)
    inverse = np.zeros(matrix.shape)
    inverse[head, head] = invert_lower_triangular(matrix[head, head])
    inverse[tail, tail] = invert_lower_triangular(matrix[tail, tail])
    inverse[tail, head] = inverse[tail, tail] @ (-matrix[tail, head] @ inverse[head, head])
    return inverse


def multiply_lower_triangular(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return `matrix @ columns`, skipping most zeros of the lower triangular `matrix`."""
    product = np.empty(columns.shape)
    for start in range(0, len(matrix), PRODUCT_BLOCK_SIZE):
        stop = start + PRODUCT_BLOCK_SIZE
        np.matmul(matrix[start:stop, :stop], columns[:stop], out=product[start:stop])
    return product
