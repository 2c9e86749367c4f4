"""The numeric and categorical inputs of a driver table that has no years."""

import numpy as np
import pandas as pd

from emulators.data.labels import normalize_label_value
from emulators.tables import cells
from emulators.tables.categorical import CategoricalColumn
from emulators.tables.cells import RowLocator
from emulators.tables.column_roles import COMMENT_COLUMNS
from emulators.tables.request import ReadRequest
from emulators.tables.selection import RESERVED_COLUMNS


def extract_static_values(
    table: dict[str, pd.Series], locate_row: RowLocator, request: ReadRequest
) -> dict[str, np.ndarray]:
    """Remove the requested inputs from a table without years.

    Args:
        table: The columns by name. Labels remain in it.
        locate_row: Names a row in an error message.
        request: The labels and variables to look for.

    Returns:
        Each input as float64, [row]. A categorical input holds the codes of `encode_categories`.

    Raises:
        EmulithError: If a numeric column has a cell that is not a number.
    """
    values = {}
    for name, column in list(table.items()):
        is_label = request.is_label(name) or name.lower() in request.selection.requested_values
        is_reserved = name in RESERVED_COLUMNS and name != "value"
        if is_label or is_reserved or name.lower() in COMMENT_COLUMNS:
            continue
        is_text = cells.is_text_column(column)
        if is_text and request.purpose == "prediction" and request.variables is None:
            continue
        if (is_text and "region" in table) or not (variable := request.resolve_variable(name)):
            continue
        del table[name]
        values[name] = (
            encode_categories(variable, CategoricalColumn.from_values(column), request)
            if is_text
            else cells.parse_numeric_column(column, name, locate_row)
        )
    return values


def encode_categories(variable: str, column: CategoricalColumn, request: ReadRequest) -> np.ndarray:
    """Encode a categorical input as numbers, so that it pivots and joins like any other.

    Args:
        variable: The input's name.
        column: Its values.
        request: Its `categories[variable]` is extended with the new categories.

    Returns:
        For each row, the index into `request.categories[variable]` as float64, or NaN if blank.
    """
    categories = request.categories.setdefault(variable, [])
    code_by_key = {
        normalize_label_value(variable, text): code for code, text in enumerate(categories)
    }
    column = column.merge_spellings(variable)
    texts, codes = column.format_categories(), np.full(len(column.categories) + 1, np.nan)
    for index in np.unique(column.codes[column.codes >= 0]).tolist():
        key = normalize_label_value(variable, texts[index])
        if key not in code_by_key:
            code_by_key[key] = len(categories)
            categories.append(texts[index])
        codes[index] = code_by_key[key]
    return codes[column.codes]
