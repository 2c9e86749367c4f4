"""The five SSPs' population and GDP, annual, for AIM's 17 regions."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from physics.climate.calendar import YEARS
from physics.datasets import ssp_socioeconomics
from physics.regions import AIM_REGIONS

EUROPE_FILE = Path(__file__).parent / "data" / "europe_split.csv"
UNITS = {"population": "million", "gdp": "billion US$2005/yr", "gdp_per_capita": "US$2005/yr"}

# IMAGE divides Europe into west and centre, so both AIM regions start from their sum.
IMAGE_REGIONS = {name: [name] for name in AIM_REGIONS} | {
    "XE25": ["WEU", "CEU"],
    "XER": ["WEU", "CEU"],
    "XOC": ["OCE"],
    "IND": ["INDIA"],
    "JPN": ["JAP"],
    "XSE": ["KOR", "SEAS", "INDO"],
    "XSA": ["RSAS"],
    "XLM": ["MEX", "RCAM", "RSAM"],
    "CIS": ["RUS", "UKR", "STAN"],
    "XME": ["ME"],
    "XNF": ["NAF"],
    "XAF": ["WAF", "EAF", "SAF", "RSAF"],
}


def build_socioeconomic_drivers(population: xr.DataArray, gdp: xr.DataArray) -> xr.Dataset:
    """Return `population` (million), `gdp` (billion 2005 US$, PPP) and `gdp_per_capita`."""
    values = {"population": population, "gdp": gdp, "gdp_per_capita": 1000 * gdp / population}
    return xr.Dataset({name: values[name].assign_attrs(units=UNITS[name]) for name in UNITS})


def ssp_pathways() -> xr.Dataset:
    """Interpolate IMAGE's SSP baselines to AIM's regions and to each year of 1991-2100.

    Returns:
        `population` (million), `gdp` (billion 2005 US$ a year, at PPP) and `gdp_per_capita` (2005
        US$ a year), each [ssp, region, year].
    """
    population, gdp = (
        interpolate_years(_load_decadal_values(name), YEARS) for name in ("population", "gdp")
    )
    return build_socioeconomic_drivers(_unify_history(population), _unify_history(gdp))


def interpolate_years(series: xr.DataArray, years: np.ndarray) -> xr.DataArray:
    """Interpolate `series` geometrically. Earlier `years` continue the first growth rate."""
    known_years = series.year.values
    previous_indices = np.clip(
        np.searchsorted(known_years, years, side="right") - 1, 0, len(known_years) - 2
    )
    start, end = (
        series.isel(year=indices).assign_coords(year=years)
        for indices in (previous_indices, previous_indices + 1)
    )
    fraction = (start.year - known_years[previous_indices]) / np.diff(known_years)[previous_indices]
    return start * (end / start) ** fraction


def _unify_history(series: xr.DataArray) -> xr.DataArray:
    """Replace the years before 2010, when the SSPs diverge, with their geometric mean."""
    return series.where(series.year >= 2010, series.prod("ssp") ** (1 / series.sizes["ssp"]))


def _load_decadal_values(variable: str) -> xr.DataArray:
    image = ssp_socioeconomics()[variable].unstack("region")
    aim = pd.DataFrame(
        {name: image[image_names].sum(axis=1) for name, image_names in IMAGE_REGIONS.items()}
    )
    ssps, years = (aim.index.get_level_values(name) for name in ("ssp", "year"))

    # The fraction of Europe outside the EU is linear in time, from `scripts/fit_europe_split.py`.
    trend = pd.read_csv(EUROPE_FILE, index_col=["variable", "ssp"]).loc[variable].loc[ssps]
    non_eu_fraction = trend.share_2010.values + trend.change_per_year.values * (years.values - 2010)
    aim["XER"] *= non_eu_fraction
    aim["XE25"] *= 1 - non_eu_fraction

    coords = {"ssp": list(ssps.unique()), "year": list(years.unique()), "region": list(aim)}
    values = aim.values.reshape([len(labels) for labels in coords.values()])
    return xr.DataArray(values, coords).transpose(..., "year")
