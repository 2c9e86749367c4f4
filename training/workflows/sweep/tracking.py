"""Tracking a sweep."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from training.sweeps.results import SweepResult
from training.tracking.writer import open_run_writer
from training.workflows.sweep.run_records import build_sweep_record


@contextmanager
def open_sweep_logger() -> Iterator[Callable[[SweepResult, Path, Iterable[Path]], str]]:
    """Start the MLflow writer. Enter this before fitting, so that both proceed concurrently.

    Yields:
        `log_sweep(result, output_directory, files)`, which returns the id of the parent run. A
        sweep whose `plan.key` is already in the store is not logged again.
    """
    with open_run_writer() as write_run:

        def log_sweep(result: SweepResult, output_directory: Path, files: Iterable[Path]) -> str:
            with tempfile.TemporaryDirectory() as temporary_directory:
                record = build_sweep_record(
                    result, output_directory, files, Path(temporary_directory)
                )
                return write_run(record, output_directory)

        yield log_sweep
