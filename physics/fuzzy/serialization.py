"""Saving and loading a fitted model as JSON."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np

from emulators.data.atomic_write import write_atomically
from emulators.data.errors import EmulithError
from physics.fuzzy.model import FuzzyClimateModel, FuzzyState
from physics.fuzzy.system import FuzzySystem

# Version 2 has the keys of version 1, and allows the input `log_concentration`.
FORMAT = "emulith fuzzy climate model 2"
READABLE_FORMATS = ("emulith fuzzy climate model 1", FORMAT)


def serialize_model(model: FuzzyClimateModel) -> str:
    """Return `model` as the JSON text that `load` reads."""
    content = {
        "format": FORMAT,
        "carbon": _serialize_system(model.carbon),
        "climate": _serialize_system(model.climate),
        "present": asdict(model.initial_state),
        "temperatures": model.temperatures,
    }
    return json.dumps(content, indent=1, default=np.ndarray.tolist)


def save(model: FuzzyClimateModel, path: str | Path) -> None:
    """Atomically write `model` to `path` as JSON."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(serialize_model(model), encoding="utf-8")


def load(path: str | Path) -> FuzzyClimateModel:
    """Read a fitted model.

    Args:
        path: A `model.json` that `emulith fuzzy` or `save` wrote, in any format version.

    Returns:
        The model, with the rules that were saved.

    Raises:
        EmulithError: If the file is not a fuzzy climate model in one of `READABLE_FORMATS`.
        OSError: If the file cannot be read.
    """
    try:
        content = json.loads(Path(path).read_bytes())
        if content["format"] not in READABLE_FORMATS:
            raise ValueError(f"its format is {content['format']!r}; expected {FORMAT!r} or earlier")
        return FuzzyClimateModel(
            _deserialize_system(**content["carbon"]),
            _deserialize_system(**content["climate"]),
            FuzzyState(**content["present"]),
            np.array(content["temperatures"], float),
        )
    except (KeyError, TypeError, ValueError) as error:
        raise EmulithError(f"{path} is not a saved fuzzy climate model: {error}") from None


def _serialize_system(system: FuzzySystem) -> dict[str, object]:
    return {
        "output": system.output,
        "inputs": system.inputs,
        "parameters": dict(system.parameters),
        "seen": system.training_inputs,
    }


def _deserialize_system(
    output: str, inputs: list[str], parameters: dict[str, list[object]], seen: list[list[float]]
) -> FuzzySystem:
    """Build a system from the keys of its JSON object."""
    arrays = {name: np.array(values, float) for name, values in parameters.items()}
    return FuzzySystem(output, tuple(inputs), arrays, np.array(seen, float))
