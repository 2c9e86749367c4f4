"""Conversion of the cells below a header into a typed DataFrame."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from emulators.data.errors import EmulithError
from emulators.data.labels import YEAR_NAMES, clean_text, normalize_label, parse_year
from emulators.tables.categorical import CategoricalColumn
from emulators.tables.cells import RowLocator
from emulators.tables.formats.header import Header, is_comment
from emulators.tables.notes import NOTES_ATTRIBUTE
from emulators.tables.number_parsing import is_numeric_text, parse_numbers

# Whether the column under a heading holds names, even if they look like numbers.
TextColumnPredicate = Callable[[str], bool]


def clean_sheet(
    cells: pd.DataFrame,
    header: Header,
    is_text: TextColumnPredicate,
    decimal: str | None,
    location_prefix: str,
) -> tuple[pd.DataFrame, RowLocator]:
    """Drop the rows that hold no data, and parse the numeric columns.

    Args:
        cells: One row for each row of the file below the header, with numbered columns.
        header: The header.
        is_text: Returns whether the column under a heading stays text.
        decimal: The file's decimal mark, or None if it is ambiguous.
        location_prefix: The text before a row number in messages.

    Returns:
        The table, and a function that names one of its rows.

    Raises:
        EmulithError: If a number is ambiguous, or a column with values has no heading.
    """
    numeric_indices = [
        column_index
        for column_index in header.find_numeric_columns()
        if not is_text(header.headings[column_index])
    ]
    row_indices = np.arange(len(cells))
    dropped_rows, annotations = _find_non_data_rows(cells, header, numeric_indices)
    notes = [
        ("Ignored rows of notes or units", f"{location_prefix} {index + header.row + 2}")
        for index in sorted(annotations)
    ]
    if dropped_rows:
        row_indices = np.delete(row_indices, dropped_rows)
        cells = cells.iloc[row_indices].reset_index(drop=True)

    def locate_row(row: int) -> str:
        return f"{location_prefix} {row_indices[row] + header.row + 2}"

    columns = []
    for column_index, heading in enumerate(header.headings):
        column = cells[column_index]
        has_blank_sample = (
            not header.samples[column_index] and not is_text(heading) and column.isna().any()
        )
        if column.dtype.kind not in "fiu" and (column_index in numeric_indices or has_blank_sample):
            column = parse_numbers(column, heading, decimal, locate_row)
        heading = heading or _infer_heading(column_index, column, header, locate_row)
        if heading:
            columns.append(column.rename(heading))
        elif header.samples[column_index]:
            notes.append(
                ("Ignored unnamed row numbers", f"column {column_index + 1} from {locate_row(0)}")
            )
    frame = pd.concat(columns, axis=1)
    if notes:
        frame.attrs[NOTES_ATTRIBUTE] = notes
    return frame, locate_row


def _find_non_data_rows(
    cells: pd.DataFrame, header: Header, numeric_indices: list[int]
) -> tuple[list[int], list[int]]:
    """Return the indices of the rows to drop, and of those among them that hold notes or units.

    The others are empty rows, comments and repeats of the header.
    """
    candidate_rows = _find_rows_without_numbers(cells, numeric_indices)
    # A repeat of a wide table's header has numbers: its years.
    label_indices = [
        column_index
        for column_index, name in enumerate(header.headings)
        if name and column_index not in numeric_indices
    ]
    if label_indices:
        column_index = label_indices[0]
        categorical = CategoricalColumn.from_values(cells[column_index])
        if any(
            is_heading := [
                text == header.headings[column_index] for text in categorical.format_categories()
            ]
        ):
            candidate_rows = np.union1d(
                candidate_rows, np.flatnonzero(categorical.map_categories(is_heading, False))
            )

    dropped_rows, annotations, end = [], [], len(cells)
    texts = cells.iloc[candidate_rows].astype(object).fillna("").to_numpy()
    for index, raw_row in zip(candidate_rows[::-1], texts[::-1], strict=True):
        row = [clean_text(cell) for cell in raw_row]
        cell_count = sum(map(bool, row))
        has_no_year = not any(map(parse_year, row))
        is_footer = index == end - 1 and has_no_year and cell_count <= (3 if numeric_indices else 1)
        is_unit_row = (
            index == 0
            and has_no_year
            and all(
                column_index in numeric_indices or cell in ("", "-")
                for column_index, cell in enumerate(row)
            )
        )
        if not cell_count or is_footer or is_unit_row or is_comment(row) or row == header.headings:
            dropped_rows.append(index)
            end -= index == end - 1
            if cell_count and not is_comment(row) and row != header.headings:
                annotations.append(index)
    return dropped_rows, annotations


def _find_rows_without_numbers(cells: pd.DataFrame, numeric_indices: list[int]) -> np.ndarray:
    """Return the indices of the rows that have no number in any numeric column."""
    rows = np.arange(len(cells))
    for column_index in numeric_indices:
        column = cells[column_index] if len(rows) == len(cells) else cells[column_index].iloc[rows]
        if column.dtype.kind in "fiu":
            rows = rows[column.isna().to_numpy()]
        else:
            categorical = CategoricalColumn.from_values(column)
            rows = rows[
                categorical.map_categories(
                    [not is_numeric_text(text) for text in categorical.format_categories()], True
                )
            ]
        if not len(rows):
            break
    return rows


def _infer_heading(
    column_index: int, column: pd.Series, header: Header, locate_row: RowLocator
) -> str:
    """Return a name for a column without a heading, or "" if it is empty or numbers the rows."""
    categorical = CategoricalColumn.from_values(column)
    texts = categorical.format_categories()
    has_value = categorical.map_categories([*map(bool, texts)], False)
    if not has_value.any():
        return ""
    if not any(header.headings[:column_index]):
        has_year_heading = any(
            normalize_label(name) in YEAR_NAMES or parse_year(name) for name in header.headings
        )
        if not has_year_heading and all(map(parse_year, texts)):
            return "year"
        return "" if all(map(str.isdecimal, texts)) else f"column {column_index + 1}"
    row = int(has_value.argmax())
    raise EmulithError(
        f"{locate_row(row)}: {categorical.format_row(row)!r} is in column {column_index + 1}, "
        f"which has no heading. Name the "
        "column, or put quotes around cells that contain the separator, such as a decimal comma."
    )
