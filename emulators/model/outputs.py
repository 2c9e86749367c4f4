"""An emulator's outputs: their units, signs, bounds and prediction intervals."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from emulators.data.ensemble import Target
from emulators.data.errors import EmulithError
from emulators.model.error_model import COVERAGE, Intervals
from emulators.model.target_transforms import TargetTransform
from emulators.model.totals import Totals, find_totals


@dataclass(frozen=True)
class Sector:
    """A sector's metadata and declarations. docs/constraints.md defines the last four.

    Attributes:
        unit: The unit of the values.
        sign: What a positive value means.
        bounds: The lower and upper bound. None is no bound.
        transform: The scale on which the sector was fitted.
        zero_at: Pairs of an input and its transformed value, at which the sector is zero.
        increasing_in: The inputs with which the sector never decreases in the training range.
        sum_of: The sectors that this one is the sum of. None of them is itself a total.
    """

    unit: str | None = None
    sign: str | None = None
    bounds: tuple[float | None, float | None] = (None, None)
    transform: TargetTransform | None = None
    zero_at: tuple[tuple[str, float], ...] = ()
    increasing_in: tuple[str, ...] = ()
    sum_of: tuple[str, ...] = ()

    def describe_constraints(self) -> list[str]:
        """Return a phrase for each bound and each declaration."""
        limits = zip(("at least", "at most"), self.bounds, strict=True)
        phrases = [f"{relation} {bound:g}" for relation, bound in limits if bound is not None]
        if self.transform:
            phrases.append(f"fitted on the {self.transform} scale")
        if self.zero_at:
            phrases.append("zero at " + " and ".join(f"{n} = {v:g}" for n, v in self.zero_at))
        if self.increasing_in:
            phrases.append("increasing in " + " and ".join(self.increasing_in))
        if self.sum_of:
            phrases.append("the sum of " + " + ".join(self.sum_of))
        return phrases


@dataclass(frozen=True, eq=False)
class Outputs:
    """The targets in order, their sectors by name, and their intervals if cross-validated.

    `target_coordinates` is that of `Ensemble`: any `lat`, `lon`, `month` and real `region`.
    """

    targets: tuple[Target, ...]
    sectors: Mapping[str, Sector]
    intervals: Intervals | None = None
    target_coordinates: Mapping[str, np.ndarray] = field(default_factory=dict)

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Each target's lower and upper bound, infinite where it has none."""
        declared = np.array([self.sectors[sector].bounds for sector, _ in self.targets], float).T
        lower, upper = np.where(np.isnan(declared), [[-np.inf], [np.inf]], declared)
        return lower, upper

    @cached_property
    def totals(self) -> Totals | None:
        """The targets that are sums of others, or None if there is none."""
        parts = {name: sector.sum_of for name, sector in self.sectors.items() if sector.sum_of}
        return find_totals(self.targets, parts) if parts else None

    @cached_property
    def has_bounds(self) -> bool:
        return bool(np.isfinite(self.bounds).any())

    def list_targets_without_interval(self) -> list[Target]:
        """Return the targets for which cross-validation produced no residuals."""
        if self.intervals is None:
            return list(self.targets)
        return [self.targets[index] for index in np.flatnonzero(np.isnan(self.intervals.growth))]

    def _clip_values(self, values: np.ndarray) -> np.ndarray:
        """Clip `values` [target, scenario, year] to the bounds, in place."""
        if self.has_bounds:
            lower, upper = self.bounds
            np.clip(values, lower[:, None, None], upper[:, None, None], out=values)
        return values

    def compute_interval(
        self, values: np.ndarray, level: float = COVERAGE, variances: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """Return `lower` and `upper` within the bounds, or an empty dict if there are no intervals.

        The arguments are those of `Intervals.compute_offsets`.
        """
        if self.intervals is None:
            return {}
        offsets = self.intervals.compute_offsets(values, level, variances)
        return {
            name: self._clip_values(np.add(values, offset, out=offset))
            for name, offset in zip(("lower", "upper"), offsets, strict=True)
        }

    def get_intervals(self) -> Intervals:
        """Return `intervals`. Raises EmulithError if there are none."""
        if self.intervals is None:
            raise EmulithError("This emulator was not cross-validated, so it has no intervals.")
        return self.intervals

    def draw_samples(
        self,
        values: np.ndarray,
        years: np.ndarray,
        generator: np.random.Generator,
        variances: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return `values` plus `Intervals.draw_errors`, within the bounds and with exact totals."""
        samples = self.get_intervals().draw_errors(values, years, generator, variances)
        samples = self._clip_values(np.add(values, samples, out=samples))
        if self.totals:
            self.totals.write_sums(samples)
        return samples
