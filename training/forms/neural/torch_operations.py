"""The forward passes' operations on PyTorch tensors."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch

from emulators.ops.interface import Array, Arrays, Operations, ScanFunction


class TorchOperations(Operations):
    """The operations on tensors. The row axis is contiguous, which is fastest for small layers."""

    def affine(self, inputs: Array, weights: Array, bias: Array) -> Array:
        model_count, input_count, output_count = weights.shape
        if len(inputs) == 1 and bias.shape[1] == 1:
            # Models that share their inputs share one large matrix product.
            stacked = weights.mT.reshape(-1, input_count)
            product = torch.addmm(bias.reshape(-1, 1), stacked, inputs[0].T)
            return product.view(model_count, output_count, -1).mT
        return torch.baddbmm(bias.mT, weights.mT, inputs.mT.expand(model_count, -1, -1)).mT

    def exp(self, values: Array) -> Array:
        return values.exp()

    def log(self, values: Array) -> Array:
        return values.log()

    def tanh(self, values: Array) -> Array:
        if not values.is_cpu:
            return values.tanh()
        # Several times faster than torch.tanh on processors without an optimised kernel for it.
        return 2 * torch.sigmoid(2 * values) - 1

    def sigmoid(self, values: Array) -> Array:
        return values.sigmoid()

    def silu(self, values: Array) -> Array:
        return torch.nn.functional.silu(values)

    def relu(self, values: Array) -> Array:
        return values.relu()

    def softmax(self, values: Array) -> Array:
        return values.softmax(-1)

    def clip(self, values: Array, lower: np.ndarray, upper: np.ndarray) -> Array:
        return values.clamp(*(_get_constant(b, values).to(values.dtype) for b in (lower, upper)))

    def sum(self, values: Array) -> Array:
        return values.sum(-1, keepdim=True)

    def concatenate(self, parts: Sequence[Array]) -> Array:
        return torch.cat(list(parts), -1)

    def take(self, values: Array, features: np.ndarray) -> Array:
        return values[..., _get_constant(features, values)]

    def gather(self, values: Array, features: np.ndarray) -> Array:
        return values[0][:, _get_constant(features, values)].transpose(0, 1)

    def scatter_add(self, total: Array, values: Array, indices: np.ndarray) -> Array:
        total = torch.as_tensor(total, dtype=values.dtype, device=values.device)
        columns = torch.tensor(indices.ravel(), device=total.device)
        rows = values.transpose(0, 1).flatten(1).expand(total.shape[1], -1)
        return total.index_add(2, columns, rows[None])

    def scan(self, cell: ScanFunction, state: Arrays, inputs: Array) -> tuple[Arrays, Array]:
        outputs = []
        for year_inputs in inputs.split(state[0].shape[1], dim=1):
            state, output = cell(state, year_inputs)
            outputs.append(output)
        return state, torch.cat(outputs, 1)


def _get_constant(array: np.ndarray, operand: torch.Tensor) -> torch.Tensor:
    """Return `array` on the device of `operand`. A CUDA graph cannot copy it from the host."""
    array = np.asarray(array)
    return _upload_constant(array.tobytes(), array.dtype, array.shape, operand.device)


# Unbounded, since a graph refers to the address of each constant that it has read.
@cache
def _upload_constant(
    buffer: bytes, dtype: np.dtype, shape: tuple[int, ...], device: torch.device
) -> torch.Tensor:
    return torch.tensor(np.frombuffer(buffer, dtype).reshape(shape), device=device)


TORCH = TorchOperations()
