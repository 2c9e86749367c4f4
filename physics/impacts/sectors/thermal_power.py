"""Capacity that plants lose when their cooling water is warm or scarce.

The mechanism is that of van Vliet et al. (2016). All the numbers are our assumptions.
"""

import xarray as xr

from physics.climate.calendar import compute_annual_mean, compute_anomaly
from physics.impacts.conditions import Conditions, average_by_population, build_regional_parameter
from physics.impacts.weather import compute_mean_excess, compute_zone_std

DERATING_THRESHOLD = 15.0  # C, daily mean air temperature
DERATING_PER_K = 0.015
LOSS_PER_RAIN_DEFICIT = 0.6  # Plants gain nothing from more water than usual.
# Thermal generation as a fraction of GDP at `REFERENCE_INCOME`.
GENERATION_VALUE = build_regional_parameter(
    0.012, BRA=0.003, CAN=0.005, XER=0.007, CIS=0.02, CHN=0.018, XME=0.016
)
REFERENCE_INCOME, INCOME_ELASTICITY = 15_000, -0.3


def compute_loss(conditions: Conditions) -> xr.DataArray:
    heat_loss = DERATING_PER_K * compute_mean_excess(
        conditions.temperature - DERATING_THRESHOLD, compute_zone_std()
    )
    drought_loss = LOSS_PER_RAIN_DEFICIT * (1 - conditions.wetness).clip(min=0)
    usable_fraction = (1 - heat_loss) * (1 - drought_loss)
    value = GENERATION_VALUE * (conditions.income / REFERENCE_INCOME) ** INCOME_ELASTICITY
    return -compute_anomaly(average_by_population(compute_annual_mean(usable_fraction))) * value
