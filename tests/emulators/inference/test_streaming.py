import subprocess
import sys
import tracemalloc
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import emulators
from emulators.inference import streaming
from emulators.tables import read_ensemble, read_table, write_table
from emulith.cli import main
from tests.support import emulator_cases as cases
from tests.support import synthetic
from training.fitting import fit

(CLIMATE, ECONOMY), IMPACTS = synthetic.build_tables()
SPECIAL_LABELS = {"cool": 'a "b", c', "mild": "Côte", "hot": "NA"}


@pytest.fixture
def emulator():
    cases.fit_emulator("ols2i").save("model.emu")
    CLIMATE.to_csv("climate.csv", index=False)
    ECONOMY.to_csv("economy.csv", index=False)
    return cases.fit_emulator("ols2i")


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".parquet", ".xlsx", ".nc"])
def test_every_format_round_trips_the_predictions(emulator, suffix, monkeypatch):
    monkeypatch.setattr(streaming, "BATCH_ROW_COUNT", 250)
    drivers = [
        t.query("gcm != 'hot' or rcp != 'rcp45'").replace(SPECIAL_LABELS)
        for t in (CLIMATE, ECONOMY)
    ]
    expected = emulator.predict(drivers)
    assert emulators.write_predictions(emulator, drivers, f"out{suffix}") == len(expected)
    written = read_table(f"out{suffix}")
    if suffix == ".nc":
        assert set(written.pop("sign")) == {"loss"}
        with xr.open_dataset("out.nc") as dataset:
            assert dataset.in_range.dtype == bool and "unit" in dataset.coords
            assert dataset.in_range.sum() == len(expected)
    written["in_range"] = written.in_range.astype(str) == "True"
    keys = ["gcm", "rcp", "sector", "region", "year"]
    written, expected = (table.set_index(keys).sort_index() for table in (written, expected))
    pd.testing.assert_frame_equal(written, expected, check_dtype=False, check_like=True)


def test_dataset_input_returns_a_dataset_with_unit_and_sign(emulator):
    keys = ["gcm", "rcp", "year"]
    drivers = (
        CLIMATE.set_index(keys).to_xarray().merge(ECONOMY.set_index([*keys, "region"]).to_xarray())
    )
    table = emulator.predict(drivers).to_dataframe().reset_index()
    merged = table.merge(
        emulator.predict([CLIMATE, ECONOMY]), on=[*keys, "sector", "region", "unit"]
    )
    assert len(merged) == len(table) and set(table.sign) == {"loss"}
    np.testing.assert_allclose(merged.value_x, merged.value_y)


@pytest.mark.filterwarnings("ignore::emulators.RangeWarning")
def test_command_accepts_baselines_units_and_regions(emulator, capsys):
    late = CLIMATE[CLIMATE.year > 2010]
    late.assign(global_temperature=1.8 * late.global_temperature - 1).to_csv("f.csv", index=False)
    Path("regions.csv").write_text("region,emulator_region\nWorld,north\nWorld,south\n")
    options = (
        "--baseline -1 gdp[north]=101 --baseline gdp[south]=202 --units global_temperature=degF "
        "--unit fraction --regions regions.csv --out out.csv"
    )
    assert main(["predict", "model.emu", "f.csv", "economy.csv", *options.split()]) == 0
    assert "fraction; loss" in capsys.readouterr().out
    baseline = {"global_temperature": 0, "gdp": [101, 202]}
    world = emulators.RegionMap(emulator, {"World": ["north", "south"]})
    expected = world.predict([late, ECONOMY], baseline=baseline)
    np.testing.assert_allclose(100 * pd.read_csv("out.csv").value, expected.value, atol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.emu climate.csv economy.csv --out economy.csv", "is an input"),
        ("model.emu *.csv --out economy.csv", "is an input"),
        ("model.emu climate.csv --out o.csv", "gdp"),
        ("model.emu climate.csv --out economy.csv", "--force"),
        ("model.emu climate.csv economy.csv --out out.txt", "Unknown table format"),
        ("model.emu climate.csv economy.csv --out o.csv --baseline 288", "--extrapolate"),
        ("model.emu climate.csv economy.csv --out o.csv --baseline 1991 2010", "twice"),
        ("damages-polinomial climate.csv --out o.csv", "Did you mean 'damages-polynomial'"),
        ("none.emu climate.csv --out o.csv", "no emulator file"),
        (". climate.csv --out o.csv", "model.emu"),
    ],
)
def test_invalid_command_prints_an_error_and_changes_no_file(emulator, capsys, arguments, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(["predict", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_command_imports_only_light_dependencies(emulator):
    program = (
        "import sys; from emulith.cli import main;"
        "assert not main('predict model.emu climate.csv economy.csv --out o.csv'.split());"
        "assert not {'torch', 'mlflow', 'scipy', 'xarray', 'training'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.filterwarnings("ignore::emulators.RangeWarning")
def test_memory_does_not_grow_with_the_output(monkeypatch):
    monkeypatch.setattr(streaming, "BATCH_ROW_COUNT", 20_000)
    years = np.arange(1991, 2101)
    warming = xr.DataArray(np.tile(np.linspace(0, 3, 110), (200, 1)), dims=("member", "year"))
    drivers = xr.Dataset({"global_temperature": warming}, {"member": range(200), "year": years})
    emulators.write_predictions("degree-days", drivers.isel(member=[0]), "first.nc")
    tracemalloc.start()
    emulators.write_predictions("degree-days", drivers, "out.nc")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < Path("out.nc").stat().st_size / 4


def test_streamed_csv_equals_written_table(emulator):
    drivers = [table.replace(SPECIAL_LABELS | {"rcp45": "=1+1"}) for table in (CLIMATE, ECONOMY)]
    emulators.write_predictions(emulator, drivers, "streamed.csv")
    write_table(emulator.predict(drivers), "table.csv")
    assert b",'=1+1," in Path("streamed.csv").read_bytes()
    assert Path("streamed.csv").read_bytes() == Path("table.csv").read_bytes()


def test_netcdf_stores_only_existing_label_combinations():
    labels = np.repeat([f"run{index}" for index in range(30)], 4)
    drivers = pd.DataFrame({"model": labels, "scenario": labels, "member": labels})
    drivers = drivers.assign(year=np.tile(range(2020, 2024), 30), global_temperature=0.8)
    row_count = emulators.write_predictions("degree-days", drivers, "out.nc", baseline=0)
    assert Path("out.nc").stat().st_size < 50_000 + 40 * row_count
    expected = emulators.load("degree-days").predict(drivers[-4:], baseline=0)
    with xr.open_dataset("out.nc") as dataset:
        existing = dataset.sel(model="run29", scenario="run29", member="run29")
        np.testing.assert_allclose(existing["value"].values.ravel(), expected["value"])
        np.testing.assert_array_equal(existing["in_range"].values.ravel(), expected["in_range"])
        absent = dataset.sel(model="run29", scenario="run0", member="run29")
        assert absent["value"].isnull().all() and not absent["in_range"].any()


def test_command_renames_columns(emulator):
    renamed = CLIMATE.rename(columns={"year": "Jahr", "global_temperature": "T (base=1991)"})
    renamed.to_csv("climate.csv", index=False)
    options = ["--column", "Jahr=year", "--column", "T (base=1991)=global_temperature"]
    assert (
        main(["predict", "model.emu", "climate.csv", "economy.csv", *options, "--out=o.csv"]) == 0
    )
    expected = emulator.predict([CLIMATE, ECONOMY])
    np.testing.assert_allclose(pd.read_csv("o.csv")["value"], expected["value"])


def test_command_reports_targets_without_an_interval(emulator, capsys):
    command = ["predict", "model.emu", "climate.csv", "economy.csv", "--out=o.csv"]
    assert main(command) == 0
    assert "interval" not in capsys.readouterr().out

    # Only one GCM has the sector `heat`, so no fold can both fit and test it.
    impacts = IMPACTS[(IMPACTS.sector != "heat") | (IMPACTS.gcm == "hot")]
    ensemble = read_ensemble(CLIMATE, impacts)
    with warnings.catch_warnings(action="ignore"):
        fit(ensemble, "ols1", inputs="global_temperature", cv=["gcm"]).save("model.emu")
        assert main(command) == 0
    output = capsys.readouterr().out
    assert "No prediction interval for 2 of 4 targets, which were never validated" in output
    assert "heat/north, heat/south" in output
    table = pd.read_csv("o.csv")
    assert (table.lower.isna() == (table.sector == "heat")).all()

    replace(emulator, outputs=replace(emulator.outputs, intervals=None)).save("model.emu")
    assert main(command) == 0
    assert "this emulator was never validated" in capsys.readouterr().out


def test_escaped_labels_read_back(emulator):
    labels = {"cool": "=1+1", "mild": "'=1+1", "hot": "+2C"}
    drivers = [table.replace(labels) for table in (CLIMATE, ECONOMY)]
    emulators.write_predictions(emulator, drivers, "out.csv")
    assert set(read_table("out.csv")["gcm"]) == set(labels.values())
