"""Permutation importance of input families, measured on held-out runs."""

import math
from collections.abc import Sequence

import numpy as np

from emulators.data.blocks import split_into_blocks
from emulators.model.forward import FittedModel
from training.sweeps.explanation import InputFamily, list_families, select_sample_sizes
from training.sweeps.feature_spec import FeatureSpec
from training.sweeps.target_subset import TargetSubset

# Families are shuffled together if each pair of them correlates at least this strongly.
MIN_JOINT_CORRELATION = 0.8
CORRELATION_ROW_COUNT = 1000
# Short runs are sampled until they have this many time steps in all.
MIN_ROW_COUNT = 500
# The limit of the features that one call of the forward pass receives.
MAX_FEATURE_COUNT = 2**22


def cluster_families(spec: FeatureSpec) -> list[list[InputFamily]]:
    """Group the correlated families of `spec` by complete linkage.

    A model can use one of them in place of another, or amplify their difference, so shuffling one
    alone measures its response to inputs that never occur.

    Returns:
        The clusters. Static families join only each other, and a categorical one stays alone.
    """
    families = list_families(spec.inputs)
    years, scenarios = _draw_rows(spec, CORRELATION_ROW_COUNT, np.random.default_rng(0))
    rows = _standardize_columns(spec.features[years, scenarios])
    means = np.stack([rows[:, f.columns].mean(axis=1) * (not f.categories) for f in families], 1)
    means, static_mask = _standardize_columns(means), np.array([f.is_static for f in families])
    similarities = np.abs(means.T @ means) / len(means) * (static_mask[:, None] == static_mask)
    np.fill_diagonal(similarities, 0)
    labels = np.arange(len(families))
    while similarities.max() >= MIN_JOINT_CORRELATION:
        first, second = sorted(divmod(int(similarities.argmax()), len(families)))
        similarities[first] = similarities[:, first] = similarities[[first, second]].min(axis=0)
        similarities[second] = similarities[:, second] = 0
        labels[labels == second] = first
    return [[families[i] for i in np.flatnonzero(labels == label)] for label in np.unique(labels)]


def _standardize_columns(rows: np.ndarray) -> np.ndarray:
    return (rows - rows.mean(axis=0)) / np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), np.inf)


def _draw_rows(
    spec: FeatureSpec, shape: int | tuple[int, ...], generator: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """Return the year and scenario indices of random rows that have drivers, in impact years."""
    row_mask = spec.driver_mask[spec.year_indices]
    years, scenarios = np.unravel_index(
        generator.choice(np.flatnonzero(row_mask), shape), row_mask.shape
    )
    return spec.year_indices[years], scenarios


def sum_shuffled_errors(
    subset: TargetSubset,
    fold_models: Sequence[Sequence[FittedModel]],
    training_mask: np.ndarray,
    seed: int,
) -> np.ndarray:
    """Sum the squared errors on a sample of held-out runs, with each cluster of inputs shuffled.

    Args:
        subset: The targets and their features.
        fold_models: The models of each fold.
        training_mask: Whether each fold trains on each scenario, [fold, scenario].
        seed: Seeds the sample and the shuffles.

    Returns:
        Weighted sums [target, 2 + cluster]: the number of values, their squared errors, and their
        squared errors with each of `cluster_families` shuffled.
    """
    spec, clusters = subset.spec, cluster_families(subset.spec)
    sample_size = max(select_sample_sizes(spec)[0], MIN_ROW_COUNT // len(spec.year_indices))
    run_count = training_mask.shape[1]
    run_weights = np.ones(run_count) if spec.run_weights is None else spec.run_weights
    first_rows = spec.driver_mask.argmax(axis=0)
    column_masks = np.array(
        [np.isin(subset.column_indices, np.hstack([f.columns for f in c])) for c in clusters]
    )
    static_mask = column_masks[[cluster[0].is_static for cluster in clusters]].any(axis=0)
    column_masks = np.vstack([np.zeros_like(static_mask), column_masks])
    sums = np.zeros((len(subset.target_indices), 1 + len(column_masks)))
    for models, mask in zip(fold_models, training_mask, strict=True):
        if not len(held_out := np.flatnonzero(~mask & (run_weights > 0))):
            continue
        # A fold's sample does not depend on the task that the fold is in.
        generator = np.random.default_rng([seed, held_out[0]])
        size = math.ceil(sample_size * len(held_out) / run_count)
        sample = np.resize(generator.permutation(held_out), size)
        features = subset.features[:, sample]
        donors = subset.features[_draw_rows(spec, features.shape[:2], generator)]
        # The history before the impacts is kept, since it has a range of its own.
        donors[: spec.year_indices[0]] = features[: spec.year_indices[0]]
        runs = generator.integers(run_count, size=size)
        donors[..., static_mask] = subset.features[first_rows[runs], runs][:, static_mask]
        simulated = spec.ensemble.values[np.ix_(subset.target_indices, sample)]
        weights, present_mask = run_weights[sample] * len(held_out) / size, ~np.isnan(simulated)
        parts = [present_mask.sum(axis=2)[:, None] @ weights]
        batch_size = max(1, MAX_FEATURE_COUNT // max(features.size, simulated.size))
        for start in range(0, len(column_masks), batch_size):
            masks = column_masks[start : start + batch_size, None]
            shuffled = np.where(masks, donors[:, None], features[:, None])
            values = subset.predict(
                models,
                shuffled.reshape(len(features), len(masks) * size, -1),
                np.tile(sample, len(masks)),
            )
            errors = values.reshape(len(values), len(masks), size, -1) - simulated[:, None]
            errors = np.where(present_mask[:, None], errors, 0)
            parts.append(np.vecdot(errors, errors) @ weights)
        sums += np.hstack(parts)
    return sums


def compute_importance(spec: FeatureSpec, sums: np.ndarray) -> dict[str, np.ndarray]:
    """Convert the `sum_shuffled_errors` of all targets into the columns of their table.

    Returns:
        `family`, `importance` and `shuffled_with`, each [target, family]. The importance is the
        increase in RSR, which is NaN for a target that is constant or was not validated.
    """
    values, variances = spec.ensemble.values, []
    weights = np.ones(values.shape[1]) if spec.run_weights is None else spec.run_weights
    with np.errstate(all="ignore"):
        for block in split_into_blocks(values):
            counts = (~np.isnan(values[block])).sum(axis=2) @ weights
            means = np.nansum(values[block], axis=2) @ weights / counts
            squares = np.nansum((values[block] - means[:, None, None]) ** 2, axis=2) @ weights
            variances.append(
                np.where(squares > 1e-24 * counts * means**2, squares, np.nan) / counts
            )
        rsr = np.sqrt(sums[:, 1:] / sums[:, :1] / np.concatenate(variances)[:, None])
    rows = [
        (family.name, index, ", ".join(other.name for other in cluster if other is not family))
        for index, cluster in enumerate(cluster_families(spec), start=1)
        for family in cluster
    ]
    names, indices, others = zip(*rows, strict=True)
    importance = rsr[:, indices] - rsr[:, :1]
    return {
        "family": np.broadcast_to(np.array(names, object), importance.shape),
        "importance": importance,
        "shuffled_with": np.broadcast_to(np.array([o or None for o in others]), importance.shape),
    }
