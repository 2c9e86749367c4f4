"""Aligning the runs of an ensemble on one axis of years, by the rule that stepping applies."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emulators.data.ensemble import Ensemble
from emulators.data.errors import EmulithError, format_list
from emulators.model.timeline import MAX_GAP_YEARS, fill_gaps
from training.validation.outliers import describe_scenario

MAX_LISTED_RUNS = 3


@dataclass(frozen=True, eq=False)
class DriverGrid:
    """The years in which an emulator's features are computed.

    Attributes:
        ensemble: The training data.
        years: Evenly spaced if `supports_memory`. They include every impact year.
        time_step: The greatest common step of `years`, or 1 if there is only one year.
        driver_mask: Whether a run has all inputs, stated or interpolated, [year, scenario].
        interpolated_mask: The rows of `driver_mask` in which an input is interpolated.
    """

    ensemble: Ensemble
    years: np.ndarray
    time_step: int
    driver_mask: np.ndarray
    interpolated_mask: np.ndarray

    @cached_property
    def year_indices(self) -> np.ndarray:
        """The index of each impact year in `years`."""
        return np.searchsorted(self.years, self.ensemble.years)

    @cached_property
    def start_indices(self) -> np.ndarray | None:
        """The index of each run's first year, where its memory starts. None if all are 0."""
        indices = self.driver_mask.argmax(axis=0)
        return indices if indices.any() else None

    @cached_property
    def impact_mask(self) -> np.ndarray:
        """Whether any target has a value, [year, scenario]."""
        impact_mask = np.zeros_like(self.driver_mask)
        impact_mask[self.year_indices] = ~np.isnan(self.ensemble.values).all(axis=0).T
        return impact_mask

    @cached_property
    def _gap_mask(self) -> np.ndarray:
        """The rows without drivers between a run's first drivers and its last fitted impact."""
        has_started = np.logical_or.accumulate(self.driver_mask)
        is_needed = np.logical_or.accumulate((self.impact_mask & self.driver_mask)[::-1])[::-1]
        return has_started & is_needed & ~self.driver_mask

    @property
    def supports_memory(self) -> bool:
        """Whether every run can be stepped from its first year to its last impact."""
        return bool((np.diff(self.years) == self.time_step).all()) and not self._gap_mask.any()

    def check_memory(self) -> None:
        """Raise EmulithError, naming a gap in the drivers, unless `supports_memory`."""
        if self.supports_memory:
            return
        if self._gap_mask.any():
            index, scenario = np.argwhere(self._gap_mask)[0]
            years = self.years[self.driver_mask[:, scenario]]
            location = f"drivers of {describe_scenario(self.ensemble, scenario)}"
            index = np.searchsorted(years, self.years[index]) - 1
        else:
            years, location, index = self.years, "drivers", np.diff(self.years).argmax()
        raise EmulithError(
            f"This emulator has memory, but the {location} skip from {years[index]} to "
            f"{years[index + 1]}. It interpolates across {max(MAX_GAP_YEARS, self.time_step)} "
            "years at most. Fill the gap, use `data.exclude`, or use a form without memory."
        )

    def align_values(self, values: np.ndarray) -> np.ndarray:
        """Interpolate transformed inputs on to `years`.

        Args:
            values: [driver year, scenario, column], with NaN where a run has no value.

        Returns:
            Finite values [year, scenario, column]. A row outside `driver_mask` is padding, and
            repeats the run's previous row, or its first.
        """
        values = _interpolate_values(self.ensemble.drivers.years, values, self.years)
        if self.driver_mask.all():
            return np.ascontiguousarray(values)
        indices = np.arange(len(self.years))[:, None]
        first_indices = self.driver_mask.argmax(axis=0)
        source_indices = np.maximum.accumulate(np.where(self.driver_mask, indices, first_indices))
        return np.nan_to_num(values[source_indices, np.arange(values.shape[1])])

    def apply_from_start(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        features: np.ndarray,
        scenarios: np.ndarray | slice = slice(None),
    ) -> np.ndarray:
        """Apply a function with memory to each run, from that run's first year.

        Args:
            function: Maps complete runs [year, scenario, column] to [year, scenario, output].
            features: Inputs [year, scenario, column], from the first of `years`.
            scenarios: The scenarios of the ensemble that `features` has.

        Returns:
            The outputs [year, scenario, output]. Those before a run's first year are padding.
        """
        outputs = function(features)
        if self.start_indices is not None:
            start_indices = self.start_indices[scenarios]
            for start in np.setdiff1d(start_indices[start_indices < len(features)], 0):
                scenario_mask = start_indices == start
                outputs[start:, scenario_mask] = function(features[start:, scenario_mask])
        return outputs

    def describe_assumptions(self, may_have_memory: bool) -> Iterator[str]:
        """Yield a sentence on each assumption about missing drivers that affects a fit.

        Args:
            may_have_memory: Whether the emulator has memory, or its trainer can add it.
        """
        if (dropped_mask := self.impact_mask & ~self.driver_mask).any():
            yield (
                f"{dropped_mask.sum():,} years of {self._list_runs(dropped_mask)} have impacts "
                "but no drivers near enough to interpolate, and are not fitted or scored."
            )
        if (interpolated_mask := self.interpolated_mask & self.impact_mask).any():
            yield (
                f"The drivers are interpolated linearly in {interpolated_mask.sum():,} years that "
                f"have impacts, in {self._list_runs(interpolated_mask)}."
            )
        if not may_have_memory or not self.supports_memory:
            return
        if self.interpolated_mask.any():
            yield f"For memory, the drivers are interpolated to {self.time_step}-year steps."
        if self.start_indices is not None:
            yield (
                f"Memory starts in each run's first year, which is after {self.years[0]} for "
                f"{self._list_runs(self.start_indices[None] > 0)}."
            )

    def _list_runs(self, row_mask: np.ndarray) -> str:
        scenarios = np.flatnonzero(row_mask.any(axis=0)).tolist()
        names = [describe_scenario(self.ensemble, s) for s in scenarios[:MAX_LISTED_RUNS]]
        if len(scenarios) > MAX_LISTED_RUNS:
            return f"{len(scenarios):,} runs, such as {names[0]}"
        return format_list(names)


def build_driver_grid(ensemble: Ensemble, stated_mask: np.ndarray) -> DriverGrid:
    """Select the years of an emulator's features.

    Args:
        ensemble: The training data.
        stated_mask: Whether the drivers state each input, [driver year, scenario, column].

    Returns:
        The grid at the greatest common step of the years, or the years themselves if a gap in
        them is too long to interpolate.
    """
    source_years = ensemble.drivers.years
    if stated_mask.all():
        stated_mask = stated_mask[..., :1]
    # Years that only the drivers of other emulators have do not determine the step.
    years = np.union1d(source_years[stated_mask.all(axis=2).any(axis=1)], ensemble.years)
    if len(np.unique(np.diff(years))) > 1:
        # Nor do the years after the last impact, which no output depends on.
        years = years[years <= ensemble.years[-1]]
    time_step = int(np.gcd.reduce(np.diff(years))) or 1
    if np.diff(years).max(initial=0) <= max(MAX_GAP_YEARS, time_step):
        years = np.arange(years[0], years[-1] + 1, time_step)
    flags = _interpolate_values(source_years, np.where(stated_mask, 0.0, np.nan), years)
    driver_mask = ~np.isnan(flags).any(axis=2)
    is_stated = np.zeros_like(driver_mask)
    is_stated[np.isin(years, source_years)] = stated_mask[np.isin(source_years, years)].all(axis=2)
    return DriverGrid(ensemble, years, time_step, driver_mask, driver_mask & ~is_stated)


def _interpolate_values(
    source_years: np.ndarray, values: np.ndarray, years: np.ndarray
) -> np.ndarray:
    if np.array_equal(source_years, years) and not np.isnan(values).any():
        return values
    return fill_gaps(source_years, values, years)
