"""Stepping one year at a time, as an integrated assessment model does."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from emulators.data.errors import EmulithError
from emulators.inference.features import DriverSource, describe_scenario, read_features
from emulators.model.baseline import Baseline, compute_offset
from emulators.model.emulator_model import EmulatorModel
from emulators.model.input_map import States
from emulators.model.inputs import YEAR, StepDrivers
from emulators.model.timeline import group_by_years, interpolate
from emulators.ops.numpy_backend import NUMPY


@dataclass(frozen=True, eq=False, repr=False)
class State:
    """The immutable state of a run between two steps. An optimiser can branch from it.

    `year` and `in_range` are for callers. The other attributes are internal.

    Attributes:
        year: The year of the last step, or the last year of the history.
        in_range: Whether each value of the last step was within the training range.
        offset: The offset of `Inputs.transform`, [scenario or 1, column].
        unit_factors: The factors of `Inputs.transform`, [column].
        extrapolate: Whether inputs far outside the training range are accepted.
        stack_states: The state of each stack, after every time step from `start_year` to `year`.
        scenario_count: The number of scenarios in the batch.
        check_states: The state of the range checks' memory features.
        flagged_until: The last year that each range check's violations so far affect.
        start_year: The first year of the run or of its history.
        features: The transformed inputs of the last step, [scenario, column].
        has_warned: Whether this run has emitted its RangeWarning.
        last_step: The arguments of the last forward pass, if intervals need its variance.
    """

    offset: np.ndarray
    unit_factors: np.ndarray
    extrapolate: bool
    stack_states: tuple[States, ...]
    scenario_count: int
    check_states: States = ()
    flagged_until: np.ndarray | float = -math.inf
    year: float | None = None
    start_year: float | None = None
    features: np.ndarray | None = None
    in_range: np.ndarray | None = None
    has_warned: bool = False
    last_step: tuple[tuple[States, ...], np.ndarray] | None = None


def create_state(
    model: EmulatorModel,
    history: DriverSource | None,
    baseline: Baseline,
    units: Mapping[str, str] | None,
    extrapolate: bool,
) -> State:
    """Return the state before the first step. See `Emulator.start`."""
    if history is None:
        history_features = None
        offset = compute_offset(model.inputs, baseline)
        factors = model.inputs.get_unit_factors(units or {})
    else:
        history_features = read_features(model, history, baseline, units)
        offset, factors = history_features.offset, history_features.unit_factors
    scenario_count = len(offset if history_features is None else history_features.scenarios)
    stack_states = model.forward_pass.create_states(scenario_count)
    checks = model.range_checks
    state = State(
        offset,
        factors,
        extrapolate,
        stack_states,
        scenario_count,
        checks.create_states(scenario_count),
    )
    if history_features is None or not model.timeline.lookback_steps:
        return state
    years, features = history_features.years, history_features.values
    start_years = years[:1]
    if (year_mask := history_features.year_mask) is not None:
        for mask, indices in group_by_years(year_mask):
            if not mask[-1]:
                scenario = describe_scenario(history_features.scenarios, indices[0])
                raise EmulithError(
                    f"`history` ends in {years[mask][-1]} for {scenario}; expected {years[-1]}, "
                    "since all scenarios of a state are in the same year."
                )
            model.timeline.list_step_years(years[mask])  # Raises if a gap is too long.
        start_years = years[year_mask.argmax(axis=1)]
    check_states, flagged_until = state.check_states, state.flagged_until
    if len(step_years := model.timeline.list_step_years(years)):
        rows = interpolate(years, features, step_years)
        if not extrapolate:
            model.training_range.check_extrapolation(rows)
        # One year per call, so that a large batch needs no more memory here than in a step.
        for year, row in zip(step_years, rows, strict=True):
            stack_states, _ = model.forward_pass.step(NUMPY, stack_states, row[None])
            check_states, values = checks.step(NUMPY, check_states, row[None])
            if year < start_years.max():
                started_mask = (start_years <= year)[:, None]
                stack_states = tuple(_reset_states(s, started_mask) for s in stack_states)
                check_states = _reset_states(check_states, started_mask)
                values = np.where(started_mask, values, np.nan)
            if checks.has_lookback:
                _, flagged_until = checks.find_violations(values, year[None], flagged_until)
    return replace(
        state,
        stack_states=stack_states,
        check_states=check_states,
        flagged_until=flagged_until,
        year=years[-1],
        start_year=start_years.max(),
        features=features[-1],
    )


def _reset_states(states: States, keep_mask: np.ndarray) -> States:
    """Return `states` with the initial state for the scenarios not in `keep_mask` [scenario, 1]."""
    return tuple(tuple(np.where(keep_mask, a, 0) for a in arrays) for arrays in states)


def advance_state(
    model: EmulatorModel, state: State, drivers: StepDrivers
) -> tuple[State, np.ndarray]:
    """Return the next state and the values of one step. See `Emulator.step`."""
    next_state, _, rows, is_batch = advance_inputs(model, state, drivers)
    stack_states, outputs = model.forward_pass.step(NUMPY, next_state.stack_states, rows)
    outputs = outputs[0, -next_state.scenario_count :]
    if not is_batch and next_state.scenario_count == 1:
        outputs = outputs[0]
    last_step = (next_state.stack_states, rows) if model.relative_variance else None
    return replace(next_state, stack_states=stack_states, last_step=last_step), outputs


def advance_inputs(
    model: EmulatorModel, state: State, drivers: StepDrivers
) -> tuple[State, np.ndarray, np.ndarray, bool]:
    """Validate, transform and range-check one step, without running the stacks.

    Returns:
        The next state, whose `stack_states` are not yet advanced; the caller's values
        [scenario or 1, column]; the features [1, row, column] of each time step up to this one;
        and whether `drivers` is a batch.
    """
    values, is_batch = model.inputs.read_step_values(drivers)
    if len(values) not in (1, state.scenario_count):
        state = _repeat_state(state, len(values))
    features = model.inputs.transform(NUMPY, values, state.offset, state.unit_factors)
    if len(features) < state.scenario_count:
        features = features.repeat(state.scenario_count, axis=0)
    year = drivers.get(YEAR)
    rows = interpolate_features(model, state, year, features)
    checks = model.range_checks
    check_states, check_values = checks.step(NUMPY, state.check_states, rows)
    check_values = check_values.reshape(-1, state.scenario_count, check_values.shape[-1])
    years = step_years = _parse_years(year, state.scenario_count)
    if len(check_values) > 1:
        step_years = years - model.time_step * np.arange(len(check_values))[::-1]
    violations, flagged_until = checks.find_violations(
        check_values, step_years, state.flagged_until
    )
    violations = violations[-1]
    first_year, last_year = checks.common_years
    is_outside = violations.any() or not all(first_year <= y <= last_year for y in years.tolist())
    in_range = np.ones((state.scenario_count, len(model.outputs.targets)), bool)
    if is_outside:
        if not state.extrapolate:
            model.training_range.check_extrapolation(features)
        if not state.has_warned:
            checks.emit_warning(check_values[-1], violations.any(axis=0), years)
        in_range = checks.find_targets_in_range(violations)
        if len(years):
            in_range &= ~checks.find_untrained_years(years)
    if not is_batch and state.scenario_count == 1:
        in_range = in_range[0]
    next_state = State(
        offset=state.offset,
        unit_factors=state.unit_factors,
        extrapolate=state.extrapolate,
        stack_states=state.stack_states,
        scenario_count=state.scenario_count,
        check_states=check_states,
        flagged_until=flagged_until,
        year=year,
        start_year=year if state.start_year is None else state.start_year,
        features=features,
        in_range=in_range,
        has_warned=state.has_warned or bool(is_outside),
    )
    return next_state, values, rows, is_batch


def _parse_years(year: ArrayLike | None, scenario_count: int) -> np.ndarray:
    """Return a step's `year` as a vector, which is empty if the step states none."""
    if year is None:
        return np.empty(0)
    try:
        years = np.asarray(year, float).ravel()
    except TypeError, ValueError:
        years = np.empty(0)
    if len(years) not in (1, scenario_count):
        raise EmulithError(f"`year` must be a number, or one for each scenario, but got {year!r}.")
    return years


def interpolate_features(
    model: EmulatorModel, state: State, year: ArrayLike | None, features: np.ndarray
) -> np.ndarray:
    """Return the features [1, row, column] of each time step after `state.year`, up to `year`."""
    timeline = model.timeline
    if not timeline.lookback_steps:
        return features[None]
    year = np.asarray(year).tolist()
    if not isinstance(year, int | float) or not timeline.is_step_year(year):
        raise EmulithError(
            f"This emulator has memory, so a step needs one `year`, and "
            f"{timeline.describe_steps()}. Got {year!r}."
        )
    if state.year is not None and year <= state.year:
        raise EmulithError(f"`year` is {year}; expected a year after {state.year} (`state.year`).")
    history_start = timeline.get_history_start(year)
    if not timeline.has_history(year, year if state.start_year is None else state.start_year):
        raise EmulithError(
            f"This emulator has memory: {year} depends on the drivers from {history_start} on. "
            "Pass the earlier years to `start(history=...)`."
        )
    if state.year is None or state.features is None or year - state.year == timeline.time_step:
        return features[None]
    endpoints = np.array([state.year, year])
    step_years = timeline.list_step_years(endpoints)
    interpolated = interpolate(
        endpoints, np.stack([state.features, features]), step_years[step_years > state.year]
    )
    return interpolated.reshape(1, -1, features.shape[-1])


def compute_interval(
    model: EmulatorModel, values: np.ndarray, level: float, state: State | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper ends for a step's `values`. See `Emulator.interval`."""
    model.outputs.get_intervals()
    rows, variances = np.atleast_2d(np.asarray(values, float)), None
    expected_shape = (
        len(rows) if state is None else state.scenario_count,
        len(model.outputs.targets),
    )
    if rows.shape != expected_shape:
        raise EmulithError(
            f"`values` has the shape {np.shape(values)}; expected {expected_shape[1]} targets for "
            f"each of {expected_shape[0]} scenario(s)."
        )
    if state is not None and model.relative_variance:
        if state.last_step is None:
            raise EmulithError("`state` must be the one that `step` returned with `values`.")
        stack_states, features = state.last_step
        features = features.reshape(-1, state.scenario_count, features.shape[-1])
        variances = model.relative_variance.compute_runs(features, stack_states)[..., -1:]
    ends = model.outputs.compute_interval(rows.T[..., None], level, variances)
    lower, upper = (end[..., 0].T.reshape(np.shape(values)) for end in ends.values())
    return lower, upper


def _repeat_state(state: State, scenario_count: int) -> State:
    """Repeat the state of one scenario for a batch of `scenario_count`."""
    if state.scenario_count > 1:
        raise EmulithError(
            f"`drivers` has {scenario_count} scenarios; expected 1 or {state.scenario_count} "
            "(`state.scenario_count`)."
        )

    def repeat_states(states: States) -> States:
        return tuple(tuple(a.repeat(scenario_count, axis=1) for a in arrays) for arrays in states)

    return replace(
        state,
        stack_states=tuple(map(repeat_states, state.stack_states)),
        check_states=repeat_states(state.check_states),
        features=None if state.features is None else state.features.repeat(scenario_count, axis=0),
        scenario_count=scenario_count,
    )
