"""Prediction of complete runs: from a table of drivers to a table of impacts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Protocol, TypedDict, Unpack

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from emulators.data.ensemble import Drivers
from emulators.data.errors import EmulithError, format_list
from emulators.inference.features import DriverSource, Features, describe_scenario, read_features
from emulators.model.baseline import Baseline
from emulators.model.emulator_model import EmulatorModel
from emulators.model.error_model import COVERAGE, compute_normal_score
from emulators.model.inputs import Inputs
from emulators.model.outputs import Outputs
from emulators.model.range_checks import format_year_spans, warn_caller
from emulators.model.timeline import Timeline, group_by_years, interpolate
from emulators.tables import build_impacts_dataset, build_impacts_frame

if TYPE_CHECKING:
    import xarray as xr

# `value`, `in_range` and any `lower` and `upper`, each [target, scenario, year].
PredictionArrays = dict[str, np.ndarray]
type PredictionTable = pd.DataFrame | xr.Dataset
# Scenarios are range-checked in blocks of about this many values, which bounds the memory.
RANGE_BLOCK_SIZE = 2**21
DEFAULT_BATCH_ROW_COUNT = 2_000_000


class PredictionOptions(TypedDict, total=False):
    """The keyword arguments of `Emulator.predict`."""

    baseline: Baseline
    units: Mapping[str, str] | None
    extrapolate: bool
    columns: Mapping[str, str] | None
    dtype: DTypeLike
    level: float


class Aggregation(Protocol):
    """A weighted mean from a model's targets to `outputs`. `weights` names the weighting driver."""

    outputs: Outputs
    weights: Inputs

    def aggregate_targets(self, values: np.ndarray, weights: np.ndarray, /) -> np.ndarray:
        """Map `values` [model target, ...] and `weights` [column, ...] to [output target, ...]."""


@dataclass(frozen=True, eq=False)
class PredictionRequest:
    """Validated drivers. The model runs through `step_years`, and reports `outputs` in `years`.

    `violations` is the mask [year, scenario, check] of violated range checks, or None if there is
    no violation. `row_mask` [scenario, year] marks the rows to report, or is None for all.
    """

    features: Features
    step_years: np.ndarray
    years: np.ndarray
    outputs: Outputs
    aggregation: Aggregation | None
    returns_dataset: bool
    violations: np.ndarray | None
    row_mask: np.ndarray | None
    dtype: np.dtype
    level: float

    @property
    def scenarios(self) -> pd.DataFrame:
        return self.features.scenarios

    @property
    def table_years(self) -> np.ndarray | None:
        """The values of the column `year`, or None if the drivers have no time axis."""
        return self.years if self.features.has_time_axis else None

    @property
    def row_count(self) -> int:
        """The number of rows in the complete table of predictions."""
        if self.row_mask is not None:
            return int(self.row_mask.sum()) * len(self.outputs.targets)
        return len(self.scenarios) * len(self.outputs.targets) * len(self.years)


def predict_table(
    model: EmulatorModel,
    source: DriverSource,
    aggregation: Aggregation | None = None,
    **options: Unpack[PredictionOptions],
) -> PredictionTable:
    """Return the predictions for all scenarios of `source`. See `Emulator.predict`."""
    request = read_request(model, source, aggregation, **options)
    return _build_table(model, request, slice(None))


def predict_batches(
    model: EmulatorModel,
    source: DriverSource,
    batch_row_count: int,
    aggregation: Aggregation | None = None,
    **options: Unpack[PredictionOptions],
) -> Iterator[PredictionTable]:
    """Yield the predictions in tables of complete scenarios. See `Emulator.predict_batches`."""
    request = read_request(model, source, aggregation, **options)
    rows_per_scenario = len(model.outputs.targets) * len(request.years)
    for selection in split_into_batches(request, batch_row_count // rows_per_scenario):
        yield _build_table(model, request, selection)


def read_request(
    model: EmulatorModel,
    source: DriverSource | Drivers,
    aggregation: Aggregation | None = None,
    *,
    baseline: Baseline = None,
    units: Mapping[str, str] | None = None,
    extrapolate: bool = False,
    columns: Mapping[str, str] | None = None,
    dtype: DTypeLike = "float64",
    level: float = COVERAGE,
    requested_years: np.ndarray | None = None,
) -> PredictionRequest:
    """Read and validate `source`. All errors and warnings of a prediction originate here.

    With `requested_years`, other years serve only as history and base periods.
    """
    result_dtype = _parse_dtype(dtype)
    compute_normal_score(level)
    weights = aggregation.weights if aggregation else None
    features = read_features(model, source, baseline, units, weights, columns)
    if features.omission_warning:
        warn_caller(features.omission_warning)
    step_years, years, row_mask = _select_rows(model.timeline, features)
    if requested_years is not None:
        if not (year_mask := np.isin(years, requested_years)).any():
            raise EmulithError(
                f"The emulator predicts none of the years {format_list(requested_years, 3)} from "
                "these drivers."
            )
        years, row_mask = years[year_mask], None if row_mask is None else row_mask[:, year_mask]
    violations = _check_range(model, features, step_years, years, extrapolate, row_mask)
    outputs = (aggregation or model).outputs
    return PredictionRequest(
        features,
        step_years,
        years,
        outputs,
        aggregation,
        _is_dataset(source),
        violations,
        row_mask,
        result_dtype,
        level,
    )


def _parse_dtype(dtype: DTypeLike) -> np.dtype:
    with suppress(TypeError, ValueError):
        if (parsed := np.dtype(dtype)) in (np.float64, np.float32):
            return parsed
    raise EmulithError(f"`dtype` must be 'float64' or 'float32', but got {dtype!r}.")


def _is_dataset(source: DriverSource | Drivers) -> bool:
    """Return whether the first table of `source` is an xarray Dataset."""
    table = source[0] if isinstance(source, list | tuple) else source
    if isinstance(table, str | PathLike | pd.DataFrame | Drivers):
        return False
    import xarray as xr  # It is slow to import, and files and DataFrames do not need it.

    return isinstance(table, xr.Dataset)


def _select_rows(
    timeline: Timeline, features: Features
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return a request's `step_years`, `years` and `row_mask`."""
    all_years, year_mask, stated_mask = features.years, features.year_mask, features.stated_mask
    if year_mask is None:
        year_mask = np.ones((1 if stated_mask is None else len(stated_mask), len(all_years)), bool)
    stated_mask = year_mask if stated_mask is None else stated_mask
    row_mask, first_step_years = stated_mask.copy(), []
    groups = list(group_by_years(np.stack([year_mask, stated_mask], axis=1)))
    for (known_mask, reported_mask), indices in groups if timeline.lookback_steps else []:
        prefix = ""
        if len(groups) > 1:
            others = f" and {len(indices) - 1} more" if len(indices) > 1 else ""
            prefix = f"{describe_scenario(features.scenarios, indices[0])}{others}: "
        try:
            step_years = timeline.list_step_years(all_years[known_mask])
            years = _select_predictable_years(
                timeline, all_years[reported_mask], step_years, prefix
            )
        except EmulithError as error:
            raise EmulithError(f"{prefix}{error}") from None
        row_mask[indices] = np.isin(all_years, years)
        first_step_years.append(step_years[0])
    used_mask = row_mask.any(axis=0)
    years, step_years = all_years[used_mask], all_years
    if first_step_years:
        step_years = np.arange(min(first_step_years), years[-1] + 1, timeline.time_step)
    return step_years, years, row_mask[:, used_mask] if len(groups) > 1 else None


def _select_predictable_years(
    timeline: Timeline, years: np.ndarray, step_years: np.ndarray, warning_prefix: str
) -> np.ndarray:
    """Return the `years` that are time steps and whose history lies within `step_years`."""
    aligned_years = years[timeline.is_step_year(years)]
    if not len(aligned_years):
        raise EmulithError(f"The drivers have no year to predict: {timeline.describe_steps()}.")
    predictable_years = aligned_years[
        [timeline.has_history(year, step_years[0]) for year in aligned_years.tolist()]
    ]
    history_start = timeline.get_history_start(aligned_years[0])
    requirement = f"{aligned_years[0]} needs their history from {history_start}"
    if not len(predictable_years):
        raise EmulithError(
            f"This emulator has memory. The drivers start in {years[0]}, but {requirement}."
        )
    omitted_years = np.setdiff1d(years[years >= timeline.first_year], predictable_years)
    if len(omitted_years):
        lacks_history = len(predictable_years) < len(aligned_years)
        reason = requirement if lacks_history else timeline.describe_steps()
        warn_caller(
            f"{warning_prefix}This emulator leaves out {format_list(omitted_years, 3)}: {reason}."
        )
    return predictable_years


def _check_range(
    model: EmulatorModel,
    features: Features,
    step_years: np.ndarray,
    years: np.ndarray,
    extrapolate: bool,
    row_mask: np.ndarray | None,
) -> np.ndarray | None:
    """Raise or warn for values out of range, and return `PredictionRequest.violations`."""
    checks, year_indices = model.range_checks, np.searchsorted(step_years, years)
    scenario_count, check_count = len(features.scenarios), len(checks.checks)
    block_size = max(1, RANGE_BLOCK_SIZE // (len(step_years) * check_count))
    violations, block_extremes = None, []
    for start in range(0, scenario_count, block_size):
        block = features.values[:, start : start + block_size]
        block = interpolate(features.years, block, step_years)
        if features.year_mask is None:
            values = checks.compute_values(block)
        else:
            year_mask = features.year_mask[start : start + block_size]
            values = np.full((*block.shape[:2], check_count), np.nan)
            for mask, indices in group_by_years(
                _find_spans(features.years, year_mask, step_years).T
            ):
                values[np.ix_(mask, indices)] = checks.compute_values(block[np.ix_(mask, indices)])
        extremes = _compute_extremes(values, axis=1)
        block_extremes.append(extremes)
        if checks.find_violations(extremes, step_years)[0][year_indices].any():
            if violations is None:
                violations = np.zeros((len(years), scenario_count, check_count), bool)
            block_violations = checks.find_violations(values, step_years)[0]
            violations[:, start : start + block_size] = block_violations[year_indices]
    extremes = np.concatenate(block_extremes, axis=1)
    if not extrapolate:
        input_extremes = extremes[..., : len(model.inputs.columns)]
        model.training_range.check_extrapolation(_compute_extremes(input_extremes, axis=(0, 1)).T)
    violation_mask = checks.find_violations(extremes, step_years)[0][year_indices].any(axis=1)
    if violations is not None and row_mask is not None:
        violations &= row_mask.T[..., None]
        violation_mask = violations.any(axis=1)
    year_mask = violation_mask.any(axis=1) | checks.find_untrained_years(years).any(axis=1)
    if year_mask.any():
        year_spans = format_year_spans(years, year_mask) if features.has_time_axis else ""
        reported_extremes = _compute_extremes(extremes[year_indices], axis=(0, 1)).T
        checks.emit_warning(reported_extremes, violation_mask.any(axis=0), years, year_spans)
    return violations


def _compute_extremes(values: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    """Return the minimum and maximum over `axis`, ignoring NaN, stacked along axis 1."""
    return np.stack([np.fmin.reduce(values, axis), np.fmax.reduce(values, axis)], axis=1)


def _find_spans(years: np.ndarray, year_mask: np.ndarray, step_years: np.ndarray) -> np.ndarray:
    """Return the mask [time step, scenario] of the steps within each scenario's span."""
    first_years = years[year_mask.argmax(axis=1)]
    last_years = years[::-1][year_mask[:, ::-1].argmax(axis=1)]
    return (first_years <= step_years[:, None]) & (step_years[:, None] <= last_years)


def split_into_batches(request: PredictionRequest, batch_scenario_count: int) -> list[slice]:
    """Return slices of `batch_scenario_count` scenarios, or of one if that is 0."""
    size = max(1, batch_scenario_count)
    return [slice(start, start + size) for start in range(0, len(request.scenarios), size)]


def compute_predictions(
    model: EmulatorModel, request: PredictionRequest, selection: slice
) -> PredictionArrays:
    """Run the scenarios in `selection`. Rows outside `request.row_mask` are NaN or False."""
    values, variances = compute_values(model, request, selection)
    arrays = {
        "value": values,
        **model.outputs.compute_interval(values, request.level, variances),
        "in_range": find_values_in_range(model, request, selection),
    }
    return finish_arrays(request, selection, arrays)


def find_values_in_range(
    model: EmulatorModel, request: PredictionRequest, selection: slice
) -> np.ndarray:
    """Return `in_range` for the scenarios in `selection`, [target, scenario, year]."""
    checks, scenario_count = model.range_checks, len(range(len(request.scenarios))[selection])
    in_range = np.empty((len(model.outputs.targets), scenario_count, len(request.years)), bool)
    in_range[:] = ~checks.find_untrained_years(request.years).T[:, None]
    if request.violations is not None:
        violations = np.ascontiguousarray(request.violations[:, selection].T)
        for check_index in np.flatnonzero(violations.any(axis=(1, 2))):
            in_range[checks.target_mask[check_index]] &= ~violations[check_index]
    return in_range


def finish_arrays(
    request: PredictionRequest, selection: slice | np.ndarray, arrays: PredictionArrays
) -> PredictionArrays:
    """Aggregate the `arrays` of the scenarios in `selection`, and clear the unreported rows."""
    features = request.features
    if request.aggregation is not None and features.weights is not None:
        weights = interpolate(features.years, features.weights[:, selection], request.years).T
        arrays = {
            name: request.aggregation.aggregate_targets(array, weights).astype(
                array.dtype, copy=False
            )
            for name, array in arrays.items()
        }
    if request.row_mask is not None:
        for array in arrays.values():
            array[:, ~request.row_mask[selection]] = False if array.dtype == bool else np.nan
    return arrays


def compute_values(
    model: EmulatorModel, request: PredictionRequest, selection: slice
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the values, and any relative variances, each [target, scenario, year]."""
    compute_runs = partial(model.forward_pass.compute_runs, dtype=request.dtype)
    values = _apply_to_runs(model, request, selection, compute_runs)
    if (variance := model.relative_variance) is None:
        return values, None
    return values, _apply_to_runs(
        model,
        request,
        selection,
        lambda rows, step_indices: variance.compute_runs(rows)[..., step_indices],
    )


def _apply_to_runs(
    model: EmulatorModel,
    request: PredictionRequest,
    selection: slice,
    compute_runs: Callable[..., np.ndarray],
) -> np.ndarray:
    """Return [target, scenario, year]. Each scenario's memory starts in its own first time step."""
    features, step_years = request.features, request.step_years
    rows = interpolate(features.years, features.values[:, selection], step_years)
    step_indices = np.searchsorted(step_years, request.years)
    if features.year_mask is None or not model.timeline.lookback_steps:
        return compute_runs(rows, step_indices=step_indices)
    starts = _find_spans(features.years, features.year_mask[selection], step_years).argmax(axis=0)
    values = np.zeros((len(model.outputs.targets), len(starts), len(step_indices)), request.dtype)
    for start in np.unique(starts).tolist():
        scenario_mask, first_index = starts == start, np.searchsorted(step_indices, start)
        values[:, scenario_mask, first_index:] = compute_runs(
            rows[start:, scenario_mask], step_indices=step_indices[first_index:] - start
        )
    return values


def _build_table(
    model: EmulatorModel, request: PredictionRequest, selection: slice
) -> PredictionTable:
    build = build_dataset if request.returns_dataset else build_frame
    return build(request, selection, compute_predictions(model, request, selection))


def build_frame(
    request: PredictionRequest, selection: slice, arrays: PredictionArrays
) -> pd.DataFrame:
    """Return `arrays` as a long table, with a column `unit` if any sector states one."""
    targets, sectors = request.outputs.targets, request.outputs.sectors
    scenarios = request.scenarios.iloc[selection]
    frame = build_impacts_frame(
        scenarios,
        targets,
        request.table_years,
        arrays,
        target_coordinates=request.outputs.target_coordinates,
    )
    if any(sector.unit for sector in sectors.values()):
        units = pd.Index([sectors[sector].unit for sector, _ in targets]).array
        target_indices = np.arange(len(targets)).repeat(len(request.years))
        frame["unit"] = units.take(np.tile(target_indices, len(scenarios)))
    if request.row_mask is None:
        return frame
    keep_mask = np.tile(request.row_mask[selection], len(targets)).ravel()
    return frame[keep_mask].reset_index(drop=True)


def build_dataset(
    request: PredictionRequest, selection: slice, arrays: PredictionArrays
) -> xr.Dataset:
    """Return `arrays` as a Dataset, with `unit` and `sign` as coordinates where stated."""
    outputs = request.outputs
    dataset = build_impacts_dataset(
        request.scenarios.iloc[selection],
        outputs.targets,
        request.table_years,
        arrays,
        target_coordinates=outputs.target_coordinates,
    )
    for name in "unit", "sign":
        labels = [getattr(outputs.sectors[sector], name) or "" for sector in dataset.sector.values]
        if any(labels):
            dataset.coords[name] = "sector", np.array(labels, object)
    return dataset
