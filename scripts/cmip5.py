"""Readers of the GCMs' output in the validation data directory, for the fitting scripts."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from physics.climate.calendar import DAYS
from physics.ebm.two_layer import GCMS
from physics.regions import SREX_REGIONS

SEASONS = xr.DataArray(range(4), coords={"season": ["DJF", "MAM", "JJA", "SON"]})
DAYS_PER_MONTH = float(DAYS.sum()) / 12
# All patterns are interpolated to this grid, which is as coarse as the GCMs' own.
GRID = {"lat": np.arange(-89.0, 90, 2), "lon": np.arange(1.0, 360, 2)}

# The AR6 regions (Iturbide et al. 2020) that are closest to each SREX region, where the names
# differ. The pairing is model-labelled, from the two maps.
AR6_REGIONS = {name: [name] for name in SREX_REGIONS} | {
    "ALA": ["NWN"],
    "CGI": ["NEN", "GIC"],
    "CAM": ["NCA", "SCA"],
    "AMZ": ["NSA", "SAM"],
    "NEB": ["NES"],
    "WSA": ["NWS", "SWS"],
    "SSA": ["SES"],
    "CEU": ["WCE"],
    "WAF": ["WAF", "CAF"],
    "EAF": ["NEAF", "SEAF"],
    "SAF": ["WSAF", "ESAF"],
    "NAS": ["RAR", "WSB", "ESB", "RFE"],
    "WAS": ["ARP", "WCA"],
    "CAS": ["WCA"],
    "TIB": ["TIB", "ECA"],
    "NAU": ["NAU", "CAU"],
    "SAU": ["SAU", "NZ"],
    "world": ["world"],
}


def concat_along[T: (xr.DataArray, xr.Dataset)](
    dimension: str, labels: Iterable[str], build: Callable[[str], T]
) -> T:
    """Concatenate `build(label)` for each label along the new `dimension`."""
    return xr.concat(
        [build(label).expand_dims({dimension: [label]}) for label in labels], dimension
    )


@cache
def read_global_temperature(data_directory: Path) -> xr.DataArray:
    """Return the first run of each GCM in K, [gcm, rcp, year], 1850-2099."""
    with xr.open_dataset(
        data_directory / "cmip5_global_mean" / "cmip5_tas_global_mon.nc"
    ) as dataset:
        runs = dataset.tas.sel(model=list(GCMS), run="run1", drop=True).astype(float)
    runs = runs.assign_coords(time=runs.time.dt.year).rename(model="gcm", scen="rcp", time="year")
    history = runs.sel(rcp="historical", drop=True)
    future = runs.drop_sel(rcp="historical")
    return future.where(future.year > 2005, history).transpose("gcm", "rcp", "year")


@cache
def read_monthly_temperature(data_directory: Path) -> xr.DataArray:
    """Read the IPCC Atlas in C, [gcm, rcp, area, year, month], for SREX regions and the world."""

    def read_run(gcm: str, rcp: str) -> xr.DataArray:
        paths = [f"CMIP5_{gcm}_r1i1p1_{part}.csv.gz" for part in ("historical", rcp)]
        table = pd.concat(
            pd.read_csv(
                data_directory / "cmip5_atlas_monthly_tas" / path, comment="#", index_col="date"
            )
            for path in paths
        )
        months = pd.period_range("1991-01", "2099-12", freq="M").astype(str)
        table = table.reindex(months).interpolate()  # HadGEM2-ES lacks December 2005.
        values = [table[names].mean(axis=1) for names in AR6_REGIONS.values()]
        coords = {"area": list(AR6_REGIONS), "year": range(1991, 2100), "month": range(1, 13)}
        return xr.DataArray(np.reshape(values, (len(values), -1, 12)), coords=coords)

    rcps = ["rcp26", "rcp45", "rcp85"]
    return concat_along("gcm", GCMS, lambda gcm: concat_along("rcp", rcps, partial(read_run, gcm)))


def average_quarters(monthly: xr.DataArray) -> xr.DataArray:
    """Average `monthly` over each quarter."""
    return monthly.groupby(((monthly.month + 2) // 3).rename("quarter")).mean()


def read_country_precipitation(data_directory: Path) -> dict[str, pd.DataFrame]:
    """Read OSCAR's annual control-run precipitation by country. It lacks MIROC-ESM-CHEM."""
    directory = data_directory / "cmip5_oscar_annual_tas_pr"
    codes = [
        line[:3] for line in (directory / "#DATA.Regions_GTAP.csv").read_text().splitlines()[1:]
    ]
    countries = [code for code in codes if not code.startswith("X") and code != "HKG"]
    paths = {gcm: directory / f"#DATA.ClimReg_{gcm}.251yr_114reg1.ctrl_pr.csv.gz" for gcm in GCMS}
    return {
        gcm: pd.read_csv(path, names=codes)[countries]
        for gcm, path in paths.items()
        if path.exists()
    }


@cache
def read_patterns(data_directory: Path, variable: str) -> xr.Dataset:
    """Read Lynch et al. (2017) for `tas` (C) or `pr` (mm/day), [gcm, season, lat, lon].

    `slope` is per K of global warming, `mean` is for 1991-2010, and `sd` is the residuals' standard
    deviation. The last season is "ANN". HadGEM2-ES's seasonal precipitation is NaN.
    """
    seasons = [*SEASONS.season.values, "ANN"]

    def read_gcm(gcm: str) -> xr.Dataset:
        grids = concat_along(
            "season", seasons, lambda season: _read_pattern(data_directory, variable, season, gcm)
        )
        grids = grids / (DAYS_PER_MONTH if variable == "pr" else 1)
        # Normalise the global mean slope to 1 K per K. The published ones average 0.93-0.98.
        annual = _read_pattern(data_directory, "tas", "ANN", gcm).pattern
        global_slope = annual.weighted(np.cos(np.radians(annual.lat))).mean()
        slope, error = grids.pattern / global_slope, grids.error / global_slope

        temperature = read_global_temperature(data_directory).sel(gcm=gcm, rcp="rcp85", drop=True)
        base_warming = (
            temperature.sel(year=slice(1991, 2010)).mean()
            - temperature.sel(year=slice(1961, 1990)).mean()
        )
        fit_temperature = temperature.sel(year=slice(2006, None))
        # A slope's standard error is the residuals' std over its input's root sum of squares.
        std = error * np.sqrt(((fit_temperature - fit_temperature.mean()) ** 2).sum())
        return xr.Dataset(
            {"slope": slope, "mean": grids.climatology + slope * base_warming, "sd": std}
        )

    return concat_along("gcm", GCMS, read_gcm)


def _read_pattern(data_directory: Path, variable: str, season: str, gcm: str) -> xr.Dataset:
    path = data_directory / "cmip5_patterns" / f"PATTERN_{variable}_{season}_{gcm}_rcp85.nc"
    if not path.exists():
        return _read_pattern(data_directory, variable, "ANN", gcm) * np.nan
    grids = xr.load_dataset(path)[["pattern", "climatology", "error"]].astype(float)
    grids = grids.where(grids < 1e10, 0)  # A fill value marks where it never rains.
    return grids.interp(GRID, kwargs={"fill_value": "extrapolate"})


def interpolate_seasonal_cycle(seasonal: xr.DataArray, months: xr.DataArray) -> xr.DataArray:
    """Evaluate the smoothest cycle with the `seasonal` means at `months` (mid-January is 1).

    Four means fix a constant, the annual harmonic, and the half-yearly harmonic's cosine. A mean
    over three months damps harmonic k by sinc(k/4), which is undone here.
    """
    angle = 2 * np.pi * (months - 1 - 3 * SEASONS) / 12
    annual = 2 * np.cos(angle) / np.sinc(1 / 4)
    half_yearly = np.cos(2 * angle) / np.sinc(2 / 4)
    return xr.dot(seasonal, (1 + annual + half_yearly) / 4, dim="season")


def sample_quarters(seasonal: xr.DataArray) -> xr.DataArray:
    """Sample the seasonal cycle at 15 even steps, `day`, through each `quarter`."""
    day = xr.DataArray((np.arange(15) + 0.5) / 5, dims="day")
    return interpolate_seasonal_cycle(seasonal, 3 * DAYS.quarter - 2.5 + day)


def weight_seasons_by_overlap(seasonal: xr.DataArray) -> xr.DataArray:
    """Return quarters as two months of one season and one of the next, which preserves the sign."""
    season_offset = (SEASONS - DAYS.quarter + 1) % 4
    return xr.dot(seasonal, (2 * (season_offset == 0) + (season_offset == 1)) / 3, dim="season")
