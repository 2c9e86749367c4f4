from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr

from emulators.data.errors import EmulithError
from emulators.tables import (
    build_impacts_dataset,
    build_impacts_frame,
    formulas,
    iamc_frame,
    read_ensemble,
    read_table,
    write_table,
    writing,
)
from emulators.tables.formats import csv_writing


@pytest.mark.parametrize("tabulate", [build_impacts_frame, build_impacts_dataset])
@pytest.mark.parametrize("suffix", writing.SUFFIXES)
def test_written_tables_round_trip(drivers, impacts, tabulate, suffix):
    ensemble = read_ensemble(drivers, impacts.query("gcm != 'NorESM1-M' or rcp != 'rcp26'")[15:])
    table = tabulate(
        ensemble.scenarios, ensemble.targets, ensemble.years, {"value": ensemble.values}
    )
    write_table(table, f"new/out{suffix}")
    assert (
        read_ensemble(drivers, f"new/out{suffix}").compute_fingerprint()
        == ensemble.compute_fingerprint()
    )


def test_one_unlabelled_scenario_with_flags():
    values = np.array([[[1.0, 2.0]], [[3.0, 4.0]]])
    arguments = pd.DataFrame(index=[0]), [("a", "X"), ("b", "Y")], np.array([2020, 2030])
    arrays = {"value": values, "in_range": values < 4}
    frame, dataset = (
        build_impacts_frame(*arguments, arrays),
        build_impacts_dataset(*arguments, arrays),
    )
    assert frame.iloc[3].tolist() == ["b", "Y", 2030, 4.0, False]
    assert dataset["in_range"].sel(sector="b", region="Y").values.tolist() == [True, False]
    assert dataset["value"].sel(sector="a", region="Y").isnull().all()
    assert iamc_frame(frame).iloc[1].tolist() == ["Emulith", "default", "Y", "b", "", 3.0, 4.0]


def test_iamc_output_is_readable_as_impacts(impacts):
    wide = iamc_frame(impacts.assign(unit="%"))
    assert list(wide) == ["Model", "Scenario", "Region", "Variable", "Unit", 2020, 2022, 2024]
    assert wide["Scenario"][1] == "GFDL-ESM2M_rcp85"
    ensemble = read_ensemble(pd.DataFrame({"year": [2020, 2022, 2024], "x": 1}), wide)
    np.testing.assert_array_equal(ensemble.values.ravel(), impacts["value"])
    assert ensemble.units == {"crops": "%", "heat": "%"}


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz"])
def test_large_table_is_written_exactly(impacts, monkeypatch, name):
    monkeypatch.setattr(csv_writing, "BATCH_ROW_COUNT", 7)
    table = impacts.assign(value=impacts["value"] / 7, gcm='a, "b"')
    write_table(table, name)
    pd.testing.assert_frame_equal(read_table(name), table, rtol=1e-14)


def test_text_stays_text_in_a_workbook():
    write_table(pd.DataFrame({"=name": ["=1+1", "#N/A"]}), "out.xlsx")
    cells = [(cell.value, cell.data_type) for (cell,) in openpyxl.load_workbook("out.xlsx").active]
    assert cells == [("=name", "s"), ("=1+1", "s"), ("#N/A", "s")]


def test_failed_write_preserves_the_existing_file(impacts, monkeypatch):
    Path("out.xlsx").write_text("old")
    monkeypatch.setattr(writing, "MAX_WORKBOOK_ROWS", 10)
    with pytest.raises(EmulithError, match="A workbook holds"):
        write_table(impacts, "out.xlsx")
    with pytest.raises(EmulithError, match=r"Did you mean '.xlsx'"):
        write_table(impacts, "out.xls")
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("out.xlsx", "old")]


@pytest.mark.parametrize("repeat_count", [1, 20_000])
def test_csv_dialect_is_independent_of_size(repeat_count):
    table = pd.DataFrame(
        {
            "@name": ["=1+1", 'a "b", é', None],
            "year": [2000, 2001, 2002],
            "value": [1.0, np.nan, -np.inf],
            "lower": [-0.1, 1 / 3, np.nan],
            "flag": [True, False, True],
            "count": pd.array([1, None, -3], "Int64"),
            "mixed": [1, True, 1.0],
        }
    )
    write_table(pd.concat([table] * repeat_count), "out.csv")
    header = "'@name,year,value,lower,flag,count,mixed\n"
    rows = (
        "'=1+1,2000,1.0,-0.1,True,1,1\n"
        '"a ""b"", é",2001,,0.3333333333333333,False,,True\n'
        ",2002,-inf,,True,-3,1.0\n"
    )
    assert Path("out.csv").read_bytes() == (header + rows * repeat_count).encode()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_csv_floats_read_back_exactly(dtype):
    values = np.frombuffer(np.random.default_rng(0).bytes(8000), dtype)
    write_table(pd.DataFrame({"value": values}), "out.csv")
    written = pd.read_csv("out.csv")["value"].to_numpy(dtype)
    np.testing.assert_array_equal(written, values)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("=1+1", "'=1+1"),
        ("-1+A1", "'-1+A1"),
        ("+2C", "'+2C"),
        ("\t=A1", "'\t=A1"),
        ("'=1+1", "''=1+1"),
        ("'-1.5", "''-1.5"),
        ("-1.5e3", "-1.5e3"),
        ("'s-Hertogenbosch", "'s-Hertogenbosch"),
    ],
)
def test_formula_escaping_is_reversible(text, expected):
    assert formulas.escape_formula(text) == expected
    assert formulas.unescape_formula(expected) == text


def test_sparse_grid_is_compressed_or_refused():
    labels = [f"run{index}" for index in range(300)]
    table = pd.DataFrame({"model": labels, "scenario": labels, "year": 2000, "value": 1.5})
    write_table(table, "out.nc")
    assert Path("out.nc").stat().st_size < 300 * 300 * 8 / 10
    assert xr.load_dataset("out.nc")["value"].sum() == 450
    with pytest.raises(EmulithError, match="27,000,000 cells for 300 values"):
        write_table(table.assign(member=labels), "out.nc")
