"""The role of each column of an ensemble, its default inputs, and its run weights."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from emulators.data.ensemble import Column, Drivers, Ensemble
from emulators.data.errors import EmulithError, make_unknown_name_error
from emulators.data.labels import normalize_label
from emulators.tables.categorical import describe_row
from emulators.tables.impact_arrays import Impacts
from emulators.tables.impact_columns import find_run_attributes, is_parameter
from emulators.tables.joining import JoinedArray
from emulators.tables.request import ReadRequest

WEIGHT_HEADINGS = ("weight", "weights")


def assign_roles(
    ensemble: Ensemble,
    impacts: Impacts,
    joined: Sequence[JoinedArray],
    request: ReadRequest,
    weight_column: str | None,
) -> Ensemble:
    """Complete an ensemble with what follows from the roles of its columns.

    Args:
        ensemble: The ensemble with its joined drivers.
        impacts: The impacts that it was built from.
        joined: The arrays of its drivers.
        request: The request that read the drivers.
        weight_column: The static input or run attribute that holds the weights, if any.

    Returns:
        The ensemble with `column_roles`, `default_inputs` and `run_weights`, and with its numeric
        run attributes among the static inputs.

    Raises:
        EmulithError: If `weight_column` does not exist, or a weight is invalid.
    """
    drivers, classes = ensemble.drivers, impacts.column_classes
    attributes = find_run_attributes(
        {name: impacts.labels[name] for name in impacts.label_order},
        len(drivers.scenarios),
        {name for array, _ in joined for name in array.labels},
    )
    roles = {name: "run attribute" if name in attributes else "label" for name in impacts.labels}
    roles |= dict.fromkeys(classes.target_dimensions, "target dimension")
    roles |= dict.fromkeys(classes.target_attributes, "target attribute")
    roles |= {column.variable: "driver" for column in drivers.columns}
    for column, values in drivers.static.items():
        roles[column.variable] = "static input" if values.dtype.kind == "f" else "categorical input"
    for name in (*classes.row_attributes, *request.ignored_columns.values()):
        roles.setdefault(name, "ignored")

    # A number that selects a driver series, such as `rcp`, is represented by that series.
    series_labels = {name for array, _ in joined if array.has_time_axis for name in array.labels}
    parameters = {
        Column(name): label_values
        for name, column in impacts.labels.items()
        if is_parameter(name, column)
        and (label_values := drivers.get_static_values(Column(name))) is not None
    }
    static = dict(drivers.static) | {
        column: values
        for column, values in parameters.items()
        if column.variable in attributes and request.match_variable(column.variable)
    }
    candidates = dict(drivers.static) | {
        column: values
        for column, values in parameters.items()
        if column.variable not in series_labels
    }
    run_weights = None
    if weight_column is not None:
        column, run_weights = _extract_weights(weight_column, drivers, impacts)
        roles[column.variable] = "weight"
        static.pop(column, None)
        candidates.pop(column, None)
    default_inputs = [column.variable for column in drivers.columns]
    default_inputs += _select_informative_inputs(candidates, request)
    return replace(
        ensemble,
        drivers=replace(drivers, static=static),
        column_roles=roles,
        default_inputs=tuple(dict.fromkeys(default_inputs)),
        run_weights=run_weights,
    )


def _select_informative_inputs(
    candidates: Mapping[Column, np.ndarray], request: ReadRequest
) -> list[str]:
    """Return the static variables that can inform a prediction for a new run."""
    names: list[str] = []
    rejected: list[str] = []
    for column, values in candidates.items():
        distinct_count = len(np.unique(values))
        is_identifier = values.dtype.kind != "f" and 2 * distinct_count > len(values)
        is_constant = distinct_count == 1 and column.region is None
        is_weight = column.variable.lower() in WEIGHT_HEADINGS
        (rejected if is_identifier or is_constant or is_weight else names).append(column.variable)
    if request.variables is None:
        request.notes.add(
            "Not default inputs, being constant, a weight, or text that differs between most runs",
            rejected,
        )
    return names


def _extract_weights(name: str, drivers: Drivers, impacts: Impacts) -> tuple[Column, np.ndarray]:
    names = [*impacts.labels, *(column.variable for column in drivers.static if not column.region)]
    match = next(
        (other for other in names if normalize_label(other) == normalize_label(name)), None
    )
    if match is None:
        raise make_unknown_name_error("weight column with one value for each run", name, names)
    weights = drivers.get_static_values(Column(match))
    if weights is None or weights.dtype.kind != "f":
        raise EmulithError(f"The weight column {match!r} has text; expected numbers.")
    if (weights < 0).any() or not weights.any():
        row = int(weights.argmin())
        raise EmulithError(
            f"The weight column {match!r} is {weights[row]:g} for "
            f"{describe_row(impacts.labels, row)}; expected weights >= 0, not all zero."
        )
    return Column(match), weights
