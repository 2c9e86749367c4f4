"""MLflow stores for tests, written in this process, which spares each test MLflow's import."""

import os
from pathlib import Path

from emulators.registry import OFFLINE_ENVIRONMENT, build_sqlite_uri
from training.report import write_report
from training.sweeps.output_directory import REPORT_FILE, write_results
from training.workflows.sweep.run_records import build_sweep_record

os.environ.update(OFFLINE_ENVIRONMENT)


def build_run_record(result, output_directory):
    """Write a sweep's files, and return the run to log."""
    files = write_results(result, output_directory)
    write_report(result, output_directory / REPORT_FILE)
    return build_sweep_record(result, output_directory, files, output_directory / "scratch")


def build_store_uri(directory):
    return build_sqlite_uri(Path(directory).resolve() / "mlruns/mlflow.db")


def list_runs(uri, name):
    """Return the parent runs and the child runs in the experiment `name`."""
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    children = [run for run in runs if "mlflow.parentRunId" in run.data.tags]
    return [run for run in runs if run not in children], children
