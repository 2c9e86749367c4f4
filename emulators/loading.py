"""Loading an emulator by name, by path or from MLflow."""

import logging
import tempfile
from pathlib import Path

from emulators import pretrained
from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.emulator import Emulator
from emulators.model.emulator_model import EmulatorModel
from emulators.model.serialization import load_model
from emulators.registry import download_emulator

logger = logging.getLogger(__name__)

MLFLOW_SCHEMES = "runs:/", "models:/"


def load(source: str | Path) -> Emulator:
    """Load an emulator.

    Args:
        source: A pretrained emulator's name, a `.emu` file, or a `runs:/` or `models:/` URI.

    Returns:
        The emulator.

    Raises:
        EmulithError: If `source` does not exist, is damaged, or has a newer format version.
    """
    emulator = Emulator.from_model(_load_source(source))
    logger.info("Loaded the emulator %s, with %d targets", source, len(emulator.targets))
    return emulator


def _load_source(source: str | Path) -> EmulatorModel:
    pretrained_files = pretrained.list_files()
    if isinstance(source, str) and source in pretrained_files:
        return load_model(pretrained_files[source])
    if isinstance(source, str) and source.startswith(MLFLOW_SCHEMES):
        with tempfile.TemporaryDirectory() as directory:
            return load_model(download_emulator(source, directory))
    path = Path(source).expanduser()
    if path.is_file():
        return load_model(path)
    if path.is_dir():
        files = format_list(sorted([*path.glob("*.emu"), *path.glob("emulators/*.emu")]))
        raise EmulithError(
            f"{source} is a directory. Name an emulator file in it: {files or 'none'}."
        )
    if path.suffix or len(path.parts) > 1:
        raise EmulithError(f"There is no emulator file {source}.")
    raise make_unknown_name_error("pretrained emulator", str(source), pretrained_files)
