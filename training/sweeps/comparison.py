"""Paired comparisons of a sweep's emulators, with each other and with the baselines."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from emulators.data.blocks import split_into_blocks
from emulators.data.grids import compute_area_weights
from training.forms.groups import merge_groups
from training.sweeps.plan import SweepPlan
from training.validation.bootstrap import (
    Resamples,
    compute_confidence_interval,
    compute_row_medians,
    compute_score_interval,
)
from training.validation.folds import Scheme
from training.validation.metrics import predict_baselines

# Medians are resampled over at most this many targets.
MAX_TARGET_COUNT = 256
# Scores that differ by less than this differ by the rounding of single-precision predictions.
SCORE_TOLERANCE = 1e-6
# An emulator has skill if its RSR is below this fraction of the best baseline's, in this fraction
# of the resamples.
MAX_BASELINE_RATIO, MIN_SKILL_PROBABILITY = 0.98, 0.9


@dataclass(frozen=True, eq=False)
class Comparison:
    """Bootstrap statistics of a sweep's median RSRs.

    Attributes:
        plan: The sweep.
        predictions: Out-of-fold values [target, scenario, year], by (emulator, cv).
    """

    plan: SweepPlan
    predictions: Mapping[tuple[str, str], np.ndarray]

    @cached_property
    def _schemes(self) -> dict[str, Scheme]:
        return {scheme.name: scheme for scheme in self.plan.validation.schemes}

    @cached_property
    def _resamples(self) -> dict[str, Resamples]:
        validation, generator = self.plan.validation, np.random.default_rng(self.plan.config.seed)
        return {
            name: Resamples.draw(
                merge_groups(scheme.group_ids, validation.group_ids)
                if name in validation.trusted
                else scheme.group_ids,
                self.plan.run_weights,
                generator,
            )
            for name, scheme in self._schemes.items()
        }

    def compare_scores(self, medians: pd.DataFrame) -> pd.DataFrame:
        """Compute the uncertainty of each emulator's score, and of its difference from the best.

        Args:
            medians: The median RSR over all targets, [emulator, scheme], with the best first.

        Returns:
            By emulator, the columns of `SweepResult.ranking` from `score_lower` to `has_skill`.
        """
        targets = self._sample_targets(np.arange(len(self.plan.ensemble.targets)))
        baselines = {cv: self._resample_baseline(cv, targets) for cv in self._schemes}
        rows, best_scores, best_group_count = [], None, 0
        for name, scheme_medians in medians.iterrows():
            resampled = {cv: self._resample(str(name), cv, targets) for cv in self._schemes}
            # The sample of targets gives the variation, and all targets give the level.
            scores = np.fmax.reduce(
                [
                    values[1:] * (scheme_medians[cv] / values[0] if values[0] else 1)
                    for cv, values in resampled.items()
                ]
            )
            hardest = str(scheme_medians.fillna(-1).idxmax())
            group_count = self._resamples[hardest].group_count
            if best_scores is None:
                best_scores, best_group_count = scores, group_count
            gap = compute_confidence_interval(
                scores - best_scores, min(group_count, best_group_count)
            )
            rows.append(
                (
                    *compute_score_interval(scheme_medians[hardest], scores, group_count),
                    *gap,
                    gap[0] <= SCORE_TOLERANCE,
                    _has_skill(resampled[hardest], baselines[hardest]),
                )
            )
        columns = ["score_lower", "score_upper", "gap_lower", "gap_upper", "tied", "has_skill"]
        return pd.DataFrame(rows, medians.index, columns)

    def find_unskilled_sectors(self, emulator: str, schemes: Mapping[str, str]) -> Iterator[str]:
        """Yield the sectors in which `emulator` has no skill, given each one's hardest scheme."""
        sectors = pd.Series([target.sector for target in self.plan.ensemble.targets])
        indices_by_sector = sectors.groupby(sectors).indices
        for sector, cv in schemes.items():
            targets = self._sample_targets(np.asarray(indices_by_sector[sector]))
            baseline = self._resample_baseline(cv, targets)
            if not _has_skill(self._resample(emulator, cv, targets), baseline):
                yield sector

    def _sample_targets(self, targets: np.ndarray) -> np.ndarray:
        """Sample `targets` in proportion to their area, so that a plain median is area-weighted."""
        areas = compute_area_weights(self.plan.ensemble.target_coordinates)
        if areas is None and len(targets) <= MAX_TARGET_COUNT:
            return targets
        # The permutation keeps the even spacing from following a period in the targets' order.
        targets = np.random.default_rng(self.plan.config.seed).permutation(targets)
        cumulative = np.cumsum(np.ones(len(targets)) if areas is None else areas[targets])
        positions = (np.arange(MAX_TARGET_COUNT) + 0.5) * cumulative[-1] / MAX_TARGET_COUNT
        return targets[np.searchsorted(cumulative, positions)]

    def _split_targets(self, targets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield blocks of `targets`, each with its simulated values."""
        values = self.plan.ensemble.values
        for block in split_into_blocks(np.broadcast_to(0, (len(targets), *values.shape[1:]))):
            yield targets[block], values[targets[block]]

    def _resample(self, emulator: str, cv: str, targets: np.ndarray) -> np.ndarray:
        """Return the median RSR over `targets`, [1 + resample]."""
        parts = [
            self._resamples[cv].compute_rsr(simulated, self.predictions[emulator, cv][block])
            for block, simulated in self._split_targets(targets)
        ]
        return compute_row_medians(np.hstack(parts))

    def _resample_baseline(self, cv: str, targets: np.ndarray) -> np.ndarray:
        """Return the lowest median RSR of `predict_baselines` over `targets`, [1 + resample]."""
        scheme, plan = self._schemes[cv], self.plan
        parts = [
            [
                self._resamples[cv].compute_rsr(simulated, emulated)
                for emulated in predict_baselines(
                    simulated, plan.ensemble.years, scheme, plan.run_weights
                )
            ]
            for _, simulated in self._split_targets(targets)
        ]
        return np.fmin.reduce([compute_row_medians(r) for r in np.concatenate(parts, axis=2)])


def _has_skill(scores: np.ndarray, baseline_scores: np.ndarray) -> bool:
    better_mask = scores < MAX_BASELINE_RATIO * baseline_scores
    scored_mask = ~np.isnan(scores)
    return bool(scores[0] < 1 and better_mask[scored_mask].mean() >= MIN_SKILL_PROBABILITY)
