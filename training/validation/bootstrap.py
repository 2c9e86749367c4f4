"""The uncertainty of a median RSR, by resampling the groups that a scheme holds out."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

RESAMPLE_COUNT = 1000
CONFIDENCE = 0.95
# More groups than this are merged at random, which leaves the variance of a mean unchanged.
MAX_GROUP_COUNT = 200


@dataclass(frozen=True, eq=False)
class Resamples:
    """Bootstrap samples of a scheme's groups. Emulators that share them are compared in pairs.

    Attributes:
        group_weights: The weight of each run in each group, [scenario, group].
        multiplicities: How often each resample draws each group, [1 + resample, group]. The first
            row is the original sample.
    """

    group_weights: np.ndarray
    multiplicities: np.ndarray

    @classmethod
    def draw(
        cls, group_ids: np.ndarray, run_weights: np.ndarray, generator: np.random.Generator
    ) -> Self:
        """Resample the groups `group_ids` [scenario], whose runs have `run_weights`."""
        unique_ids, codes = np.unique(group_ids, return_inverse=True)
        count = min(len(unique_ids), MAX_GROUP_COUNT)
        codes = generator.permutation(len(unique_ids))[codes] % count
        draws = generator.multinomial(count, np.full(count, 1 / count), RESAMPLE_COUNT)
        return cls(np.eye(count)[codes] * run_weights[:, None], np.vstack([np.ones(count), draws]))

    @property
    def group_count(self) -> int:
        """The number of groups."""
        return self.multiplicities.shape[1]

    def compute_rsr(self, simulated: np.ndarray, emulated: np.ndarray) -> np.ndarray:
        """Compute each target's RSR in each resample, over the original standard deviation.

        Args:
            simulated: [target, scenario, year].
            emulated: Out-of-fold values with the same axes. NaN is not scored.

        Returns:
            [1 + resample, target], NaN for a target that is constant or has no value.
        """
        errors = emulated - simulated
        scored_mask = ~np.isnan(errors)
        errors[~scored_mask] = 0
        run_weights, counts = self.group_weights.sum(axis=1), scored_mask.sum(axis=2)
        with np.errstate(all="ignore"):
            totals = counts @ run_weights
            means = np.where(scored_mask, simulated, 0).sum(axis=2) @ run_weights / totals
            deviations = np.where(scored_mask, simulated - means[:, None, None], 0)
            variances = np.vecdot(deviations, deviations) @ run_weights / totals
            variances[variances <= 1e-24 * means**2] = np.nan
            squares, counts = (
                self.multiplicities @ (sums @ self.group_weights).T
                for sums in (np.vecdot(errors, errors), counts)
            )
            return np.sqrt(squares / counts / variances)


def compute_row_medians(values: np.ndarray) -> np.ndarray:
    """Return the median of each row, ignoring NaN. `np.nanmedian` is much slower."""
    counts = np.count_nonzero(~np.isnan(values), axis=1)[:, None]
    return np.take_along_axis(np.sort(values), (counts - [1, 0]) // 2, axis=1).mean(axis=1)


def compute_confidence_interval(values: np.ndarray, group_count: int) -> tuple[float, float]:
    """Compute the expanded percentile interval (Hesterberg 2015), which allows for few groups.

    Args:
        values: A statistic in each resample. NaN is ignored.
        group_count: The number of groups that were resampled.

    Returns:
        The ends of the `CONFIDENCE` interval, or NaN if there are no values.
    """
    if not len(values := values[np.isfinite(values)]) or group_count < 2:
        return math.nan, math.nan
    quantile = special.stdtrit(group_count - 1, (1 - CONFIDENCE) / 2)
    tail = special.ndtr(quantile * math.sqrt(group_count / (group_count - 1)))
    lower, upper = np.quantile(values, [tail, 1 - tail]).tolist()
    return lower, upper


def compute_score_interval(
    score: float, values: np.ndarray, group_count: int
) -> tuple[float, float]:
    """Compute the interval of an RSR, whose upper end is at least as far as its lower, in ratio.

    A few groups rarely include the largest errors, so the resamples understate the upper end. The
    other arguments are those of `compute_confidence_interval`.
    """
    lower, upper = compute_confidence_interval(values, group_count)
    return lower, max(upper, score**2 / lower) if lower > 0 else upper
