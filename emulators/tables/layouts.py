"""Tables whose headings name years, variables or regions, reshaped for `parse_frame`."""

import re
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from emulators.data.labels import parse_year_heading
from emulators.tables.cells import RowLocator, is_numeric_column
from emulators.tables.request import ReadRequest
from emulators.tables.selection import RESERVED_COLUMNS

# Stata's `reshape wide` and R's `reshape` append the year to the variable's name.
_STUB_AND_YEAR = re.compile(r"(.*?\D)[ _.]?(\d{4})")

type Table = dict[str, pd.Series]


def is_year_heading(heading: str) -> bool:
    """Test whether a heading names a year.

    Args:
        heading: The heading.

    Returns:
        Whether it is a year, alone or after a variable's name (`gdp2020`).
    """
    return parse_year_heading(heading) is not None or bool(_STUB_AND_YEAR.fullmatch(heading))


def find_region_columns(table: Table, request: ReadRequest) -> list[str]:
    """Find the columns that each hold one region's values, in a table with a row per year.

    Such a table names its sector or variable in a column, and has neither `value` nor `region`. Its
    other columns must identify its rows, or else a numeric column could be a label.

    Args:
        table: The columns by name.
        request: The options of the read.

    Returns:
        The headings, or an empty list for any other layout.
    """
    is_named = "sector" in table or "variable" in table
    if "year" not in table or not is_named or "value" in table or "region" in table:
        return []
    regions = [
        name
        for name, column in table.items()
        if name not in RESERVED_COLUMNS and not request.is_label(name) and is_numeric_column(column)
    ]
    key_columns = pd.DataFrame(
        {name: column for name, column in table.items() if name not in regions}
    )
    return regions if len(regions) > 1 and not key_columns.duplicated().any() else []


def reshape_table(
    table: Table, source: str, locate_row: RowLocator, request: ReadRequest
) -> tuple[Table, RowLocator]:
    """Move the regions or variables that the headings name into a column.

    Args:
        table: The columns by name.
        source: The source's name, for messages.
        locate_row: Names a row in an error message.
        request: The options of the read.

    Returns:
        The reshaped table, and a function that names one of its rows.
    """
    if regions := find_region_columns(table, request):
        request.notes.add("Read columns as regions", (f"{name!r} in {source}" for name in regions))
        return _stack_columns(
            table, locate_row, "region", {name: {"value": name} for name in regions}
        )
    if "year" in table or any(parse_year_heading(name) is not None for name in table):
        return table, locate_row
    stubs = _group_by_stub(table)
    is_named = "sector" in table or "variable" in table
    if len(stubs) == 1 and (is_named or "value" in stubs):
        years = {heading: year for group in stubs.values() for year, heading in group.items()}
        return {years.get(name, name): column for name, column in table.items()}, locate_row
    if stubs and not is_named:
        return _stack_columns(table, locate_row, "variable", stubs)
    return table, locate_row


def _group_by_stub(headings: Iterable[str]) -> dict[str, dict[str, str]]:
    """Map each stub with several years to {year: heading}."""
    stubs: dict[str, dict[str, str]] = {}
    for match in filter(None, map(_STUB_AND_YEAR.fullmatch, headings)):
        stubs.setdefault(match[1], {})[match[2]] = match[0]
    return {stub: group for stub, group in stubs.items() if len(group) > 1}


def _stack_columns(
    table: Table, locate_row: RowLocator, key_name: str, groups: Mapping[str, Mapping[str, str]]
) -> tuple[Table, RowLocator]:
    """Repeat the rows for each group, which maps new column names to current ones."""
    stacked = {heading for group in groups.values() for heading in group.values()}
    shared = {name: column for name, column in table.items() if name not in stacked}
    blocks: Sequence[pd.DataFrame] = [
        pd.DataFrame(shared | {new: table[old] for new, old in group.items()} | {key_name: name})
        for name, group in groups.items()
    ]
    frame = pd.concat(blocks, ignore_index=True)
    return {name: frame[name] for name in frame}, lambda row: locate_row(row % len(blocks[0]))
