"""The six structures of Cael et al. 2022, over the deep ocean of Geoffroy et al. 2013."""

from dataclasses import dataclass

from physics.ebm.model import Values
from physics.ebm.one_layer import OneLayer


@dataclass(frozen=True, eq=False, kw_only=True)
class NonlinearTwoLayer(OneLayer):
    """The surface layer T of `OneLayer`, which also loses heat to a deep ocean D.

        deep_heat_capacity dD/dt = exchange (T - D)

    `exchange` is in W m-2 K-1 and `deep_heat_capacity` in W yr m-2 K-1. An efficacy of heat uptake
    multiplies both. Here `feedback` excludes heat uptake, so it sets the equilibrium response.
    """

    exchange: Values
    deep_heat_capacity: Values

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_positive("exchange", "deep_heat_capacity")

    def _compute_deep_coefficients(self) -> tuple[Values, Values]:
        # The weight of T in the mid-year value of D, under the implicit midpoint rule.
        surface_weight = self.exchange / (self.exchange + 2 * self.deep_heat_capacity)
        return self.exchange * (1 - surface_weight), 2 * surface_weight
