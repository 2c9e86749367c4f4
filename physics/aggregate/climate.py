"""Gridded temperature and precipitation as regional drivers."""

import logging
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import xarray as xr
from scipy import sparse

from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from physics.aggregate.fields import Field, read_fields
from physics.aggregate.grid import Grid
from physics.aggregate.labels import Files, Labels, find_labeled_files, prepend_history
from physics.aggregate.means import QUARTERS, SEASONS, Segments, compute_period_means, reduce_field
from physics.aggregate.series import OVERLAP_RULES, Series, build_series
from physics.aggregate.variables import KINDS
from physics.aggregate.weights import (
    Population,
    Regions,
    compute_weights,
    load_regions,
    read_population,
)

logger = logging.getLogger(__name__)

# Rows of the weights: the entire grid, then the regions.
_WORLD, _REGIONS = 0, slice(1, None)
# Our assumption: a global grid in degC or degF whose mean lies below this holds anomalies.
_MIN_ABSOLUTE_GLOBAL_MEAN = 278.0  # K


def aggregate_grids(
    files: Files,
    regions: str | Path = "srex",
    *,
    labels: Mapping[str, str] | None = None,
    history: Mapping[str, str] | None = None,
    years: tuple[int, int] | None = None,
    variables: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    select: Mapping[str, object] | None = None,
    overlap: str = "error",
    population: str | Path | None = None,
    seasons: bool = False,
    min_coverage: float = 0.9,
) -> xr.Dataset:
    """Compute annual and quarterly means of CF NetCDF grids, in K and mm/day.

    Args:
        files: Paths, or patterns such as `tas_{gcm}_{rcp}_*.nc`.
        regions: `srex`, `global` for none, a NetCDF mask, or a file of polygons.
        labels: Scenario labels that apply to all files.
        history: Labels, such as `{"rcp": "historical"}`, of the files that start every scenario.
        years: The first and last year to keep.
        variables: The name in the files of `temperature`, `precipitation`, `mask` or `population`.
        units: The unit of `temperature` or `precipitation`, overriding the files'.
        select: A coordinate value for each further dimension, or `all` to make it a label.
        overlap: Where files of one series differ at a step: `error`, or use the file that starts
            `earlier` or `later`.
        population: A NetCDF map by which regional means are weighted, instead of by area.
        seasons: Whether to add DJF, MAM, JJA and SON means.
        min_coverage: The fraction of a region that the grid must cover, of its usual cells that
            each step must have, and of the globe that must have data.

    Returns:
        Drivers by [labels..., region, year]. Incomplete years are left out, with a warning.

    Raises:
        EmulithError: If an option is invalid, or a file is damaged, ambiguous or has no complete
            year.
    """
    variables, units = variables or {}, units or {}
    roles = [*KINDS, "mask", "population"]
    if unknown_roles := (set(variables) - set(roles)) | (set(units) - set(KINDS)):
        raise make_unknown_name_error("kind of variable", min(unknown_roles), KINDS)
    if overlap not in OVERLAP_RULES:
        raise make_unknown_name_error("overlap rule", overlap, OVERLAP_RULES)
    if not 0 < min_coverage <= 1:
        raise EmulithError(f"min_coverage must be above 0 and at most 1; got {min_coverage}.")

    # Every series is checked before the first is streamed, which may take hours.
    all_series = [
        build_series(key, fields, set(fields) - set(scenarios[key]), years, overlap, seasons)
        for scenarios in _group_fields(files, labels, variables, units, select or {})
        for key, fields in prepend_history(scenarios, history or {}).items()
    ]
    if seasons and (
        annual_names := [series.name for series in all_series if series.schedule.is_annual]
    ):
        raise EmulithError(f"{annual_names[0]} has annual steps, so it has no seasons.")
    averager = _Averager(
        load_regions(regions, variables.get("mask")),
        read_population(Path(population), variables.get("population")) if population else None,
        periods=QUARTERS | (SEASONS if seasons else {}),
        min_coverage=min_coverage,
        detects_anomalies="temperature" not in units,
    )
    if population and averager.regions is None:
        raise EmulithError("population weights regional means, so regions cannot be global.")
    results = {series: averager.compute_drivers(series) for series in all_series}
    return _assemble_dataset(results, averager.region_names)


def _group_fields(
    files: Files,
    labels: Mapping[str, str] | None,
    variables: Mapping[str, str],
    units: Mapping[str, str],
    select: Mapping[str, object],
) -> list[dict[Labels, list[Field]]]:
    """Return, for each kind of variable that the files have, its fields by scenario."""
    groups: dict[str, dict[Labels, list[Field]]] = {kind: {} for kind in KINDS}
    all_fields = []
    for path, file_labels in find_labeled_files(files, labels):
        for grid_field in read_fields(path, variables, units, select):
            key = tuple(sorted(file_labels + grid_field.labels))
            groups[grid_field.kind].setdefault(key, []).append(grid_field)
            all_fields.append(grid_field)
    if unused_dimensions := set(select).difference(
        *(grid_field.indices for grid_field in all_fields)
    ):
        raise make_unknown_name_error(
            "dimension in select", min(unused_dimensions), all_fields[0].sizes
        )
    label_names = {tuple(name for name, _ in key) for group in groups.values() for key in group}
    if len(label_names) > 1 or any(len(set(names)) < len(names) for names in label_names):
        raise EmulithError(
            "A dimension that select makes a label must be in every file, and not a label already."
        )
    for kind in KINDS:
        if kind in variables and not groups[kind]:
            raise EmulithError(f"No file has the variable {variables[kind]!r}.")
        paths = {
            grid_field.conversion.is_anomaly: grid_field.path
            for grid_field in all_fields
            if grid_field.kind == kind
        }
        if len(paths) > 1:
            raise EmulithError(
                f"{kind} is an anomaly in {paths[True]}, but absolute in {paths[False]}."
            )
    return [group for group in groups.values() if group]


@dataclass(eq=False)
class _Averager:
    """Averages series, computing each grid's weights once and reading a shared history once."""

    regions: Regions | None
    population: Population | None
    periods: Mapping[str, range]
    min_coverage: float
    detects_anomalies: bool
    _weights: dict[bytes, sparse.csr_array] = field(default_factory=dict)
    _segments: dict[tuple[Field, bytes], Segments] = field(default_factory=dict)

    @property
    def region_names(self) -> list[str]:
        return self.regions.names if self.regions else []

    def compute_drivers(self, series: Series) -> dict[str, np.ndarray]:
        """Return each variable's means: [region, year], or [year] for the global temperature."""
        logger.info("Averaging %s from %d files", series.name, len(series.fields))
        kind, segments = series.fields[0].kind, self._read_segments(series)
        means = compute_period_means(segments, series.years, range(12), self.min_coverage)
        coverage, names = segments.coverage.max(axis=0), np.array(["the globe", *self.region_names])
        drivers = {kind: means[_REGIONS]}
        if not series.schedule.is_annual:
            for suffix, months in self.periods.items():
                values = compute_period_means(segments, series.years, months, self.min_coverage)
                drivers[f"{kind}_{suffix}"] = values[_REGIONS]

        output_mask = coverage > 0
        is_global = kind == "temperature" and all(
            grid_field.grid.is_global for grid_field in series.fields
        )
        if is_global and self.detects_anomalies and coverage[_WORLD] > 0.2:
            _check_is_absolute(series, means[_WORLD])
        output_mask[_WORLD] = is_global and coverage[_WORLD] >= self.min_coverage - 1e-9
        if output_mask[_WORLD]:
            drivers["global_temperature"] = means[_WORLD]
        elif is_global:
            _emit_warning(
                f"{series.name}: no global mean: {coverage[_WORLD]:.0%} of the globe has data."
            )
        if (partial_mask := output_mask & (coverage < 1 - 1e-9)).any():
            partial_names = format_list(names[partial_mask])
            _emit_warning(f"{series.name}: averaged the cells with data only in {partial_names}.")
        if (blank_mask := np.isnan(means) & output_mask[:, None]).any():
            _emit_warning(
                f"{series.name}: left blank for {format_list(names[blank_mask.any(axis=1)])} in "
                f"{format_list(series.years[blank_mask.any(axis=0)])}, where too many cells are "
                "missing."
            )
        if (winter := drivers.get(f"{kind}_djf")) is not None and winter.size:
            blank_years = series.years[np.isnan(winter).all(axis=0)]
            if blank_years.size:
                _emit_warning(f"{series.name}: no complete DJF ends in {format_list(blank_years)}.")
        return drivers

    def _read_segments(self, series: Series) -> Segments:
        period_months = 1 if "djf" in self.periods else 3
        parts = []
        for grid_field, steps in zip(series.fields, series.schedule.steps, strict=True):
            if steps.keep_mask.any():
                key = grid_field, steps.keep_mask.tobytes()
                if key not in self._segments:
                    weights = self._get_weights(grid_field.grid)
                    self._segments[key] = reduce_field(grid_field, weights, steps, period_months)
                parts.append(self._segments[key])
        return Segments.concatenate(parts)

    def _get_weights(self, grid: Grid) -> sparse.csr_array:
        if grid.key not in self._weights:
            weights = compute_weights(grid, self.regions, self.population, self.min_coverage)
            self._weights[grid.key] = weights
        return self._weights[grid.key]


def _check_is_absolute(series: Series, global_means: np.ndarray) -> None:
    """Refuse undeclared anomalies in degC or degF, which the offset to K makes plausible."""
    first, coldest = series.fields[0], np.fmin.reduce(global_means)
    if first.conversion.offset and coldest < _MIN_ABSOLUTE_GLOBAL_MEAN:
        original = (coldest - first.conversion.offset) / first.conversion.scale
        raise EmulithError(
            f"{first.path}: {first.name} has a global mean of {original:.2f} {first.unit}, which "
            "suggests anomalies. State which it is: --unit temperature=delta_degC for anomalies, "
            "or --unit temperature=degC for absolute values."
        )


def _assemble_dataset(
    results: Mapping[Series, Mapping[str, np.ndarray]], regions: list[str]
) -> xr.Dataset:
    """Return one Dataset, NaN where a scenario has no value, omitting all-NaN regions."""
    scenarios = [dict(series.labels) for series in results]
    coords = {
        name: list(dict.fromkeys(labels[name] for labels in scenarios)) for name in scenarios[0]
    }
    years = np.unique(np.concatenate([series.years for series in results]))
    arrays: dict[str, xr.Variable] = {}
    for series, drivers in results.items():
        index = tuple(coords[name].index(value) for name, value in series.labels)
        for name, values in drivers.items():
            if np.isnan(values).all():
                continue
            if name not in arrays:
                shape = (*map(len, coords.values()), *values.shape[:-1], years.size)
                dimensions = (*coords, *["region"] * (values.ndim - 1), "year")
                attributes = {"units": KINDS[series.fields[0].kind].unit}
                if series.fields[0].conversion.is_anomaly:
                    attributes["long_name"] = f"{name} anomaly"
                arrays[name] = xr.Variable(dimensions, np.full(shape, np.nan), attributes)
            arrays[name].values[index][..., years.searchsorted(series.years)] = values
    if not arrays:
        raise EmulithError(
            "Nothing to average: the data cover neither the globe nor enough of any region. Give "
            "a mask with --regions, or lower --min-coverage."
        )
    if len({(series.years[0], series.years[-1]) for series in results}) > 1:
        _emit_warning(
            "The series cover different years, so the table has blanks. --years aligns them."
        )

    dataset = xr.Dataset(dict(sorted(arrays.items())), {**coords, "region": regions, "year": years})
    has_data = np.zeros(len(regions), bool)
    for array in arrays.values():
        if "region" in array.dims:
            has_data |= ~np.isnan(array.values).all(axis=(*range(len(coords)), -1))
    if not has_data.all():
        omitted = format_list(np.array(regions)[~has_data])
        _emit_warning(f"Left out the regions that have too little data, or no weight: {omitted}.")
        dataset = dataset.isel(region=has_data)
    return dataset if has_data.any() else dataset.drop_vars("region")


def _emit_warning(message: str) -> None:
    warnings.warn(message, stacklevel=2)
