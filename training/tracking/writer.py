"""Logging through a worker process, which imports MLflow and opens the store concurrently.

It also keeps MLflow's settings, and its messages, which can quote a password, out of this process.
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from emulators.data.errors import EmulithError, make_missing_extra_error
from emulators.registry import build_mlflow_environment, get_tracking_uri, redact_credentials
from training.tracking.run import RunRecord

logger = logging.getLogger(__name__)

type RunWriter = Callable[[RunRecord, Path], str]

_open_writer: ContextVar[RunWriter] = ContextVar("open_writer")
# Garbage collection finds nothing to free while MLflow is imported, and takes a third of the time.
_WORKER_PROGRAM = "import gc; gc.disable(); from training.tracking.worker import main; main()"


@contextmanager
def open_run_writer() -> Iterator[RunWriter]:
    """Start the logging process, and stop it on exit. A nested context uses the same process.

    A command enters this before it imports its workflow, so that MLflow starts concurrently.

    Yields:
        `write_run(run, output_directory)`, which logs `run` and returns its ID. If that fails, it
        raises an EmulithError that points to the results in `output_directory`.

    Raises:
        EmulithError: On entry, if MLflow is not installed.
    """
    if outer_writer := _open_writer.get(None):
        yield outer_writer
        return
    # Waiting for the worker's import would delay the caller's work by seconds.
    try:
        mlflow_version = version("mlflow")
    except PackageNotFoundError:
        raise make_missing_extra_error("mlflow", "train") from None
    uri = get_tracking_uri()
    logger.info("Tracking with MLflow %s at %s", mlflow_version, redact_credentials(uri, uri))
    # The worker uses this process's import path, without the working directory.
    import_paths = [*filter(os.path.isabs, sys.path), str(Path(__file__).parents[2])]
    environment = build_mlflow_environment(uri) | {"PYTHONPATH": os.pathsep.join(import_paths)}

    def write_run(run: RunRecord, output_directory: Path) -> str:
        assert worker.stdin and worker.stdout
        # Writing to a process that has exited raises BrokenPipeError, or EINVAL on Windows.
        with suppress(OSError):
            print(json.dumps(run), file=worker.stdin, flush=True)
        if line := worker.stdout.readline():
            reply = json.loads(line)
        else:
            worker.wait()
            error_log.seek(0)
            last_line = error_log.read().strip().rpartition("\n")[2]
            reply = {"error": f"the logging process exited with {last_line or worker.returncode}"}
        if "error" in reply:
            message = f"Cannot log to MLflow at {uri}: {reply['error'].rstrip('.')}."
            raise EmulithError(
                f"{redact_credentials(message, uri)}\nThe results are safe in {output_directory}. "
                "Run the same command again to log them."
            )
        logger.info("Logged %s as run %s", run["name"], reply["id"])
        return reply["id"]

    with tempfile.TemporaryFile("w+", errors="replace") as error_log:
        worker = subprocess.Popen(
            [sys.executable, "-P", "-c", _WORKER_PROGRAM],
            env=dict(os.environ) | environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=error_log,
            text=True,
        )
        try:
            with _open_writer.set(write_run):
                yield write_run
        finally:
            worker.kill()
            worker.communicate()
