"""Parsing of a long, wide or static table into `TableRows`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from emulators.data.errors import EmulithError
from emulators.data.labels import parse_year_heading
from emulators.tables import cells
from emulators.tables.categorical import CategoricalColumn, describe_row, factorize_rows
from emulators.tables.cells import RowLocator
from emulators.tables.column_roles import (
    PROVENANCE_COLUMNS,
    demote_descriptions,
    is_candidate_label,
    is_row_number_column,
)
from emulators.tables.layouts import reshape_table
from emulators.tables.notes import NOTES_ATTRIBUTE, RUNS_WITHOUT_VARIABLES
from emulators.tables.request import GAMS_VALUE_HEADING, PLACEHOLDER_VARIABLE, ReadRequest
from emulators.tables.rows import TableRows
from emulators.tables.selection import RESERVED_COLUMNS
from emulators.tables.static_columns import extract_static_values
from emulators.tables.target_dimensions import extract_months
from emulators.tables.value_columns import (
    check_unique_names,
    extract_long_values,
    extract_wide_values,
    infer_variable_name,
)


def parse_frame(
    frame: pd.DataFrame,
    source: str,
    locate_row: RowLocator,
    path_labels: Mapping[str, str],
    request: ReadRequest,
) -> TableRows:
    """Split a table's columns into labels, years and values.

    Args:
        frame: The table.
        source: The source's name, for messages.
        locate_row: Names a row in an error message.
        path_labels: The labels in the file's path.
        request: The options of the read.

    Returns:
        The rows of the requested variables.

    Raises:
        EmulithError: If the table is empty, lacks a required column, or has an invalid cell.
    """
    if frame.empty:
        raise EmulithError(f"{source} has no rows.")
    for topic, item in frame.attrs.get(NOTES_ATTRIBUTE, ()):
        request.notes.add(topic, [item])
    if request.ignore:
        frame = frame.loc[:, [not request.is_ignored(heading) for heading in frame.columns]]
    names = request.map_headings(frame.columns)
    check_unique_names(names, source)
    table = {name: column for name, (_, column) in zip(names, frame.items(), strict=True)}
    if "year" in path_labels:
        table.setdefault("year", pd.Series(path_labels["year"], frame.index))

    row_number_columns = {
        name: table.pop(name) for name in list(table) if is_row_number_column(name, table, request)
    }
    row_count = len(frame)
    table, locate_row = reshape_table(table, source, locate_row, request)
    if len(first_column := next(iter(table.values()), frame)) > row_count:
        row_count, row_number_columns = len(first_column), {}

    is_impacts = request.purpose == "impacts"
    if is_impacts and "sector" not in table and "variable" in table:
        table["sector"] = table.pop("variable")
    has_series_names = is_impacts or "variable" in table or "variable" in path_labels

    key_columns = {}
    months = None
    has_time_axis = "year" in table or any(parse_year_heading(name) is not None for name in table)
    if "year" in table:
        dates = CategoricalColumn.from_values(table.pop("year"))
        key_columns["year"] = cells.parse_year_column(dates, locate_row)
        years = key_columns["year"].categories.to_numpy()
        if is_impacts and len(dates.categories) > len(years):
            months = extract_months(dates)
        values = {}
        if has_series_names or not request.is_year_only:
            values = extract_long_values(table, source, locate_row, has_series_names, request)
    elif not has_time_axis:
        years, values = np.zeros(1, np.int64), {}
        if has_series_names:
            values = extract_long_values(table, source, locate_row, True, request)
        elif not request.is_year_only:
            values = extract_static_values(table, locate_row, request)
    else:
        years, wide_values = extract_wide_values(table, source, locate_row)
        if not has_series_names:
            path_labels = {
                **path_labels,
                "variable": infer_variable_name(source, path_labels, table, request),
            }
        values = {"value": wide_values}
    if not values and (request.purpose == "prediction" or (request.is_year_only and has_time_axis)):
        values = {PLACEHOLDER_VARIABLE: np.zeros(row_count)}
    if not has_time_axis:
        values = {name: column[:, None] for name, column in values.items()}

    candidate_labels = {
        name.lower(): CategoricalColumn.from_values(column)
        for name, column in row_number_columns.items()
    }
    numeric_candidate_count = 0
    for name, column in table.items():
        label = name.lower()
        if label in key_columns or label in candidate_labels:
            check_unique_names([label, label], source)
        categorical = CategoricalColumn.from_values(column)
        if is_candidate_label(label, column, request):
            candidate_labels[label] = categorical
            numeric_candidate_count += cells.is_numeric_column(column)
        elif len(categorical.categories):
            key_columns[label] = categorical
        else:
            request.notes.add("Ignored blank columns", [f"{name!r} in {source}"])
    for name, value in path_labels.items():
        key_columns.setdefault(name, CategoricalColumn.from_constant(value, row_count))
    if months and len(factorize_rows(key_columns.values(), row_count)[1]) < row_count:
        key_columns.setdefault("month", months)
    # One column of units is ambiguous beside several columns of values, requested or not.
    if "unit" in key_columns and not has_series_names and len(values) + numeric_candidate_count > 1:
        key_columns.pop("unit", None)
        request.notes.add("Ignored a unit column beside several columns of values", [source])
    all_rows = TableRows(
        source,
        locate_row,
        key_columns,
        years,
        values,
        candidate_labels,
        is_dense=False,
        has_time_axis=has_time_axis,
        omits_zeros=GAMS_VALUE_HEADING in frame.columns,
    )
    rows = _drop_spinup(all_rows.select_variables(request), request)
    if request.purpose == "prediction":
        _record_runs_without_variables(all_rows, rows, request)
        rows = _number_unlabelled_rows(demote_descriptions(rows, request))
    if "year" in key_columns or not has_time_axis:
        return rows
    year_mask = ~np.isnan(rows.values["value"]).all(axis=0)
    return replace(
        rows, years=years[year_mask], values={"value": rows.values["value"][:, year_mask]}
    )


def _number_unlabelled_rows(rows: TableRows) -> TableRows:
    """Add the label `row` to a static table that has several rows and no label."""
    if rows.has_time_axis or rows.key_columns or len(rows) < 2:
        return rows
    labels = rows.promote_labels().key_columns
    if len(factorize_rows(labels.values(), len(rows))[1]) == len(rows):
        return rows
    row_numbers = CategoricalColumn.from_values(np.arange(1, len(rows) + 1))
    return replace(rows, key_columns={"row": row_numbers})


def _record_runs_without_variables(
    all_rows: TableRows, used_rows: TableRows, request: ReadRequest
) -> None:
    """Record the scenarios of `all_rows` that have no row in `used_rows`."""
    if len(used_rows) in (0, len(all_rows)):
        return
    labels = {
        name: CategoricalColumn(
            np.concatenate([used_rows.key_columns[name].codes, categorical.codes]),
            categorical.categories,
        )
        for name, categorical in all_rows.key_columns.items()
        if name not in (*RESERVED_COLUMNS, *PROVENANCE_COLUMNS) and categorical.codes.min() >= 0
    }
    run_ids, example_rows = factorize_rows(labels.values(), len(used_rows) + len(all_rows))
    unused_examples = example_rows[run_ids[: len(used_rows)].max() + 1 :]
    request.notes.add(
        RUNS_WITHOUT_VARIABLES,
        (f"({describe_row(labels, row)}) in {all_rows.name}" for row in unused_examples),
    )


def _drop_spinup(rows: TableRows, request: ReadRequest) -> TableRows:
    """Remove the rows that Hector flags with `spinup` = 1, whose `year` counts iterations."""
    if (flag := rows.candidate_labels.get("spinup")) is None or "variable" not in rows.key_columns:
        return rows
    is_spinup = flag.map_categories([text == "1" for text in flag.format_categories()], False)
    if not is_spinup.any() or is_spinup.all():
        return rows
    request.notes.add("Left out spin-up rows", [rows.name])
    rows = rows.filter_rows(~is_spinup)
    if (year := rows.key_columns.get("year")) is None:
        return rows
    used_codes, codes = np.unique(year.codes, return_inverse=True)
    year = CategoricalColumn(codes, year.categories[used_codes])
    return replace(
        rows, key_columns={**rows.key_columns, "year": year}, years=rows.years[used_codes]
    )
