"""The operations on NumPy arrays: the reference for every other back end."""

from collections.abc import Sequence

import numpy as np

from emulators.ops.interface import Array, Arrays, Operations, ScanFunction


class NumpyOperations(Operations):
    """The NumPy back end."""

    def exp(self, values: Array) -> Array:
        return np.exp(values)

    def log(self, values: Array) -> Array:
        return np.log(values)

    def tanh(self, values: Array) -> Array:
        # Twice as fast as np.tanh on Zen 3, which lacks AVX-512.
        result = _compute_logistic(values, steepness=2.0, height=2.0)
        result -= 1.0
        return result

    def sigmoid(self, values: Array) -> Array:
        return _compute_logistic(values, steepness=1.0, height=1.0)

    def relu(self, values: Array) -> Array:
        return np.maximum(values, 0.0)

    def clip(self, values: Array, lower: np.ndarray, upper: np.ndarray) -> Array:
        return np.minimum(np.maximum(values, lower), upper)

    def affine(self, inputs: Array, weights: Array, bias: Array) -> Array:
        result = inputs @ weights
        result += bias
        return result

    def softmax(self, values: Array) -> Array:
        weights = np.exp(values - values.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)

    def sum(self, values: Array) -> Array:
        return values.sum(axis=-1, keepdims=True)

    def concatenate(self, parts: Sequence[Array]) -> Array:
        return np.concatenate(parts, axis=-1)

    def take(self, values: Array, features: np.ndarray) -> Array:
        return values.take(features, axis=-1)

    def gather(self, values: Array, features: np.ndarray) -> Array:
        return values[0].take(features, axis=-1).transpose(1, 0, 2)

    def scatter_add(self, total: Array, values: Array, indices: np.ndarray) -> Array:
        total[0][:, indices] += values.transpose(1, 0, 2)
        return total

    def scan(self, cell: ScanFunction, state: Arrays, inputs: Array) -> tuple[Arrays, Array]:
        scenario_count = state[0].shape[1]
        outputs = []
        for start in range(0, inputs.shape[1], scenario_count):
            state, output = cell(state, inputs[:, start : start + scenario_count])
            outputs.append(output)
        return state, np.concatenate(outputs, axis=1)


def _compute_logistic(values: np.ndarray, steepness: float, height: float) -> np.ndarray:
    result = values * -steepness
    with np.errstate(over="ignore"):  # Infinity gives the correct limit, zero.
        np.exp(result, out=result)
    result += 1.0
    return np.divide(height, result, out=result)


NUMPY = NumpyOperations()
