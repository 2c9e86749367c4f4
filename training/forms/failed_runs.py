"""Finding simulations that failed, and removing them from a training set."""

import numpy as np

from training.forms.training_set import TrainingSet

# Fewer runs than this sample a tail too poorly to show that one of them does not belong to it.
MIN_RUN_COUNT = 50
# At most this fraction of the runs, and at least one, can be failures on each side.
MAX_FAILED_FRACTION = 0.01
# If coupled targets would lose more runs than this, only those that fail in most are removed.
MAX_JOINT_FAILED_FRACTION = 0.05
# A failure lies beyond a gap of at least this multiple of the range of all other values, and of
# the range of the extremes of the next `TAIL_FRACTION` of the runs. The second condition retains
# the largest runs of a skewed target.
MIN_GAP_TO_RANGE, MIN_GAP_TO_TAIL, TAIL_FRACTION = 0.5, 50.0, 0.1


def find_failed_runs(values: np.ndarray) -> np.ndarray:
    """Find the runs that a wide gap separates from an otherwise sharp limit of a target's values.

    Args:
        values: [target, scenario, year], with NaN for missing values.

    Returns:
        A mask [target, scenario].
    """
    if values.shape[1] < MIN_RUN_COUNT:
        return np.zeros(values.shape[:2], bool)
    maxima, minima = np.fmax.reduce(values, axis=2), np.fmin.reduce(values, axis=2)
    return _find_high_runs(maxima, minima) | _find_high_runs(-minima, -maxima)


def exclude_failed_runs(training_set: TrainingSet, couples_targets: bool) -> list[TrainingSet]:
    """Remove each target's failed runs.

    Args:
        training_set: The data.
        couples_targets: Whether to keep the targets together, and remove any target's failed runs.

    Returns:
        Training sets that divide the targets among them. Without failures, `[training_set]`.
    """
    values = training_set.values
    if training_set.row_weights is not None:
        values = np.where(training_set.row_mask[..., None], values, np.nan)
    failed_mask = find_failed_runs(values.T)
    if not failed_mask.any():
        return [training_set]
    if couples_targets:
        run_mask = failed_mask.any(axis=0)
        if run_mask.mean() > MAX_JOINT_FAILED_FRACTION:
            # Among thousands of targets, many runs are the extreme of one by chance.
            run_mask = failed_mask.mean(axis=0) > 0.5
        return [training_set.select_scenarios(~run_mask)]
    masks, mask_indices = np.unique(failed_mask, axis=0, return_inverse=True)
    return [
        training_set.select_targets(mask_indices == index).select_scenarios(~mask)
        for index, mask in enumerate(masks)
    ]


def _find_high_runs(maxima: np.ndarray, minima: np.ndarray) -> np.ndarray:
    """Find the failures above the other runs, from each run's extremes [target, scenario]."""
    # NaN is sorted last.
    descending = -np.sort(-maxima)
    run_counts = np.count_nonzero(~np.isnan(maxima), axis=1, keepdims=True)
    ranks = np.arange(1, max(1, int(MAX_FAILED_FRACTION * maxima.shape[1])) + 1)
    limits = descending[:, ranks]
    gaps = descending[:, ranks - 1] - limits
    tail_ends = np.take_along_axis(descending, ranks + (TAIL_FRACTION * run_counts).astype(int), 1)
    ranges = limits - np.fmin.reduce(minima, axis=1, keepdims=True)
    gap_mask = (
        (run_counts >= MIN_RUN_COUNT)
        & (ranks <= np.maximum(1, MAX_FAILED_FRACTION * run_counts))
        & (ranges > 0)
        & (gaps > MIN_GAP_TO_RANGE * ranges)
        & (gaps > MIN_GAP_TO_TAIL * (limits - tail_ends))
    )
    return maxima > np.where(gap_mask, limits, np.inf).min(axis=1, keepdims=True)
