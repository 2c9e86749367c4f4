"""A store keeps its artifacts when its project is copied or moved."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

import emulators
from emulators.registry import EXPERIMENT_TAG
from tests.support import hostile, stores
from training.tracking import store
from training.tracking.recording import record_run

SPECIAL_NAME = "50%41 done? #2 é"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run = stores.build_run_record(hostile.run_hostile_sweep(), tmp_path_factory.mktemp("out"))
    return run | {"name": "crops", "children": run["children"][:1]}


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """An empty database, since creating one takes seconds."""
    project = tmp_path_factory.mktemp("template") / SPECIAL_NAME
    store.connect_store(stores.build_store_uri(project))
    assert [path.name for path in project.parent.iterdir()] == [SPECIAL_NAME]
    return project / "mlruns"


@pytest.fixture
def original(tmp_path, template, run):
    """A project with one sweep, whose experiment is created as Emulith 0.1.0 creates it."""
    project = tmp_path / "original"
    shutil.copytree(template, project / "mlruns")
    client = store.connect_store(stores.build_store_uri(project))
    client.create_experiment("crops", (project / "mlruns/artifacts").as_uri())
    record_run(stores.build_store_uri(project), run)
    [child] = stores.list_runs(stores.build_store_uri(project), "crops")[1]
    client.create_registered_model("crops")
    for source in (f"runs:/{child.info.run_id}", child.info.artifact_uri):
        client.create_model_version("crops", f"{source}/model", child.info.run_id)
    return project


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def get_child_id(project):
    return stores.list_runs(stores.build_store_uri(project), "crops")[1][0].info.run_id


def assert_emulator_loads(project, run, monkeypatch):
    expected = emulators.load(run["children"][0]["emulator"]["path"]).card
    monkeypatch.chdir(project)
    for uri in (f"runs:/{get_child_id(project)}/model", "models:/crops/1", "models:/crops/2"):
        assert emulators.load(uri).card == expected


@pytest.mark.parametrize("name", ["moved", SPECIAL_NAME])
def test_moved_project_loads_its_emulators(original, run, name, monkeypatch):
    moved = original.rename(original.with_name(name))
    assert_emulator_loads(moved, run, monkeypatch)
    assert_emulator_loads(moved.rename(original), run, monkeypatch)


def test_copied_project_does_not_write_to_original(original, run):
    original_files = read_files(original)
    copy = shutil.copytree(original, original.with_name(SPECIAL_NAME))
    run_id = record_run(stores.build_store_uri(copy), run | {"key": "second"})
    assert (copy / "mlruns/artifacts" / run_id / "artifacts/report.html").is_file()
    assert read_files(original) == original_files


def test_artifacts_left_in_the_original_project_are_copied(original, run, monkeypatch):
    """Emulith 0.1.0 wrote the artifacts of a copied project into the original one."""
    copy = shutil.copytree(original, original.with_name("copy"))
    shutil.rmtree(copy / "mlruns/artifacts" / get_child_id(original))
    store.connect_store(stores.build_store_uri(copy))
    assert read_files(copy / "mlruns/artifacts") == read_files(original / "mlruns/artifacts")
    shutil.rmtree(original)
    assert_emulator_loads(copy, run, monkeypatch)


def test_logging_again_restores_deleted_artifacts(original, run, monkeypatch):
    expected_names = read_files(original / "mlruns/artifacts").keys()
    shutil.rmtree(original / "mlruns/artifacts")
    record_run(stores.build_store_uri(original), run)
    assert read_files(original / "mlruns/artifacts").keys() == expected_names
    parents, children = stores.list_runs(stores.build_store_uri(original), "crops")
    assert [stored.info.status for stored in (*parents, *children)] == ["FINISHED"] * 2
    assert_emulator_loads(original, run, monkeypatch)


def test_read_only_moved_project_is_read_unchanged(original, run, monkeypatch):
    moved = original.rename(original.with_name("archive"))
    expected_files, access = read_files(moved), os.access
    # Permission bits do not restrict root, which runs the tests in containers.
    monkeypatch.setattr(
        os,
        "access",
        lambda path, mode, **options: (
            not (mode == os.W_OK and Path(path).is_relative_to(moved))
            and access(path, mode, **options)
        ),
    )
    assert_emulator_loads(moved, run, monkeypatch)
    assert read_files(moved) == expected_files


def test_only_locations_inside_mlruns_are_rewritten(original):
    client = store.connect_store(stores.build_store_uri(original))
    external = {"remote": "s3://bucket/artifacts", "adjacent": f"{original.as_uri()}/mlruns2/7"}
    for name, location in (external | {"plain": f"{original}/mlruns/7"}).items():
        client.create_experiment(name, location, {EXPERIMENT_TAG: "{}"})
    moved = original.rename(original.with_name("moved"))
    store.connect_store(stores.build_store_uri(moved))
    with closing(sqlite3.connect(moved / "mlruns/mlflow.db")) as connection:
        locations = dict(connection.execute("SELECT name, artifact_location FROM experiments"))
    assert locations.items() >= (external | {"plain": f"{moved.as_uri()}/mlruns/7"}).items()


def test_ui_serves_the_artifacts_of_a_moved_project(original):
    child_id = get_child_id(original)
    moved = original.rename(original.with_name(SPECIAL_NAME))
    code = "from emulith.cli import main; main(['ui', '--port', '0'])"
    with subprocess.Popen([sys.executable, "-c", code], cwd=moved, stdout=subprocess.PIPE) as ui:
        try:
            line = next(line for line in ui.stdout if line.startswith(b"Serving"))
            address = line.decode().split()[1].partition("/#")[0]
            open_url = build_opener(ProxyHandler({})).open
            with open_url(f"{address}/api/2.0/mlflow/artifacts/list?run_id={child_id}") as response:
                assert "model" in [file["path"] for file in json.load(response)["files"]]
            with open_url(f"{address}/get-artifact?run_id={child_id}&path=metrics.csv") as response:
                expected = moved / "mlruns/artifacts" / child_id / "artifacts/metrics.csv"
                assert response.read() == expected.read_bytes()
        finally:
            ui.terminate()
