"""Pivoting of rows into a `LabeledArray`, with checks for duplicate and missing values."""

import math
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np
import pandas as pd

from emulators.data.ensemble import UNNAMED, Column
from emulators.data.errors import EmulithError, format_list
from emulators.tables.categorical import CategoricalColumn, describe_row, factorize_rows
from emulators.tables.labeled_array import LabeledArray, record_unit
from emulators.tables.limits import check_size
from emulators.tables.notes import BLANK_RUNS
from emulators.tables.request import ReadRequest
from emulators.tables.rows import TableRows
from emulators.tables.selection import RESERVED_COLUMNS


def pivot_rows(rows: TableRows, request: ReadRequest) -> LabeledArray | None:
    """Select rows, and pivot them.

    Args:
        rows: The rows of one source.
        request: The options of the read.

    Returns:
        The array, or None if no selected row has a value.

    Raises:
        EmulithError: As in `pivot_selected_rows`.
    """
    rows = rows.apply_selection(request)
    return pivot_selected_rows(rows, request) if len(rows) else None


def pivot_selected_rows(rows: TableRows, request: ReadRequest) -> LabeledArray | None:
    """Pivot rows into an array by [column, scenario, year].

    Args:
        rows: At least one row.
        request: The purpose of the read, and the notes to add to.

    Returns:
        The array, or None if every value is blank.

    Raises:
        EmulithError: If a row is duplicated, a label is blank, or the array would be too large.
    """
    if candidate_labels := rows.candidate_labels:
        rows = rows.promote_labels()
        ignored = [name for name in candidate_labels if name not in rows.key_columns]
        request.ignored_columns.update(
            {name: name for name in ignored if name not in request.selection.requested_values}
        )
        request.notes.add(
            "Ignored columns that are neither labels nor variables in use",
            (
                f"{name!r} in {rows.name} (first value "
                f"{candidate_labels[name].format_row(0)[:30]!r})"
                for name in ignored
                if name not in request.selection.requested_values
            ),
        )

    labels = _merge_key_spellings(rows, request)
    year, unit = labels.pop("year", None), labels.pop("unit", None)
    variable, region = labels.pop(request.series_column, None), labels.pop("region", None)
    if year is not None and len(rows.years) > 2:
        _check_label_cardinality(rows, labels)
    scenario_ids, scenario_rows = factorize_rows(labels.values(), len(rows))
    series_ids, series_rows = factorize_rows(filter(None, (variable, region)), len(rows))
    shape = (len(series_rows), len(scenario_rows), len(rows.years))
    check_size(
        len(rows.values) * math.prod(shape),
        f"{rows.name}, with {shape[1]:,} scenarios of {format_list(labels)},",
        "Select a part, or list a column in `ignore_columns`.",
    )
    flat_indices = series_ids * shape[1] + scenario_ids
    # A prediction never skips a year that the caller wrote a row for.
    is_strict = request.purpose == "prediction" and (bool(year) or rows.is_dense)
    values = _scatter_values(
        rows, flat_indices * shape[2] + year.codes if year else flat_indices, shape, is_strict
    )

    columns = _build_columns(rows, variable, region, series_rows, request)
    units: dict[str, str] = {}
    if unit:
        example_rows = factorize_rows(filter(None, (unit, variable)), len(rows))[1]
        for row in example_rows:
            record_unit(units, columns[series_ids[row]].variable, unit.format_row(row), rows.name)
    if request.purpose == "prediction":
        labels = {name: rows.key_columns[name] for name in labels}
    labels = {name: categorical.take(scenario_rows) for name, categorical in labels.items()}
    return _drop_blank_series(rows, labels, columns, values, units, request)


def _merge_key_spellings(rows: TableRows, request: ReadRequest) -> dict[str, CategoricalColumn]:
    """Return the key columns, with one code for all spellings of a value."""
    is_impacts = request.purpose == "impacts"
    if "sector" in rows.key_columns and not is_impacts:
        raise EmulithError(f"{rows.name} has a column 'sector', which only impacts may have.")
    key_columns = {
        name: categorical if name == "unit" else categorical.merge_spellings(name)
        for name, categorical in rows.key_columns.items()
    }
    for name, categorical in key_columns.items():
        may_be_blank = name == "unit" or (name == "region" and not is_impacts)
        if not may_be_blank and categorical.codes.min() < 0:
            hint = "" if name in RESERVED_COLUMNS else " Fill it, or list it in `ignore_columns`."
            raise EmulithError(
                f"{rows.locate_row(int(categorical.codes.argmin()))}: {name} is blank.{hint}"
            )
        if (
            categorical is not (raw_column := rows.key_columns[name])
            and request.purpose != "prediction"
        ):
            changed_rows = np.flatnonzero(
                (categorical.codes != raw_column.codes) & (categorical.codes >= 0)
            )
            example_rows = changed_rows[
                np.unique(raw_column.codes[changed_rows], return_index=True)[1]
            ]
            record_spellings(
                request, name, raw_column.take(example_rows), categorical.take(example_rows)
            )
    return key_columns


def record_spellings(
    request: ReadRequest,
    name: str,
    source_column: CategoricalColumn,
    canonical_column: CategoricalColumn,
) -> None:
    """Note the label values that are equal only after normalization.

    Args:
        request: The options of the read.
        name: The label.
        source_column: The values as written.
        canonical_column: The values that replace them.
    """
    pairs = dict.fromkeys(
        zip(source_column.format_rows(), canonical_column.format_rows(), strict=True)
    )
    request.notes.add(
        "Treated as spellings of one label value",
        (f"{name} {old!r} and {new!r}" for old, new in pairs if old != new),
    )


def _scatter_values(
    rows: TableRows, flat_indices: np.ndarray, shape: tuple[int, ...], is_strict: bool
) -> np.ndarray:
    """Scatter rows to `flat_indices`. If `is_strict`, blanks other than padding become inf."""
    occupied_mask = np.zeros(math.prod(shape if "year" in rows.key_columns else shape[:2]), bool)
    occupied_mask[flat_indices] = True
    if np.count_nonzero(occupied_mask) < len(rows):
        raise _make_duplicate_row_error(rows, flat_indices)
    values = np.empty((len(rows.values), *shape))
    if len(rows) < len(occupied_mask):
        values.fill(np.nan)
    is_sorted = len(rows) == len(occupied_mask) and (flat_indices[1:] > flat_indices[:-1]).all()
    for block, numbers in zip(values, rows.values.values(), strict=True):
        block.reshape(len(occupied_mask), *numbers.shape[1:])[
            slice(None) if is_sorted else flat_indices
        ] = numbers
        if is_strict and np.isnan(numbers).any():
            blank_mask = np.isnan(block)
            if "year" in rows.key_columns:
                is_invalid = occupied_mask.reshape(shape)
            else:  # An array pads its shorter runs, but not all of them.
                is_invalid = blank_mask.all(1, keepdims=True) & ~blank_mask.all(2, keepdims=True)
            block[blank_mask & is_invalid & ~blank_mask.all((1, 2), keepdims=True)] = np.inf
    return values.reshape(-1, *shape[1:])


def _build_columns(
    rows: TableRows,
    variable: CategoricalColumn | None,
    region: CategoricalColumn | None,
    example_rows: np.ndarray,
    request: ReadRequest,
) -> list[Column]:
    """Return the `Column` of each series, from one of its rows in `example_rows`."""
    regions = region.take(example_rows).format_rows() if region else [""] * len(example_rows)
    if variable:
        pairs = list(zip(variable.take(example_rows).format_rows(), regions, strict=True))
    else:
        pairs = [(name, region) for name in rows.values for region in regions]
    if request.purpose == "impacts":
        return [Column(name, region or UNNAMED) for name, region in pairs]
    canonical_names = {
        name: request.resolve_variable(name) or name for name in {name for name, _ in pairs}
    }
    return [Column(canonical_names[name], region or None) for name, region in pairs]


def _drop_blank_series(
    rows: TableRows,
    labels: Mapping[str, CategoricalColumn],
    columns: Sequence[Column],
    values: np.ndarray,
    units: Mapping[str, str],
    request: ReadRequest,
) -> LabeledArray | None:
    """Return the array of the columns and scenarios that have any value."""
    has_series = ~np.isnan(values[:, :, 0])
    has_series[~has_series] = ~np.isnan(values[~has_series]).all(axis=1)
    if not rows.is_dense:
        blank_runs = np.flatnonzero(~has_series.any(axis=0))
        request.notes.add(
            BLANK_RUNS, (f"({describe_row(labels, index)}) in {rows.name}" for index in blank_runs)
        )
    filled_columns = set(compress(columns, has_series.any(axis=1)))
    request.notes.add(
        "Left out series whose values are all blank",
        (f"{column} in {rows.name}" for column in columns if column not in filled_columns),
    )
    if not has_series.any():
        return None
    column_indices, scenario_indices = (
        np.flatnonzero(has_series.any(axis=1)),
        np.flatnonzero(has_series.any(axis=0)),
    )
    if (len(column_indices), len(scenario_indices)) != has_series.shape:
        values = values[np.ix_(column_indices, scenario_indices)]
        labels = {name: categorical.take(scenario_indices) for name, categorical in labels.items()}
        columns = [columns[index] for index in column_indices.tolist()]
    if len(set(columns)) < len(columns):
        duplicate = next(column for column in columns if columns.count(column) > 1)
        raise EmulithError(f"{rows.name} has more than one column for {duplicate}.")
    source_slice = (rows.name, np.arange(len(column_indices)), np.arange(len(scenario_indices)))
    return LabeledArray(
        labels, columns, rows.years, values, units, [source_slice], rows.has_time_axis
    )


def _check_label_cardinality(rows: TableRows, labels: Mapping[str, CategoricalColumn]) -> None:
    for name, categorical in labels.items():
        if 2 * len(categorical.categories) > len(rows) > 4 and 2 * len(
            np.unique(categorical.codes)
        ) > len(rows):
            raise EmulithError(
                f"{rows.name}: the column {name!r} counts as a scenario label, but changes from "
                "row to row. List it in `ignore_columns` (for `emulith init`, --ignore-column)."
            )


def _make_duplicate_row_error(rows: TableRows, flat_indices: np.ndarray) -> EmulithError:
    second_row = int(pd.Index(flat_indices).duplicated().argmax())
    first_row = int((flat_indices == flat_indices[second_row]).argmax())
    first_description, second_description = (
        describe_row(rows.key_columns, first_row),
        describe_row(rows.key_columns, second_row),
    )
    if first_description != second_description:
        return EmulithError(
            f"{rows.locate_row(second_row)}: duplicate row. {second_description} differs from "
            f"{first_description} only in spelling "
            "or unit. Remove one, or rename it if they are different things."
        )
    return EmulithError(
        f"{rows.locate_row(second_row)}: duplicate row for {first_description} (first at "
        f"{rows.locate_row(first_row)}). "
        + (
            "A table has one value a year, and labels that distinguish its scenarios."
            if rows.has_time_axis
            else "The table has no column 'year'. If a column holds years, map it: "
            "columns: {THEIRS: year}."
        )
    )
