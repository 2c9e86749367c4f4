"""One MLflow run, without children, for a finished command."""

import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

from training.tracking.run import RunRecord, format_parameters, sanitize_keys
from training.tracking.writer import open_run_writer


def log_command(
    name: str,
    parameters: Mapping[str, object],
    metrics: Mapping[str, float],
    output_directory: Path,
    files: Iterable[Path],
) -> str:
    """Log a finished command as a run in the MLflow experiment of its name.

    Args:
        name: The command's name.
        parameters: Its settings. Values are stored as text.
        metrics: Its numeric results.
        output_directory: The directory that contains `files`.
        files: The files to store as artifacts.

    Returns:
        The run's ID.

    Raises:
        EmulithError: If MLflow is not installed, or the store cannot be written.
    """
    run = RunRecord(
        name=name,
        key=uuid.uuid4().hex,
        parameters=format_parameters(parameters),
        metrics=sanitize_keys({key: float(value) for key, value in metrics.items()}),
        files={
            file.relative_to(output_directory).as_posix(): str(file.resolve()) for file in files
        },
    )
    with open_run_writer() as write_run:
        return write_run(run, output_directory)
