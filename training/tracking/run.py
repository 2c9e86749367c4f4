"""What is to be logged, as plain data that can pass to another process."""

import json
import re
from collections.abc import Mapping
from typing import NotRequired, TypedDict

# MLflow's limits in characters. The first two leave room for a numeric suffix.
MAX_KEY_LENGTH = 240
MAX_NAME_LENGTH = 240
MAX_PARAMETER_LENGTH = 6000
MAX_TAG_LENGTH = 8000
KEY_TAG = "emulith.key"
PARENT_TAG = "mlflow.parentRunId"


class ModelRecord(TypedDict):
    """An emulator to log as a model.

    Attributes:
        name: The emulator's name.
        path: Its `.emu` file.
        inputs: The unit of each driver, or None if it is not known.
        outputs: The MLflow type of each column of a prediction, besides the caller's labels.
    """

    name: str
    path: str
    inputs: dict[str, str | None]
    outputs: dict[str, str]


class RunRecord(TypedDict):
    """A run to log, as JSON-serializable data.

    Attributes:
        name: The run's name. A parent's name is also that of its experiment.
        key: The idempotency key. Records with the same key and parent are one run.
        parameters: The settings, from `format_parameters`.
        metrics: The numeric results, with keys from `sanitize_keys`.
        files: The path on disk of each artifact, by its path among the run's artifacts.
        tags: Additional MLflow tags.
        seconds: The run's duration.
        description: Markdown for the run's page.
        dataset: The arguments of an MLflow `Dataset`.
        histories: Metrics that have a value for each step, counted from 1.
        emulator: The model to log.
        children: The nested runs.
    """

    name: str
    key: str
    parameters: dict[str, str]
    metrics: dict[str, float]
    files: dict[str, str]
    tags: NotRequired[dict[str, str]]
    seconds: NotRequired[float]
    description: NotRequired[str]
    dataset: NotRequired[dict[str, str]]
    histories: NotRequired[dict[str, list[float]]]
    emulator: NotRequired[ModelRecord]
    children: NotRequired[list[RunRecord]]


def format_parameters(settings: Mapping[str, object]) -> dict[str, str]:
    """Convert settings to MLflow parameters.

    Args:
        settings: Values by name. Containers become JSON.

    Returns:
        Text of at most `MAX_PARAMETER_LENGTH` characters, by sanitized key.
    """
    texts = {
        name: json.dumps(value, default=str, ensure_ascii=False)
        if isinstance(value, dict | list | tuple)
        else str(value)
        for name, value in settings.items()
    }
    return sanitize_keys({name: text[:MAX_PARAMETER_LENGTH] for name, text in texts.items()})


def sanitize_keys[Value](values: Mapping[str, Value]) -> dict[str, Value]:
    """Make keys valid in MLflow.

    Args:
        values: Parameters or metrics, by name.

    Returns:
        The same values. Invalid characters in a key become `_`, and colliding keys are numbered.
    """
    sanitized: dict[str, Value] = {}
    for name, value in values.items():
        key = stem = re.sub(r"[^\w.\- ]|^\.", "_", name)[:MAX_KEY_LENGTH] or "_"
        count = 1
        while key in sanitized:
            count += 1
            key = f"{stem} {count}"
        sanitized[key] = value
    return sanitized
