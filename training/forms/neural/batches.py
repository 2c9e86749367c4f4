"""Sampling batches of row indices from a training set, with scenarios held out for validation."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from training.forms.training_set import TrainingSet

# An epoch makes several passes over a small training set, to reach this many updates.
MIN_STEPS_PER_EPOCH = 16
# With more inputs than this, their scale is reduced in proportion.
MAX_UNSCALED_INPUTS = 16
# A kernel computes this many sequences at once, so larger batches are rounded to a multiple.
SEQUENCE_MULTIPLE = 8


@dataclass(frozen=True, eq=False)
class Batches:
    """Batches of equal size, as indices into a sampler's `inputs` and `outputs`.

    Attributes:
        row_indices: [batch, row]. A batch's rows are year-major over its sequences.
        weights: Each row's weight in the loss, [batch, row], in float32. A batch's sum to one.
        sequence_count: The number of sequences in a batch. Each starts from a zero state.
    """

    row_indices: np.ndarray
    weights: np.ndarray
    sequence_count: int


class Sampler(ABC):
    """A seeded stream of batches from one training set.

    Training rows are drawn in proportion to their weights, which gives less noisy gradients than
    weighting the loss of uniform draws. The validation loss is weighted.

    Attributes:
        inputs: The standardised inputs of all scenarios times `compute_input_gain`, [row, input],
            year-major, in float32.
        outputs: The standardised outputs, [row, target], in float32.
        shape: The number of batches in an epoch, followed by the dimensions of a batch. Samplers
            of equal shape can be trained in one stack.
        validation_batches: One batch of the held-out scenarios, for early stopping.
    """

    inputs: np.ndarray
    outputs: np.ndarray
    shape: tuple[int, ...]
    validation_batches: Batches

    def __init__(self, training_set: TrainingSet, validation_fraction: float, seed: int) -> None:
        self.training_set = training_set
        self.seed = seed
        self._rng = np.random.default_rng(seed)
        validation_mask = training_set.draw_validation_mask(validation_fraction, seed)
        self._scenario_count = len(validation_mask)
        self._training_scenarios = np.flatnonzero(
            training_set.row_mask.any(axis=0) & ~validation_mask
        )
        self._validation_scenarios = (
            np.flatnonzero(validation_mask) if validation_mask.any() else self._training_scenarios
        )

    @abstractmethod
    def draw_epoch(self) -> Batches:
        """Draw the next epoch's batches from the training scenarios."""

    def _draw_indices(self, item_count: int, step_count: int, batch_size: int) -> np.ndarray:
        """Draw [step, batch_size] indices from consecutive permutations of `item_count` items."""
        index_count = step_count * batch_size
        passes = [
            self._rng.permutation(item_count) for _ in range(math.ceil(index_count / item_count))
        ]
        return np.concatenate(passes)[:index_count].reshape(step_count, batch_size)

    def _draw_weighted_indices(
        self, weights: np.ndarray, step_count: int, batch_size: int
    ) -> np.ndarray:
        """Draw [step, batch_size] indices by systematic resampling in proportion to `weights`."""
        index_count = step_count * batch_size
        order = self._rng.permutation(len(weights))
        edges = np.cumsum(weights[order])
        positions = (np.arange(index_count) + self._rng.random()) * (edges[-1] / index_count)
        indices = order[np.searchsorted(edges[:-1], positions, side="right")]
        return self._rng.permutation(indices).reshape(step_count, batch_size)


class RowSampler(Sampler):
    """Batches of independent rows, for a form without state."""

    def __init__(
        self, training_set: TrainingSet, validation_fraction: float, seed: int, batch_size: int
    ) -> None:
        super().__init__(training_set, validation_fraction, seed)
        self.inputs = _flatten_inputs(training_set.inputs)
        self.outputs = _flatten_rows(training_set.outputs)
        row_indices = np.arange(training_set.row_count).reshape(-1, self._scenario_count)
        self._training_rows, validation_rows = (
            row_indices[:, scenarios][training_set.row_mask[:, scenarios]]
            for scenarios in (self._training_scenarios, self._validation_scenarios)
        )
        self._weights = training_set.normalized_weights
        if self._weights is None:
            self.validation_batches = _build_uniform_batches(validation_rows[None])
        else:
            weights = self._weights[validation_rows] / self._weights[validation_rows].sum()
            self.validation_batches = Batches(
                validation_rows[None], weights[None].astype(np.float32), len(weights)
            )
        row_count = len(self._training_rows)
        batch_size = min(batch_size, max(32, 2 ** int(math.log2(row_count) - 2)))
        self.shape = max(MIN_STEPS_PER_EPOCH, round(row_count / batch_size)), batch_size

    def draw_epoch(self) -> Batches:
        if self._weights is None:
            indices = self._draw_indices(len(self._training_rows), *self.shape)
        else:
            indices = self._draw_weighted_indices(self._weights[self._training_rows], *self.shape)
        return _build_uniform_batches(self._training_rows[indices])


class SequenceSampler(Sampler):
    """Batches of complete runs, or of windows of them, with about `batch_size` rows.

    A loss on only a window's last year would cost a full window for each value. The training loss
    therefore includes every year, with linearly increasing weights. The validation loss includes
    only the last year, as prediction does.
    """

    def __init__(
        self,
        training_set: TrainingSet,
        validation_fraction: float,
        seed: int,
        batch_size: int,
        window: int | None,
    ) -> None:
        super().__init__(training_set, validation_fraction, seed)
        inputs, outputs, self._row_weights = _align_scenarios(training_set)
        self.inputs, self.outputs = _flatten_inputs(inputs), _flatten_rows(outputs)
        year_count = len(inputs)
        self._length = length = min(window or year_count, year_count)
        # The windows [start, scenario] that prediction uses for the rows that exist.
        window_mask = self._row_weights[length - 1 :] > 0
        window_mask[0] = self._row_weights[:length].any(axis=0)
        self._starts = np.flatnonzero(window_mask.any(axis=1))
        self.validation_batches = self._build_validation_batch(window_mask)

        self._step_weights = np.arange(1, length + 1) / length
        starts, indices = np.nonzero(window_mask[:, self._training_scenarios])
        self._windows = np.stack([starts, self._training_scenarios[indices]])
        self._window_weights = None
        if training_set.row_weights is not None:
            starts, scenarios = self._windows[:, None]
            weights = self._compute_loss_weights(starts, scenarios, self._step_weights)
            self._window_weights = weights[0].sum(axis=0)
        window_count = len(self._training_scenarios) * math.ceil(year_count / length)
        sequence_count = min(
            max(1, round(batch_size / length)), max(window_count, SEQUENCE_MULTIPLE)
        )
        if sequence_count > SEQUENCE_MULTIPLE:
            sequence_count = SEQUENCE_MULTIPLE * round(sequence_count / SEQUENCE_MULTIPLE)
        step_count = max(MIN_STEPS_PER_EPOCH, round(window_count / sequence_count))
        self.shape = step_count, sequence_count, length

    def draw_epoch(self) -> Batches:
        shape = self.shape[:2]
        if self._window_weights is None:
            indices = self._draw_indices(len(self._training_scenarios), *shape)
            scenarios = self._training_scenarios[indices]
            starts = self._starts[self._draw_indices(len(self._starts), *shape)]
            weights = self._compute_loss_weights(starts, scenarios, self._step_weights)
        else:
            indices = self._draw_weighted_indices(self._window_weights, *shape)
            starts, scenarios = self._windows[:, indices]
            weights = self._compute_loss_weights(starts, scenarios, self._step_weights)
            # A window's total weight is already in its frequency.
            weights /= self._window_weights[indices][:, None]
        return self._build_batches(starts, scenarios, weights)

    def _build_validation_batch(self, window_mask: np.ndarray) -> Batches:
        """Select evenly spaced windows, which cover each held-out scenario about three times."""
        stride = math.ceil(len(self._starts) / (3 * len(self._row_weights) / self._length))
        reversed_mask = window_mask[::-1, self._validation_scenarios].T
        ranks = reversed_mask.cumsum(axis=1) - 1
        indices, offsets = np.nonzero(reversed_mask & (ranks % stride == 0))
        starts = len(window_mask) - 1 - offsets[None]
        scenarios = self._validation_scenarios[indices][None]
        weights = self._compute_loss_weights(starts, scenarios, np.eye(self._length)[-1])
        return self._build_batches(starts, scenarios, weights)

    def _compute_loss_weights(
        self, starts: np.ndarray, scenarios: np.ndarray, step_weights: np.ndarray
    ) -> np.ndarray:
        """Return the weights [batch, step, sequence] of the windows at `starts` of `scenarios`."""
        years = starts[:, None] + np.arange(self._length)[:, None]
        # Prediction uses a window that starts in the first year for every year in it.
        return self._row_weights[years, scenarios[:, None]] * np.where(
            starts[:, None] > 0, step_weights[:, None], 1
        )

    def _build_batches(
        self, starts: np.ndarray, scenarios: np.ndarray, weights: np.ndarray
    ) -> Batches:
        """Index the windows at `starts` of `scenarios`, both [batch, sequence]."""
        batch_count, sequence_count = starts.shape
        years = starts[:, None] + np.arange(self._length)[:, None]
        row_indices = years * self._scenario_count + scenarios[:, None]
        weights = weights / weights.sum(axis=(1, 2), keepdims=True)
        return Batches(
            row_indices.reshape(batch_count, -1),
            weights.reshape(batch_count, -1).astype(np.float32),
            sequence_count,
        )


def compute_input_gain(input_count: int) -> float:
    """Return the factor on the standardised inputs during training.

    Adam changes each weight by about the learning rate, so a step on many correlated inputs would
    saturate the first layer. This divides that layer's rate by its fan-in (Yang and Hu 2021).
    """
    return min(1.0, MAX_UNSCALED_INPUTS / input_count)


def _align_scenarios(training_set: TrainingSet) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return inputs, outputs and weights [step, scenario, ...], from each scenario's first year."""
    scenario_count = training_set.values.shape[1]
    start_indices = training_set.start_indices
    if start_indices is None:
        start_indices = np.zeros(scenario_count, int)
    years, scenarios = np.nonzero(training_set.row_mask)
    steps = training_set.observed_indices[years] - start_indices[scenarios]
    shape = steps.max() + 1, scenario_count
    outputs = np.zeros((*shape, len(training_set.targets)), np.float32)
    outputs[steps, scenarios] = training_set.outputs[years, scenarios]
    weights, row_weights = np.zeros(shape), training_set.row_weights
    weights[steps, scenarios] = 1 if row_weights is None else row_weights[years, scenarios]
    # A step after a scenario's last row repeats that row, so that padding is never an input.
    last_steps = np.where(weights > 0, np.arange(len(weights))[:, None], 0).max(axis=0)
    series_indices = start_indices + np.minimum(np.arange(len(weights))[:, None], last_steps)
    series = training_set.series[series_indices, np.arange(scenario_count)]
    return training_set.scale_inputs(series), outputs, weights


def _flatten_inputs(inputs: np.ndarray) -> np.ndarray:
    return _flatten_rows(inputs) * np.float32(compute_input_gain(inputs.shape[-1]))


def _flatten_rows(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values.reshape(-1, values.shape[-1]), np.float32)


def _build_uniform_batches(row_indices: np.ndarray) -> Batches:
    batch_size = row_indices.shape[1]
    return Batches(row_indices, np.full(row_indices.shape, 1 / batch_size, np.float32), batch_size)
