"""The two-layer energy-balance model (Geoffroy et al. 2013), and its fits to five GCMs."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from emulators.data.errors import make_unknown_name_error
from physics.ebm.kernels import integrate_modes
from physics.ebm.model import EnergyBalanceModel, Values

# Forcing by doubled CO2 in the RCPs' own series, W m-2: 5.35 ln 2 (Myhre et al. 1998).
RCP_DOUBLING_FORCING = 3.71
# CO2 that rises by 1% a year doubles in this many years.
YEARS_TO_DOUBLE = 70
# Of the two layers: the mean of Geoffroy et al.'s 16 fits, and our assumption.
TYPICAL_HEAT_CAPACITIES = (7.3, 100.0)


def compute_ramp_response(rate: Values) -> Values:
    """Return the fraction of equilibrium that a mode of `rate` per year reaches as CO2 doubles."""
    return 1 + np.expm1(-rate * YEARS_TO_DOUBLE) / (rate * YEARS_TO_DOUBLE)


@dataclass(frozen=True, eq=False)
class TwoLayer(EnergyBalanceModel):
    """A surface layer T over a deep ocean D, solved exactly over each year.

        heat_capacity      dT/dt = forcing_scale F - feedback T - efficacy exchange (T - D)
        deep_heat_capacity dD/dt = exchange (T - D)

    Heat capacities are in W yr m-2 K-1; `feedback` and `exchange` in W m-2 K-1.
    """

    feedback: Values
    heat_capacity: Values
    deep_heat_capacity: Values
    exchange: Values
    efficacy: Values = 1.0
    forcing_scale: Values = 1.0

    layer_count = 2  # the fast and the slow mode's contributions to T
    _integrate = staticmethod(integrate_modes)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_positive(*self.get_parameters())

    def compute_ecs(self, doubling_forcing: Values = RCP_DOUBLING_FORCING) -> Values:
        """Return the equilibrium warming in K under `doubling_forcing`, in W m-2."""
        return self.forcing_scale * doubling_forcing / self.feedback

    def compute_tcr(self, doubling_forcing: Values = RCP_DOUBLING_FORCING) -> Values:
        """Return the warming in K when a 70-year ramp reaches `doubling_forcing`, in W m-2."""
        realized_fraction = sum(
            fraction * compute_ramp_response(rate) for rate, fraction in self._compute_modes()
        )
        return self.compute_ecs(doubling_forcing) * realized_fraction

    def _compute_modes(self) -> list[tuple[Values, Values]]:
        """Return the rate per year and the fraction of equilibrium of the fast and slow modes."""
        damping = self.feedback / self.heat_capacity
        mixing = self.exchange / self.deep_heat_capacity
        trace = damping + self.efficacy * self.exchange / self.heat_capacity + mixing
        fast = (trace + np.sqrt(trace**2 - 4 * damping * mixing)) / 2
        slow = damping * mixing / fast
        fraction = (damping - slow) / (fast - slow)
        return [(fast, fraction), (slow, 1 - fraction)]

    def compute_coefficients(self) -> list[Values]:
        equilibrium = self.forcing_scale / self.feedback
        coefficients: list[Values] = []
        for rate, fraction in self._compute_modes():
            coefficients += [np.exp(-rate), -np.expm1(-rate) * fraction * equilibrium]
        return coefficients


def _build_gcm_model(quadrupling_forcing: float, *parameters: float) -> TwoLayer:
    """Scale a GCM's forcing in proportion to its `quadrupling_forcing`, in W m-2."""
    scale = quadrupling_forcing / (2 * RCP_DOUBLING_FORCING)
    return replace(TwoLayer(*parameters), forcing_scale=scale)


# Geoffroy et al. 2013, part I, tables 3 and 4. They did not fit MIROC-ESM-CHEM: it has MIROC-ESM's
# forcing and feedback (M. Zelinka's tables), typical heat capacities, and the exchange that gives
# MIROC-ESM's TCR of 2.2 K.
GCMS = {
    "GFDL-ESM2M": _build_gcm_model(6.6, 1.34, 8.1, 105, 0.90),
    "HadGEM2-ES": _build_gcm_model(5.9, 0.65, 6.5, 82, 0.55),
    "IPSL-CM5A-LR": _build_gcm_model(6.4, 0.79, 7.7, 95, 0.59),
    "MIROC-ESM-CHEM": _build_gcm_model(8.6, 0.92, *TYPICAL_HEAT_CAPACITIES, 1.336),
    "NorESM1-M": _build_gcm_model(6.2, 1.11, 8.0, 105, 0.88),
}


def get_gcm_model(gcm: str) -> TwoLayer:
    """Return the two-layer fit to `gcm`. Raises EmulithError if it is not in `GCMS`."""
    if gcm not in GCMS:
        raise make_unknown_name_error("GCM", gcm, GCMS)
    return GCMS[gcm]


def gcm_warming(gcm: str, forcing: ArrayLike, forcing_scale: float | None = None) -> np.ndarray:
    """Run the two-layer fit to a GCM from rest.

    Args:
        gcm: A key of `GCMS`.
        forcing: Annual forcing in W m-2, [..., year].
        forcing_scale: Replaces the default, the GCM's forcing by quadrupled CO2 over 7.42 W m-2.

    Returns:
        Warming in K, [..., year].

    Raises:
        EmulithError: If `gcm` is unknown or `forcing` is not finite.
    """
    model = get_gcm_model(gcm)
    if forcing_scale is not None:
        model = replace(model, forcing_scale=forcing_scale)
    return model.run(forcing)
