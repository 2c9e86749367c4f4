"""CF value decoding: units, packing, fill values and valid ranges."""

import warnings
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import netCDF4
import numpy as np
import xarray as xr

from emulators.tables.limits import check_size

_RANGE_ATTRIBUTES = ("valid_range", "valid_min", "valid_max")
_PACKING_ATTRIBUTES = ("scale_factor", "add_offset", "_Unsigned")


class Packing(NamedTuple):
    """`value = stored * scale + offset`."""

    scale: float = 1.0
    offset: float = 0.0


def get_unit(attributes: Mapping[Hashable, Any]) -> str:
    """Return the attribute `units`, or pyam's `unit`, in any letter case.

    Args:
        attributes: A variable's attributes.

    Returns:
        The unit, or "" if there is none.
    """
    values = {str(name).lower(): str(value).strip() for name, value in attributes.items()}
    return values.get("units") or values.get("unit", "")


def decode_values(variable: xr.Variable) -> xr.Variable:
    """Unpack a stored variable, and mask fill values and values outside the valid range.

    Args:
        variable: The variable as stored.

    Returns:
        The decoded variable. It is lazy, unless it has a valid range or an integer type.
    """
    if variable.dtype.kind not in "fiu":
        return variable
    attributes = dict(variable.attrs)
    has_valid_range = any(name in attributes for name in _RANGE_ATTRIBUTES)
    if has_valid_range or variable.dtype.kind != "f":
        check_size(variable.size, "A NetCDF variable")
    fill_values = _get_fill_values(variable)
    if variable.dtype.kind != "f":  # Integers without missing values stay integers.
        fill_values = [value for value in fill_values if (variable.values == value).any()]
    for name in ("_FillValue", "missing_value", *_RANGE_ATTRIBUTES):
        attributes.pop(name, None)
    if fill_values:
        attributes["missing_value"] = _apply_sign(np.array(fill_values), variable)
    stored = variable.to_base_variable().copy(deep=False)
    stored.attrs, stored.encoding = attributes, {}
    with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):
        decoded = xr.conventions.decode_cf_variable(
            "", stored, decode_times=False, decode_timedelta=False
        )
    if has_valid_range and (invalid_mask := _find_invalid(variable, decoded)).any():
        return decoded.copy(data=np.where(invalid_mask, np.nan, decoded.values))
    return decoded


def needs_decoding(variable: xr.Variable, minimum: float, maximum: float) -> bool:
    """Test whether `decode_values` may change a variable.

    Args:
        variable: The variable as stored.
        minimum: Its smallest stored value.
        maximum: Its largest stored value.

    Returns:
        False if decoding changes nothing.
    """
    if any(name in variable.attrs for name in _PACKING_ATTRIBUTES) or not minimum <= maximum:
        return True
    lower, upper = _get_valid_range(variable)
    return bool(
        (lower is not None and minimum < lower)
        or (upper is not None and maximum > upper)
        or any(minimum <= value <= maximum for value in _get_fill_values(variable))
    )


def split_packing(attributes: Mapping[Hashable, Any]) -> tuple[Packing, dict[Hashable, Any]]:
    """Separate the packing from the attributes, so that a mean is unpacked once.

    Args:
        attributes: A stored variable's attributes.

    Returns:
        The packing and the other attributes. The packing stays among the attributes if a valid
        range may refer to unpacked values.
    """
    remaining = dict(attributes)
    if any(np.asarray(remaining.get(name, 0)).dtype.kind == "f" for name in _RANGE_ATTRIBUTES):
        return Packing(), remaining
    scale, offset = remaining.pop("scale_factor", 1), remaining.pop("add_offset", 0)
    return Packing(float(scale), float(offset)), remaining


def mask_invalid(variable: xr.Variable) -> xr.Variable:
    """Mask default fill values and values out of range, which `xarray.open_dataset` keeps.

    Args:
        variable: A variable that xarray has decoded.

    Returns:
        The variable, with NaN for those values.
    """
    if variable.dtype.kind != "f" or not variable.size:
        return variable
    values = variable.values
    is_unpacked = any(name in variable.encoding for name in _PACKING_ATTRIBUTES)
    loaded = xr.Variable(variable.dims, values, {} if is_unpacked else variable.attrs)
    extremes = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    return decode_values(loaded) if needs_decoding(loaded, *extremes) else loaded


def _get_fill_values(variable: xr.Variable) -> list[np.ndarray]:
    """Return the stored values that mean "missing", including NetCDF's default for the type."""
    attributes, dtype = variable.attrs, variable.dtype
    values = [*np.ravel(attributes.get("missing_value", []))]
    if "_FillValue" in attributes:
        values.append(attributes["_FillValue"])
    elif dtype.itemsize > 1 and "_Unsigned" not in attributes:
        values.append(netCDF4.default_fillvals.get(dtype.str[1:], np.nan))
    fill_values = set()
    for value in values:
        with suppress(ValueError, FloatingPointError), np.errstate(all="raise"):
            number = float(value) if isinstance(value, str) else value
            if not np.isnan(number):
                fill_values.add(np.array(number).astype(dtype)[()])
    return sorted(fill_values)


def _get_valid_range(variable: xr.Variable) -> tuple[Any, Any]:
    attributes = variable.attrs
    limits = np.ravel(attributes.get("valid_range", []))
    if limits.size != 2:
        limits = [attributes.get("valid_min"), attributes.get("valid_max")]  # type: ignore[assignment]
    lower, upper = (None if isinstance(limit, str) else limit for limit in limits)
    return lower, upper


def _apply_sign(values: np.ndarray, variable: xr.Variable) -> np.ndarray:
    """Reinterpret signed integers as unsigned if `variable` has `_Unsigned = "true"`."""
    if values.dtype.kind == "i" and str(variable.attrs.get("_Unsigned")).lower() == "true":
        return values.astype(f"u{variable.dtype.itemsize}")
    return values


def _find_invalid(stored: xr.Variable, decoded: xr.Variable) -> np.ndarray:
    """Return a mask of the values outside the valid range."""
    invalid_mask = np.zeros(stored.shape, bool)
    for limit, is_outside in zip(_get_valid_range(stored), (np.less, np.greater), strict=True):
        if limit is None:
            continue
        limit = np.asarray(limit)
        if stored.dtype.kind == "f":
            invalid_mask |= is_outside(stored.values, limit.astype(stored.dtype))
        elif limit.dtype.kind == "f":  # NCEP states the range of packed integers after unpacking.
            invalid_mask |= is_outside(decoded.values, limit)
        else:
            invalid_mask |= is_outside(
                _apply_sign(stored.values, stored), _apply_sign(limit, stored)
            )
    return invalid_mask
