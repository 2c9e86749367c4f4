"""A column, row or run is used, reported in `Ensemble.notes`, or refused."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from emulators.data.errors import EmulithError
from emulators.tables import read_drivers, read_ensemble


def join_notes(drivers, impacts, **options):
    return "\n".join(read_ensemble(drivers, impacts, **options).notes)


def test_clean_tables_have_no_notes(drivers, impacts):
    assert read_ensemble(drivers, impacts).notes == ()


@pytest.mark.parametrize("name", ["Unnamed: 0", "X", "...1", "index", "line"])
def test_row_numbers_are_neither_driver_nor_label(drivers, impacts, name):
    for table, path in ((drivers, "d.csv"), (impacts, "i.csv")):
        table.assign(**{name: np.arange(1, len(table) + 1)}).to_csv(path, index=False)
    ensemble = read_ensemble("d.csv", "i.csv")
    assert ensemble.compute_fingerprint() == read_ensemble(drivers, impacts).compute_fingerprint()
    assert f"{name.lower()!r} in d.csv" in "".join(ensemble.notes)


def test_requested_variable_may_count_rows(drivers):
    table = drivers.assign(X=np.arange(len(drivers)))
    assert read_drivers(table, variables=["X"]).values.ravel().tolist() == table["X"].tolist()


def test_run_identifier_stays_a_label():
    impacts = pd.DataFrame({"id": range(8), "year": 2100, "value": np.arange(8.0) ** 2})
    drivers = impacts.rename(columns={"value": "warming"})
    assert read_ensemble(drivers, impacts).drivers.values.ravel().tolist() == [*impacts["value"]]


def test_dropped_driver_columns_are_reported(drivers, impacts):
    notes = join_notes(drivers.assign(share="12 %", empty=np.nan), impacts)
    assert "'share' in The drivers table (first value '12 %')" in notes
    assert "empty" in notes
    assert "no emulator uses: gdp." in join_notes(drivers, impacts, variables=["temperature"])


def test_dropped_runs_are_reported(drivers, impacts):
    impacts.loc[impacts["gcm"] == "NorESM1-M", "value"] = np.nan
    notes = join_notes(drivers, impacts)
    assert "all blank: (gcm=NorESM1-M, rcp=rcp26)" in notes
    assert "no impacts: (gcm=NorESM1-M, rcp=rcp26)" in notes


def test_blank_run_in_prediction_warns():
    table = pd.DataFrame({"case": ["a", "b"], "variable": "warming", 2020: [1, None]})
    with pytest.warns(UserWarning, match="case=b"):
        assert read_drivers(table).scenarios["case"].tolist() == ["a"]


def test_run_without_the_requested_variable_warns():
    table = pd.DataFrame({"case": ["a", "a", "b"], "variable": ["warming", "gdp", "gdp"], 2020: 1})
    with pytest.warns(
        UserWarning, match=r"requested variables: \(case=b\) in The drivers table\.$"
    ):
        assert read_drivers(table, variables=["warming"]).scenarios["case"].tolist() == ["a"]


def test_footer_and_other_spellings_are_reported(drivers, impacts):
    Path("i.csv").write_text(impacts.to_csv(index=False) + "Source: synthetic\n", encoding="utf-8")
    notes = join_notes(drivers.replace("rcp85", "RCP8.5"), "i.csv")
    assert "notes or units: i.csv, line 110." in notes
    assert "rcp 'RCP8.5' and 'rcp85'" in notes


@pytest.mark.parametrize(
    ("driver_name", "impact_name"),
    [("SSP2_tax2.5", "SSP2_tax25"), ("rcp45_r1_11", "rcp45_r11_1"), ("SSP2_2.5", "SSP2_25")],
)
def test_scenarios_that_differ_in_a_number_do_not_join(driver_name, impact_name):
    drivers = pd.DataFrame({"scenario": [driver_name], "year": 2020, "warming": 1.0})
    impacts = pd.DataFrame({"scenario": [impact_name], "year": 2020, "value": 1.0})
    with pytest.raises(EmulithError, match=f"no drivers for scenario={impact_name}"):
        read_ensemble(drivers, impacts)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["007", "010"], ["007", "010"]),
        (["1.10", "2.50"], ["1.10", "2.50"]),
        (["1e3", "2e3"], ["1e3", "2e3"]),
        (["9007199254740993", "2"], [9007199254740993, 2]),
        (["'=1+1", "'-low"], ["=1+1", "-low"]),
    ],
)
@pytest.mark.parametrize("label", ["run", "tax"])
def test_prediction_labels_keep_their_spelling(cells, expected, label):
    Path("d.csv").write_text(f"{label},year,x\n" + "".join(f"{cell},2020,0.5\n" for cell in cells))
    assert read_drivers("d.csv", variables=["x"]).scenarios[label].tolist() == expected


def test_each_prediction_scenario_keeps_its_own_spelling():
    table = pd.DataFrame({"gcm": ["A", "B"], "rcp": ["RCP8.5", "rcp85"], "year": 2020, "x": 0.5})
    for source in (table, [table[:1], table[1:]]):
        assert read_drivers(source).scenarios["rcp"].tolist() == ["RCP8.5", "rcp85"]
