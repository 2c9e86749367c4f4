import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pytest

from emulith.cli import main
from tests.support import export_cases as cases
from tests.support import export_shapes as shapes

pytestmark = cases.require_program("gcc")
STRICT_GCC = ["gcc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
OK, OUT_OF_RANGE, NO_BASELINE, BAD_NUMBER, FAR_OUT, BAD_YEAR, NO_HISTORY = 0, 1, -1, -2, -3, -4, -5
BAD_CATEGORY = -7


class CompiledEmulator:
    """`damages.c`, called through its C interface."""

    def __init__(self, target_count=4):
        command = [*STRICT_GCC, "-shared", "-fPIC", "damages.c", "-o", "damages.so", "-lm"]
        subprocess.run(command, check=True)
        self.library = ctypes.CDLL(str(Path("damages.so").resolve()))
        self.state = ctypes.create_string_buffer(self.library.damages_state_size())
        self.values = np.zeros(target_count)

    def pack_inputs(self, drivers):
        values_by_name = {f"gdp[{region}]": gdp for region, gdp in drivers["gdp"].items()}
        values_by_name["global_temperature"] = drivers["global_temperature"]
        inputs = np.full(5, np.nan)
        for name, value in values_by_name.items():
            inputs[self.library.damages_input(name.encode())] = value
        return inputs.ctypes

    def start(self, extrapolate=0):
        return self.library.damages_start(self.state, self.pack_inputs(cases.BASELINE), extrapolate)

    def remember(self, drivers):
        return self.library.damages_remember(self.state, drivers["year"], self.pack_inputs(drivers))

    def step(self, drivers):
        inputs = self.pack_inputs(drivers)
        return self.library.damages_step(self.state, drivers["year"], inputs, self.values.ctypes)

    def run_path(self, path):
        assert self.start() == OK
        assert all(self.remember(drivers) >= OK for drivers in cases.HISTORY)
        return np.array([self.values.copy() for drivers in path if self.step(drivers) >= OK])


@pytest.mark.parametrize("case", cases.CASES)
def test_values_match_predict(case):
    emulator, path = cases.get_emulator(case), cases.build_path(case)
    emulator.export("damages.c")
    cases.assert_matches_predict(
        CompiledEmulator(len(cases.get_emulator(case).targets)).run_path(path), emulator, path
    )


def test_total_is_exported_without_its_parts():
    emulator, targets = cases.get_emulator("constrained"), [("sea", "north"), ("sea", "south")]
    emulator.export("damages.c", sectors="sea")
    values = CompiledEmulator(len(targets)).run_path(cases.PATH)
    cases.assert_matches_predict(values, emulator, cases.PATH, targets)


@pytest.mark.parametrize("case", cases.RANGE_CASES)
def test_range_status_matches_python(case):
    cases.get_emulator(case).export("damages.c", sectors="sea")
    compiled, statuses, expected = CompiledEmulator(), [], []
    for history, path in cases.build_range_runs(case):
        compiled.start()
        assert all(compiled.remember(drivers) >= OK for drivers in history)
        statuses += map(compiled.step, path)
        expected += cases.compute_in_range(case, history, path)
    assert statuses == [OK if in_range else OUT_OF_RANGE for in_range in expected]
    assert set(statuses) == {OK, OUT_OF_RANGE}


def test_command_selects_targets_and_converts_unit():
    emulator = cases.get_emulator("blend")
    emulator.save("blend.emu")
    options = ["--sector", "sea", "--region", "south", "--unit", "fraction of GDP"]
    assert main(["export", "blend.emu", "--out", "damages.c", *options]) == 0
    compiled = CompiledEmulator(target_count=1)
    cases.assert_matches_predict(
        100 * compiled.run_path(cases.PATH), emulator, cases.PATH, [("sea", "south")]
    )
    assert compiled.library.damages_target(b"heat", b"south") == -1


def test_invalid_calls_return_status_and_preserve_state():
    cases.get_emulator("lstm").export("damages.c")
    compiled, first, second = CompiledEmulator(), *cases.STEPS[:2]
    assert compiled.library.damages_start(compiled.state, None, 0) == NO_BASELINE
    assert compiled.start() == OK
    assert compiled.step(second) == NO_HISTORY
    assert compiled.step(first) == OK
    initial_state = compiled.state.raw
    assert compiled.step(first) == BAD_YEAR
    assert compiled.step(cases.STEPS[11]) == BAD_YEAR
    assert compiled.step(second | {"global_temperature": np.nan}) == BAD_NUMBER
    assert compiled.step(second | {"gdp": {"north": 0, "south": 1}}) == BAD_NUMBER
    assert compiled.step(second | {"global_temperature": 288}) == FAR_OUT
    assert compiled.state.raw == initial_state
    assert compiled.step(second | {"global_temperature": 8}) == OUT_OF_RANGE
    compiled.start(extrapolate=1)
    assert compiled.step(first | {"global_temperature": 288}) == OUT_OF_RANGE


def test_two_emulators_link_into_one_program():
    cases.get_emulator("ols2").export("one.c")
    cases.get_emulator("mlp").export("2 more.c", regions="north")
    Path("main.c").write_text(
        "#define ONE_DECLARATIONS_ONLY\n#define EMULATOR_2_MORE_DECLARATIONS_ONLY\n"
        '#include "one.c"\n#include "2 more.c"\n'
        'int main(void) { return one_input("year") + emulator_2_more_input("year"); }\n'
    )
    subprocess.run([*STRICT_GCC, "main.c", "one.c", "2 more.c", "-lm"], check=True)
    assert subprocess.run(["./a.out"], check=False).returncode == 3 + 2


def test_names_are_escaped():
    emulator = cases.build_hostile_emulator()
    emulator.export("damages.c")
    sector, region = emulator.targets[2]
    assert CompiledEmulator().library.damages_target(sector.encode(), region.encode()) == 2


class CompiledShapeEmulator(CompiledEmulator):
    """An emulator of `export_shapes`, called through its C interface."""

    def __init__(self, case):
        shapes.get_emulator(case).export("damages.c")
        super().__init__(target_count=3)
        self.inputs = np.full(len(shapes.get_emulator(case).inputs.columns), np.nan)
        assert self.library.damages_start(self.state, None, 0) == OK

    def set_category(self, variable, category):
        names = variable.encode(), category.encode()
        return self.library.damages_set_category(self.inputs.ctypes, *names)

    def pack_inputs(self, drivers):
        areas = {f"area[{region}]": area for region, area in drivers["area"].items()}
        for name, value in (drivers | areas).items():
            if (index := self.library.damages_input(name.encode())) >= 0:
                self.inputs[index] = value
        return self.inputs.ctypes


@pytest.mark.parametrize("case", shapes.CASES)
def test_static_and_categorical_inputs_match_predict(case):
    compiled, values = CompiledShapeEmulator(case), []
    assert compiled.set_category("scheme", "linear") == OK
    assert compiled.set_category("scheme", shapes.CATEGORY) == OK
    for drivers in shapes.build_steps(case, shapes.HISTORY_YEARS):
        assert compiled.remember(drivers) == OK
    for drivers in shapes.build_steps(case, shapes.PATH_YEARS):
        # An emulator without a time axis ignores the year.
        assert compiled.step({"year": 1234} | drivers) == OK
        values.append(compiled.values.copy())
    shapes.assert_matches_predict(np.array(values), case)


def test_unknown_or_ambiguous_category_is_refused():
    compiled, drivers = CompiledShapeEmulator("no_time_axis"), shapes.STATIC_VALUES | {"year": 0}
    for variable, category in ("scheme", "cubic"), ("area", "north"), ("sensitivity", ""):
        assert compiled.set_category(variable, category) == BAD_CATEGORY
    assert compiled.step(drivers) == BAD_CATEGORY
    for columns in [0, 0, 0], [1, 0, 1], [0.5, 0.5, 0]:
        compiled.inputs[-3:] = columns
        assert compiled.step(drivers) == BAD_CATEGORY


def test_grid_cells_have_names_and_coordinates():
    library = CompiledShapeEmulator("no_time_axis").library
    library.damages_get_coordinate.restype = ctypes.c_double
    index = library.damages_target(b"yield", b"lat=12.5 lon=30")
    assert [library.damages_get_coordinate(index, name) for name in (b"lat", b"lon")] == [12.5, 30]
    assert np.isnan(library.damages_get_coordinate(index, b"month"))
    assert np.isnan(library.damages_get_coordinate(-1, b"lat"))
