"""Unit conversion: Pint, with the conventions of climate and economic data on top.

Unit symbols are case-sensitive (`Mm3` is not `mm3`). A name that Pint does not define is its own
dimension, so `thousand deaths` converts to `deaths` and to nothing else.
"""

import re
from typing import NamedTuple

from emulators.data.errors import EmulithError
from emulators.data.unit_parsing import (
    FRACTION_PATTERN,
    MULTIPLIERS,
    PERCENT_PATTERN,
    ParsedUnit,
    parse_unit,
)

WATER_DENSITY = 1e6  # g m-3, in Pint's root units: 1 kg m-2 of water is 1 mm deep.
DAYS_PER_MONTH = 365.25 / 12  # Pint's month, a twelfth of a Julian year.


class UnitConversion(NamedTuple):
    """`target = source * scale + offset`. A difference, such as an anomaly, takes `scale` alone.

    If `is_per_month`, the source is a rate per month and `scale` assumes `DAYS_PER_MONTH`. For a
    calendar month, multiply it by `DAYS_PER_MONTH / days_in_month`.
    """

    scale: float = 1.0
    offset: float = 0.0
    is_per_month: bool = False


def get_conversion(name: str, source_unit: str, target_unit: str) -> UnitConversion:
    """Return the conversion of absolute values between two units.

    Args:
        name: The variable, for error messages.
        source_unit: The unit to convert from.
        target_unit: The unit to convert to.

    Returns:
        The scale and offset.

    Raises:
        EmulithError: If the units are incompatible.
    """
    if source_unit == target_unit:
        return UnitConversion()
    return _compute_conversion(name, source_unit, target_unit, ignore_price_basis=False)


def get_conversion_factor(
    name: str, source_unit: str, target_unit: str, transform: str = "none"
) -> float:
    """Return the factor from `source_unit` to `target_unit` for `name`, under its `transform`.

    Temperature scales with different zeros convert only as anomalies. A currency, price year or
    exchange basis is a constant factor, so it is ignored under a log ratio, where it cancels.

    Args:
        name: The variable, for error messages.
        source_unit: The unit to convert from.
        target_unit: The unit to convert to.
        transform: "none", "anomaly" or "log_ratio".

    Returns:
        The factor by which to multiply values.

    Raises:
        EmulithError: If no factor converts between the units.
    """
    if source_unit == target_unit:
        return 1.0
    scale, offset, _ = _compute_conversion(
        name, source_unit, target_unit, ignore_price_basis=transform == "log_ratio"
    )
    if offset and transform != "anomaly":
        raise EmulithError(
            f"{name} is in {source_unit!r} and not {target_unit!r}. It has no base period, so it "
            "could be an absolute temperature or a difference, which convert differently. "
            f"Give it in {target_unit!r}."
        )
    return scale


def is_fraction_unit(unit: str) -> bool:
    """Test for a percentage or a fraction, of GDP or unqualified.

    Args:
        unit: The unit string.

    Returns:
        Whether it is such a unit.
    """
    text = " ".join(re.sub(r"[_()]", " ", unit).split())
    return any(re.fullmatch(pattern, text) for pattern in (FRACTION_PATTERN, PERCENT_PATTERN, "1"))


def split_multiplier(unit: str) -> tuple[float, str]:
    """Split a word such as `billion` from a unit.

    Args:
        unit: The unit string, such as `billion US$2005/yr`.

    Returns:
        The multiplier and the remainder, such as `(1e9, "US$2005/yr")`.
    """
    for spelling, multiplier in MULTIPLIERS.items():
        match = re.search(rf"(?i)(?<![a-z])({spelling})s?( of)?(?![a-z])", unit)
        if match and not re.search(r"(?i)/|\bper\b", unit[: match.start()]):
            return multiplier, " ".join(f"{unit[: match.start()]} {unit[match.end() :]}".split())
    return 1.0, unit


def _compute_conversion(
    name: str, source_unit: str, target_unit: str, *, ignore_price_basis: bool
) -> UnitConversion:
    source, target = parse_unit(source_unit), parse_unit(target_unit)
    if source.dimensions != target.dimensions:
        source, target = _convert_water_to_depth(source), _convert_water_to_depth(target)
    if source.dimensions != target.dimensions or not (
        ignore_price_basis or source.price_basis == target.price_basis
    ):
        raise EmulithError(
            f"{name} is in {source_unit!r}, which cannot be converted to {target_unit!r}."
        )
    is_difference = source.is_difference or target.is_difference
    offset = 0.0 if is_difference else (source.offset - target.offset) / target.scale
    # Rounding removes the error of the detour through root units, so that equal units give 1.
    scale, offset = (float(f"{value:.14g}") for value in (source.scale / target.scale, offset))
    return UnitConversion(scale, offset, source.is_per_month and not target.is_per_month)


def _convert_water_to_depth(unit: ParsedUnit) -> ParsedUnit:
    if not unit.is_water_mass:
        return unit
    dimensions = {name: power for name, power in unit.dimensions.items() if name != "gram"}
    return unit._replace(scale=unit.scale / WATER_DENSITY, dimensions=dimensions | {"meter": 1})
