"""The linear maps that make emulated values comparable with observations."""

import math
from dataclasses import dataclass

import numpy as np

from emulators.analysis.observations import Observations
from emulators.data.errors import EmulithError
from emulators.model.timeline import interpolate

# Beyond this many observations, consecutive years are averaged, which bounds the likelihood's cost.
MAX_COMPARED_VALUES = 400
# History matching compares each target's mean over at most this many consecutive periods.
PERIOD_COUNT = 5


@dataclass(frozen=True, eq=False)
class Comparison:
    """The compared values are `observation_map @ observed` and `emulator_map @ emulated`.

    The emulated values are those at the nodes: the (target, year) pairs that are needed.

    Attributes:
        observations: The observations.
        node_targets: Each node's target index.
        node_years: Each node's year.
        row_map: From nodes to observations, [observation, node]: interpolation, less the mean
            over the base period.
        base_map: From nodes to that mean, [observation, node].
        observation_map: [compared value, observation].
        period_map: From compared values to their means over periods, [mean, compared value].
    """

    observations: Observations
    node_targets: np.ndarray
    node_years: np.ndarray
    row_map: np.ndarray
    base_map: np.ndarray
    observation_map: np.ndarray
    period_map: np.ndarray
    emulator_map: np.ndarray

    def compute_residuals(self, node_values: np.ndarray) -> np.ndarray:
        """Return observed minus emulated, [point, compared value], for [point, node]."""
        return self.observation_map @ self.observations.values - node_values @ self.emulator_map.T


def build_comparison(observations: Observations, years: np.ndarray) -> Comparison:
    """Build the maps for an emulator that has values in `years`."""
    from scipy.linalg import block_diag

    target_indices = np.unique(observations.target_indices)
    max_value_count = max(1, MAX_COMPARED_VALUES // len(target_indices))
    identity, period = np.eye(len(years)), observations.base_period
    base_years = np.arange(period[0], period[1] + 1) if period else np.array([], int)
    base_weights = np.zeros(len(years))
    if period:
        base_weights = interpolate(years, identity, base_years).mean(axis=0)
    node_targets, node_years, blocks = [], [], []
    for target_index in target_indices:
        observed_years = observations.years[observations.target_indices == target_index]
        weights = interpolate(years, identity, observed_years)
        node_mask = weights.any(axis=0) | (base_weights > 0)
        node_targets += [target_index] * node_mask.sum()
        node_years += years[node_mask].tolist()
        contrasts = _build_contrasts(observed_years, base_years)
        if not len(contrasts):
            raise EmulithError("An observation of only the base period carries no information.")
        observation_map = _build_block_means(len(contrasts), max_value_count) @ contrasts
        base_map = np.tile(base_weights[node_mask], (len(weights), 1))
        period_map = _build_block_means(len(observation_map), PERIOD_COUNT)
        blocks.append((weights[:, node_mask] - base_map, base_map, observation_map, period_map))
    row_map, base_map, observation_map, period_map = (
        block_diag(*matrices) for matrices in zip(*blocks, strict=True)
    )
    return Comparison(
        observations,
        np.array(node_targets),
        np.array(node_years),
        row_map,
        base_map,
        observation_map,
        period_map,
        observation_map @ row_map,
    )


def _build_contrasts(years: np.ndarray, base_years: np.ndarray) -> np.ndarray:
    """Return the map [row, year] that subtracts the base period's mean, if `years` cover it.

    The error of that mean then cancels too. One row of the period is redundant, and is dropped.
    """
    identity, base_mask = np.eye(len(years)), np.isin(years, base_years)
    if not len(base_years) or base_mask.sum() < len(base_years):
        return identity
    return np.delete(identity - base_mask / len(base_years), base_mask.argmax(), axis=0)


def _build_block_means(row_count: int, max_block_count: int) -> np.ndarray:
    """Return the map [block, row] to the means of consecutive rows."""
    block_indices = np.arange(row_count) // math.ceil(row_count / max_block_count)
    mask = block_indices == np.unique(block_indices)[:, None]
    return mask / mask.sum(axis=1, keepdims=True)
