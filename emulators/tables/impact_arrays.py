"""The impacts of all sources as one sorted array."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from emulators.data.ensemble import UNNAMED, Target
from emulators.data.errors import EmulithError, format_list
from emulators.tables.categorical import CategoricalColumn, describe_row
from emulators.tables.history import prepend_history
from emulators.tables.impact_columns import ColumnClasses, classify_impact_columns
from emulators.tables.labeled_array import LabeledArray, merge_arrays
from emulators.tables.pivot import pivot_selected_rows
from emulators.tables.request import ReadRequest
from emulators.tables.rows import TableRows
from emulators.tables.target_dimensions import combine_target_dimensions, sort_by_coordinates


@dataclass(frozen=True, eq=False)
class Impacts:
    """The selected impacts, sorted by target and scenario.

    Attributes:
        source_name: The files, for messages.
        targets: The targets that have any value.
        labels: The labels and run attributes, with one row for each scenario.
        label_order: Their names in the order of the source's columns.
        years: The years that have any value; `[0]` without a time axis.
        values: float64, [target, scenario, year], NaN where there is no value.
        units: The unit of each sector that has one.
        has_time_axis: Whether the sources have years.
        target_coordinates: As in `Ensemble`.
        column_classes: The key columns that are not in `labels`.
    """

    source_name: str
    targets: tuple[Target, ...]
    labels: Mapping[str, CategoricalColumn]
    label_order: tuple[str, ...]
    years: np.ndarray
    values: np.ndarray
    units: Mapping[str, str]
    has_time_axis: bool
    target_coordinates: Mapping[str, np.ndarray]
    column_classes: ColumnClasses


def build_impacts(
    tables: Sequence[TableRows], request: ReadRequest, labels: Collection[str] = ()
) -> Impacts:
    """Select, pivot and merge the rows of the impact sources.

    Args:
        tables: The rows of each source.
        request: The selection, and the notes to add to.
        labels: Columns that stay labels even if the target determines them.

    Returns:
        The impacts, with historical runs prepended to their scenarios.

    Raises:
        EmulithError: If the sources are inconsistent, a row is duplicated, a value is infinite, or
            the selection is invalid or keeps nothing.
    """
    tables = [_add_sector(rows) for rows in tables if len(rows)]
    classes = classify_impact_columns(tables, labels) if tables else ColumnClasses([], [], [])
    dropped_names = {*classes.target_attributes, *classes.row_attributes}
    labeled_arrays, coordinate_tables = [], []
    for all_rows in tables:
        rows = all_rows.apply_selection(request)
        if not len(rows):
            continue
        key_columns = {
            name: column for name, column in rows.key_columns.items() if name not in dropped_names
        }
        rows = replace(rows, key_columns=key_columns)
        if classes.target_dimensions:
            rows, coordinate_table = combine_target_dimensions(rows, classes.target_dimensions)
            coordinate_tables.append(coordinate_table)
        if labeled_array := pivot_selected_rows(rows, request):
            labeled_arrays.append(labeled_array)
    merged = _merge_impact_arrays(labeled_arrays, request)
    coordinates = pd.concat(coordinate_tables) if coordinate_tables else None
    return _sort_impacts(merged, coordinates, classes, request)


def _add_sector(rows: TableRows) -> TableRows:
    if "sector" in rows.key_columns:
        return rows
    (name,) = rows.values
    sector = CategoricalColumn.from_constant(UNNAMED if name == "value" else name, len(rows))
    return replace(rows, key_columns={**rows.key_columns, "sector": sector})


def _merge_impact_arrays(
    labeled_arrays: Sequence[LabeledArray], request: ReadRequest
) -> LabeledArray:
    selection = request.selection
    selection.check_selection(
        name for name in selection.requested_values if name in selection.available_values
    )
    if not labeled_arrays:
        raise EmulithError("The impacts have no values, or none that the selection keeps.")
    first = labeled_arrays[0]
    for other in labeled_arrays[1:]:
        if other.has_time_axis != first.has_time_axis:
            timed, static = (first, other) if first.has_time_axis else (other, first)
            raise EmulithError(f"{static.name} has no column 'year', but {timed.name} has years.")
        if set(other.labels) != set(first.labels):
            raise EmulithError(
                f"Impacts need the same labels throughout: {first.name} "
                f"({format_list(first.labels) or 'none'}), but {other.name} "
                f"({format_list(other.labels) or 'none'})."
            )
    return prepend_history(merge_arrays(labeled_arrays), request)


def _sort_impacts(
    array: LabeledArray,
    coordinate_table: pd.DataFrame | None,
    classes: ColumnClasses,
    request: ReadRequest,
) -> Impacts:
    """Sort `array`, and keep the targets, scenarios and years that have a selected value."""
    selection = request.selection
    if not array.has_time_axis and np.isfinite(selection.first_year):
        raise EmulithError(f"`select` has `year`, but {array.name} has no column 'year'.")
    period = slice(
        np.searchsorted(array.years, selection.first_year),
        np.searchsorted(array.years, selection.last_year, "right"),
    )
    years, values = array.years[period], array.values[:, :, period]
    has_value = ~np.isnan(values)
    if not has_value.any():
        raise EmulithError(
            f"{array.name} runs from {array.years[0]} to {array.years[-1]}, and has no values in "
            "the selected years."
        )
    is_excluded = selection.match_excluded(array.labels, values.shape[1])
    request.notes.add(
        "Excluded runs",
        (f"({describe_row(array.labels, row)})" for row in np.flatnonzero(is_excluded)),
    )
    has_value[:, is_excluded] = False
    has_series = has_value.any(axis=2)
    if not has_series.any():
        raise EmulithError(f"`exclude` removes every run of {array.name}.")
    if (infinite_mask := np.isinf(values) & has_value).any():
        column, row = np.argwhere(infinite_mask.any(axis=2))[0]
        raise EmulithError(
            array.describe_missing_values(column, row, years[infinite_mask[column, row]])
        )

    columns = np.flatnonzero(has_series.any(axis=1)).tolist()
    coordinates = {}
    if coordinate_table is None:
        columns.sort(key=array.columns.__getitem__)
    else:
        table = coordinate_table[~coordinate_table.index.duplicated()]
        table = table.loc[[array.columns[column].region for column in columns]]
        coordinates = {str(name): column.to_numpy() for name, column in table.items()}
        sectors = [array.columns[column].variable for column in columns]
        order = sort_by_coordinates(sectors, coordinates)
        columns = np.array(columns)[order].tolist()
        coordinates = {name: coordinate[order] for name, coordinate in coordinates.items()}
    rows = np.flatnonzero(has_series.any(axis=0))
    names = sorted(array.labels)
    if names:
        rows = rows[
            np.lexsort([array.labels[name].take(rows).format_rows() for name in names[::-1]])
        ]
    values = values[np.ix_(np.array(columns), rows)]
    if not (year_mask := has_value.any(axis=(0, 1))).all():
        years, values = years[year_mask], np.ascontiguousarray(values[:, :, year_mask])
    return Impacts(
        array.name,
        tuple(Target(*map(str, array.columns[column])) for column in columns),
        {name: array.labels[name].take(rows) for name in names},
        tuple(array.labels),
        years,
        values,
        dict(array.units),
        array.has_time_axis,
        coordinates,
        classes,
    )
