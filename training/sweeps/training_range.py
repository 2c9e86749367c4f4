"""Measuring the range of the features that an emulator was trained on."""

from collections.abc import Sequence

import numpy as np

from emulators.data.ensemble import Target
from emulators.model.input_map import InputMap
from emulators.model.inputs import Inputs
from emulators.model.memory import Memory
from emulators.model.ranges import FeatureKind, TargetRange, TrainingRange, list_feature_kinds
from emulators.model.stack import ModelStack
from training.sweeps.driver_grid import DriverGrid
from training.sweeps.row_patterns import RowPatterns


def measure_training_range(
    grid: DriverGrid,
    patterns: RowPatterns,
    inputs: Inputs,
    features: np.ndarray,
    input_maps: Sequence[InputMap],
    stacks: Sequence[ModelStack],
) -> TrainingRange:
    """Measure the range of the features, and of the memory features derived from them.

    Args:
        grid: The years of `features`, and the rows that are not padding.
        patterns: The rows that each target was fitted on.
        inputs: The variables of the feature columns.
        features: The transformed inputs, [year, scenario, column].
        input_maps: The input map of each target.
        stacks: The fitted models, which determine the memory features.

    Returns:
        The bounds of each feature, with narrower ones for targets that lack runs or years.
    """
    row_mask = _expand_rows(grid, patterns.masks.any(axis=0))
    history_mask = grid.driver_mask & np.logical_or.accumulate(row_mask[::-1])[::-1]
    years = _get_year_span(grid, row_mask)
    pattern_targets: dict[int, list[int]] = {}
    for target, pattern in enumerate(patterns.indices.tolist()):
        pattern_targets.setdefault(pattern, []).append(target)
    # The targets that lack some of those rows, with their rows and their columns.
    subsets = []
    target_years: dict[Target, tuple[int, int]] = {}
    for pattern, indices in pattern_targets.items():
        mask = _expand_rows(grid, patterns.masks[pattern])
        if mask.any() and (row_mask & ~mask).any():
            targets = tuple(grid.ensemble.targets[index] for index in indices)
            columns = np.unique(np.hstack([input_maps[index].columns for index in indices]))
            subsets.append((targets, mask, columns))
            if (span := _get_year_span(grid, mask)) != years:
                target_years |= dict.fromkeys(targets, span)
    bounds: dict[FeatureKind, np.ndarray] = {}
    target_ranges: list[TargetRange] = []
    kinds = [FeatureKind(), *(kind for stack in stacks for kind in list_feature_kinds(stack))]
    for kind in dict.fromkeys(kinds):
        values = _apply_memory(grid, features, kind.memory)
        bounds[kind] = _measure_bounds(values, history_mask if kind.history else row_mask)
        for targets, mask, columns in [] if kind.history else subsets:
            pairs = _measure_bounds(values[..., columns], mask)
            for column, pair in zip(columns.tolist(), pairs.T, strict=True):
                if (pair != bounds[kind][:, column]).any():
                    target_ranges.append(TargetRange(targets, column, kind.memory, *pair.tolist()))
    lower, upper = bounds.pop(FeatureKind())
    return TrainingRange(inputs, lower, upper, years, target_years, bounds, tuple(target_ranges))


def _expand_rows(grid: DriverGrid, fitted_mask: np.ndarray) -> np.ndarray:
    """Map fitted rows [impact year, scenario] to a mask [year, scenario] of the features.

    A year between two consecutive reporting years is included if the run has both.
    """
    year_mask = fitted_mask.any(axis=1)
    padded_mask = np.zeros((year_mask.sum() + 2, fitted_mask.shape[1]), bool)
    padded_mask[1:-1] = fitted_mask[year_mask]
    reported_years = grid.ensemble.years[year_mask]
    previous_mask = padded_mask[np.searchsorted(reported_years, grid.years, "right")]
    next_mask = padded_mask[np.searchsorted(reported_years, grid.years, "left") + 1]
    return previous_mask & next_mask & grid.driver_mask


def _get_year_span(grid: DriverGrid, row_mask: np.ndarray) -> tuple[int, int]:
    years = grid.years[row_mask.any(axis=1)]
    return int(years[0]), int(years[-1])


def _apply_memory(grid: DriverGrid, features: np.ndarray, memory: Memory | None) -> np.ndarray:
    if memory is None:
        return features
    column_count = features.shape[-1]
    input_map = InputMap(np.arange(column_count)[None], (memory,), column_count)
    return grid.apply_from_start(input_map.compute_inputs, features)[..., column_count:]


def _measure_bounds(values: np.ndarray, row_mask: np.ndarray) -> np.ndarray:
    rows = values[row_mask]
    return np.stack([rows.min(axis=0), rows.max(axis=0)])
