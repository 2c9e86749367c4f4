"""Finds the largest valid ensemble in a set of tables, and reports what it excludes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from emulators.data.errors import EmulithError, format_list
from emulators.data.labels import normalize_label_value
from emulators.tables.categorical import CategoricalColumn
from emulators.tables.driver_years import check_coverage
from emulators.tables.files import NETCDF_SUFFIXES, load_table, open_netcdf
from emulators.tables.impact_arrays import build_impacts
from emulators.tables.impacts import read_driver_arrays
from emulators.tables.joining import match_drivers
from emulators.tables.labeled_array import LabeledArray
from emulators.tables.layouts import is_year_heading
from emulators.tables.patterns import find_matching_files
from emulators.tables.request import COORDINATE_ALIASES, ReadRequest
from emulators.tables.selection import RowSelection
from emulators.tables.sources import Source, read_rows


@dataclass(frozen=True)
class Survey:
    """The options with which `read_ensemble` reads a set of tables.

    Attributes:
        select: The label values and years that have drivers.
        variables: The driver variables that cover the impacts.
        gaps: A sentence on each label value, year or variable that is dropped.
        driver_labels: The labels on which some driver table joins.
    """

    select: dict[str, list[str] | list[int]]
    variables: list[str]
    gaps: list[str]
    driver_labels: set[str]


class FileProfile(NamedTuple):
    """What a file's columns show of its role.

    Attributes:
        role: "impacts", "regions" (two columns of names without years), or None if unknown.
        headings: The lower-case column names, with the labels in the file's path.
    """

    role: str | None
    headings: set[str]


def profile_file(pattern: str, columns: Mapping[str, str]) -> FileProfile:
    """Classify the first file that a pattern matches.

    Args:
        pattern: A path or pattern.
        columns: As in `read_ensemble`.

    Returns:
        The file's role and headings.

    Raises:
        EmulithError: If no file matches, or the file cannot be read.
    """
    path, labels = next(find_matching_files(pattern))
    if path.suffix.lower() in NETCDF_SUFFIXES:
        with open_netcdf(path) as dataset:
            headings, may_be_mapping = [*dataset.variables], False
            is_grid = any(dataset.sizes.get(name, 1) > 1 for name in COORDINATE_ALIASES)
    else:
        table, _ = load_table(path, lambda _: False)
        has_fractions = (table.select_dtypes("float") % 1 > 0).any(axis=None)
        headings, may_be_mapping = [*table.columns], not has_fractions
        is_grid = False
    names = ReadRequest("impacts", columns).map_headings([*headings, *labels])
    has_years = "year" in names or any(map(is_year_heading, names))
    role = None
    if "sector" in names or is_grid or ("value" in names and "variable" not in names):
        role = "impacts"
    elif may_be_mapping and len(names) == 2 and not has_years:
        role = "regions"
    return FileProfile(role, {name.lower() for name in names})


def survey_tables(
    drivers: Sequence[Source],
    impacts: Sequence[Source],
    columns: Mapping[str, str],
    select: Mapping[str, list[str] | list[int]],
    *,
    history: Mapping[str, str] | None = None,
    ignore_columns: Sequence[str] = (),
    exclude: Sequence[Mapping[str, object]] = (),
) -> Survey:
    """Find the label values, years and driver variables that form a valid ensemble.

    Label values and years without drivers are dropped first, and then incomplete drivers.

    Args:
        drivers: The sources of the drivers.
        impacts: The sources of the impacts.
        columns: As in `read_ensemble`.
        select: As in `read_ensemble`.
        history: As in `read_ensemble`.
        ignore_columns: As in `read_ensemble`.
        exclude: As in `read_ensemble`.

    Returns:
        The options that read the ensemble, and what they drop.

    Raises:
        EmulithError: If a source is invalid, or no driver variable covers the impacts.
    """
    selection = RowSelection(select, history, exclude)
    request = ReadRequest("impacts", columns, selection=selection, ignore=ignore_columns)
    tables = list(read_rows(impacts, request))
    impact_array = build_impacts(tables, request, [name for entry in exclude for name in entry])
    _, sources = read_driver_arrays(partial(read_rows, drivers), impact_array, request, None)
    driver_labels = {name for array in sources for name in array.labels}
    if not driver_labels.isdisjoint(impact_array.column_classes.target_attributes):
        impact_array = build_impacts(tables, request, driver_labels)
    has_impact = ~np.isnan(impact_array.values).all(axis=0)
    rows, years = np.arange(len(has_impact)), impact_array.years
    select, gaps = dict(select), []

    for name, categorical in impact_array.labels.items():
        has_drivers = _find_values_with_drivers(name, categorical, sources)[categorical.codes[rows]]
        if has_drivers.any() and not has_drivers.all():
            gaps.append(
                f"No drivers for {name} "
                f"{format_list(_list_values(categorical, rows[~has_drivers]))}."
            )
            rows = rows[has_drivers]
            select[name] = _list_values(categorical, rows)

    has_drivers = np.ones(len(years), bool)
    for source in sources:
        if source.has_time_axis:
            has_drivers &= (years >= source.years[0]) & (years <= source.years[-1])
    if has_drivers.any() and not has_drivers.all():
        gaps.append(f"No drivers for the years {format_list(years[~has_drivers])}.")
        years, has_impact = years[has_drivers], has_impact[:, has_drivers]
        select["year"] = years[[0, -1]].tolist()

    labels = {name: categorical.take(rows) for name, categorical in impact_array.labels.items()}
    variables, error_messages = [], []
    for source, scenarios in (match_drivers(labels, len(rows), source) for source in sources):
        for name in dict.fromkeys(column.variable for column in source.columns):
            try:
                check_coverage((_select_variable(name, source), scenarios), years, has_impact[rows])
                variables.append(name)
            except EmulithError as error:
                error_messages.append(str(error))
    if error_messages and not variables:
        raise EmulithError(error_messages[0])
    return Survey(select, sorted(variables), gaps + error_messages, driver_labels)


def _list_values(categorical: CategoricalColumn, rows: np.ndarray) -> list[str]:
    return sorted(set(categorical.take(rows).format_rows()))


def _find_values_with_drivers(
    name: str, categorical: CategoricalColumn, sources: Sequence[LabeledArray]
) -> np.ndarray:
    """Return a mask of the categories of the label `name` that all drivers with it have."""
    available_sets = [
        {normalize_label_value(name, text) for text in set(label_column.format_rows())}
        for source in sources
        if (label_column := source.labels.get(name))
    ]
    return np.array(
        [
            all(normalize_label_value(name, text) in available for available in available_sets)
            for text in categorical.format_categories()
        ]
    )


def _select_variable(variable: str, labeled_array: LabeledArray) -> LabeledArray:
    column_indices = [
        index for index, column in enumerate(labeled_array.columns) if column.variable == variable
    ]
    return labeled_array.take(np.array(column_indices), np.arange(labeled_array.values.shape[1]))
