"""Advancing the state of a run through the years, on numbers or Pyomo expressions."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from emulators.exports.pyomo_runtime.entries import (
    BlockError,
    BlockInputs,
    evaluate_entries,
    list_history_years,
    read_columns,
    read_entry,
)
from emulators.exports.pyomo_runtime.interpreter import Interpreter
from emulators.exports.pyomo_runtime.plan import Plan
from emulators.exports.pyomo_runtime.ranges import RangeFlags, check_extrapolation, update_flags


class RunState(NamedTuple):
    """The transform's `offset`, and the `memory` of a run from `start_year` to `year`.

    `features` [1, column] are those of `year`. The range checks use `check_memory` and `flags`.
    """

    offset: np.ndarray
    extrapolate: bool
    memory: Sequence[np.ndarray]
    check_memory: Sequence[np.ndarray]
    flags: RangeFlags
    features: np.ndarray
    start_year: int | None = None
    year: int | None = None


def create_state(
    plan: Plan, baseline: BlockInputs, history: BlockInputs, inputs: BlockInputs, extrapolate: bool
) -> RunState:
    """Return the state after `history`. A static input that `history` lacks is read in `inputs`."""
    columns, interpreter = plan["columns"], Interpreter(plan)
    means = np.zeros((1, len(columns)))
    for index, column in enumerate(columns):
        if column["has_base_period"]:
            means[0, index] = read_entry(baseline, "baseline", column, None)
    offset, _ = interpreter.run_routine("compute_offset", means, [])
    memory, check_memory = (
        [np.zeros(shape) for shape in plan["routines"][name]["state_shapes"]]
        for name in ("compute_values", "compute_check_values")
    )
    state = RunState(offset, extrapolate, memory, check_memory, {}, np.zeros_like(means))
    if not plan["lookback_steps"]:
        return state

    static_names = {column["variable"] for column in columns if column["is_static"]}
    entries = {**{name: inputs[name] for name in static_names if name in inputs}, **history}
    midpoints = [sum(column["training_bounds"]) / 2 for column in columns]
    for year in list_history_years(plan, history):
        features = evaluate_entries(read_features(interpreter, state, entries, "history", year))
        features = np.where(np.isnan(features), midpoints, features)
        state = advance_checks(interpreter, state, features, year)
        state, _ = advance_memory(interpreter, state, features, year)
    return state


def read_features(
    interpreter: Interpreter, state: RunState, inputs: BlockInputs, parameter_name: str, year: int
) -> np.ndarray:
    """Return the transformed entries [1, column] of `inputs` in `year`."""
    plan = interpreter.plan
    entries = read_columns(plan, inputs, parameter_name, year)
    features, _ = interpreter.run_routine("transform_inputs", entries, [state.offset])
    if not state.extrapolate and (not plan["lookback_steps"] or year >= plan["first_year"]):
        check_extrapolation(plan, features, year)
    return features


def advance_memory(
    interpreter: Interpreter, state: RunState, features: np.ndarray, year: int
) -> tuple[RunState, np.ndarray]:
    """Run every time step up to `year`. Returns the next state and the values [1, target]."""
    memory, values = state.memory, np.empty((1, 0))
    for _, step_features in _interpolate_time_steps(interpreter.plan, state, features, year):
        values, memory = interpreter.run_routine("compute_values", step_features, memory)
    start_year = year if state.start_year is None else state.start_year
    return state._replace(
        memory=memory, features=features, start_year=start_year, year=year
    ), values


def advance_checks(
    interpreter: Interpreter, state: RunState, features: np.ndarray, year: int
) -> RunState:
    """Update the state's `check_memory` and `flags` up to `year`, on numeric `features`."""
    plan, memory = interpreter.plan, state.check_memory
    flags = state.flags if plan["lookback_steps"] else {}
    for step_year, step_features in _interpolate_time_steps(plan, state, features, year):
        values, memory = interpreter.run_routine("compute_check_values", step_features, memory)
        flags = update_flags(plan, flags, values[0], step_year)
    return state._replace(check_memory=memory, flags=flags)


def check_year(plan: Plan, state: RunState, year: int) -> None:
    """Raise BlockError if the emulator has memory and `year` does not continue `state`."""
    if not plan["lookback_steps"]:
        return
    first_year, time_step = plan["first_year"], plan["time_step"]
    if not _is_step_year(plan, year):
        raise BlockError(
            f"{year} is no time step: they are every {time_step} years from {first_year}."
        )
    if state.year is not None and year <= state.year:
        raise BlockError(f"The run has reached {state.year}, so it cannot step to {year}.")
    required_year = int(max(plan["latest_start_year"], year - plan["lookback_steps"] * time_step))
    if required_year < (year if state.start_year is None else state.start_year):
        raise BlockError(
            f"This emulator has memory: {year} depends on the drivers from {required_year} on. "
            "Pass the earlier years as `history=`."
        )


def _is_step_year(plan: Plan, year: int) -> bool:
    return year >= plan["first_year"] and (year - plan["first_year"]) % plan["time_step"] == 0


def _interpolate_time_steps(
    plan: Plan, state: RunState, features: np.ndarray, year: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each time step after `state.year`, up to `year`, with its features."""
    if not plan["lookback_steps"]:
        yield year, features
        return
    previous_year = year - 1 if state.year is None else state.year
    if year > plan["first_year"] and year - previous_year > plan["max_gap_years"]:
        raise BlockError(
            f"This emulator has memory, and the years skip from {previous_year} to {year}. "
            f"It interpolates across {plan['max_gap_years']} years at most."
        )
    for step_year in range(int(previous_year) + 1, int(year)):
        if _is_step_year(plan, step_year):
            fraction = (step_year - previous_year) / (year - previous_year)
            yield step_year, (1 - fraction) * state.features + fraction * features
    if _is_step_year(plan, year):
        yield year, features
