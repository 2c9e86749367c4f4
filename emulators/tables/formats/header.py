"""Detection of a table's header row and numeric columns."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from emulators.data.labels import (
    YEAR_NAMES,
    clean_text,
    normalize_label,
    parse_year,
    parse_year_heading,
)
from emulators.tables.cells import GAMS_ZERO, MISSING_MARKERS
from emulators.tables.number_parsing import is_numeric_text

# The rows that are searched for the header, and those below it that show what the columns hold.
MAX_HEADER_SEARCH_ROWS = 400
SAMPLE_ROW_COUNT = 30
# Headings that identify a row as the header even though its other cells are numbers.
KEY_HEADINGS = frozenset(("variable", "sector", "scenario", "region", "unit", "units"))


class Header(NamedTuple):
    """The header's row (from 0) and headings, and a sample of each column's cells."""

    row: int
    headings: list[str]
    samples: list[list[str]]

    def find_numeric_columns(self) -> list[int]:
        """Return the indices of the columns in which numbers outnumber other text."""
        return [
            column
            for column, cells in enumerate(self.samples)
            if 2 * sum(map(is_numeric_text, cells)) > len(cells)
        ]


def find_header(rows: Sequence[Sequence[str]]) -> Header | None:
    """Find the header below any titles, comments and empty rows.

    Args:
        rows: The first rows of a file, as cells.

    Returns:
        The header, or None if the rows are not a table.
    """
    nonempty_rows = [(index, row) for index, row in enumerate(rows) if any(map(str.strip, row))]
    body = [(index, row) for index, row in nonempty_rows if not is_comment(row)]
    last_rows = [row for _, row in body[-SAMPLE_ROW_COUNT:]]
    last_rows = [row for row in last_rows if any(map(is_numeric_text, row))] or last_rows
    if not last_rows:
        return None
    ((width, _),) = Counter(map(_count_cells, reversed(last_rows))).most_common(1)

    candidates = []
    for index, row in body:
        if _has_only_year_numbers(row):
            candidates.append((_score_header(row, width), -index, row))
        elif _count_cells(row) >= width - 1 and (candidates or _count_cells(row) >= width):
            break
    else:
        index = len(rows)
    if not any(any(score[:2]) for score, _, _ in candidates):
        # NumPy and many models write the header as the last comment.
        comments = [
            (position, row)
            for position, row in nonempty_rows
            if position < index and is_comment(row)
        ]
        if comments:
            position, row = comments[-1]
            uncommented_row = [row[0].lstrip("# "), *row[1:]] if row[0].strip("# ") else row[1:]
            candidates.append((_score_header(uncommented_row, width), -position, uncommented_row))
    score, negated_index, row = max(candidates, default=((False, False, 0), 0, []))
    if not any(score[:2]):
        return None

    data_rows = [cells for index, cells in body if index > -negated_index]
    sample = data_rows[:: len(data_rows) // SAMPLE_ROW_COUNT + 1]
    column_count = max(map(len, rows[-negated_index:]))
    samples = [
        [
            cell
            for cells in sample
            if position < len(cells) and _has_value(cell := cells[position].strip())
        ]
        for position in range(column_count)
    ]
    return Header(
        -negated_index,
        [clean_text(cell) for cell in row] + [""] * (column_count - len(row)),
        samples,
    )


def is_comment(row: Sequence[str]) -> bool:
    """Test whether a row is a comment.

    Args:
        row: The cells.

    Returns:
        Whether it starts with `#`, and is not data whose first label does.
    """
    first = row[0].lstrip()
    return first.startswith("#") and (
        first[:2] in ("#", "# ") or not any(map(is_numeric_text, row))
    )


def _has_only_year_numbers(row: Sequence[str]) -> bool:
    """Whether every number in `row` could be the heading of a year's column."""
    numbers = list(filter(is_numeric_text, row))
    if all(map(parse_year, numbers)):
        return True
    return _has_key_heading(row) and None not in map(parse_year_heading, numbers)


def _has_key_heading(row: Sequence[str]) -> bool:
    return not KEY_HEADINGS.isdisjoint(map(normalize_label, row))


def _count_cells(row: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, row)))


def _has_value(cell: str) -> bool:
    return cell.lower() not in MISSING_MARKERS and cell.lower() != GAMS_ZERO


def _score_header(row: Sequence[str], width: int) -> tuple[bool, bool, int]:
    """Score a candidate header: whether it names the year, its width, and its text cell count."""
    cell_count, has_years = (
        _count_cells(row),
        any(parse_year(cell) or is_numeric_text(cell) for cell in row),
    )
    has_year_heading = not has_years and any(normalize_label(cell) in YEAR_NAMES for cell in row)
    has_year_heading = has_year_heading or (
        sum(map(is_numeric_text, row)) > 1 and _has_key_heading(row)
    )
    spans_table = cell_count >= max(width - 1, min(width, 2) if row[0].strip() else 1)
    return (
        has_year_heading and 2 * cell_count > width,
        spans_table,
        0 if has_years else min(cell_count, width),
    )
