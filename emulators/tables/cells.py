"""Parsing of the numbers and years in a column."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from emulators.data.errors import EmulithError
from emulators.data.labels import parse_year
from emulators.tables.categorical import CategoricalColumn

# How people write "no value" in a column of numbers. In a column of names these stay text.
MISSING_MARKERS = frozenset(
    ("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "undf", "-", "--", ".", "..")
) | {"*" * width for width in range(3, 25)}
# GAMS writes a zero that is stored explicitly as `Eps`.
GAMS_ZERO = "eps"
MAX_YEAR = 20_000
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])d(?=[+-]\d+$|0$)")
_DIGIT_SEPARATOR = re.compile(r"(?<=\d)(?:,|[.'\s](?=\d{3}\b))(?=\d)")

# Names a row of a source for a message, such as "runs.csv, line 12".
RowLocator = Callable[[int], str]


def parse_number(cell: object) -> float | None:
    """Parse one cell.

    Args:
        cell: The cell's content.

    Returns:
        Its number, NaN for a missing-value marker, or None for other text.
    """
    text = str(cell).strip().lower().replace("\u2212", "-")
    text = "0" if text == GAMS_ZERO else _FORTRAN_EXPONENT.sub("e", text)
    try:
        return np.nan if text in MISSING_MARKERS else None if "_" in text else float(text)
    except ValueError:
        return None


def is_numeric_column(column: pd.Series) -> bool:
    """Test whether a column is numeric, allowing for a few mistyped cells.

    Args:
        column: The cells.

    Returns:
        Whether numbers outnumber other text in a sample.
    """
    if column.dtype.kind in "fiub":
        return True
    sample = column.iloc[:: len(column) // 100 + 1].dropna().unique()
    cells = [parse_number(_DIGIT_SEPARATOR.sub("", str(cell))) for cell in sample]
    return sum(cell is not None and cell == cell for cell in cells) > cells.count(None)


def is_text_column(column: pd.Series) -> bool:
    """Test whether a column holds names.

    Args:
        column: The cells.

    Returns:
        Whether it is neither numeric nor blank throughout.
    """
    if is_numeric_column(column):
        return False
    return any(parse_number(cell) is None for cell in column.dropna().unique())


def parse_numeric_column(column: pd.Series, name: str, locate_row: RowLocator) -> np.ndarray:
    """Parse a column of numbers.

    Args:
        column: The cells.
        name: The heading, for error messages.
        locate_row: Names a row in an error message.

    Returns:
        float64 values, NaN where blank.

    Raises:
        EmulithError: If a cell is not a number.
    """
    if column.dtype.kind in "fiub":
        return column.to_numpy(np.float64, na_value=np.nan)
    categorical = CategoricalColumn.from_values(column)
    parsed = [parse_number(cell) for cell in categorical.categories.tolist()]
    if None in parsed:
        row = int(np.argmax(categorical.codes == parsed.index(None)))
        raise EmulithError(
            f"{locate_row(row)}: {categorical.format_row(row)!r} under {name} is not a number."
        )
    return categorical.map_categories(parsed, np.nan)


def parse_year_column(categorical: CategoricalColumn, locate_row: RowLocator) -> CategoricalColumn:
    """Parse a column of years, dates or mid-years (1850.5).

    Args:
        categorical: The cells.
        locate_row: Names a row in an error message.

    Returns:
        The column, with increasing integer years as its categories.

    Raises:
        EmulithError: If a cell is blank or not a year.
    """
    cells = categorical.categories.tolist()
    years = [_parse_year_cell(cell) for cell in cells]
    if None in years or categorical.codes.min(initial=0) < 0:
        row = int(np.argmax(categorical.map_categories([year is None for year in years], True)))
        raise EmulithError(
            f"{locate_row(row)}: {categorical.format_row(row)!r} is not a year. Write it as 2020 "
            f"or 2020-07-01."
        )
    unique_years, codes = np.unique(np.array(years, np.int64), return_inverse=True)
    return CategoricalColumn(codes[categorical.codes], pd.Index(unique_years, copy=False))


def _parse_year_cell(cell: object) -> int | None:
    if type(cell) is int:
        return cell if abs(cell) <= MAX_YEAR else None
    if hasattr(cell, "year"):
        return int(cell.year)
    value = cell if isinstance(cell, float) else parse_number(cell)
    if value is None:
        return parse_year(cell)
    return int(value // 1) if abs(value) <= MAX_YEAR and value % 0.5 == 0 else None
