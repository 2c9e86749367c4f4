"""The inputs of the runs that an emulator was trained on, which a design must not repeat."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from emulators.analysis.design_result import MEMBER
from emulators.analysis.driver_factors import DriverOptions, read_available_features
from emulators.analysis.factors import Factor, ValueFactor
from emulators.analysis.space import InputSpace, is_time_series
from emulators.data.errors import EmulithError, format_list
from emulators.forms.gaussian_process import GaussianProcess
from emulators.inference.features import DriverSource
from emulators.model.timeline import interpolate

MAX_EXISTING_RUN_COUNT = 5_000


@dataclass(frozen=True, eq=False)
class ExistingRuns:
    """The runs so far.

    Attributes:
        features: Their transformed inputs, [time step, run, column].
        table: Their value of each `ValueFactor` that is designed.
        members: Their names.
        note: A sentence that says where they came from.
    """

    features: np.ndarray
    table: pd.DataFrame
    members: Sequence[str]
    note: str


def read_existing_runs(
    space: InputSpace,
    factors: Sequence[Factor],
    source: DriverSource | None,
    options: DriverOptions,
) -> ExistingRuns:
    """Read the values of `factors` from `source`, or else from the emulator's Gaussian process."""
    model, members = space.model, []
    columns = np.concatenate([factor.columns for factor in factors])
    if source is not None:
        required_names = {model.inputs.columns[index].variable for index in columns}
        other_names = model.inputs.column_slices.keys() - required_names
        inputs, features = read_available_features(model, source, options, other_names)
        if missing_names := sorted(required_names - inputs.column_slices.keys()):
            raise EmulithError(f"The existing runs lack {format_list(missing_names)}.")
        indices = [inputs.columns.index(model.inputs.columns[index]) for index in columns]
        values = features.values[..., indices]
        if features.has_time_axis:
            values = interpolate(features.years, values, space.step_years)
        members = list(map(str, features.scenarios.get(MEMBER, ())))
    else:
        values = _read_inducing_rows(space, factors, columns)[None]
    values = np.unique(values, axis=1) if values.size else values
    if (run_count := values.shape[1]) > MAX_EXISTING_RUN_COUNT:
        raise EmulithError(
            f"{run_count} existing runs exceed the limit of {MAX_EXISTING_RUN_COUNT}."
        )
    note = f"The design avoids {run_count} existing runs"
    note += "." if source is not None else ", which the Gaussian process records."
    if not run_count:
        note = (
            "The runs so far are unknown. Pass them as `existing` (--existing) to fill their gaps."
        )
    rows = np.zeros((len(values), run_count, len(model.inputs.columns)))
    rows[..., columns] = values
    table = {
        factor.name: np.array(factor.variable.categories)[
            rows[-1][:, factor.columns].argmax(axis=1)
        ]
        if factor.variable.categories
        else rows[-1, :, factor.columns[0]]
        for factor in factors
        if isinstance(factor, ValueFactor)
    }
    rows = np.broadcast_to(rows, (len(space.step_years), *rows.shape[1:]))
    return ExistingRuns(rows, pd.DataFrame(table), members, note)


def _read_inducing_rows(
    space: InputSpace, factors: Sequence[Factor], columns: np.ndarray
) -> np.ndarray:
    """Return [row, column] of the static `columns`, from the processes that read all of them."""
    parts = [np.zeros((0, len(columns)))]
    if not all(
        isinstance(factor, ValueFactor) and not is_time_series(space.model, factor.variable)
        for factor in factors
    ):
        return parts[0]
    for stack in space.model.stacks:
        if not isinstance(stack.form, GaussianProcess):
            continue
        for index in range(len(stack.targets)):
            process = stack.select_models(slice(index, index + 1))
            input_columns = process.input_map.columns[0].tolist()
            if set(columns.tolist()) <= set(input_columns):
                rows = process.parameters["centers"][0].T * process.scale[0] + process.center[0]
                rows = rows[process.parameters["precisions"].ravel() > 0]
                parts.append(rows[:, [input_columns.index(column) for column in columns]])
    # Single precision merges the copies of a run that differ by rounding.
    return np.vstack(parts).round(12).astype(np.float32).astype(float)
