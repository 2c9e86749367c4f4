"""Print the figures of docs/reference-simulator.md: the simulator against the real data.

Usage: python scripts/validate_simulator.py VALIDATION_DATA
"""

import sys
from pathlib import Path

import cmip5
import numpy as np
import xarray as xr
from cmip5 import concat_along
from fit_climate import detrend_series
from geography import read_regional_ssp

from physics.climate import simulate_climate
from physics.climate.calendar import compute_annual_mean, compute_anomaly
from physics.climate.scaling import compute_forced_warming, load_coefficients
from physics.impacts import simulate
from physics.impacts.calibration import compute_published_total, fit_world_curve
from physics.regions import climate_regions
from physics.socioeconomics import ssp_pathways

LATE_PERIOD = slice(2081, 2099)


def print_table(title: str, table: xr.DataArray) -> None:
    print(f"\n{title}\n{table.to_pandas().round(2).to_string()}")


def print_quantiles(title: str, values: xr.DataArray) -> None:
    print(f"{title}: 5%, median, 95% = {np.nanquantile(values, [0.05, 0.5, 0.95]).round(2)}")


def compute_rms(values: xr.DataArray, *dims: str) -> xr.DataArray:
    return (values**2).mean(dims or None) ** 0.5


def compute_late_anomaly(series: xr.DataArray) -> xr.DataArray:
    return compute_anomaly(series).sel(year=LATE_PERIOD).mean("year")


def compare_warming(data_directory: Path) -> None:
    scale, climate = load_coefficients()["forcing"].dataset.scale, simulate_climate()
    reference = compute_late_anomaly(cmip5.read_global_temperature(data_directory))
    print_table("Forcing scale", scale)
    print_table("Real warming", reference)
    print_table(
        "Forced minus real", compute_late_anomaly(compute_forced_warming(scale)) - reference
    )
    print_table("Seed 0 minus real", compute_late_anomaly(climate.global_temperature) - reference)

    reference = compute_late_anomaly(
        cmip5.average_quarters(cmip5.read_monthly_temperature(data_directory))
    )
    error = compute_late_anomaly(climate.temperature).rename(climate_region="area") - reference
    print_table(
        "RMS error of annual regional warming",
        compute_rms(compute_annual_mean(error), "gcm", "area"),
    )
    print_table(
        "RMS error of quarterly regional warming", compute_rms(error, "gcm", "area", "quarter")
    )
    print_table(
        "RMS real regional warming", compute_rms(compute_annual_mean(reference), "gcm", "area")
    )
    print_table("RMS error by region", compute_rms(compute_annual_mean(error), "gcm", "rcp"))


def compare_quarters(data_directory: Path) -> None:
    months = cmip5.read_monthly_temperature(data_directory).mean(["rcp", "year"])
    seasons = months.groupby((months.month % 12 // 3).rename("season")).mean()
    seasons = seasons.assign_coords(season=cmip5.SEASONS.season)
    for name, derived in {
        "cycle": cmip5.sample_quarters(seasons).mean("day"),
        "overlap": cmip5.weight_seasons_by_overlap(seasons),
    }.items():
        error = compute_rms(derived - cmip5.average_quarters(months))
        print(f"RMS error of quarters by {name}: {error:.2f} K")


def compare_variability(data_directory: Path) -> None:
    climate, sample_dimensions = simulate_climate(), ["rcp", "year"]
    reference = detrend_series(
        cmip5.average_quarters(cmip5.read_monthly_temperature(data_directory))
    ).drop_sel(area="world")
    simulated = detrend_series(climate.temperature).rename(climate_region="area")
    print_quantiles(
        "Quarterly std, simulated over real",
        simulated.std(sample_dimensions) / reference.std(sample_dimensions),
    )
    simulated, reference = compute_annual_mean(simulated), compute_annual_mean(reference)
    print_quantiles(
        "Annual std, simulated over real",
        simulated.std(sample_dimensions) / reference.std(sample_dimensions),
    )
    correlations = []
    for name, noise in {"simulated": simulated, "real": reference}.items():
        print_quantiles(
            f"Lag-1 correlation, {name}", xr.corr(noise, noise.shift(year=1), sample_dimensions)
        )
        correlations.append(xr.corr(noise, noise.rename(area="other"), sample_dimensions))
        correlations[-1] = correlations[-1].where(correlations[-1].area != correlations[-1].other)
        print_quantiles(f"Correlation between regions, {name}", correlations[-1])
    print(f"RMS error of those correlations: {compute_rms(correlations[0] - correlations[1]):.2f}")
    world = {
        "simulated": climate.global_temperature,
        "real": cmip5.read_global_temperature(data_directory),
    }
    print_table(
        "Global std",
        concat_along(
            "source", world, lambda name: detrend_series(world[name]).std(sample_dimensions)
        ),
    )

    precipitation = compute_annual_mean(climate.precipitation)
    noise = detrend_series(precipitation)
    print_quantiles(
        "Precipitation's annual std, %",
        100 * noise.std(sample_dimensions) / precipitation.mean(sample_dimensions),
    )
    print_quantiles("Its lag-1 correlation", xr.corr(noise, noise.shift(year=1), sample_dimensions))
    correlation = xr.corr(noise, noise.rename(climate_region="other"), sample_dimensions)
    print_quantiles("Its correlation between regions", correlation.where(correlation < 0.999))


def compare_precipitation(data_directory: Path) -> None:
    """Compare SREX regions with the large countries that lie mostly within them."""
    precipitation = compute_annual_mean(simulate_climate().precipitation)
    countries = {"SAS": "IND", "EAS": "CHN", "SEA": "IDN", "NAS": "RUS", "NAU": "AUS", "AMZ": "BRA"}
    reference = cmip5.read_country_precipitation(data_directory)
    for region, country in countries.items():
        simulated = precipitation.sel(climate_region=region, gcm=list(reference))
        simulated = (
            detrend_series(simulated).std(["rcp", "year"]) / simulated.mean(["rcp", "year"])
        ).mean()
        reference_variation = np.mean(
            [table[country].std() / table[country].mean() for table in reference.values()]
        )
        print(
            f"Annual precipitation's std: {region} {simulated:.1%}, "
            f"real {country} {reference_variation:.1%}"
        )


def compare_socioeconomics(data_directory: Path) -> None:
    for variable in ("population", "gdp"):
        simulated = ssp_pathways()[variable].to_series().unstack("year").swaplevel()
        reference = read_regional_ssp(data_directory, variable).rename_axis(simulated.index.names)
        error = (
            (simulated[reference.columns] / reference - 1).abs().groupby("region").max().max(axis=1)
        )
        print(f"Largest error in {variable}, %: {(100 * error).round().astype(int).to_dict()}")
    print(ssp_pathways().sel(ssp="ssp2", year=2005).sum("region")[["population", "gdp"]])


def compare_impacts() -> None:
    drivers, impacts = simulate()
    warming_levels = xr.DataArray([2.0, 4.0], coords={"warming": [2, 4]})
    curves = fit_world_curve(impacts.value, drivers.gdp, drivers.global_temperature, warming_levels)
    print_table("World total", curves.sel(sector="total").T)
    print_table(
        "Simulated over published",
        (curves.sel(sector="total") / compute_published_total(warming_levels)).T,
    )
    world = (impacts.value * drivers.gdp).sum("region") / drivers.gdp.sum("region")
    world = world.sel(year=slice(2081, 2100)).mean(["year", "gcm"])
    for rcp in ("rcp26", "rcp85"):
        print_table(f"World loss in 2081-2100, {rcp}", world.sel(rcp=rcp).T)


if __name__ == "__main__":
    for compare in (
        compare_warming,
        compare_quarters,
        compare_variability,
        compare_precipitation,
        compare_socioeconomics,
    ):
        compare(Path(sys.argv[1]))
    compare_impacts()
    print(climate_regions())
