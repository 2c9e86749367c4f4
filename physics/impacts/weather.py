"""Daily weather: thresholds integrated, in closed form, over a normal distribution of days."""

import numpy as np
import xarray as xr
from scipy.special import ndtr

from physics.regions import load_zones

# Our assumption: daily means have a std of 1.5 K in the tropics, and up to 5.5 K in cold winters.
MIN_DAILY_STD, MAX_DAILY_STD = 1.5, 5.5
MIN_STD_TEMPERATURE = 27.0  # C
STD_PER_K_COLDER = 0.15


def compute_local_std() -> xr.DataArray:
    """Return the std of daily mean temperature at one location, in K, [zone, quarter]."""
    weather_std = MIN_DAILY_STD + STD_PER_K_COLDER * (
        MIN_STD_TEMPERATURE - load_zones().temperature
    )
    return (
        weather_std.clip(MIN_DAILY_STD, MAX_DAILY_STD) ** 2 + load_zones().seasonal_spread ** 2
    ) ** 0.5


def compute_zone_std() -> xr.DataArray:
    """Return that std over a zone's entire population, as needed for a fixed threshold."""
    return (compute_local_std() ** 2 + load_zones().spatial_spread ** 2) ** 0.5


def compute_mean_excess(mean: xr.DataArray, std: xr.DataArray) -> xr.DataArray:
    """Return the expectation of max(X, 0), for a normal X with this mean and standard deviation."""
    z_score = mean / std
    return mean * ndtr(z_score) + np.exp(-0.5 * z_score**2) * (std / np.sqrt(2 * np.pi))
