"""Drivers from several sources, joined on their labels."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from emulators.data.ensemble import Column, Drivers
from emulators.data.errors import EmulithError, format_list
from emulators.data.labels import normalize_label
from emulators.tables.driver_years import find_prediction_years
from emulators.tables.history import prepend_history
from emulators.tables.joining import (
    JoinedArray,
    join_arrays,
)
from emulators.tables.labeled_array import LabeledArray, merge_arrays
from emulators.tables.limits import check_size
from emulators.tables.notes import DROPPED_RUN_TOPICS
from emulators.tables.pivot import pivot_rows
from emulators.tables.request import PLACEHOLDER_VARIABLE, ReadRequest
from emulators.tables.rows import TableRows
from emulators.tables.selection import RowSelection
from emulators.tables.sources import Source, read_rows


def read_drivers(
    sources: Source | Sequence[Source],
    *,
    labels: Sequence[str] = (),
    variables: Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
    history: Mapping[str, str] | None = None,
    require_history: bool = True,
    require_complete: bool = False,
    keep_all_years: bool = False,
) -> Drivers:
    """Read prediction drivers, keeping the spelling and order of their labels.

    Sources join on their shared labels, and every combination of the others is a scenario. A
    variable that is equal in several regions, or has the region World, is also a global column. A
    dropped run gives a warning.

    Args:
        sources: Paths, patterns, DataFrames or Datasets.
        labels: Known label columns. Other text columns are labels too, as is any numeric column
            outside `variables` without which rows would repeat.
        variables: The names or patterns to keep. They may name labels.
        columns: Maps source column names, or values of `variable`, to Emulith's.
        history: As in `read_ensemble`.
        require_history: Refuse a `history` that names a label or value which no source has.
        require_complete: Refuse inputs without years, and scenarios with different years, so that
            `values` holds every variable and is finite throughout.
        keep_all_years: Keep the years that only some variables have. The others are NaN there.

    Returns:
        The drivers. A table without years gives static inputs.

    Raises:
        EmulithError: If a source is invalid, or a variable or value is missing.
    """
    request = ReadRequest(
        "prediction", columns, tuple(labels), variables, RowSelection(history=history)
    )
    labeled_arrays = build_driver_arrays(read_rows(sources, request), request)
    label_names = [name for array in labeled_arrays for name in array.labels]
    request.check_variables(() if require_complete else label_names)
    if require_history:
        request.selection.check_history()
    static_names = [array.name for array in labeled_arrays if not array.has_time_axis]
    if require_complete and static_names:
        raise EmulithError(f"{format_list(static_names)} has no column 'year'.")
    for sentence in request.notes.format_sentences(DROPPED_RUN_TOPICS):
        warnings.warn(sentence, stacklevel=2)
    scenarios, joined = join_arrays(labeled_arrays)
    table = pd.DataFrame(
        {
            name: categorical.categories.take(categorical.codes)
            for name, categorical in scenarios.items()
        }
    )
    years = find_prediction_years(joined, require_complete, keep_all_years)
    drivers = assemble_drivers(
        table if scenarios else pd.DataFrame(index=range(1)), joined, years, request
    )
    return replace(drivers, has_time_axis=len(static_names) < len(labeled_arrays))


def build_driver_arrays(
    sources: Iterable[TableRows], request: ReadRequest, keep_history: bool = False
) -> list[LabeledArray]:
    """Pivot and merge the rows of the driver sources.

    Args:
        sources: The rows of each source.
        request: The requested variables and selection.
        keep_history: As in `prepend_history`.

    Returns:
        One array for each set of label names: time-varying arrays before static ones, and
        otherwise those with more labels first.

    Raises:
        EmulithError: If rows are duplicated, or a variable is in sources with different labels.
    """
    arrays = [array for rows in sources if (array := pivot_rows(rows, request))]
    groups: dict[tuple[frozenset[str], bool], list[LabeledArray]] = {}
    for array in _drop_unneeded_placeholders(arrays, request):
        groups.setdefault((frozenset(array.labels), array.has_time_axis), []).append(array)
    labeled_arrays = [
        merge_arrays(group, request.purpose == "prediction") for group in groups.values()
    ]
    labeled_arrays = [
        prepend_history(labeled_array, request, keep_history) for labeled_array in labeled_arrays
    ]
    labeled_arrays.sort(key=lambda array: (not array.has_time_axis, -len(array.labels)))
    if request.is_year_only:
        return labeled_arrays
    array_by_variable: dict[str, LabeledArray] = {}
    for labeled_array in labeled_arrays:
        for name in {column.variable for column in labeled_array.columns} - {PLACEHOLDER_VARIABLE}:
            if (
                first_array := array_by_variable.setdefault(normalize_label(name), labeled_array)
            ) is not labeled_array:
                raise EmulithError(
                    f"{name} is in both {first_array.name} and {labeled_array.name}. Keep one."
                )
    return labeled_arrays


def _drop_unneeded_placeholders(
    arrays: Sequence[LabeledArray], request: ReadRequest
) -> list[LabeledArray]:
    """Drop the arrays without variables, unless they supply the years or a requested label."""
    is_placeholder = [array.columns[0].variable == PLACEHOLDER_VARIABLE for array in arrays]
    sources = [array for array, flag in zip(arrays, is_placeholder, strict=True) if not flag]
    has_years = any(array.has_time_axis for array in sources)
    labels = {name for array in sources for name in array.labels}
    return [
        array
        for array, flag in zip(arrays, is_placeholder, strict=True)
        if not flag
        or (array.has_time_axis and not has_years)
        or any(request.is_requested(name) for name in array.labels.keys() - labels)
    ]


def assemble_drivers(
    scenarios: pd.DataFrame, joined: Sequence[JoinedArray], years: np.ndarray, request: ReadRequest
) -> Drivers:
    """Combine joined arrays into `Drivers`, with sorted columns.

    A variable that several regions repeat, or that only the region World has, is global.

    Args:
        scenarios: The labels of each scenario.
        joined: The arrays, each with its scenario index for each row of `scenarios`.
        years: The years of the result. An array that lacks one is NaN there.
        request: The request that read the arrays.

    Returns:
        The drivers.

    Raises:
        EmulithError: If the result would exceed the size limit.
    """
    series: dict[Column, tuple[np.ndarray, np.ndarray]] = {}
    static: dict[Column, np.ndarray] = {}
    for array, scenario_indices in [] if request.is_year_only else joined:
        if array.has_time_axis:
            blocks = _split_columns(array, _reindex_years(array, years), request)
            series |= {column: (block, scenario_indices) for column, block in blocks.items()}
            continue
        for column, block in _split_columns(array, array.values, request).items():
            static[column] = block[scenario_indices, 0]
            if column.variable in request.categories:
                categories = np.array(request.categories[column.variable])
                static[column] = categories[static[column].astype(np.intp)]

    columns = tuple(sorted(series, key=_get_sort_key))
    check_size(len(scenarios) * len(years) * len(columns), "The joined drivers")
    values = np.empty((len(scenarios), len(years), len(columns)))
    # Transposing a few scenarios at a time stays within the processor's cache.
    batch_size = max(1, 2**16 // max(1, len(years) * len(columns)))
    for start in range(0, len(scenarios) if columns else 0, batch_size):
        batch = slice(start, start + batch_size)
        batch_blocks = [
            block[scenario_indices[batch]]
            for block, scenario_indices in map(series.__getitem__, columns)
        ]
        values[batch] = np.array(batch_blocks).transpose(1, 2, 0)
    units = {
        name: unit for labeled_array, _ in joined for name, unit in labeled_array.units.items()
    }
    static = {column: static[column] for column in sorted(static, key=_get_sort_key)}
    return Drivers(scenarios, years, columns, values, units, static=static)


def _get_sort_key(column: Column) -> tuple[str, str]:
    return column.variable, column.region or ""


def _reindex_years(array: LabeledArray, years: np.ndarray) -> np.ndarray:
    if np.array_equal(array.years, years):
        return array.values
    indices = np.minimum(np.searchsorted(array.years, years), len(array.years) - 1)
    values = array.values[:, :, indices]
    values[:, :, array.years[indices] != years] = np.nan
    return values


def _split_columns(
    array: LabeledArray, values: np.ndarray, request: ReadRequest
) -> dict[Column, np.ndarray]:
    """Return each column's block of `values`, with the global variables under no region."""
    keep_repeats = request.purpose == "prediction"
    by_variable: dict[str, dict[str | None, np.ndarray]] = {}
    for (variable, region), block in zip(array.columns, values, strict=True):
        if variable != PLACEHOLDER_VARIABLE:
            by_variable.setdefault(variable, {})[region] = block
    blocks: dict[Column, np.ndarray] = {}
    for variable, regions in by_variable.items():
        (region, first), *others = regions.items()
        is_repeated = all(np.array_equal(first, block, equal_nan=True) for _, block in others)
        if is_repeated and (others or normalize_label(region) == "world"):
            regions = {**regions, None: first} if keep_repeats and others else {None: first}
            if others:
                request.notes.add("Treated as global, being equal in all regions", [variable])
        elif keep_repeats and None not in regions:
            world = [block for name, block in regions.items() if normalize_label(name) == "world"]
            regions = {**regions, None: world[0]} if world else regions
        blocks |= {Column(variable, name): block for name, block in regions.items()}
    return blocks
