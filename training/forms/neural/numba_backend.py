"""The CPU back end of the training loop, on generated kernels."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numba
import numpy as np

from emulators.forms.form import Form
from emulators.ops.kernels.cache import compile_function
from emulators.ops.kernels.kernel import Kernel, allocate_aligned
from emulators.ops.kernels.runtime import CHUNK_STEPS
from training.forms.neural.backend import ModelGroup, OptimizerSettings, TrainingBackend
from training.forms.neural.batches import Batches
from training.forms.neural.numba_loops import AdamState, BlockedBatch, train_group, validate_group


class NumbaBackend(TrainingBackend):
    """Trains one model at a time in compiled code, on one core and without the GIL.

    Args:
        form: The networks' forward pass.
        settings: The optimiser's settings.
        groups: The models and their data.
    """

    def __init__(
        self, form: Form, settings: OptimizerSettings, groups: Sequence[ModelGroup]
    ) -> None:
        self._settings, self._groups = settings, groups
        parameters = groups[0].initial_parameters
        state = [np.zeros((1, 1, width)) for width in form.get_state_widths(parameters)]
        self._kernel = Kernel(
            form.step,
            parameters,
            state,
            groups[0].inputs.shape[1],
            dtype=np.float32,
            # A recurrent form has few sequences in a batch, and an unused lane is not free.
            vector_bytes=32 if state else 64,
            parameter_gradients=True,
        )
        self._states = [self._create_state(group) for group in groups]
        self._active_indices = [np.arange(group.model_count) for group in groups]
        self._validation = [self._gather_validation_batch(group) for group in groups]
        self._workspace, self._recorded_step_count = self._kernel.create_workspace(), 1
        self._step_count = 0
        self._training_errors: list[np.ndarray] = []
        self._compiled: dict[Callable[..., Any], Callable[..., Any]] = {}

    def train_epoch(self, batches: Mapping[int, Batches], learning_rates: np.ndarray) -> None:
        kernel, settings = self._kernel, self._settings
        coefficients = compute_adam_coefficients(settings, learning_rates, self._step_count)
        self._step_count += len(learning_rates)
        penalized = kernel.parameter_slices["weights_0"]
        penalty = penalized.start, penalized.stop, float(settings.sparsity), settings.epsilon
        gradient = np.zeros(kernel.parameter_count, np.float32)
        self._training_errors = []
        for index, group_batches in batches.items():
            group = self._groups[index]
            row_indices, weights = self._arrange_slots(group_batches)
            _, group_count, step_count, lane_count = row_indices.shape
            if group_count * step_count > self._recorded_step_count:
                self._recorded_step_count = group_count * step_count
                self._workspace = kernel.create_workspace(self._recorded_step_count)
            buffers = [
                allocate_aligned((group_count, step_count, feature_count, lane_count), np.float32)
                for feature_count in (
                    kernel.input_count,
                    group.outputs.shape[1],
                    kernel.output_count,
                )
            ]
            errors = self._call(
                train_group,
                self._states[index],
                self._active_indices[index],
                group.inputs,
                group.outputs,
                row_indices,
                weights,
                (*buffers, gradient),
                coefficients,
                penalty,
            )
            self._training_errors.append(errors)

    def get_training_errors(self) -> np.ndarray:
        return np.concatenate(self._training_errors)

    def compute_validation_errors(self) -> np.ndarray:
        errors = []
        groups = zip(self._states, self._active_indices, self._validation, strict=True)
        for state, indices, batch in groups:
            if len(indices):
                shape = 1, batch.inputs.shape[1], self._kernel.output_count, self._kernel.lane_count
                outputs = np.empty(shape, np.float32)
                errors.append(self._call(validate_group, state.parameters, indices, batch, outputs))
        return np.concatenate(errors)

    def copy_parameters(self, model_mask: np.ndarray) -> dict[str, np.ndarray]:
        selections = zip(self._states, self._select_models(model_mask), strict=True)
        packed = np.concatenate([state.parameters[indices] for state, indices in selections])
        return self._kernel.unpack_parameters(packed)

    def retain_models(self, active_mask: np.ndarray) -> None:
        self._active_indices = self._select_models(active_mask)

    def _create_state(self, group: ModelGroup) -> AdamState:
        parameters = self._kernel.pack_parameters(group.initial_parameters)
        bounds = np.full(parameters.shape[1] if group.lower_bounds else 0, -np.inf, np.float32)
        for name, array in (group.lower_bounds or {}).items():
            bounds[self._kernel.parameter_slices[name]] = array.ravel()
        return AdamState(parameters, np.zeros_like(parameters), np.zeros_like(parameters), bounds)

    def _select_models(self, model_mask: np.ndarray) -> list[np.ndarray]:
        """Convert a mask over the active models to indices within each group."""
        masks = np.split(model_mask, np.cumsum(list(map(len, self._active_indices)))[:-1])
        return [indices[mask] for indices, mask in zip(self._active_indices, masks, strict=True)]

    def _arrange_slots(self, batches: Batches) -> tuple[np.ndarray, np.ndarray]:
        """Return the row indices and weights as [batch, group, step, lane].

        A padding slot has the row index 0 and the weight 0.
        """
        lane_count, (batch_count, row_count) = self._kernel.lane_count, batches.weights.shape
        if self._kernel.state_count:
            sequence_count = batches.sequence_count
            group_count, step_count = math.ceil(sequence_count / lane_count), -1
            padded_count = group_count * lane_count
        else:
            # Independent rows fill the steps too, over which a kernel sums gradients at once.
            sequence_count, vector_count = row_count, math.ceil(row_count / lane_count)
            group_count = math.ceil(vector_count / CHUNK_STEPS)
            step_count = math.ceil(vector_count / group_count)
            padded_count = group_count * step_count * lane_count

        def arrange(values: np.ndarray) -> np.ndarray:
            padded = np.zeros(
                (batch_count, row_count // sequence_count, padded_count), values.dtype
            )
            padded[..., :sequence_count] = values.reshape(batch_count, -1, sequence_count)
            slots = padded.reshape(batch_count, step_count, group_count, lane_count)
            return np.ascontiguousarray(slots.swapaxes(1, 2))

        return arrange(batches.row_indices), arrange(batches.weights)

    def _gather_validation_batch(self, group: ModelGroup) -> BlockedBatch:
        [row_indices], [weights] = self._arrange_slots(group.validation_batches)
        inputs, targets = (
            np.ascontiguousarray(rows[row_indices].mT) for rows in (group.inputs, group.outputs)
        )
        return BlockedBatch(inputs, targets, weights)

    def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Call a function of `numba_loops`, whose argument types are the same in each call."""
        arguments = self._kernel.program, self._workspace, *arguments
        if function not in self._compiled:
            signature = tuple(map(numba.typeof, arguments))
            self._compiled[function] = compile_function(function, signature)
        return self._compiled[function](*arguments)


def compute_adam_coefficients(
    settings: OptimizerSettings, learning_rates: np.ndarray, previous_step_count: int
) -> np.ndarray:
    """Fold AdamW's bias corrections into the coefficients of each step.

    Args:
        settings: The optimiser's settings.
        learning_rates: The learning rate of each step.
        previous_step_count: The number of steps before these.

    Returns:
        For each step: `beta1`, `beta2`, the factor of the weight decay, the step size and the
        term that is added to the denominator.
    """
    step_numbers = previous_step_count + 1 + np.arange(len(learning_rates))
    correction = np.sqrt(1 - settings.beta2**step_numbers)
    coefficients = np.empty((len(learning_rates), 5), np.float32)
    coefficients[:, :2] = settings.beta1, settings.beta2
    coefficients[:, 2] = 1 - learning_rates * settings.weight_decay
    coefficients[:, 3] = learning_rates * correction / (1 - settings.beta1**step_numbers)
    coefficients[:, 4] = settings.epsilon * correction
    return coefficients
