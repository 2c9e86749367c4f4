"""Priors of the six structures. They are ours: we did not find those of Cael et al. 2022."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from emulators.data.errors import EmulithError, make_unknown_name_error
from physics.ebm.methods import CAEL_2022, DEFAULT_METHOD, TWO_LAYER, get_method_defaults
from physics.ebm.one_layer import STRUCTURES

FAMILIES = ("normal", "lognormal", "uniform", "loguniform")


@dataclass(frozen=True)
class Prior:
    """A distribution of one parameter.

    Attributes:
        family: `normal`, `lognormal`, `uniform` or `loguniform`.
        first: The mean, the median, or the lower bound.
        second: The standard deviation, that of the logarithm, or the upper bound.

    Raises:
        EmulithError: If `family` is unknown or the numbers are invalid for it.
    """

    family: str
    first: float
    second: float

    def __post_init__(self) -> None:
        if self.family not in FAMILIES:
            raise make_unknown_name_error("distribution", self.family, FAMILIES)
        if self.is_logarithmic and self.first <= 0:
            raise EmulithError(f"The first number of {self} must be positive.")
        if self.is_bounded and self.second < self.first:
            raise EmulithError(f"The lower bound of {self} must come first.")
        if not self.is_bounded and self.second < 0:
            raise EmulithError(f"The standard deviation of {self} cannot be negative.")

    def __str__(self) -> str:
        return f"{self.family}({self.first:g}, {self.second:g})"

    @property
    def is_logarithmic(self) -> bool:
        return self.family.startswith("log")

    @property
    def is_bounded(self) -> bool:
        return self.family.endswith("uniform")

    @property
    def is_positive(self) -> bool:
        return self.first > 0 and (self.family != "normal" or self.second == 0)

    def draw(self, size: int, generator: np.random.Generator) -> np.ndarray:
        """Return `size` values, drawn with `generator`."""
        location, scale = self._compute_location_and_scale()
        if self.is_bounded:
            return self._invert_transform(location + scale * generator.uniform(-1, 1, size))
        return self._invert_transform(location + scale * generator.standard_normal(size))

    def scale_width(self, factor: float) -> Prior:
        """Return the prior with the same location and `factor` times the scale."""
        if not self.is_bounded:
            return Prior(self.family, self.first, self.second * factor)
        location, scale = self._compute_location_and_scale()
        bounds = self._invert_transform(location + scale * np.array([-factor, factor]))
        return Prior(self.family, *bounds)

    def _compute_location_and_scale(self) -> tuple[float, float]:
        transform = np.log if self.is_logarithmic else float
        if not self.is_bounded:
            return transform(self.first), self.second
        lower, upper = transform(self.first), transform(self.second)
        return (lower + upper) / 2, (upper - lower) / 2

    def _invert_transform(self, transformed: np.ndarray) -> np.ndarray:
        return np.exp(transformed) if self.is_logarithmic else transformed


ONE_LAYER_PRIORS = {
    # 16 CMIP5 models have a mean of 7.3 and span 4.7-8.6 (Geoffroy et al. 2013).
    "heat_capacity": Prior("lognormal", 7.3, 0.3),
    # 1.2-3.3 (5-95%) spans those models' feedback plus heat uptake, and AR6's F2x over its TCR.
    "feedback": Prior("lognormal", 2.0, 0.3),
    # Our assumption, with no source: 10% per K, or per 2 W m-2.
    "capacity_by_temperature": Prior("normal", 0.0, 0.1),
    "capacity_by_forcing": Prior("normal", 0.0, 0.05),
    # Bloch-Johnson's range of +-0.06 W m-2 K-2 over a feedback of 2; and that per 2 W m-2.
    "feedback_by_temperature": Prior("uniform", -0.03, 0.03),
    "feedback_by_forcing": Prior("uniform", -0.015, 0.015),
    # Feedback weakens by 0.5 +- 0.5 (5-95%) as the pattern of warming evolves (AR6 WG1 7.5.2.1).
    "slow_feedback": Prior("normal", -0.5, 0.3),
    # Our assumption: Cael et al. say only "multidecadal".
    "memory_time": Prior("loguniform", 10.0, 100.0),
}
TWO_LAYER_PRIORS = ONE_LAYER_PRIORS | {
    # Lognormal fits to AR6's two-layer parameters of 35 CMIP6 models (WG1 chapter 7), by
    # scripts/fit_ebm_priors.py. The last two include each model's efficacy of heat uptake.
    "feedback": Prior("lognormal", 0.99, 0.39),
    "exchange": Prior("lognormal", 0.78, 0.39),
    "deep_heat_capacity": Prior("lognormal", 127.0, 0.44),
    # Bloch-Johnson's range again, over a feedback of 1.
    "feedback_by_temperature": Prior("uniform", -0.06, 0.06),
    "feedback_by_forcing": Prior("uniform", -0.03, 0.03),
    # The efficacy already weakens the feedback over time, so only AR6's uncertainty remains.
    "slow_feedback": Prior("normal", 0.0, 0.3),
}
PARAMETER_PRIORS = {TWO_LAYER: TWO_LAYER_PRIORS, CAEL_2022: ONE_LAYER_PRIORS}
# A factor on each component of the forcing, the same in all years.
FORCING_SCALES = {
    # AR6 WG1 chapter 7 (5-95%): 3.93 +- 0.47 W m-2 for doubled CO2, -1.3 +- 0.7 for aerosol.
    "greenhouse_gases": Prior("normal", 1.0, 0.073),
    "aerosol": Prior("normal", 1.0, 0.327),
    # Our assumptions.
    "other_anthropogenic": Prior("normal", 1.0, 0.3),
    "solar": Prior("normal", 1.0, 0.3),
    "volcanic": Prior("normal", 1.0, 0.25),
}


@dataclass(frozen=True)
class Priors:
    """The joint prior of structure, parameters and forcing, all independent.

    Attributes:
        structures: Names from `STRUCTURES`, which are equally likely.
        parameters: Priors that replace the defaults of `method`, by parameter.
        forcing_scales: Priors that replace or extend `FORCING_SCALES`, by component.
        method: A key of `PARAMETER_PRIORS`.

    Raises:
        EmulithError: If a name is unknown, or a positive parameter's prior includes zero.
    """

    structures: tuple[str, ...] = STRUCTURES
    parameters: Mapping[str, Prior] = field(default_factory=dict)
    forcing_scales: Mapping[str, Prior] = field(default_factory=dict)
    method: str = DEFAULT_METHOD

    def __post_init__(self) -> None:
        defaults = get_method_defaults(PARAMETER_PRIORS, self.method)
        if not self.structures or len(set(self.structures)) < len(self.structures):
            raise EmulithError("structures must name at least one structure, and each only once.")
        for name in self.structures:
            if name not in STRUCTURES:
                raise make_unknown_name_error("structure", name, STRUCTURES)
        for name, prior in self.parameters.items():
            if name not in defaults:
                raise make_unknown_name_error(f"{self.method} parameter", name, defaults)
            if name not in STRUCTURES and not prior.is_positive:
                raise EmulithError(f"{name} must be positive, but {prior} includes zero or less.")
        object.__setattr__(self, "parameters", {**defaults, **self.parameters})
        object.__setattr__(self, "forcing_scales", {**FORCING_SCALES, **self.forcing_scales})

    def draw(
        self, size: int, generator: np.random.Generator, components: tuple[str, ...] = ()
    ) -> pd.DataFrame:
        """Draw members.

        Args:
            size: The number of members.
            generator: The source of random numbers.
            components: The forcing's column names.

        Returns:
            A row per member: `structure`, the parameters, and `COMPONENT_scale` for each component.

        Raises:
            EmulithError: If a component has no prior.
        """
        codes = generator.integers(len(self.structures), size=size)
        columns = {"structure": pd.Categorical.from_codes(codes, self.structures)}
        for name, prior in self.parameters.items():
            if name in STRUCTURES:
                indices = np.flatnonzero(columns["structure"] == name)
                columns[name] = np.zeros(size)
                columns[name][indices] = prior.draw(len(indices), generator)
            else:
                columns[name] = prior.draw(size, generator)
        for name in components:
            if name not in self.forcing_scales:
                raise EmulithError(
                    f"The forcing's column {name!r} has no prior. Every column is added to the "
                    "total: remove it, or give its factor a prior under forcing_scales (1 if it "
                    "is exact)."
                )
            columns[f"{name}_scale"] = self.forcing_scales[name].draw(size, generator)
        return pd.DataFrame(columns, copy=False)
