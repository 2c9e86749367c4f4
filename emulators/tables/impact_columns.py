"""Classification of the impacts' further columns by what determines their values."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from emulators.data.errors import EmulithError
from emulators.data.grids import TARGET_DIMENSIONS
from emulators.data.labels import parse_numeric_labels
from emulators.tables.categorical import CategoricalColumn, concatenate_columns, factorize_rows
from emulators.tables.rows import TableRows
from emulators.tables.selection import RESERVED_COLUMNS

# Headings under which integers identify runs and measure nothing.
_IDENTIFIER_HEADING = re.compile(
    r"(?:.*[ _.])?(?:id|no|nr|index|idx|seed)"
    r"|(?:.*[ _.])?(?:run|member|sample|config(?:uration)?|reali[sz]ation|ens(?:emble)?|batch|draw"
    r"|rep(?:licate|etition)?|trial|iter(?:ation)?|sim(?:ulation)?|exp(?:eriment)?|case|scenario"
    r"|model|gcm|ssp|version|variant|number|job|fold)(?:[ _.]?(?:id|num|number))?"
)
# This many consecutive integers, from 0 or 1, are a numbering under any heading.
MIN_NUMBERING_LENGTH = 20


class ColumnClasses(NamedTuple):
    """The key columns of the impacts that do not belong to a run.

    Attributes:
        target_dimensions: Those of `lat`, `lon` and `month` that distinguish targets.
        target_attributes: The columns that the target determines.
        row_attributes: The numeric columns that vary within a run, such as a standard error.
    """

    target_dimensions: list[str]
    target_attributes: list[str]
    row_attributes: list[str]


def classify_impact_columns(tables: Sequence[TableRows], labels: Collection[str]) -> ColumnClasses:
    """Find the key columns that are neither labels nor run attributes.

    Args:
        tables: The rows of all impact sources.
        labels: Columns that stay with the run even if the target determines them.

    Returns:
        The columns of each class.

    Raises:
        EmulithError: If only some sources have a target dimension.
    """
    for name in TARGET_DIMENSIONS:
        sources = {name in rows.key_columns: rows.name for rows in tables}
        if len(sources) > 1:
            raise EmulithError(
                f"Impacts need the same target dimensions: {sources[True]} has {name}, but "
                f"{sources[False]} does not."
            )
    names = [
        name
        for name in tables[0].key_columns
        if name not in ("year", "unit") and all(name in rows.key_columns for rows in tables)
    ]
    columns, row_count = _concatenate_distinct_rows(tables, names)

    def factorize(names: Collection[str]) -> np.ndarray:
        return factorize_rows([columns[name] for name in names if name in columns], row_count)[0]

    target_ids = factorize(["sector", "region"])
    dimensions: list[str] = []
    for group in (("lat", "lon"), ("month",)):
        present = [name for name in group if name in columns]
        if not all(is_determined(columns[name], target_ids) for name in present):
            dimensions += present
    if dimensions:
        target_ids = factorize(["sector", "region", *dimensions])
    further_names = [name for name in names if name not in (*RESERVED_COLUMNS, *dimensions)]
    target_attributes = [
        name
        for name in further_names
        if name not in labels
        and (name in TARGET_DIMENSIONS or np.ptp(columns[name].codes) > 0)
        and is_determined(columns[name], target_ids)
    ]

    run_names = [name for name in further_names if name not in target_attributes]
    parameters = [name for name in run_names if is_parameter(name, columns[name])]
    name_ids = factorize([name for name in run_names if name not in parameters])
    parameters = [name for name in parameters if not is_determined(columns[name], name_ids)]
    # Several measured columns determine each other, so find all redundant ones before testing any.
    redundant: list[str] = []
    for name in sorted(parameters, key=lambda name: -len(columns[name].categories)):
        if _are_rows_unique(tables, [other for other in names if other not in (name, *redundant)]):
            redundant.append(name)
    run_ids = factorize([name for name in run_names if name not in redundant])
    row_attributes = [name for name in redundant if not is_determined(columns[name], run_ids)]
    return ColumnClasses(dimensions, target_attributes, row_attributes)


def _concatenate_distinct_rows(
    tables: Sequence[TableRows], names: Sequence[str]
) -> tuple[dict[str, CategoricalColumn], int]:
    """Concatenate the columns `names`, omitting each row that repeats the previous one."""
    row_indices = []
    for rows in tables:
        is_new = np.zeros(len(rows), bool)
        is_new[0] = True
        for name in names:
            codes = rows.key_columns[name].codes
            is_new[1:] |= codes[1:] != codes[:-1]
        row_indices.append(np.flatnonzero(is_new))
    columns = {
        name: concatenate_columns(
            name,
            [
                rows.key_columns[name].take(indices)
                for rows, indices in zip(tables, row_indices, strict=True)
            ],
        )
        for name in names
    }
    return columns, sum(map(len, row_indices))


def _are_rows_unique(tables: Sequence[TableRows], names: Sequence[str]) -> bool:
    """Return whether the columns `names` and any `year` identify the rows of all `tables`."""
    if all("year" in rows.key_columns for rows in tables):
        names = [*names, "year"]
    columns, row_count = _concatenate_distinct_rows(tables, names)
    is_complete = row_count == sum(map(len, tables))
    return is_complete and len(factorize_rows(columns.values(), row_count)[1]) == row_count


def is_determined(column: CategoricalColumn, group_ids: np.ndarray) -> bool:
    """Test whether a column has a single value within each group.

    Args:
        column: The values.
        group_ids: A non-negative group index for each row.

    Returns:
        True if the group determines the value.
    """
    group_codes = np.empty(group_ids.max() + 1, column.codes.dtype)
    group_codes[group_ids] = column.codes
    return bool((group_codes[group_ids] == column.codes).all())


def is_parameter(name: str, column: CategoricalColumn) -> bool:
    """Test whether a column holds a numeric quantity, as opposed to names or run numbers.

    Args:
        name: The lower-case heading.
        column: The values.

    Returns:
        True if all values are numbers, unless they are integers that number the runs.
    """
    used_codes = np.flatnonzero(np.bincount(column.codes + 1)[1:])
    texts = CategoricalColumn(used_codes, column.categories).format_rows()
    numbers = parse_numeric_labels(texts)
    if numbers is None or not len(numbers):
        return False
    if (numbers % 1).any():
        return True
    is_numbering = numbers.min() in (0, 1) and np.ptp(numbers) + 1 == len(numbers)
    return not (
        _IDENTIFIER_HEADING.fullmatch(name)
        or (is_numbering and len(numbers) >= MIN_NUMBERING_LENGTH)
    )


def find_run_attributes(
    columns: Mapping[str, CategoricalColumn], run_count: int, join_labels: Collection[str]
) -> list[str]:
    """Find the columns that the other columns determine.

    Where two columns determine each other, the label is preferably no parameter, then one that
    drivers join on, then the one with more values, and then the leftmost.

    Args:
        columns: The columns that belong to a run, with one row for each run, in source order.
        run_count: The number of runs.
        join_labels: The columns on which drivers join.

    Returns:
        The run attributes. The remaining columns, the labels, identify the runs.
    """
    labels = dict(columns)
    ranks = {
        name: (
            not is_parameter(name, column),
            name in join_labels,
            len(np.unique(column.codes)),
            -index,
        )
        for index, (name, column) in enumerate(columns.items())
    }
    for name in sorted(columns, key=ranks.__getitem__):
        other_labels = {other: column for other, column in labels.items() if other != name}
        if len(factorize_rows(other_labels.values(), run_count)[1]) == run_count:
            labels = other_labels
    return [name for name in columns if name not in labels]
