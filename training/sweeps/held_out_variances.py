"""The variance that a fold's Gaussian processes predict for the runs that it holds out."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from emulators.model.forward import FittedModel
from emulators.model.relative_variance import RelativeVariance
from emulators.model.variance import has_variance
from training.sweeps.target_subset import TargetSubset


def compute_held_out_variances(
    subset: TargetSubset, fold_models: Sequence[Sequence[FittedModel]], training_mask: np.ndarray
) -> np.ndarray | None:
    """Compute the `RelativeVariance` of each run, with the models of the fold that holds it out.

    Args:
        subset: The targets and their features.
        fold_models: The models of each fold.
        training_mask: Whether each fold trains on each scenario, [fold, scenario].

    Returns:
        [target, held-out scenario, impact year], or None if no fold has a Gaussian process. It is
        NaN where a target has none in a fold.
    """
    if not any(map(has_variance, fold_models)):
        return None
    grid, target_count = subset.spec.grid, len(subset.target_indices)
    validation_mask = ~training_mask.all(axis=0)
    variances = np.full((target_count, validation_mask.sum(), len(grid.year_indices)), np.nan)
    for models, mask in zip(fold_models, training_mask, strict=True):
        if (variance := RelativeVariance.from_models(models, target_count)) is None:
            continue
        by_year = grid.apply_from_start(
            partial(_compute_by_year, variance),
            subset.features[:, ~mask],
            np.flatnonzero(~mask),
        )
        variances[:, ~mask[validation_mask]] = by_year[grid.year_indices].T
    return variances


def _compute_by_year(variance: RelativeVariance, features: np.ndarray) -> np.ndarray:
    return variance.compute_runs(features).T
