"""A sweep's configuration. Its keys are described in docs/configuration.md."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic

from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.model.target_transforms import TargetTransform
from training.config.emulators import (
    EmulatorConfig,
    InputList,
    InputSettings,
    parse_emulator_configs,
)
from training.settings import OneOrMany, Settings, read_yaml

BUILT_IN_DIRECTORY = Path(__file__).resolve().parents[1] / "configs"
# `*` is the ensemble's default inputs. `year` is omitted if there is no time axis.
DEFAULT_INPUTS = InputSettings(variable="*"), InputSettings(variable="year")

Name = Annotated[str, pydantic.Field(min_length=1)]


class DataSettings(Settings):
    """Tables, or a simulator to run instead. Paths are relative to the configuration."""

    drivers: OneOrMany[str] = ()
    impacts: OneOrMany[str] = ()
    simulate: str | dict[str, Any] | None = None
    columns: dict[str, str] = pydantic.Field(default_factory=dict)
    select: dict[str, OneOrMany[str]] = pydantic.Field(default_factory=dict)
    regions: str | dict[str, OneOrMany[str]] | None = None
    history: dict[str, str] | None = None
    ignore_columns: OneOrMany[str] = ()
    missing_rows: Literal["error", "skip", "zero"] = "error"
    exclude: OneOrMany[dict[str, OneOrMany[str]]] = ()

    @pydantic.model_validator(mode="after")
    def _check_single_source(self) -> Self:
        if bool(self.impacts) == bool(self.simulate) or (self.drivers and self.simulate):
            raise ValueError("give `impacts` and any `drivers`, or else `simulate`")
        return self


class VariableSettings(Settings):
    """A driver's unit and transform. With `relative_to`, a year or [first, last], it is re-based.

    `baseline` is the training drivers' mean over that period, for drivers that do not cover it:
    a number, or one for each region.
    """

    unit: str | None = None
    relative_to: OneOrMany[int] = pydantic.Field((), max_length=2)
    transform: Literal["anomaly", "log_ratio"] | None = None
    baseline: float | dict[str, float] | None = None

    @pydantic.model_validator(mode="after")
    def _check_period_order(self) -> Self:
        if self.relative_to != tuple(sorted(self.relative_to)):
            raise ValueError("`relative_to` must be [first, last]")
        return self


class TargetSettings(Settings):
    """A sector's unit, bounds and constraints. `sign` describes the meaning of a positive value.

    docs/constraints.md defines the constraints. None cancels one that a pattern declared.
    """

    unit: str | None = None
    sign: str | None = None
    bounds: tuple[float | None, float | None] = (None, None)
    transform: TargetTransform | None = None
    zero_at: dict[str, float] | None = None
    increasing_in: OneOrMany[str] | None = None
    sum_of: OneOrMany[str] | None = None

    @pydantic.model_validator(mode="after")
    def _check_total_is_not_transformed(self) -> Self:
        if self.sum_of and self.transform:
            raise ValueError("a total with `sum_of` is not fitted, so it has no `transform`")
        return self

    @pydantic.model_validator(mode="after")
    def _check_bounds_order(self) -> Self:
        lower, upper = self.bounds
        if lower is not None and upper is not None and lower >= upper:
            raise ValueError("`bounds` must be [lower, upper]")
        return self


class RandomFolds(Settings):
    """A number of random `folds`. Runs that agree in the labels `together` are in one fold."""

    together: OneOrMany[str] = ()
    folds: int = pydantic.Field(4, ge=2)


class SchemeSettings(Settings):
    """Random folds, or a label whose values to `leave_out` in turn."""

    random: RandomFolds = RandomFolds()
    leave_out: str | None = None

    @pydantic.model_validator(mode="after")
    def _check_single_kind(self) -> Self:
        if len(self.model_fields_set) > 1:
            raise ValueError("give `random` or `leave_out`, as separate entries")
        return self


class WeightSettings(Settings):
    """A label whose values count `equal`ly, or a `column` of the impacts with each run's weight.

    With neither, every run has the same weight.
    """

    equal: str | None = None
    column: str | None = None

    @pydantic.model_validator(mode="after")
    def _check_single_kind(self) -> Self:
        if self.equal is not None and self.column is not None:
            raise ValueError("give `equal` or `column`, not both")
        return self


def _expand_scheme_name(entry: Any) -> Any:
    if isinstance(entry, str):
        return {} if entry == "random" else {"leave_out": entry}
    return entry


class SweepConfig(Settings):
    """A sweep's validated settings, with one attribute for each top-level configuration key."""

    name: Name = "sweep"
    source: str = ""
    data: DataSettings | None = None
    inputs: InputList = ()
    emulators: dict[Name, dict[str, Any] | None] = pydantic.Field(default_factory=dict)
    variables: dict[str, VariableSettings] = pydantic.Field(default_factory=dict)
    targets: dict[str, TargetSettings] = pydantic.Field(default_factory=dict)
    cv: OneOrMany[Annotated[SchemeSettings, pydantic.BeforeValidator(_expand_scheme_name)]] = ()
    groups: OneOrMany[str] | None = None
    weights: WeightSettings | None = None
    comparisons: dict[str, OneOrMany[str]] = pydantic.Field(default_factory=dict)
    seed: int = pydantic.Field(0, ge=0)
    memory_gb: float = pydantic.Field(2.0, gt=0)

    @pydantic.model_validator(mode="after")
    def _check_emulator_names(self) -> Self:
        names = [config.name.casefold() for config in self.emulator_configs]
        if repeated := {name for name in names if names.count(name) > 1}:
            raise ValueError(f"several emulators are called {format_list(repeated)}")
        valid_names = [config.name for config in self.emulator_configs]
        compared_names = {name for names in self.comparisons.values() for name in names}
        if unknown_names := compared_names.difference(valid_names):
            name = min(unknown_names)
            raise make_unknown_name_error("emulator in `comparisons`", name, valid_names)
        return self

    @cached_property
    def emulator_configs(self) -> tuple[EmulatorConfig, ...]:
        """The emulators, with grids expanded. The default is `auto` on all drivers and the year."""
        entries = self.emulators or {"auto": {}}
        inputs = self.inputs or DEFAULT_INPUTS
        return tuple(
            config
            for name, entry in entries.items()
            for config in parse_emulator_configs(name, entry or {}, inputs)
        )


def read_config(source: str | Path | Mapping[str, Any]) -> tuple[SweepConfig, Path]:
    """Read and validate a sweep's configuration.

    Args:
        source: A YAML file, the name of a built-in one such as `main`, or a mapping.

    Returns:
        The configuration, and the directory that its paths are relative to.

    Raises:
        EmulithError: If `source` does not exist or is invalid.
    """
    if isinstance(source, Mapping):
        return SweepConfig.parse(source, "the configuration"), Path()
    path = Path(source) if Path(source).is_file() else BUILT_IN_DIRECTORY / f"{source}.yaml"
    if not path.is_file():
        names = sorted(
            p.relative_to(BUILT_IN_DIRECTORY).with_suffix("")
            for p in BUILT_IN_DIRECTORY.rglob("*.yaml")
        )
        raise EmulithError(
            f"There is no configuration {source}. Built in: {format_list(names, 20)}."
        )
    return SweepConfig.parse({"name": path.stem, **read_yaml(path)}, str(path)), path.parent
