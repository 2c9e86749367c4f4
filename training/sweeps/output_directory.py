"""A sweep's output directory. Writing to it never destroys an earlier sweep's files."""

import hashlib
import json
import logging
import re
from itertools import count
from pathlib import Path

from filelock import BaseFileLock, FileLock

from emulators.data.atomic_write import is_recorded, record_output
from emulators.tables.output_writer import OutputWriter
from training.sweeps.plan import SweepPlan
from training.sweeps.plan_warnings import list_warnings
from training.sweeps.prediction_dataset import build_prediction_dataset
from training.sweeps.result_tables import TABLE_NAMES
from training.sweeps.results import SweepResult
from training.sweeps.store import FITS_DIRECTORY

logger = logging.getLogger(__name__)

RECORD_FILE = "sweep.json"
REPORT_FILE = "report.html"
PREDICTIONS_FILE = "predictions.nc"
# In bytes. File systems allow 255, and a suffix and a temporary prefix need some.
MAX_NAME_BYTES = 200


def encode_file_name(name: str) -> str:
    """Percent-encode the special characters of `name`, and end a long one with its digest."""
    encoded = re.sub(
        r"[^\w =+,().-]|^[. ]|[. ]$", lambda match: f"%{match[0].encode().hex('%').upper()}", name
    ).encode()
    if len(encoded) > MAX_NAME_BYTES:
        digest = hashlib.sha256(encoded).hexdigest()[:12]
        encoded = encoded[: MAX_NAME_BYTES - 13] + f"~{digest}".encode()
    return encoded.decode(errors="ignore")


def get_emulator_path(output_directory: Path, name: str) -> Path:
    """Return the path of the file of the emulator `name` in `output_directory`."""
    return output_directory / "emulators" / f"{encode_file_name(name)}.emu"


def lock_directory(output_directory: Path) -> BaseFileLock:
    """Create `output_directory`, and return the lock that serializes sweeps' writes to it."""
    (output_directory / FITS_DIRECTORY).mkdir(parents=True, exist_ok=True)
    return FileLock(output_directory / FITS_DIRECTORY / ".lock")


def check_output_directory(
    output_directory: Path, plan: SweepPlan, *, force: bool = False
) -> OutputWriter:
    """Check that a sweep may write each of its files.

    Args:
        output_directory: The sweep's output directory, which need not exist.
        plan: The sweep.
        force: Whether to allow replacing files that Emulith did not write, unless they are inputs.

    Returns:
        The writer for the sweep's files.

    Raises:
        EmulithError: If an existing file must not be replaced.
    """
    tables = "ranking", "baseline", *TABLE_NAMES
    names = RECORD_FILE, REPORT_FILE, PREDICTIONS_FILE, *(f"{table}.csv" for table in tables)
    paths = [output_directory / name for name in names]
    paths += [get_emulator_path(output_directory, job) for job in plan.jobs]
    writer = OutputWriter([], inputs=plan.input_paths, force=force)
    _, archived_paths = _list_files_to_archive(output_directory, plan.key, writer)
    writer.check_paths(path for path in paths if path not in archived_paths)
    return writer


def write_results(
    result: SweepResult, output_directory: Path, *, force: bool = False
) -> list[Path]:
    """Write the tables, predictions and emulators. Another sweep's files move to `earlier/`.

    Args:
        result: The finished sweep.
        output_directory: The destination.
        force: As in `check_output_directory`.

    Returns:
        The paths of the sweep's files, including the report, which the caller writes.

    Raises:
        EmulithError: If an existing file must not be replaced.
        OSError: If a file cannot be written.
    """
    plan = result.plan
    tables = {"ranking": result.ranking, "baseline": result.baseline, **result.tables.to_dict()}
    tables_by_path = {
        output_directory / f"{name}.csv": table for name, table in tables.items() if len(table)
    }
    emulators_by_path = {
        get_emulator_path(output_directory, name): emulator
        for name, emulator in result.emulators.items()
    }
    paths = [
        *tables_by_path,
        *emulators_by_path,
        output_directory / PREDICTIONS_FILE,
        output_directory / REPORT_FILE,
    ]
    writer = check_output_directory(output_directory, plan, force=force)
    _archive_files(output_directory, *_list_files_to_archive(output_directory, plan.key, writer))
    record = {
        "key": plan.key,
        "fingerprint": plan.fingerprint,
        "config": plan.config.model_dump(mode="json", exclude_defaults=True),
        "trusted": plan.validation.trusted,
        "leaks": plan.validation.leaks,
        "warnings": list_warnings(plan, plan.jobs),
        "weights": plan.weights_note,
        "notes": plan.notes,
        "files": [path.relative_to(output_directory).as_posix() for path in paths],
    }
    # The record is written first, so that an interrupted write's files are attributed to it.
    writer.write_text(json.dumps(record, indent=2), output_directory / RECORD_FILE)
    for path, table in tables_by_path.items():
        writer.write_table(table, path)
    for path, emulator in emulators_by_path.items():
        with writer.replace_file(path) as temporary_path:
            emulator.save(temporary_path)
    predictions = build_prediction_dataset(result.tables, result.predictions)
    writer.write_table(predictions, output_directory / PREDICTIONS_FILE)
    logger.info("Wrote the results to %s", output_directory)
    return [*paths, output_directory / RECORD_FILE]


def _list_files_to_archive(
    output_directory: Path, key: str, writer: OutputWriter
) -> tuple[str, list[Path]]:
    """Return the previous sweep's key, and its files that the sweep `key` moves to `earlier/`."""
    record_path = output_directory / RECORD_FILE
    try:
        record = json.loads(record_path.read_bytes())
        previous_key = encode_file_name(record["key"][:12])
        paths = [*(output_directory / name for name in record["files"]), record_path]
    except OSError, KeyError, TypeError, ValueError:
        return "", []
    # Without checksums, as in the first release, edits cannot be detected: all files are archived.
    has_checksums = is_recorded(record_path)
    if has_checksums and record["key"] == key:
        return previous_key, []
    return previous_key, [
        path
        for path in paths
        if path.parent in (output_directory, output_directory / "emulators")
        and path.is_file()
        and not writer.is_input(path)
        and (not has_checksums or is_recorded(path))
    ]


def _archive_files(output_directory: Path, key: str, paths: list[Path]) -> None:
    """Move `paths` to `earlier/KEY`, or to `KEY-2` and so on if that has unrecorded files."""
    for number in count(1):
        archive = output_directory / "earlier" / (key if number == 1 else f"{key}-{number}")
        destinations = {path: archive / path.relative_to(output_directory) for path in paths}
        if all(is_recorded(path) for path in destinations.values() if path.exists()):
            break
    for path, destination in destinations.items():
        destination.parent.mkdir(parents=True, exist_ok=True)
        if is_recorded(path):
            record_output(destination, path)
        path.replace(destination)
        logger.info("Moved %s to %s", path, destination)
