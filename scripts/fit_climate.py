"""Fit the reference simulator's climate to the five GCMs' CMIP5 output.

Usage: python scripts/fit_climate.py VALIDATION_DATA
"""

import sys
from pathlib import Path

import cmip5
import numpy as np
import pandas as pd
import regionmask
import xarray as xr
from cmip5 import concat_along
from geography import compute_distances, load_towns
from scipy.optimize import curve_fit

from physics.climate.calendar import compute_annual_mean, compute_anomaly
from physics.climate.scaling import COEFFICIENTS_FILE, compute_forced_warming
from physics.ebm.two_layer import GCMS
from physics.regions import SREX_REGIONS

CREDIT = (
    "Fitted by Emulith to CMIP5 output, as given by Lynch et al. (2017), the IPCC AR6 Atlas "
    "(Iturbide et al. 2020), OSCAR (Gasser et al. 2017) and xclim-testdata"
)


def fit_forcing_scale(data_directory: Path) -> xr.DataArray:
    """Fit by least squares to the four RCPs' warming in 2081-2099, which is linear in the scale."""
    unit_warming = compute_forced_warming(
        xr.DataArray(np.ones(len(GCMS)), coords={"gcm": list(GCMS)})
    )
    simulated, reference = (
        compute_anomaly(warming).sel(year=slice(2081, 2099)).mean("year")
        for warming in (unit_warming, cmip5.read_global_temperature(data_directory))
    )
    return (simulated * reference).sum("rcp") / (simulated**2).sum("rcp")


def compute_area_weights() -> xr.DataArray:
    """Return each cell's fraction of each SREX region's area, land and sea, [area, lat, lon]."""
    mask = regionmask.defined_regions.srex.mask_3D(cmip5.GRID["lon"], cmip5.GRID["lat"])
    weights = mask.reset_coords(drop=True) * np.cos(np.radians(mask.lat))
    weights = weights.rename(region="area").assign_coords(area=list(SREX_REGIONS))
    return weights / weights.sum(["lat", "lon"])


def average_regions(grids: xr.DataArray) -> xr.DataArray:
    return xr.dot(grids, compute_area_weights(), dim=["lat", "lon"])


def fill_missing_seasons(values: xr.DataArray, by_ratio: bool) -> xr.DataArray:
    """Give a GCM without seasons the other GCMs' mean seasonality around its annual value."""
    annual = values.sel(season="ANN", drop=True)
    if by_ratio:
        return values.fillna(annual * (values / annual).mean("gcm"))
    return values.fillna(annual + (values - annual).mean("gcm"))


def detrend_series(series: xr.DataArray) -> xr.DataArray:
    """Return the unforced variability: the residuals of a cubic in time, from 2006 on."""
    series = series.sel(year=slice(2006, None))
    series = series.assign_coords(year=series.year - 2050)
    return series - xr.polyval(series.year, series.polyfit("year", 3).polyfit_coefficients)


def fit_variability(
    std: xr.DataArray,
    annual_std: xr.DataArray,
    autocorrelation: xr.DataArray,
    correlation: xr.DataArray,
) -> xr.Dataset:
    """Return the parameters of `draw_variability` that reproduce these annual statistics."""
    variance_if_slow, variance_if_fast = std.mean("quarter") ** 2, (std**2).mean("quarter") / 4
    slow_fraction = (
        (annual_std**2 - variance_if_fast) / (variance_if_slow - variance_if_fast)
    ).clip(0.05, 1)
    slow_variance = slow_fraction * variance_if_slow
    persistence = (
        autocorrelation * (slow_variance + (1 - slow_fraction) * variance_if_fast) / slow_variance
    ).clip(-0.9, 0.9)
    statistics = {
        "slow_share": slow_fraction,
        "persistence": persistence,
        "correlation": correlation,
    }
    return xr.Dataset({"sd": std, **statistics})


def fit_temperature(data_directory: Path) -> xr.Dataset:
    """Fit slopes in K per K to the patterns, and variability in K to the Atlas's series."""
    slope = cmip5.sample_quarters(
        average_regions(cmip5.read_patterns(data_directory, "tas").slope)
    ).mean("day")
    world = xr.ones_like(slope.isel(area=[0])).assign_coords(area=["world"])

    noise = detrend_series(cmip5.average_quarters(cmip5.read_monthly_temperature(data_directory)))
    annual, sample_dimensions = compute_annual_mean(noise), ["rcp", "year"]
    # The cubic's four coefficients reduce the variance and the lag-1 correlation by this much.
    detrending_bias = 4 / noise.sizes["year"]
    return fit_variability(
        noise.std(sample_dimensions) / np.sqrt(1 - detrending_bias),
        annual.std(sample_dimensions) / np.sqrt(1 - detrending_bias),
        xr.corr(annual, annual.shift(year=1), sample_dimensions) + detrending_bias,
        xr.corr(annual, annual.rename(area="other_area"), sample_dimensions),
    ).assign(slope=xr.concat([slope, world], "area"))


def fit_correlation_length(precipitation: pd.DataFrame) -> float:
    """Fit exp(-distance / length) to the countries' correlations, and return the length in km."""
    coordinates = load_towns().groupby("country")[["lat", "lon"]]
    compact_mask = coordinates.std().max(axis=1) < 3  # A large country is not a point.
    centres = coordinates.mean()[compact_mask].reindex(precipitation.columns).dropna()
    pairs = np.triu_indices(len(centres), 1)
    (length,), _ = curve_fit(
        lambda distance, length: np.exp(-distance / length),
        compute_distances(centres.lat.values, centres.lon.values)[pairs],
        precipitation[centres.index].corr().values[pairs],
        p0=1000,
    )
    return length


def compute_country_statistics(precipitation: pd.DataFrame) -> xr.Dataset:
    """Compute annual precipitation's statistics by SREX region, from those of its countries.

    A country's weight is its number of inhabited grid cells there. `overlap`, from 0 to 1, is the
    cosine similarity of two regions' weights, which biases their `correlation` upwards.
    """
    cells = load_towns().assign(
        lat=load_towns().lat // 2 * 2 + 1, lon=load_towns().lon // 2 * 2 + 1
    )
    cells = cells.drop_duplicates(["country", "lat", "lon"])
    srex = regionmask.defined_regions.srex
    region_numbers = srex.mask(
        xr.DataArray(cells.lon.values), xr.DataArray(cells.lat.values)
    ).values
    weights = pd.crosstab(cells.country.values, region_numbers).reindex(
        precipitation.columns, fill_value=0
    )
    weights = weights[srex.numbers] / np.linalg.norm(weights[srex.numbers], axis=0)
    series, pair = precipitation @ weights, ("area", "other_area")
    statistics = {
        "length": fit_correlation_length(precipitation),
        "lag_one": ("area", series.apply(pd.Series.autocorr).values),
        "correlation": (pair, series.corr().values),
        "overlap": (pair, (weights.T @ weights).values),
    }
    return xr.Dataset(statistics, {name: list(SREX_REGIONS) for name in pair})


def make_positive_definite(matrix: xr.DataArray) -> xr.DataArray:
    """Return a positive definite correlation matrix close to `matrix` [gcm, area, other_area]."""
    matrix = matrix.transpose("gcm", "area", "other_area")
    eigenvalues, eigenvectors = np.linalg.eigh(matrix.values)
    loadings = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0.01))[:, None]
    loadings /= np.linalg.norm(loadings, axis=-1, keepdims=True)
    return matrix.copy(data=loadings @ loadings.mT)


def compute_regional_covariance(std: xr.DataArray, length: float) -> xr.DataArray:
    """Return the covariance [season, area, other_area] of regional means.

    The correlation of two cells is exp(-distance / `length`).
    """
    region_mask = compute_area_weights().any("area").stack(cell=["lat", "lon"])
    loading = (
        (std * compute_area_weights()).stack(cell=["lat", "lon"]).isel(cell=region_mask.values)
    )
    loading = loading.transpose("season", "area", "cell")
    kernel = np.exp(-compute_distances(loading.lat.values, loading.lon.values) / length)
    coords = {"season": std.season, "area": loading.area, "other_area": loading.area.values}
    return xr.DataArray(loading.values @ kernel @ loading.values.mT, coords, list(coords))


def fit_precipitation(data_directory: Path) -> xr.Dataset:
    """Fit the mean in mm/day, and the slopes per K and the variability as fractions of it."""
    grids = cmip5.read_patterns(data_directory, "pr")
    runs = cmip5.read_country_precipitation(data_directory)
    countries = concat_along("gcm", runs, lambda gcm: compute_country_statistics(runs[gcm]))
    countries = countries.reindex(gcm=list(GCMS)).fillna(countries.mean("gcm"))
    covariance = concat_along(
        "gcm",
        GCMS,
        lambda gcm: compute_regional_covariance(
            grids.sd.loc[gcm], float(countries.length.loc[gcm])
        ),
    )
    std = np.sqrt(covariance.sel(other_area=covariance.area).drop_vars("other_area"))
    distance_correlation = (covariance / (std * std.rename(area="other_area"))).sel(
        season="ANN", drop=True
    )
    correlation = countries.correlation + countries.overlap * (
        distance_correlation - countries.correlation
    )

    mean = fill_missing_seasons(average_regions(grids["mean"]), by_ratio=True)
    slope = fill_missing_seasons(average_regions(grids.slope) / mean, by_ratio=False) * mean
    std = fill_missing_seasons(std, by_ratio=True)
    quarterly_mean = cmip5.weight_seasons_by_overlap(mean)
    return fit_variability(
        cmip5.weight_seasons_by_overlap(std) / quarterly_mean,
        (std / mean).sel(season="ANN", drop=True),
        countries.lag_one,
        make_positive_definite(correlation),
    ).assign(mean=quarterly_mean, slope=cmip5.weight_seasons_by_overlap(slope) / quarterly_mean)


def fit_coefficients(data_directory: Path) -> xr.DataTree:
    groups = {
        "/": xr.Dataset(attrs={"source": CREDIT}),
        "forcing": fit_forcing_scale(data_directory).to_dataset(name="scale"),
        "temperature": fit_temperature(data_directory),
        "precipitation": fit_precipitation(data_directory),
    }
    return xr.DataTree.from_dict(
        {
            name: group.transpose("gcm", "area", ..., missing_dims="ignore").drop_encoding()
            for name, group in groups.items()
        }
    )


if __name__ == "__main__":
    fit_coefficients(Path(sys.argv[1])).to_netcdf(COEFFICIENTS_FILE)
