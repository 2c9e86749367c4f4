"""Damage from each year's wettest quarter.

Exposed assets grow with GDP, so the loss as a fraction of it hardly depends on the SSP, as in
Takakura et al. (2021). All the numbers are our assumptions.
"""

import xarray as xr

from physics.climate.calendar import compute_anomaly, compute_base_mean
from physics.impacts.conditions import Conditions, average_by_population, build_regional_parameter

INTENSITY_PER_K = 0.03  # Extreme rainfall grows faster than the quarter's mean.
HARMLESS_FLOW_FRACTION = 0.7  # Of the base period's mean annual peak.
BASELINE_DAMAGE = build_regional_parameter(
    0.0003, CHN=0.0008, IND=0.0008, XSA=0.0012, XSE=0.001, XAF=0.0005
)
REFERENCE_INCOME, INCOME_ELASTICITY = 15_000, -0.02


def compute_loss(conditions: Conditions) -> xr.DataArray:
    flow = conditions.precipitation * (1 + INTENSITY_PER_K * conditions.warming)
    peak = flow.max("quarter", skipna=False)
    overflow = (peak / compute_base_mean(peak) - HARMLESS_FLOW_FRACTION).clip(min=0) / (
        1 - HARMLESS_FLOW_FRACTION
    )
    value = BASELINE_DAMAGE * (conditions.income / REFERENCE_INCOME) ** INCOME_ELASTICITY
    return compute_anomaly(average_by_population(overflow**1.5)) * value
