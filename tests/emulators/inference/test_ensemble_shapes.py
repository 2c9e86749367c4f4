"""Static and categorical inputs, no time axis, grids and months, against closed forms."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import emulators
from emulators import EmulithError
from emulators.model.inputs import Variable
from emulators.model.serialization import read_archive
from tests.support import emulator_cases as cases

pytestmark = pytest.mark.filterwarnings("error::emulators.RangeWarning")
KEY_COLUMNS = {
    "static": ["region", "year"],
    "no_time_axis": ["region"],
    "grid": ["lat", "lon", "year"],
    "monthly": ["region", "month", "year"],
}


@pytest.mark.parametrize("case", cases.SHAPE_CASES)
def test_saved_emulator_matches_closed_form(case):
    emulator, tables, first_values = cases.build_shape_case(case)
    emulator.save("case.emu")
    assert read_archive("case.emu")[0]["format_version"] == 2
    table = emulators.load("case.emu").predict(tables)
    factors = np.arange(1, len(emulator.targets) + 1)[:, None]
    expected = (np.reshape(first_values, (2, 1, -1)) * factors).ravel()
    np.testing.assert_allclose(table.value, expected)
    np.testing.assert_allclose(table.upper, expected + 0.5)
    assert list(table.loc[:, "sector":"value"])[1:-1] == KEY_COLUMNS[case]
    assert table.in_range.all()
    batches = pd.concat(emulator.predict_batches(tables, rows=1), ignore_index=True)
    pd.testing.assert_frame_equal(batches, table)
    converted = emulator.in_unit("fraction of GDP").predict(tables)
    pd.testing.assert_frame_equal(converted[KEY_COLUMNS[case]], table[KEY_COLUMNS[case]])


@pytest.mark.parametrize("case", cases.SHAPE_CASES)
@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "nc"])
def test_output_file_equals_prediction(case, suffix):
    emulator, tables, _ = cases.build_shape_case(case)
    expected, path = emulator.predict(tables), f"out.{suffix}"
    assert emulators.write_predictions(emulator, tables, path) == len(expected)
    if suffix == "nc":
        table = xr.load_dataset(path).to_dataframe().dropna(subset="value").reset_index()
        table = table[list(expected)]
    else:
        table = {"csv": pd.read_csv, "parquet": pd.read_parquet, "xlsx": pd.read_excel}[suffix](
            path
        )
    pd.testing.assert_frame_equal(table, expected, check_dtype=False)


def test_dataset_has_grid_dimensions_and_masked_cells():
    emulator, (climate,), _ = cases.build_shape_case("grid")
    result = emulator.predict(climate.set_index(["run", "year"]).to_xarray())
    assert result.value.dims == ("run", "sector", "lat", "lon", "year")
    np.testing.assert_array_equal(result.value[0, 0, ..., 0], [[2, 4], [np.nan, 6]])


def test_dataset_without_time_axis():
    emulator, (runs,), expected = cases.build_shape_case("no_time_axis")
    result = emulator.predict(runs.set_index("run").to_xarray())
    assert "year" not in result.dims
    values = result.value.sel(region="north").sum(
        [d for d in result.dims if d not in ("run", "region")]
    )
    np.testing.assert_allclose(values, expected)


def test_step_takes_static_inputs_and_categories_by_name():
    emulator, (climate, runs), expected = cases.build_shape_case("static")
    state = emulator.start(history=[climate[climate.year == 2000], runs])
    drivers = {"year": 2001, "warming": [2, 5], "sensitivity": [2, 4], "gcm": ["HOT", "cool"]}
    np.testing.assert_allclose(emulator.step(state, drivers)[1][:, 0], expected[1::2])


def test_step_without_time_axis_needs_no_year():
    emulator = cases.build_shape_case("no_time_axis")[0]
    state, values = emulator.step(emulator.start(), {"sensitivity": 2, "gcm": "hot"})
    np.testing.assert_allclose(emulator.interval(values), [[219.5, 439.5], [220.5, 440.5]])
    assert state.in_range.all()


def test_labels_are_inputs():
    emulator, (climate, runs), expected = cases.build_shape_case("static")
    emulator = replace(emulator, card={"labels": {"gcm": [], "sensitivity": []}})
    table = emulator.predict(climate.merge(runs).drop(columns="run"))
    np.testing.assert_allclose(table.query("region == 'north'").value, expected)


def test_invalid_static_inputs_raise():
    emulator, (climate, runs), _ = cases.build_shape_case("static")
    with pytest.raises(EmulithError, match=r"category of gcm.*mild"):
        emulator.predict([climate, runs.assign(gcm=["hot", "mild"])])
    with pytest.raises(EmulithError, match=r"category of gcm.*mild"):
        emulator.step(
            emulator.start(), {"year": 2000, "warming": 1, "sensitivity": 2, "gcm": "mild"}
        )
    with pytest.raises(EmulithError, match="sensitivity"):
        emulator.predict([climate, runs.assign(sensitivity=[2, np.nan])])
    with pytest.raises(EmulithError, match="year"):
        emulator.predict(runs.assign(warming=1.0))


def test_static_input_is_range_checked():
    emulator, (runs,), _ = cases.build_shape_case("no_time_axis")
    with pytest.warns(emulators.RangeWarning, match=r"range: sensitivity spans 2 to 11"):
        table = emulator.predict(runs.assign(sensitivity=[2, 11]))
    assert table.in_range.tolist() == [True, True, False, False]


def test_region_map_aggregates_each_month():
    emulator, (climate,), _ = cases.build_shape_case("monthly")
    gdp = pd.DataFrame({"region": ["north", "south"], "gdp": [1.0, 3.0]})
    economy = gdp.merge(pd.DataFrame({"year": [2000, 2001]}), how="cross")
    region_map = emulators.RegionMap(emulator, {"World": ["north", "south"]})
    table = region_map.predict([climate, economy]).query("run == 'a' and year == 2000")
    assert table[["region", "month", "value"]].values.tolist() == [
        ["World", 2, 5],
        ["World", 10, 7],
    ]


def test_card_describes_each_shape():
    cards = {case: emulators.info(cases.build_shape_case(case)[0]) for case in cases.SHAPE_CASES}
    assert "gcm (categorical): cool, hot" in cards["static"]
    assert "sensitivity (static): 0 to 10" in cards["static"]
    assert "time step" not in cards["no_time_axis"]
    assert "lat: 2 values from -7.5 to 60" in cards["grid"]
    assert "Regions: north, south" in cards["monthly"]


def test_card_tables_are_stored_as_arrays():
    emulator = cases.build_shape_case("grid")[0]
    scores = [
        {"sector": sector, "region": region, "cv": "run", "rsr": rsr, "rows": 4}
        for (sector, region), rsr in zip(emulator.targets, [0.1, None, 0.9], strict=True)
    ]
    card = {"scores": scores, "coverage": {}, "leaks": [], "failures": [], "choices": [{"a": [1]}]}
    replace(emulator, card=card).save("grid.emu")
    manifest, tensors = read_archive("grid.emu")
    assert "scores" not in manifest["card"]
    np.testing.assert_array_equal(tensors["card/scores/rsr"], [0.1, np.nan, 0.9])
    assert emulators.load("grid.emu").card == card
    # The cell at 7.5 S is larger than that at 60 N.
    assert "loss 0.100" in " ".join(emulators.info("grid.emu").split())


def test_stored_history_rule_applies_in_prediction():
    variable = Variable("warming", transform="anomaly", relative_to=(2000, 2000))
    cases.build_linear_emulator([variable], [1], history_labels={"ssp": "past"}).save("rule.emu")
    emulator = emulators.load("rule.emu")
    drivers = pd.DataFrame({"ssp": ["past", "high"], "year": [2000, 2001], "warming": [1.0, 4.0]})
    table = emulator.predict(drivers).query("region == 'north'")
    assert table[["ssp", "value"]].values.tolist() == [["high", 0], ["high", 3]]
    assert emulator.predict(drivers[1:], baseline=1).value.tolist() == [3, 6]


def test_dtype_sets_the_precision_of_results():
    emulator, tables, _ = cases.build_shape_case("grid")
    columns = ["value", "lower", "upper"]
    expected = emulator.predict(tables)[columns].astype("float32")
    pd.testing.assert_frame_equal(emulator.predict(tables, dtype="float32")[columns], expected)
    emulators.write_predictions(emulator, tables, "out.nc", dtype=np.float32)
    assert xr.load_dataset("out.nc").value.dtype == np.float32
    with pytest.raises(EmulithError, match=r"`dtype` must be .* 'int32'"):
        emulator.predict(tables, dtype="int32")
