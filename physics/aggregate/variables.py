"""How temperature and precipitation are recognised in a file, and converted to the output unit."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from emulators.data import units
from emulators.data.errors import EmulithError, format_list
from emulators.tables.formats import cf


@dataclass(frozen=True)
class Kind:
    """A climate variable: its output unit, its usual names and its plausible values."""

    description: str
    unit: str
    example_units: str
    names: tuple[str, ...]
    standard_names: tuple[str, ...]
    absolute_range: tuple[float, float]
    anomaly_range: tuple[float, float]


# The plausible ranges are our assumption. They catch a wrong unit or an undeclared fill value.
KINDS = {
    "temperature": Kind(
        "near-surface mean temperature",
        "K",
        "K or degC",
        ("tas", "t2m", "tmp", "temperature"),
        ("air_temperature", "air_temperature_anomaly"),
        absolute_range=(150, 360),
        anomaly_range=(-60, 60),
    ),
    "precipitation": Kind(
        "precipitation",
        "mm/day",
        "kg m-2 s-1, mm/day, m/day or mm/month",
        ("pr", "tp", "pre", "precip", "precipitation"),
        ("precipitation_flux", "lwe_precipitation_rate"),
        absolute_range=(-5, 9000),
        anomaly_range=(-900, 9000),
    ),
}
_SURFACE_NAMES = ("tas", "t2m")
_LEVEL_PATTERN = r"plev|pressure|isobaric|sigma|model_level| (h?pa|mb|mbar|millibars?)$"
_MAX_SURFACE_HEIGHT_METRES = 10


class Conversion(NamedTuple):
    """`output = value * scale + offset`. If `is_per_month`, `scale` is for a mean month."""

    scale: float
    offset: float
    is_per_month: bool
    is_anomaly: bool

    def compute_calendar_factors(self, month_days: np.ndarray) -> np.ndarray | float:
        """Return the correction to `scale` for steps in months of `month_days`."""
        return units.DAYS_PER_MONTH / month_days if self.is_per_month else 1.0


def get_conversion(
    kind: str, name: str, attributes: Mapping[Hashable, Any], unit: str | None, context: str
) -> Conversion:
    """Return the conversion of the variable `name` from `unit`, or else its attribute."""
    unit = unit or cf.get_unit(attributes)
    try:
        scale, offset, is_per_month = units.get_conversion(kind, unit, KINDS[kind].unit)
    except EmulithError:
        raise EmulithError(
            f"{context} has the unit {unit!r}, but {kind} needs one such as "
            f"{KINDS[kind].example_units}. State it with --unit {kind}=UNIT."
        ) from None
    keys = ("standard_name", "long_name", "units_metadata")
    description = " ".join([name, unit, *(str(attributes.get(key, "")) for key in keys)])
    is_anomaly = bool(re.search("anom|delta|Δ|temperature: difference", description, re.I))
    return Conversion(scale, 0.0 if is_anomaly else offset, is_per_month, is_anomaly)


def find_variable(dataset: xr.Dataset, kind: str, name: str | None, path: Path) -> str | None:
    """Return `name` if `dataset` has it or, without `name`, its near-surface mean of `kind`."""
    if name:
        return name if name in dataset.variables else None
    candidates = {
        str(key): array
        for key, array in dataset.data_vars.items()
        if not (_is_extreme(array) or _is_upper_air(array))
    }
    matches = [key for key in candidates if key.lower() in KINDS[kind].names] or [
        key
        for key, array in candidates.items()
        if array.attrs.get("standard_name") in KINDS[kind].standard_names
    ]
    if len(matches) > 1:
        raise EmulithError(
            f"{path}: {format_list(matches)} could each be the {kind}. Choose with "
            f"--variable {kind}=NAME."
        )
    return matches[0] if matches else None


def _is_extreme(array: xr.DataArray) -> bool:
    """Daily maxima and minima have the standard name of the mean."""
    methods = str(array.attrs.get("cell_methods", ""))
    return bool(re.search("max|min", str(array.name).lower()) or re.search("m(ax|in)imum", methods))


def _is_upper_air(array: xr.DataArray) -> bool:
    """Temperatures on pressure, model or height levels have the standard name of `tas`."""
    name = str(array.name).lower()
    if name in _SURFACE_NAMES:
        return False
    if re.fullmatch(r"ta\d*|t\d{3,4}", name):
        return True
    for level_name in {*array.coords, *array.dims}:
        level = array[level_name]
        description = f"{level_name} {level.attrs.get('standard_name', '')}".lower()
        unit = cf.get_unit(level.attrs).lower()
        if re.search(_LEVEL_PATTERN, f"{description} {unit}"):
            return True
        is_height = "height" in description and level.ndim <= 1 and level.dtype.kind in "fiu"
        if is_height and level.max() > _MAX_SURFACE_HEIGHT_METRES:
            return True
    return False
