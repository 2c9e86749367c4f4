"""The two coupled Sugeno systems, integrated in annual steps."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from emulators.data.ensemble import UNNAMED, Target
from emulators.data.errors import EmulithError
from emulators.tables import build_impacts_frame
from physics.fuzzy.inputs import UNITS, Sources, read_history, read_pathways
from physics.fuzzy.system import FuzzySystem

HORIZON_YEARS = 15  # the run length that the paper validates
GTC_PER_PPM = 2.124  # Global Carbon Budget 2019 (Friedlingstein et al. 2019)
PREINDUSTRIAL_CONCENTRATION = 278.0  # ppm in 1750 (IPCC AR5)


class ValidityRangeError(EmulithError):
    """A run exceeded the horizon or the range of valid inputs. `year` is the first invalid year."""

    def __init__(self, year: int, reason: str) -> None:
        super().__init__(f"{reason} To continue, pass extrapolate=True, or --extrapolate.")
        self.year = year


def compute_log_concentration(concentration: ArrayLike) -> np.ndarray:
    """Return ln(CO2 / 278 ppm) for `concentration` in ppm. CO2's forcing is proportional to it."""
    return np.log(np.divide(concentration, PREINDUSTRIAL_CONCENTRATION))


@dataclass(frozen=True, eq=False)
class FuzzyState:
    """The state of one scenario, or of a batch, in one year.

    Attributes:
        origin: The last observed year, from which the horizon is counted.
        year: The year of the values.
        emissions: In GtC/yr.
        concentration: CO2 in ppm.
        growth: The increase of `concentration` since the previous year, in ppm.
        temperature: In K, relative to the model's base period.
        extrapolate: Whether steps may leave the horizon and the validity range.
        offset: Added to `temperature` to convert it to the caller's base period.
    """

    origin: int
    year: int
    emissions: np.ndarray
    concentration: np.ndarray
    growth: np.ndarray
    temperature: np.ndarray
    extrapolate: bool = False
    offset: float = 0.0

    @classmethod
    def from_history(cls, history: pd.DataFrame) -> FuzzyState:
        """Return the state in the last year of `history`, a table from `read_history`."""
        last_row = history.assign(growth=history["concentration"].diff()).iloc[-1]
        year = int(history.index[-1])
        return cls(year, year, **{name: last_row[name] for name in (*UNITS, "growth")})

    @property
    def log_concentration(self) -> np.ndarray:
        """ln(CO2 / 278 ppm)."""
        return compute_log_concentration(self.concentration)

    def get_inputs(self, system: FuzzySystem) -> tuple[np.ndarray, ...]:
        """Return the values of `system.inputs`, broadcast to one shape."""
        return np.broadcast_arrays(*(getattr(self, name) for name in system.inputs))


@dataclass(frozen=True, eq=False)
class FuzzyClimateModel:
    """Eqs. 3-4 of Bastien-Olvera and Gay-Garcia (2015), with emissions in GtC/yr and CO2 in ppm:

        concentration[t + 1] = concentration[t] + carbon(concentration[t], emissions[t])
        temperature[t + 1] = temperature[t] + climate(log_concentration[t], temperature[t])

    In the paper's variant, the inputs of `climate` are `temperature[t]` and `growth[t]`.

    Attributes:
        carbon: The system for next year's CO2 growth, in ppm/yr.
        climate: The system for the warming until next year, in K/yr.
        initial_state: The state at the end of the training history.
        temperatures: That history's annual temperatures, which define the model's base period.
    """

    carbon: FuzzySystem
    climate: FuzzySystem
    initial_state: FuzzyState
    temperatures: np.ndarray

    @property
    def targets(self) -> list[Target]:
        """The (sector, region) of each value that `step` returns."""
        return [Target("concentration", UNNAMED), Target("temperature", UNNAMED)]

    @property
    def systems(self) -> tuple[FuzzySystem, FuzzySystem]:
        """`carbon` and `climate`."""
        return self.carbon, self.climate

    def describe_rules(self) -> list[str]:
        """Return one sentence for each of the six rules."""
        return self.carbon.describe_rules() + self.climate.describe_rules()

    def start(self, *, history: Sources | None = None, extrapolate: bool = False) -> FuzzyState:
        """Create the state from which a run starts.

        Args:
            history: Observations as for `read_history`; by default the training history. The
                run's temperatures have the base period of this history.
            extrapolate: Whether steps may exceed `HORIZON_YEARS` and the validity range.

        Returns:
            The state in the last year of `history`.

        Raises:
            EmulithError: If `history` is invalid, or shares no year with the training history.
        """
        if history is None:
            return replace(self.initial_state, extrapolate=extrapolate)
        observations = read_history(history)
        state = FuzzyState.from_history(observations)
        offset = self._compute_offset(observations["temperature"])
        temperature = state.temperature - offset
        return replace(state, temperature=temperature, offset=offset, extrapolate=extrapolate)

    def step(
        self, state: FuzzyState, drivers: Mapping[str, ArrayLike]
    ) -> tuple[FuzzyState, np.ndarray]:
        """Advance `state` to a later year.

        Args:
            state: The result of `start` or of the previous step.
            drivers: `year`, and `emissions` in GtC/yr as a number or an array over a batch.
                Emissions are interpolated linearly between `state.year` and `year`.

        Returns:
            The state in `year`, and its concentration and temperature [..., target].

        Raises:
            ValidityRangeError: If the run exceeds the horizon or the validity range, unless
                `state.extrapolate` is set.
            EmulithError: If `drivers` is invalid, or the concentration falls to zero.
        """
        year, emissions = _parse_drivers(state, drivers)
        last_valid_year = state.origin + HORIZON_YEARS
        if year > last_valid_year and not state.extrapolate:
            raise ValidityRangeError(
                last_valid_year + 1,
                f"The fuzzy climate model is valid for {HORIZON_YEARS} years, from {state.origin} "
                f"until {last_valid_year}; got year {year}.",
            )
        for annual_emissions in np.linspace(state.emissions, emissions, year - state.year + 1)[1:]:
            state = self._advance_year(state, annual_emissions)
        temperature = state.temperature + state.offset
        values = np.broadcast_arrays(state.concentration, temperature, emissions)[:2]
        return state, np.stack(values, axis=-1)

    def run(self, state: FuzzyState, years: ArrayLike, emissions: ArrayLike) -> np.ndarray:
        """Call `step` for each of `years`.

        Args:
            state: The result of `start` or `step`.
            years: Increasing years after `state.year`.
            emissions: In GtC/yr, [..., year].

        Returns:
            Concentration and temperature, [target, ..., year].

        Raises:
            EmulithError: If `years` is empty or does not match `emissions`, and as for `step`.
        """
        years, emissions = np.atleast_1d(years), np.atleast_1d(emissions)
        if not years.size or emissions.shape[-1:] != years.shape:
            raise EmulithError(
                f"A run needs years after {state.year}, and emissions for each; got {years.size} "
                f"years and emissions of shape {emissions.shape}."
            )
        outputs = []
        for year, annual_emissions in zip(years, np.moveaxis(emissions, -1, 0), strict=True):
            state, values = self.step(state, {"year": year, "emissions": annual_emissions})
            outputs.append(values)
        return np.moveaxis(np.stack(outputs, axis=-1), -2, 0)

    def predict(
        self, drivers: Sources, *, history: Sources | None = None, extrapolate: bool = False
    ) -> pd.DataFrame:
        """Run every pathway of a table.

        Args:
            drivers: Emission pathways, as for `read_pathways`.
            history: As for `start`.
            extrapolate: As for `start`.

        Returns:
            A table in the impacts layout, for the years of `drivers` after the history.

        Raises:
            EmulithError: As for `read_pathways`, `start` and `run`.
        """
        state = self.start(history=history, extrapolate=extrapolate)
        pathways = read_pathways(drivers)
        future_mask = pathways.years > state.year
        years = pathways.years[future_mask]
        values = self.run(state, years, pathways.values[:, future_mask, 0])
        return build_impacts_frame(pathways.scenarios, self.targets, years, {"value": values})

    def _advance_year(self, state: FuzzyState, emissions: np.ndarray) -> FuzzyState:
        growth = self.carbon(*state.get_inputs(self.carbon))
        state = replace(
            state,
            year=state.year + 1,
            emissions=emissions,
            concentration=state.concentration + growth,
            growth=growth,
            temperature=state.temperature + self.climate(*state.get_inputs(self.climate)),
        )
        if "log_concentration" in self.climate.inputs and np.any(state.concentration <= 0):
            raise EmulithError(
                f"In {state.year} a run has concentration {np.min(state.concentration):.4g} ppm, "
                "which has no logarithm. Check that the emissions are in GtC/yr."
            )
        if not state.extrapolate:
            self._check_validity(state)
        return state

    def _check_validity(self, state: FuzzyState) -> None:
        units = UNITS | {"growth": "ppm/yr", "log_concentration": "(ln of CO2 / 278 ppm)"}
        for system in self.systems:
            inputs = state.get_inputs(system)
            if (invalid_mask := ~system.is_valid_at(*inputs)).any():
                description = " and ".join(
                    f"{name} {values[invalid_mask][0]:.4g} {units[name]}"
                    for name, values in zip(system.inputs, inputs, strict=True)
                )
                raise ValidityRangeError(
                    state.year,
                    f"In {state.year} a run has {description}, "
                    "which is outside the validity range of the fuzzy climate model.",
                )

    def _compute_offset(self, temperature: pd.Series) -> float:
        """Return the mean of `temperature` minus the training history's, over common years."""
        last_year = self.initial_state.year
        first_year = last_year + 1 - len(self.temperatures)
        training_temperature = pd.Series(self.temperatures, range(first_year, last_year + 1))
        differences = (temperature - training_temperature).dropna()
        if differences.empty:
            raise EmulithError(
                f"`history` must overlap the training years {first_year}-{last_year}, "
                "or the base period of its temperature is unknown."
            )
        return float(differences.mean())


def _parse_drivers(state: FuzzyState, drivers: Mapping[str, ArrayLike]) -> tuple[int, np.ndarray]:
    try:
        year, emissions = (np.array(drivers[name], float) for name in ("year", "emissions"))
        batch_shape = np.broadcast_shapes(np.shape(state.emissions), emissions.shape)
    except (KeyError, ValueError) as error:
        raise EmulithError(
            f"`drivers` needs `year`, and `emissions` in GtC/yr for each scenario: {error}"
        ) from None
    if year.ndim or not year % 1 == 0 or year <= state.year:
        raise EmulithError(f"`year` must be a single integer after {state.year}; got {year}.")
    if not np.isfinite(emissions).all():
        raise EmulithError(f"`emissions` in {year:.0f} must be finite.")
    return int(year), np.broadcast_to(emissions, batch_shape)
