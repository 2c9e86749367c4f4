"""The inputs of every sector: the population-weighted climate, and the economy."""

from dataclasses import dataclass

import xarray as xr

from physics.climate import Climate
from physics.climate.calendar import compute_base_mean
from physics.regions import AIM_REGIONS, compute_population_fractions, load_zones


@dataclass(frozen=True, eq=False)
class Conditions:
    """Annual series from 1991 on, under any scenario labels.

    Climate is [..., zone, quarter, year] over `physics.regions.load_zones`: `warming` in K above
    1991-2010, and `wetness`, precipitation as a multiple of that period's. The economy is [...,
    region, year]: `gdp` in billions and `income` per head, both in 2005 US$ at PPP.
    """

    global_temperature: xr.DataArray
    warming: xr.DataArray
    wetness: xr.DataArray
    gdp: xr.DataArray
    income: xr.DataArray

    @staticmethod
    def from_drivers(climate: Climate, economy: xr.Dataset) -> Conditions:
        def select_zones(series: xr.DataArray) -> xr.DataArray:
            return series.sel(climate_region=load_zones().climate_region).drop_vars(
                "climate_region"
            )

        return Conditions(
            global_temperature=climate.global_temperature,
            warming=select_zones(climate.temperature),
            wetness=select_zones(climate.precipitation / compute_base_mean(climate.precipitation)),
            gdp=economy.gdp,
            income=economy.gdp_per_capita,
        )

    @property
    def temperature(self) -> xr.DataArray:
        """The quarter's mean where people live, in C."""
        return self.warming + load_zones().temperature

    @property
    def precipitation(self) -> xr.DataArray:
        """The quarter's mean where people live, in mm/day."""
        return self.wetness * load_zones().precipitation


def average_by_population(by_zone: xr.DataArray) -> xr.DataArray:
    """Return the population-weighted mean of each region's zones, [..., region]."""
    return xr.dot(by_zone, compute_population_fractions(), dim="zone", optimize=True)


def build_regional_parameter(default: float, **values: float) -> xr.DataArray:
    """Return a parameter [region] that has `values` by region, and `default` elsewhere."""
    table = dict.fromkeys(AIM_REGIONS, default) | values
    return xr.DataArray(list(table.values()), coords={"region": list(table)})
