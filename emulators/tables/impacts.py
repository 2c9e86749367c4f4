"""Impacts, matched with their drivers into one validated ensemble."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from emulators.data.ensemble import UNNAMED, Drivers, Ensemble, Target
from emulators.data.errors import EmulithError, format_list
from emulators.tables.categorical import CategoricalColumn, describe_row
from emulators.tables.driver_years import (
    check_coverage,
    find_interpolated_columns,
    select_driver_years,
)
from emulators.tables.drivers import assemble_drivers, build_driver_arrays
from emulators.tables.embedded_drivers import read_embedded_drivers
from emulators.tables.history import find_history_labels
from emulators.tables.impact_arrays import Impacts, build_impacts
from emulators.tables.input_roles import assign_roles
from emulators.tables.joining import JoinedArray, match_drivers
from emulators.tables.labeled_array import LabeledArray
from emulators.tables.missing_rows import resolve_missing_rows
from emulators.tables.pivot import record_spellings
from emulators.tables.regions import RegionLinks, align_regions
from emulators.tables.request import ReadRequest
from emulators.tables.rows import TableRows
from emulators.tables.selection import RowSelection
from emulators.tables.sources import Source, read_rows


def read_ensemble(
    drivers: Source | Sequence[Source] | None,
    impacts: Source | Sequence[Source],
    *,
    columns: Mapping[str, str] | None = None,
    select: Mapping[str, object] | None = None,
    regions: str | os.PathLike[str] | RegionLinks | None = None,
    variables: Sequence[str] | None = None,
    history: Mapping[str, str] | None = None,
    ignore_columns: Sequence[str] = (),
    missing_rows: str | None = None,
    exclude: Sequence[Mapping[str, object]] = (),
    weight_column: str | None = None,
) -> Ensemble:
    """Read impacts and their drivers into a validated ensemble.

    A source is a path, a glob, a pattern with labels (`runs/{gcm}_{rcp}.csv`), a DataFrame or a
    Dataset.

    Args:
        drivers: The sources of the drivers, or None if the impacts hold every input.
        impacts: The sources of the impacts.
        columns: Maps source column names to Emulith's.
        select: Maps a label, `sector` or `region` to the values to keep, and `year` to the first
            and last impact year.
        regions: A two-column table or a mapping, from impact region to driver regions.
        variables: The names or patterns of the drivers to keep.
        history: Maps a label to the value whose rows begin every scenario with the same other
            labels. None matches `historical` under any label; `{}` matches nothing.
        ignore_columns: Columns to drop from every table that has them.
        missing_rows: "zero" takes an absent impact as 0, and "skip" as a gap. The default, None or
            "error", also takes it as a gap, but refuses gaps that look like omitted zeros.
        exclude: The runs to drop. Each entry maps labels to a value or a list of values.
        weight_column: The run attribute or static input that becomes `run_weights`.

    Returns:
        The ensemble, sorted, with lower-case label names. Its `notes` report what was dropped or
        assumed.

    Raises:
        EmulithError: If a source is invalid, or a scenario has no drivers.
    """
    selection = RowSelection(select, history, exclude)
    impact_request = ReadRequest("impacts", columns, selection=selection, ignore=ignore_columns)
    tables = list(read_rows(impacts, impact_request))
    descriptions = dict.fromkeys(rows.source for rows in tables)
    links = {region: linked for rows in tables for region, linked in rows.regions.items()}

    def read_driver_rows(request: ReadRequest) -> Iterator[TableRows]:
        for rows in read_rows([] if drivers is None else drivers, request):
            descriptions.setdefault(rows.source)
            links.update(rows.regions)
            yield rows
        names = [name for name in row_attributes if request.is_requested(name)]
        yield from read_embedded_drivers(tables, names, request)

    declared_labels = [name.lower() for name in (*(variables or ()), *(history or ()))]
    declared_labels += [name for entry in selection.exclusions for name in entry]
    impact_data = build_impacts(tables, impact_request, declared_labels)
    row_attributes = impact_data.column_classes.row_attributes
    if weight_column is not None:
        if weight_column.lower() in (
            *row_attributes,
            *impact_data.column_classes.target_attributes,
        ):
            raise EmulithError(
                f"The weight column {weight_column!r} varies within a run; expected one value for "
                "each run."
            )
        variables = None if variables is None else [*variables, weight_column]
    request, driver_arrays = read_driver_arrays(
        read_driver_rows, impact_data, impact_request, variables
    )
    driver_labels = {name for array in driver_arrays for name in array.labels}
    if not driver_labels.isdisjoint(impact_data.column_classes.target_attributes):
        # The target determines this column, but the drivers need it to tell their runs apart.
        impact_data = build_impacts(tables, impact_request, [*declared_labels, *driver_labels])
        request, driver_arrays = read_driver_arrays(
            read_driver_rows, impact_data, impact_request, variables
        )
    labels, scenario_count = impact_data.labels, impact_data.values.shape[1]
    selection.check_history()
    selection.check_selection(selection.requested_values)
    request.check_ignored_columns()
    request.check_variables(labels)
    request.notes.add(
        "Ignored columns that vary within a run (list one in `inputs` if it is a driver)",
        (name for name in row_attributes if not request.is_requested(name)),
    )

    joined = [match_drivers(labels, scenario_count, array) for array in driver_arrays]
    impact_data = resolve_missing_rows(impact_data, tables, joined, missing_rows, request)
    has_impact = ~np.isnan(impact_data.values).all(axis=0)
    for part in joined:
        check_coverage(part, impact_data.years, has_impact)
    timed = [part for part in joined if part[0].has_time_axis]
    scenarios = pd.DataFrame(
        {name: column.format_rows() for name, column in labels.items()}, index=range(scenario_count)
    )
    years = select_driver_years(timed, impact_data.years, has_impact, selection)
    for part in timed:
        request.notes.add(
            "Drivers that are interpolated linearly to some years of the impacts",
            find_interpolated_columns(part, impact_data.years, has_impact),
        )
    linked_targets = _list_linked_targets(impact_data)
    assembled, mapping = align_regions(
        assemble_drivers(scenarios, joined, years, request),
        linked_targets,
        links if regions is None else regions,
    )
    assembled = replace(
        assembled,
        full_series=_collect_full_series(assembled, timed, linked_targets, request),
        has_time_axis=impact_data.has_time_axis,
    )
    if impact_data.target_coordinates:
        mapping = _expand_region_mapping(mapping, assembled, impact_data)
    _record_driver_usage(labels, joined, assembled.years, request)
    ensemble = Ensemble(
        assembled,
        impact_data.targets,
        impact_data.years,
        impact_data.values,
        impact_data.units,
        mapping,
        "; ".join(filter(None, descriptions)),
        target_coordinates=impact_data.target_coordinates,
        history_labels=history,
    )
    ensemble = assign_roles(ensemble, impact_data, joined, request, weight_column)
    return replace(ensemble, notes=request.notes.format_sentences())


def read_driver_arrays(
    read_driver_rows: Callable[[ReadRequest], Iterable[TableRows]],
    impacts: Impacts,
    impact_request: ReadRequest,
    variables: Sequence[str] | None,
) -> tuple[ReadRequest, list[LabeledArray]]:
    """Read the drivers of `impacts`.

    Args:
        read_driver_rows: Returns the rows of every driver source for a request.
        impacts: The impacts, whose labels the drivers share.
        impact_request: The request that read the impacts.
        variables: The names or patterns of the drivers to keep; None keeps all.

    Returns:
        The request that read the drivers, and their arrays.

    Raises:
        EmulithError: If a source is invalid, or has years while the impacts have none.
    """
    request = replace(
        impact_request,
        purpose="training",
        labels=tuple(impacts.labels),
        variables=variables,
        available_variables=set(),
        categories={},
    )
    keep_history = bool(find_history_labels(impacts.labels, request.selection).any())
    arrays = build_driver_arrays(read_driver_rows(request), request, keep_history)
    if not impacts.has_time_axis and arrays and arrays[0].has_time_axis:
        raise EmulithError(
            f"{impacts.source_name} has no column 'year', but {arrays[0].name} has years. If one "
            f"of its columns ({format_list(impacts.labels) or 'none'}) holds years, map it: "
            "columns: {THEIRS: year}."
        )
    return request, arrays


def _list_linked_targets(impacts: Impacts) -> Sequence[Target]:
    """Return the targets under the regions that link to drivers: real ones, not generated ones."""
    if not impacts.target_coordinates:
        return impacts.targets
    regions = impacts.target_coordinates.get("region", [UNNAMED])
    return [Target(UNNAMED, region) for region in dict.fromkeys(regions)]


def _expand_region_mapping(
    mapping: Mapping[str, tuple[str, ...]], drivers: Drivers, impacts: Impacts
) -> dict[str, tuple[str, ...]]:
    """Return `mapping` keyed by generated region, each with the links of its real region."""
    columns = (*drivers.columns, *drivers.static)
    links = {column.region: (column.region,) for column in columns if column.region} | dict(mapping)
    regions = impacts.target_coordinates.get("region", [UNNAMED] * len(impacts.targets))
    return {
        target.region: links[region]
        for target, region in zip(impacts.targets, regions, strict=True)
        if region in links
    }


def _collect_full_series(
    drivers: Drivers, joined: Sequence[JoinedArray], targets: Sequence[Target], request: ReadRequest
) -> dict[str, Drivers]:
    """Return `Drivers.full_series`: the variables that have years which `drivers` lacks."""
    full_series = {}
    for labeled_array, scenario_indices in joined:
        year_mask = labeled_array.years <= drivers.years[-1]
        if np.isin(labeled_array.years[year_mask], drivers.years).all():
            continue
        finite = np.isfinite(labeled_array.values)[:, np.unique(scenario_indices)].any(axis=1)
        variables = np.array([column.variable for column in labeled_array.columns])
        for name in dict.fromkeys(column.variable for column in labeled_array.columns):
            indices = np.flatnonzero(variables == name)
            years = labeled_array.years[year_mask & finite[indices].all(axis=0)]
            if not np.isin(years, drivers.years).all():
                part = labeled_array.take(indices, np.arange(labeled_array.values.shape[1]))
                series = assemble_drivers(
                    drivers.scenarios, [(part, scenario_indices)], years, request
                )
                full_series[name] = align_regions(series, targets, {})[0]
    return full_series


def _record_driver_usage(
    labels: Mapping[str, CategoricalColumn],
    joined: Sequence[JoinedArray],
    years: np.ndarray,
    request: ReadRequest,
) -> None:
    """Record the drivers' unused variables, runs and years, and their other spellings."""
    notes, selection = request.notes, request.selection
    unused_variables = (
        name for name in sorted(request.available_variables) if not request.match_variable(name)
    )
    notes.add("Driver variables that no emulator uses", unused_variables)
    for labeled_array, rows in joined:
        unused_runs = np.setdiff1d(np.arange(labeled_array.values.shape[1]), rows)
        notes.add(
            "Left out driver runs that have no impacts",
            (f"({describe_row(labeled_array.labels, row)})" for row in unused_runs),
        )
        selected = (labeled_array.years >= selection.first_year) & (
            labeled_array.years <= selection.last_year
        )
        unused_years = np.setdiff1d(labeled_array.years[selected], years)
        if labeled_array.has_time_axis:
            notes.add("Left out years that only some drivers have", unused_years)
        for name in sorted(labels.keys() & labeled_array.labels.keys()):
            record_spellings(request, name, labeled_array.labels[name].take(rows), labels[name])
