"""Predicting held-out runs whose category no training run has.

No fit can know such a category's effect, so the prediction is the mean of the predictions for the
categories of the training runs, in proportion to those runs' weights.
"""

from collections.abc import Sequence

import numpy as np

from emulators.model.forward import FittedModel
from training.sweeps.target_subset import TargetSubset


def predict_held_out_runs(
    subset: TargetSubset, models: Sequence[FittedModel], training_mask: np.ndarray
) -> np.ndarray:
    """Predict the runs that a fold holds out.

    Args:
        subset: The targets and their features.
        models: The fold's models.
        training_mask: Whether the fold trains on each scenario.

    Returns:
        Values [target, held-out scenario, impact year].
    """
    scenarios = np.flatnonzero(~training_mask)
    values = subset.predict(models, subset.features[:, scenarios], scenarios)
    spec = subset.spec
    category_columns = [
        subset.find_columns(np.r_[spec.inputs.column_slices[variable.name]])
        for variable in spec.inputs.variables
        if variable.categories
    ]
    if not category_columns:
        return values
    patterns, indicators = spec.row_patterns, subset.features[0]
    used_patterns, indices = np.unique(patterns.indices[subset.target_indices], return_inverse=True)
    run_masks = patterns.masks[used_patterns].any(axis=1)[indices]
    weights = run_masks * training_mask * (1.0 if spec.run_weights is None else spec.run_weights)
    # Whether a target's training runs lack a held-out run's category, [target, run, variable].
    unseen_mask = np.stack(
        [weights @ indicators[:, c] @ indicators[scenarios][:, c].T == 0 for c in category_columns],
        axis=-1,
    )
    unseen_mask &= weights.any(axis=1)[:, None, None]
    for index in np.flatnonzero(unseen_mask.any(axis=(0, 2))):
        target_masks = unseen_mask[:, index]
        for variable_mask in np.unique(target_masks[target_masks.any(axis=1)], axis=0):
            columns = np.hstack([category_columns[i] for i in np.flatnonzero(variable_mask)])
            target_mask = (target_masks == variable_mask).all(axis=1)
            trials, trial_weights = _predict_training_categories(
                subset, models, scenarios[index], columns, weights
            )
            fractions = trial_weights[target_mask] / weights[target_mask].sum(axis=1)[:, None]
            values[target_mask, index] = np.einsum("tc,tcy->ty", fractions, trials[target_mask])
    return values


def _predict_training_categories(
    subset: TargetSubset,
    models: Sequence[FittedModel],
    scenario: int,
    columns: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Predict `scenario` with each combination of `columns` that a run with a weight has.

    Returns the values [target, combination, year], and the sums [target, combination] of
    `weights` [target, scenario].
    """
    run_mask = weights.any(axis=0)
    combinations, codes = np.unique(
        subset.features[0][np.ix_(run_mask, columns)], axis=0, return_inverse=True
    )
    scenarios = np.full(len(combinations), scenario)
    features = subset.features[:, scenarios]
    features[..., columns] = combinations
    sums = weights[:, run_mask] @ np.eye(len(combinations))[codes]
    return subset.predict(models, features, scenarios), sums
