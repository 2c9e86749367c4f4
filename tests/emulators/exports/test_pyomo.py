import runpy
import sys

import numpy as np
import pyomo.environ as pyo
import pytest

from emulators import EmulithError, RangeWarning
from tests.support import export_cases as cases

pytestmark = pytest.mark.filterwarnings("ignore:Training range")
REGIONS = ["north", "south"]
HISTORY = cases.build_tables(cases.HISTORY)


def build_inputs(steps):
    """Convert `steps` to a block's inputs."""
    return {
        "global_temperature": {step["year"]: step["global_temperature"] for step in steps},
        "gdp": {r: {step["year"]: step["gdp"][r] for step in steps} for r in REGIONS},
    }


def build_model(path):
    """Return a model with a variable for each input, initialised from `path`."""
    model, numbers = pyo.ConcreteModel(), build_inputs(path)
    model.years = pyo.Set(initialize=[step["year"] for step in path])
    model.warming = pyo.Var(model.years, initialize=numbers["global_temperature"])
    model.gdp = pyo.Var(REGIONS, model.years, initialize=lambda _, r, t: numbers["gdp"][r][t])
    return model, {"global_temperature": model.warming, "gdp": model.gdp}


def evaluate_block(block, targets, years):
    return np.array([[pyo.value(block.value[*target, t]) for target in targets] for t in years])


def solve_model(model):
    pyo.assert_optimal_termination(pyo.SolverFactory("ipopt").solve(model, options={"tol": 1e-10}))


@cases.require_program("ipopt")
@pytest.mark.parametrize("case", cases.SMOOTH_CASES)
def test_ipopt_solution_matches_predict(case):
    emulator, path = cases.get_emulator(case), cases.build_path(case)
    initial_path = [step | {"global_temperature": 1.0} for step in path]
    model, inputs = build_model(initial_path)
    model.damages = emulator.to_pyomo(
        model.years, inputs, history=HISTORY, baseline=cases.BASELINE, within_range=False
    )
    initial_values = evaluate_block(model.damages, emulator.targets, model.years)
    cases.assert_matches_predict(initial_values, emulator, initial_path)

    model.gdp.fix()
    for step in path:
        model.warming[step["year"]].fix(step["global_temperature"])
    model.objective = pyo.Objective(expr=0)
    solve_model(model)
    cases.assert_matches_predict(
        evaluate_block(model.damages, emulator.targets, model.years), emulator, path
    )
    assert all(variable.is_continuous() for variable in model.component_data_objects(pyo.Var))


@pytest.mark.parametrize("case", cases.SMOOTH_CASES)
def test_exported_file_matches_predict_without_emulith(case, monkeypatch):
    emulator, path = cases.get_emulator(case), cases.build_path(case)
    emulator.export("damages.py", sectors="sea")
    model, inputs = build_model(path)
    with monkeypatch.context() as patch:
        for name in [name for name in sys.modules if name.startswith("emulators")]:
            patch.setitem(sys.modules, name, None)
        exported = runpy.run_path("damages.py")
        history = build_inputs(cases.HISTORY)
        block = exported["block"](model.years, inputs, baseline=cases.BASELINE, history=history)
    targets = exported["TARGETS"]
    cases.assert_matches_predict(
        evaluate_block(block, targets, model.years), emulator, path, targets
    )


@pytest.mark.parametrize(("case", "unit_count"), [("ols2i", 0), ("mlp", 11), ("lstm", 22)])
def test_selection_drops_other_targets_variables_and_inputs(case, unit_count):
    model, _ = build_model(cases.STEPS[:3])
    inputs = {
        "global_temperature": model.warming,
        "gdp": {"north": build_inputs(cases.STEPS)["gdp"]["north"]},
    }
    block = cases.get_emulator(case).to_pyomo(
        model.years, inputs, sectors="sea", regions="north", baseline=cases.BASELINE
    )
    # The target's lower bound adds one variable in each year.
    assert len(block.hidden) == 3 * (unit_count + 1)
    assert len(block.definition) == len(block.hidden) + 3


@cases.require_program("ipopt")
def test_training_bound_applies_in_caller_units():
    emulator = cases.get_emulator("mlp")
    model, inputs = build_model(cases.PATH[-1:])
    model.gdp.fix()
    model.damages = emulator.to_pyomo(
        model.years, inputs, baseline=cases.BASELINE, units={"global_temperature": "degF"}
    )
    model.objective = pyo.Objective(expr=model.warming[2026], sense=pyo.maximize)
    solve_model(model)
    warming = model.warming[2026].value - cases.BASELINE["global_temperature"]
    assert warming == pytest.approx(1.8 * emulator.training_range.upper[0])


def test_variables_without_values_start_inside_the_range():
    emulator = cases.get_emulator("anfis")
    model, inputs = build_model(cases.PATH)
    for variable in model.component_data_objects(pyo.Var):
        variable.set_value(None)
    block = emulator.to_pyomo(model.years, inputs, baseline=cases.BASELINE)
    assert np.isfinite(evaluate_block(block, emulator.targets, model.years)).all()


@pytest.mark.parametrize("case", cases.RANGE_CASES)
def test_check_range_matches_python(case):
    emulator, options = (
        cases.get_emulator(case),
        {"baseline": cases.BASELINE, "within_range": False},
    )
    emulator.export("damages.py", sectors="sea")
    build_block = runpy.run_path("damages.py")["block"]
    for history, path in cases.build_range_runs(case):
        model, inputs = build_model(path)
        if case in ("window", "blend"):
            # Their expressions take seconds to build, and numbers get the same checks.
            inputs = build_inputs(path)
        for block in (
            emulator.to_pyomo(
                model.years, inputs, sectors="sea", history=cases.build_tables(history), **options
            ),
            build_block(model.years, inputs, history=build_inputs(history), **options),
        ):
            flagged_years = {finding.year for finding in block.check_range()}
            in_range = [year not in flagged_years for year in model.years]
            assert in_range == cases.compute_in_range(case, history, path)


def test_out_of_range_numbers_emit_warning():
    inputs = build_inputs([cases.PATH[0] | {"global_temperature": 8}])
    with pytest.warns(RangeWarning, match="global_temperature"):
        cases.get_emulator("ols2").to_pyomo([2005], inputs, baseline=cases.BASELINE)


@pytest.mark.parametrize(
    ("case", "changes", "message"),
    [
        ("relu", {}, "relu"),
        ("ols2", {"baseline": None, "history": None}, "relative to 2001-2005"),
        ("ols2", {"years": [2007]}, "lacks global_temperature in 2007"),
        ("ols2", {"inputs": {"global_temperature": {2005: 1}}}, r"lacks gdp\[north\]"),
        ("ols2", {"inputs": {"global_temperature": {2005: "warm"}}}, "must be a number"),
        (
            "ols2",
            {"inputs": build_inputs([cases.PATH[0] | {"global_temperature": 288}])},
            "far outside",
        ),
        ("ols2", {"baseline": cases.BASELINE | {"global_temperature": [0, 1]}}, "one scenario"),
        ("lstm", {"history": None}, "from 2001 on"),
        ("lstm", {"years": [2006, 2005]}, "has reached 2006"),
        ("lstm", {"years": [2021]}, "skip from 2003 to 2021"),
        ("coarse", {}, "2005 is no time step"),
    ],
)
def test_invalid_arguments_raise_descriptive_error(case, changes, message):
    arguments = {"years": [2005], "inputs": build_inputs(cases.PATH), "baseline": cases.BASELINE}
    history = None if case == "ols2" else HISTORY
    with pytest.raises(EmulithError, match=message):
        cases.get_emulator(case).to_pyomo(**arguments | {"history": history} | changes)


def test_names_are_escaped():
    emulator = cases.build_hostile_emulator()
    emulator.export("damages.py")
    assert runpy.run_path("damages.py")["TARGETS"] == emulator.targets
