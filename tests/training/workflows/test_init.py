from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from emulith.cli import main
from training.config.sweep import read_config
from training.sweeps.feature_spec import build_feature_spec
from training.workflows.sweep.data import read_data


@pytest.fixture(autouse=True)
def tables(isolate_working_directory):
    """Synthetic tables: RCP6.0 and 2023 have no drivers, and rain starts late."""
    axes = {"rcp": ["2.6", "4.5", "6.0"], "region": ["NO", "NA"], "Jahr": range(2020, 2024)}
    table = pd.MultiIndex.from_product(axes.values(), names=axes).to_frame(index=False)
    table.assign(value=np.arange(24.0)).to_csv("b.csv", index=False)
    drivers = table.query("rcp != '6.0' and Jahr < 2023").replace({"NO": "North", "NA": "South"})
    drivers = drivers.assign(heat=np.arange(12.0), rain=[None, 1, *range(10)])
    drivers.to_csv("a.csv", index=False)
    Path("c.csv").write_text("impact,driver\nNO,North\nNA,South\n")


@pytest.mark.parametrize(
    ("files", "input_count"), [(["b.csv", "a.csv"], 3), (["a.csv", "b.csv", "c.csv"], 2)]
)
def test_init_reports_gaps_and_writes_a_working_configuration(capsys, files, input_count):
    assert main(["init", *files, "--column", "Jahr=year", "--out", "own/mine.yaml"]) == 0
    output = capsys.readouterr().out
    for fact in ("rcp (2): 2.6, 4.5", "for rcp 6.0", "the years 2023", "rain[North] is missing"):
        assert fact in output
    config, directory = read_config("own/mine.yaml")
    ensemble = read_data(config, directory)
    assert ensemble.values.shape == (2, 2, 3)
    feature_spec = build_feature_spec(config.emulator_configs[0], ensemble, config)
    assert feature_spec.input_maps[0].columns.size == input_count


def test_init_keeps_an_existing_file(capsys):
    Path("sweep.yaml").write_text("mine")
    command = ["init", "a.csv", "b.csv", "--column", "Jahr=year"]
    assert main(command) == 1
    assert "--force" in capsys.readouterr().err
    assert Path("sweep.yaml").read_text() == "mine"
    assert main([*command, "--force", "--select", "region=NO"]) == 0
    assert read_config("sweep.yaml")[0].data.select["region"] == ("NO",)


def test_init_asks_which_file_has_the_impacts(capsys):
    assert main(["init", "a.csv"]) == 1
    assert "--impacts FILE" in capsys.readouterr().err


def write_perturbed_ensemble():
    """Write a synthetic design of 4 GCMs and 3 ice models, with a parameter for each GCM."""
    axes = {"gcm": list("ABCD"), "ice_model": list("xyz"), "year": [2020, 2030]}
    table = pd.MultiIndex.from_product(axes.values(), names=axes).to_frame(index=False)
    table = table.assign(value=np.arange(1.0, 25), family=table["ice_model"].eq("x").map(str))
    table.to_csv("runs.csv", index=False)
    Path("parameters.csv").write_text("gcm,grid_size\nA,1\nB,2\nC,4\nD,4\n")
    return table


def read_input_names():
    return yaml.safe_load(Path("sweep.yaml").read_text())["inputs"]


def test_init_selects_static_and_categorical_inputs(capsys):
    write_perturbed_ensemble()
    Path("README.md").write_text("Synthetic runs.")
    assert main(["init", "README.md", "parameters.csv", "runs.csv"]) == 0
    assert read_input_names() == ["grid_size", "ice_model", "year"]
    output = capsys.readouterr().out
    for role in ("label: gcm, ice_model", "run attribute: family", "static input: grid_size"):
        assert role in output


def test_init_accepts_impacts_without_drivers_or_years():
    table = write_perturbed_ensemble()
    table.assign(warming=table.pop("year") / 1000).to_csv("runs.csv", index=False)
    assert main(["init", "runs.csv"]) == 0
    assert read_input_names() == ["warming", "ice_model"]
    assert not read_data(*read_config("sweep.yaml")).has_time_axis


def test_init_adds_a_column_of_the_impacts_as_a_driver():
    table = write_perturbed_ensemble()
    table.assign(warming=table["year"] / 1000).to_csv("runs.csv", index=False)
    assert main(["init", "runs.csv", "--input", "warming", "--input", "gcm"]) == 0
    assert read_input_names() == ["warming", "ice_model", "gcm", "year"]
    assert read_data(*read_config("sweep.yaml")).drivers.values[0].tolist() == [[2.02], [2.03]]


def test_init_suggests_missing_rows_and_writes_data_options(capsys):
    table = write_perturbed_ensemble().drop(index=0)
    table.assign(weight=table["gcm"].map(ord)).to_csv("runs.csv", index=False)
    assert main(["init", "runs.csv"]) == 0
    output = capsys.readouterr().out
    assert "--missing-rows zero" in output
    assert "--weights column=weight" in output
    options = "--missing-rows zero --exclude gcm=D,ice_model=z --ignore-column family"
    assert main(["init", "runs.csv", *options.split(), "--weights", "column=weight"]) == 0
    ensemble = read_data(*read_config("sweep.yaml"))
    assert ensemble.values.ravel().tolist() == [0, *range(2, 23)]
    assert ensemble.column_roles["family"] == "ignored"
    assert ensemble.run_weights.tolist() == [65] * 3 + [66] * 3 + [67] * 3 + [68] * 2
    assert read_input_names() == ["ice_model", "year"]
