"""Derive which SREX regions each AIM region's people live in, and their climate there.

Usage: python scripts/fit_zones.py VALIDATION_DATA
"""

import sys
from pathlib import Path

import cmip5
import numpy as np
import pandas as pd
import regionmask
import shapely
import xarray as xr
from geography import load_towns, lookup_country_codes, read_aim_regions

from physics.regions import ZONES_FILE

MIN_POPULATION_FRACTION = 0.03


def find_nearest_srex_region(towns: pd.DataFrame) -> np.ndarray:
    """Return the SREX region that contains each town, or else the nearest one."""
    srex = regionmask.defined_regions.srex
    points = shapely.points(towns.lon, towns.lat)
    distance = [shapely.distance(polygon, points) for polygon in srex.polygons]
    return np.array(srex.abbrevs)[np.argmin(distance, axis=0)]


def read_observed_temperature(data_directory: Path) -> pd.Series:
    """Read each country's population-weighted mean temperature in 1980-2010, in C."""
    path = data_directory / "regions" / "popweightcountry_1980_2010_obsbaseline.csv"
    table = pd.read_csv(path, names=["number", "name", "temperature"], encoding="latin-1")
    return pd.Series(table.temperature.values, lookup_country_codes(table.name))


def compute_local_climate(data_directory: Path, towns: pd.DataFrame) -> xr.Dataset:
    """Return the five GCMs' mean climate [town, quarter], with each country's bias removed."""
    town_coordinates = xr.Dataset({"lat": ("town", towns.lat), "lon": ("town", towns.lon % 360)})
    tas, pr = (
        cmip5.read_patterns(data_directory, variable)
        .mean("gcm")
        .sel(town_coordinates, method="nearest")
        for variable in ("tas", "pr")
    )
    global_mean = cmip5.read_global_temperature(data_directory).mean(["gcm", "rcp"])
    base_period_offset = (
        global_mean.sel(year=slice(1980, 2010)).mean()
        - global_mean.sel(year=slice(1991, 2010)).mean()
    )
    modelled = (tas["mean"] + tas.slope * base_period_offset).sel(season="ANN").values
    weight = towns.population / towns.groupby("country").population.transform("sum")
    country_mean = (weight * modelled).groupby(towns.country).transform("sum")
    bias = (country_mean - towns.country.map(read_observed_temperature(data_directory))).fillna(0)

    days = cmip5.sample_quarters(tas["mean"])
    climate = {
        "temperature": days.mean("day") - xr.DataArray(bias.values, dims="town"),
        "precipitation": cmip5.weight_seasons_by_overlap(pr["mean"]),
        "seasonal_spread": days.std("day"),
    }
    return xr.Dataset(climate).reset_coords(drop=True)


def fit_zones(data_directory: Path) -> pd.DataFrame:
    towns = (
        load_towns()
        .assign(region=load_towns().country.map(read_aim_regions(data_directory)))
        .dropna()
    )
    towns = towns.assign(climate_region=find_nearest_srex_region(towns)).reset_index(drop=True)
    climate = compute_local_climate(data_directory, towns)

    by_zone = towns.groupby(["region", "climate_region"])
    population = by_zone.population.sum()
    population = population[
        population / population.groupby("region").transform("sum") >= MIN_POPULATION_FRACTION
    ]
    fractions = population / population.groupby("region").transform("sum")

    tables = {}
    for zone, fraction in fractions.items():
        zone_towns = by_zone.get_group(zone)
        weights = xr.DataArray(zone_towns.population.values, dims="town")
        weighted_climate = climate.isel(town=zone_towns.index.values).weighted(weights)
        summary = weighted_climate.mean("town").assign(
            spatial_spread=weighted_climate.std("town").temperature, share=fraction
        )
        tables[zone] = summary.to_dataframe()
    return pd.concat(tables, names=fractions.index.names)


if __name__ == "__main__":
    fit_zones(Path(sys.argv[1])).to_csv(ZONES_FILE, float_format="%.6g")
