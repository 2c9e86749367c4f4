"""The forward pass: the sum of the fitted models, clipped to bounds, and then the totals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from emulators.model.input_map import States
from emulators.model.stack import ModelStack, select_states
from emulators.model.totals import Totals
from emulators.ops.interface import Array, Operations

# The lower and the upper bound of each target, infinite where it has none.
Bounds = tuple[np.ndarray, np.ndarray]


class FittedModel(Protocol):
    """One term of the sum. A `ModelStack` is one that can also be stepped, traced and saved."""

    def accumulate_predictions(self, features: np.ndarray, total: np.ndarray) -> None:
        """Add the values for `features` [step, scenario, column] to [target, scenario, step]."""


@dataclass(frozen=True, eq=False)
class ForwardPass[Model: FittedModel]:
    """The function from transformed inputs to the value of each target.

    It needs no names, ranges or card, so cross-validation builds one from the fits of each fold.

    Attributes:
        models: The terms of the sum. Each adds to the targets that it was fitted to.
        target_count: The number of targets that the models' target indices refer to.
        bounds: The lower and upper bounds, each [target], or None for no bounds.
        totals: The targets that are the sum of their clipped parts, if any.
    """

    models: Sequence[Model]
    target_count: int
    bounds: Bounds | None = None
    totals: Totals | None = None

    @cached_property
    def _active_bounds(self) -> Bounds | None:
        if not self.bounds:
            return None
        lower, upper = (bound.copy() for bound in self.bounds)
        if self.totals:
            # The bounds of a total follow from those of its parts.
            lower[self.totals.indices], upper[self.totals.indices] = -np.inf, np.inf
        return (lower, upper) if np.isfinite([lower, upper]).any() else None

    def compute_runs(
        self,
        features: np.ndarray,
        *,
        target_indices: np.ndarray | None = None,
        step_indices: np.ndarray | None = None,
        preserve_nonfinite: bool = False,
        dtype: DTypeLike = np.float64,
    ) -> np.ndarray:
        """Evaluate complete runs, each from the initial state. Large jobs run on kernels.

        Args:
            features: The transformed inputs [time step, scenario, column].
            target_indices: The targets to return. The default is all.
            step_indices: The time steps to return, in increasing order. The default is all.
            preserve_nonfinite: Whether to leave infinite values unclipped, so that the caller can
                detect a fit that diverged.
            dtype: That of the result, float64 or float32. Networks' kernels compute in it.

        Returns:
            The values [target, scenario, time step].
        """
        if step_indices is not None:
            features = features[: step_indices[-1] + 1]
        values = np.zeros((self.target_count, features.shape[1], len(features)), dtype)
        for model in self.models:
            model.accumulate_predictions(features, values)
        selection = slice(None) if target_indices is None or self.totals else target_indices
        values = values[selection]
        if step_indices is not None and len(step_indices) < len(features):
            values = values.take(step_indices, axis=2)
        if self._active_bounds:
            lower, upper = (
                bound[selection, None, None].astype(dtype) for bound in self._active_bounds
            )
            clip_mask = np.isfinite(values) if preserve_nonfinite else True
            np.clip(values, lower, upper, out=values, where=clip_mask)
        if self.totals:
            self.totals.write_sums(values)
            return values if target_indices is None else values[target_indices]
        return values

    def create_states(self: ForwardPass[ModelStack], scenario_count: int) -> tuple[States, ...]:
        """Return the initial state of each stack, for `step`."""
        return tuple(stack.create_states(scenario_count) for stack in self.models)

    def step(
        self: ForwardPass[ModelStack], ops: Operations, states: tuple[States, ...], features: Array
    ) -> tuple[tuple[States, ...], Array]:
        """Advance from `states` on any back end.

        Args:
            ops: The back end, such as NumPy or the tracer.
            states: The state of each stack. It is not modified.
            features: The transformed inputs [1, row, column]. Rows are ordered by time step, then
                by scenario.

        Returns:
            The next states, and the values [1, row, target].
        """
        total = np.zeros((1, features.shape[1], self.target_count))
        next_states = []
        for stack, state in zip(self.models, states, strict=True):
            next_state, values = stack.step(ops, state, features)
            total = ops.scatter_add(total, values, stack.targets)
            next_states.append(next_state)
        if self._active_bounds:
            total = ops.clip(total, *self._active_bounds)
        return tuple(next_states), self.totals.step(ops, total) if self.totals else total

    def differentiate_runs(
        self: ForwardPass[ModelStack],
        features: np.ndarray,
        states: tuple[States, ...],
        weights: np.ndarray,
        target_indices: np.ndarray,
        columns: np.ndarray,
    ) -> np.ndarray:
        """Differentiate each target's weighted sums over the time steps.

        Args:
            features: The transformed inputs [time step, scenario, column].
            states: The state of each stack before the first time step.
            weights: [sum, selected target or 1, time step].
            target_indices: The selected targets, which are distinct.
            columns: The distinct columns of `features` to differentiate with respect to.

        Returns:
            The derivatives [sum, selected target, selected column, scenario, time step]. A value
            that is on a bound contributes nothing.
        """
        result = self._differentiate_models(features, states, weights, target_indices, columns)
        if not self.totals:
            return result
        _, rows, total_rows = np.intersect1d(
            target_indices, self.totals.indices, return_indices=True
        )
        part_indices = self.totals.part_indices[total_rows]
        pair_rows, pair_parts = rows.repeat(part_indices.shape[1]), part_indices.ravel()
        # Each pass takes a part once, with the weights of one of the totals that include it.
        while len(pair_parts):
            parts, pairs = np.unique(pair_parts, return_index=True)
            part_weights = weights[:, pair_rows[pairs]] if weights.shape[1] > 1 else weights
            slopes = self._differentiate_models(features, states, part_weights, parts, columns)
            for row, slope in zip(pair_rows[pairs], slopes.swapaxes(0, 1), strict=True):
                result[:, row] += slope
            pair_rows, pair_parts = np.delete(pair_rows, pairs), np.delete(pair_parts, pairs)
        return result

    def _differentiate_models(
        self: ForwardPass[ModelStack],
        features: np.ndarray,
        states: tuple[States, ...],
        weights: np.ndarray,
        target_indices: np.ndarray,
        columns: np.ndarray,
    ) -> np.ndarray:
        """Do the same as `differentiate_runs`, with zeros for the totals."""
        step_count, scenario_count, _ = features.shape
        all_scenarios = slice(0, scenario_count)
        positions = np.full(self.target_count, -1)
        positions[target_indices] = np.arange(len(target_indices))
        seeds = weights[:, :, None] * self._find_unclipped(features, states, target_indices)
        shape = len(weights), len(target_indices), len(columns), scenario_count, step_count
        seeds, total = np.broadcast_to(seeds, shape[:2] + shape[3:]), np.zeros(shape)
        for stack, stack_states in zip(self.models, states, strict=True):
            column_counts = np.isin(stack.input_map.columns, columns).sum(axis=1, keepdims=True)
            output_mask = (positions[stack.targets] >= 0) & (column_counts > 0)
            models, outputs = np.nonzero(output_mask)
            if not len(models):
                continue
            # Forward mode takes a pass for each input, and reverse mode one for each output.
            if not stack.has_state and 2 * column_counts.max() < output_mask.sum(axis=1).max():
                selected = stack.select_models(output_mask.any(axis=1))
                for index, column in enumerate(columns.tolist()):
                    for target, slope in _compute_slopes(selected, features, column):
                        if (row := positions[target]) >= 0:
                            total[:, row, index] += seeds[:, row] * slope
                continue
            selected = stack.select_outputs(models, outputs)
            selected_states = select_states(stack_states, models, all_scenarios)
            rows = positions[selected.targets[:, 0]]
            if stack.lookback_steps:
                total[:, rows] += selected.differentiate_runs(
                    features, selected_states, seeds[:, rows], columns
                )
            else:
                # A value depends on its time step alone, so one pass serves all sums.
                ones = np.broadcast_to(1.0, (1, len(rows), scenario_count, step_count))
                slopes = selected.differentiate_runs(features, selected_states, ones, columns)
                for row, slope in zip(rows, slopes[0], strict=True):
                    total[:, row] += seeds[:, row, None] * slope
        return total

    def _find_unclipped(
        self: ForwardPass[ModelStack],
        features: np.ndarray,
        states: tuple[States, ...],
        target_indices: np.ndarray,
    ) -> np.ndarray:
        """Return the mask [selected target, scenario, time step] of values within their bounds."""
        if not self._active_bounds:
            return np.ones((1, 1, 1), bool)
        step_count, scenario_count, _ = features.shape
        bounded_indices = target_indices[np.isfinite(self._active_bounds).any(0)[target_indices]]
        values = np.zeros((self.target_count, scenario_count, step_count))
        for stack, stack_states in zip(self.models, states, strict=True):
            if len(models := np.flatnonzero(np.isin(stack.targets, bounded_indices).any(axis=1))):
                selected_states = select_states(stack_states, models, slice(0, scenario_count))
                stack.select_models(models).accumulate_predictions(
                    features, values, selected_states
                )
        lower, upper = (bound[target_indices, None, None] for bound in self._active_bounds)
        values = values[target_indices]
        return (lower < values) & (values < upper)


def _compute_slopes(
    stack: ModelStack, features: np.ndarray, column: int
) -> Iterable[tuple[int, np.ndarray]]:
    """Return the targets that read `column`, each with its derivatives [scenario, time step]."""
    model_mask = (stack.input_map.columns == column).any(axis=1)
    if not model_mask.any():
        return []
    stack = stack.select_models(np.broadcast_to(model_mask, len(stack.targets)))
    slopes = np.zeros((stack.targets.size, features.shape[1], len(features)))
    renumbered = replace(stack, targets=np.arange(len(slopes)).reshape(stack.targets.shape))
    renumbered.accumulate_slopes(features, column, slopes)
    return zip(stack.targets.ravel().tolist(), slopes, strict=True)
