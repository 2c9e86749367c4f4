"""The report and MLflow logging, after a sweep of least-squares forms.

Their cost depends on a result's size, and not on its forms. Least squares is the fastest form, so
their fraction of this sweep's time is an upper bound for any sweep of this size.
"""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from unittest import mock

from benchmarks import ensembles
from benchmarks.harness import BenchmarkResult, measure_time
from emulators.registry import OFFLINE_ENVIRONMENT, SQLITE_PREFIX
from training.fitting import cross_validate
from training.report import write_report
from training.sweeps.output_directory import REPORT_FILE, write_results
from training.tracking.run import RunRecord
from training.workflows.sweep.run_records import build_sweep_record
from training.workflows.sweep.tracking import open_sweep_logger

INPUTS = {"global": ["global_temperature"], "regional": ensembles.INPUTS["10 own-region inputs"]}
CONFIG = {
    "emulators": {
        f"{form}-{name}": {"form": form, "inputs": inputs}
        for form in ("ols1", "ols2", "ols2i")
        for name, inputs in INPUTS.items()
    },
    "variables": ensembles.VARIABLES,
    "cv": [{"random": {"together": ["gcm", "rcp"]}}, "gcm", "rcp"],
}
# The fraction of a sweep's time that tracking and the report may take together.
MAX_OVERHEAD_FRACTION = 0.1


def run_benchmarks(size: str) -> Iterator[BenchmarkResult]:
    """Yield the times of the report and of logging, for each ensemble of `size`."""
    for shape in ensembles.SHAPES[size]:
        with (
            tempfile.TemporaryDirectory() as directory,
            mock.patch.dict(os.environ, OFFLINE_ENVIRONMENT),
        ):
            yield from _time_report_and_logging(shape, Path(directory))


def _time_report_and_logging(shape: str, directory: Path) -> Iterator[BenchmarkResult]:
    ensemble = ensembles.build_ensemble(shape)
    os.environ["MLFLOW_TRACKING_URI"] = f"{SQLITE_PREFIX}{directory}/emulith/mlflow.db"
    # As in `emulith sweep`, MLflow loads and creates its store while the models are fitted.
    with open_sweep_logger() as log_sweep:
        fitting_seconds, result = measure_time(lambda: cross_validate(ensemble, CONFIG))
        writing_seconds, files = measure_time(lambda: write_results(result, directory))
        report_seconds, _ = measure_time(lambda: write_report(result, directory / REPORT_FILE))
        logging_seconds, _ = measure_time(lambda: log_sweep(result, directory, files))
    run = build_sweep_record(result, directory, files, directory / "scratch")
    workload = (
        f"6 emulators x {len(ensemble.targets):,} targets x {len(ensemble.scenarios):,} scenarios"
    )
    yield BenchmarkResult(
        f"Report, {workload}",
        report_seconds,
        note=f"{(directory / REPORT_FILE).stat().st_size / 1e6:.1f} MB",
    )

    overhead_seconds = report_seconds + logging_seconds
    fraction = overhead_seconds / (overhead_seconds + fitting_seconds + writing_seconds)
    min_sweep_seconds = overhead_seconds / MAX_OVERHEAD_FRACTION
    note = (
        f"{1 + len(run['children'])} runs; with the report, {fraction:.0%} of this least-squares "
        f"sweep, and under {MAX_OVERHEAD_FRACTION:.0%} of any over {min_sweep_seconds:.0f} s"
    )
    peer_seconds = _time_plain_mlflow(run, directory / "peer")
    yield BenchmarkResult(
        f"MLflow logging, {workload}",
        logging_seconds,
        "MLflow calls, one by one",
        peer_seconds,
        note=note,
    )


def _time_plain_mlflow(run: RunRecord, directory: Path) -> float:
    """Return the seconds to log `run`, excluding MLflow's import and the store's creation."""
    import mlflow

    directory.mkdir()
    mlflow.set_tracking_uri(f"{SQLITE_PREFIX}{directory}/mlflow.db")
    experiment_id = mlflow.create_experiment("peer", directory.as_uri())
    seconds, _ = measure_time(lambda: _log_unbatched(mlflow, experiment_id, run))
    mlflow.set_tracking_uri(None)
    return seconds


def _log_unbatched(mlflow: ModuleType, experiment_id: str, run: RunRecord) -> None:
    with mlflow.start_run(experiment_id=experiment_id, run_name=run["name"], nested=True):
        for key, text in run["parameters"].items():
            mlflow.log_param(key, text)
        for key, value in run["metrics"].items():
            mlflow.log_metric(key, value)
        model_files = [run["emulator"]["path"]] if "emulator" in run else []
        for file in [*run["files"].values(), *model_files]:
            mlflow.log_artifact(file)
        for child in run.get("children", []):
            _log_unbatched(mlflow, experiment_id, child)
