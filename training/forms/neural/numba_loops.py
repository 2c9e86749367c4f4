"""The compiled loops of the Numba back end: gathering batches, the loss and AdamW.

Batches are float32 arrays in a kernel's layout, [group, step, feature, lane]. A slot is one lane of
one step of one group. Nothing here checks shapes or bounds.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from emulators.ops.kernels.runtime import Program, run_backward, run_forward


class BlockedBatch(NamedTuple):
    """One batch in a kernel's layout.

    Attributes:
        inputs: [group, step, input, lane].
        targets: The outputs of all models of a `ModelGroup`, [group, step, target, lane].
        weights: Each slot's weight in the loss, [group, step, lane]. It is 0 for padding.
    """

    inputs: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


class AdamState(NamedTuple):
    """The packed parameters and Adam's moments, each [model, parameter].

    `lower_bounds` is [parameter], or empty if no parameter is bounded.
    """

    parameters: np.ndarray
    first_moments: np.ndarray
    second_moments: np.ndarray
    lower_bounds: np.ndarray


@njit
def _gather_rows(rows: np.ndarray, row_indices: np.ndarray, blocks: np.ndarray) -> None:
    """Copy `rows` at `row_indices` [step, lane] to `blocks` [step, feature, lane]."""
    for block in range(blocks.shape[0]):
        for lane in range(blocks.shape[2]):
            row = rows[row_indices[block, lane]]
            for feature in range(len(row)):
                blocks[block, feature, lane] = row[feature]


@njit(fastmath={"reassoc", "contract"})
def _differentiate_loss(
    outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, first_target: int
) -> np.float32:
    """Replace `outputs` by the weighted residuals, and return the weighted sum of their squares.

    `targets` has the outputs of all models. This model's start at the feature `first_target`.
    """
    total = np.float32(0)
    for group in range(outputs.shape[0]):
        for step in range(outputs.shape[1]):
            for output in range(outputs.shape[2]):
                values, expected = outputs[group, step, output], targets[group, step]
                for lane in range(len(values)):
                    residual = values[lane] - expected[first_target + output, lane]
                    values[lane] = weights[group, step, lane] * residual
                    total += values[lane] * residual
    return total


@njit(fastmath={"reassoc", "contract"}, error_model="numpy")
def _add_group_lasso(
    weights: np.ndarray, gradient: np.ndarray, strength: float, epsilon: float
) -> None:
    """Add the gradient of `strength` times the sum of the norms of the rows of `weights`."""
    for row in range(weights.shape[0]):
        squared_norm = np.float32(epsilon)
        for unit in range(weights.shape[1]):
            squared_norm += weights[row, unit] * weights[row, unit]
        scale = np.float32(strength) / np.sqrt(squared_norm)
        for unit in range(weights.shape[1]):
            gradient[row, unit] += scale * weights[row, unit]


@njit(fastmath={"contract"}, error_model="numpy")
def _apply_adam(
    state: AdamState, model: int, gradient: np.ndarray, coefficients: np.ndarray
) -> None:
    """Update one model with a row of `compute_adam_coefficients`, and zero `gradient`."""
    beta1, beta2, decay, step_size, epsilon = coefficients
    complement1, complement2 = np.float32(1) - beta1, np.float32(1) - beta2
    parameters = state.parameters[model]
    first_moments, second_moments = state.first_moments[model], state.second_moments[model]
    for index in range(len(gradient)):
        value = gradient[index]
        first = beta1 * first_moments[index] + complement1 * value
        second = beta2 * second_moments[index] + complement2 * value * value
        first_moments[index], second_moments[index], gradient[index] = first, second, 0
        update = step_size * first / (np.sqrt(second) + epsilon)
        parameters[index] = decay * parameters[index] - update
    for index, bound in enumerate(state.lower_bounds):
        parameters[index] = bound if parameters[index] < bound else parameters[index]


def train_group(
    program: Program,
    workspace: np.ndarray,
    state: AdamState,
    model_indices: np.ndarray,
    inputs: np.ndarray,
    targets: np.ndarray,
    row_indices: np.ndarray,
    weights: np.ndarray,
    buffers: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    coefficients: np.ndarray,
    penalty: tuple[int, int, float, float],
) -> np.ndarray:
    """Run one epoch of some models of a group. Each batch is gathered once, for all of them.

    Args:
        program: `Kernel.program`.
        workspace: A workspace that can record one batch.
        state: The parameters and moments of all models of the group, which are updated.
        model_indices: The models to train.
        inputs: [row, input].
        targets: [row, target].
        row_indices: [batch, group, step, lane].
        weights: The weight of each of `row_indices`.
        buffers: For one batch's inputs, targets and outputs, and a gradient that is zero.
        coefficients: The result of `compute_adam_coefficients`.
        penalty: The start and stop of `weights_0` in the parameters, `sparsity` and `epsilon`.

    Returns:
        Each model's weighted squared error, averaged over the batches and its outputs.
    """
    errors = np.zeros(len(model_indices))
    batch_inputs, batch_targets, outputs, gradient = buffers
    start, stop, sparsity, epsilon = penalty
    no_state = np.empty((0, 0, 0), np.float32)
    input_count, output_count = inputs.shape[1], outputs.shape[2]
    input_gradient = gradient[start:stop].reshape(input_count, -1)
    for batch in range(len(row_indices)):
        for group in range(row_indices.shape[1]):
            _gather_rows(inputs, row_indices[batch, group], batch_inputs[group])
            _gather_rows(targets, row_indices[batch, group], batch_targets[group])
        for index, model in enumerate(model_indices):
            parameters = state.parameters[model]
            run_forward(program, workspace, 0, parameters, no_state, batch_inputs, outputs, True)
            loss = _differentiate_loss(outputs, batch_targets, weights[batch], model * output_count)
            errors[index] += loss / (len(row_indices) * output_count)
            run_backward(program, workspace, batch_inputs, outputs, gradient, batch_inputs)
            if sparsity:
                input_weights = parameters[start:stop].reshape(input_count, -1)
                _add_group_lasso(input_weights, input_gradient, sparsity * np.sqrt(loss), epsilon)
            _apply_adam(state, model, gradient, coefficients[batch])
    return errors


def validate_group(
    program: Program,
    workspace: np.ndarray,
    parameters: np.ndarray,
    model_indices: np.ndarray,
    batch: BlockedBatch,
    outputs: np.ndarray,
) -> np.ndarray:
    """Return the weighted squared error on `batch` of some models, averaged over their outputs.

    Args:
        program: `Kernel.program`.
        workspace: Any workspace of the kernel.
        parameters: Those of all models of the group, [model, parameter].
        model_indices: The models to evaluate.
        batch: The validation rows.
        outputs: A buffer for the outputs of one group of `batch`.
    """
    no_state = np.empty((0, 0, 0), np.float32)
    output_count = outputs.shape[2]
    errors = np.zeros(len(model_indices))
    for group in range(len(batch.inputs)):
        inputs, targets = batch.inputs[group : group + 1], batch.targets[group : group + 1]
        weights = batch.weights[group : group + 1]
        for index, model in enumerate(model_indices):
            run_forward(program, workspace, 0, parameters[model], no_state, inputs, outputs, False)
            errors[index] += _differentiate_loss(outputs, targets, weights, model * output_count)
    for index in range(len(errors)):
        errors[index] /= output_count
    return errors
