"""Exporting an emulator to Pyomo, as a block in this process or as a self-contained file."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from importlib import resources
from typing import TYPE_CHECKING, Any

import numpy as np

from emulators.data.errors import EmulithError, import_optional
from emulators.exports import codegen
from emulators.exports.header import generate_header
from emulators.exports.pyomo_planning import build_plan
from emulators.exports.routines import flatten_states
from emulators.exports.selection import TargetSelection
from emulators.inference.stepping import State
from emulators.model.ranges import RangeWarning

if TYPE_CHECKING:
    from pyomo.environ import Block

# Each module imports only from those before it.
RUNTIME_MODULES = ("plan", "entries", "interpreter", "ranges", "stepping", "block")
RUNTIME_IMPORT = re.compile(r"^from emulators\S+ import (\([^)]*\)|.*)\n", re.MULTILINE)
PLAN_LINE_LENGTH = 90


def build_block(
    selection: TargetSelection,
    state: State,
    years: Iterable[int] | None,
    inputs: Mapping[str, Any],
    within_range: bool | str | Iterable[str] | None,
) -> Block:
    """Build the block of `Emulator.to_pyomo`.

    Args:
        selection: The result of `select_targets`.
        state: The state of `selection.emulator` before the first of `years`.
        years: As in `Emulator.to_pyomo`.
        inputs: As in `Emulator.to_pyomo`.
        within_range: As in `Emulator.to_pyomo`.

    Returns:
        A block with `value[sector, region, year]`, or `value[sector, region]` if `years` is None.

    Raises:
        EmulithError: If Pyomo is not installed, the emulator is not smooth, `state` has several
            scenarios, or an input or its history is missing or invalid.
    """
    import_optional("pyomo", "pyomo")
    from emulators.exports.pyomo_runtime.block import unroll_plan
    from emulators.exports.pyomo_runtime.entries import BlockError
    from emulators.exports.pyomo_runtime.ranges import RangeFinding
    from emulators.exports.pyomo_runtime.stepping import RunState

    if state.scenario_count > 1:
        raise EmulithError(
            f"A block is one scenario, but `history` and `baseline` have {state.scenario_count}."
        )
    plan = build_plan(selection, state.unit_factors)
    flagged_until = np.broadcast_to(state.flagged_until, (1, len(plan["checks"])))[0].tolist()
    run_state = RunState(
        offset=state.offset,
        extrapolate=state.extrapolate,
        memory=[array[:, 0] for array in flatten_states(*state.stack_states)],
        check_memory=[array[:, 0] for array in flatten_states(state.check_states)],
        flags={
            index: (flagged_until[index], RangeFinding(check["label"], None, "exceeded"))
            for index, check in enumerate(plan["checks"])
            if flagged_until[index] > -np.inf
        },
        features=np.zeros_like(state.offset) if state.features is None else state.features,
        start_year=None if state.start_year is None else int(state.start_year),
        year=None if state.year is None else int(state.year),
    )
    try:
        return unroll_plan(
            plan,
            run_state,
            years,
            inputs,
            within_range,
            warning_category=RangeWarning,
            stacklevel=5,
        )
    except BlockError as error:
        raise EmulithError(str(error)) from None


def generate_source(selection: TargetSelection, name: str) -> str:
    """Return the Python file of `selection`. A module needs no prefix, so `name` is unused."""
    plan = json.dumps(build_plan(selection), default=lambda array: array.tolist())
    package = resources.files("emulators.exports.pyomo_runtime")
    modules = [(package / f"{module}.py").read_text("utf-8") for module in RUNTIME_MODULES]
    values = {
        "header": generate_header(selection, "#", first_index=0),
        "runtime": RUNTIME_IMPORT.sub("", "\n\n".join(modules)),
        "plan": "\n".join(
            f"    {plan[start : start + PLAN_LINE_LENGTH]!r}"
            for start in range(0, len(plan), PLAN_LINE_LENGTH)
        ),
    }
    return codegen.render_template("emulator.py.txt", values)
