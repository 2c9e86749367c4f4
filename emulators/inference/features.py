"""Reading drivers as transformed inputs: matched by name, re-based and converted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from emulators.data.ensemble import Drivers
from emulators.data.errors import EmulithError, format_list
from emulators.model.baseline import (
    Baseline,
    compute_offset,
    compute_period_mean,
    covers_period,
    make_missing_baseline_error,
    normalize_baseline,
)
from emulators.model.emulator_model import EmulatorModel
from emulators.model.inputs import YEAR, Inputs, Variable
from emulators.model.timeline import fill_gaps, group_by_years, interpolate
from emulators.ops.numpy_backend import NUMPY
from emulators.tables import read_drivers

if TYPE_CHECKING:
    import xarray as xr

type DriverTable = str | PathLike[str] | pd.DataFrame | xr.Dataset
type DriverSource = DriverTable | Sequence[DriverTable]
# Values are transformed in place, about this many at a time, which avoids a second copy.
BLOCK_SIZE = 2**18


@dataclass(frozen=True, eq=False)
class Features:
    """`values` [year, scenario, column] after `Inputs.transform` with `offset` and `unit_factors`.

    `weights` are the untransformed values of a weighting variable, with the same axes, or None.
    If the scenarios differ in their years, `year_mask` [scenario, year] marks those that each has.
    Elsewhere `values` are interpolated linearly, and constant beyond its first and last year.

    For memory, a year that has only some inputs is kept, and the others are interpolated as in
    training. `stated_mask` [scenario, year] then marks the years that have all inputs, which
    alone are reported. `omission_warning` names the others.
    """

    scenarios: pd.DataFrame
    years: np.ndarray
    values: np.ndarray
    offset: np.ndarray
    unit_factors: np.ndarray
    weights: np.ndarray | None
    year_mask: np.ndarray | None = None
    has_time_axis: bool = True
    stated_mask: np.ndarray | None = None
    omission_warning: str | None = None


def read_features(
    model: EmulatorModel,
    source: DriverSource | Drivers,
    baseline: Baseline,
    units: Mapping[str, str] | None,
    weights: Inputs | None = None,
    columns: Mapping[str, str] | None = None,
) -> Features:
    """Read and transform the inputs of `model` from `source`, and any `weights` variable."""
    inputs, labels = model.inputs, tuple(model.card.get("labels", ()))
    names = [
        name
        for name in {**inputs.column_slices, **(weights.column_slices if weights else {})}
        if name != YEAR
    ]
    drivers = (
        source
        if isinstance(source, Drivers)
        else read_drivers(
            source,
            labels=labels,
            variables=names,
            columns=columns,
            history=model.history_labels,
            require_history=False,
            keep_all_years=True,
        )
    )
    if model.has_time_axis and not drivers.has_time_axis:
        raise EmulithError("The drivers have no column `year`, which this emulator needs.")
    years, values = drivers.years, inputs.extract_values(drivers)
    weight_values = weights.extract_values(drivers) if weights else None
    year_mask = stated_mask = _find_year_mask(drivers, values, weight_values)
    offset = _compute_offset(inputs, baseline, drivers, values)
    stated_units = {v.name: drivers.units.get(v.name, "") for v in inputs.variables if v.unit}
    factors = inputs.get_unit_factors({**stated_units, **(units or {})})
    for block in np.array_split(values, 1 + values.size // BLOCK_SIZE):
        block[:] = inputs.transform(NUMPY, block, offset, factors)

    omission = None
    if stated_mask is not None:
        omission = _describe_incomplete_years(model, drivers, values, stated_mask)
        year_mask = stated_mask
        if model.timeline.lookback_steps:
            values = fill_gaps(years, values, years, model.time_step)
            year_mask = ~np.isnan(values).any(axis=2).T
        used_mask = year_mask.any(axis=0)
        years, values, year_mask = years[used_mask], values[used_mask], year_mask[:, used_mask]
        weight_values = None if weight_values is None else weight_values[used_mask]
        stated_mask = stated_mask[:, used_mask]
        stated_mask = None if np.array_equal(stated_mask, year_mask) else stated_mask
        year_mask = None if year_mask.all() else year_mask
    if year_mask is not None:
        for mask, indices in group_by_years(year_mask):
            values[:, indices] = interpolate(years[mask], values[np.ix_(mask, indices)], years)
    return Features(
        drivers.scenarios,
        years,
        values,
        offset,
        factors,
        weight_values,
        year_mask,
        drivers.has_time_axis,
        stated_mask,
        omission,
    )


def _find_year_mask(
    drivers: Drivers, values: np.ndarray, weight_values: np.ndarray | None
) -> np.ndarray | None:
    """Return the mask [scenario, year] of rows with all inputs, or None if all have them."""
    arrays = [values] if weight_values is None else [values, weight_values]
    if not any(np.isnan(array.min()) for array in arrays):
        return None
    year_mask = ~np.any([np.isnan(array).any(axis=2).T for array in arrays], axis=0)
    if len(empty_indices := np.flatnonzero(~year_mask.any(axis=1))):
        scenario = describe_scenario(drivers.scenarios, empty_indices[0]) or "the drivers"
        raise EmulithError(f"The inputs have no year in common in {scenario}.")
    return year_mask


def _describe_incomplete_years(
    model: EmulatorModel, drivers: Drivers, values: np.ndarray, stated_mask: np.ndarray
) -> str | None:
    """Describe the years in which a scenario has only some inputs, from the first trained year.

    Earlier years are base periods or history, which need not be complete.
    """
    series_names = {column.variable for column in drivers.columns}
    columns = model.inputs.columns
    missing_mask = np.isnan(values)
    omitted_mask = ~missing_mask[..., [c.variable in series_names for c in columns]].all(axis=2).T
    first_year = (model.training_range.years or [model.first_year])[0]
    omitted_mask &= ~stated_mask & (drivers.years >= first_year)
    if not len(scenarios := np.flatnonzero(omitted_mask.any(axis=1))):
        return None
    year_mask = omitted_mask[scenarios[0]]
    column_indices = np.flatnonzero(missing_mask[year_mask, scenarios[0]].any(axis=0))
    names = format_list(dict.fromkeys(columns[index].variable for index in column_indices))
    scenario = describe_scenario(drivers.scenarios, scenarios[0])
    if len(scenarios) > 1:
        scenario += f" and {len(scenarios) - 1} more"
    return (
        f"{scenario}{': ' if scenario else ''}The result leaves out "
        f"{format_list(drivers.years[year_mask], 3)}, in which the drivers lack "
        f"{names or 'the weights'}."
    )


def describe_scenario(scenarios: pd.DataFrame, index: int) -> str:
    """Return the labels of row `index`, as in "model=Ten, scenario=base"."""
    return ", ".join(f"{name}={column.iloc[index]}" for name, column in scenarios.items())


def _compute_offset(
    inputs: Inputs, baseline: Baseline, drivers: Drivers, values: np.ndarray
) -> np.ndarray:
    """Call `compute_offset`, with each variable's mean taken over its own years in `values`."""
    means = normalize_baseline(inputs, baseline)
    for variable in inputs.variables:
        series = values[..., inputs.column_slices[variable.name]]
        if variable.relative_to and variable.name not in means and np.isnan(series.min()):
            means[variable.name] = _compute_ragged_mean(
                variable, variable.relative_to, drivers, series
            )
    return compute_offset(inputs, means, (drivers.years, values))


def _compute_ragged_mean(
    variable: Variable, period: tuple[int, int], drivers: Drivers, values: np.ndarray
) -> np.ndarray:
    """Return each scenario's mean over `period` of `values` [year, scenario, column], with NaN."""
    mean = np.empty(values.shape[1:])
    for mask, indices in group_by_years(~np.isnan(values).any(axis=2).T):
        years = drivers.years[mask]
        if not covers_period(years, period):
            error = make_missing_baseline_error([variable], years)
            if len(indices) == len(mean):
                raise error
            raise EmulithError(f"{describe_scenario(drivers.scenarios, indices[0])}: {error}")
        mean[indices] = compute_period_mean(years, values[np.ix_(mask, indices)], period)
    return mean if variable.regions else mean[:, 0]
