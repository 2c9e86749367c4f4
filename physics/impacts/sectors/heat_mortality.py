"""Deaths of people aged 65 and over on days above their optimum temperature.

After Honda et al. (2014): the optimum is local and constant. Their risk curve is a spline;
this one has a log relative risk that is quadratic in the excess.
"""

import numpy as np
import xarray as xr
from scipy.optimize import brentq
from scipy.special import ndtr

from physics.climate.calendar import compute_annual_mean, compute_anomaly
from physics.impacts.conditions import Conditions, average_by_population
from physics.impacts.vulnerability import (
    compute_cooling_access,
    compute_development_index,
    compute_value_of_life,
)
from physics.impacts.weather import compute_local_std
from physics.regions import load_zones

# Our assumptions.
OPTIMUM_QUANTILE = 0.84  # Of the days of 1991-2010.
CURVATURE = 0.004  # per K squared: about 10% more deaths on a day 5 K above the optimum
DEATH_RATE = (0.004, 0.010)  # At 65 and over, per head of all ages: the poorest, the richest.
PROTECTION_BY_COOLING = 0.3


def compute_loss(conditions: Conditions) -> xr.DataArray:
    attributable = compute_attributable_fraction(
        conditions.temperature - compute_optimum_temperature(), compute_local_std()
    )
    low_income_rate, high_income_rate = DEATH_RATE
    death_rate = low_income_rate + (high_income_rate - low_income_rate) * compute_development_index(
        conditions.income
    )
    exposed_fraction = 1 - PROTECTION_BY_COOLING * compute_cooling_access(conditions.income)
    exposed_value = death_rate * exposed_fraction * compute_value_of_life(conditions.income)
    return compute_anomaly(average_by_population(compute_annual_mean(attributable))) * exposed_value


def compute_attributable_fraction(above_optimum: xr.DataArray, std: xr.DataArray) -> xr.DataArray:
    """Return the mean of 1 - 1 / (relative risk) over normally distributed days."""
    z_score, std_factor = above_optimum / std, (1 + 2 * CURVATURE * std**2) ** 0.5
    inverse_risk = np.exp(-CURVATURE * (above_optimum / std_factor) ** 2) / std_factor
    return ndtr(z_score) - inverse_risk * ndtr(z_score / std_factor)


def compute_optimum_temperature() -> xr.DataArray:
    """Return it in C, [zone]. Daily means replace maxima, since a fixed offset cancels."""

    def find_quantile(means: np.ndarray, stds: np.ndarray) -> float:
        return brentq(lambda t: ndtr((t - means) / stds).mean() - OPTIMUM_QUANTILE, -50, 60)

    climate = load_zones().temperature, compute_local_std()
    return xr.apply_ufunc(
        find_quantile, *climate, input_core_dims=[["quarter"]] * 2, vectorize=True
    )
