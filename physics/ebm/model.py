"""The base class of the energy-balance models: complete runs, and stepping inside another model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from types import EllipsisType
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from emulators.data.errors import EmulithError

Values = float | np.ndarray
type AxisIndex = int | slice | list[int] | np.ndarray | EllipsisType | None


@dataclass(frozen=True, eq=False)
class State:
    """The end of `year`: its `forcing` in W m-2, and the read-only temperatures `layers`, in K."""

    year: int | None
    forcing: np.ndarray
    layers: np.ndarray


@dataclass(frozen=True, eq=False)
class EnergyBalanceModel(ABC):
    """One model, or an ensemble: each parameter is a number, or an array over members.

    Forcing is in W m-2 and constant through each year. A year's temperature is the mean of those
    at its start and end, in K above the equilibrium with no forcing.
    """

    layer_count: ClassVar[int]

    def __post_init__(self) -> None:
        for name, values in self.get_parameters().items():
            if not np.isfinite(values).all():
                raise EmulithError(f"The parameter {name} must be finite.")

    def get_parameters(self) -> dict[str, Values]:
        """Return the parameters by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the ensemble; empty for one model."""
        return np.broadcast_shapes(*map(np.shape, self.get_parameters().values()))

    def __getitem__(self, index: AxisIndex | tuple[AxisIndex, ...]) -> Self:
        """Select members with a NumPy `index`."""
        shape, parameters = self.shape, self.get_parameters().items()
        return replace(self, **{name: np.broadcast_to(x, shape)[index] for name, x in parameters})

    def run(self, forcing: ArrayLike) -> np.ndarray:
        """Integrate the model from rest.

        Args:
            forcing: W m-2, [..., year]. Its leading axes broadcast with the members.

        Returns:
            Temperature in K, [..., year].

        Raises:
            EmulithError: If `forcing` is not finite or does not broadcast.
        """
        return self._advance_layers(self.start().layers, forcing)[1]

    def start(self, history: Mapping[str, ArrayLike] | None = None) -> State:
        """Return the initial state for `step`.

        Args:
            history: `year` [year] and `forcing` [..., year] to run first. The default is rest.

        Raises:
            EmulithError: If `history` lacks a key, or its shapes differ.
        """
        state = State(None, np.zeros(()), np.broadcast_to(0.0, (self.layer_count,)))
        if history is not None:
            years, forcing = _parse_drivers(history)
            if years.ndim != 1 or forcing.shape[-1:] != years.shape:
                raise EmulithError(
                    f"history has year of shape {years.shape} and forcing of shape "
                    f"{forcing.shape}; expected [year] and [..., year]."
                )
            for year, value in zip(years, np.moveaxis(forcing, -1, 0), strict=True):
                state, _ = self.step(state, {"year": year, "forcing": value})
        return state

    def step(self, state: State, drivers: Mapping[str, ArrayLike]) -> tuple[State, np.ndarray]:
        """Advance `state` to a later year, interpolating forcing linearly through skipped years.

        Args:
            state: The result of `start` or of an earlier step.
            drivers: `year`, an integer, and `forcing` in W m-2: a number, or an array over a batch
                that broadcasts with the members.

        Returns:
            The state at the end of that year, and the year's temperature in K.

        Raises:
            EmulithError: If a driver is missing or invalid, or `year` is not after `state.year`.
        """
        years, forcing = _parse_drivers(drivers)
        if years.ndim or years % 1:
            raise EmulithError(f"year must be a single integer, not {years}.")
        year = int(years)
        year_count = 1 if state.year is None else year - state.year
        if year_count < 1:
            raise EmulithError(f"The state is already at {state.year}, so cannot step to {year}.")
        _broadcast_shapes(state.layers.shape[:-1], forcing.shape)
        fraction = np.arange(1, year_count + 1) / year_count
        annual_forcing = state.forcing[..., None] * (1 - fraction) + forcing[..., None] * fraction
        layers, temperature = self._advance_layers(state.layers, annual_forcing)
        layers.flags.writeable = forcing.flags.writeable = False
        return State(year, forcing, layers), temperature[..., -1]

    def _advance_layers(
        self, layers: np.ndarray, forcing: ArrayLike
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `layers` [..., layer] after `forcing` [..., year], and the temperatures."""
        forcing = np.asarray(forcing, dtype=float)
        if forcing.ndim == 0 or not np.isfinite(forcing).all():
            raise EmulithError("Forcing must be finite, with one value for each year.")
        shape = _broadcast_shapes(self.shape, layers.shape[:-1], forcing.shape[:-1])

        def move_runs_last(array: np.ndarray) -> np.ndarray:
            return np.moveaxis(np.broadcast_to(array, (*shape, array.shape[-1])), -1, 0).copy()

        layers, series = move_runs_last(layers), move_runs_last(forcing)
        coefficients = np.array(
            [np.broadcast_to(x, shape).ravel() for x in self.compute_coefficients()], float
        )
        run_count = coefficients.shape[1]
        self._integrate(coefficients, layers.reshape(-1, run_count), series.reshape(-1, run_count))
        return np.moveaxis(layers, 0, -1), np.moveaxis(series, 0, -1)

    @abstractmethod
    def compute_coefficients(self) -> list[Values]:
        """Return each member's coefficients, in the order that the model's kernel reads them."""

    @staticmethod
    @abstractmethod
    def _integrate(coefficients: np.ndarray, layers: np.ndarray, series: np.ndarray) -> None:
        """Advance `layers` [layer, run]; replace forcing in `series` [year, run] by temperature."""

    def _require_positive(self, *names: str) -> None:
        for name in names:
            if (minimum := np.min(getattr(self, name))) <= 0:
                raise EmulithError(f"The parameter {name} must be positive, not {minimum:g}.")


def _parse_drivers(drivers: Mapping[str, ArrayLike]) -> tuple[np.ndarray, np.ndarray]:
    try:
        return np.array(drivers["year"], dtype=float), np.array(drivers["forcing"], dtype=float)
    except KeyError as error:
        raise EmulithError(f"The drivers lack {error}: give year, and forcing in W m-2.") from None


def _broadcast_shapes(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        description = " and ".join(str(shape) for shape in shapes if shape)
        raise EmulithError(f"Members, state and forcing do not broadcast: {description}.") from None
