"""The trace of one time step of one scenario, from which all exported code is generated."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from emulators.exports.selection import TargetSelection
from emulators.ops.tracing import TRACER, TracedArray, sort_topologically


@dataclass(frozen=True, eq=False)
class Routine:
    """A traced function from `argument` and `state` to `result` and `next_state`.

    `next_state` is empty if the routine only reads its state.
    """

    argument: TracedArray
    state: tuple[TracedArray, ...]
    result: TracedArray
    next_state: tuple[TracedArray, ...] = ()

    @cached_property
    def nodes(self) -> list[TracedArray]:
        """The arrays to compute, in topological order."""
        arrays = sort_topologically([self.result, *self.next_state])
        return [array for array in arrays if array.arguments]


class Routines(NamedTuple):
    """The traced functions of an emulator.

    Attributes:
        compute_offset: From the base period's means to the offset.
        transform_inputs: From the caller's values to the features. Its state is the offset.
        compute_values: From the features to the selected targets' values. Its state is the memory.
        compute_check_values: From the features to the quantities that the range checks bound. Its
            state is the checks' memory.
    """

    compute_offset: Routine
    transform_inputs: Routine
    compute_values: Routine
    compute_check_values: Routine


def trace_routines(selection: TargetSelection, unit_factors: np.ndarray | None = None) -> Routines:
    """Trace `selection`. `unit_factors` [column] converts the caller's units."""
    model = selection.emulator
    inputs, checks, training_range = model.inputs, model.range_checks, model.training_range
    ones = np.ones((1, 1, len(inputs.columns)))
    raw_values, offset = TracedArray(ones), TracedArray(ones)
    features = TracedArray(ones * (training_range.lower + training_range.upper) / 2)
    transformed = inputs.transform(
        TRACER, raw_values, offset, ones if unit_factors is None else unit_factors
    )

    states = tuple(
        tuple(tuple(map(TracedArray, arrays)) for arrays in stack_states)
        for stack_states in model.forward_pass.create_states(1)
    )
    next_states, values = model.forward_pass.step(TRACER, states, features)
    selected_values = TRACER.take(values, selection.selected_indices)

    check_states = tuple(tuple(map(TracedArray, arrays)) for arrays in checks.create_states(1))
    next_check_states, check_values = checks.step(TRACER, check_states, features)
    return Routines(
        Routine(raw_values, (), inputs.apply_logarithms(TRACER, raw_values)),
        Routine(raw_values, (offset,), transformed),
        Routine(features, flatten_states(*states), selected_values, flatten_states(*next_states)),
        Routine(
            features, flatten_states(check_states), check_values, flatten_states(next_check_states)
        ),
    )


def flatten_states[T](*states: tuple[tuple[T, ...], ...]) -> tuple[T, ...]:
    """Return the arrays of `states`, in the order of `Routine.state`."""
    return tuple(array for state in states for arrays in state for array in arrays)


def list_traced_arguments(array: TracedArray) -> list[TracedArray]:
    return [argument for argument in array.arguments if isinstance(argument, TracedArray)]
