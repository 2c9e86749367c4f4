"""The adjoints of the operations that are not elementwise, on NumPy arrays.

Each function takes the result's adjoint [seed, model, row, feature], the result and the arguments.
"""

import numpy as np

# Up to this size, a product with a 0/1 matrix is faster than indexed assignment.
MAX_SELECTION_MATRIX_SIZE = 2**12


def backpropagate_affine(
    adjoint: np.ndarray, result: np.ndarray, inputs: np.ndarray, weights: np.ndarray, bias: object
) -> tuple[np.ndarray, None, np.ndarray]:
    """The weights are constants here. Only kernels differentiate with respect to them."""
    return adjoint @ weights.mT, None, adjoint


def backpropagate_softmax(
    adjoint: np.ndarray, result: np.ndarray, values: np.ndarray
) -> list[np.ndarray]:
    return [result * (adjoint - (adjoint * result).sum(axis=-1, keepdims=True))]


def backpropagate_sum(
    adjoint: np.ndarray, result: np.ndarray, values: np.ndarray
) -> list[np.ndarray]:
    return [adjoint.repeat(values.shape[-1], axis=-1)]


def backpropagate_concatenate(
    adjoint: np.ndarray, result: np.ndarray, *parts: np.ndarray
) -> list[np.ndarray]:
    return np.split(adjoint, np.cumsum([part.shape[-1] for part in parts[:-1]], dtype=int), axis=-1)


def backpropagate_slice(
    adjoint: np.ndarray, result: np.ndarray, values: np.ndarray, start: int
) -> list[np.ndarray]:
    padded = np.zeros((*adjoint.shape[:-1], values.shape[-1]))
    padded[..., start : start + result.shape[-1]] = adjoint
    return [padded]


def backpropagate_take(
    adjoint: np.ndarray, result: np.ndarray, values: np.ndarray, features: np.ndarray
) -> list[np.ndarray]:
    """Serves `gather` too: `features` is [feature] or [model, feature]."""
    width = values.shape[-1]
    if features.shape[-1] * width <= MAX_SELECTION_MATRIX_SIZE:
        return [adjoint @ (features[..., None] % width == np.arange(width)).astype(float)]
    total = np.zeros((*adjoint.shape[:-1], width))
    indices = np.arange(adjoint.shape[1])[:, None], features
    by_feature = total.transpose(1, 3, 0, 2)
    if np.diff(np.sort(features % width)).all():
        by_feature[indices] = adjoint.transpose(1, 3, 0, 2)
    else:
        # Slower, but it accumulates over repeated features.
        np.add.at(by_feature, indices, adjoint.transpose(1, 3, 0, 2))
    return [total]


def backpropagate_scatter_add(
    adjoint: np.ndarray,
    result: np.ndarray,
    total: np.ndarray,
    values: np.ndarray,
    indices: np.ndarray,
) -> list[np.ndarray]:
    return [adjoint, adjoint[:, 0][..., indices].transpose(0, 2, 1, 3)]
