"""Emulators, paths and expected values for the tests of derivatives and exports."""

import shutil
import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from emulators.data.ensemble import Target
from emulators.forms.saturated_mlp import SaturatedMlp
from emulators.model.inputs import Inputs
from emulators.model.outputs import Outputs
from emulators.model.ranges import TargetRange
from emulators.tables import read_ensemble
from tests.support import emulator_cases, synthetic
from training.fitting import fit

SMOOTH_CASES = [*emulator_cases.CASES, "bell", "blend", "coarse", "constrained"]
CASES = [*SMOOTH_CASES, "relu"]
RANGE_CASES = ["no_year", "memory", "filters", "lstm", "window", "coarse", "blend", "narrow"]
HOSTILE_TEXT = 'é"\\ */ =# \'\'\' """ $(exit(3)) {{name}}\r\n#error\nexit(3)\u2028 ??/'
# Ranges of the warming for targets that lack some runs. An export of `sea` has only the first.
NARROW_RANGES = (
    TargetRange((Target("sea", "south"),), 0, None, -0.4, 2.0),
    TargetRange((Target("heat", "north"),), 0, None, -0.4, 0.5),
)

STEPS = synthetic.iterate_steps(synthetic.build_tables()[0])
BASELINE = emulator_cases.build_baseline(STEPS)
# Three years of history, then gaps of one, five and ten years.
HISTORY = [STEPS[index] for index in (0, 1, 2)]
PATH = [STEPS[index] for index in (4, 5, 10, 20, 25)]


def require_program(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


@cache
def get_emulator(case):
    common, network = emulator_cases.COMMON, emulator_cases.NETWORK
    match case:
        case "relu":
            return fit(synthetic.build_ensemble(), "mlp", activation="relu", **common, **network)
        case "bell":
            return fit(synthetic.build_ensemble(), "anfis", membership="bell", **common)
        case "narrow":
            emulator = get_emulator("ols2")
            training_range = replace(emulator.training_range, target_ranges=NARROW_RANGES)
            return replace(emulator, training_range=training_range)
        case "no_year":
            return fit(
                synthetic.build_ensemble(), "ols1", **common | {"inputs": common["inputs"][:2]}
            )
        case "constrained":
            return _build_constrained_emulator()
        case "saturated":
            emulator = get_emulator("shared")
            return replace(emulator, stacks=tuple(map(_saturate_stack, emulator.stacks)))
        case "coarse":
            return replace(get_emulator("lstm"), time_step=5)
        case "blend":
            parts = [get_emulator(name) for name in ("memory", "saturated", "window")]
            stacks = [replace(m, weight=m.weight / 3) for part in parts for m in part.stacks]
            sectors = {
                name: replace(sector, bounds=(0.0, 1.2))
                for name, sector in parts[0].outputs.sectors.items()
            }
            outputs = replace(parts[0].outputs, sectors=sectors)
            return replace(parts[0], stacks=tuple(stacks), outputs=outputs)
    return emulator_cases.fit_emulator(case)


def _saturate_stack(stack):
    """Saturate an MLP's inputs well within their training range."""
    limits = {
        "midpoints": np.full_like(stack.center, 0.25),
        "half_ranges": np.ones_like(stack.center),
    }
    form = SaturatedMlp(stack.form.layers, stack.form.activation)
    return replace(stack, form=form, parameters={**stack.parameters, **limits})


def _build_constrained_emulator():
    """Return a blend with both transforms, a reference path with memory, and a bounded total."""
    drivers, impacts = synthetic.build_tables()
    heat = impacts[impacts.sector == "heat"]
    parts = [heat.assign(sector="cold", value=np.exp(-heat.value / 3)), heat]
    ensemble = read_ensemble(drivers, pd.concat([*parts, impacts[impacts.sector == "sea"]]))
    targets = {
        "cold": {"transform": "log"},
        "heat": {"transform": "asinh", "zero_at": {"global_temperature": 0.1}, "bounds": [None, 1]},
        "sea": {"sum_of": ["heat", "cold"]},
    }
    common = emulator_cases.COMMON | {"targets": targets}
    polynomial = fit(ensemble, "ols2", ridge=1e-4, memory={"filters": 5}, **common)
    network = fit(ensemble, "lstm", **emulator_cases.NETWORK, **common)
    stacks = (replace(s, weight=s.weight / 2) for s in (*polynomial.stacks, *network.stacks))
    return replace(polynomial, stacks=tuple(stacks))


def build_path(case):
    return PATH[1:] if case == "coarse" else PATH


def build_tables(steps):
    """Convert `steps` to tables of drivers."""
    rows = pd.DataFrame(steps)
    gdp = [(step["year"], *pair) for step in steps for pair in step["gdp"].items()]
    return [rows.drop(columns="gdp"), pd.DataFrame(gdp, columns=["year", "region", "gdp"])]


def assert_matches_predict(values, emulator, path, targets=None):
    """Assert that `values` [step, target] equal `predict` to 1e-6 of each target's std."""
    with warnings.catch_warnings(action="ignore"):
        table = emulator.predict(build_tables(HISTORY + path), baseline=BASELINE)
    expected = table.pivot(index="year", columns=["sector", "region"], values="value")
    expected = expected.loc[[step["year"] for step in path], targets or emulator.targets]
    impacts = synthetic.build_tables()[1]
    std = (
        impacts.groupby(["sector", "region"])["value"].std().reindex(expected.columns, fill_value=1)
    )
    assert np.shape(values) == expected.shape
    assert (np.abs(values - expected.to_numpy()) / std.to_numpy()).max() < 1e-6


def build_range_runs(case):
    """Return (history, path) pairs that leave the training range in different ways."""
    steps = build_path(case)
    max_warming = float(get_emulator(case).training_range.upper[0]) + BASELINE["global_temperature"]
    spike = {"global_temperature": max_warming + 3}
    later_steps = [steps[-1] | {"year": year} for year in (2031, 2036, 2041)]
    return [
        (HISTORY, steps),
        (HISTORY, [steps[0] | spike, *steps[1:]]),
        # In 2005, only a lag of two years reads this spike.
        ([*HISTORY[:2], HISTORY[2] | spike], steps),
        ([HISTORY[0] | spike, *HISTORY[1:]], steps),
        (HISTORY, [step | {"global_temperature": max_warming - 0.01} for step in steps]),
        (HISTORY, steps + later_steps),
    ]


def compute_in_range(case, history, steps):
    """Return, for each step, whether Python's `step` has every target of `sea` in range."""
    model, in_range = get_emulator(case), []
    selected_mask = [target.sector == "sea" for target in model.targets]
    with warnings.catch_warnings(action="ignore"):
        state = model.start(history=build_tables(history), baseline=BASELINE)
        for step in steps:
            state, _ = model.step(state, step)
            in_range.append(bool(state.in_range[selected_mask].all()))
    return in_range


def build_hostile_emulator():
    """Return `ols2` with `HOSTILE_TEXT` appended to each name and description."""
    original = get_emulator("ols2")
    inputs = Inputs(
        tuple(
            replace(
                v, unit=HOSTILE_TEXT, regions=tuple(region + HOSTILE_TEXT for region in v.regions)
            )
            for v in original.inputs.variables
        )
    )
    outputs = Outputs(
        tuple(
            Target(sector + HOSTILE_TEXT, region + HOSTILE_TEXT)
            for sector, region in original.targets
        ),
        {
            name + HOSTILE_TEXT: replace(sector, sign=HOSTILE_TEXT)
            for name, sector in original.outputs.sectors.items()
        },
    )
    return replace(
        original,
        inputs=inputs,
        outputs=outputs,
        training_range=replace(original.training_range, inputs=inputs),
        card={"name": "coding: utf-7 " + HOSTILE_TEXT, "source": HOSTILE_TEXT + "\\"},
    )
