"""Delimited text, plain or gzipped."""

import csv
import gzip
import io
import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import pandas as pd
from charset_normalizer import from_bytes
from pandas.errors import DtypeWarning, ParserError

from emulators.data.errors import EmulithError
from emulators.tables.cells import MISSING_MARKERS, RowLocator
from emulators.tables.formats.header import MAX_HEADER_SEARCH_ROWS, Header, find_header
from emulators.tables.formats.sheet import TextColumnPredicate, clean_sheet
from emulators.tables.formulas import unescape_formula
from emulators.tables.limits import MAX_FILE_BYTES, MAX_VALUE_COUNT, check_size
from emulators.tables.notes import NOTES_ATTRIBUTE
from emulators.tables.number_parsing import find_decimal_marks, infer_decimal_mark, is_numeric_text

SEPARATORS = ",;\t| "
# What Excel writes: "CSV UTF-8", "Unicode Text" and plain "CSV", in order of precedence.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_MISSING = sorted({"NaN", *MISSING_MARKERS, *map(str.upper, MISSING_MARKERS)})


def load_text(path: Path, is_text: TextColumnPredicate) -> tuple[pd.DataFrame, RowLocator]:
    """Load a delimited text file, which may be gzipped.

    Args:
        path: The file.
        is_text: Returns whether the column under a heading stays text.

    Returns:
        The table, and a function that names one of its rows.

    Raises:
        EmulithError: If the file has no header, is ambiguous, or is too large.
    """
    file = _open_text(path)
    lines = list(islice(file, MAX_HEADER_SEARCH_ROWS))
    separator, header = _detect_dialect(lines, path)
    header = _align_row_names(header, lines, separator)
    header = header._replace(headings=[*map(unescape_formula, header.headings)])
    numeric_indices = [
        index for index in header.find_numeric_columns() if not is_text(header.headings[index])
    ]
    # Categories are the fastest, but pandas turns them into numbers if all look like one (007).
    dtypes = {
        index: "str" if all(map(is_numeric_text, cells)) else "category"
        for index, cells in enumerate(header.samples)
        if index not in numeric_indices and (cells or is_text(header.headings[index]))
    }
    marks = find_decimal_marks(
        chain.from_iterable(header.samples[index] for index in numeric_indices)
    )
    has_commas = any("," in cell for index in numeric_indices for cell in header.samples[index])
    # pandas reads 1.193 as a decimal. That is safe only if the sample settles the decimal mark.
    is_plain_csv = separator == "," and not has_commas
    is_mark_known = is_plain_csv or (len(marks) == 1 and marks != {separator})
    if not is_mark_known:
        dtypes |= {index: "str" for index, name in enumerate(header.headings) if not is_text(name)}

    mark = "," if is_mark_known and marks == {","} else "."
    missing_markers = [
        _MISSING if index in numeric_indices else [""] for index in range(len(header.headings))
    ]
    cells = _parse_cells(file, path, separator, mark, header.row + 1, dtypes, missing_markers)
    check_size(cells.size, str(path))
    _unescape_cells(cells)
    default_mark = None if separator in ",;" or has_commas else "."
    decimal = mark if is_mark_known else infer_decimal_mark(cells[numeric_indices], default_mark)
    frame, locate_row = clean_sheet(cells, header, is_text, decimal, f"{path}, line")
    if file.encoding == "cp1252":
        frame.attrs.setdefault(NOTES_ATTRIBUTE, []).append(("Read as Windows-1252 text", str(path)))
    return frame, locate_row


def _unescape_cells(cells: pd.DataFrame) -> None:
    """Undo formula escaping in the text columns of `cells`, in place."""
    for index, column in cells.items():
        if column.dtype.kind != "O":
            continue
        texts = (cell for cell in column.unique().tolist() if isinstance(cell, str))
        if unescaped := {text: unescape_formula(text) for text in texts if text.startswith("'")}:
            cells[index] = column.astype(object).replace(unescaped)


def _open_text(path: Path) -> io.TextIOWrapper:
    content = _decompress(path) if path.suffix.lower() == ".gz" else path.read_bytes()
    # Tables are mostly punctuation and digits, which the default `threshold` rejects as noise.
    matches = from_bytes(
        content, cp_isolation=ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
    )
    if not matches:
        raise EmulithError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8.")
    encoding = min((match.encoding for match in matches), key=ENCODINGS.index)
    return io.TextIOWrapper(io.BytesIO(content), encoding.replace("utf_8", "utf_8_sig"))


def _decompress(path: Path) -> bytes:
    content = io.BytesIO()
    with gzip.open(path) as file:
        while content.write(file.read(2**24)):
            if content.tell() > MAX_FILE_BYTES:
                raise EmulithError(
                    f"{path} decompresses to more than the limit of {MAX_FILE_BYTES / 1e9:g} GB. "
                    "Split it, and use a part."
                )
    return content.getvalue()


def _align_row_names(header: Header, lines: list[str], separator: str) -> Header:
    """Shift the headings right if, as in R's `write.table`, the row names have no heading cell."""
    if header.headings[-1] or not header.headings[0] or not header.samples[-1]:
        return header
    headings, *rows = islice(_parse_records(lines, separator), header.row, None)
    rows = [row for row in rows if row]
    if any(len(row) != len(headings) + 1 for row in rows):
        return header
    has_row_numbers = all(row[0] == str(number) for number, row in enumerate(rows, 1))
    if has_row_numbers or re.match(r'"\d+"', lines[header.row + 1]):
        return header._replace(headings=["", *header.headings[:-1]])
    return header


def _parse_records(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    lines = map(str.strip, lines) if separator == " " else lines
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _parse_cells(
    file: TextIO,
    path: Path,
    separator: str,
    decimal: str,
    skipped_row_count: int,
    dtypes: dict[int, str],
    missing_markers: list[list[str]],
) -> pd.DataFrame:
    """Parse the rows after the first `skipped_row_count`."""
    file.seek(0)
    with warnings.catch_warnings(action="ignore", category=DtypeWarning):
        # pandas' own `skiprows` loses a row where lines end in CR.
        list(islice(_parse_records(file, separator), skipped_row_count))
        try:
            return pd.read_csv(
                file,
                sep=r"\s+" if separator == " " else separator,
                header=None,
                names=range(len(missing_markers)),
                nrows=MAX_VALUE_COUNT // len(missing_markers) + 1,
                skip_blank_lines=False,
                skipinitialspace=True,
                decimal=decimal,
                dtype=dtypes,
                keep_default_na=False,
                na_values=dict(enumerate(missing_markers)),
            )
        except ParserError as error:
            raise _make_malformed_error(path, skipped_row_count, error) from None


def _detect_dialect(lines: list[str], path: Path) -> tuple[str, Header]:
    """Return the separator that splits `lines` into the most numbers, and the header."""
    last_lines = "".join(
        line for line in lines[-MAX_HEADER_SEARCH_ROWS // 2 :] if not line.startswith("#")
    )
    dialects = []
    for separator in [mark for mark in SEPARATORS if mark in last_lines] or [","]:
        if header := find_header(list(_parse_records(lines, separator))):
            dialects.append((separator, header))
    if not dialects:
        reason = "has no header row above its values" if "".join(lines).strip() else "is empty"
        raise EmulithError(f"{path} {reason}. A table starts with a row of column names.")

    def score_dialect(dialect: tuple[str, Header]) -> tuple[bool, int]:
        _, headings, samples = dialect[1]
        named_samples = (cells for name, cells in zip(headings, samples, strict=True) if name)
        return sum(map(bool, headings)) > 1, sum(
            map(is_numeric_text, chain.from_iterable(named_samples))
        )

    return max(dialects, key=score_dialect) if len(dialects) > 1 else dialects[0]


def _make_malformed_error(path: Path, skipped_row_count: int, error: Exception) -> EmulithError:
    if match := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", str(error)):
        expected, line, actual = match.groups()
        return EmulithError(
            f"{path}, line {int(line) + skipped_row_count} has {actual} cells where the table has "
            f"{expected}. "
            "Put quotes around cells that contain the separator, and keep one table in a file."
        )
    return EmulithError(f"{path} is not one well-formed table: {str(error).strip()}")
