"""The years of joined drivers, and the check that they cover the impacts."""

from collections.abc import Sequence
from functools import reduce
from itertools import compress

import numpy as np

from emulators.data.ensemble import MAX_GAP_YEARS, Column
from emulators.data.errors import EmulithError, format_list
from emulators.tables.joining import JoinedArray
from emulators.tables.labeled_array import LabeledArray
from emulators.tables.selection import RowSelection


def select_driver_years(
    joined: Sequence[JoinedArray],
    impact_years: np.ndarray,
    has_impact: np.ndarray,
    selection: RowSelection,
) -> np.ndarray:
    """Select the years of an ensemble's drivers.

    A series has a year if any scenario has it, so one short run shortens no other. The result is
    the years that all series have or, if some impact needs interpolation, all years. Before
    a selected period it extends back as far as the step stays the same, for memory.

    Args:
        joined: The time-varying drivers, which have passed `check_coverage`.
        impact_years: The years of the impacts.
        has_impact: A mask, [scenario, impact year].
        selection: The selected period.

    Returns:
        Increasing years that include `impact_years`.
    """
    if not joined:
        return impact_years
    series_years = _list_series_years(joined)
    if any(find_interpolated_columns(part, impact_years, has_impact) for part in joined):
        years = reduce(np.union1d, series_years, impact_years)
        # The period that all series span, widened by the values that interpolation may need.
        start_year = max(series[0] for series in series_years) - MAX_GAP_YEARS
        end_year = min(series[-1] for series in series_years)
        return years[
            (years > start_year) & (years < min(end_year, selection.last_year) + MAX_GAP_YEARS)
        ]
    years = reduce(np.intersect1d, series_years)
    years = years[years <= selection.last_year]
    start = int(np.searchsorted(years, selection.first_year))
    steps = np.diff(years)
    if len(np.unique(steps[start:])) > 1:
        return years
    while start and (start == len(steps) or steps[start - 1] == steps[start]):
        start -= 1
    return years[start:]


def _list_series_years(joined: Sequence[JoinedArray]) -> list[np.ndarray]:
    """Return each distinct set of years in which a series has a value in some used scenario."""
    series_years = []
    for array, scenario_indices in joined:
        has_year = (~np.isnan(array.values))[:, np.unique(scenario_indices)].any(axis=1)
        masks = {mask.tobytes(): mask for mask in has_year if mask.any()}
        series_years += [array.years[mask] for mask in masks.values()]
    return series_years


def find_interpolated_columns(
    part: JoinedArray, years: np.ndarray, has_impact: np.ndarray
) -> list[Column]:
    """Find the series that lack a value where there is an impact.

    Args:
        part: Time-varying drivers, with their scenario index for each scenario of the impacts.
        years: The years of the impacts.
        has_impact: A mask, [scenario, year].

    Returns:
        The columns that need interpolation.
    """
    array = part[0]
    indices = np.minimum(np.searchsorted(array.years, years), len(array.years) - 1)
    is_missing = np.isnan(array.values)[:, :, indices] | (array.years[indices] != years)
    is_missing &= _find_needed_cells(part, has_impact)
    return list(compress(array.columns, is_missing.any(axis=(1, 2))))


def _find_needed_cells(part: JoinedArray, has_impact: np.ndarray) -> np.ndarray:
    """Return `has_impact` by [scenario of the drivers, year]."""
    array, scenario_indices = part
    is_needed = np.zeros((array.values.shape[1], has_impact.shape[1]), bool)
    np.logical_or.at(is_needed, scenario_indices, has_impact)
    return is_needed


def find_covered_years(array: LabeledArray, years: np.ndarray) -> np.ndarray:
    """Find where drivers have a value, or lie in a gap that is short enough to interpolate.

    Args:
        array: The drivers.
        years: The years to test. A static array covers all of them or none.

    Returns:
        A mask, [column, scenario, year].
    """
    finite = np.isfinite(array.values)
    if not array.has_time_axis:
        return np.broadcast_to(finite, (*finite.shape[:2], len(years)))
    shape = (*finite.shape[:2], len(years))
    if finite.all():
        finite = finite[:1, :1]
    padding = [(0, 0), (0, 0)]
    previous_years = np.maximum.accumulate(np.where(finite, array.years, -np.inf), axis=2)
    previous_years = np.pad(previous_years, [*padding, (1, 0)], constant_values=-np.inf)
    next_years = np.minimum.accumulate(np.where(finite, array.years, np.inf)[..., ::-1], axis=2)
    next_years = np.pad(next_years[..., ::-1], [*padding, (0, 1)], constant_values=np.inf)
    gaps = (
        next_years[..., np.searchsorted(array.years, years)]
        - previous_years[..., np.searchsorted(array.years, years, "right")]
    )
    return np.broadcast_to(gaps <= MAX_GAP_YEARS, shape)


def check_coverage(part: JoinedArray, years: np.ndarray, has_impact: np.ndarray) -> None:
    """Check that drivers exist, or can be interpolated, wherever there is an impact.

    Args:
        part: An array of drivers, with its scenario index for each scenario of the impacts.
        years: The years of the impacts.
        has_impact: A mask, [scenario, year].

    Raises:
        EmulithError: If a needed value is missing, or a value is infinite.
    """
    array = part[0]
    _check_no_infinity(part)
    missing_mask = _find_needed_cells(part, has_impact) & ~find_covered_years(array, years)
    if missing_mask.any():
        column, row = np.argwhere(missing_mask.any(axis=2))[0]
        description = array.describe_missing_values(column, row, years[missing_mask[column, row]])
        limit = (
            f" Interpolation spans {MAX_GAP_YEARS} years at most." if array.has_time_axis else ""
        )
        raise EmulithError(f"{description} The impacts need drivers there.{limit}")


def _check_no_infinity(part: JoinedArray) -> None:
    array, scenario_indices = part
    infinite_mask = np.isinf(array.values)
    if not infinite_mask.any():
        return
    used_indices = np.unique(scenario_indices)
    if len(positions := np.argwhere(infinite_mask[:, used_indices].any(axis=2))):
        column, row = positions[0, 0], used_indices[positions[0, 1]]
        raise EmulithError(
            array.describe_missing_values(column, row, array.years[infinite_mask[column, row]])
        )


def find_prediction_years(
    joined: Sequence[JoinedArray], require_complete: bool, keep_all_years: bool = False
) -> np.ndarray:
    """Find the years that every time-varying series has in at least one scenario.

    Args:
        joined: The drivers of a prediction, static ones included.
        require_complete: Refuse scenarios that have different years.
        keep_all_years: Return the years that any series has.

    Returns:
        Increasing years, or `[0]` if no array has a time axis.

    Raises:
        EmulithError: If a value is infinite, a scenario lacks a series that another has, or the
            series have no year in common.
    """
    for array, scenario_indices in joined:
        if np.isfinite(array.values).all():
            continue
        _check_no_infinity((array, scenario_indices))
        used_indices = np.unique(scenario_indices)
        has_value = ~np.isnan(array.values)[:, used_indices]
        has_year = has_value.any(axis=1, keepdims=True)
        missing_mask = (has_year | ~has_year.any(axis=2, keepdims=True)) & ~has_value
        if not require_complete:
            missing_mask &= ~has_value.any(axis=2, keepdims=True)
        if missing_mask.any():
            column, row = np.argwhere(missing_mask.any(axis=2))[0]
            missing_years = array.years[missing_mask[column, row]]
            raise EmulithError(
                array.describe_missing_values(column, used_indices[row], missing_years)
                + (" All scenarios need values in the same years." if require_complete else "")
            )
    timed = [part for part in joined if part[0].has_time_axis]
    if not timed:
        return np.zeros(1, np.int64)
    series_years = _list_series_years(timed)
    years = reduce(np.intersect1d, series_years)
    if not len(years):
        raise EmulithError(
            f"{format_list(array.name for array, _ in timed)}: no year is in common."
        )
    return reduce(np.union1d, series_years) if keep_all_years else years
