"""Updating the artifact paths of a SQLite MLflow store that was copied or moved."""

import itertools
import logging
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from emulators.data.errors import EmulithError

logger = logging.getLogger(__name__)

# The directory beside a SQLite store that holds the artifacts of Emulith's experiments.
ARTIFACT_DIRECTORY = "artifacts"
# The tag that Emulith sets on each experiment that it logs to.
EXPERIMENT_TAG = "mlflow.sharedViewState.emulith"
# The tables and columns in which MLflow records the absolute location of artifacts.
_LOCATION_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def relocate_artifacts(database: Path) -> None:
    """If the SQLite store `database` was copied or moved, point it at the artifacts beside it.

    The artifacts of a run or model that exist only at the previous location are copied from there.
    A store that has not moved is only read. Raises EmulithError if it cannot be read or updated.
    """
    try:
        for previous_root in find_previous_roots(database, database.parent):
            _copy_missing_artifacts(database, previous_root)
            rewrite_locations(database, previous_root, database.parent)
            logger.info("Relocated the artifacts of %s from %s", database, previous_root)
    except (sqlite3.Error, OSError) as error:
        raise EmulithError(f"Cannot open the MLflow store at {database}: {error}") from error


def find_previous_roots(database: Path, directory: Path) -> list[str]:
    """Return the artifact root URIs of Emulith's experiments that are not in `directory`."""
    with closing(sqlite3.connect(database)) as connection:
        if not connection.execute("PRAGMA table_info(experiment_tags)").fetchall():
            return []
        rows = connection.execute(
            "SELECT DISTINCT artifact_location FROM experiments "
            "JOIN experiment_tags USING (experiment_id) "
            "WHERE key = ? AND artifact_location GLOB ? AND artifact_location != ?",
            (
                EXPERIMENT_TAG,
                f"file:*/{ARTIFACT_DIRECTORY}",
                (directory / ARTIFACT_DIRECTORY).as_uri(),
            ),
        )
        return [root for (root,) in rows]


def _copy_missing_artifacts(database: Path, previous_root: str) -> None:
    with closing(sqlite3.connect(database)) as connection:
        run_ids = [run_id for (run_id,) in connection.execute("SELECT run_uuid FROM runs")]
        model_ids = [key for (key,) in connection.execute("SELECT model_id FROM logged_models")]
    model_paths = (f"models/{key}" for key in model_ids if key.removeprefix("m-").isalnum())
    for path in (*filter(str.isalnum, run_ids), *model_paths):
        source = Path(url2pathname(urlsplit(previous_root).path), path)
        destination = database.parent / ARTIFACT_DIRECTORY / path
        if source.is_dir() and not destination.exists():
            destination.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".", dir=destination.parent) as staging:
                shutil.copytree(source, Path(staging, "copy"), symlinks=True).rename(destination)


def rewrite_locations(database: Path, previous_root: str, directory: Path) -> None:
    """In one transaction, replace the prefix `previous_root` by its counterpart in `directory`."""
    previous_parent = previous_root.rpartition("/")[0]
    # Experiments that MLflow itself created are elsewhere in `mlruns`, and have plain paths.
    if previous_parent.endswith("/mlruns"):
        prefixes = [previous_parent, url2pathname(urlsplit(previous_parent).path)]
        target = directory
    else:
        prefixes, target = [previous_root], directory / ARTIFACT_DIRECTORY
    with closing(sqlite3.connect(database)) as connection, connection:
        for (table, column), prefix in itertools.product(_LOCATION_COLUMNS, prefixes):
            connection.execute(
                f"UPDATE {table} SET {column} = :target || substr({column}, length(:prefix) + 1) "
                f"WHERE instr({column} || '/', :prefix || '/') = 1",
                {"prefix": prefix, "target": target.as_uri()},
            )
