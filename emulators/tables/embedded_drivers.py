"""Drivers that are columns of the impacts table."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from emulators.data.labels import parse_numeric_labels
from emulators.tables.categorical import CategoricalColumn, factorize_rows
from emulators.tables.frames import parse_frame
from emulators.tables.request import ReadRequest
from emulators.tables.rows import TableRows


def read_embedded_drivers(
    tables: Sequence[TableRows], names: Sequence[str], request: ReadRequest
) -> Iterator[TableRows]:
    """Read columns of the impacts that vary within a run as a table of drivers.

    Args:
        tables: The rows of the impact sources.
        names: The numeric key columns to read.
        request: The request for drivers, with the labels of the impacts.

    Yields:
        The distinct rows by label, year and region, unless `names` is empty.
    """
    if not names:
        return
    frames = []
    for rows in filter(len, tables):
        keys = [name for name in (*request.labels, "region", "year") if name in rows.key_columns]
        columns = {name: rows.key_columns[name] for name in (*keys, *names)}
        indices = factorize_rows(columns.values(), len(rows))[1]
        frames.append(
            pd.DataFrame(
                {name: columns[name].take(indices).format_rows() for name in keys}
                | {name: _parse_values(columns[name].take(indices)) for name in names}
            )
        )
    source = f"{tables[0].name}, read as drivers"
    frame = pd.concat(frames).drop_duplicates(ignore_index=True)
    yield parse_frame(frame, source, lambda _: source, {}, request)


def _parse_values(column: CategoricalColumn) -> np.ndarray:
    texts = np.array(column.format_rows())
    values = np.full(len(texts), np.nan)
    values[texts != ""] = parse_numeric_labels(texts[texts != ""])
    return values
