"""The data of a stack of fuzzy systems, with the row axis contiguous."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emulators.ops.interface import Array
from emulators.ops.numpy_backend import NumpyOperations


@dataclass(frozen=True, eq=False)
class SampleStack:
    """The rows of a stack of systems. With few rules and inputs, a last row axis is fastest.

    Attributes:
        inputs: [model, input, row], with one model if all have the same inputs.
        outputs: [model, row].
        row_weights: Each row's weight in the error, with a mean of 1. None if all are equal.
    """

    inputs: np.ndarray
    outputs: np.ndarray
    row_weights: np.ndarray | None = None

    def __len__(self) -> int:
        return self.outputs.shape[1]

    def take(self, row_indices: np.ndarray) -> SampleStack:
        """Return the rows at `row_indices`."""
        weights = None if self.row_weights is None else self.row_weights[row_indices]
        return SampleStack(
            self.inputs.take(row_indices, axis=-1),
            self.outputs.take(row_indices, axis=-1),
            None if weights is None else weights / weights.mean(),
        )

    def apply_weights(self, values: np.ndarray) -> np.ndarray:
        """Return `values` [..., row] times `row_weights`."""
        return values if self.row_weights is None else values * self.row_weights

    def compute_rms(self, residuals: np.ndarray) -> np.ndarray:
        """Return the weighted root mean square of `residuals` [model, row] for each model."""
        return np.sqrt(np.vecdot(self.apply_weights(residuals), residuals) / len(self))

    @cached_property
    def terms(self) -> np.ndarray:
        """The inputs and a constant, [model, input + 1, row]."""
        return np.concatenate([self.inputs, np.ones_like(self.inputs[:, :1])], axis=1)

    @cached_property
    def squares(self) -> np.ndarray:
        """The squared inputs."""
        return self.inputs**2


class _RowsLastOperations(NumpyOperations):
    """The forward pass's operations, with results that keep the rows last in memory."""

    def affine(self, inputs: Array, weights: Array, bias: Array) -> Array:
        return super().affine(weights.mT, inputs.mT, bias.mT).mT


ROWS_LAST = _RowsLastOperations()
