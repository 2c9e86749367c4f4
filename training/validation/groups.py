"""Detecting correlated runs: those that share their noise, or duplicate one another."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse, special

from emulators.data.ensemble import Ensemble
from training.forms.groups import count_groups, group_by_columns, merge_groups
from training.validation.folds import list_labels
from training.validation.noise import MIN_TIME_STEPS, Noise, extract_noise

# Yearly changes of unrelated real runs correlate at 0.34 at most. The first limit applies to the
# mean over the runs that differ in one label, and the second to a single pair.
MIN_MEAN_CORRELATION = 0.35
MIN_PAIR_CORRELATION = 0.5
# The nominal probability that one sector's independent runs are reported as correlated.
SIGNIFICANCE_LEVEL = 1e-4
MAX_TARGETS_PER_SECTOR = 8
# Correlation among a smaller fraction of the runs is disregarded.
MIN_CORRELATED_FRACTION = 0.05
# Duplicates differ by less than this fraction of the standard deviation between runs.
DUPLICATE_RTOL = 2e-3
BLOCK_SIZE = 1024


@dataclass(frozen=True, eq=False)
class Groups:
    """`ids` [scenario] is equal for correlated runs. `sectors` are those that show it."""

    ids: np.ndarray
    sectors: tuple[str, ...] = ()


def detect_groups(ensemble: Ensemble, variables: Collection[str]) -> Groups:
    """Group runs by their values, not their names.

    Variation that is common to all runs, or that the drivers explain, is forced response and
    correlates no runs.

    Args:
        ensemble: The runs.
        variables: The names of the drivers that may explain variation.

    Returns:
        The groups. Two or more runs always form at least two groups.
    """
    scenario_count = len(ensemble.scenarios)
    partitions = list(_partition_by_labels(ensemble.scenarios[list_labels(ensemble)]))
    targets_by_sector: dict[str, list[int]] = {}
    for index, target in enumerate(ensemble.targets):
        targets_by_sector.setdefault(target.sector, []).append(index)
    sector_names = list(targets_by_sector)
    detections = [(ids, sector_names) for ids in partitions if _are_duplicates(ensemble, ids)]
    for sector, targets in targets_by_sector.items():
        targets = targets[:: math.ceil(len(targets) / MAX_TARGETS_PER_SECTOR)]
        for year_indices in _list_periods(ensemble.values[targets[0]], partitions):
            extracted = [extract_noise(ensemble, t, year_indices, variables) for t in targets]
            if noises := [noise for noise in extracted if noise is not None]:
                detections += [(ids, [sector]) for ids in _find_correlated(noises, partitions)]
    group_ids, affected = np.arange(scenario_count), set()
    # Finest first, so that a grouping which would leave nothing to hold out is the one skipped.
    for ids, names in sorted(detections, key=lambda detection: -count_groups(detection[0])):
        if (np.bincount(ids)[ids] > 1).mean() < MIN_CORRELATED_FRACTION:
            continue
        if count_groups(merged := merge_groups(group_ids, ids)) > 1:
            group_ids = merged
            affected.update(names)
    return Groups(group_ids, tuple(name for name in sector_names if name in affected))


def _partition_by_labels(scenarios: pd.DataFrame) -> Iterator[np.ndarray]:
    """For each label, the group ids of the scenarios that differ in that label alone."""
    if scenarios.shape[1] < 2:
        return
    columns = [scenarios[label].to_numpy() for label in scenarios]
    for index in range(len(columns)):
        ids = group_by_columns(columns[:index] + columns[index + 1 :], len(scenarios))
        if 1 < count_groups(ids) < len(ids):
            yield ids


def _list_periods(values: np.ndarray, partitions: list[np.ndarray]) -> list[np.ndarray]:
    """The sets of year indices in which to look for noise, given one target's `values`."""
    if (year_count := values.shape[1]) < MIN_TIME_STEPS:
        return []
    # A short shared history would vanish in the correlation of complete runs.
    lengths = {year_count, *(_count_shared_years(values, ids) for ids in partitions)}
    periods = [np.arange(length) for length in sorted(lengths)]
    # Runs with a longer time step than the others have no consecutive values among all years.
    present_mask = ~np.isnan(values)
    common_mask = present_mask[present_mask.any(axis=1)].all(axis=0)
    if (common_mask != present_mask.any(axis=0)).any():
        periods.append(np.flatnonzero(common_mask))
    return [period for period in periods if len(period) >= MIN_TIME_STEPS]


def _compare_within_groups(values: np.ndarray, group_ids: np.ndarray) -> np.ndarray:
    """The mean squared difference within groups, and the variance between runs, as [2, year]."""
    order = group_ids.argsort()
    values, group_ids = values[order], group_ids[order]
    present_mask = ~np.isnan(values)
    values[~present_mask] = 0
    starts = np.searchsorted(group_ids, np.arange(group_ids[-1] + 1))
    counts, sums = (np.add.reduceat(array, starts, dtype=float) for array in (present_mask, values))
    run_counts = np.maximum(counts.sum(axis=0), 1)
    pair_counts = np.maximum(counts - 1, 0).sum(axis=0)
    within, between = (
        ((values - means) ** 2 * present_mask).sum(axis=0)
        for means in ((sums / np.maximum(counts, 1))[group_ids], sums.sum(axis=0) / run_counts)
    )
    variances = np.stack([2 * within / np.maximum(pair_counts, 1), between / run_counts])
    return variances * (pair_counts > 0)


def _count_shared_years(values: np.ndarray, group_ids: np.ndarray) -> int:
    """The number of leading years in which the runs of each group nearly coincide."""
    within, between = _compare_within_groups(values, group_ids)
    return int(np.logical_and.accumulate(within <= DUPLICATE_RTOL**2 * between).sum())


def _are_duplicates(ensemble: Ensemble, group_ids: np.ndarray) -> bool:
    """Whether the runs of each group nearly coincide, in every target that varies between runs."""
    has_evidence = False
    for values in ensemble.values:
        within, between = _compare_within_groups(values, group_ids).sum(axis=1)
        if within > DUPLICATE_RTOL**2 * between:
            return False
        has_evidence |= between > 0
    return has_evidence


def _find_correlated(noises: list[Noise], partitions: list[np.ndarray]) -> Iterator[np.ndarray]:
    """Groupings whose runs are significantly correlated, from one sector's `extract_noise`."""
    rows = np.hstack([noise for noise, _ in noises])
    norms = np.linalg.norm(rows, axis=1)
    noisy_mask = norms > 0
    rows[noisy_mask] /= norms[noisy_mask, None]
    # Second differences of white noise have half as many independent values as time steps.
    degrees = np.fmin.reduce([degrees for _, degrees in noises])
    step_counts = np.nan_to_num(degrees) / 2
    # A run that is noisy in few targets has few independent values.
    target_counts = np.clip(norms**2, 1, _count_independent_targets(noises))
    for ids in partitions:
        sizes = np.bincount(ids, noisy_mask)
        if not (pair_count := (sizes * (sizes - 1)).sum()):
            continue
        order = ids.argsort()
        sums = np.add.reduceat(rows[order], np.searchsorted(ids[order], np.arange(len(sizes))))
        correlation = ((sums.astype(float) ** 2).sum() - sizes.sum()) / pair_count
        sample_size = step_counts[noisy_mask].mean() * np.maximum(sizes - 1, 0).sum()
        if correlation > max(
            MIN_MEAN_CORRELATION, _compute_threshold(sample_size, len(partitions))
        ):
            yield ids
    thresholds = _compute_threshold(step_counts * target_counts, noisy_mask.sum() ** 2 / 2)
    yield _link_pairs(rows, np.maximum(thresholds, MIN_PAIR_CORRELATION))


def _count_independent_targets(noises: list[Noise]) -> float:
    """The participation ratio of the targets' covariance, which discounts correlated regions."""
    step_count = min(noise.shape[1] for noise, _ in noises)
    series = np.stack([noise[:, -step_count:].ravel() for noise, _ in noises])
    covariance = (series @ series.T).astype(float)
    return float(np.trace(covariance) ** 2 / max((covariance**2).sum(), 1e-30))


def _compute_threshold(sample_size: np.ndarray | float, test_count: float) -> np.ndarray:
    """The correlation that is significant among `test_count` tests, by Bonferroni's correction."""
    shape = np.maximum(sample_size - 1, 1e-3) / 2
    return 1 - 2 * special.betaincinv(shape, shape, SIGNIFICANCE_LEVEL / test_count)


def _link_pairs(rows: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Group ids that join each pair of `rows` whose correlation exceeds both `thresholds`."""
    # Float32 cannot resolve a correlation nearer to one.
    thresholds = np.where(thresholds < 1 - 1e-5, thresholds, np.inf).astype(np.float32)
    group_ids = np.arange(len(rows))
    for start in range(0, len(rows), BLOCK_SIZE):
        block = slice(start, start + BLOCK_SIZE)
        limits = np.maximum(thresholds[block, None], thresholds[start:])
        first, second = np.nonzero(rows[block] @ rows[start:].T > limits)
        if (first == second).all():
            continue
        edges = group_ids[first + start], group_ids[second + start]
        graph = sparse.coo_array((np.ones(len(first), bool), edges), (len(rows),) * 2)
        group_ids = sparse.csgraph.connected_components(graph, directed=False)[1][group_ids]
    return group_ids
