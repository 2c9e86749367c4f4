"""Scenarios and inputs with different years, and tables that list only some runs."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import emulators
import training
from emulators import EmulithError
from emulators.model.inputs import Variable
from emulators.model.memory import Memory
from emulators.model.timeline import fill_gaps
from emulators.tables import read_ensemble
from tests.support import emulator_cases as cases

YEARS = {"annual": range(2000, 2013), "coarse": [2000, 2005, 2015], "late": range(2004, 2021, 2)}
ANOMALY = Variable("warming", transform="anomaly", relative_to=(2004, 2008))


def build_drivers(years_by_run=YEARS):
    rows = [(run, year) for run, years in years_by_run.items() for year in years]
    warming = np.random.default_rng(0).uniform(1, 9, len(rows))
    return pd.DataFrame(rows, columns=["run", "year"]).assign(warming=warming)


def build_emulator(memory=(), variable=cases.WARMING, **fields):
    return cases.build_linear_emulator([variable], [1] * (1 + len(memory)), memory, **fields)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("variable", [cases.WARMING, ANOMALY], ids=["level", "anomaly"])
@pytest.mark.parametrize(
    ("memory", "latest_start_year"),
    [([], None), ([Memory("lag", 2)], None), ([Memory("sum"), Memory("mean", 3)], 2004)],
)
def test_ragged_scenarios_equal_separate_predictions(memory, latest_start_year, variable):
    emulator = build_emulator(memory, variable, latest_start_year=latest_start_year)
    drivers = build_drivers()
    parts = [emulator.predict(rows) for _, rows in drivers.groupby("run")]
    expected = pd.concat(parts, ignore_index=True)
    pd.testing.assert_frame_equal(emulator.predict(drivers), expected)
    batches = pd.concat(emulator.predict_batches(drivers, rows=1), ignore_index=True)
    pd.testing.assert_frame_equal(batches, expected)


def test_files_omit_the_years_that_a_scenario_lacks():
    emulator, drivers = build_emulator(), build_drivers()
    for path in "out.csv", "out.nc":
        assert emulators.write_predictions(emulator, drivers, path) == 2 * len(drivers)
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), emulator.predict(drivers))
    dataset = xr.load_dataset("out.nc")
    assert dataset.value.count() == dataset.in_range.sum() == 2 * len(drivers)


def test_blank_cell_in_wide_table_is_an_absent_year():
    drivers = pd.DataFrame(
        {
            "scenario": ["fine", "coarse"],
            "variable": "warming",
            "2020": 1.0,
            "2025": [2, None],
            "2030": 3.0,
        }
    )
    table = build_emulator().predict(drivers).query("region == 'north'")
    assert table.value.tolist() == [1, 2, 3, 1, 3]


def test_errors_name_the_scenario():
    with pytest.raises(EmulithError, match=r"run=late: .* history from 2000"):
        build_emulator([Memory("sum")]).predict(build_drivers())
    drivers = build_drivers({"annual": range(2000, 2021), "sparse": [2000, 2020]})
    with pytest.raises(EmulithError, match=r"run=sparse: .* skip 20 years"):
        build_emulator([Memory("sum")]).predict(drivers)
    with pytest.raises(EmulithError, match=r"run=sparse: .* base period"):
        build_emulator(variable=ANOMALY).predict(drivers)


def test_ragged_history_starts_each_memory_in_its_own_first_year():
    emulator = build_emulator([Memory("sum")], latest_start_year=2004)
    history = build_drivers({"early": range(2000, 2007), "late": range(2004, 2007)})
    _, values = emulator.step(emulator.start(history=history), {"year": 2007, "warming": 1})
    np.testing.assert_allclose(values[:, 0], history.groupby("run").warming.sum() + 2)
    with pytest.raises(EmulithError, match="ends in 2005 for run=late; expected 2006"):
        emulator.start(history=history[:-1])


def test_fill_gaps_interpolates_only_short_gaps_within_each_series():
    nan = np.nan
    values = np.array([[0, nan, 0], [nan, 1, nan], [4, 3, nan], [8, nan, 8]])
    filled = fill_gaps(np.array([0, 5, 10, 20]), values, np.arange(0, 21, 5))
    expected = [[0, 2, 4, 6, 8], [nan, 1, 3, nan, nan], [0, nan, nan, nan, 8]]
    np.testing.assert_array_equal(filled.T, expected)


@pytest.mark.parametrize("transform", [{}, {"transform": "log_ratio", "relative_to": 2000}])
def test_memory_reads_annual_input_beside_five_yearly_input_as_training_does(transform):
    rng, years, runs = np.random.default_rng(0), np.arange(2000, 2041), list("abcdef")
    warming, gdp = rng.uniform(1, 3, (6, 41)), rng.uniform(1, 3, (6, 9))
    climate = pd.DataFrame({"run": np.repeat(runs, 41), "year": np.tile(years, 6)})
    economy = pd.DataFrame({"run": np.repeat(runs, 9), "year": np.tile(years[::5], 6)})
    drivers = [climate.assign(warming=warming.ravel()), economy.assign(gdp=gdp.ravel())]
    levels = np.log(gdp / gdp[:, :1]) if transform else gdp
    annual_gdp = np.array([np.interp(years, years[::5], row) for row in levels])
    expected = (warming + annual_gdp).cumsum(axis=1)
    ensemble = read_ensemble(drivers, climate.assign(sector="a", value=expected.ravel()))
    emulator = training.fit(
        ensemble, "ols1", memory={"cumulative": True}, variables={"gdp": transform}, cv="random"
    )
    with pytest.warns(UserWarning, match="leaves out 2001, 2002, .* lack gdp"):
        result = emulator.predict(drivers)
    np.testing.assert_allclose(result["value"], expected[:, ::5].ravel(), rtol=1e-8)


@pytest.mark.parametrize("memory", [[], [Memory("sum")]])
def test_year_with_only_some_inputs_is_omitted_with_warning(memory):
    variables = [cases.WARMING, Variable("gdp")]
    emulator = cases.build_linear_emulator(variables, [1] * (2 + len(memory)), memory)
    drivers = build_drivers({"full": range(2000, 2004), "gap": range(2000, 2004)}).assign(gdp=2.0)
    expected = emulator.predict(drivers).query("run == 'full' or year != 2002")
    tables = [drivers.drop(columns="gdp"), drivers.drop(columns="warming", index=6)]
    with pytest.warns(UserWarning, match="run=gap: The result leaves out 2002, .* lack gdp"):
        result = emulator.predict(tables)
    pd.testing.assert_frame_equal(result, expected.reset_index(drop=True))


def test_static_table_selects_the_combinations_that_were_run():
    variables = [cases.WARMING, Variable("gdp"), Variable("limit", is_static=True)]
    emulator = cases.build_linear_emulator(variables, [1, 1, 1], [])
    climate = pd.DataFrame({"rcp": ["low", "high"], "year": 2000, "warming": [1.0, 2.0]})
    economy = pd.DataFrame({"ssp": ["rich", "poor"], "year": 2000, "gdp": [4.0, 3.0]})
    runs = pd.DataFrame(
        {"rcp": ["low", "low", "high"], "ssp": ["rich", "poor", "rich"], "limit": [1.0, 2.0, 3.0]}
    )
    result = emulator.predict([climate, economy, runs])
    expected = emulator.predict(climate.merge(economy).merge(runs))
    assert len(result) == 3 * len(emulator.targets)
    pd.testing.assert_frame_equal(result, expected, check_like=True)
    with pytest.raises(EmulithError, match="no drivers for rcp=high"):
        emulator.predict([climate, economy, runs[:2]])
