"""Static and categorical inputs, target dimensions and per-target ranges in Pyomo blocks."""

import runpy

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

from emulators import EmulithError
from emulators.tables import read_ensemble
from tests.support import export_cases as cases
from tests.support import export_shapes as shapes
from training.fitting import fit

pytestmark = pytest.mark.filterwarnings("ignore:Training range")
BLOCK_ERRORS = EmulithError, ValueError


@pytest.fixture(params=["to_pyomo", "exported_file"])
def build_block(request):
    def build(case, inputs, **options):
        emulator, has_time_axis = shapes.get_emulator(case), shapes.has_time_axis(case)
        years = options.pop("years", shapes.PATH_YEARS if has_time_axis else None)
        inputs = {"warming": shapes.WARMING, **shapes.STATIC_VALUES, **inputs}
        has_history = years == shapes.PATH_YEARS and has_time_axis
        if request.param == "to_pyomo":
            history = shapes.build_tables(case, shapes.HISTORY_YEARS) if has_history else None
            return emulator.to_pyomo(years, inputs, history=history, **options)
        emulator.export("damages.py", regions=options.pop("regions", None))
        warming = {year: shapes.WARMING[year] for year in shapes.HISTORY_YEARS}
        history = {"warming": warming} if has_history else None
        return runpy.run_path("damages.py")["block"](years, inputs, history=history, **options)

    return build


def evaluate_block(block, case):
    indices = [(year,) for year in shapes.PATH_YEARS] if shapes.has_time_axis(case) else [()]
    targets = shapes.get_emulator(case).targets
    return np.array([[block.value[*target, *index]() for target in targets] for index in indices])


def solve_model(model, objective=0):
    model.objective = pyo.Objective(expr=objective, sense=pyo.maximize)
    pyo.assert_optimal_termination(pyo.SolverFactory("ipopt").solve(model, options={"tol": 1e-10}))


@pytest.mark.parametrize("case", shapes.CASES)
def test_numbers_and_parameters_match_predict(build_block, case):
    model = pyo.ConcreteModel()
    model.sensitivity = pyo.Param(initialize=shapes.STATIC_VALUES["sensitivity"], mutable=True)
    model.damages = build_block(case, {"sensitivity": model.sensitivity})
    shapes.assert_matches_predict(evaluate_block(model.damages, case), case)
    assert model.damages.check_range() == []


@cases.require_program("ipopt")
@pytest.mark.parametrize("case", shapes.CASES)
def test_solution_with_static_variables_matches_predict(build_block, case):
    model = pyo.ConcreteModel()
    model.sensitivity, model.area = pyo.Var(), pyo.Var(["north", "south"], initialize=0.5)
    options = {"years": list(shapes.WARMING)} if case == "recurrent" else {}
    inputs = {"sensitivity": model.sensitivity, "area": model.area}
    model.damages = build_block(case, inputs, **options)
    model.sensitivity.fix(shapes.STATIC_VALUES["sensitivity"])
    for region, area in shapes.STATIC_VALUES["area"].items():
        model.area[region].fix(area)
    solve_model(model)
    shapes.assert_matches_predict(evaluate_block(model.damages, case), case)


@cases.require_program("ipopt")
@pytest.mark.parametrize(
    ("case", "years"), [("no_time_axis", [None]), ("filtered", shapes.PATH_YEARS)]
)
def test_static_variable_has_one_bounded_feature(build_block, case, years):
    model = pyo.ConcreteModel()
    model.sensitivity = pyo.Var(initialize=0.5)
    model.damages = build_block(case, {"sensitivity": model.sensitivity})
    solve_model(model, model.sensitivity)
    assert model.damages.static_feature["sensitivity"].value == pytest.approx(1)
    assert len(model.damages.definition) == 1
    findings = [finding[:4] for finding in model.damages.check_range()]
    assert findings == [("sensitivity", year, "active", "upper") for year in years]


def test_region_selects_all_its_months(build_block):
    block = build_block("recurrent", {}, regions="south")
    assert block.target_coordinates == {
        ("yield", "south month=2"): {"region": "south", "month": 2},
        ("yield", "south month=10"): {"region": "south", "month": 10},
    }


def test_generated_region_name_selects_one_cell(build_block):
    block = build_block("no_time_axis", {}, regions="lat=2.5 lon=30")
    assert list(block.value) == [("yield", "lat=2.5 lon=30")]


@pytest.mark.parametrize(
    ("case", "inputs", "options", "message"),
    [
        ("no_time_axis", {"scheme": "cubic"}, {}, "Unknown category 'cubic' of scheme"),
        ("no_time_axis", {"area": {"north": 1}}, {}, r"lacks area\[south\]"),
        ("no_time_axis", {"sensitivity": 50}, {}, "far outside the training range. Check"),
        ("filtered", {"sensitivity": dict.fromkeys(shapes.WARMING, 1)}, {}, "not indexed by year"),
        ("filtered", {}, {"years": None}, "has a time axis"),
    ],
)
def test_invalid_arguments_raise_descriptive_error(build_block, case, inputs, options, message):
    with pytest.raises(BLOCK_ERRORS, match=message):
        build_block(case, inputs, **options)


def test_free_static_variable_after_recurrent_history_is_refused(build_block):
    model = pyo.ConcreteModel()
    model.sensitivity = pyo.Var(initialize=shapes.STATIC_VALUES["sensitivity"])
    with pytest.raises(BLOCK_ERRORS, match=r"static input sensitivity.*start `years` in 2001"):
        build_block("recurrent", {"sensitivity": model.sensitivity})


@pytest.mark.parametrize(("sectors", "upper_bound"), [("sea", 2.0), (None, 0.5)])
def test_bounds_are_those_of_selected_targets(sectors, upper_bound):
    model = pyo.ConcreteModel()
    model.warming = pyo.Var([2010])
    inputs = {
        "global_temperature": model.warming,
        "gdp": {region: {2010: gdp} for region, gdp in cases.STEPS[9]["gdp"].items()},
    }
    emulator = cases.get_emulator("narrow")
    block = emulator.to_pyomo([2010], inputs, sectors=sectors, baseline=cases.BASELINE)
    assert block.feature["global_temperature", 2010].ub == upper_bound


def test_fitted_parameter_ensemble_reproduces_its_equation():
    generator = np.random.default_rng(0)
    runs = pd.DataFrame(
        {"run": [f"run{index}" for index in range(20)], "sensitivity": generator.uniform(2, 5, 20)}
    )
    runs["scheme"] = ["linear", "quadratic"] * 10
    impacts = runs.merge(pd.DataFrame(shapes.GRID), how="cross")
    impacts["value"] = impacts.lat * impacts.sensitivity + 4 * (impacts.scheme == "quadratic")
    impacts = impacts[["run", "lat", "lon", "value"]].assign(sector="yield")
    emulator = fit(read_ensemble(runs, impacts), "ols1")
    block = emulator.to_pyomo(None, {"sensitivity": 3, "scheme": "quadratic"})
    values = {block.target_coordinates[t]["lat"]: block.value[t]() for t in emulator.targets}
    assert values == pytest.approx({lat: 3 * lat + 4 for lat in shapes.GRID["lat"]})
