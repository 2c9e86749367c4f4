"""The columns `lat`, `lon` and `month` of impacts, combined into one generated region."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from emulators.data.errors import EmulithError
from emulators.tables.categorical import CategoricalColumn, factorize_rows
from emulators.tables.cells import RowLocator, parse_number
from emulators.tables.rows import TableRows

COORDINATE_BOUNDS = {"lat": (-90, 90), "lon": (-360, 360), "month": (1, 12)}
MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ISO_MONTH = re.compile(r"\d{4}[-/](\d\d?)(?:[-/].*)?")


def combine_target_dimensions(
    rows: TableRows, dimensions: Sequence[str]
) -> tuple[TableRows, pd.DataFrame]:
    """Replace `dimensions` and any `region` with a generated region, such as `USA month=7`.

    Args:
        rows: Impacts that have all of `dimensions` among their key columns.
        dimensions: A subset of `TARGET_DIMENSIONS`, in that order.

    Returns:
        The rows, and a table of the coordinates indexed by generated region.

    Raises:
        EmulithError: If a coordinate is blank, not a number or out of range.
    """
    key_columns = dict(rows.key_columns)
    columns = {}
    if "region" in key_columns:
        columns["region"] = key_columns["region"].merge_spellings("region")
        if columns["region"].codes.min() < 0:
            row = int(columns["region"].codes.argmin())
            raise EmulithError(f"{rows.locate_row(row)}: region is blank.")
    for name in dimensions:
        columns[name] = _parse_coordinate(name, key_columns.pop(name), rows.locate_row)
    codes, example_rows = factorize_rows(columns.values(), len(rows))
    coordinates, name_parts = {}, []
    for name, column in columns.items():
        example_codes = column.codes[example_rows]
        if name == "region":
            values = texts = np.array(column.format_categories(), object)
        else:
            values = column.categories.to_numpy()
            texts = np.array([f"{name}={value:.7g}" for value in values.tolist()], object)
        coordinates[name] = values[example_codes]
        name_parts.append(texts[example_codes])
    names = pd.Index([*map(" ".join, zip(*name_parts, strict=True))], dtype=object)
    key_columns["region"] = CategoricalColumn(codes, names)
    return replace(rows, key_columns=key_columns), pd.DataFrame(coordinates, names)


def _parse_coordinate(
    name: str, column: CategoricalColumn, locate_row: RowLocator
) -> CategoricalColumn:
    """Return `column` with numeric categories: integers for `month`, and else floats."""
    numbers = np.array([_parse_cell(name, cell) for cell in column.categories.tolist()], float)
    lower, upper = COORDINATE_BOUNDS[name]
    is_valid = (numbers >= lower) & (numbers <= upper)
    if name == "month":
        is_valid &= numbers % 1 == 0
    if not (valid_rows := column.map_categories(is_valid.tolist(), False)).all():
        row = int(valid_rows.argmin())
        raise EmulithError(
            f"{locate_row(row)}: {name} is {column.format_row(row)!r}; expected a number from "
            f"{lower} to {upper}. If it is not a coordinate, rename the column with `columns`."
        )
    # Adding zero turns -0.0 into 0.0.
    values, codes = np.unique(np.where(is_valid, numbers, lower) + 0.0, return_inverse=True)
    return CategoricalColumn(
        codes[column.codes], pd.Index(values.astype(np.int64) if name == "month" else values)
    )


def _parse_cell(name: str, cell: object) -> float | None:
    text = str(cell).strip().lower()
    if name == "month" and text[:3] in MONTH_NAMES and text.isalpha():
        return MONTH_NAMES.index(text[:3]) + 1
    return parse_number(text.replace(",", "."))


def extract_months(dates: CategoricalColumn) -> CategoricalColumn | None:
    """Extract the month of each date.

    Args:
        dates: Date objects, or text that starts with the year and month.

    Returns:
        The months from 1 to 12, or None if some value is not such a date.
    """
    months = []
    for cell in dates.categories.tolist():
        if hasattr(cell, "month"):
            months.append(int(cell.month))
        elif match := _ISO_MONTH.fullmatch(str(cell).strip()):
            months.append(int(match[1]))
        else:
            return None
    return CategoricalColumn.from_values(np.array(months)).take(dates.codes)


def sort_by_coordinates(
    sectors: Sequence[str], coordinates: Mapping[str, np.ndarray]
) -> np.ndarray:
    """Sort targets by sector, and then by each coordinate in numeric order.

    Args:
        sectors: The sector of each target.
        coordinates: The coordinates of each target, the most significant first.

    Returns:
        The indices that sort the targets.
    """
    keys = [np.array(sectors, object), *coordinates.values()]
    return np.lexsort([pd.factorize(key, sort=True)[0] for key in reversed(keys)])
