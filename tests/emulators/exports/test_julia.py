"""Julia is slow to start, so one process runs every case."""

import json
import subprocess

import numpy as np
import pytest

from tests.support import export_cases as cases
from tests.support import export_shapes as shapes

pytestmark = cases.require_program("julia")
CASES = [
    "ols2i",
    "lstm",
    "coarse",
    "relu",
    "anfis",
    "bell",
    "constrained",
    "gp",
    "auto",
    "blend",
    "filters",
]
RANGE_CASES = ["no_year", "memory", "window", "filters", "narrow"]
INVALID_CALLS = {
    "start()": "`baseline` lacks global_temperature",
    "step(initial_state, history[2])": "Pass them as `history`",
    "step(later_state, history[1])": "has reached 2003",
    "step(later_state, path[end])": "across 10 years",
    'step(later_state, merge(path[1], Dict("global_temperature" => 288)))': "Far outside",
    'step(later_state, merge(path[1], Dict("global_temperature" => NaN)))': "finite",
    "step(later_state, (year = 2004, global_temperature = 1, gdp = (north = 9,)))": "lacks south",
    'grid.step(grid.start(), merge(static_values, Dict("scheme" => :cubic)))': "Unknown category",
}


def format_literal(value):
    if isinstance(value, str):
        return f"String(UInt8{list(value.encode())})"
    if isinstance(value, dict):
        pairs = (f"{json.dumps(key)} => {format_literal(entry)}" for key, entry in value.items())
        return f"Dict{{String,Any}}({', '.join(pairs)})"
    return f"[{', '.join(map(format_literal, value))}]" if isinstance(value, list) else str(value)


@pytest.fixture(scope="module")
def julia_output(tmp_path_factory):
    """Return the line that Julia prints for each case and invalid call."""
    directory = tmp_path_factory.mktemp("julia")
    lines = [
        f"baseline, history = {format_literal(cases.BASELINE)}, {format_literal(cases.HISTORY)}",
        "function print_values(emulator, path, history = history)",
        "    state = emulator.start(; baseline, history)",
        "    println([((state, values) = emulator.step(state, drivers))[2] for drivers in path])",
        "end",
        "function collect_in_range(emulator, history, path)",
        "    state = emulator.start(; baseline, history)",
        "    return Int[(state = emulator.step(state, drivers)[1]).in_range for drivers in path]",
        "end",
    ]
    for case in CASES:
        cases.get_emulator(case).export(directory / f"{case}.jl")
        lines.append(
            f'print_values(include("{case}.jl"), {format_literal(cases.build_path(case))})'
        )
    for case in RANGE_CASES:
        cases.get_emulator(case).export(directory / f"{case}_sea.jl", sectors="sea")
        runs = format_literal([list(run) for run in cases.build_range_runs(case)])
        lines.append(f'emulator = include("{case}_sea.jl")')
        lines.append(f"println([collect_in_range(emulator, run...) for run in {runs}])")
    for case in shapes.CASES:
        shapes.get_emulator(case).export(directory / f"{case}.jl")
        path, history = (
            format_literal(shapes.build_steps(case, years))
            for years in (shapes.PATH_YEARS, shapes.HISTORY_YEARS)
        )
        lines.append(f'print_values(include("{case}.jl"), {path}, {history})')
    cases.build_hostile_emulator().export(directory / "base.jl")
    lines += [
        'println(Int.(codeunits(include("base.jl").TARGETS[1][1])))',
        f"grid, static_values = NoTimeAxisEmulator, {format_literal(shapes.STATIC_VALUES)}",
        "println([grid.COORDINATES..., RecurrentEmulator.COORDINATES.month])",
        "start, step = LstmEmulator.start, LstmEmulator.step",
        f"path = {format_literal(cases.PATH)}",
        "initial_state, later_state = start(; baseline), start(; baseline, history)",
        *(f"try {call}; println() catch error println(error.msg) end" for call in INVALID_CALLS),
    ]
    (directory / "main.jl").write_text("\n".join(lines))
    command = ["julia", "--startup-file=no", "-O0", "main.jl"]
    process = subprocess.run(command, cwd=directory, stdout=subprocess.PIPE, text=True, check=True)
    keys = [
        *CASES,
        *(("range", case) for case in RANGE_CASES),
        *shapes.CASES,
        "name",
        "coordinates",
        *INVALID_CALLS,
    ]
    return dict(zip(keys, process.stdout.splitlines(), strict=True))


@pytest.mark.parametrize("case", CASES)
def test_values_match_predict(case, julia_output):
    values = np.array(json.loads(julia_output[case]))
    cases.assert_matches_predict(values, cases.get_emulator(case), cases.build_path(case))


@pytest.mark.parametrize("case", RANGE_CASES)
def test_in_range_matches_python(case, julia_output):
    expected = [cases.compute_in_range(case, *run) for run in cases.build_range_runs(case)]
    assert json.loads(julia_output["range", case]) == expected


def test_names_are_escaped(julia_output):
    assert bytes(json.loads(julia_output["name"])).decode() == "heat" + cases.HOSTILE_TEXT


@pytest.mark.parametrize(("call", "message"), INVALID_CALLS.items())
def test_invalid_call_throws_descriptive_error(call, message, julia_output):
    assert message in julia_output[call]


@pytest.mark.parametrize("case", shapes.CASES)
def test_static_and_categorical_inputs_match_predict(case, julia_output):
    shapes.assert_matches_predict(np.array(json.loads(julia_output[case])), case)


def test_targets_have_coordinates(julia_output):
    expected = [shapes.GRID["lat"], shapes.GRID["lon"], shapes.MONTHS["month"]]
    np.testing.assert_array_equal(json.loads(julia_output["coordinates"]), expected)
