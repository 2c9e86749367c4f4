"""Numbers as text, with a decimal point or a decimal comma and perhaps grouped digits."""

import re
from collections.abc import Iterable
from itertools import chain

import numpy as np
import pandas as pd

from emulators.data.errors import EmulithError
from emulators.tables.categorical import CategoricalColumn
from emulators.tables.cells import GAMS_ZERO, MISSING_MARKERS, RowLocator

_SPACES = " '\u2019\u00a0\u202f\u2009"


def _compile_number_pattern(mark: str, grouping: str) -> re.Pattern[str]:
    integer_part = rf"[1-9]\d{{0,2}}(?:[{grouping}{_SPACES}]\d{{3}})+|\d+"
    exponent = r"[eE][+-]?\d+|[dD](?:[+-]\d+|0)"
    return re.compile(
        rf"[+\u2212-]?(?:(?:{integer_part})(?:[{mark}]\d*)?|[{mark}]\d+)(?:{exponent})?"
    )


_NUMBER_PATTERNS = {".": _compile_number_pattern(".", ","), ",": _compile_number_pattern(",", ".")}
_TRANSLATION_TABLES = {
    ".": str.maketrans("\u2212dD", "-ee", "," + _SPACES),
    ",": str.maketrans("\u2212dD,", "-ee.", "." + _SPACES),
}


def is_numeric_text(cell: str) -> bool:
    """Test whether text is a number.

    Args:
        cell: The text.

    Returns:
        Whether it parses with a decimal point or a decimal comma.
    """
    cell = cell.strip()
    return bool(_NUMBER_PATTERNS["."].fullmatch(cell) or _NUMBER_PATTERNS[","].fullmatch(cell))


def find_decimal_marks(cells: Iterable[str]) -> set[str]:
    """Find the marks that some cell proves to be decimal: `1,5` does, and `1,500` does not.

    Args:
        cells: The text of the cells.

    Returns:
        A subset of "." and ",".
    """
    marks_by_cell = (_find_compatible_marks(cell) for cell in cells if "," in cell or "." in cell)
    return {marks[0] for marks in marks_by_cell if len(marks) == 1}


def infer_decimal_mark(cells: pd.DataFrame, default: str | None) -> str | None:
    """Infer the decimal mark of a table.

    Args:
        cells: The numeric columns, some of them as text.
        default: The result if no cell proves a mark, and no column seems to group thousands.

    Returns:
        The mark, or None if it is ambiguous.
    """
    columns = [
        [cell.strip() for cell in column.unique().tolist() if isinstance(cell, str)]
        for _, column in cells.items()
        if column.dtype.kind == "O"
    ]
    if marks := find_decimal_marks(chain.from_iterable(columns)):
        return marks.pop() if len(marks) == 1 else None
    marked = (column for column in columns if any("." in cell or "," in cell for cell in column))
    return None if any(map(_has_three_digit_integer, marked)) else default


def _has_three_digit_integer(cells: Iterable[object]) -> bool:
    """Whether a cell is such as 762, beside which 1.193 is probably 1193."""
    return any(re.fullmatch(r"[+-]?[1-9]\d\d", str(cell)) for cell in cells)


def parse_numbers(
    column: pd.Series, name: str, default_mark: str | None, locate_row: RowLocator
) -> pd.Series:
    """Parse a column of numbers and blanks.

    `1,500` is read as the column's other cells require, or else by `default_mark`. Its comma then
    groups thousands only if the column also has three-digit integers.

    Args:
        column: The cells.
        name: The heading, for error messages.
        default_mark: The file's decimal mark, or None if it is ambiguous.
        locate_row: Names a row in an error message.

    Returns:
        A numeric column, or an object column that keeps any other text unchanged.

    Raises:
        EmulithError: If a number is ambiguous.
    """
    categorical = CategoricalColumn.from_values(column)
    cells = [
        cell.strip() if isinstance(cell, str) else cell for cell in categorical.categories.tolist()
    ]
    marks = find_decimal_marks(cell for cell in cells if isinstance(cell, str))
    if not marks and default_mark and _has_three_digit_integer(cells):
        marks = {default_mark}
    for code, cell in enumerate(cells):
        if not isinstance(cell, str):
            continue
        if cell.lower() == GAMS_ZERO:
            cells[code] = 0.0
            continue
        values_by_mark = {
            mark: float(cell.translate(_TRANSLATION_TABLES[mark]))
            for mark in _find_compatible_marks(cell)
        }
        if len(set(values_by_mark.values())) > 1:
            (mark,) = (
                marks
                if len(marks) == 1
                else [default_mark if default_mark and default_mark in cell else None]
            )
            if mark is None:
                raise EmulithError(
                    f"{locate_row(int(np.argmax(categorical.codes == code)))}: {cell!r} under "
                    f"{name} could be "
                    f"{min(values_by_mark.values(), key=abs):g} or "
                    f"{max(values_by_mark.values(), key=abs):g}. "
                    "Save the file with decimal points and without thousands separators."
                )
            values_by_mark = {mark: values_by_mark[mark]}
        cells[code] = next(
            iter(values_by_mark.values()), np.nan if cell.lower() in MISSING_MARKERS else cell
        )
    is_numeric = all(isinstance(cell, int | float) for cell in cells)
    parsed = pd.Series(
        np.array([*cells, np.nan], float if is_numeric else object)[categorical.codes]
    )
    has_decimals = any(
        not isinstance(cell, int) and (default_mark or ".") in str(cell)
        for cell in categorical.categories
    )
    is_integer = (
        is_numeric and not has_decimals and ((parsed % 1 == 0) & (parsed.abs() < 2**53)).all()
    )
    return parsed.astype(np.int64) if is_integer else parsed


def _find_compatible_marks(cell: str) -> list[str]:
    return [mark for mark, pattern in _NUMBER_PATTERNS.items() if pattern.fullmatch(cell)]
