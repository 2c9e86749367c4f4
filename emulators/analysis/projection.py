"""Trajectories of the posterior sample, whose errors are conditioned on the residuals.

An error that persists is partly known from the residuals in the observed years. Unconditional
draws are corrected for that by Matheron's rule (Wilson et al. 2021).
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from emulators.analysis.error_terms import (
    DEFAULT_EMULATOR_PERSISTENCE,
    Correlation,
    compute_emulator_stds,
)
from emulators.analysis.factors import PathFactor
from emulators.analysis.likelihood import Likelihood
from emulators.analysis.sampler import Particles
from emulators.analysis.space import InputSpace
from emulators.data.errors import EmulithError

MAX_TRAJECTORY_VALUES = 200_000_000
# Errors are drawn for batches of about this many values, which bounds the memory.
BATCH_SIZE = 2**24
# The correlations of this many projected values with the nodes are computed at a time.
CORRELATION_BLOCK_SIZE = 500


@dataclass(frozen=True, eq=False)
class Projection:
    """Sampled trajectories, with emulator and structural error.

    Attributes:
        scenarios: The labels of each of the drivers' paths.
        years: The years, or None if there is no time axis.
        posterior: [target, scenario, sample, year], in single precision.
        prior: The same for the prior sample.
    """

    scenarios: pd.DataFrame
    years: np.ndarray | None
    posterior: np.ndarray
    prior: np.ndarray


def check_projection_size(
    space: InputSpace, target_count: int, year_count: int, sample_count: int
) -> None:
    """Raise EmulithError if the trajectories would exceed `MAX_TRAJECTORY_VALUES`."""
    path_count = len(_list_scenarios(space))
    if target_count * path_count * sample_count * year_count > MAX_TRAJECTORY_VALUES:
        raise EmulithError(
            f"{target_count} targets, {path_count} scenarios, {sample_count} samples and "
            f"{year_count} years exceed the limit of {MAX_TRAJECTORY_VALUES:,} projected values. "
            "Select some with `sectors`, `regions` or `years`."
        )


def project_samples(
    space: InputSpace,
    likelihood: Likelihood,
    prior_points: np.ndarray,
    particles: Particles,
    target_indices: np.ndarray,
    years: np.ndarray,
    rng: np.random.Generator,
) -> Projection:
    """Run the prior and the posterior sample along each path of `space`.

    A sample has the same standardised errors in every scenario.
    """
    model, scenarios = space.model, _list_scenarios(space)
    comparison, target_count = likelihood.budget.comparison, len(model.outputs.targets)
    all_targets, all_years = np.arange(target_count), np.union1d(years, comparison.node_years)
    year_indices = np.searchsorted(all_years, years)
    path_mask = [isinstance(factor, PathFactor) for factor in space.factors]
    lower, upper = (bound[:, None, None] for bound in model.outputs.bounds)
    shape = 2, len(target_indices), len(scenarios), len(prior_points), len(years)
    trajectories = np.empty(shape, np.float32)
    batch_size = max(1, BATCH_SIZE // (target_count * len(all_years)))
    for start in range(0, len(prior_points), batch_size):
        batch = slice(start, start + batch_size)
        scores = _draw_scores(
            space,
            likelihood,
            particles.residuals[batch],
            particles.hypothesis_ids[batch],
            all_years,
            rng,
        )[..., year_indices]
        for kind, points in enumerate([prior_points[batch].copy(), particles.points[batch].copy()]):
            for path_index in range(len(scenarios)):
                points[:, path_mask] = (path_index + 0.5) / len(scenarios)
                values = space.compute_values(points, all_targets, years)
                samples = _add_emulator_errors(
                    space, values, scores[kind, 0], target_indices, years
                )
                errors = likelihood.budget.structural_errors
                for error, term_scores in zip(errors, scores[kind, 1:], strict=True):
                    samples += error.compute_stds(all_targets[:, None, None], values) * term_scores
                samples = np.clip(samples, lower, upper)
                trajectories[kind, :, path_index, batch] = samples[target_indices]
    table_years = years if model.has_time_axis else None
    return Projection(scenarios, table_years, trajectories[1], trajectories[0])


def _list_scenarios(space: InputSpace) -> pd.DataFrame:
    factors = (*space.factors, *space.constants)
    labels = (factor.labels for factor in factors if isinstance(factor, PathFactor))
    return next(labels, pd.DataFrame(index=range(1)))


def _add_emulator_errors(
    space: InputSpace,
    values: np.ndarray,
    scores: np.ndarray,
    target_indices: np.ndarray,
    years: np.ndarray,
) -> np.ndarray:
    """Return `values` [target, sample, year] with errors in `target_indices`, and exact totals."""
    outputs, samples = space.model.outputs, values.copy()
    mask = np.isin(np.arange(len(values)), target_indices)
    indices = np.flatnonzero(outputs.totals.include_parts(mask) if outputs.totals else mask)
    stds = compute_emulator_stds(space.model, indices, years, values[indices])
    lower, upper = (bound[indices, None, None] for bound in outputs.bounds)
    samples[indices] = np.clip(values[indices] + stds * scores[indices], lower, upper)
    if outputs.totals:
        outputs.totals.write_sums(samples)
    return samples


def _draw_scores(
    space: InputSpace,
    likelihood: Likelihood,
    residuals: np.ndarray,
    hypothesis_ids: np.ndarray,
    years: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return [unconditional or conditional, term, target, sample, year] of standardised errors.

    The terms are the emulator's error, and then each structural one.
    """
    budget, comparison = likelihood.budget, likelihood.budget.comparison
    target_count, intervals = len(space.model.outputs.targets), space.model.outputs.intervals
    errors, node_targets = budget.structural_errors, comparison.node_targets
    node_stds = [likelihood.emulator_stds]
    node_stds += [error.compute_stds(node_targets, likelihood.reference_values) for error in errors]
    scores = np.empty((2, len(node_stds), target_count, len(residuals), len(years)), np.float32)
    if intervals and intervals.correlation:
        scores[0, 0] = intervals.correlation.draw_scores(years, len(residuals), rng)
    else:
        scores[0, 0] = DEFAULT_EMULATOR_PERSISTENCE.draw_scores(years, scores.shape[2:4], rng)
    node_columns = np.searchsorted(years, comparison.node_years)
    # For each correlation, the weights [term, sample, node] of the nodes in the correction.
    weights: dict[Correlation, np.ndarray] = {}
    for hypothesis_id in np.unique(hypothesis_ids):
        rows = np.flatnonzero(hypothesis_ids == hypothesis_id)
        observational, structural = budget.hypotheses[hypothesis_id]
        persistences = [error.persistence or structural for error in errors]
        for term, persistence in enumerate(persistences, 1):
            scores[0, term][:, rows] = persistence.draw_scores(
                years, (target_count, len(rows)), rng
            )
        covariance = budget.compute_observation_covariance(observational)
        drawn = rng.multivariate_normal(
            np.zeros(len(covariance)), covariance, len(rows), check_valid="ignore", method="eigh"
        )
        for term, stds in enumerate(node_stds):
            node_scores = scores[0, term][node_targets, rows[:, None], node_columns]
            drawn += (node_scores * stds) @ comparison.emulator_map.T
        whitener = likelihood.whiteners[hypothesis_id]
        node_weights = (residuals[rows] - drawn) @ whitener.T @ whitener @ comparison.emulator_map
        for term, correlation in enumerate([budget.emulator_correlation, *persistences]):
            shape = len(node_stds), len(residuals), len(node_targets)
            term_weights = weights.setdefault(correlation, np.zeros(shape))[term]
            term_weights[rows] = node_weights * node_stds[term]
    scores[1] = scores[0]
    for correlation, term_weights in weights.items():
        is_cross_target = intervals is not None and correlation is intervals.correlation
        targets = np.arange(target_count) if is_cross_target else np.unique(node_targets)
        block_count = 1 + len(targets) * len(years) // CORRELATION_BLOCK_SIZE
        for block in np.array_split(targets, min(block_count, len(targets))):
            matrix = correlation.compute_matrix(
                np.r_[node_targets, block.repeat(len(years))],
                np.r_[comparison.node_years, np.tile(years, len(block))],
            )
            corrections = term_weights @ matrix[: len(node_targets), len(node_targets) :]
            corrections = corrections.reshape(*corrections.shape[:2], len(block), len(years))
            scores[1][:, block] += corrections.swapaxes(1, 2)
    return scores
