"""Task results on disk, so that an interrupted sweep resumes."""

from dataclasses import asdict, dataclass
from pathlib import Path

from emulators.data.errors import EmulithError
from emulators.model.serialization import (
    deserialize_stacks,
    read_archive,
    serialize_stacks,
    write_archive,
)
from training.forms.trainer import ModelChoice
from training.sweeps.explanation import Explanation
from training.sweeps.tasks import FinalFitResult, Task, TaskResult, ValidationResult

FITS_DIRECTORY = "fits"


@dataclass(frozen=True)
class TaskStore:
    """A cache of task results.

    A key includes the digest of this code, so a file is read only by the version that wrote it.

    Attributes:
        directory: Contains one file for each stored task, named after `Task.key`.
    """

    directory: Path

    @classmethod
    def from_output_directory(cls, output_directory: Path) -> TaskStore:
        """Return the store of the sweep that writes to `output_directory`."""
        return cls(output_directory / FITS_DIRECTORY)

    def __contains__(self, key: str) -> bool:
        return (self.directory / key).is_file()

    def read_result(self, task: Task) -> TaskResult | None:
        """Return the stored result of `task`, or None if its file is missing or corrupt."""
        try:
            manifest, tensors = read_archive(self.directory / task.key)
        except EmulithError, FileNotFoundError:
            return None
        if task.scheme is not None:
            return ValidationResult(**tensors, fold_models=None)
        return FinalFitResult(
            tensors["failed_mask"],
            Explanation(tensors["response"], tensors["level"]),
            deserialize_stacks(manifest["stacks"], tensors),
            tuple(ModelChoice(**choice) for choice in manifest["choices"]),
        )

    def write_result(self, task: Task, result: TaskResult) -> None:
        """Store the `result` of `task` atomically.

        Raises:
            EmulithError: If the file cannot be written.
        """
        if isinstance(result, ValidationResult):
            manifest, tensors = {}, {k: v for k, v in vars(result).items() if v is not None}
        else:
            stacks, tensors = serialize_stacks(result.stacks)
            manifest = {"stacks": stacks, "choices": [asdict(choice) for choice in result.choices]}
            tensors |= {"failed_mask": result.failed_mask, **vars(result.explanation)}
        try:
            write_archive(self.directory / task.key, manifest, tensors)
        except OSError as error:
            raise make_write_error(self.directory, error) from error


def make_write_error(directory: Path, error: OSError) -> EmulithError:
    """Describe the `error` that a write to `directory` raised, and how to resume."""
    return EmulithError(
        f"Cannot write to {directory}: {error.strerror or error}. "
        "The fits already stored are kept. Fix the cause, and run the same command again."
    )
