"""Opening an MLflow store, which several processes may create and write at once."""

import getpass
import glob
import hashlib
import itertools
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy
from filelock import BaseFileLock, FileLock
from mlflow import MlflowClient
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from emulators.data.atomic_write import write_atomically
from emulators.registry import (
    ARTIFACT_DIRECTORY,
    EXPERIMENT_TAG,
    build_sqlite_uri,
    get_database_path,
    override_environment,
    relocate_artifacts,
)

CONNECT_TIMEOUT_SECONDS = 10


def lock_store(uri: str) -> BaseFileLock:
    """Return the lock that writers of a store hold. It is released if its process exits."""
    if database := get_database_path(uri):
        return FileLock(f"{database}.lock")
    name = hashlib.sha256(f"{getpass.getuser()} {uri.rpartition('@')[2]}".encode()).hexdigest()[:16]
    return FileLock(Path(tempfile.gettempdir(), f"emulith-{name}.lock"))


def connect_store(uri: str) -> MlflowClient:
    """Return a client of a reachable store. A SQLite store is created or relocated as needed."""
    if database := get_database_path(uri):
        with lock_store(uri):
            if not database.exists():
                _create_database(database)
            relocate_artifacts(database)
    # MLflow would retry an unreachable database or server for minutes.
    if uri.partition(":")[0].partition("+")[0] in sqlalchemy.dialects.__all__:
        sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).connect().close()
    client = MlflowClient(uri)
    if uri.startswith(("http:", "https:")):
        single_attempt = {
            "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
            "MLFLOW_HTTP_REQUEST_TIMEOUT": str(CONNECT_TIMEOUT_SECONDS),
        }
        with override_environment(single_attempt):
            client.get_experiment_by_name("Default")
    return client


def get_or_create_experiment(client: MlflowClient, uri: str, name: str) -> str:
    """Return the ID of the experiment `name`, numbered if a deleted experiment has that name."""
    database = get_database_path(uri)
    for number in itertools.count(1):
        numbered_name = name if number == 1 else f"{name} ({number})"
        experiment = client.get_experiment_by_name(numbered_name)
        if experiment is None or experiment.lifecycle_stage == "active":
            break
    if experiment:
        return experiment.experiment_id
    # The first tag tells MLflow's UI that the runs are not of language models.
    tags = {"mlflow.experimentKind": "custom_model_development", EXPERIMENT_TAG: "{}"}
    return client.create_experiment(
        numbered_name, _get_artifact_uri(database) if database else None, tags
    )


def _create_database(database: Path) -> None:
    """Create the store atomically, since an interrupted MLflow migration corrupts it."""
    for abandoned in database.parent.glob(f".*.{glob.escape(database.name)}*"):
        abandoned.unlink()
    with write_atomically(database) as temporary, _disable_sqlite_sync():
        # `MlflowClient` cannot close its connection, and Windows cannot rename an open file.
        SqlAlchemyStore(build_sqlite_uri(temporary), _get_artifact_uri(database)).engine.dispose()
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())


@contextmanager
def _disable_sqlite_sync() -> Iterator[None]:
    """Stop new connections from waiting for the disk after each of the migrations' statements."""

    def set_pragma(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA synchronous = OFF")

    sqlalchemy.event.listen(sqlalchemy.Pool, "connect", set_pragma)
    try:
        yield
    finally:
        sqlalchemy.event.remove(sqlalchemy.Pool, "connect", set_pragma)


def _get_artifact_uri(database: Path) -> str:
    return database.with_name(ARTIFACT_DIRECTORY).as_uri()
