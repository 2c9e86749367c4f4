"""The one-layer energy-balance model and its five nonlinear variants (Cael et al. 2022)."""

from dataclasses import dataclass

import numpy as np

from physics.ebm.kernels import MIN_CAPACITY_FRACTION, RUNAWAY_TEMPERATURE, integrate_nonlinear
from physics.ebm.model import EnergyBalanceModel, Values

# In the order of Cael et al., who number them from 1. Each but the first is named after the one
# parameter that it adds.
STRUCTURES = (
    "linear",
    "capacity_by_temperature",
    "capacity_by_forcing",
    "feedback_by_temperature",
    "feedback_by_forcing",
    "slow_feedback",
)


@dataclass(frozen=True, eq=False)
class OneLayer(EnergyBalanceModel):
    """Temperature T under forcing F, with a memory S of past temperature.

        heat_capacity (1 + capacity_by_temperature T + capacity_by_forcing F) dT/dt
            = F - feedback (1 + feedback_by_temperature T + feedback_by_forcing F) T
                - slow_feedback S
        memory_time dS/dt = T - S

    `heat_capacity` is in W yr m-2 K-1, both feedbacks in W m-2 K-1, `memory_time` in years.
    `feedback` includes heat uptake by the deep ocean, so it sets the transient response, not ECS.

    Temperature is clipped at `RUNAWAY_TEMPERATURE`. Heat capacity is clipped at
    `MIN_CAPACITY_FRACTION`, where a run follows its equilibrium. `detect_breakdowns` finds both.
    """

    heat_capacity: Values
    feedback: Values
    capacity_by_temperature: Values = 0.0
    capacity_by_forcing: Values = 0.0
    feedback_by_temperature: Values = 0.0
    feedback_by_forcing: Values = 0.0
    slow_feedback: Values = 0.0
    memory_time: Values = 30.0

    layer_count = 3  # T, S, and a deep ocean that only `NonlinearTwoLayer` couples
    _integrate = staticmethod(integrate_nonlinear)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_positive("heat_capacity", "feedback", "memory_time")

    def detect_breakdowns(
        self, forcing: np.ndarray, temperature: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the runs that reached a limit of the equation.

        Args:
            forcing: The argument of `run`, [..., year].
            temperature: Its result.

        Returns:
            Two masks over runs: temperature was clipped, and heat capacity was clipped.
        """
        capacity_change = np.asarray(self.capacity_by_temperature)[..., None] * temperature
        capacity_change += np.asarray(self.capacity_by_forcing)[..., None] * forcing
        runaway_mask = np.abs(temperature).max(axis=-1) >= RUNAWAY_TEMPERATURE
        return runaway_mask, 1 + capacity_change.min(axis=-1) <= MIN_CAPACITY_FRACTION

    def compute_coefficients(self) -> list[Values]:
        inertia = 2 * self.heat_capacity
        memory_weight = 1 / (1 + 2 * self.memory_time)  # of T, in the mid-year value of S
        deep_coupling, deep_rate = self._compute_deep_coefficients()
        return [
            inertia,
            self.feedback + self.slow_feedback * memory_weight + deep_coupling,
            inertia * self.capacity_by_temperature,
            inertia * self.capacity_by_forcing,
            self.feedback * self.feedback_by_temperature,
            self.feedback * self.feedback_by_forcing,
            self.slow_feedback * (1 - memory_weight),
            2 * memory_weight,
            deep_coupling,
            deep_rate,
        ]

    def _compute_deep_coefficients(self) -> tuple[Values, Values]:
        """Return the heat flux, and the deep ocean's annual warming, per K of T - D."""
        return 0.0, 0.0
