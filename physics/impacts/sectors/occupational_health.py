"""Wages for the breaks that workers need in the heat, after Takakura et al. (2017).

Work capacity falls linearly between ISO 7243's limits of wet-bulb globe temperature (WBGT) for the
work and for rest. Relative humidity is fixed for each zone and quarter, and independent of warming.
"""

import numpy as np
import xarray as xr

from physics.climate.calendar import compute_annual_mean, compute_anomaly
from physics.impacts.conditions import Conditions, average_by_population
from physics.impacts.vulnerability import compute_cooling_access, compute_development_index
from physics.impacts.weather import compute_mean_excess, compute_zone_std
from physics.regions import load_zones

# Metabolic rates in W (ISO 7243): services, manufacturing, and farming and construction.
REST_RATE, LIGHT_RATE, MODERATE_RATE, HEAVY_RATE = 117, 200, 300, 400

# Our assumptions.
HUMIDITY = (0.25, 0.50)  # Without rain, and in the wettest climates.
HUMIDITY_RAIN_SCALE = 3.0  # mm/day
INDOOR_WBGT_OFFSET = 3.0  # K less WBGT indoors than the formula gives, which is for sunshine.
LABOUR_SHARE = 0.55
OUTDOOR_FRACTION = (0.35, 0.20)  # Of wages: the poorest, the richest.
FACTORY_FRACTION = 0.25  # Of indoor wages.


def compute_loss(conditions: Conditions) -> xr.DataArray:
    light, moderate, heavy = (
        compute_anomaly(
            average_by_population(
                compute_annual_mean(compute_lost_time(conditions.temperature, rate, wbgt_offset))
            )
        )
        for rate, wbgt_offset in (
            (LIGHT_RATE, INDOOR_WBGT_OFFSET),
            (MODERATE_RATE, INDOOR_WBGT_OFFSET),
            (HEAVY_RATE, 0.0),
        )
    )
    low_income_fraction, high_income_fraction = OUTDOOR_FRACTION
    outdoors = low_income_fraction + (
        high_income_fraction - low_income_fraction
    ) * compute_development_index(conditions.income)
    uncooled = (1 - outdoors) * (1 - compute_cooling_access(conditions.income))
    indoors = FACTORY_FRACTION * moderate + (1 - FACTORY_FRACTION) * light
    return LABOUR_SHARE * (outdoors * heavy + uncooled * indoors)


def compute_lost_time(
    temperature: xr.DataArray, metabolic_rate: float, wbgt_offset: float
) -> xr.DataArray:
    """Return the fraction of working time spent resting, where WBGT is `wbgt_offset` lower."""
    start, stop = (
        invert_wbgt(34.9 - rate / 46 + wbgt_offset) for rate in (metabolic_rate, REST_RATE)
    )
    std = compute_zone_std()
    ramp = compute_mean_excess(temperature - start, std) - compute_mean_excess(
        temperature - stop, std
    )
    return ramp / (stop - start)


def invert_wbgt(wbgt_limit: float) -> xr.DataArray:
    """Return the air temperature in C, [zone, quarter], at which WBGT is `wbgt_limit`."""
    dry, wet = HUMIDITY
    humidity = wet - (wet - dry) * np.exp(-load_zones().precipitation / HUMIDITY_RAIN_SCALE)
    air_temperatures = np.linspace(0, 60, 241)
    return xr.apply_ufunc(
        lambda h: np.interp(wbgt_limit, compute_wbgt(air_temperatures, h), air_temperatures),
        humidity,
        vectorize=True,
    )


def compute_wbgt(temperature: np.ndarray, humidity: float) -> np.ndarray:
    """Return the Australian Bureau of Meteorology's approximation in C. `humidity` is 0 to 1."""
    vapour_pressure = 6.105 * humidity * np.exp(17.27 * temperature / (237.7 + temperature))  # hPa
    return 0.567 * temperature + 0.393 * vapour_pressure + 3.94
