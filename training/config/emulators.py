"""The `emulators` of a configuration: a form, its inputs, its settings, and grids of them."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import pydantic

from emulators.data.errors import EmulithError, make_unknown_name_error
from emulators.model.memory import Memory
from training.forms import TRAINERS
from training.forms.trainer import Trainer
from training.settings import OneOrMany, Settings

MAX_GRID_POINTS = 1_000
MAX_LAG_YEARS = 200


class InputSettings(Settings):
    """A driver, or a pattern such as `temperature_q*`, and which of its regions a target uses."""

    variable: str
    regions: Literal["own", "all"] | tuple[str, ...] = "own"


def _expand_input_name(entry: Any) -> Any:
    return {"variable": entry} if isinstance(entry, str) else entry


def _flatten_list(value: Any) -> list[Any]:
    """YAML cannot join lists, so `inputs: [*climate, *economy]` arrives nested."""
    if not isinstance(value, list | tuple):
        return [value]
    return [entry for item in value for entry in _flatten_list(item)]


InputList = Annotated[
    tuple[Annotated[InputSettings, pydantic.BeforeValidator(_expand_input_name)], ...],
    pydantic.BeforeValidator(_flatten_list),
]


class MemorySettings(Settings):
    """Time scales in years of `means`, `filters` and `lags`, and the `cumulative` sum."""

    means: OneOrMany[pydantic.PositiveFloat] = ()
    filters: OneOrMany[pydantic.PositiveFloat] = ()
    lags: OneOrMany[Annotated[int, pydantic.Field(ge=1, le=MAX_LAG_YEARS)]] = ()
    cumulative: bool = False

    def build_memories(self, time_step: int) -> tuple[Memory, ...]:
        """Convert the time scales to steps of `time_step` years.

        Raises:
            EmulithError: If a lag is not a multiple of `time_step`.
        """
        if invalid_lags := [lag for lag in self.lags if lag % time_step]:
            raise EmulithError(
                f"A lag of {invalid_lags[0]} years is not a multiple of the {time_step}-year step."
            )
        return (
            *(Memory("mean", years / time_step) for years in self.means),
            *(Memory("filter", years / time_step) for years in self.filters),
            *(Memory("lag", years // time_step) for years in self.lags),
            *([Memory("sum")] if self.cumulative else []),
        )


class _CommonSettings(Settings):
    form: str
    inputs: InputList = pydantic.Field(min_length=1)
    memory: MemorySettings = MemorySettings()


@dataclass(frozen=True)
class EmulatorConfig:
    """One emulator's name, form, inputs and memory, and its configured trainer."""

    name: str
    form: str
    inputs: tuple[InputSettings, ...]
    memory: MemorySettings
    trainer: Trainer

    @property
    def is_recurrent(self) -> bool:
        """Whether the form itself reads earlier time steps."""
        return self.trainer.count_input_steps(2) > 1

    @property
    def may_have_memory(self) -> bool:
        """Whether an output can depend on earlier years. `auto` adds memory where it helps."""
        return self.is_recurrent or self.memory != MemorySettings() or self.form == "auto"

    def to_dict(self) -> dict[str, Any]:
        """Return all settings except the name, including defaults, as JSON-serializable data."""
        return {
            "form": self.form,
            "inputs": [
                entry.variable if entry.regions == "own" else entry.model_dump(mode="json")
                for entry in self.inputs
            ],
            "memory": self.memory.model_dump(mode="json", exclude_defaults=True),
            **self.trainer.model_dump(mode="json"),
        }


def parse_emulator_configs(
    name: str, entry: Mapping[str, Any], inputs: tuple[InputSettings, ...]
) -> Iterator[EmulatorConfig]:
    """Parse one entry of `emulators`.

    Args:
        name: The entry's key. If it names a form, that is the default `form`.
        entry: The entry's settings.
        inputs: The default inputs.

    Yields:
        One configuration, or one for each point of the entry's `grid`.

    Raises:
        EmulithError: If a setting is invalid, or the grid exceeds `MAX_GRID_POINTS`.
    """
    settings = {"form": name if name.lower() in TRAINERS else "auto", "inputs": inputs, **entry}
    grid = settings.pop("grid", None) or {}
    if not isinstance(grid, Mapping) or not all(isinstance(v, list) and v for v in grid.values()):
        raise EmulithError(f"emulators.{name}.grid must give a list of values for each setting.")
    if (point_count := math.prod(map(len, grid.values()))) > MAX_GRID_POINTS:
        raise EmulithError(
            f"emulators.{name}.grid has {point_count:,} points, "
            f"and the limit is {MAX_GRID_POINTS:,}."
        )
    for values in itertools.product(*grid.values()):
        point = dict(zip(grid, values, strict=True))
        suffix = "".join(f"-{key}={_format_grid_value(value)}" for key, value in point.items())
        yield _parse_emulator_config(name + suffix, settings | point)


def _parse_emulator_config(name: str, settings: Mapping[str, Any]) -> EmulatorConfig:
    location = f"emulators.{name}"
    form = str(settings["form"]).lower()
    if form not in TRAINERS:
        raise EmulithError(f"{location}: {make_unknown_name_error('form', form, TRAINERS)}")
    valid_keys = [*_CommonSettings.model_fields, *TRAINERS[form].model_fields, "grid"]
    if unknown_keys := settings.keys() - valid_keys:
        key = min(unknown_keys, key=str)
        raise EmulithError(
            f"{location}: {make_unknown_name_error(f'key of {form}', key, valid_keys)}"
        )
    common_settings = _CommonSettings.parse(
        {k: v for k, v in settings.items() if k in _CommonSettings.model_fields}, location
    )
    trainer_settings = {
        key: value for key, value in settings.items() if key not in _CommonSettings.model_fields
    }
    return EmulatorConfig(
        name,
        form,
        common_settings.inputs,
        common_settings.memory,
        TRAINERS[form].parse(trainer_settings, location),
    )


def _format_grid_value(value: Any) -> str:
    if isinstance(value, Mapping):
        return (
            "+".join(f"{key}_{_format_grid_value(item)}" for key, item in value.items()) or "none"
        )
    if isinstance(value, list):
        return "+".join(map(_format_grid_value, value))
    return "none" if value is None else str(value)
