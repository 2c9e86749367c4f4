"""Land and assets lost to sea-level rise, which integrates all earlier warming."""

import xarray as xr

from physics.climate.calendar import BASE_PERIOD, compute_anomaly
from physics.datasets import hadcrut5
from physics.impacts.conditions import Conditions, build_regional_parameter
from physics.impacts.vulnerability import compute_development_index

# Vermeer and Rahmstorf (2009). Their projections lie well above the IPCC's.
RISE_PER_K = 0.0056  # m/yr
RAPID_RESPONSE = -0.049  # m/K
EQUILIBRIUM, EQUILIBRIUM_BASE = -0.41, slice(1951, 1980)  # K above these years
# DICE-2010: fraction of output per m, and per m squared.
LINEAR_DAMAGE, QUADRATIC_DAMAGE = 0.00518162, 0.00305776
# Tamura et al. (2019), for dikes of 1 m. That they come with development is our assumption.
DIKE_PROTECTION_FRACTION = 0.4
# Our assumption: each region's damage as a multiple of DICE's for the world.
EXPOSURE = build_regional_parameter(
    0.6, XSE=2.0, XSA=1.8, CHN=1.2, JPN=1.2, XNF=1.2, IND=0.9, CIS=0.2, TUR=0.3
)


def compute_loss(conditions: Conditions) -> xr.DataArray:
    """Return the loss, excluding that from the rise that would occur without further warming."""
    warming = conditions.global_temperature
    added_damage = compute_damage(compute_sea_level(warming)) - compute_damage(
        compute_sea_level(0 * warming)
    )
    return (
        added_damage
        * EXPOSURE
        * (1 - DIKE_PROTECTION_FRACTION * compute_development_index(conditions.income))
    )


def compute_damage(rise: xr.DataArray) -> xr.DataArray:
    """Return the fraction of the world's output that a `rise` in metres costs."""
    return LINEAR_DAMAGE * rise + QUADRATIC_DAMAGE * rise**2


def compute_sea_level(global_temperature: xr.DataArray) -> xr.DataArray:
    """Return sea level in metres above 1991-2010, from temperature in K above 1991-2010."""
    observed = hadcrut5().temperature
    base_period_warming = observed.loc[BASE_PERIOD].mean() - observed.loc[EQUILIBRIUM_BASE].mean()
    imbalance = global_temperature + base_period_warming - EQUILIBRIUM
    integrated_rise = RISE_PER_K * imbalance.cumsum("year", skipna=False)
    return compute_anomaly(integrated_rise + RAPID_RESPONSE * global_temperature)
