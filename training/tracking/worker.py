"""The logging process. It replies to each run on standard input with its ID, or with an error.

It has one thread, because on Windows loading a library such as NumPy blocks while another thread
reads a pipe on standard input. Its input ends when the parent process does, and then it exits.
"""

import gc
import json
import os
import sys
from contextlib import suppress

from mlflow import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from emulators.data.errors import EmulithError
from emulators.registry import get_database_path
from training.tracking.recording import record_run
from training.tracking.store import connect_store


def main() -> None:
    """Open the store, enable garbage collection, and serve requests until the input ends."""
    replies, sys.stdout = sys.stdout, sys.stderr
    uri = os.environ["MLFLOW_TRACKING_URI"]
    if get_database_path(uri):
        # Creating a store takes seconds, so it overlaps the caller's work.
        # A failure recurs in `record_run`, which reports it.
        with suppress(EmulithError, MlflowException, OSError, SQLAlchemyError):
            connect_store(uri)
    gc.freeze()
    gc.enable()
    for request in sys.stdin:
        print(json.dumps(_handle_request(uri, request)), file=replies, flush=True)


def _handle_request(uri: str, request: str) -> dict[str, str]:
    try:
        return {"id": record_run(uri, json.loads(request))}
    except Exception as error:
        return {"error": _describe_error(error)}


def _describe_error(error: BaseException) -> str:
    """Return the system's message, such as "Connection refused", or the error's first line."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, TimeoutError):
            return "timed out"
        if isinstance(cause, OSError) and cause.strerror:
            return cause.strerror
        cause = cause.__cause__ or cause.__context__
    return str(error).partition("\n")[0] or type(error).__name__
