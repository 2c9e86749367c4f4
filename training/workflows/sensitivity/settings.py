"""The configuration of an energy budget: explicit ranges, or series and periods."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

import pandas as pd
import pydantic

from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.tables import read_table
from physics.sensitivity import QUANTITIES, Budget, Priors, ShiftedLogNormal, preset
from physics.sensitivity.series import Periods, compute_period_mean, load_built_in_series
from training.settings import Settings, read_yaml

DEFAULT_PRESET = "ar6"
_COMMON_CHANGES = ("warming", "heat_uptake", "greenhouse_forcing")
_FORCING_COMPONENTS = ("aerosol_forcing", "other_forcing")
_CHANGES = (*_COMMON_CHANGES, "forcing", *_FORCING_COMPONENTS)


class SeriesSettings(Settings):
    """A change between the periods, from a table's column or else from the built-in series.

    `error` is the 5-95% range of the change: plus or minus one number, or [below, above].
    `base` replaces the base period's mean, for a series that starts later.
    """

    file: Path | None = None
    column: str | None = None
    year: str = "year"
    error: float | tuple[float, float] | None = None
    base: float | None = None

    def read_series(self, name: str, directory: Path) -> pd.Series:
        """Return the series of the input `name` by year. `file` is relative to `directory`.

        Raises EmulithError if a column is missing, or `name` has no `file` or built-in series.
        """
        if self.file is None:
            built_in_series = load_built_in_series()
            if self.column or name not in built_in_series:
                raise EmulithError(f"{name}: give the `file` that contains this series.")
            return built_in_series[name]
        table = read_table(directory / self.file)
        columns = {str(column).casefold(): column for column in table.columns}
        requested_columns = self.year, self.column or name
        for column in requested_columns:
            if column.casefold() not in columns:
                raise make_unknown_name_error(f"column of {self.file}", column, table.columns)
        year_column, value_column = (columns[column.casefold()] for column in requested_columns)
        return table.set_index(year_column)[value_column]


def _parse_range(raw_value: Any) -> ShiftedLogNormal:
    quantiles = raw_value if isinstance(raw_value, list | tuple) else [raw_value] * 3
    try:
        low, median, high = map(float, quantiles)
    except TypeError, ValueError:
        raise EmulithError(
            f"expected a number or [5% point, median, 95% point], not {raw_value!r}"
        ) from None
    return ShiftedLogNormal(low, median, high)


def _parse_change(raw_value: object) -> ShiftedLogNormal | SeriesSettings:
    if isinstance(raw_value, Mapping):
        return SeriesSettings.parse(raw_value, "series")
    return _parse_range(raw_value)


Range = Annotated[ShiftedLogNormal, pydantic.PlainValidator(_parse_range)]
Change = Annotated[ShiftedLogNormal | SeriesSettings, pydantic.PlainValidator(_parse_change)]


class PeriodSettings(Settings):
    """The first and last years of the two periods."""

    base: tuple[int, int]
    final: tuple[int, int]

    @pydantic.model_validator(mode="after")
    def _check_order(self) -> Self:
        if not self.base[0] <= self.base[1] < self.final[0] <= self.final[1]:
            raise EmulithError("each is [first year, last year], and base ends before final starts")
        return self


class PriorSettings(Settings):
    """The upper bound `cap` of the priors, and the expert priors on `ecs` and `tcr`, in K."""

    cap: float = Priors.cap
    ecs: Range | None = None
    tcr: Range | None = None

    def build_priors(self) -> Priors:
        """Return the priors. Raises EmulithError if `cap` or an expert prior is invalid."""
        expert = {name: prior for name in QUANTITIES if (prior := getattr(self, name))}
        return Priors(self.cap, expert)


class SensitivitySettings(Settings):
    """The keys of a configuration. A `preset` supplies the periods and any omitted input."""

    preset: str | None = None
    periods: PeriodSettings | None = None
    warming: Change | None = None
    heat_uptake: Change | None = None
    f2x: Range | None = None
    greenhouse_forcing: Change | None = None
    forcing: Change | None = None
    aerosol_forcing: Change | None = None
    other_forcing: Change | None = None
    pattern_effect: Range | None = None
    priors: PriorSettings = PriorSettings()

    def list_changes(self) -> list[str]:
        """Return the names of the changes that are set."""
        return [name for name in _CHANGES if getattr(self, name)]

    def list_series_paths(self, directory: Path) -> list[Path]:
        """Return the series' files, which are relative to `directory`."""
        return [directory / x.file for _, x in self if isinstance(x, SeriesSettings) and x.file]

    def get_periods(self) -> Periods | None:
        """Return the preset's or the configured periods, or None if there are neither."""
        if self.preset:
            return preset(self.preset).periods
        return Periods(self.periods.base, self.periods.final) if self.periods else None

    def build_budget(self, directory: Path) -> Budget:
        """Return the configured budget. The series' files are relative to `directory`.

        Raises EmulithError if an input is missing, invalid or in conflict with another.
        """
        self._check_inputs()
        inputs: dict[str, Any] = {x: self._read_change(x, directory) for x in self.list_changes()}
        if greenhouse := inputs.get("greenhouse_forcing"):
            if greenhouse.half_width:
                raise EmulithError("greenhouse_forcing takes no range: its error is that of f2x.")
            inputs["greenhouse_forcing"] = greenhouse.median
        defaults = preset(self.preset or DEFAULT_PRESET).budget
        inputs["f2x"] = self.f2x or defaults.f2x
        if self.forcing is None:
            return replace(defaults, **inputs)
        return Budget.from_total(**{x: getattr(defaults, x) for x in _COMMON_CHANGES} | inputs)

    def _check_inputs(self) -> None:
        changes = self.list_changes()
        components = [name for name in changes if name in _FORCING_COMPONENTS]
        if self.forcing and components:
            raise EmulithError(
                f"Give the total `forcing` or its components; got `forcing` and `{components[0]}`."
            )
        if self.preset and self.periods:
            raise EmulithError(
                f"The inputs of {self.preset} apply only to the preset's periods. Omit `periods`, "
                "or omit the preset and give every input."
            )
        if not self.preset:
            required = [*_COMMON_CHANGES, *(_FORCING_COMPONENTS if components else ["forcing"])]
        elif self.forcing or preset(self.preset).budget.aerosol_forcing.half_width:
            required = []
        else:
            # This preset has only a total forcing, so a single component cannot be replaced.
            all_components = ["greenhouse_forcing", *_FORCING_COMPONENTS]
            required = all_components if set(all_components) & set(changes) else []
        if missing := [name for name in required if name not in changes]:
            raise EmulithError(f"The energy budget also needs {format_list(missing)}.")

    def _read_change(self, name: str, directory: Path) -> ShiftedLogNormal:
        setting = getattr(self, name)
        if isinstance(setting, ShiftedLogNormal):
            return setting
        if (periods := self.get_periods()) is None:
            raise EmulithError(f"{name} is a series, so `periods` needs `base` and `final`.")
        if setting.error is None and name != "greenhouse_forcing":
            raise EmulithError(f"{name} needs `error`, the 5-95% range of its change.")
        series = setting.read_series(name, directory)
        label = f"{name} ({setting.file or 'built in'})"
        base_mean = setting.base
        if base_mean is None:
            base_mean = compute_period_mean(series, periods.base, label)
        change = compute_period_mean(series, periods.final, label) - base_mean
        error = setting.error or 0
        lower_error, upper_error = error if isinstance(error, tuple) else (error, error)
        return ShiftedLogNormal(change - abs(lower_error), change, change + abs(upper_error))


def load_settings(preset_name: str | None, config: str | Path | None) -> SensitivitySettings:
    """Combine `preset_name` and the YAML file `config`. With no budget in either, use the default.

    Raises EmulithError if `config` is invalid or names a different preset.
    """
    content = read_yaml(config) if config else {}
    if preset_name and content.setdefault("preset", preset_name) != preset_name:
        raise EmulithError(f"{config} has the preset {content['preset']}, not {preset_name}.")
    settings = SensitivitySettings.parse(content, str(config))
    if settings.preset or settings.periods or settings.list_changes():
        return settings
    return settings.model_copy(update={"preset": DEFAULT_PRESET})
