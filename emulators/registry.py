"""Emulators in MLflow: locating the store, downloading from it, and the `pyfunc` flavour.

Commands import this before they start the logging process, so it imports no numerical library.
"""

from __future__ import annotations

import getpass
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

from emulators.data.errors import EmulithError, import_optional
from emulators.relocation import (
    ARTIFACT_DIRECTORY,
    EXPERIMENT_TAG,
    find_previous_roots,
    relocate_artifacts,
    rewrite_locations,
)

if TYPE_CHECKING:
    from emulators.inference.features import DriverSource
    from emulators.inference.prediction import PredictionTable
    from emulators.model.emulator_model import EmulatorModel

__all__ = [
    "ARTIFACT_DIRECTORY",
    "EXPERIMENT_TAG",
    "MODEL_DIRECTORY",
    "MODEL_FILE",
    "OFFLINE_ENVIRONMENT",
    "SQLITE_PREFIX",
    "build_mlflow_environment",
    "build_sqlite_uri",
    "download_emulator",
    "get_database_path",
    "get_tracking_uri",
    "open_for_reading",
    "override_environment",
    "redact_credentials",
    "relocate_artifacts",
]

SQLITE_PREFIX = "sqlite:///"
# A run's artifact directory that contains an emulator, and the file in it.
MODEL_DIRECTORY = "model"
MODEL_FILE = "emulator.emu"
# These stop MLflow from contacting any host but the store. It reads them at import.
OFFLINE_ENVIRONMENT = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
# The user may override these. By default, MLflow retries an unreachable server for minutes.
DEFAULT_ENVIRONMENT = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}


def get_tracking_uri() -> str:
    """Return `MLFLOW_TRACKING_URI`, or else the URI of the SQLite store in `./mlruns`."""
    default_database = Path("mlruns/mlflow.db").resolve()
    return os.environ.get("MLFLOW_TRACKING_URI") or build_sqlite_uri(default_database)


def build_sqlite_uri(database: Path) -> str:
    """Return the SQLAlchemy URI of the file `database`, with `%`, `?` and `#` percent-encoded."""
    return SQLITE_PREFIX + re.sub("[%?#]", lambda match: quote(match[0]), str(database))


def get_database_path(uri: str) -> Path | None:
    """Return the file of a SQLite store, or None for another kind of `uri`."""
    if not uri.startswith(SQLITE_PREFIX):
        return None
    return Path(unquote(uri.removeprefix(SQLITE_PREFIX).partition("?")[0])).resolve()


def build_mlflow_environment(uri: str) -> dict[str, str]:
    """Return the environment variables that make MLflow use the store at `uri`."""
    variables = {name: os.environ.get(name) or value for name, value in DEFAULT_ENVIRONMENT.items()}
    # MLflow needs a home directory and a user name, which a container's user ID may not have.
    try:
        Path.home()
    except RuntimeError:
        variables |= {"HOME": os.devnull, "USERPROFILE": os.devnull}
    try:
        getpass.getuser()
    except OSError:
        variables["LOGNAME"] = "unknown"
    return variables | OFFLINE_ENVIRONMENT | {"MLFLOW_TRACKING_URI": uri}


@contextmanager
def override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set the environment `variables`, and restore their previous values on exit."""
    previous = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(previous)


@contextmanager
def open_for_reading(uri: str) -> Iterator[str]:
    """Yield the URI through which to read the store at `uri`, with its artifacts relocated.

    For a read-only SQLite store that was copied or moved, that is the URI of a temporary copy.
    """
    database = get_database_path(uri)
    if database is None:
        yield uri
        return
    if not database.is_file():
        raise EmulithError(
            f"There is no MLflow store at {database}. Work in the directory where a sweep ran, "
            "or set MLFLOW_TRACKING_URI."
        )
    is_writable = os.access(database, os.W_OK) and os.access(database.parent, os.W_OK)
    if is_writable:
        relocate_artifacts(database)
    if is_writable or not (previous_roots := find_previous_roots(database, database.parent)):
        yield uri
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        copy = shutil.copyfile(database, Path(directory, database.name))
        for previous_root in previous_roots:
            rewrite_locations(copy, previous_root, database.parent)
        yield build_sqlite_uri(copy)


def redact_credentials(text: str, uri: str) -> str:
    """Return `text` without the user, password and query of `uri`, whether quoted or not."""
    if get_database_path(uri):
        return text
    login, _, address = uri.partition("://")[2].rpartition("@")
    query = address.partition("?")[2]
    text = text.replace(f"{login}@", "") if login else text
    text = re.sub(r"(?<=://)[^\s/]*@", "", text.replace(f"?{query}", "") if query else text)
    password = login.partition(":")[2]
    for secret in filter(None, (password, unquote(password))):
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
    return text


def download_emulator(uri: str, output_directory: str | Path) -> Path:
    """Download an emulator from the MLflow store.

    Args:
        uri: A `runs:/` or `models:/` URI.
        output_directory: The directory to download to, which is created if necessary.

    Returns:
        The path of the `.emu` file.

    Raises:
        EmulithError: If the store or the artifact does not exist, or the artifact is no emulator.
    """
    Path(output_directory).mkdir(parents=True, exist_ok=True)
    if re.fullmatch(r"runs:/\w+/?", uri):
        uri = f"{uri.rstrip('/')}/{MODEL_DIRECTORY}"
    os.environ.update(OFFLINE_ENVIRONMENT)
    # For a `models:/` URI, MLflow ignores a tracking URI that is passed as an argument.
    with (
        open_for_reading(get_tracking_uri()) as store,
        override_environment(build_mlflow_environment(store)),
    ):
        mlflow = import_optional("mlflow", "mlflow")
        try:
            download_path = mlflow.artifacts.download_artifacts(uri, dst_path=str(output_directory))
        except (mlflow.MlflowException, OSError) as error:
            reason = redact_credentials(str(error), store)
            raise EmulithError(f"Cannot fetch {uri}: {reason}") from None
    path = Path(download_path, MODEL_FILE) if Path(download_path).is_dir() else Path(download_path)
    if not path.is_file():
        raise EmulithError(
            f"{uri} contains no emulator. A sweep logs each at runs:/CHILD_RUN_ID/model."
        )
    return path


@dataclass(frozen=True)
class PyfuncModel:
    """An emulator as `mlflow.pyfunc` calls it. `options` are keywords of `Emulator.predict`."""

    model: EmulatorModel
    options: Mapping[str, Any]

    def predict(
        self, drivers: DriverSource, params: Mapping[str, Any] | None = None
    ) -> PredictionTable:
        from emulators.inference.prediction import predict_table

        overrides = {name: value for name, value in (params or {}).items() if value is not None}
        return predict_table(self.model, drivers, **{**self.options, **overrides})

    def get_raw_model(self) -> EmulatorModel:
        return self.model


def _load_pyfunc(path: str, model_config: Mapping[str, Any] | None = None) -> PyfuncModel:
    """MLflow calls this by name. Stored models name this module, so it must stay here."""
    from emulators.model.serialization import load_model

    return PyfuncModel(load_model(path), model_config or {})
