"""Priors on a sensitivity, as weights on the draws of an energy budget (Lewis 2014, 2015).

Unweighted draws are the posterior under a prior that is flat in the observed quantities. By change
of variables, that prior is proportional to F2x dT / S^2 in the sensitivity S. Another prior on S
weights each draw by the ratio of the two priors' densities.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from emulators.data.errors import EmulithError
from physics.sensitivity.budget import Quantity, Ratio
from physics.sensitivity.distributions import ShiftedLogNormal
from physics.sensitivity.presets import AR6_ASSESSED


@dataclass(frozen=True)
class Priors:
    """The priors to compare with the noninformative one, in K.

    The uniform prior runs from 0 to `cap`. Without a cap its posterior would be improper, because
    the likelihood does not vanish as the sensitivity grows. `expert` holds a distribution for `ecs`
    or `tcr`, also truncated at `cap`; the default is AR6's very likely range (our assumption).
    Raises EmulithError if `cap` is not positive and finite, or an expert prior has no range.
    """

    cap: float = 10.0
    expert: Mapping[Quantity, ShiftedLogNormal] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not 0 < self.cap < np.inf:
            raise EmulithError(f"cap must be positive and finite; got {self.cap:g}.")
        if not all(prior.half_width for prior in self.expert.values()):
            raise EmulithError("An expert prior needs a range: [5% point, median, 95% point].")

    def compute_weights(self, quantity: Quantity, ratio: Ratio) -> dict[str, np.ndarray]:
        """Return the unnormalised weight of each draw in `ratio` under each prior on `quantity`."""
        sensitivity = ratio.sensitivity
        sensitivity[(sensitivity < 0) | (sensitivity > self.cap)] = 0
        uniform = sensitivity**2 / np.abs(ratio.numerator)
        expert = self.expert.get(quantity, AR6_ASSESSED[quantity].very_likely)
        return {
            "noninformative": np.ones_like(uniform),
            "uniform": uniform,
            "expert": uniform * expert.compute_density(sensitivity),
        }
