"""The configuration of `emulith calibrate`."""

from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated

import pydantic

from physics.ebm import posterior, projection
from physics.ebm.methods import DEFAULT_METHOD, get_method_defaults
from physics.ebm.one_layer import STRUCTURES
from physics.ebm.priors import Prior, Priors
from physics.ebm.residuals import RESIDUAL_MODELS, ResidualModel
from training.settings import Settings, read_yaml

PATH_KEYS = ("observations", "forcing", "model_runs", "model_forcing")
_NUMBER_PAIR = pydantic.TypeAdapter(tuple[pydantic.FiniteFloat, pydantic.FiniteFloat])


def _parse_prior(raw_value: object) -> Prior:
    """Parse a mapping such as `{normal: [0, 0.1]}`, or one exact number."""
    try:
        if isinstance(raw_value, dict):
            ((family, numbers),) = raw_value.items()
        else:
            family, numbers = "normal", [raw_value, 0]
        first, second = _NUMBER_PAIR.validate_python(numbers)
    except ValueError:
        raise ValueError(
            f"expected a number or a distribution such as {{normal: [0, 0.1]}}, not {raw_value}"
        ) from None
    return Prior(family, first, second)


_PriorField = Annotated[Prior, pydantic.PlainValidator(_parse_prior)]


class CalibrationSettings(Settings):
    """The keys that docs/nonlinear-ebms.md describes."""

    observations: Path | None = None
    period: tuple[int, int] | None = None
    forcing: Path | None = None
    history: str | None = None
    scenarios: tuple[str, ...] = ()

    method: str = DEFAULT_METHOD
    structures: tuple[str, ...] = STRUCTURES
    priors: dict[str, _PriorField] = pydantic.Field(default_factory=dict)
    forcing_scales: dict[str, _PriorField] = pydantic.Field(default_factory=dict)

    # The fields of `ResidualModel`. None selects the default of `method`.
    variability: float | None = None
    autocorrelation: float | None = None
    multidecadal_variability: float | None = None
    multidecadal_autocorrelation: float | None = None
    correlated_error_fraction: float | None = None
    error_autocorrelation: float | None = None
    trend_error: float | None = None

    effective_size: int = pydantic.Field(posterior.EFFECTIVE_SIZE, ge=1000)
    least_draws: pydantic.NonNegativeInt = 0
    most_draws: pydantic.PositiveInt = posterior.MAX_DRAWS
    seed: pydantic.NonNegativeInt = 0

    baseline: tuple[int, int] = projection.PREINDUSTRIAL
    last_year: int = projection.LAST_YEAR
    forcing_noise: pydantic.NonNegativeFloat = 0.0

    alternatives: bool = True
    replicates: pydantic.NonNegativeInt = 0
    model_runs: Path | None = None
    model_forcing: Path | None = None

    @pydantic.field_validator("period", "baseline")
    @classmethod
    def _check_year_order(cls, years: tuple[int, int] | None) -> tuple[int, int] | None:
        if years and years[0] > years[1]:
            raise ValueError(f"expected [first year, last year], not {list(years)}")
        return years

    @pydantic.model_validator(mode="after")
    def _check_model_forcing(self) -> CalibrationSettings:
        if self.model_forcing and not self.model_runs:
            raise ValueError("model_forcing is the forcing of model_runs, which is not set")
        return self

    def build_priors(self) -> Priors:
        """Return the priors of `method`, with the configured replacements."""
        return Priors(self.structures, self.priors, self.forcing_scales, self.method)

    def build_residual_model(self) -> ResidualModel:
        """Return the residual model of `method`, with the configured replacements."""
        names = {field.name for field in fields(ResidualModel)}
        overrides = self.model_dump(include=names, exclude_none=True)
        return replace(get_method_defaults(RESIDUAL_MODELS, self.method), **overrides)


def read_settings(config: str | Path | None, options: Mapping[str, object]) -> CalibrationSettings:
    """Read the YAML file `config`, whose paths are relative to it, and apply `options` over it.

    Raises:
        EmulithError: If a key is unknown or a value is invalid.
    """
    content = read_yaml(config) if config else {}
    for key in PATH_KEYS:
        if config and isinstance(content.get(key), str):
            content[key] = Path(config).parent / Path(content[key]).expanduser()
    return CalibrationSettings.parse(content | dict(options), str(config or "calibrate"))
