"""Extraction of the value columns of a long or wide table."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from emulators.data.errors import EmulithError, format_list
from emulators.data.labels import parse_year_heading
from emulators.tables import cells
from emulators.tables.cells import RowLocator
from emulators.tables.request import ReadRequest
from emulators.tables.selection import RESERVED_COLUMNS

# Longer headings are truncated in error messages.
MAX_HEADING_LENGTH = 40


def infer_variable_name(
    source: str, labels: Mapping[str, str], table: Mapping[str, pd.Series], request: ReadRequest
) -> str:
    """Name the one variable of a wide table after its sheet or file.

    Args:
        source: The source's name, for messages.
        labels: The labels in the file's name, which are removed from it.
        table: The columns by name.
        request: The options of the read.

    Returns:
        The name.

    Raises:
        EmulithError: If the source has no usable name.
    """
    path = Path(source)
    name = path.name.partition("#")[2] or Path(path.name.removesuffix(".gz")).stem
    for value in labels.values():
        name = name.replace(value, "")
    if not path.suffix or not (name := name.strip(" _-.")):
        raise _make_missing_column_error("variable", source, table)
    request.notes.add("Named a variable after its file or sheet", [f"{name!r} in {source}"])
    return name


def extract_long_values(
    table: dict[str, pd.Series],
    source: str,
    locate_row: RowLocator,
    has_series_names: bool,
    request: ReadRequest,
) -> dict[str, np.ndarray]:
    """Remove the value columns from a long table.

    Args:
        table: The columns by name.
        source: The source's name, for messages.
        locate_row: Names a row in an error message.
        has_series_names: Whether a column names the series, so that the values are in `value`.
        request: The options of the read.

    Returns:
        The values by column name, each [row].

    Raises:
        EmulithError: If `value` is required and absent, or a cell is not a number.
    """
    if has_series_names:
        if "value" not in table:
            raise _make_missing_column_error("value", source, table)
        return {"value": cells.parse_numeric_column(table.pop("value"), "value", locate_row)}
    values = {}
    for name, column in list(table.items()):
        is_label = request.is_label(name) or name.lower() in request.selection.requested_values
        if is_label or (name in RESERVED_COLUMNS and name != "value"):
            continue
        is_requested = request.variables is not None and request.resolve_variable(name)
        if is_requested and request.purpose == "prediction" and cells.is_text_column(column):
            continue  # A categorical input, which is read as a label.
        if is_requested or (request.variables is None and cells.is_numeric_column(column)):
            values[name] = cells.parse_numeric_column(table.pop(name), name, locate_row)
    return values


def extract_wide_values(
    table: dict[str, pd.Series], source: str, locate_row: RowLocator
) -> tuple[np.ndarray, np.ndarray]:
    """Remove the year columns from a wide table.

    Args:
        table: The columns by name.
        source: The source's name, for messages.
        locate_row: Names a row in an error message.

    Returns:
        The increasing years, and the values by [row, year].

    Raises:
        EmulithError: If there is no year column, a year is repeated, or a cell is not a number.
    """
    year_columns = sorted(
        (year, name) for name in table if (year := parse_year_heading(name)) is not None
    )
    if not year_columns:
        raise _make_missing_column_error("year", source, table)
    check_unique_names([str(year) for year, _ in year_columns], source)
    values = np.stack(
        [cells.parse_numeric_column(table.pop(name), name, locate_row) for _, name in year_columns],
        axis=1,
    )
    return np.array([year for year, _ in year_columns]), values


def check_unique_names(names: list[str], source: str) -> None:
    """Check that column names are unique.

    Args:
        names: The names.
        source: The source's name, for messages.

    Raises:
        EmulithError: If a name is repeated.
    """
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise EmulithError(f"{source} has more than one column for {format_list(duplicates)}.")


def _make_missing_column_error(
    name: str, source: str, other_columns: Mapping[str, object]
) -> EmulithError:
    headings = format_list(
        heading if len(heading) <= MAX_HEADING_LENGTH else f"{heading[:MAX_HEADING_LENGTH]}..."
        for heading in other_columns
    )
    return EmulithError(
        f"{source} has no column {name!r}. Its other columns are: {headings or 'none'}. "
        f"To use one of them, map it: columns: {{THEIRS: {name}}}."
    )
