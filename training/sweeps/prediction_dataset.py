"""A sweep's out-of-fold predictions and scores as labelled datasets."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from emulators import Emulator
from emulators.data.ensemble import Ensemble
from training.sweeps.result_tables import ResultTables
from training.validation.folds import list_labels

# Targets that fill less of their grid, such as stations, stay on one `target` dimension.
MIN_GRID_FRACTION = 0.05
COORDINATE_UNITS = {"lat": "degrees_north", "lon": "degrees_east"}
SCORE_COLUMNS = "score", "score_lower", "score_upper"
METRIC_NAMES = "r", "rmse", "rsr", "bias"
VARIABLES_WITH_UNITS = "simulated", "emulated", "lower", "upper", "rmse", "bias"

type Predictions = Mapping[tuple[str, str], np.ndarray]


@dataclass(frozen=True, eq=False)
class _TargetAxes:
    """The dimensions of the targets, each target's index along them, and their coordinates."""

    sizes: dict[str, int]
    indices: list[np.ndarray]
    coordinates: dict[str, tuple[str, np.ndarray]]

    @classmethod
    def from_table(cls, targets: pd.DataFrame, *, prefer_grid: bool) -> _TargetAxes:
        factors = {name: pd.factorize(targets[name], sort=name != "sector") for name in targets}
        sizes = {name: len(values) for name, (_, values) in factors.items()}
        if prefer_grid and len(targets) >= MIN_GRID_FRACTION * math.prod(sizes.values()):
            coordinates = {name: (name, values.to_numpy()) for name, (_, values) in factors.items()}
            return cls(sizes, [codes for codes, _ in factors.values()], coordinates)
        coordinates = {str(name): ("target", column.to_numpy()) for name, column in targets.items()}
        return cls({"target": len(targets)}, [np.arange(len(targets))], coordinates)

    def build_variable(self, arrays: Predictions, dtype: type) -> xr.Variable:
        """Stack `arrays`, which are [target] or [target, scenario, year], by emulator and cv."""
        names, schemes = _list_keys(arrays)
        shape = next(iter(arrays.values())).shape[1:]
        data: np.ndarray = np.full(
            (len(names), len(schemes), *self.sizes.values(), *shape), np.nan, dtype
        )
        for (name, cv), values in arrays.items():
            data[names.index(name), schemes.index(cv)][*self.indices] = values
        dimensions = "emulator", "cv", *self.sizes, "scenario", "year"
        return xr.Variable(dimensions[: data.ndim], data)


def _list_keys(arrays: Predictions) -> list[list[str]]:
    return [list(dict.fromkeys(keys)) for keys in zip(*arrays, strict=True)]


def build_prediction_dataset(tables: ResultTables, predictions: Predictions) -> xr.Dataset:
    """Build the content of `predictions.nc`.

    Args:
        tables: The sweep's tables.
        predictions: Out-of-fold values [target, scenario, year], by (emulator, cv).

    Returns:
        `simulated` [target, scenario, year] and `emulated` [emulator, cv, target, scenario, year].
        There is no `year` without a time axis. Gridded or monthly targets have the dimensions
        `sector`, `region`, `lat`, `lon` and `month`, as far as they exist, in place of `target`.
    """
    ensemble = tables.plan.ensemble
    axes = _TargetAxes.from_table(tables.targets, prefer_grid=bool(ensemble.target_coordinates))
    return _build_dataset(ensemble, axes, predictions, {})


def build_result_dataset(
    tables: ResultTables,
    predictions: Predictions,
    emulators: Mapping[str, Emulator],
    ranking: pd.DataFrame,
) -> xr.Dataset:
    """Build the dataset that `SweepResult.to_xarray` describes, from that result's attributes."""
    ensemble, axes = tables.plan.ensemble, _TargetAxes.from_table(tables.targets, prefer_grid=True)
    intervals = {
        (name, cv): compute_intervals(ensemble, emulators.get(name), values)
        for (name, cv), values in predictions.items()
    }
    variables = {
        end: axes.build_variable({key: ends[index] for key, ends in intervals.items()}, np.float32)
        for index, end in enumerate(("lower", "upper"))
    }
    for metric in METRIC_NAMES:
        arrays = {
            (name, cv): tables.scores[name].metrics[cv][metric][0] for name, cv in predictions
        }
        variables[metric] = axes.build_variable(arrays, float)
    scores = ranking.set_index("emulator").loc[_list_keys(predictions)[0]]
    variables |= {name: xr.Variable("emulator", scores[name].to_numpy()) for name in SCORE_COLUMNS}
    dataset = _build_dataset(ensemble, axes, predictions, variables)
    units = [tables.plan.units.get(sector, "") for sector in dataset["sector"].to_numpy()]
    dataset.coords["unit"] = dataset["sector"].dims, units
    if len(set(units)) == 1 and units[0]:
        for name in VARIABLES_WITH_UNITS:
            dataset[name].attrs["units"] = units[0]
    labels = ensemble.scenarios[list_labels(ensemble)].to_numpy()
    dataset.coords["scenario"] = ["/".join(map(str, values)) for values in labels]
    for label in dataset.coords.keys() - dataset.xindexes.keys() - {"unit"}:
        dataset = dataset.set_xindex(str(label))
    return dataset


def compute_intervals(
    ensemble: Ensemble, emulator: Emulator | None, values: np.ndarray
) -> np.ndarray:
    """Compute the prediction intervals of an emulator around its out-of-fold values.

    Args:
        ensemble: The sweep's data.
        emulator: The final fit, or None if it was not saved.
        values: [target, ...], for all targets of `ensemble`.

    Returns:
        The lower and upper ends, [2, target, ...]. NaN for a target that `emulator` lacks.
    """
    ends = np.full((2, *values.shape), np.nan, np.float32)
    if emulator is not None:
        saved_targets = set(emulator.targets)
        saved_mask = np.array([target in saved_targets for target in ensemble.targets])
        rows = values[saved_mask].reshape(saved_mask.sum(), -1).T
        ends[:, saved_mask] = np.array(emulator.interval(rows)).mT.reshape(2, -1, *values.shape[1:])
    return ends


def _build_dataset(
    ensemble: Ensemble,
    axes: _TargetAxes,
    predictions: Predictions,
    variables: Mapping[str, xr.Variable],
) -> xr.Dataset:
    variables = {
        "emulated": axes.build_variable(predictions, np.float32),
        "simulated": axes.build_variable({("", ""): ensemble.values}, float)[0, 0],
        **variables,
    }
    names, schemes = _list_keys(predictions)
    coordinates = dict(axes.coordinates)
    reserved_names = {*variables["emulated"].dims, *variables, "unit"}
    for label, column in ensemble.scenarios.items():
        # NetCDF refuses some characters, and IAMC's label `scenario` has the name of an axis.
        name = re.sub(r"^\W|[/\x00-\x1f]", "_", str(label))
        while name in reserved_names or name in coordinates:
            name += "_label"
        coordinates[name] = "scenario", column.to_numpy()
    dataset = xr.Dataset(
        variables,
        {"emulator": names, "cv": schemes, "year": ensemble.years, **coordinates},
        {"source": ensemble.source},
    )
    for name in COORDINATE_UNITS.keys() & ensemble.target_coordinates.keys():
        dataset[name].attrs["units"] = COORDINATE_UNITS[name]
    return dataset if ensemble.has_time_axis else dataset.isel(year=0, drop=True)
