"""Lives lost where higher food prices push people below their minimum energy requirement.

Intake is log-normal across people, as in the FAO's prevalence of undernourishment.
"""

import numpy as np
import xarray as xr
from scipy.special import ndtr

from physics.impacts.conditions import Conditions
from physics.impacts.food import compute_food_market
from physics.impacts.vulnerability import compute_development_index, compute_value_of_life

# Our assumptions. A pair runs from the poorest to the richest.
ENERGY_REQUIREMENT = 1800  # kcal/day
MEAN_INTAKE = (2150, 3500)  # kcal/day
VARIATION_OF_INTAKE = (0.33, 0.18)
PRICE_ELASTICITY = 0.3  # Of the poorest; it falls to zero with development.
WORLD_PRICE_WEIGHT = 0.6  # The rest of a region's food price follows its harvest.
DEATHS_PER_UNDERNOURISHED = 0.002  # a year


def compute_loss(conditions: Conditions) -> xr.DataArray:
    market = compute_food_market(conditions)
    price = WORLD_PRICE_WEIGHT * market.price - (1 - WORLD_PRICE_WEIGHT) * market.yields

    development_index = compute_development_index(conditions.income)
    intake, variation = (
        low_income_value + (high_income_value - low_income_value) * development_index
        for low_income_value, high_income_value in (MEAN_INTAKE, VARIATION_OF_INTAKE)
    )
    log_std = np.sqrt(np.log1p(variation**2))
    shortfall = np.log(ENERGY_REQUIREMENT / intake) + log_std**2 / 2
    intake_reduction = PRICE_ELASTICITY * (1 - development_index) * price
    added_prevalence = ndtr((shortfall + intake_reduction) / log_std) - ndtr(shortfall / log_std)
    return added_prevalence * DEATHS_PER_UNDERNOURISHED * compute_value_of_life(conditions.income)
