"""The CSV dialect of every output: UTF-8, commas, LF, minimal quoting and escaped formulas."""

import gzip
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import BufferedIOBase
from itertools import groupby
from pathlib import Path

import numpy as np
import orjson
import pandas as pd

from emulators.tables.formulas import escape_formula

BATCH_ROW_COUNT = 20_000
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write a table without its index.

    Args:
        frame: The table.
        path: The file, which is compressed if it ends in .gz.
    """
    with open_csv(path) as file:
        file.write(format_row(frame.columns) + b"\n")
        for start in range(0, len(frame), BATCH_ROW_COUNT):
            batch = frame.iloc[start : start + BATCH_ROW_COUNT]
            columns = format_columns([column for _, column in batch.items()])
            rows: Iterable[bytes] = map(b",".join, zip(*columns, strict=True))
            if frame.shape[1] == 1:  # Readers skip blank lines.
                rows = (row or b'""' for row in rows)
            file.write(b"\n".join(rows) + b"\n")


@contextmanager
def open_csv(path: Path) -> Iterator[BufferedIOBase]:
    """Open a file for writing bytes.

    Args:
        path: The file, which is compressed if it ends in .gz.

    Yields:
        The open file.
    """
    with path.open("wb") as file:
        if path.suffix.lower() == ".gz":
            # Without a name and a time in the header, equal tables give equal files.
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as compressed:
                yield compressed
        else:
            yield file


def format_row(values: Iterable[object]) -> bytes:
    """Format one row.

    Args:
        values: The cells.

    Returns:
        The comma-separated text, without a line ending.
    """
    return b",".join(map(_format_cell, values))


def format_columns(columns: Sequence[pd.Series | np.ndarray]) -> list[list[bytes]]:
    """Format columns as CSV text.

    Args:
        columns: The columns.

    Returns:
        Lists with one item for each row, which give the rows' text when joined by commas.
    """
    formatted = []
    for dtype, group in groupby(columns, key=lambda column: column.dtype):
        if isinstance(dtype, np.dtype) and dtype.kind in "fiu":
            formatted.append(_format_numbers(np.column_stack(list(group))))
        else:
            formatted.extend(map(_format_labels, group))
    return formatted


def _format_numbers(block: np.ndarray) -> list[bytes]:
    """Format each row of `block` with the shortest digits that read back exactly."""
    # orjson formats floats over ten times faster than repr. It writes NaN and infinity as null.
    text = orjson.dumps(np.ascontiguousarray(block), option=orjson.OPT_SERIALIZE_NUMPY)
    if np.isfinite(block).all():
        return text[2:-2].split(b"],[")
    rows = text[2:-2].replace(b"null", b"").split(b"],[")
    for row_index, column_index in np.argwhere(np.isinf(block)):
        cells = rows[row_index].split(b",")
        cells[column_index] = b"inf" if block[row_index, column_index] > 0 else b"-inf"
        rows[row_index] = b",".join(cells)
    return rows


def _format_labels(column: pd.Series | np.ndarray) -> list[bytes]:
    """Format each distinct value of `column` once."""
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        return [*map(_format_cell, column)]  # Factorizing would merge 1, 1.0 and True.
    codes, values = pd.factorize(column)
    return np.array([*map(_format_cell, values), b""], object)[codes].tolist()


def _format_cell(value: object) -> bytes:
    if not isinstance(value, str) and pd.isna(value) is True:
        return b""
    if isinstance(value, float | np.floating):
        return _format_numbers(np.array([[value]]))[0]
    text = escape_formula(str(value))
    return ('"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text).encode()
