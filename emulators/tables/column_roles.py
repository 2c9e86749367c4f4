"""Classification of the columns that hold no values: labels, row numbers and descriptions."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from emulators.tables import cells
from emulators.tables.categorical import factorize_rows
from emulators.tables.request import ReadRequest
from emulators.tables.rows import TableRows
from emulators.tables.selection import RESERVED_COLUMNS

# The names that pandas, R, Stata and databases give to a column of row numbers.
_ROW_NUMBER_HEADING = re.compile(
    r"X(\.\d+)?|V1|\.\.\.\d+|_n"
    r"|(?i:unnamed: \d+(\.\d+)?|level_0|column1|index|id|obs|row[ _.]?(id|names?|number|no)?)"
)
# A shorter sequence 1, 2, 3, ... under any other heading may well be data.
MIN_ROW_NUMBER_COUNT = 6
# Columns that may differ between the variables of one scenario.
PROVENANCE_COLUMNS = ("model", "component", "source", "description")
COMMENT_COLUMNS = ("notes", "note", "comment", "comments", "remark", "remarks")


def demote_descriptions(rows: TableRows, request: ReadRequest) -> TableRows:
    """Demote undeclared text columns that have blanks, or that describe the variable.

    In the SSP database, for example, `model` differs between GDP and population.

    Args:
        rows: The drivers of a prediction.
        request: The options of the read.

    Returns:
        The rows, with those columns among the candidate labels.
    """
    descriptions = {}
    for name, categorical in rows.key_columns.items():
        if (
            name in RESERVED_COLUMNS
            or request.is_label(name)
            or request.is_requested(name)
            or not len(rows)
        ):
            continue
        is_constant = categorical.codes.min() == categorical.codes.max()
        if categorical.codes.min() < 0:
            descriptions[name] = categorical
        elif name in PROVENANCE_COLUMNS and not is_constant and "variable" in rows.key_columns:
            variable = rows.key_columns["variable"]
            pair_count = len(factorize_rows([variable, categorical], len(rows))[1])
            if pair_count == len(pd.unique(variable.codes)):
                descriptions[name] = categorical
    key_columns = {
        name: categorical
        for name, categorical in rows.key_columns.items()
        if name not in descriptions
    }
    return replace(
        rows, key_columns=key_columns, candidate_labels={**rows.candidate_labels, **descriptions}
    )


def is_row_number_column(name: str, table: Mapping[str, pd.Series], request: ReadRequest) -> bool:
    """Test whether a column only numbers the rows.

    Args:
        name: The column to test.
        table: The columns by name.
        request: The options of the read.

    Returns:
        Whether it does, and `request` does not name it.
    """
    if name in RESERVED_COLUMNS or request.is_label(name) or name in (request.variables or ()):
        return False
    column = table[name]
    if _ROW_NUMBER_HEADING.fullmatch(name):
        numbers = pd.to_numeric(column.astype(object), errors="coerce")
        is_unnamed = name.lower().startswith("unnamed")
        return bool((numbers % 1 == 0).all()) and (is_unnamed or numbers.is_unique)
    if "year" not in table or len(column) < MIN_ROW_NUMBER_COUNT:
        return False
    start, end = str(column.iloc[0]), str(column.iloc[-1])
    if start not in ("0", "1") or end != str(int(start) + len(column) - 1):
        return False
    # A count that runs on from one run's last year to the next run's first is no driver.
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    return bool((np.diff(numbers) == 1).all()) and 1 < table["year"].nunique() < len(column)


def is_candidate_label(name: str, column: pd.Series, request: ReadRequest) -> bool:
    """Test whether a column is a label only if rows are duplicates without it.

    Args:
        name: The lower-case heading.
        column: The cells.
        request: The options of the read.

    Returns:
        False if the column is always a key column.
    """
    if name in COMMENT_COLUMNS:
        return not request.is_label(name)
    if request.purpose == "impacts" or name in RESERVED_COLUMNS or request.is_label(name):
        return False
    if request.purpose == "training":
        return True
    return not request.is_requested(name) and cells.is_numeric_column(column)
