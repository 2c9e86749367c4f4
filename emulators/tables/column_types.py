"""The choice between text and numbers for each column of a table file."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from emulators.tables.categorical import CategoricalColumn
from emulators.tables.cells import RowLocator, is_numeric_column
from emulators.tables.files import load_table
from emulators.tables.layouts import find_region_columns, is_year_heading
from emulators.tables.request import ReadRequest
from emulators.tables.selection import RESERVED_COLUMNS

# Headings that usually number runs. Loading them as text at once saves a second pass.
_RUN_HEADING = re.compile(
    r"(run|member|sample|config|reali[sz]ation|quantile)(?![a-z])", re.IGNORECASE
)


def load_typed_frame(path: Path, request: ReadRequest) -> tuple[pd.DataFrame, RowLocator]:
    """Load a table, with every column that may be a label as text, so that `007` stays `007`.

    The file is loaded a second time if its content shows that a column needs the other type.

    Args:
        path: The file.
        request: The options of the read.

    Returns:
        The table, and a function that names one of its rows.

    Raises:
        EmulithError: If the file cannot be read.
    """
    is_text_by_name: dict[str, bool] = {}

    def is_text(heading: str) -> bool:
        (name,) = request.map_headings([heading])
        if name in is_text_by_name:
            return is_text_by_name[name]
        if name == "region" or request.is_label(name) or request.is_ignored(heading):
            return True
        if request.purpose == "impacts":
            return name not in ("year", "value") and not is_year_heading(name)
        return _is_undeclared(name, request) and bool(_RUN_HEADING.search(name))

    frame, locate_row = load_table(path, is_text)
    if path.suffix.lower() in (".parquet", ".pq"):
        return frame, locate_row
    names = request.map_headings(frame.columns)
    table = {
        name: column
        for name, (_, column) in zip(names, frame.items(), strict=True)
        if not request.is_ignored(name)
    }
    region_columns = find_region_columns(table, request)
    is_text_by_name |= dict.fromkeys(_find_numeric_labels(table, request), True)
    is_text_by_name |= dict.fromkeys(region_columns, False)
    if is_text_by_name:
        frame, locate_row = load_table(path, is_text)
    for index, name in enumerate(request.map_headings(frame.columns)):
        if _is_undeclared(name, request) and is_text(name):
            frame.isetitem(index, _parse_losslessly(frame.iloc[:, index]))
    return frame, locate_row


def _is_undeclared(name: str, request: ReadRequest) -> bool:
    """Whether a prediction's column is neither a known label, a requested variable nor a year."""
    return (
        request.purpose == "prediction"
        and name not in RESERVED_COLUMNS
        and not request.is_label(name)
        and not is_year_heading(name)
        and request.match_variable(name) is None
    )


def _find_numeric_labels(table: Mapping[str, pd.Series], request: ReadRequest) -> list[str]:
    """Return the undeclared numeric columns that have few enough distinct values to be labels."""
    columns = {
        name: column
        for name, column in table.items()
        if column.dtype.kind in "fiu" and _is_undeclared(name, request)
    }
    year_count = table["year"].nunique() if columns and "year" in table else 1
    return [
        name for name, column in columns.items() if 0 < column.nunique() * year_count <= len(column)
    ]


def _parse_losslessly(column: pd.Series) -> pd.Series:
    """Return a column of text as numbers if they print as the same text, and else unchanged."""
    if column.dtype.kind != "O" or not is_numeric_column(column):
        return column
    categorical = CategoricalColumn.from_values(column)
    if categorical.codes.min() < 0:
        return column
    numbers = pd.to_numeric(categorical.categories.astype(object), errors="coerce")
    if [str(number) for number in numbers.tolist()] == categorical.format_categories():
        return pd.Series(numbers.take(categorical.codes), column.index)
    return column
