"""`emulith sweep` from the command line: its output, and the files that it writes."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import emulators
from emulators.data.atomic_write import RECORD_NAME
from emulators.tables.formulas import unescape_formula
from emulith.cli import main
from tests.support import emulator_cases, hostile, synthetic
from tests.support.sweep_cases import write_config
from training.sweeps.output_directory import encode_file_name, get_emulator_path
from training.workflows.sweep.workflow import sweep

pytestmark = pytest.mark.usefixtures("untracked")


def list_files():
    return {path for path in Path().rglob("*") if path.is_file()}


def test_written_scores_match_written_predictions(capsys):
    assert main(["sweep", write_config("project/study.yaml", cv=["gcm", "random"])]) == 0
    printed = capsys.readouterr().out
    assert printed.index(" curve ") < printed.index(" line ")
    metrics = pd.read_csv("runs/study/metrics.csv")
    assert list(metrics) == ["emulator", "cv", "sector", "region", "r", "rmse", "rsr", "bias"]
    rows = xr.load_dataset("runs/study/predictions.nc").to_dataframe().reset_index()
    rows = rows.merge(synthetic.build_tables()[1], validate="many_to_one")
    np.testing.assert_allclose(rows.simulated, rows.value, atol=1e-12)
    keys = ["emulator", "cv", "sector", "region"]
    rmse = rows.assign(rmse=(rows.emulated - rows.value) ** 2).groupby(keys).rmse.mean() ** 0.5
    assert len(rmse) == 16
    pd.testing.assert_series_equal(metrics.set_index(keys).rmse.sort_index(), rmse, rtol=1e-5)


def test_sweep_runs_on_two_tables_without_a_configuration():
    (climate, _), impacts = synthetic.build_tables(years=synthetic.YEARS[:12])
    climate[climate.rcp != "rcp26"].to_csv("drivers.csv", index=False)
    impacts[impacts.rcp != "rcp26"].to_csv("impacts.csv", index=False)
    assert main(["sweep", "drivers.csv", "impacts.csv", "--out", "out"]) == 0
    emulator = emulators.load("out/emulators/auto.emu")
    assert list(emulator.inputs.column_slices) == ["global_temperature", "year"]
    metrics = pd.read_csv("out/metrics.csv")
    assert set(metrics.cv) == {"gcm"}
    assert metrics.rsr.max() < 0.3

    Path("sweep.yaml").write_text("data: {drivers: drivers.csv, impacts: impacts.csv}")
    assert sweep("sweep.yaml", "out").emulators["auto"].card == emulator.card


def test_sweep_record_has_validation_warnings():
    drivers, impacts = synthetic.build_tables()
    impacts = impacts[(impacts.sector == "sea") | (impacts.gcm == "hot")]
    sweep(write_config(tables=(drivers, impacts)), "out")
    [warning] = json.loads(Path("out/sweep.json").read_text())["warnings"]
    assert warning.startswith("Never validated: heat/north, heat/south.")


def test_dry_run_prints_estimate_and_writes_nothing(fitted_keys, capsys):
    write_config()
    before = set(Path().rglob("*"))
    assert main(["sweep", "sweep.yaml", "--dry-run"]) == 0
    printed = capsys.readouterr().out
    assert "4 targets, 9 scenarios (3 gcm, 3 rcp), 2001-2030" in printed
    assert "tasks to fit, about " in printed and "GB of memory" in printed
    assert (set(Path().rglob("*")), fitted_keys) == (before, [])
    sweep("sweep.yaml")
    assert main(["sweep", "sweep.yaml", "--dry-run"]) == 0
    assert "Every fit is already stored." in capsys.readouterr().out


@pytest.mark.parametrize("name", ["baseline.csv", "sweep.json", "emulators/line.emu"])
@pytest.mark.parametrize("options", [[], ["--dry-run"]])
def test_foreign_file_is_not_replaced(name, options, fitted_keys, capsys):
    Path("emulators").mkdir()
    Path(name).write_text('{"mine": 1}')
    assert main(["sweep", write_config(), "--out", ".", *options]) == 1
    assert f"Refusing to replace {name}" in capsys.readouterr().err
    assert (Path(name).read_text(), fitted_keys) == ('{"mine": 1}', [])


def test_copied_directory_reruns_and_edited_result_needs_force(capsys):
    config = write_config()
    assert main(["sweep", config, "--out", "first"]) == 0
    directory = Path(shutil.copytree("first", "50%25 #2"))
    arguments = ["sweep", config, "--out", str(directory)]
    assert main(arguments) == 0
    assert not (directory / "earlier").exists()
    (directory / "metrics.csv").write_text("edited")
    assert main(arguments) == 1
    assert "metrics.csv: not written by Emulith, or modified" in capsys.readouterr().err
    assert main([*arguments, "--force"]) == 0
    assert "rmse" in (directory / "metrics.csv").read_text()


def test_results_without_checksums_are_archived():
    config = write_config()
    sweep(config, "out")
    for text in "first edit", "second edit":
        for record in Path("out").rglob(RECORD_NAME):
            record.unlink()
        Path("out/metrics.csv").write_text(text)
        sweep(config, "out")
    archived = {path.read_text() for path in Path("out/earlier").glob("*/metrics.csv")}
    assert archived == {"first edit", "second edit"}


def test_force_does_not_replace_sweep_input(fitted_keys, capsys):
    config = Path(write_config())
    Path("impacts.csv").rename("baseline.csv")
    config.write_text(config.read_text().replace("impacts.csv", "baseline.csv"))
    assert main(["sweep", str(config), "--out", ".", "--force"]) == 1
    assert "baseline.csv is an input" in capsys.readouterr().err
    assert fitted_keys == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.yaml"], "There is no configuration missing.yaml. Built in: "),
        (["impacts.csv"], "impacts.csv must hold keys and values"),
        (["sweep.yaml", "--out", "impacts.csv"], "impacts.csv is a file"),
        (["sweep.yaml", "--device", "gpu"], "cpu, cuda, cuda:N or auto, but got 'gpu'"),
        (["climate.csv", "missing.csv"], "missing.csv does not exist"),
    ],
)
def test_invalid_argument_prints_one_error_line(arguments, message, capsys):
    write_config()
    assert main(["sweep", *arguments]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line


def test_special_characters_in_names_round_trip_within_output_directory():
    names = [*hostile.EMULATORS, "..", "/tmp/x", "a\\b", "a%5Cb", "温" * 90, "温" * 91]
    labels = {"gcm": "=model/run", "rcp": "simulated"}
    drivers, impacts = synthetic.build_tables()
    *drivers, impacts = (table.rename(columns=labels) for table in (*drivers, impacts))
    config = write_config(
        "it's [a] {b}*/sweep.yaml",
        (drivers, impacts.replace({"sector": hostile.SECTORS})),
        name="../" + hostile.SWEEP,
        emulators={name: {"form": "ols1"} for name in names},
        cv=list(labels.values()),
    )
    before = list_files()
    sweep(config)
    [output_directory] = Path("runs").iterdir()
    assert all(path.is_relative_to(output_directory) for path in list_files() - before)
    assert len(list(output_directory.glob("emulators/*.emu"))) == len(names)
    for name in names:
        assert emulators.load(get_emulator_path(output_directory, name)).card["name"] == name
    metrics = pd.read_csv(output_directory / "metrics.csv", dtype=str).map(
        unescape_formula, "ignore"
    )
    assert set(metrics.emulator) == set(names)
    assert set(metrics.sector) == set(hostile.SECTORS.values())
    predictions = xr.load_dataset(output_directory / "predictions.nc")
    assert set(predictions["_model_run"].values) == set(synthetic.GCMS)
    assert set(predictions["simulated_label"].values) == set(synthetic.RCPS)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("réseau (2)", "réseau (2)"), ("a-hidden=8+8", "a-hidden=8+8"), ("../°", "%2E.%2F%C2%B0")],
)
def test_file_name_encodes_only_special_characters(name, expected):
    assert encode_file_name(name) == expected


def list_imported_packages(code):
    code += "\nimport sys; print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    return {name.partition(".")[0] for name in printed.splitlines()[-1].split()}


def test_help_and_the_training_package_import_no_library():
    code = "import training, emulith.cli as c\ntry: c.main(['--help'])\nexcept SystemExit: pass"
    assert not list_imported_packages(code) & {
        "numpy",
        "pandas",
        "pydantic",
        "torch",
        "mlflow",
        "sklearn",
    }


def test_predict_imports_no_heavy_library():
    write_config()
    emulator_cases.fit_emulator("lstm").save("network.emu")
    arguments = ["predict", "network.emu", "climate.csv", "economy.csv", "--out", "out.csv"]
    modules = list_imported_packages(f"from emulith.cli import main; assert main({arguments}) == 0")
    heavy_packages = {
        "torch",
        "mlflow",
        "sklearn",
        "scipy",
        "numba",
        "matplotlib",
        "xarray",
        "training",
    }
    assert not modules & heavy_packages
    assert len(pd.read_csv("out.csv")) == len(synthetic.build_tables()[1])
