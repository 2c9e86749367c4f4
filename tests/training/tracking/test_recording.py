import itertools
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import emulators
from emulators import EmulithError
from emulators.registry import redact_credentials
from tests.support import hostile, stores, synthetic
from training.tracking.recording import record_run
from training.tracking.run import format_parameters, sanitize_keys


@pytest.fixture(scope="module")
def project_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def result():
    return hostile.run_hostile_sweep()


@pytest.fixture(scope="module")
def run(result, project_directory):
    return stores.build_run_record(result, project_directory / "out")


@pytest.fixture(scope="module")
def uri(run, project_directory):
    record_run(stores.build_store_uri(project_directory), run)
    return stores.build_store_uri(project_directory)


def list_artifacts(run):
    directory = Path(run.info.artifact_uri.removeprefix("file://"))
    return {
        path.relative_to(directory).as_posix(): path
        for path in directory.rglob("*")
        if path.is_file()
    }


def test_sweep_has_child_run_per_emulator_and_scheme(uri, result):
    (parent,), children = stores.list_runs(uri, hostile.SWEEP)
    assert parent.info.run_name == hostile.SWEEP
    assert parent.data.params["fingerprint"] == result.plan.fingerprint
    assert parent.data.metrics["best_rsr"] == result.ranking["score"].min()
    assert {"metrics.csv", "predictions.nc", "report.html"} <= list_artifacts(parent).keys()
    assert "<" not in parent.data.tags["mlflow.note.content"]
    pairs = [(child.data.params["emulator"], child.data.params["cv"]) for child in children]
    assert pairs == list(itertools.product(result.ranking["emulator"], ["gcm", "rcp"]))
    for child, pair in zip(children, pairs, strict=True):
        expected_metrics = result.metrics.groupby(["emulator", "cv"]).get_group(pair)
        assert child.info.status == "FINISHED"
        assert child.data.tags["mlflow.parentRunId"] == parent.info.run_id
        assert child.data.metrics["rsr"] == pytest.approx(np.median(expected_metrics["rsr"]))
        assert child.data.metrics["training_seconds"] > 0
        files = list_artifacts(child)
        assert {*files} == {
            "metrics.csv",
            "group_metrics.csv",
            "model/MLmodel",
            "model/emulator.emu",
            "model/conda.yaml",
            "model/python_env.yaml",
            "model/requirements.txt",
        }
        np.testing.assert_allclose(
            pd.read_csv(files["metrics.csv"])["r"], expected_metrics["r"], rtol=1e-6
        )


def test_logging_is_idempotent_by_key(uri, run):
    record = run | {"name": "again", "children": run["children"][:1]}
    run_id = record_run(uri, record)
    assert record_run(uri, record) == run_id
    assert record_run(uri, record | {"key": "other"}) != run_id
    assert [len(runs) for runs in stores.list_runs(uri, "again")] == [2, 2]


def record_until_interrupted(monkeypatch, uri, run, write_count):
    """Log `run`, interrupting after `write_count` writes. Return whether it was interrupted."""
    call_counter = itertools.count()

    def wrap_with_interrupt(method):
        def call(*arguments, **options):
            if next(call_counter) == write_count:
                raise KeyboardInterrupt
            return method(*arguments, **options)

        return call

    with monkeypatch.context() as patch:
        for name in ("create_run", "log_batch", "log_artifacts", "set_terminated"):
            patch.setattr(
                mlflow.MlflowClient, name, wrap_with_interrupt(getattr(mlflow.MlflowClient, name))
            )
        try:
            record_run(uri, run)
        except KeyboardInterrupt:
            return True
    return False


def test_logging_resumes_after_interrupt_at_any_write(uri, run, monkeypatch):
    for write_count in itertools.count():
        record = run | {"name": f"cut {write_count}", "files": {}, "children": run["children"][:2]}
        if not record_until_interrupted(monkeypatch, uri, record, write_count):
            break
        record_run(uri, record)
        (parent,), children = stores.list_runs(uri, record["name"])
        assert [stored.info.status for stored in (parent, *children)] == ["FINISHED"] * 3
        assert len(parent.inputs.dataset_inputs) == 1
        for child in children:
            assert len(list_artifacts(child)) == 7
            assert len(mlflow.MlflowClient(uri).get_metric_history(child.info.run_id, "r")) == 1
        experiment_ids = [parent.info.experiment_id]
        (model,) = mlflow.MlflowClient(uri).search_logged_models(experiment_ids)
        assert model.status == "READY"
    assert write_count == 11


def test_logging_marks_only_stale_emulith_runs_as_killed(uri, run, monkeypatch):
    record = run | {"name": "abandoned", "children": run["children"][:1]}
    assert record_until_interrupted(monkeypatch, uri, record, 3)
    client = mlflow.MlflowClient(uri)
    client.create_run(client.get_experiment_by_name("abandoned").experiment_id)
    record_run(uri, record | {"key": "other"})
    statuses = sorted(r.info.status for r in itertools.chain(*stores.list_runs(uri, "abandoned")))
    assert statuses == ["FINISHED", "FINISHED", "KILLED", "KILLED", "RUNNING"]


def test_a_deleted_experiment_stays_deleted(uri, run):
    record, client = (
        run | {"name": "deleted", "children": run["children"][:1]},
        mlflow.MlflowClient(uri),
    )
    client.delete_experiment(client.get_run(record_run(uri, record)).info.experiment_id)
    record_run(uri, record)
    assert [len(runs) for runs in stores.list_runs(uri, "deleted (2)")] == [1, 1]


def test_an_emulator_is_registered_and_loaded(uri, project_directory, result, monkeypatch):
    child = stores.list_runs(uri, hostile.SWEEP)[1][0]
    original = result.emulators[child.data.params["emulator"]]
    drivers = synthetic.build_tables()[0][0].query("2010 < year < 2025")
    expected = original.predict(drivers, baseline=0.1)
    source = f"runs:/{child.info.run_id}/model"
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", uri)
        mlflow.register_model(source, "damages")
        mlflow.MlflowClient().set_registered_model_alias("damages", "best", "1")
        model = mlflow.pyfunc.load_model("models:/damages/1")
        configured = mlflow.pyfunc.load_model(
            source, model_config={"baseline": {"global_temperature": 0.1}}
        )
    pd.testing.assert_frame_equal(model.predict(drivers, params={"baseline": 0.1}), expected)
    pd.testing.assert_frame_equal(configured.predict(drivers), expected)
    assert not model.predict(drivers, params={"baseline": 0}).equals(expected)
    with pytest.raises(EmulithError, match="baseline="):
        model.predict(drivers)

    with pytest.raises(EmulithError, match="no MLflow store at"):
        emulators.load(source)
    monkeypatch.chdir(project_directory)
    for model_uri in (
        source,
        f"{source}/emulator.emu",
        "models:/damages/1",
        "models:/damages@best",
    ):
        pd.testing.assert_frame_equal(
            emulators.load(model_uri).predict(drivers, baseline=0.1), expected
        )
    for model_uri in ("models:/absent/1", f"runs:/{child.data.tags['mlflow.parentRunId']}"):
        with pytest.raises(EmulithError, match="Cannot fetch"):
            emulators.load(model_uri)
    assert not Path("mlflow.db").exists()


def test_sanitized_keys_are_valid_and_unique():
    keys = sanitize_keys(dict.fromkeys(["a|b", "a%b", "../x", "", "é [1]", "x" * 999]))
    assert len(keys) == 6
    for key in keys:
        mlflow.utils.validation._validate_param(key, "")
    assert format_parameters({"long": "x" * 9999, "list": ("a", 1)}) == {
        "long": "x" * 6000,
        "list": '["a", 1]',
    }


@pytest.mark.parametrize(
    "uri",
    [
        "https://ann:s3cret@host/path",
        "https://s3cret@host/path",
        "postgresql://ann:s3cret@/x@host/path",
        "postgresql://host/path?user=ann&password=s3cret",
    ],
)
def test_credentials_are_removed(uri):
    text = redact_credentials(f"Cannot reach {uri} today", uri)
    assert text == f"Cannot reach {uri.partition(':')[0]}://host/path today"
