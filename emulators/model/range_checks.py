"""The checks behind `in_range`: current inputs, memory features, histories and the year."""

import math
import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from emulators.data.errors import format_list
from emulators.model.input_map import States
from emulators.model.inputs import YEAR
from emulators.model.memory import Memory
from emulators.model.outputs import Outputs
from emulators.model.ranges import (
    FeatureKind,
    RangeWarning,
    TrainingRange,
    add_tolerance,
    format_violations,
    list_feature_kinds,
)
from emulators.model.stack import ModelStack
from emulators.model.timeline import Timeline
from emulators.ops.interface import Array, Operations
from emulators.ops.numpy_backend import NUMPY

# If a file lacks the range of a memory feature and that of the earlier drivers, this many standard
# deviations about the feature's training mean are accepted too. Our assumption.
ESTIMATED_RANGE_STDS = 3
_PACKAGE_PREFIX = f"{Path(__file__).parents[1]}{os.sep}"


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Emit a warning that is attributed to the nearest caller outside this package."""
    warnings.warn(message, category, skip_file_prefixes=(_PACKAGE_PREFIX,))


class RangeCheck(NamedTuple):
    """A bound on a `column` of the transformed inputs, or on a `memory` of it.

    A violation also flags the next `lookback_years`, which is positive for recurrent forms.
    """

    column: int
    memory: Memory | None = None
    lookback_years: float = 0


@dataclass(frozen=True, eq=False)
class RangeChecks:
    """All checks of one emulator. The first ones are its input columns, in their order.

    A check recurs with narrower bounds for targets that lack some runs or years.

    `bounds` is [2, check], `target_mask` is [check, target], and `year_bounds` [2, target] has the
    trained span. Checks with a lookback apply from `history_start_year`.
    """

    training_range: TrainingRange
    time_step: int
    checks: tuple[RangeCheck, ...]
    bounds: np.ndarray
    target_mask: np.ndarray
    year_bounds: np.ndarray
    history_start_year: float

    @cached_property
    def accepted_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper bound of each check, with a tolerance for rounding."""
        return add_tolerance(*self.bounds)

    @cached_property
    def lookback_years(self) -> np.ndarray:
        return np.array([check.lookback_years for check in self.checks], float)

    @cached_property
    def has_lookback(self) -> bool:
        return bool(self.lookback_years.any())

    @cached_property
    def common_years(self) -> tuple[float, float]:
        """The span of years in which every target was trained."""
        return float(self.year_bounds[0].max()), float(self.year_bounds[1].min())

    @cached_property
    def memories(self) -> tuple[Memory, ...]:
        return tuple(dict.fromkeys(check.memory for check in self.checks if check.memory))

    @cached_property
    def _feature_indices(self) -> np.ndarray:
        column_count, sources = len(self.training_range.lower), (None, *self.memories)
        return np.array([sources.index(c.memory) * column_count + c.column for c in self.checks])

    def create_states(self, scenario_count: int) -> States:
        """Return the initial state of `step`: arrays [1, scenario, width] for each memory."""
        column_count = len(self.training_range.lower)
        return tuple(
            tuple(
                np.zeros((1, scenario_count, width)) for width in m.get_state_widths(column_count)
            )
            for m in self.memories
        )

    def step(self, ops: Operations, states: States, features: Array) -> tuple[States, Array]:
        """Map transformed inputs [1, row, column] to the checked values [1, row, check]."""
        if len(self.checks) == len(self.training_range.lower):
            return states, features
        results = [m.step(ops, s, features) for m, s in zip(self.memories, states, strict=True)]
        all_features = ops.concatenate([features, *(values for _, values in results)])
        return tuple(state for state, _ in results), ops.take(all_features, self._feature_indices)

    def find_violations(
        self, values: np.ndarray, years: np.ndarray, flagged_until: np.ndarray | float = -math.inf
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """Return the mask of violated checks for `values` [year, scenario, check] in `years`.

        Also returns the updated `flagged_until` [scenario, check], which is the last year that the
        violations so far affect. Only checks with a lookback read `years`.
        """
        lower, upper = self.accepted_bounds
        violations = (values < lower) | (values > upper)
        if not self.has_lookback:
            return violations, flagged_until
        years = years[:, None, None]
        violations &= (years >= self.history_start_year) | (self.lookback_years == 0)
        expiry = np.where(violations, years + self.lookback_years, flagged_until)
        expiry = np.maximum.accumulate(expiry)
        return expiry >= years, expiry[-1]

    def compute_values(self, features: np.ndarray) -> np.ndarray:
        """Map complete runs [time step, scenario, column] to [time step, scenario, check]."""
        step_count, scenario_count, column_count = features.shape
        if len(self.checks) == column_count:
            return features
        rows = features.reshape(1, step_count * scenario_count, -1)
        values = self.step(NUMPY, self.create_states(scenario_count), rows)[1]
        return values.reshape(step_count, scenario_count, -1)

    @cached_property
    def _target_matrix(self) -> np.ndarray:
        # NumPy multiplies floats with BLAS, but not booleans.
        return self.target_mask.astype(np.float32)

    def find_targets_in_range(self, violations: np.ndarray) -> np.ndarray:
        """Map `violations` [scenario, check] to a mask [scenario, target] of targets with none."""
        return violations.astype(np.float32) @ self._target_matrix == 0

    def find_untrained_years(self, years: np.ndarray) -> np.ndarray:
        """Return a mask [year, target] of the `years` outside each target's trained span."""
        return (years[:, None] < self.year_bounds[0]) | (years[:, None] > self.year_bounds[1])

    def emit_warning(
        self,
        values: np.ndarray,
        violation_mask: np.ndarray,
        years: np.ndarray,
        year_spans: str = "",
    ) -> None:
        """Emit a RangeWarning for the `violated` checks (a mask) and for untrained `years`.

        `values` [..., check] supplies the extremes, and `year_spans` is from `format_year_spans`.
        """
        values = values.reshape(-1, len(self.checks))
        columns = self.training_range.inputs.columns
        descriptions = [
            (columns[self.checks[i].column].variable, self._format_check(i, values[:, i]))
            for i in np.flatnonzero(violation_mask).tolist()
        ]
        if self.find_untrained_years(years).any() and YEAR not in dict(descriptions):
            first, last = self.common_years
            span = f"{years.min():g} to {years.max():g} (trained on {first:g} to {last:g})"
            descriptions.append((YEAR, f"year spans {span}"))
        message = f"Outside the training range{year_spans}: {format_violations(descriptions)}."
        warn_caller(f"{message} See `in_range`.", RangeWarning)

    def _format_check(self, index: int, values: np.ndarray) -> str:
        column, memory, lookback_years = self.checks[index]
        name = self.training_range.format_column(column)
        if memory:
            name = memory.format_name(name, self.time_step)
        suffix = f"(trained on {self.bounds[0, index]:.4g} to {self.bounds[1, index]:.4g})"
        if lookback_years:
            return f"the history of {name} {suffix}"
        return f"{name} spans {values.min():.4g} to {values.max():.4g} {suffix}"


def build_range_checks(
    stacks: Sequence[ModelStack],
    outputs: Outputs,
    training_range: TrainingRange,
    timeline: Timeline,
) -> RangeChecks:
    """Collect the checks that `stacks` need. A total is in range if all its parts are."""
    targets = outputs.targets
    target_masks = {
        RangeCheck(column): np.zeros(len(targets), bool)
        for column in range(len(training_range.lower))
    }
    for stack in stacks:
        for kind in FeatureKind(), *list_feature_kinds(stack):
            columns = stack.input_map.columns[
                :, : stack.input_map.memory_input_count if kind.memory else None
            ]
            lookback_years = stack.form.lookback_steps * timeline.time_step if kind.history else 0
            for column, target_indices in _group_targets_by_column(stack, columns):
                check = RangeCheck(column, kind.memory, lookback_years)
                if check not in target_masks:
                    target_masks[check] = np.zeros(len(targets), bool)
                target_masks[check][target_indices] = True

    kinds = [FeatureKind(check.memory, check.lookback_years > 0) for check in target_masks]
    bounds = {
        FeatureKind(): np.stack([training_range.lower, training_range.upper]),
        **training_range.feature_bounds,
    }
    missing_kinds = set(kinds) - bounds.keys()
    bounds |= {
        kind: _estimate_bounds(stacks, training_range, timeline, kind.memory)
        for kind in missing_kinds
    }
    checks, masks = list(target_masks), list(target_masks.values())
    check_bounds = [bounds[kind][:, c.column] for kind, c in zip(kinds, checks, strict=True)]
    indices = {target: index for index, target in enumerate(targets)}
    for entry in training_range.target_ranges:
        check, entry_mask = RangeCheck(entry.column, entry.memory), np.zeros(len(targets), bool)
        entry_mask[[indices[target] for target in entry.targets if target in indices]] = True
        entry_mask &= target_masks.get(check, False)
        if entry_mask.any():
            checks.append(check)
            masks.append(entry_mask)
            check_bounds.append(np.array([entry.lower, entry.upper]))
    # A base year, in which the transformed input is 0, is always in range.
    periods = [v.relative_to for v in training_range.inputs.variables for _ in v.columns]
    for index, check in enumerate(checks):
        if not check.memory and (period := periods[check.column]) and period[0] == period[1]:
            lower, upper = check_bounds[index]
            check_bounds[index] = np.array([min(lower, 0), max(upper, 0)])
    years = training_range.years or (-math.inf, math.inf)
    target_mask = np.array(masks)
    year_bounds = np.array([training_range.target_years.get(t, years) for t in targets], float).T
    if totals := outputs.totals:
        target_mask[:, totals.indices] = target_mask[:, totals.part_indices].any(axis=-1)
        first_years, last_years = year_bounds[:, totals.part_indices]
        year_bounds[:, totals.indices] = first_years.max(axis=-1), last_years.min(axis=-1)
    return RangeChecks(
        training_range,
        timeline.time_step,
        tuple(checks),
        np.array(check_bounds).T,
        target_mask,
        year_bounds,
        # Estimated bounds do not apply to the drivers before the first impact year.
        max(years[0], timeline.first_year) if missing_kinds else timeline.first_year,
    )


def _group_targets_by_column(
    stack: ModelStack, columns: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each of `columns` [model or 1, input] in order, with the targets that depend on it."""
    active_mask = np.broadcast_to(stack.weight[:, 0] != 0, stack.targets.shape)
    order = np.argsort(columns, axis=None, kind="stable")
    distinct_columns, starts = np.unique(columns.ravel()[order], return_index=True)
    for column, indices in zip(distinct_columns.tolist(), np.split(order, starts)[1:], strict=True):
        models = indices // columns.shape[1] if len(columns) > 1 else slice(None)
        if len(target_indices := stack.targets[models][active_mask[models]]):
            yield column, target_indices


def format_year_spans(years: np.ndarray, mask: np.ndarray) -> str:
    """Format each contiguous run of `years[mask]`, as in " in 1991-2005, 2100"."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    runs = zip(years[edges[::2]], years[edges[1::2] - 1], strict=True)
    return " in " + format_list((f"{a}-{b}" if a < b else a for a, b in runs), 4)


def _estimate_bounds(
    stacks: Sequence[ModelStack],
    training_range: TrainingRange,
    timeline: Timeline,
    memory: Memory | None,
) -> np.ndarray:
    """Return the range [2, column] of a feature whose range the file does not store.

    A mean or a lag lies within its input's range, and a sum within that times the step count.
    """
    bounds = np.stack([training_range.lower, training_range.upper])
    if memory is None:
        return bounds
    if training_range.years is None:
        return np.broadcast_to([[-math.inf], [math.inf]], bounds.shape)
    if memory.kind in ("sum", "filter"):
        step_count = (training_range.years[1] - timeline.first_year) / timeline.time_step + 1
        bounds = np.stack(
            [np.minimum(training_range.lower, 0), np.maximum(training_range.upper, 0)]
        )
        bounds *= step_count if memory.kind == "sum" else 1
    if timeline.first_year < training_range.years[0]:
        _include_moments(bounds, stacks, memory)
    return bounds


def _include_moments(bounds: np.ndarray, stacks: Sequence[ModelStack], memory: Memory) -> None:
    """Widen `bounds` in place to `ESTIMATED_RANGE_STDS` about the training means of `memory`."""
    for stack in stacks:
        input_map, input_count = stack.input_map, stack.input_map.memory_input_count
        if memory in input_map.memory:
            start = input_map.columns.shape[1] + input_map.memory.index(memory) * input_count
            features = np.s_[:, 0, start : start + input_count]
            center, margin = stack.center[features], ESTIMATED_RANGE_STDS * stack.scale[features]
            columns = input_map.columns[:, :input_count]
            np.minimum.at(bounds[0], columns, center - margin)
            np.maximum.at(bounds[1], columns, center + margin)
