"""Recovering from networks that diverge: restarts, and averages over the remaining seeds."""

from collections.abc import Sequence

import numpy as np

from training.forms.neural.training_loop import TrainedGroup

# The multiples of the learning rate at which an unstable model is restarted. All are tried,
# since a rate that is just stable can still leave a constant model.
RESTART_RATE_FACTORS = 0.1, 0.01
# The limits on `TrainedGroup.relative_errors` above which a model is restarted, and discarded.
MAX_STABLE_ERROR, MAX_USABLE_ERROR = 1.0, 100.0


def find_unstable_models(group: TrainedGroup) -> np.ndarray:
    """Return a mask of the models that overflowed, or are much worse than a constant."""
    return group.overflow_mask | (group.relative_errors > MAX_STABLE_ERROR)


def merge_restart(
    group: TrainedGroup, restarted: TrainedGroup, model_mask: np.ndarray
) -> TrainedGroup:
    """Replace each model in `model_mask` by that of `restarted`, if its error is lower."""
    mask = model_mask & (restarted.relative_errors < group.relative_errors)
    return TrainedGroup(
        {
            name: np.where(mask[:, None, None], restarted.parameters[name], array)
            for name, array in group.parameters.items()
        },
        np.where(mask, restarted.relative_errors, group.relative_errors),
        np.where(mask, restarted.overflow_mask, group.overflow_mask),
        np.where(mask[:, None, None], restarted.losses, group.losses),
    )


def replace_diverged_seeds(seeds: Sequence[TrainedGroup]) -> list[dict[str, np.ndarray]]:
    """Replace each diverged model by the same target's model from its best seed.

    Args:
        seeds: The models of one training set, from each seed.

    Returns:
        Each seed's parameters. A model that diverged with every seed has NaN parameters.
    """
    errors = np.stack([group.relative_errors for group in seeds])
    source_seeds = np.where(
        errors > MAX_STABLE_ERROR, errors.argmin(axis=0), np.arange(len(seeds))[:, None]
    )
    failed_mask = errors.min(axis=0) > MAX_USABLE_ERROR
    results: list[dict[str, np.ndarray]] = [{} for _ in seeds]
    for name in seeds[0].parameters:
        arrays = np.stack([group.parameters[name] for group in seeds])
        arrays[:, failed_mask] = np.nan
        for parameters, sources in zip(results, source_seeds, strict=True):
            parameters[name] = arrays[sources, np.arange(len(sources))]
    return results
