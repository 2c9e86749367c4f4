"""Generation in proportion to runoff.

As in Takakura et al. (2021), the potential is averaged over blocks of 20 years and interpolated,
so that a year's loss depends on the decades before and after it.
"""

import numpy as np
import xarray as xr

from physics.climate.calendar import compute_annual_mean, compute_anomaly, compute_base_mean
from physics.impacts.conditions import Conditions, average_by_population, build_regional_parameter

BLOCK_YEARS = 20

# Our assumptions.
RAIN_ELASTICITY = 1.8  # Of runoff.
EVAPORATION_PER_K = 0.02
# Generation as a fraction of GDP at `REFERENCE_INCOME`. It grows more slowly than GDP.
GENERATION_VALUE = build_regional_parameter(
    0.002, BRA=0.012, CAN=0.015, XER=0.012, XLM=0.005, CHN=0.004, XME=0.0004
)
REFERENCE_INCOME, INCOME_ELASTICITY = 15_000, -0.5


def compute_loss(conditions: Conditions) -> xr.DataArray:
    precipitation = compute_annual_mean(conditions.precipitation)
    evaporation = np.exp(-EVAPORATION_PER_K * compute_annual_mean(conditions.warming))
    runoff = average_by_population(
        (precipitation / compute_base_mean(precipitation)) ** RAIN_ELASTICITY * evaporation
    )
    value = GENERATION_VALUE * (conditions.income / REFERENCE_INCOME) ** INCOME_ELASTICITY
    return -interpolate_block_means(compute_anomaly(runoff)) * value


def interpolate_block_means(series: xr.DataArray) -> xr.DataArray:
    """Interpolate linearly between the blocks' means, holding the first and last constant."""
    years = series.year.values
    block_indices = np.arange(len(years)) // BLOCK_YEARS
    mean_weights = [
        (block_indices == number) / np.sum(block_indices == number)
        for number in np.unique(block_indices)
    ]
    midpoints = np.dot(mean_weights, years)
    basis_functions = [
        np.interp(years, midpoints, unit_vector) for unit_vector in np.eye(len(mean_weights))
    ]
    weights = xr.DataArray(
        np.transpose(basis_functions) @ mean_weights, {"year": years, "other_year": years}
    )
    return xr.dot(series.rename(year="other_year"), weights, dim="other_year", optimize=True)
