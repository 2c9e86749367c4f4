"""More air conditioning, less the heating that is saved.

Ownership and electricity use follow McNeil and Letschert, as in Isaac and van Vuuren (2009).
"""

import numpy as np
import xarray as xr

from physics.climate.calendar import DAYS, compute_anomaly
from physics.impacts.conditions import Conditions, average_by_population
from physics.impacts.vulnerability import compute_cooling_access, compute_development_index
from physics.impacts.weather import compute_mean_excess, compute_zone_std

BASE_TEMPERATURE = 18.0  # C

# Our assumptions.
UNITS_PER_PERSON = 0.6  # A household of three, and nearly as much again at work and in shops.
ELECTRICITY_PRICE = 0.10  # US$/kWh
EQUIPMENT_COST = 200  # US$ a year for each unit
HEATING_COST = 0.10  # US$ per person and degree day, for the richest


def compute_loss(conditions: Conditions) -> xr.DataArray:
    above_base = conditions.temperature - BASE_TEMPERATURE
    cooling_days = xr.dot(compute_mean_excess(above_base, compute_zone_std()), DAYS, dim="quarter")
    heating_days = cooling_days - xr.dot(above_base, DAYS, dim="quarter")
    saturation = 1 - 0.949 * np.exp(-0.00187 * cooling_days)

    income = conditions.income
    kwh_per_degree_day = (0.865 * np.log(income) - 5.825).clip(min=0)
    electricity_cost = (
        compute_anomaly(average_by_population(saturation * cooling_days))
        * kwh_per_degree_day
        * ELECTRICITY_PRICE
    )
    equipment_cost = compute_anomaly(average_by_population(saturation)) * EQUIPMENT_COST
    cooling_cost = (
        (electricity_cost + equipment_cost) * UNITS_PER_PERSON * compute_cooling_access(income)
    )
    heating_cost = (
        compute_anomaly(average_by_population(heating_days))
        * HEATING_COST
        * compute_development_index(income)
    )
    return (cooling_cost + heating_cost) / income
