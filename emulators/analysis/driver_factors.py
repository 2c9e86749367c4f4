"""Deriving factors from a table of drivers: paths for time series, and marginals for constants."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import TypedDict

import numpy as np
import pandas as pd

from emulators.analysis.distributions import build_empirical_distribution
from emulators.analysis.factors import Factor, PathFactor, ValueFactor
from emulators.inference.features import DriverSource, Features, read_features
from emulators.model.baseline import Baseline, normalize_baseline
from emulators.model.emulator_model import EmulatorModel
from emulators.model.inputs import YEAR, Inputs, Variable
from emulators.model.range_checks import warn_caller
from emulators.tables.drivers import build_driver_arrays
from emulators.tables.request import ReadRequest
from emulators.tables.sources import read_rows

# Static inputs whose sample correlation exceeds this, and 4 standard errors, give a warning.
MAX_CORRELATION = 0.3


class DriverOptions(TypedDict, total=False):
    """How drivers are read. Each is as in `Emulator.predict`."""

    baseline: Baseline
    units: Mapping[str, str] | None
    columns: Mapping[str, str] | None
    extrapolate: bool


def read_available_features(
    model: EmulatorModel,
    source: DriverSource,
    options: DriverOptions,
    excluded_names: Collection[str] = (),
) -> tuple[Inputs, Features]:
    """Read the inputs of `model` that `source` has, except `excluded_names`."""
    labels = tuple(model.card.get("labels", ()))
    names = [name for name in model.inputs.column_slices if name != YEAR]
    request = ReadRequest("prediction", options.get("columns"), labels, names)
    arrays = build_driver_arrays(read_rows(source, request), request)
    available_names = {column.variable for array in arrays for column in array.columns}
    available_names |= {name for name in names for a in arrays if name.lower() in a.labels}
    variables = tuple(
        variable
        for variable in model.inputs.variables
        if variable.name in available_names - {YEAR, *excluded_names}
    )
    # If nothing matches, reading all inputs raises the reader's own error.
    inputs = Inputs(variables) if variables else model.inputs
    has_series = any(not (v.is_static or v.categories) for v in inputs.variables)
    submodel = replace(
        model,
        inputs=inputs,
        has_time_axis=model.has_time_axis and has_series and arrays[0].has_time_axis,
        inherited_checks=model.range_checks,
    )
    baseline, units = (
        {name: entry for name, entry in entries.items() if name not in excluded_names}
        for entries in (
            normalize_baseline(model.inputs, options.get("baseline")),
            options.get("units") or {},
        )
    )
    return inputs, read_features(submodel, source, baseline, units, columns=options.get("columns"))


def build_driver_factors(
    model: EmulatorModel,
    series: Mapping[str, np.ndarray],
    scenarios: pd.DataFrame,
    merge_paths: bool,
) -> list[Factor]:
    """Group `series`, each [time step, scenario, column], into independent factors.

    Time series share a factor unless every combination of their paths occurs, or if `merge_paths`
    is set. A constant joins the paths that determine it, and is otherwise a factor of its own.
    """
    path_ids = {name: _number_paths(array) for name, array in series.items()}
    groups = [[name] for name, array in series.items() if np.ptp(array, axis=0).any()]
    constant_names = [name for name in series if [name] not in groups]

    def combine_ids(names: Sequence[str]) -> np.ndarray:
        return _number_paths(np.stack([path_ids[name] for name in names], axis=1)[None])

    def are_dependent(first: list[str], second: list[str]) -> bool:
        counts = [combine_ids(names).max() + 1 for names in (first, second, first + second)]
        return merge_paths or counts[0] * counts[1] > counts[2]

    while pair := next((pair for pair in combinations(groups, 2) if are_dependent(*pair)), None):
        pair[0].extend(pair[1])
        groups.remove(pair[1])
    factors: list[Factor] = []
    for names in groups:
        ids = combine_ids(names)
        for name in list(constant_names):
            if path_ids[name].any() and combine_ids([*names, name]).max() == ids.max():
                names.append(name)
                constant_names.remove(name)
        first_indices = np.unique(ids, return_index=True)[1]
        columns = np.concatenate([list_column_indices(model.inputs, name) for name in names])
        paths = np.concatenate([series[name][:, first_indices] for name in names], axis=2)
        labels = _select_labels(scenarios, ids).iloc[first_indices].reset_index(drop=True)
        factors.append(PathFactor("+".join(names), columns, paths, labels))
    variables = {variable.name: variable for variable in model.inputs.variables}
    samples = {}
    for name in constant_names:
        for label, columns in list_value_columns(model.inputs, variables[name]):
            sample = series[name][0][:, columns - model.inputs.column_slices[name].start]
            categories = np.array(variables[name].categories, object)
            samples[label] = categories[sample.argmax(axis=1)] if len(categories) else sample[:, 0]
            distribution = build_empirical_distribution(samples[label])
            factors.append(ValueFactor(label, variables[name], columns, distribution))
    _warn_of_correlation(pd.DataFrame(samples))
    return factors


def list_column_indices(inputs: Inputs, name: str) -> np.ndarray:
    """Return the indices of the columns of the variable `name`."""
    return np.arange(len(inputs.columns))[inputs.column_slices[name]]


def list_value_columns(inputs: Inputs, variable: Variable) -> list[tuple[str, np.ndarray]]:
    """Return the name and column indices of each value of `variable`: one, or one per region."""
    indices = list_column_indices(inputs, variable.name)
    if variable.categories:
        return [(variable.name, indices)]
    return [(str(inputs.columns[index]), np.array([index])) for index in indices]


def _number_paths(values: np.ndarray) -> np.ndarray:
    """Number the distinct scenarios of `values` [time step, scenario, column] in their order."""
    ids: dict[bytes, int] = {}
    return np.array([ids.setdefault(path.tobytes(), len(ids)) for path in values.swapaxes(0, 1)])


def _select_labels(scenarios: pd.DataFrame, path_ids: np.ndarray) -> pd.DataFrame:
    """Return the labels that `path_ids` determine, or all if those do not identify a path."""
    labels = scenarios.loc[:, (scenarios.groupby(path_ids).nunique() <= 1).all()]
    return labels if len(labels.drop_duplicates()) == path_ids.max() + 1 else scenarios


def _warn_of_correlation(samples: pd.DataFrame) -> None:
    numbers = samples.select_dtypes("number").drop_duplicates()
    threshold = max(MAX_CORRELATION, min(0.9, 4 / np.sqrt(max(len(numbers), 1))))
    correlations = numbers.corr()
    for first, second in combinations(numbers, 2):
        if abs(correlation := correlations[first][second]) > threshold:
            warn_caller(
                f"{first} and {second} have a correlation of {correlation:.2f} in the drivers, but "
                "are sampled independently, so some combinations may be far from any training run."
            )
            return
