"""Crop yields, and the world food market that couples the regions."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from physics.climate.calendar import compute_anomaly
from physics.impacts.conditions import Conditions, average_by_population, build_regional_parameter
from physics.regions import load_zones

# Zhao et al. (2017): the mean of maize, wheat, rice and soybean, without CO2 or adaptation.
YIELD_LOSS_PER_K = np.mean([0.074, 0.060, 0.032, 0.031])

# Our assumptions.
OPTIMUM_TEMPERATURE = 15.0  # C
TYPICAL_TEMPERATURE = 24.0  # C, at which the published loss applies.
RESIDUAL_LOSS_FRACTION = 0.5  # After CO2 fertilization and adaptation.
RAIN_ELASTICITY = 0.25
SMOOTHING_YEARS = 10
SUPPLY_AND_DEMAND_ELASTICITY = 0.6
SELF_SUFFICIENCY = build_regional_parameter(
    1.0, USA=1.3, CAN=1.7, BRA=1.6, XOC=2.2, XLM=1.2, CIS=1.1, JPN=0.5, XME=0.5, XNF=0.6, XAF=0.9
)


@dataclass(frozen=True, eq=False)
class FoodMarket:
    """`spending` and `output` as fractions of GDP; `yields` and world `price` as log changes."""

    spending: xr.DataArray
    output: xr.DataArray
    yields: xr.DataArray
    price: xr.DataArray


def compute_food_market(conditions: Conditions) -> FoodMarket:
    """Return the market at the world price that clears the change in global production."""
    # Engel's law, with our numbers: 30% of GDP at US$1,000 a head, and 2% at US$37,000.
    spending = (0.3 * (conditions.income / 1000) ** -0.75).clip(max=0.5)
    demand = spending * conditions.gdp
    market_share = demand * SELF_SUFFICIENCY / xr.dot(demand, SELF_SUFFICIENCY, dim="region")
    output = market_share * demand.sum("region", skipna=False) / conditions.gdp
    yields = compute_crop_yields(conditions)
    price = -xr.dot(market_share, yields, dim="region") / SUPPLY_AND_DEMAND_ELASTICITY
    return FoodMarket(spending, output, yields, price)


def compute_crop_yields(conditions: Conditions) -> xr.DataArray:
    """Return the trailing mean of the log change in yields since 1991-2010, [..., region, year]."""
    # Crops grow in the quarters that are warm and wet.
    growth_potential = (load_zones().temperature - 5).clip(0, 15) * load_zones().precipitation.clip(
        0.5, 3
    )
    season_weights = growth_potential / growth_potential.sum("quarter")
    temperature = xr.dot(conditions.temperature, season_weights, dim="quarter")
    wetness = xr.dot(conditions.wetness, season_weights, dim="quarter")

    curvature = YIELD_LOSS_PER_K / (2 * (TYPICAL_TEMPERATURE - OPTIMUM_TEMPERATURE))
    heat_loss = RESIDUAL_LOSS_FRACTION * curvature * (temperature - OPTIMUM_TEMPERATURE) ** 2
    yields = compute_anomaly(average_by_population(RAIN_ELASTICITY * np.log(wetness) - heat_loss))
    return yields.rolling(year=SMOOTHING_YEARS, min_periods=1).mean()
