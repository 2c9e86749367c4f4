"""The time steps of one series: their months, their lengths, and which years are complete."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cftime
import numpy as np

from emulators.data.errors import EmulithError, format_list
from emulators.tables.formats import cf
from physics.aggregate.fields import Field

# The nominal step lengths that represent a calendar's month and year.
_MONTH_DAYS, _YEAR_DAYS = 30.0, 365.0


class Steps(NamedTuple):
    """By step of one file: its month since year 0, its length and its month's, in days."""

    months: np.ndarray
    days: np.ndarray
    month_days: np.ndarray
    keep_mask: np.ndarray


class Duplicate(NamedTuple):
    """A time step that is in a series twice, as two (field, step index) pairs."""

    date: str
    retained: tuple[Field, int]
    dropped: tuple[Field, int]


@dataclass(frozen=True, eq=False)
class Schedule:
    """The `steps` of each field of a series.

    Of steps at the same time, that of the first field is retained. `duplicates` lists the others.
    """

    steps: list[Steps]
    is_annual: bool
    complete_years: np.ndarray
    incomplete_years: np.ndarray
    duplicates: list[Duplicate]
    is_off_calendar: bool  # Annual means that do not start in January.


def build_schedule(fields: Sequence[Field], month_range: tuple[float, float]) -> Schedule:
    """Join the fields of one series, keeping the steps in the half-open `month_range`."""
    axes, files = (
        [field.time for field in fields],
        format_list((field.path.name for field in fields), 3),
    )
    if len({axis.calendar.replace("proleptic_gregorian", "standard") for axis in axes}) > 1:
        calendars = format_list(sorted({axis.calendar for axis in axes}))
        raise EmulithError(f"{files} form one series, but their calendars differ: {calendars}.")
    calendar, step_days = axes[0].calendar, _infer_step_days(axes, files)
    times = np.concatenate([axis.midpoints for axis in axes]) + cf.TIME_TOLERANCE_DAYS

    first_year, last_year = (
        date.year for date in cftime.num2date([times.min(), times.max()], cf.EPOCH, calendar)
    )
    starts = cf.compute_month_starts(np.arange(12 * first_year, 12 * last_year + 13), calendar)
    months = starts.searchsorted(times, side="right") - 1
    years, year_lengths = months // 12, np.diff(starts[::12])
    month_days, year_days = np.diff(starts)[months], year_lengths[years]
    if step_days == _YEAR_DAYS:
        slots, days, month_days = years, year_days, year_days / 12
    elif step_days == _MONTH_DAYS:
        slots, days = months, month_days
    else:
        slots, days = np.floor(times / step_days), np.full(times.size, step_days)
    months = months + 12 * first_year

    _, first_indices, inverse = np.unique(slots, return_index=True, return_inverse=True)
    is_first = first_indices[inverse] == np.arange(times.size)
    is_requested = (month_range[0] <= months) & (months < month_range[1])
    offsets = np.cumsum([0, *(axis.midpoints.size for axis in axes)])

    def locate_step(index: int) -> tuple[Field, int]:
        number = int(offsets.searchsorted(index, side="right")) - 1
        return fields[number], int(index - offsets[number])

    repeated = np.flatnonzero(is_requested & ~is_first).tolist()
    dates = cftime.num2date(times[repeated], cf.EPOCH, calendar) if repeated else []
    duplicates = [
        Duplicate(
            date.strftime("%Y-%m-%d"),
            locate_step(first_indices[inverse[index]]),
            locate_step(index),
        )
        for index, date in zip(repeated, dates, strict=True)
    ]
    is_complete = np.isclose(np.bincount(years, days * is_first, year_lengths.size), year_lengths)
    columns = (months, days, month_days, is_first & is_requested)
    bounds = axes[0].bounds
    return Schedule(
        [
            Steps(*parts)
            for parts in zip(*(np.split(column, offsets[1:-1]) for column in columns), strict=True)
        ],
        is_annual=step_days == _YEAR_DAYS,
        complete_years=first_year + np.flatnonzero(is_complete),
        incomplete_years=first_year + np.flatnonzero(~is_complete),
        duplicates=duplicates,
        is_off_calendar=step_days == _YEAR_DAYS
        and bounds is not None
        and abs(bounds[0, 0] - starts[::12]).min() > 20,
    )


def _infer_step_days(axes: Sequence[cf.TimeAxis], files: str) -> float:
    """Return the time step in days: 1/n for an integer n, `_MONTH_DAYS` or `_YEAR_DAYS`."""
    estimates = [estimate for axis in axes if (estimate := _estimate_step_days(axis))]
    if not estimates and (gaps := np.diff(np.unique([axis.midpoints[0] for axis in axes]))).size:
        estimates = [float(np.median(gaps))]  # One file for each step.
    lengths = set()
    for days in estimates:
        if days < 1.01:
            lengths.add(1 / round(1 / days))
        elif 27 <= days <= 32 or 359 <= days <= 367:
            lengths.add(_MONTH_DAYS if days < 359 else _YEAR_DAYS)
        else:
            raise EmulithError(
                f"{files}: the time step is {days:g} days. It must be a day or less, a month "
                "or a year."
            )
    if len(lengths) != 1:
        reason = "their time steps differ" if lengths else "it has a single step, of unknown length"
        raise EmulithError(f"{files}: cannot make a series, because {reason}.")
    return lengths.pop()


def _estimate_step_days(axis: cf.TimeAxis) -> float | None:
    """Return the typical length of a step: the width of its bounds, or else the spacing.

    CDO's bounds run from the first to the last time stamp averaged, so they are short by one input
    step. Much shorter bounds, such as one season of each year, mean that steps are missing.
    """
    gaps = np.diff(np.unique(axis.midpoints))
    spacing = float(np.median(gaps)) if gaps.size else None
    if axis.bounds is None:
        return spacing
    width = float(np.median(np.ptp(axis.bounds, axis=1)))
    if 330 <= width < _YEAR_DAYS:
        return _YEAR_DAYS
    return spacing if spacing and spacing < 359 and width > 0.7 * spacing else width
