"""Matching the caller's years to an emulator's time steps."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from emulators.data.ensemble import MAX_GAP_YEARS
from emulators.data.errors import EmulithError


def interpolate(years: np.ndarray, values: np.ndarray, requested_years: np.ndarray) -> np.ndarray:
    """Interpolate `values` [year, ...] linearly from `years` to `requested_years`.

    If these are equal, the result is `values` itself.
    """
    if np.array_equal(years, requested_years):
        return values
    position = np.interp(requested_years, years, np.arange(len(years)))
    left_indices = position.astype(int)
    fraction = (position - left_indices).reshape(-1, *[1] * (values.ndim - 1))
    if not fraction.any():
        return values[left_indices]
    return (1 - fraction) * values[left_indices] + fraction * values[
        np.minimum(left_indices + 1, len(years) - 1)
    ]


def fill_gaps(
    years: np.ndarray, values: np.ndarray, step_years: np.ndarray, time_step: int | None = None
) -> np.ndarray:
    """Interpolate each series of `values` [year, ...], with NaN for no value, to `step_years`.

    The result is NaN outside a series' span, and within a gap that is longer than both
    `MAX_GAP_YEARS` and `time_step`, which defaults to the spacing of `step_years`.
    """
    series = values.reshape(len(years), -1)
    spacing = np.diff(step_years).min() if len(step_years) > 1 else 0
    max_gap = max(MAX_GAP_YEARS, time_step or spacing)
    result = np.full((len(step_years), series.shape[1]), np.nan)
    for mask, indices in group_by_years(~np.isnan(series).T):
        if not len(known_years := years[mask]):
            continue
        bounds = np.concatenate([[-np.inf], known_years, [np.inf]])
        previous_years = bounds[np.searchsorted(bounds, step_years, "right") - 1]
        next_years = bounds[np.searchsorted(bounds, step_years)]
        step_mask = next_years - previous_years <= max_gap
        if step_mask.any():
            result[np.ix_(step_mask, indices)] = interpolate(
                known_years, series[np.ix_(mask, indices)], step_years[step_mask]
            )
    return result.reshape(len(step_years), *values.shape[1:])


def group_by_years(year_mask: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each distinct row of `year_mask` [series, year], and the series that have it."""
    groups: dict[bytes, list[int]] = {}
    for index, row in enumerate(year_mask):
        groups.setdefault(row.tobytes(), []).append(index)
    for indices in groups.values():
        yield year_mask[indices[0]], np.array(indices)


def find_largest_gap(years: np.ndarray, first: float, last: float) -> float:
    """Return the largest gap in `years` from `first` to `last`; infinity if not spanned."""
    if years[0] > first or years[-1] < last:
        return math.inf
    return np.diff(years)[(years[1:] > first) & (years[:-1] < last)].max(initial=0)


@dataclass(frozen=True)
class Timeline:
    """Time steps of `time_step` years from `first_year`, with a memory of `lookback_steps`.

    A run whose first step is no later than `latest_start_year` needs no earlier history: its memory
    starts in that step, as that of the late runs did in training.
    """

    first_year: int
    time_step: int
    lookback_steps: float
    latest_start_year: int | None = None

    def has_history(self, year: float, start_year: float) -> bool:
        """Return whether drivers from `start_year` on suffice for the output of `year`."""
        if self.latest_start_year is not None and start_year <= self.latest_start_year:
            return True
        return start_year <= self.get_history_start(year)

    def get_history_start(self, year: float) -> int:
        """Return the earliest year that the output of `year` depends on."""
        return int(max(self.first_year, year - self.lookback_steps * self.time_step))

    def list_step_years(self, years: np.ndarray) -> np.ndarray:
        """Return the year of each time step that `years` span."""
        skipped_count = max(0, math.ceil((years[0] - self.first_year) / self.time_step))
        step_years = np.arange(
            self.first_year + skipped_count * self.time_step, years[-1] + 1, self.time_step
        )
        if len(step_years):
            self.check_gap(find_largest_gap(years, step_years[0], step_years[-1]))
        return step_years.astype(int)

    def check_gap(self, gap: float) -> None:
        """Raise EmulithError if `gap`, in years, is too long to interpolate."""
        if gap > (max_gap := max(MAX_GAP_YEARS, self.time_step)):
            raise EmulithError(
                f"This emulator has memory, and its drivers skip {gap:g} years. "
                f"It interpolates across {max_gap} at most."
            )

    def is_step_year(self, years: np.ndarray | float) -> np.ndarray:
        elapsed_years = np.asarray(years) - self.first_year
        return (elapsed_years >= 0) & (elapsed_years % self.time_step == 0)

    def describe_steps(self) -> str:
        first_steps = ", ".join(str(self.first_year + index * self.time_step) for index in range(3))
        return f"its time steps are {first_steps} and so on"
