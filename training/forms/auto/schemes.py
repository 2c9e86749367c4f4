"""The folds of inner validation, which hold out the same kind of runs as the sweep's schemes."""

import numpy as np

from training.forms.groups import count_groups, group_by_columns, merge_groups, splits_groups
from training.forms.training_set import TrainingSet

# A scheme needs `MIN_FOLDS` units. Up to `MAX_FOLDS` are left out one at a time, and more are
# pooled into `POOLED_FOLDS`.
MIN_FOLDS, POOLED_FOLDS, MAX_FOLDS = 3, 4, 5
# With few rows, a polynomial has barely more rows than terms, so a fold must remove very few.
MAX_SMALL_ROWS, MAX_SMALL_FOLDS = 120, 20


def build_inner_schemes(training_set: TrainingSet) -> list[np.ndarray]:
    """Divide a training set's scenarios into folds, once for each kind of novelty.

    Each of `scheme_folds` gives one scheme, which holds out the same labels. If none has
    `MIN_FOLDS` units left, each label gives one.

    Args:
        training_set: At least two scenarios.

    Returns:
        For each scheme, the fold of each scenario, numbered from zero. Some scheme splits no group
        of correlated runs, unless the set is a fold of a scheme that has to split them.
    """
    group_ids, scheme_folds = get_group_ids(training_set), training_set.scheme_folds
    outer_folds = [] if scheme_folds is None else list(scheme_folds)
    partitions = [_find_units(training_set.labels, folds) for folds in outer_folds]
    partitions = [units for units in partitions if count_groups(units) >= MIN_FOLDS]
    follows_one_scheme = len(partitions) == len(outer_folds) == 1
    if not partitions:
        partitions = [codes for codes in training_set.labels if count_groups(codes) >= MIN_FOLDS]
    schemes = []
    for units in partitions:
        merged = merge_groups(units, group_ids)
        schemes.append(
            _assign_folds(merged if count_groups(merged) >= MAX_FOLDS else units, training_set)
        )
    if not follows_one_scheme and all(splits_groups(folds, group_ids) for folds in schemes):
        schemes.append(_assign_folds(group_ids, training_set))
    return list({folds.tobytes(): folds for folds in schemes}.values())


def get_group_ids(training_set: TrainingSet) -> np.ndarray:
    """Return the groups of correlated runs, or single scenarios if there is only one group."""
    group_ids = training_set.group_ids
    return group_ids if count_groups(group_ids) > 1 else np.arange(len(group_ids))


def _find_units(labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Group the scenarios by a minimal set of `labels` whose values determine `folds`."""
    keep_mask = np.ones(len(labels), bool)
    for index in np.argsort([-count_groups(codes) for codes in labels], kind="stable"):
        keep_mask[index] = False
        keep_mask[index] = splits_groups(folds, group_by_columns(labels[keep_mask], len(folds)))
    return group_by_columns(labels[keep_mask], len(folds))


def _assign_folds(units: np.ndarray, training_set: TrainingSet) -> np.ndarray:
    codes = np.unique(units, return_inverse=True)[1]
    if training_set.observed_row_count <= MAX_SMALL_ROWS:
        fold_count = MAX_SMALL_FOLDS
    elif codes.max() >= MAX_FOLDS:
        fold_count = POOLED_FOLDS
    else:
        return codes
    # A factorial design is periodic in its sorted order, which folds must not follow.
    return np.random.default_rng(0).permutation(codes.max() + 1)[codes] % fold_count
