"""One variable of one scenario: its files joined in time, with overlaps resolved."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from emulators.data.errors import EmulithError, format_list
from physics.aggregate.fields import Field
from physics.aggregate.labels import Labels, format_labels
from physics.aggregate.schedule import Duplicate, Schedule, build_schedule

OVERLAP_RULES = ("error", "earlier", "later")


@dataclass(frozen=True, eq=False)
class Series:
    """The `fields` of one variable and scenario, and the complete `years` requested of them."""

    name: str
    labels: Labels
    fields: list[Field]
    schedule: Schedule
    years: np.ndarray


def build_series(
    labels: Labels,
    fields: list[Field],
    history_fields: Collection[Field],
    year_range: tuple[int, int] | None,
    overlap: str,
    needs_previous_december: bool,
) -> Series:
    """Join and validate `fields`. The scenario's steps replace those of `history_fields`.

    Other repeated steps must have equal values, unless `overlap` prefers the file that starts
    `earlier` or `later`.
    """
    name = f"{fields[0].kind}{format_labels(labels)}"
    sign = -1 if overlap == "later" else 1
    fields = sorted(
        fields, key=lambda field: (field in history_fields, sign * field.time.midpoints.min())
    )
    first_year, last_year = year_range or (-np.inf, np.inf)
    schedule = build_schedule(
        fields, (12 * first_year - needs_previous_december, 12 * (last_year + 1))
    )
    for duplicate in schedule.duplicates:
        retained, dropped = duplicate.retained[0], duplicate.dropped[0]
        replaces_history = dropped in history_fields and retained not in history_fields
        is_preferred = overlap != "error" and (
            retained.time.midpoints.min() != dropped.time.midpoints.min()
        )
        if not (replaces_history or is_preferred):
            _check_values_equal(duplicate)

    complete, incomplete = (
        years[(first_year <= years) & (years <= last_year)]
        for years in (schedule.complete_years, schedule.incomplete_years)
    )
    if not complete.size:
        requested = f" in {first_year}-{last_year}" if year_range else ""
        detail = f" Incomplete: {format_list(incomplete)}." if incomplete.size else ""
        raise EmulithError(f"{name} has no complete calendar year{requested}.{detail}")
    if incomplete.size:
        warnings.warn(
            f"{name}: left out the incomplete years {format_list(incomplete)}.", stacklevel=2
        )
    if schedule.is_off_calendar:
        warnings.warn(
            f"{name}: its annual means do not start in January; each has its midpoint's year.",
            stacklevel=2,
        )
    return Series(name, labels, fields, schedule, complete)


def _check_values_equal(duplicate: Duplicate) -> None:
    steps = duplicate.retained, duplicate.dropped
    first, second = (
        field.convert(block.values)
        for field, index in steps
        for block in field.read_blocks(index, index + 1)
    )
    if not np.array_equal(first, second, equal_nan=True):
        raise EmulithError(
            f"The step at {duplicate.date} is in {steps[0][0].path} and again in "
            f"{steps[1][0].path}, with different values. If these are different runs, label them "
            "with a file pattern such as 'tas_{gcm}_{rcp}.nc'. If they are consecutive files of "
            "one run, choose with --overlap earlier or --overlap later."
        )
