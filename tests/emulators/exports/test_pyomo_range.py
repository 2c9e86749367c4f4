"""The training range in a Pyomo block: what is bounded, and what `check_range` reports."""

import pickle
import runpy
import warnings

import numpy as np
import pyomo.environ as pyo
import pytest

import emulators
from emulators import EmulithError, RangeWarning
from tests.support import export_cases as cases

pytestmark = [cases.require_program("ipopt"), pytest.mark.filterwarnings("ignore:Training range")]
BASELINE = {"global_temperature": 0.0, "population": {"USA": 1.0}, "gdp": {"USA": 1.0}}
TARGET = {"sectors": "total", "regions": "USA"}
TIME_STEP = 5
YEARS = range(2005, 2301, TIME_STEP)
CAPITAL_SHARE, DEPRECIATION, GROWTH, DISCOUNT_RATE = 0.3, 0.07, 0.0175, 0.015


@pytest.fixture(scope="module")
def emulator():
    return emulators.load("damages-polynomial").in_unit("fraction of GDP")


@pytest.fixture(params=["to_pyomo", "exported_file"])
def build_block(request, emulator):
    if request.param == "to_pyomo":
        return lambda *args, **kwargs: emulator.to_pyomo(
            *args, baseline=BASELINE, **TARGET, **kwargs
        )
    emulator.export("damages.py", **TARGET)
    block = runpy.run_path("damages.py")["block"]
    return lambda *args, **kwargs: block(*args, baseline=BASELINE, **kwargs)


def solve_model(model):
    pyo.assert_optimal_termination(pyo.SolverFactory("ipopt").solve(model))


def solve_ramsey(build_block, **options):
    """Solve a Ramsey model to 2300. Its GDP is an index, and free in the base year too."""
    model = pyo.ConcreteModel()
    trend = {year: (1 + GROWTH) ** (year - YEARS[0]) for year in YEARS}
    model.gdp = pyo.Var(["USA"], YEARS, bounds=(0.01, None), initialize=lambda _, r, t: trend[t])
    model.capital = pyo.Var(YEARS, bounds=(0.01, None), initialize=lambda _, t: 3 * trend[t])
    model.saving_rate = pyo.Var(YEARS, bounds=(0, 0.9), initialize=0.25)
    model.capital[YEARS[0]].fix()
    inputs = {
        "global_temperature": {year: min(0.02 * (year - YEARS[0]), 2.0) for year in YEARS},
        "population": {"USA": dict.fromkeys(YEARS, 1.0)},
        "gdp": model.gdp,
    }
    model.damages = build_block(YEARS, inputs, **options)
    model.economy, welfare = pyo.ConstraintList(), 0
    for year in YEARS:
        gdp, capital, saving_rate = model.gdp["USA", year], model.capital[year], model.saving_rate
        model.economy.add(
            gdp == trend[year] ** (1 - CAPITAL_SHARE) * (capital / 3) ** CAPITAL_SHARE
        )
        net_output = gdp * (1 - model.damages.value["total", "USA", year])
        if year < YEARS[-1]:
            investment = TIME_STEP * saving_rate[year] * net_output
            model.economy.add(
                model.capital[year + TIME_STEP]
                == (1 - DEPRECIATION) ** TIME_STEP * capital + investment
            )
        discount_factor = (1 - DISCOUNT_RATE) ** (year - YEARS[0])
        welfare += discount_factor * pyo.log((1 - saving_rate[year]) * net_output)
    model.welfare = pyo.Objective(expr=welfare, sense=pyo.maximize)
    solve_model(model)
    return model


def get_statuses(block, name):
    return {item.year: item.status for item in block.check_range() if item.name == name}


def test_default_bounds_do_not_change_ramsey_growth(build_block):
    model = solve_ramsey(build_block)
    expected = solve_ramsey(build_block, within_range=False).gdp.extract_values()
    assert model.gdp.extract_values() == pytest.approx(expected, rel=1e-6)
    # On the balanced growth path, GDP grows at the rate of productivity.
    growth_rate = (model.gdp["USA", 2200].value / model.gdp["USA", 2100].value) ** 0.01 - 1
    assert growth_rate == pytest.approx(GROWTH, abs=1e-3)
    statuses = get_statuses(model.damages, "gdp[USA]")
    assert set(statuses.values()) == {"exceeded"}
    assert (2005 in statuses, 2300 in statuses) == (False, True)


def test_named_input_is_bounded_and_its_active_bound_is_reported(build_block, emulator):
    model = solve_ramsey(build_block, within_range=["gdp"])
    upper = emulator.training_range.upper[emulator.inputs.columns.index(("gdp", "USA"))]
    assert max(model.gdp.extract_values().values()) == pytest.approx(np.exp(upper), rel=1e-5)
    with pytest.warns(UserWarning, match=r"upper bound of gdp\[USA\] is active"):
        assert get_statuses(model.damages, "gdp[USA]")[2300] == "active"


def build_warming_model(build_block, component, **options):
    model = pyo.ConcreteModel()
    model.warming = component
    if component.ctype is pyo.Var and options.pop("fixed", False):
        model.warming.fix()
    inputs = {
        "global_temperature": {2050: model.warming[2050] - 0.5},
        "population": {"USA": {2050: 1.2}},
        "gdp": {"USA": {2050: 2.0}},
    }
    model.damages = build_block([2050], inputs, **options)
    model.objective = pyo.Objective(expr=model.damages.value["total", "USA", 2050])
    return model


@pytest.mark.parametrize("is_parameter", [True, False])
def test_parameters_and_fixed_variables_are_data(build_block, is_parameter):
    if is_parameter:
        component, options = pyo.Param([2050], initialize=7.5, mutable=True), {}
    else:
        component, options = pyo.Var([2050], initialize=7.5), {"fixed": True}
    with pytest.warns(UserWarning, match="global_temperature is exceeded in 2050") as caught:
        model = build_warming_model(build_block, component, within_range=True, **options)
    assert caught[0].filename == __file__
    model.warming[2050] = 8.5
    solve_model(model)
    constant_model = build_warming_model(build_block, pyo.Param([2050], initialize=8.5))
    assert pyo.value(model.objective) == pytest.approx(pyo.value(constant_model.objective))
    assert get_statuses(model.damages, "global_temperature") == {2050: "exceeded"}


def test_parameter_far_out_of_range_is_refused(build_block):
    with pytest.raises((EmulithError, ValueError), match="far outside"):
        build_warming_model(build_block, pyo.Param([2050], initialize=288, mutable=True))


def test_parameter_may_get_its_value_later(build_block):
    model = build_warming_model(build_block, pyo.Param([2050], mutable=True))
    model.warming[2050] = 2.0
    solve_model(model)
    with warnings.catch_warnings(action="error"):
        assert model.damages.check_range() == []


def test_update_bounds_follows_fixing(build_block):
    model = build_warming_model(build_block, pyo.Var([2050], initialize=2.0))
    feature = model.damages.feature["global_temperature", 2050]
    assert feature.has_ub()
    model.warming.fix(7.5)
    model.damages.update_bounds()
    assert feature.bounds == (None, None)


@pytest.mark.parametrize(
    "copy", [lambda model: model.clone(), lambda model: pickle.loads(pickle.dumps(model))]
)
def test_copied_block_checks_copied_variables(emulator, copy):
    model = build_warming_model(
        lambda *args: emulator.to_pyomo(*args, baseline=BASELINE, **TARGET),
        pyo.Var([2050], initialize=2.0),
    )
    copied_model = copy(model)
    copied_model.warming[2050] = 7.5
    with pytest.warns(RangeWarning):
        assert get_statuses(copied_model.damages, "global_temperature") == {2050: "exceeded"}
    assert model.damages.check_range() == []


def test_unknown_name_in_within_range_is_refused(build_block):
    with pytest.raises((EmulithError, ValueError), match=r"`within_range` has \['GDP'\]"):
        build_warming_model(build_block, pyo.Var([2050]), within_range="GDP")
