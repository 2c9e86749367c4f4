"""The back-end-independent training loop: the schedule, early stopping and the best weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from training.forms.neural.backend import BackendFactory, ModelGroup, TrainingBackend
from training.forms.neural.batches import Sampler
from training.forms.trainer import FitContext

# The default `patience` is half a cycle, since errors fall only late in one, but at least this.
MIN_PATIENCE = 8
# A model has converged if a cycle lowers its validation RMSE by less than a fraction of it, plus a
# fraction of the target's standard deviation. A later cycle costs more, so it has to gain more.
FIRST_CYCLE_RTOL, LATER_CYCLE_RTOL, CONVERGENCE_ATOL = 0.1, 0.3, 0.002


@dataclass(frozen=True)
class Schedule:
    """Cycles of the learning rate: a linear warm-up for one epoch, then a linear decay to zero.

    A model starts the next cycle, from its last parameters, unless it has converged. The first
    cycle's improvement is measured from its midpoint, and a later one's from its start.

    Attributes:
        cycle_lengths: The number of epochs in each cycle.
        patience: A model stops after this many epochs without the lowest validation error of the
            current cycle. None selects the default.
        peak_learning_rate: The learning rate at the end of each cycle's first epoch.
    """

    cycle_lengths: tuple[int, ...]
    patience: int | None
    peak_learning_rate: float

    def compute_learning_rates(self, epoch: int, epoch_count: int, step_count: int) -> np.ndarray:
        """Return the rate at the midpoint of each step of `epoch`, in a cycle of `epoch_count`."""
        progress = epoch + (np.arange(step_count) + 0.5) / step_count
        decay = (epoch_count - progress) / max(epoch_count - 1, 1)
        return self.peak_learning_rate * np.minimum(progress, decay)


class TrainedGroup(NamedTuple):
    """The models of one sampler, each at its lowest validation error.

    Attributes:
        parameters: The form's arrays. They are NaN for a model that never had a finite error.
        relative_errors: The validation errors, divided by one more than that of predicting zero.
        overflow_mask: Whether each model stopped because its error was not finite.
        losses: The training and validation errors, [model, 2, epoch]. NaN after a model stops.
    """

    parameters: dict[str, np.ndarray]
    relative_errors: np.ndarray
    overflow_mask: np.ndarray
    losses: np.ndarray


def train_networks(
    create_backend: BackendFactory,
    samplers: Sequence[Sampler],
    initial_parameters: Sequence[Mapping[str, np.ndarray]],
    schedule: Schedule,
    context: FitContext,
    lower_bounds: Sequence[Mapping[str, np.ndarray] | None] = (),
) -> list[TrainedGroup]:
    """Train a stack of networks, each of which stops independently.

    Args:
        create_backend: Creates the back end from one model group for each sampler.
        samplers: The sources of the data and batches. All have the same `shape`.
        initial_parameters: For each sampler, the parameters of its models.
        schedule: The learning rates and the stopping rule.
        context: Provides the cancellation event.
        lower_bounds: For each sampler, its `ModelGroup.lower_bounds`. By default there are none.

    Returns:
        The models of each sampler.

    Raises:
        CancelledError: If `context.cancelled` is set.
    """
    groups = [
        ModelGroup(parameters, sampler.inputs, sampler.outputs, sampler.validation_batches, bounds)
        for sampler, parameters, bounds in zip_longest(samplers, initial_parameters, lower_bounds)
    ]
    run = _TrainingRun(create_backend(groups), groups, samplers)
    for cycle, epoch_count in enumerate(schedule.cycle_lengths):
        run.run_cycle(schedule, epoch_count, cycle == 0, context)
    mean_squares = np.concatenate([_compute_mean_squares(group) for group in groups])
    relative_errors = run.best_errors / (1 + mean_squares)
    losses = np.full((len(mean_squares), 2, sum(schedule.cycle_lengths)), np.nan, np.float32)
    for epoch, (indices, errors) in enumerate(run.history):
        losses[indices, :, epoch] = errors
    return [
        TrainedGroup(
            {name: array[mask] for name, array in run.best_parameters.items()},
            relative_errors[mask],
            run.overflow_mask[mask],
            losses[mask],
        )
        for mask in (run.group_indices == index for index in range(len(groups)))
    ]


class _TrainingRun:
    """A back end, and the progress of each of its models, active or not."""

    def __init__(
        self, backend: TrainingBackend, groups: Sequence[ModelGroup], samplers: Sequence[Sampler]
    ) -> None:
        self._backend, self._samplers = backend, samplers
        self.group_indices = np.repeat(np.arange(len(groups)), [g.model_count for g in groups])
        model_count = len(self.group_indices)
        self.best_parameters = {
            name: np.full((model_count, *array.shape[1:]), np.nan, np.float32)
            for name, array in groups[0].initial_parameters.items()
        }
        self.best_errors = np.full(model_count, np.inf)
        self.overflow_mask = np.zeros(model_count, bool)
        # For each epoch, the active models and their training and validation errors.
        self.history: list[tuple[np.ndarray, np.ndarray]] = []
        self._active_indices = np.arange(model_count)

    def run_cycle(
        self, schedule: Schedule, epoch_count: int, is_first: bool, context: FitContext
    ) -> None:
        """Train the active models for one cycle, and deactivate those that stall or converge."""
        patience = schedule.patience or max(MIN_PATIENCE, epoch_count // 2)
        reference_errors = self.best_errors.copy()
        cycle_errors = np.full(len(reference_errors), np.inf)
        best_epochs = np.zeros(len(reference_errors), int)
        step_count = self._samplers[0].shape[0]
        for epoch in range(epoch_count):
            indices = self._active_indices
            if not len(indices):
                return
            context.raise_if_cancelled()
            errors = self._run_epoch(
                schedule.compute_learning_rates(epoch, epoch_count, step_count)
            )
            best_epochs[indices[errors < cycle_errors[indices]]] = epoch
            cycle_errors[indices] = np.fmin(cycle_errors[indices], errors)
            if is_first and epoch == epoch_count // 2:
                reference_errors = self.best_errors.copy()
            self.overflow_mask[indices] = ~np.isfinite(errors)
            self._retain_models(np.isfinite(errors) & (epoch - best_epochs[indices] < patience))
        rtol = FIRST_CYCLE_RTOL if is_first else LATER_CYCLE_RTOL
        max_rmse = (1 - rtol) * np.sqrt(reference_errors) - CONVERGENCE_ATOL
        self._retain_models((np.sqrt(self.best_errors) < max_rmse)[self._active_indices])

    def _run_epoch(self, learning_rates: np.ndarray) -> np.ndarray:
        """Train for one epoch, record the improved models, and return the validation errors."""
        active_groups = np.unique(self.group_indices[self._active_indices]).tolist()
        batches = {index: self._samplers[index].draw_epoch() for index in active_groups}
        self._backend.train_epoch(batches, learning_rates)
        errors = self._backend.compute_validation_errors()
        losses = np.column_stack([self._backend.get_training_errors(), errors])
        self.history.append((self._active_indices, losses))
        improved_mask = errors < self.best_errors[self._active_indices]
        if improved_mask.any():
            improved_indices = self._active_indices[improved_mask]
            self.best_errors[improved_indices] = errors[improved_mask]
            for name, array in self._backend.copy_parameters(improved_mask).items():
                self.best_parameters[name][improved_indices] = array
        return errors

    def _retain_models(self, active_mask: np.ndarray) -> None:
        self._active_indices = self._active_indices[active_mask]
        if active_mask.any() and not active_mask.all():
            self._backend.retain_models(active_mask)


def _compute_mean_squares(group: ModelGroup) -> np.ndarray:
    """Return the validation error that each model would have if it predicted zero."""
    batches = group.validation_batches
    mean_squares = batches.weights[0] @ group.outputs[batches.row_indices[0]] ** 2
    return mean_squares.reshape(group.model_count, -1).mean(axis=1)
