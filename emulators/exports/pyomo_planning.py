"""Converting an emulator's trace to the `Plan` that `pyomo_runtime` unrolls."""

import numpy as np

from emulators.data.errors import EmulithError
from emulators.exports.codegen import Operand, expand_constant
from emulators.exports.pyomo_runtime.plan import CheckPlan, ColumnPlan, Plan, RoutinePlan
from emulators.exports.routines import Routine, list_traced_arguments, trace_routines
from emulators.exports.selection import TargetSelection
from emulators.model.emulator_model import EmulatorModel
from emulators.model.timeline import MAX_GAP_YEARS
from emulators.ops.tracing import TracedArray

# The width over which `clip` is smoothed, in standard deviations of the clipped values.
SMOOTHING_WIDTH = 2e-7
ACTIVATIONS = {"exp", "tanh", "sigmoid"}


def build_plan(selection: TargetSelection, unit_factors: np.ndarray | None = None) -> Plan:
    """Return the plan of `selection`. `unit_factors` [column] converts the caller's units."""
    model, routines = selection.emulator, trace_routines(selection, unit_factors)
    checks = model.range_checks
    # The bounds of the targets are in their units. Any other `clip` is on standardised values.
    smoothing_widths = {
        node: SMOOTHING_WIDTH * _compute_target_stds(model)
        for node in routines.compute_values.nodes
        if node.operation == "clip" and node.arguments[0].operation == "scatter_add"
    }
    constants: list[np.ndarray] = []
    return Plan(
        has_time_axis=model.has_time_axis,
        is_recurrent=any(stack.form.lookback_steps for stack in model.stacks),
        first_year=model.first_year,
        latest_start_year=selection.latest_start_year,
        time_step=model.time_step,
        lookback_steps=model.timeline.lookback_steps,
        max_gap_years=max(MAX_GAP_YEARS, model.time_step),
        input_names=selection.input_names,
        columns=_plan_columns(selection),
        checks=[
            CheckPlan(label=label, lookback_years=check.lookback_years, accepted_bounds=bounds)
            for check, label, bounds in zip(
                checks.checks,
                selection.check_labels,
                np.transpose(checks.accepted_bounds).tolist(),
                strict=True,
            )
        ],
        history_start_year=checks.history_start_year,
        trained_years=selection.trained_years,
        targets=selection.targets,
        target_coordinates={
            dimension: values[selection.selected_indices].tolist()
            for dimension, values in model.outputs.target_coordinates.items()
        },
        routines={
            name: _plan_routine(routine, constants, smoothing_widths)
            for name, routine in routines._asdict().items()
        },
        constants=constants,
    )


def _plan_columns(selection: TargetSelection) -> list[ColumnPlan]:
    model = selection.emulator
    training_bounds = _compute_training_bounds(selection).T.tolist()
    refusal_bounds = np.transpose(model.training_range.refusal_bounds).tolist()
    return [
        ColumnPlan(
            label=str(column),
            variable=column.variable,
            region=None if variable.categories else column.region,
            category=column.region if variable.categories else None,
            is_static=variable.is_static or bool(variable.categories) or not model.has_time_axis,
            has_base_period=bool(variable.relative_to),
            is_log_ratio=variable.transform == "log_ratio",
            training_bounds=training_bounds[index],
            refusal_bounds=refusal_bounds[index],
        )
        for index, (column, variable) in enumerate(
            zip(model.inputs.columns, selection.column_variables, strict=True)
        )
    ]


def _compute_training_bounds(selection: TargetSelection) -> np.ndarray:
    """Return the range [2, column] in which all selected targets were trained.

    If the targets' ranges of a column are disjoint, that of the emulator applies. The range of an
    input with a base period includes 0, which is its value in a base year.
    """
    training_range, checks = selection.emulator.training_range, selection.emulator.range_checks
    full_bounds = np.stack([training_range.lower, training_range.upper])
    lower, upper = full_bounds.copy()
    for check, (check_lower, check_upper) in zip(checks.checks, checks.bounds.T, strict=True):
        if not check.memory and not check.lookback_years:
            lower[check.column] = max(lower[check.column], check_lower)
            upper[check.column] = min(upper[check.column], check_upper)
    lower, upper = np.where(lower <= upper, [lower, upper], full_bounds)
    base_mask = [bool(variable.relative_to) for variable in selection.column_variables]
    return np.where(base_mask, [np.minimum(lower, 0), np.maximum(upper, 0)], [lower, upper])


def _compute_target_stds(model: EmulatorModel) -> np.ndarray:
    """Return the smallest positive `std` of each target's models, or 1 if it has none."""
    stds = np.full(len(model.targets), np.inf)
    for stack in model.stacks:
        stack_stds = (stack.std * stack.weight if stack.transform else stack.std)[:, 0]
        np.minimum.at(stds, stack.targets, np.where(stack_stds > 0, stack_stds, np.inf))
    return np.where(np.isinf(stds), 1.0, stds)


def _plan_routine(
    routine: Routine, constants: list[np.ndarray], smoothing_widths: dict[TracedArray, np.ndarray]
) -> RoutinePlan:
    """Return the instructions of `routine`, and append its constants to `constants`."""
    arrays = [routine.argument, *routine.state, *routine.nodes]
    array_indices = {array: index for index, array in enumerate(arrays)}
    constant_indices: dict[object, int] = {}

    def index_operand(operand: TracedArray | np.ndarray) -> int:
        if isinstance(operand, TracedArray):
            return array_indices[operand]
        signature = operand.shape, operand.dtype.kind, operand.tobytes()
        if signature not in constant_indices:
            constant_indices[signature] = len(constants)
            constants.append(operand)
        return ~constant_indices[signature]

    hidden_arrays = _find_hidden_arrays(routine)
    instructions = []
    for array in routine.nodes:
        smoothing_width = smoothing_widths.get(array, np.array([SMOOTHING_WIDTH]))
        operation, operands = _lower_operation(array, smoothing_width)
        instructions.append((operation, [*map(index_operand, operands)], array in hidden_arrays))
    return RoutinePlan(
        instructions=instructions,
        state_shapes=[array.value[:, 0].shape for array in routine.state],
        result_index=array_indices[routine.result],
        next_state_indices=[*map(index_operand, routine.next_state)],
    )


def _lower_operation(
    array: TracedArray, smoothing_width: np.ndarray
) -> tuple[str, list[TracedArray | np.ndarray]]:
    """Return the interpreter's operation and operands for `array`."""
    source, *other_arguments = array.arguments
    match array.operation, other_arguments:
        case "relu", _:
            raise EmulithError(
                "This emulator uses relu, which is not smooth, so it cannot be exported to Pyomo. "
                "Fit it with `activation: silu` or `tanh`."
            )
        case "slice", [start]:
            return "take", [source, start + np.arange(array.shape[-1])]
        case "affine", [weights, bias]:
            return "affine", [_drop_row_axis(source), weights, _drop_row_axis(bias)]
        case "take" | "gather" | "scatter_add", [*values, indices]:
            return array.operation, [*map(_drop_row_axis, [source, *values]), np.asarray(indices)]
        case "clip", _:
            return "clip", [*map(_drop_row_axis, array.arguments), smoothing_width]
    return array.operation, [*map(_drop_row_axis, array.arguments)]


def _drop_row_axis(operand: Operand) -> TracedArray | np.ndarray:
    return operand if isinstance(operand, TracedArray) else expand_constant(operand)[:, 0]


def _find_hidden_arrays(routine: Routine) -> set[TracedArray]:
    """Return the arrays that become variables: the next state, and each layer's activations."""
    hidden_arrays = set(routine.next_state)
    activated_arrays: set[TracedArray] = set()
    for array in routine.nodes:
        arguments = list_traced_arguments(array)
        if array.operation == "affine":
            hidden_arrays.update(activated_arrays.intersection(arguments[:1]))
        elif array.operation in ACTIVATIONS or activated_arrays.intersection(arguments):
            activated_arrays.add(array)
    return hidden_arrays
