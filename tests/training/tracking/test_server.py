"""`emulith ui` in a browser, and its server as a remote tracking server."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import emulators
from emulators.registry import override_environment
from tests.support import hostile, stores, synthetic
from tests.support.browser import launch_browser, open_page, requires_chromium
from training import cross_validate
from training.tracking.recording import record_run

# `stores` disables MLflow's telemetry, which starts at import.
import mlflow  # isort: skip
from mlflow.pyfunc import scoring_server  # isort: skip

EPOCH_COUNT = 6


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """`emulith ui` on a store that has a sweep and its rerun. It also accepts artifacts."""
    directory = tmp_path_factory.mktemp("server")
    uri = stores.build_store_uri(directory)
    run = stores.build_run_record(hostile.run_hostile_sweep(), directory / "out")
    record_run(uri, run)
    record_run(uri, run | {"key": "rerun", "children": run["children"][:1]})
    environment = os.environ | {
        "MLFLOW_TRACKING_URI": uri,
        "_MLFLOW_SERVER_SERVE_ARTIFACTS": "true",
        "_MLFLOW_SERVER_ARTIFACT_DESTINATION": str(directory / "uploads"),
    }
    command = [sys.executable, "-m", "emulith", "ui", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            link = next(line for line in process.stdout if "http://" in line).split()[-1]
            assert process.stdout.readline().split()[:2] == ["Serving", link]
            address = link.partition("/#")[0]
            yield SimpleNamespace(link=link, address=address, uploads=directory / "uploads")
        finally:
            process.terminate()
    # The server exits with the command.
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])))


@pytest.fixture(scope="module")
def remote_run(server, tmp_path_factory):
    """The result and child run of a network's sweep, which is logged over HTTP."""
    config = {
        "name": "remote",
        "inputs": ["global_temperature"],
        "emulators": {"network": {"form": "mlp", "epochs": EPOCH_COUNT}},
        "targets": {"*": {"unit": "%"}},
        "cv": ["gcm"],
    }
    result = cross_validate(synthetic.build_ensemble(), config)
    with override_environment({"MLFLOW_TRACKING_URI": server.address}):
        mlflow.MlflowClient(server.address).create_experiment("remote", "mlflow-artifacts:/remote")
        record_run(server.address, stores.build_run_record(result, tmp_path_factory.mktemp("out")))
    children = stores.list_runs(server.address, "remote")[1]
    return result, next(run for run in children if run.data.params["cv"] == "gcm")


@requires_chromium
def test_printed_link_shows_runs_models_and_working_report(server):
    with launch_browser() as browser:
        page = open_page(browser)
        api = f"{server.address}/ajax-api/3.0/mlflow"
        assert page.request.get(f"{api}/assistant/config").status == 404
        assert page.request.get(f"{api}/server-info").ok
        foreign_headers = {"Host": "elsewhere.invalid"}
        assert page.request.get(f"{api}/server-info", headers=foreign_headers).status == 403

        page.set_viewport_size({"width": 1366, "height": 768})
        page.goto(server.link)
        grid = page.get_by_role("grid").or_(page.get_by_role("treegrid"))
        grid.get_by_text(f"{hostile.EMULATORS[0]} / gcm", exact=True).wait_for()
        grid.get_by_text(f"{hostile.EMULATORS[1]} / gcm #2", exact=True).wait_for()
        heading = page.get_by_role("columnheader").get_by_text("rsr", exact=True).bounding_box()
        frame = grid.bounding_box()
        assert heading["x"] + 70 < frame["x"] + frame["width"]

        grid.get_by_text(f"{hostile.SWEEP} #2", exact=True).click()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("report.html", exact=True).click()
        report = page.frame_locator("iframe")
        report.locator("polyline").first.wait_for(state="attached")
        report.get_by_role("link", name="Intervals").click()
        section = report.locator("section", has_text="intervals hold")
        assert 0 <= section.evaluate("node => node.getBoundingClientRect().top") < 100
        section.get_by_text("Save PNG").first.click()
        image = report.locator("dialog img")
        assert image.evaluate("image => image.decode().then(() => image.naturalWidth)") > 800
        assert page.evaluate("window.broken") is None


def test_remote_server_has_losses_by_epoch(server, remote_run):
    result, run = remote_run
    client, losses = mlflow.MlflowClient(server.address), result.tables.losses.query("cv == 'gcm'")
    for name in "training_loss", "stopping_loss":
        history = client.get_metric_history(run.info.run_id, name)
        assert [point.step for point in history] == list(range(1, EPOCH_COUNT + 1))
        np.testing.assert_allclose([point.value for point in history], losses[name])
    best_epochs = np.repeat(losses["epoch"], losses["best_networks"])
    assert abs(run.data.metrics["best_epoch"] - np.median(best_epochs)) <= 0.5
    assert len(list(server.uploads.rglob("report.html"))) == 1


def test_remote_model_has_name_signature_and_environment_and_serves(
    server, remote_run, monkeypatch
):
    result, run = remote_run
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.address)
    model_id = run.outputs.model_outputs[0].model_id
    assert mlflow.MlflowClient().get_logged_model(model_id).name == "network"
    drivers = synthetic.build_tables()[0][0]
    expected = result.best.predict(drivers)
    for uri in f"runs:/{run.info.run_id}/model", f"models:/{model_id}":
        assert "emulith==" in Path(mlflow.pyfunc.get_model_dependencies(uri)).read_text()
        pd.testing.assert_frame_equal(emulators.load(uri).predict(drivers), expected)
    assert "emulith==" in Path(mlflow.pyfunc.get_model_dependencies(uri, "conda")).read_text()

    model = mlflow.pyfunc.load_model(uri)
    assert model.metadata.metadata["inputs"].keys() == {"global_temperature"}
    output_names = model.metadata.get_output_schema().input_names()
    assert {*output_names} == {*expected} - {"gcm", "rcp"}
    request = {"dataframe_split": drivers.to_dict("split", index=False)}
    for body, content_type in [
        (json.dumps(request), "application/json"),
        (drivers.to_csv(index=False), "text/csv"),
    ]:
        response = scoring_server.invocations(body, content_type, model, None)
        served = pd.DataFrame(json.loads(response.response)["predictions"])
        assert served["gcm"].tolist() == expected["gcm"].tolist()
        np.testing.assert_allclose(served["value"], expected["value"], atol=1e-8)
