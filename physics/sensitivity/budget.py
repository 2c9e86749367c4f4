"""The energy budget of two periods, and the sensitivities that it implies.

TCR = F2x dT / dF and ECS = F2x dT / (dF - dQ), as in Otto et al. (2013) and Lewis and Curry (2014).
Without a pattern effect, this ECS is an effective sensitivity: it assumes a constant feedback.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from emulators.data.errors import EmulithError
from physics.sensitivity.distributions import ShiftedLogNormal

Quantity = Literal["ecs", "tcr"]
QUANTITIES: tuple[Quantity, ...] = ("ecs", "tcr")
ZERO = ShiftedLogNormal.from_half_width(0.0)

# The fields of `Budget` with independent errors, in the order of the first axis of `scores`.
UNCERTAIN_INPUTS = (
    *("f2x", "warming", "aerosol_forcing", "other_forcing"),
    *("heat_uptake", "pattern_effect"),
)
INPUT_COUNT = len(UNCERTAIN_INPUTS)


class Ratio(NamedTuple):
    """A sensitivity's numerator and denominator, which are both smooth in every input."""

    numerator: np.ndarray  # F2x dT, in K W m-2
    denominator: np.ndarray  # the forcing that the warming has balanced, in W m-2

    @property
    def sensitivity(self) -> np.ndarray:
        """The quotient in K, which is infinite where the denominator is not positive."""
        quotient = np.full(self.denominator.shape, np.inf)
        return np.divide(self.numerator, self.denominator, out=quotient, where=self.denominator > 0)


@dataclass(frozen=True)
class Budget:
    """Changes from a base period to a final period.

    Attributes:
        warming: The change in global temperature, in K.
        heat_uptake: The change in the Earth's heat uptake, in W m-2.
        f2x: The forcing of doubled CO2, in W m-2.
        greenhouse_forcing: The part of the forcing change that scales with `f2x`, in W m-2.
        aerosol_forcing: The aerosols' part, in W m-2.
        other_forcing: The remainder, in W m-2.
        pattern_effect: The feedback between the periods minus that at equilibrium, in W m-2 K-1.
            It affects only ECS.

    Raises:
        EmulithError: If the warming, `f2x` or the total forcing is not positive, or the forcing
            has no uncertainty.
    """

    warming: ShiftedLogNormal
    heat_uptake: ShiftedLogNormal
    f2x: ShiftedLogNormal
    greenhouse_forcing: float
    aerosol_forcing: ShiftedLogNormal
    other_forcing: ShiftedLogNormal
    pattern_effect: ShiftedLogNormal = ZERO

    def __post_init__(self) -> None:
        forcing = self.greenhouse_forcing + self.aerosol_forcing.median + self.other_forcing.median
        values = {"warming": self.warming.median, "f2x": self.f2x.low, "forcing": forcing}
        for name, value in values.items():
            if not value > 0:
                raise EmulithError(f"An energy budget needs a positive {name}; got {value:g}.")
        if not (self.aerosol_forcing.half_width or self.other_forcing.half_width):
            raise EmulithError("The forcing needs a range: [5% point, median, 95% point].")

    @classmethod
    def from_total(
        cls,
        warming: ShiftedLogNormal,
        heat_uptake: ShiftedLogNormal,
        f2x: ShiftedLogNormal,
        forcing: ShiftedLogNormal,
        greenhouse_forcing: float,
    ) -> Self:
        """Return the budget with the total `forcing`; the other arguments are the attributes.

        `other_forcing` gets the total's skew, and the variance that `f2x` does not explain.

        Raises:
            EmulithError: If the error of `f2x` alone accounts for the range of `forcing`.
        """
        f2x_half_width = abs(greenhouse_forcing) * f2x.half_width / f2x.median if f2x.median else 0
        if f2x_half_width >= forcing.half_width:
            raise EmulithError(
                f"The range of forcing (+-{forcing.half_width:.3g} W/m2) must be wider than the "
                f"range that f2x gives greenhouse_forcing (+-{f2x_half_width:.3g} W/m2)."
            )
        factor = math.sqrt(1 - (f2x_half_width / forcing.half_width) ** 2)
        other_forcing = forcing.rescale(factor, (1 - factor) * forcing.median - greenhouse_forcing)
        return cls(warming, heat_uptake, f2x, greenhouse_forcing, ZERO, other_forcing)

    def compute_input(self, name: str, scores: np.ndarray) -> np.ndarray:
        """Return the input `name`, one of `UNCERTAIN_INPUTS`, at `scores` [input, ...]."""
        distribution: ShiftedLogNormal = getattr(self, name)
        return distribution.transform_scores(scores[UNCERTAIN_INPUTS.index(name)])

    def compute_ratio(self, quantity: Quantity, scores: np.ndarray) -> Ratio:
        """Return `quantity` at the standard normal `scores` [input, ...]."""
        f2x, warming = self.compute_input("f2x", scores), self.compute_input("warming", scores)
        denominator = self.greenhouse_forcing / self.f2x.median * f2x
        denominator += self.compute_input("aerosol_forcing", scores)
        denominator += self.compute_input("other_forcing", scores)
        if quantity == "ecs":
            denominator -= self.compute_input("heat_uptake", scores)
            denominator -= self.compute_input("pattern_effect", scores) * warming
        return Ratio(f2x * warming, denominator)


def draw_scores(draw_count: int, seed: int = 0) -> np.ndarray:
    """Return standard normal scores, [input, draw], from a Sobol sequence scrambled by `seed`."""
    sequence = qmc.Sobol(INPUT_COUNT, seed=seed)
    uniform = sequence.random_base2(math.ceil(math.log2(draw_count)))[:draw_count]
    # The sequence lies on a lattice that includes 0, whose score is infinite.
    return ndtri(np.ascontiguousarray(uniform.T) + 0.5 / sequence.maxn)
