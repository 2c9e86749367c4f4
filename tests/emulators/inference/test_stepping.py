import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from emulators import EmulithError
from tests.support import emulator_cases as cases
from tests.support import synthetic

pytestmark = pytest.mark.filterwarnings("ignore::emulators.RangeWarning")
DRIVERS, _ = synthetic.build_tables()
STEPS = synthetic.iterate_steps(DRIVERS)
BASELINE = cases.build_baseline(STEPS)
CASES = ["ols2i", "mlp", "memory", "lstm", "window"]
MEMORY_CASES = CASES[2:]


def select_scenario(years=synthetic.YEARS, gcm="mild"):
    return [t[(t.gcm == gcm) & (t.rcp == "rcp45") & t.year.isin(years)] for t in DRIVERS]


def run_steps(emulator, steps, state=None):
    state, rows = state or emulator.start(baseline=BASELINE), []
    for drivers in steps:
        state, values = emulator.step(state, drivers)
        rows.append(values)
    return np.array(rows)


def pivot_by_target(emulator, table, column="value"):
    table = table.pivot(index="year", columns=["sector", "region"], values=column)
    return table[[tuple(target) for target in emulator.targets]].to_numpy()


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("case", CASES)
def test_steps_and_intervals_equal_predict(case):
    emulator = cases.fit_emulator(case)
    values, table = run_steps(emulator, STEPS), emulator.predict(select_scenario())
    assert values.dtype == np.float64
    assert_close(values, pivot_by_target(emulator, table))
    assert_close(
        emulator.interval(values),
        [pivot_by_target(emulator, table, end) for end in ("lower", "upper")],
    )
    assert_close(emulator.interval(values[3])[1], pivot_by_target(emulator, table, "upper")[3])


@pytest.mark.parametrize("case", CASES)
def test_batch_equals_individual_scenarios(case):
    emulator, scales = cases.fit_emulator(case), np.array([0.5, 1.0, 1.5])
    batch = run_steps(
        emulator, [s | {"global_temperature": s["global_temperature"] * scales} for s in STEPS]
    )
    for index, scale in enumerate(scales):
        single_steps = [s | {"global_temperature": s["global_temperature"] * scale} for s in STEPS]
        assert_close(batch[:, index], run_steps(emulator, single_steps))


@pytest.mark.parametrize("case", MEMORY_CASES)
@pytest.mark.parametrize("stride", [5, 10])
def test_coarse_steps_interpolate_transformed_inputs_linearly(case, stride):
    emulator, coarse = cases.fit_emulator(case), STEPS[::stride]
    coarse_years = [step["year"] for step in coarse]

    def interpolate_step(year):
        warming = np.interp(year, coarse_years, [step["global_temperature"] for step in coarse])
        logs = {
            r: np.interp(year, coarse_years, np.log([s["gdp"][r] for s in coarse]))
            for r in STEPS[0]["gdp"]
        }
        gdp = {region: np.exp(log) for region, log in logs.items()}
        return {"year": year, "global_temperature": warming, "gdp": gdp}

    expected = run_steps(
        emulator, map(interpolate_step, range(coarse_years[0], coarse_years[-1] + 1))
    )[::stride]
    assert_close(run_steps(emulator, coarse), expected)
    assert_close(
        pivot_by_target(
            emulator, emulator.predict(select_scenario(coarse_years), baseline=BASELINE)
        ),
        expected,
    )


@pytest.mark.parametrize("case", CASES)
def test_history_supplies_the_memory_and_the_base_period(case):
    emulator = cases.fit_emulator(case)
    state = emulator.start(history=select_scenario(range(2001, 2011)))
    assert_close(run_steps(emulator, STEPS[10:], state), run_steps(emulator, STEPS)[10:])


@pytest.mark.parametrize("case", MEMORY_CASES)
def test_batch_branches_from_one_history_without_mutating_it(case):
    emulator = cases.fit_emulator(case)
    state = emulator.start(history=select_scenario(range(2001, 2011)))
    before = pickle.dumps(state)
    futures = [s | {"global_temperature": [s["global_temperature"], 3.0]} for s in STEPS[10:]]
    assert_close(run_steps(emulator, futures, state)[:, 0], run_steps(emulator, STEPS)[10:])
    assert pickle.dumps(state) == before


def test_history_of_several_scenarios_starts_a_batch():
    emulator = cases.fit_emulator("lstm")
    history = [t[(t.rcp == "rcp45") & (t.year <= 2010)] for t in DRIVERS]
    _, values = emulator.step(emulator.start(history=history), STEPS[10])
    for row, gcm in zip(values, synthetic.GCMS, strict=True):
        assert_close(
            row,
            emulator.step(emulator.start(history=select_scenario(range(2011), gcm)), STEPS[10])[1],
        )


@pytest.mark.parametrize("case", MEMORY_CASES)
def test_state_does_not_alias_inputs_or_outputs(case):
    emulator, drivers = cases.fit_emulator(case), copy.deepcopy(STEPS[0])
    drivers["gdp"] = np.array(list(drivers["gdp"].values()))
    state, values = emulator.step(emulator.start(baseline=BASELINE), drivers)
    values[:], drivers["gdp"][:] = 99, 99
    assert_close(emulator.step(state, STEPS[5])[1], run_steps(emulator, STEPS[:6:5])[1])


def test_regions_are_matched_by_name_in_every_container():
    emulator, gdp = cases.fit_emulator("ols2i"), STEPS[9]["gdp"]
    reversed_gdp = pd.Series(gdp).iloc[::-1].rename_axis("region")
    in_order = [gdp[region] for region in emulator.regions["gdp"]]
    for container in (
        reversed_gdp,
        xr.DataArray(reversed_gdp),
        in_order,
        {"moon": 1, **reversed_gdp},
    ):
        assert_close(
            run_steps(emulator, [STEPS[9] | {"gdp": container}]), run_steps(emulator, STEPS[9:10])
        )


def test_missing_history_raises():
    with pytest.raises(EmulithError, match=r"from 2001 on.*history="):
        run_steps(cases.fit_emulator("lstm"), STEPS[5:])
    with pytest.raises(EmulithError, match="history from 2001"):
        cases.fit_emulator("lstm").predict(select_scenario(range(2006, 2031)), baseline=BASELINE)


def test_window_needs_only_its_lookback_years():
    emulator = cases.fit_emulator("window")
    state = emulator.start(history=select_scenario(range(2018, 2021)), baseline=BASELINE)
    assert_close(run_steps(emulator, STEPS[20:], state), run_steps(emulator, STEPS)[20:])
    with pytest.warns(UserWarning, match="leaves out 2018, 2019, 2020"):
        table = emulator.predict(select_scenario(range(2018, 2031)), baseline=BASELINE)
    assert_close(pivot_by_target(emulator, table), run_steps(emulator, STEPS)[20:])


def test_form_without_memory_accepts_years_in_any_order():
    emulator = cases.fit_emulator("mlp")
    assert_close(run_steps(emulator, STEPS[::-13]), run_steps(emulator, STEPS)[::-13])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"year": 2001}, "expected a year after 2001"),
        ({"year": 2012}, "skip 11 years"),
        ({"year": 2002.5}, "time steps are 2001, 2002"),
        ({"year": "2002"}, "needs one `year`"),
        ({"year": [2002, 2003]}, "needs one `year`"),
        ({"global_temperature": np.nan}, "global_temperature must be finite"),
        ({"global_temperature": "warm"}, "must be numbers"),
        ({"global_temperature": []}, "one value per scenario"),
        ({"gdp": {"north": 100}}, "lacks the regions south"),
        ({"gdp": {"north": 100, "south": 0}}, r"gdp\[south\] must be positive"),
        ({"gdp": 100}, "a value for each of north, south"),
        ({"gdp": np.ones((3, 2)), "global_temperature": [1, 2]}, "number of scenarios"),
    ],
)
def test_invalid_step_raises(change, message):
    with pytest.raises(EmulithError, match=message):
        run_steps(cases.fit_emulator("lstm"), [STEPS[0], STEPS[1] | change])


def test_misspelt_input_raises():
    with pytest.raises(EmulithError, match="'global_temperature' is missing"):
        run_steps(
            cases.fit_emulator("ols2i"), [{"year": 2001, "temperature": 1, "gdp": [100, 200]}]
        )


def test_change_of_batch_size_raises():
    steps = [STEPS[i] | {"global_temperature": np.zeros(i + 2)} for i in range(2)]
    with pytest.raises(EmulithError, match="has 3 scenarios; expected 1 or 2"):
        run_steps(cases.fit_emulator("lstm"), steps)
