"""A stack's training data on a PyTorch device, from which batches are gathered there."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch

from training.forms.neural.backend import ModelGroup
from training.forms.neural.batches import Batches


class BatchTensors(NamedTuple):
    """Tensors [model, row, feature]. `inputs` has one model if all models share it."""

    inputs: torch.Tensor
    outputs: torch.Tensor
    weights: torch.Tensor


class DeviceData:
    """The rows of all groups, padded to an equal number, and their validation batches.

    Attributes:
        validation_rows: Each group's row indices, [group, row], padded with sequences of weight 0.
        validation_weights: The weights of `validation_rows`.
        validation_sequence_count: The number of sequences, including the padding.
    """

    def __init__(self, groups: Sequence[ModelGroup], device: str) -> None:
        model_counts = [group.model_count for group in groups]
        self._row_count = max(len(group.inputs) for group in groups)
        input_count = groups[0].inputs.shape[1]
        output_count = groups[0].outputs.shape[1] // model_counts[0]
        inputs = torch.zeros(len(groups), self._row_count, input_count, device=device)
        outputs = torch.zeros(sum(model_counts), self._row_count, output_count, device=device)
        parts = zip(groups, inputs, outputs.split(model_counts), strict=True)
        for group, group_inputs, group_outputs in parts:
            group_inputs[: len(group.inputs)] = to_tensor(group.inputs, device)
            by_model = to_tensor(group.outputs, device).unflatten(1, (group.model_count, -1))
            group_outputs[:, : len(group.outputs)] = by_model.transpose(0, 1)
        self._inputs, self._outputs = inputs.flatten(0, 1), outputs
        self._group_indices = torch.as_tensor(
            np.repeat(np.arange(len(groups)), model_counts), device=device
        )
        self._has_one_group = len(groups) == 1

        batches = [group.validation_batches for group in groups]
        self.validation_sequence_count = max(batch.sequence_count for batch in batches)
        padded = [_pad_sequences(batch, self.validation_sequence_count) for batch in batches]
        rows, weights = stack_batches(dict(enumerate(padded)), len(groups))
        self.validation_rows, self.validation_weights = rows[0].to(device), weights[0].to(device)

    def gather_batch(
        self, rows: torch.Tensor, weights: torch.Tensor, model_indices: torch.Tensor
    ) -> BatchTensors:
        """Gather one batch for some models.

        Args:
            rows: Each group's row indices, [group, row].
            weights: Their weights in the loss, [group, row].
            model_indices: Indices into the concatenation of the groups' models.

        Returns:
            The batch of each model.
        """
        if not self._has_one_group:
            group_indices = self._group_indices[model_indices]
            rows, weights = rows[group_indices], weights[group_indices]
            input_rows = rows + self._row_count * group_indices[:, None]
        else:
            input_rows = rows
        inputs = self._inputs.index_select(0, input_rows.flatten()).unflatten(0, rows.shape)
        return BatchTensors(inputs, self._outputs[model_indices[:, None], rows], weights[..., None])


def stack_batches(
    batches: Mapping[int, Batches], group_count: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the row indices and weights [batch, group, row]. They are 0 for an absent group."""
    batch_count, row_count = next(iter(batches.values())).weights.shape
    rows = np.zeros((batch_count, group_count, row_count), np.int64)
    weights = np.zeros(rows.shape, np.float32)
    for index, group_batches in batches.items():
        rows[:, index], weights[:, index] = group_batches.row_indices, group_batches.weights
    return torch.from_numpy(rows), torch.from_numpy(weights)


def to_tensor(array: np.ndarray, device: str) -> torch.Tensor:
    """Return `array` on `device`, in float32. On the CPU it may share the array's memory."""
    return torch.as_tensor(np.ascontiguousarray(array, np.float32), device=device)


def _pad_sequences(batches: Batches, sequence_count: int) -> Batches:
    """Append copies of the last sequence of one batch, with the weight 0."""
    shape = -1, batches.sequence_count
    padding = (0, 0), (0, sequence_count - batches.sequence_count)
    rows = np.pad(batches.row_indices.reshape(shape), padding, mode="edge")
    weights = np.pad(batches.weights.reshape(shape), padding)
    return Batches(rows.reshape(1, -1), weights.reshape(1, -1), sequence_count)
