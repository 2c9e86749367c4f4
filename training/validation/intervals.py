"""Prediction intervals from out-of-fold errors, and their out-of-sample coverage."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from emulators.data.ensemble import Ensemble
from emulators.model.error_model import Intervals
from training.validation.error_correlation import fit_correlation
from training.validation.error_distribution import ErrorSample
from training.validation.folds import Scheme

# Years are thinned until a target has about this many errors.
MAX_ERROR_COUNT = 2_000
MIN_YEAR_COUNT = 10
MAX_BLOCK_VALUE_COUNT = 400_000
# The length of the late period: from 2080, in runs that end in 2100.
LATE_PERIOD_YEARS = 20
COVERAGE_COUNTS = "values", "covered", "late_values", "late_covered"


@dataclass(frozen=True, eq=False)
class HeldOutValues:
    """A scheme's out-of-fold `values` and any relative `variances`, [target, scenario, year]."""

    scheme: Scheme
    values: np.ndarray
    variances: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class ValidatedIntervals:
    """Intervals, with the coverage of those that were fitted without each fold.

    Attributes:
        intervals: Fitted to all scenarios. NaN for a target without errors.
        counts: The weighted `COVERAGE_COUNTS`, [count, fold, target], over the folds of all schemes
            in order. They are zero for a constant target.
    """

    intervals: Intervals
    counts: np.ndarray


def validate_intervals(
    ensemble: Ensemble,
    predictions: Sequence[HeldOutValues],
    hardest_indices: np.ndarray,
    bounds: tuple[np.ndarray, np.ndarray],
    run_weights: np.ndarray,
) -> ValidatedIntervals:
    """Fit the distribution of the errors, and measure its intervals' coverage in each fold.

    Args:
        ensemble: The simulated values.
        predictions: The out-of-fold values of each scheme.
        hardest_indices: The index of the scheme whose errors set the interval, [target].
        bounds: The lower and upper bounds to which intervals are clipped, each [target].
        run_weights: The weight of each run in the fit and in the counts, [scenario].

    Returns:
        The intervals and their coverage.
    """
    target_count = len(ensemble.targets)
    fold_count = sum(len(held_out.scheme.fold_names) for held_out in predictions)
    counts = np.zeros((len(COVERAGE_COUNTS), fold_count, target_count))
    arrays: dict[str, np.ndarray] = {}
    for targets, pool_ids in _split_targets(ensemble, hardest_indices):
        hardest, simulated = predictions[hardest_indices[targets[0]]], ensemble.values[targets]
        variances = [] if hardest.variances is None else [hardest.variances[targets]]
        sample = ErrorSample(
            *_sample_years(simulated, hardest.values[targets], *variances),
            run_weights=run_weights,
            group_ids=hardest.scheme.group_ids,
            pool_ids=pool_ids,
            has_time_axis=ensemble.has_time_axis,
        )
        final = sample.fit_intervals(np.ones(len(run_weights), bool))
        for name, array in final.to_arrays().items():
            shape = (target_count, *array.shape[1:])
            if name not in arrays:
                # Another scheme may have had no Gaussian process, and so lack the variance term.
                arrays[name] = np.full(shape, np.inf if name == "reference_variance" else 0.0)
            arrays[name][targets] = array
        lower, upper = (bound[targets, None, None] for bound in bounds)
        coverable_mask = (lower <= simulated) & (simulated <= upper)
        fold_counts = _count_covered(ensemble, predictions, targets, sample, coverable_mask)
        varying_mask = np.fmax.reduce(simulated, (1, 2)) > np.fmin.reduce(simulated, (1, 2))
        counts[..., targets] = np.stack(list(fold_counts), axis=1) * varying_mask
    intervals = Intervals.from_arrays(arrays)
    # The errors of different schemes come from different fits, so one scheme serves all targets.
    common = predictions[int(np.bincount(hardest_indices).argmax())]
    correlation = fit_correlation(
        ensemble, common.values, common.variances, intervals, bounds, run_weights
    )
    return ValidatedIntervals(replace(intervals, correlation=correlation), counts)


def _split_targets(
    ensemble: Ensemble, hardest_indices: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield blocks of targets that have the same hardest scheme, with their `pool_ids`.

    A pool is a sector, which is divided only if it is larger than a block.
    """
    sector_codes, _ = pd.factorize(np.array([target.sector for target in ensemble.targets], object))
    block_size = math.ceil(MAX_BLOCK_VALUE_COUNT / ensemble.values[0].size)
    for index in np.unique(hardest_indices):
        targets = np.flatnonzero(hardest_indices == index)
        targets = targets[sector_codes[targets].argsort(kind="stable")]
        sectors = np.split(targets, np.flatnonzero(np.diff(sector_codes[targets])) + 1)
        pools = [p for s in sectors for p in np.array_split(s, math.ceil(len(s) / block_size))]
        sizes = np.array([len(pool) for pool in pools])
        block_ids = (sizes.cumsum() - 1) // block_size
        for members in np.split(np.arange(len(pools)), np.flatnonzero(np.diff(block_ids)) + 1):
            block = np.concatenate([pools[member] for member in members])
            yield block, np.arange(len(members)).repeat(sizes[members])


def _count_covered(
    ensemble: Ensemble,
    predictions: Sequence[HeldOutValues],
    targets: np.ndarray,
    sample: ErrorSample,
    coverable_mask: np.ndarray,
) -> Iterator[np.ndarray]:
    """Yield the `COVERAGE_COUNTS` [count, target] of each fold, with intervals from the others."""
    late_mask = ensemble.years >= ensemble.years[-1] - LATE_PERIOD_YEARS
    periods = np.stack([np.ones(len(late_mask)), late_mask], axis=1).astype(np.float32)
    for held_out in predictions:
        for training_mask in held_out.scheme.training_mask:
            intervals = sample.fit_intervals(training_mask)
            scenarios = np.flatnonzero(~training_mask)
            rows = np.ix_(targets, scenarios)
            values = held_out.values[rows]
            variances = None if held_out.variances is None else held_out.variances[rows]
            lower, upper = intervals.compute_offsets(values, variances=variances)
            errors = ensemble.values[rows] - values
            covered_mask = (lower <= errors) & (errors <= upper) & coverable_mask[:, scenarios]
            masks = np.stack([~np.isnan(errors), covered_mask]).astype(np.float32)
            totals = sample.run_weights[scenarios] @ (masks @ periods)
            yield totals.transpose(2, 0, 1).reshape(4, -1) * np.isfinite(intervals.growth)


def _sample_years(simulated: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    """Take an evenly spaced sample of the years that each target has, from all the arrays."""
    target_count, scenario_count, year_count = simulated.shape
    stride = math.ceil(scenario_count * year_count / MAX_ERROR_COUNT)
    sample_count = max(min(year_count, MIN_YEAR_COUNT), year_count // stride)
    if sample_count == year_count and not np.isnan(simulated).any():
        return [simulated, *others]
    missing_mask = np.isnan(simulated).all(axis=1)
    last_ranks = np.maximum(year_count - 1 - missing_mask.sum(axis=1), 0)
    ranks = np.linspace(0, last_ranks, sample_count, axis=1).round().astype(int)
    targets = np.arange(target_count)[:, None]
    indices = missing_mask.argsort(axis=1, kind="stable")[targets, ranks]
    return [
        np.ascontiguousarray(array[targets, :, indices].swapaxes(1, 2))
        for array in (simulated, *others)
    ]
