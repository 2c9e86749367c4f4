"""Checking the targets' constraints against each other and against the data."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from emulators.data.ensemble import Ensemble
from emulators.data.errors import EmulithError, format_list
from emulators.model.outputs import Outputs, Sector

# A total is reported if it differs from the sum of its parts by this fraction of its RMS value.
TOTAL_RTOL = 1e-3


def resolve_totals(sectors: Mapping[str, Sector]) -> dict[str, Sector]:
    """Replace each part that is itself a total by its parts, and check each total's declarations.

    Raises:
        EmulithError: If a total includes itself or a part twice, or has a unit, a bound or a
            constraint that does not follow from its parts.
    """

    def list_parts(name: str, ancestors: tuple[str, ...]) -> list[str]:
        if name in ancestors:
            cycle = " includes ".join((*ancestors[ancestors.index(name) :], name))
            raise EmulithError(f"targets.{name}: `sum_of` is circular: {cycle}.")
        parts = sectors[name].sum_of
        return [leaf for part in parts for leaf in list_parts(part, (*ancestors, name))] or [name]

    resolved = dict(sectors)
    for name, sector in sectors.items():
        if not sector.sum_of:
            continue
        parts = list_parts(name, ())
        if repeated := sorted({part for part in parts if parts.count(part) > 1}):
            raise EmulithError(f"targets.{name}: `sum_of` counts {format_list(repeated)} twice.")
        resolved[name] = replace(sector, sum_of=tuple(parts), transform=None)
        _check_total(name, sector, {part: sectors[part] for part in parts})
    return resolved


def _check_total(name: str, total: Sector, parts: Mapping[str, Sector]) -> None:
    units = {sector.unit for sector in (total, *parts.values())} - {None}
    if len(units) > 1:
        unit_names = format_list(sorted(map(str, units)))
        raise EmulithError(f"targets.{name}: `sum_of` needs one unit, but has {unit_names}.")
    inherited_masks = {
        "zero_at": [
            not total.zero_at or (bool(part.zero_at) and set(part.zero_at) <= set(total.zero_at))
            for part in parts.values()
        ],
        "increasing_in": [set(total.increasing_in) <= set(p.increasing_in) for p in parts.values()],
    }
    for key, mask in inherited_masks.items():
        if missing := [
            part for part, is_declared in zip(parts, mask, strict=True) if not is_declared
        ]:
            raise EmulithError(
                f"targets.{name}: with `sum_of`, `{key}` holds only if each part declares it, "
                f"which {format_list(missing)} does not. Declare it there, or set it to null here."
            )


def check_outputs(outputs: Outputs, ensemble: Ensemble) -> None:
    """Raise EmulithError if declarations contradict each other or the simulated values."""
    for name, sector in outputs.sectors.items():
        lower, upper = sector.bounds
        if sector.zero_at and ((lower or 0) > 0 or (upper or 0) < 0):
            raise EmulithError(f"targets.{name}: `zero_at` needs `bounds` that include 0.")
        if sector.transform != "log":
            continue
        if sector.zero_at:
            raise EmulithError(
                f"targets.{name}: `transform: log` is never zero, so it excludes `zero_at`. "
                "Use `asinh`."
            )
        values = ensemble.values[[target.sector == name for target in outputs.targets]]
        if (values <= 0).any():
            raise EmulithError(
                f"targets.{name}: `transform: log` needs positive values, but the minimum is "
                f"{np.nanmin(values):g}. Use `asinh`."
            )
    if not (totals := outputs.totals):
        return
    part_mask = totals.part_indices != totals.indices[:, None]
    if len(indices := totals.indices[~part_mask.any(axis=1)]):
        name, region = outputs.targets[indices[0]]
        raise EmulithError(f"targets.{name}: no part of `sum_of` exists in the region {region}.")
    for bound, sign in zip(outputs.bounds, (1, -1), strict=True):
        implied_bound = np.where(part_mask, bound[totals.part_indices], 0).sum(axis=1)
        if len(indices := totals.indices[sign * implied_bound < sign * bound[totals.indices]]):
            name = outputs.targets[indices[0]].sector
            raise EmulithError(
                f"targets.{name}: with `sum_of`, `bounds` must follow "
                "from the bounds of the parts. Bound the parts, or set `bounds: [null, null]` here."
            )


def describe_inconsistent_totals(outputs: Outputs, ensemble: Ensemble) -> Iterator[str]:
    """Yield a sentence on each total whose simulated values are not the sum of its parts."""
    if not (totals := outputs.totals):
        return
    sums = ensemble.values.copy()
    totals.write_sums(sums)
    sectors = [outputs.targets[index].sector for index in totals.indices]
    for name in dict.fromkeys(sectors):
        indices = totals.indices[[sector == name for sector in sectors]]
        error = np.sqrt(np.nansum((sums[indices] - ensemble.values[indices]) ** 2))
        magnitude = np.sqrt(np.nansum(ensemble.values[indices] ** 2))
        if error > TOTAL_RTOL * magnitude:
            amount = f" by {error / magnitude:.1%} of its root mean square" if magnitude else ""
            yield (
                f"The simulated {name} differs from the sum of its `sum_of`{amount}. "
                "The emulator gives the sum, and is scored against the simulated total."
            )
