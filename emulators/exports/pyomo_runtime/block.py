"""Unrolling a plan over the years, as a Pyomo block."""

import math
from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np
import pyomo.environ as pyo

from emulators.exports.pyomo_runtime.entries import (
    BlockError,
    BlockInputs,
    evaluate_entries,
    is_number,
)
from emulators.exports.pyomo_runtime.interpreter import Interpreter
from emulators.exports.pyomo_runtime.plan import Plan
from emulators.exports.pyomo_runtime.ranges import (
    RangeFinding,
    WithinRange,
    find_active_bounds,
    find_excess,
    get_feature_variable,
    select_bounded_inputs,
    update_bounds,
    warn_of_findings,
)
from emulators.exports.pyomo_runtime.stepping import (
    RunState,
    advance_checks,
    advance_memory,
    check_year,
    read_features,
)


def unroll_plan(
    plan: Plan,
    initial_state: RunState,
    years: Iterable[int] | None,
    inputs: BlockInputs,
    within_range: WithinRange,
    *,
    warning_category: type[Warning] = UserWarning,
    stacklevel: int = 4,
) -> pyo.Block:
    """Build the block that continues from `initial_state` through `years`.

    If `years` is None, which needs a plan without a time axis, no component is indexed by year.
    """
    if years is None and plan["has_time_axis"]:
        raise BlockError("`years` is None, but this emulator has a time axis.")
    has_years = years is not None
    step_years = [plan["first_year"]] if years is None else list(years)
    year_indices = {year: (year,) if has_years else () for year in step_years}
    interpreter, columns = Interpreter(plan), plan["columns"]
    block, targets = interpreter.block, [tuple(target) for target in plan["targets"]]
    block.feature = pyo.Var([c["label"] for c in columns if not c["is_static"]], step_years)
    block.static_feature = pyo.Var([c["label"] for c in columns if c["is_static"]])
    block.value = pyo.Expression([t + index for t in targets for index in year_indices.values()])
    block.target_coordinates = {
        target: {name: values[index] for name, values in plan["target_coordinates"].items()}
        for index, target in enumerate(targets)
    }

    bounded_inputs = select_bounded_inputs(plan, within_range)
    state, bounded_features = initial_state, []
    features_by_year: dict[int, np.ndarray] = {}
    for year in step_years:
        check_year(plan, state, year)
        features = read_features(interpreter, state, inputs, "inputs", year)
        is_first_year = not features_by_year
        if is_first_year:
            _check_static_history(plan, state, features)
        features_by_year[year] = features.copy()
        for index, column in enumerate(columns):
            variable, feature = get_feature_variable(block, column, year), features[0, index]
            if is_number(feature):
                variable.fix(feature)
                continue
            features[0, index] = variable
            if is_first_year or not column["is_static"]:
                interpreter.define_variable(variable, feature, sum(column["training_bounds"]) / 2)
                if column["variable"] in bounded_inputs:
                    bounded_features.append((variable, feature, column["training_bounds"]))
        state, values = advance_memory(interpreter, state, features, year)
        for target, value in zip(targets, values[0].tolist(), strict=True):
            block.value[target + year_indices[year]] = value

    # Partial functions, unlike closures, follow the block through `clone` and `pickle`.
    block.update_bounds = partial(update_bounds, bounded_features)
    block.check_range = partial(
        _check_range, plan, block, initial_state, features_by_year, has_years, warning_category
    )
    block.update_bounds()
    block.check_range(data_only=True, stacklevel=stacklevel)
    return block


def _check_static_history(plan: Plan, state: RunState, features: np.ndarray) -> None:
    """Raise BlockError if the history has memorised other static values than `features`."""
    if not plan["is_recurrent"] or state.year is None:
        return
    values = evaluate_entries(features, data_only=True)[0]
    for column, value, history_value in zip(
        plan["columns"], values, state.features[0], strict=True
    ):
        if column["is_static"] and not math.isclose(value, history_value, rel_tol=1e-6):
            raise BlockError(
                f"This emulator is recurrent, so the state after `history` depends on the static "
                f"input {column['variable']}. Pass the same fixed value in `inputs`, or omit "
                f"`history` and start `years` in {state.start_year}."
            )


def _check_range(
    plan: Plan,
    block: pyo.Block,
    state: RunState,
    features_by_year: Mapping[int, np.ndarray],
    has_years: bool,
    warning_category: type[Warning],
    *,
    data_only: bool = False,
    stacklevel: int = 2,
) -> list[RangeFinding]:
    """Return, and warn of, the bounds that are active or exceeded at the variables' values.

    With `data_only`, ignore whatever depends on a free variable. `stacklevel` is the warning's.
    """
    interpreter = Interpreter(plan)
    findings: list[RangeFinding] = []
    for year, features in features_by_year.items():
        values = evaluate_entries(features, data_only)
        state = advance_checks(interpreter, state, values, year)
        year_findings = [
            *find_excess("year", year, plan["trained_years"]),
            *(finding for _, finding in state.flags.values()),
            *find_active_bounds(plan, block, year, values[0]),
        ]
        findings += {
            finding.name: finding._replace(year=year if has_years else None)
            for finding in year_findings
        }.values()
        state = state._replace(features=values, year=year)
    warn_of_findings(findings, warning_category, stacklevel + 1)
    return findings
