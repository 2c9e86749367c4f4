"""CF time decoding: units, calendars and cell bounds."""

import re
import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import cftime
import numpy as np
import xarray as xr

from emulators.data.errors import EmulithError
from emulators.tables.formats.cf.values import (
    decode_values,
    get_unit,
)

EPOCH = "days since 1970-01-01"
# Added to a time before it is binned, so that rounding cannot move midnight to the previous day.
TIME_TOLERANCE_DAYS = 1e-4

_TIME_UNITS = re.compile(r"\s*([a-z_ ]+?)\s+since\s+(-?\d+)(?:-(\d+))?(?:-(\d+))?(.*)", re.I)
# ISIMIP's crop models count one growing season a year.
_YEAR_UNITS = re.compile(r"((common|calendar)[_ ])?(year|yr)s?|growing[_ ]seasons?", re.I)
_MONTH_UNITS = re.compile(r"(calendar[_ ])?(month|mon)s?", re.I)


@dataclass(frozen=True, eq=False)
class TimeAxis:
    """The `midpoints` [step] and `bounds` [step, 2] of a time coordinate, in days since 1970.

    Without usable bounds, `bounds` is None and `midpoints` are the time stamps.
    """

    calendar: str
    midpoints: np.ndarray
    bounds: np.ndarray | None

    def to_dates(self) -> np.ndarray:
        """Return the midpoints as cftime dates."""
        return cftime.num2date(self.midpoints + TIME_TOLERANCE_DAYS, EPOCH, self.calendar)


def decode_table(dataset: xr.Dataset, source: str) -> xr.Dataset:
    """Decode values and times. Durations in "days" stay numbers.

    Args:
        dataset: The Dataset as stored.
        source: The source's name, for messages.

    Returns:
        The decoded Dataset.

    Raises:
        EmulithError: If a time coordinate cannot be decoded.
    """
    variables = {name: decode_values(variable) for name, variable in dataset.variables.items()}
    coordinates = {name: variables.pop(name) for name in dataset.coords}
    return center_times(xr.Dataset(variables, coordinates, dataset.attrs), source)


def center_times(dataset: xr.Dataset, source: str) -> xr.Dataset:
    """Replace each time coordinate by the midpoint dates of its steps, and drop its bounds.

    Offsets in years become year numbers. Decoded dates without bounds are unchanged.

    Args:
        dataset: The Dataset, stored or decoded.
        source: The source's name, for messages.

    Returns:
        The Dataset with the new time coordinates.

    Raises:
        EmulithError: If a time coordinate cannot be decoded.
    """
    bounds_names = {get_bounds_name(variable) for variable in dataset.variables.values()}
    for name, variable in dict(dataset.variables).items():
        is_decoded = variable.dtype.kind in "MO" and get_bounds_name(variable)
        if name in bounds_names or variable.ndim > 1:
            continue
        if not (is_decoded or has_time_units(variable)):
            continue
        if name not in dataset.coords and decode_values(variable).isnull().any():
            continue
        axis = decode_time(dataset, name, source)
        match = _TIME_UNITS.match(get_unit(variable.attrs))
        if match and _YEAR_UNITS.fullmatch(match[1]):
            values = np.array([date.year for date in axis.to_dates()])
        else:
            seconds = np.rint(axis.midpoints * 86400).astype(np.int64)
            encoding = {"units": "seconds since 1970-01-01", "calendar": axis.calendar}
            coder = xr.coders.CFDatetimeCoder(time_unit="s")
            with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):
                values = coder.decode(xr.Variable("time", seconds, encoding)).values
        dataset = dataset.drop_vars(get_bounds_name(variable), errors="ignore")
        dataset = dataset.assign({name: (variable.dims, values.reshape(variable.shape))})
    return dataset


def has_time_units(variable: xr.Variable) -> bool:
    """Test for CF time units.

    Args:
        variable: The variable.

    Returns:
        Whether it holds numbers in units of the form `UNIT since DATE`.
    """
    return variable.dtype.kind in "fiu" and bool(_TIME_UNITS.match(get_unit(variable.attrs)))


def get_bounds_name(variable: xr.Variable) -> str:
    """Return the name that a coordinate declares for its cell bounds.

    Args:
        variable: The coordinate.

    Returns:
        The name, or "" if there is none.
    """
    return str(variable.attrs.get("bounds") or variable.encoding.get("bounds") or "")


def decode_time(dataset: xr.Dataset, name: Hashable, source: str) -> TimeAxis:
    """Decode a time coordinate and its bounds.

    Args:
        dataset: The Dataset, stored or decoded.
        name: The time coordinate.
        source: The source's name, for messages.

    Returns:
        The time axis.

    Raises:
        EmulithError: If the period of a step is unknown or ambiguous.
    """
    time = _encode_dates(dataset.variables[name])
    bounds_name, context = get_bounds_name(time), f"{source}: {name}"
    calendar, stamps = _convert_to_days(time, time.attrs, context)
    stamps = stamps.ravel()
    if not (stamps.size and np.isfinite(stamps).all()):
        raise EmulithError(f"{context} is empty or has missing values.")
    if not bounds_name:
        bounds_name = next(
            (f"{name}_{end}" for end in ("bnds", "bounds") if f"{name}_{end}" in dataset.variables),
            "",
        )
    if not bounds_name:
        return TimeAxis(calendar, stamps, None)
    if bounds_name in dataset.variables and dataset[bounds_name].size == 2 * stamps.size:
        stored = _encode_dates(dataset.variables[bounds_name].transpose(*time.dims, ...))
        attributes = time.attrs | (stored.attrs if has_time_units(stored) else {})
        bounds = np.sort(_convert_to_days(stored, attributes, context)[1].reshape(-1, 2))
        midpoints, widths = bounds.mean(axis=1), bounds[:, 1] - bounds[:, 0]
        if (widths > 0).all():
            if (abs(stamps - midpoints) > widths + 1).any():
                raise EmulithError(
                    f"{context} has time stamps outside their bounds, {bounds_name!r}. Correct "
                    "the one that is wrong, or remove the bounds and the attribute `bounds`."
                )
            return TimeAxis(calendar, midpoints, bounds)
        if (bounds == stamps[:, None]).all():  # Instantaneous values.
            return TimeAxis(calendar, stamps, None)
    context = f"{context} declares the bounds {bounds_name!r}, which are absent or empty"
    return TimeAxis(
        calendar, _infer_midpoints(stamps, calendar, time.values.min() == 0, context), None
    )


def compute_month_starts(months: np.ndarray, calendar: str) -> np.ndarray:
    """Compute the first day of each month.

    Args:
        months: Month indices, counted from January of year 0.
        calendar: The CF calendar.

    Returns:
        Days since 1970.
    """
    dates = [
        cftime.datetime(month // 12, month % 12 + 1, 1, calendar=calendar)
        for month in months.tolist()
    ]
    return np.asarray(cftime.date2num(dates, EPOCH, calendar), dtype=float)


def _encode_dates(variable: xr.Variable) -> xr.Variable:
    """Return numbers with CF time units, whether `variable` is stored or decoded."""
    if variable.dtype.kind in "fiu":
        return decode_values(variable)
    dates = xr.Variable(variable.dims, variable.values, {"bounds": get_bounds_name(variable)})
    if "units" in variable.encoding:
        dates.encoding = {"units": variable.encoding["units"], "dtype": np.dtype(float)}
    return xr.coders.CFDatetimeCoder().encode(dates)


def _convert_to_days(
    variable: xr.Variable, attributes: Mapping[Hashable, Any], context: str
) -> tuple[str, np.ndarray]:
    """Return the canonical calendar name, and the values in days since 1970."""
    units, values = get_unit(attributes), variable.values.astype(float)
    calendar = str(attributes.get("calendar", "standard")).lower()
    match, finite_mask = _TIME_UNITS.match(units), np.isfinite(values)
    if match is None or not finite_mask.any():
        return calendar, np.full(values.shape, np.nan)
    unit, year, month, day = match[1], int(match[2]), int(match[3] or 1), int(match[4] or 1)
    try:
        if _YEAR_UNITS.fullmatch(unit) or _MONTH_UNITS.fullmatch(unit):
            # These count calendar months, which cftime supports only in the 360-day calendar.
            if calendar in ("standard", "gregorian"):
                calendar = "proleptic_gregorian"
            calendar = "360_day" if calendar == "360" else calendar
            offsets = values[finite_mask] * (12 if _YEAR_UNITS.fullmatch(unit) else 1)
            months = 12 * year + month - 1 + (day - 1) / 31 + offsets
            months = np.where(abs(months - months.round()) < 5e-3, months.round(), months)
            knots = np.union1d(np.floor(months), np.floor(months) + 1).astype(int)
            values[finite_mask] = np.interp(months, knots, compute_month_starts(knots, calendar))
            return cftime.datetime(1970, 1, 1, calendar=calendar).calendar, values
        # Constructing dates is slow and the axis is linear, so two dates determine every step.
        origin = np.floor(values[finite_mask][0])
        units = f"{unit} since {year}-{month}-{day}{match[5]}"
        first, second = cftime.num2date([origin, origin + 1], units, calendar)
    except (ValueError, OverflowError) as error:
        raise EmulithError(f"{context}: cannot decode the time units {units!r}: {error}") from None
    scale = (second - first) / timedelta(days=1)
    return first.calendar, cftime.date2num(first, EPOCH, calendar) + scale * (values - origin)


def _infer_midpoints(
    stamps: np.ndarray, calendar: str, starts_at_origin: bool, context: str
) -> np.ndarray:
    """Return a time inside each step, for an axis whose declared bounds are absent or unusable.

    A stamp on the boundary of two steps may start one or end the other. The reading that gives
    whole calendar years is taken. Failing that, an axis that `starts_at_origin` of its units, as
    after xarray's `resample`, has starts.
    """
    ordered = np.unique(stamps)
    step_days = np.median(np.diff(ordered)) if ordered.size > 1 else np.inf

    def is_boundary(days: float, *, of_year: bool = True) -> bool:
        before, after = cftime.num2date([days - 0.01, days + 0.01], EPOCH, calendar)
        return before.year != after.year or (not of_year and before.month != after.month)

    if step_days < 32:
        first_step_days = (30 if calendar == "360_day" else 31) if step_days > 27 else step_days
        if is_boundary(ordered[-1]) and is_boundary(ordered[0] - first_step_days):
            return stamps - step_days / 2
        if step_days < 27 or (is_boundary(ordered[0]) and not is_boundary(ordered[-1])):
            return stamps
    if all(is_boundary(days, of_year=step_days >= 32) for days in ordered[:3]):
        if not starts_at_origin:
            raise EmulithError(
                f"{context}, so each time stamp may be the start or the end of its period. Restore "
                "the bounds or, if the stamps are starts, remove the attribute `bounds`."
            )
        warnings.warn(f"{context}. Each time is taken as the start of its period.", stacklevel=2)
    return stamps
