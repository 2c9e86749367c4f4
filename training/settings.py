"""Reading YAML and checking it, for every command that takes a configuration."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from emulators.data.errors import EmulithError, make_unknown_name_error
from physics.yaml_files import read_yaml_document


def _wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


# A list, or a single item, which is wrapped in one.
type OneOrMany[Item] = Annotated[tuple[Item, ...], pydantic.BeforeValidator(_wrap_in_list)]


def read_yaml(path: str | Path) -> dict[str, Any]:
    """Read a YAML mapping without inferring types, which `Settings` assigns.

    Args:
        path: The file.

    Returns:
        The mapping. Its scalars are strings or None.

    Raises:
        EmulithError: If the file is not valid YAML, or is not a mapping.
    """
    content = read_yaml_document(path)
    if not isinstance(content, dict):
        raise EmulithError(f"{path} must hold keys and values, such as `name: my-sweep`.")
    return content


def parse_scalars(value: Any) -> Any:
    """Recursively convert the strings in `value` that are JSON literals, for untyped settings."""
    if isinstance(value, Mapping):
        return {key: parse_scalars(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return tuple(map(parse_scalars, value))
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            return json.loads(value.lower())
    return value


class Settings(pydantic.BaseModel):
    """Frozen, typed settings. An unknown key is refused, with the nearest known one."""

    model_config = pydantic.ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, value: Any) -> Any:
        if isinstance(value, Mapping):
            valid_keys = [field.alias or name for name, field in cls.model_fields.items()]
            for key in value:
                if key not in valid_keys:
                    raise make_unknown_name_error("key", key, valid_keys)
        return value

    @classmethod
    def parse(cls, value: Mapping[str, Any], source_name: str) -> Self:
        """Validate settings.

        Args:
            value: The raw keys and values.
            source_name: The file or key that prefixes an error message.

        Returns:
            The typed settings.

        Raises:
            EmulithError: If a key is unknown or missing, or a value is invalid.
        """
        try:
            return cls.model_validate(value)
        except pydantic.ValidationError as error:
            messages = "; ".join(_format_error(details) for details in error.errors())
            raise EmulithError(f"{source_name}: {messages}") from None


def _format_error(details: Mapping[str, Any]) -> str:
    location = ".".join(str(part) for part in details["loc"])
    if details["type"] == "value_error":
        message = str(details["ctx"]["error"])
    elif details["type"] == "missing":
        message = "is required"
    else:
        message = f"{details['msg']}, but got {details['input']!r}"
    return f"{location}: {message}" if location else message
