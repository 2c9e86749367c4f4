"""The mapping from impact regions to driver regions."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from emulators.data.ensemble import Column, Drivers, Target
from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.data.labels import clean_text, normalize_label
from emulators.tables.files import load_table

RegionLinks = Mapping[str, str | Sequence[str]]


def align_regions(
    drivers: Drivers, targets: Sequence[Target], links: str | os.PathLike[str] | RegionLinks
) -> tuple[Drivers, dict[str, tuple[str, ...]]]:
    """Give driver regions the impacts' spelling, and validate the mapping between them.

    Args:
        drivers: The joined drivers.
        targets: The targets, whose regions are the impact regions.
        links: A two-column table or a mapping, from impact region to driver regions.

    Returns:
        The drivers, and the driver regions of each impact region that `links` names.

    Raises:
        EmulithError: If `links` is malformed, or names an unknown driver region.
    """
    if not any(column.region for column in (*drivers.columns, *drivers.static)):
        return drivers, {}
    impact_regions = {normalize_label(target.region): target.region for target in targets}
    driver_regions: dict[str, str] = {}

    def rename_region(column: Column) -> Column:
        if column.region is None:
            return column
        key = normalize_label(column.region)
        region = driver_regions.setdefault(key, impact_regions.get(key, column.region))
        return Column(column.variable, region)

    columns = [rename_region(column) for column in drivers.columns]
    static = {rename_region(column): values for column, values in drivers.static.items()}
    order = sorted(
        range(len(columns)), key=lambda index: (columns[index][0], columns[index][1] or "")
    )
    values = drivers.values if order == sorted(order) else drivers.values.take(order, axis=2)
    drivers = replace(
        drivers, columns=tuple(columns[index] for index in order), values=values, static=static
    )

    if isinstance(links, Mapping):
        pairs = [
            (region, driver_region)
            for region, linked_regions in links.items()
            for driver_region in (
                [linked_regions] if isinstance(linked_regions, str) else linked_regions
            )
        ]
    else:
        pairs = _read_pairs(Path(links), impact_regions, driver_regions)
    mapping: dict[str, set[str]] = {}
    for region, driver_region in pairs:
        if (impact_region := impact_regions.get(normalize_label(region))) is not None:
            if normalize_label(driver_region) not in driver_regions:
                kind = f"driver region for {impact_region}:"
                raise make_unknown_name_error(
                    kind, clean_text(driver_region), sorted(driver_regions.values())
                )
            mapping.setdefault(impact_region, set()).add(
                driver_regions[normalize_label(driver_region)]
            )
    return drivers, {region: tuple(sorted(mapping[region])) for region in sorted(mapping)}


def _read_pairs(
    path: Path, impact_regions: Mapping[str, str], driver_regions: Mapping[str, str]
) -> list[tuple[str, str]]:
    """Read the (impact region, driver region) pairs of a table, in either column order."""
    table, locate_row = load_table(path, lambda _: True)
    if table.shape[1] != 2:
        raise EmulithError(
            f"{path} needs two columns, impact region and driver region: "
            f"{format_list(table.columns)}."
        )
    if (blank_mask := table.isna().any(axis=1).to_numpy()).any():
        raise EmulithError(f"{locate_row(int(blank_mask.argmax()))}: a region is blank.")
    pairs = list(table.itertuples(index=False, name=None))

    def count_matches(pairs: Sequence[tuple[str, str]]) -> int:
        return sum(
            normalize_label(region) in impact_regions
            and normalize_label(driver_region) in driver_regions
            for region, driver_region in pairs
        )

    # A table without a header has its first pair there.
    header_pair = tuple(table.columns)
    pairs += [header_pair] if count_matches([header_pair, header_pair[::-1]]) else []
    pairs = max(pairs, [pair[::-1] for pair in pairs], key=count_matches)
    if not count_matches(pairs):
        raise EmulithError(
            f"{path} links no impact region ({format_list(impact_regions.values(), 4)}) "
            f"to a driver region ({format_list(driver_regions.values(), 4)})."
        )
    return pairs
