"""The user's climate and socioeconomics, validated and converted to the simulator's arrays."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from emulators.data.ensemble import Column
from emulators.data.errors import EmulithError, format_list
from emulators.data.units import get_conversion_factor
from emulators.tables import Source, normalize_label, read_drivers
from physics import socioeconomics
from physics.climate import Climate
from physics.climate.calendar import BASE_PERIOD, compute_base_mean
from physics.climate.variables import QUARTERLY_VARIABLES, UNITS
from physics.regions import AIM_REGIONS, SREX_REGIONS

# Values outside these ranges imply another unit.
MEAN_PRECIPITATION_RANGE = (0.3, 15)  # mm/day, over all regions
WORLD_POPULATION_RANGE = (500, 50_000)  # million
WORLD_INCOME_RANGE = (500, 2_000_000)  # US$ a head


def read_climate(source: Source) -> Climate:
    """Read quarterly climate in the 26 SREX regions, and global temperature, from 1991 on."""
    units = {"global_temperature": "K"} | {
        variable: UNITS[name]
        for name, variables in QUARTERLY_VARIABLES.items()
        for variable in variables
    }
    table = _read_variables(source, "climate", units, "climate_region", SREX_REGIONS)
    required_years = np.arange(BASE_PERIOD.start, max(int(table.year.max()), BASE_PERIOD.stop) + 1)
    if len(missing := np.setdiff1d(required_years, table.year)):
        raise EmulithError(
            f"The climate needs every year from {required_years[0]} to {required_years[-1]}, "
            f"and lacks {format_list(missing)}. Losses are measured from its mean over 1991-2010."
        )
    climate = Climate.from_drivers(table.sel(year=required_years))
    _require_positive("precipitation", climate.precipitation)
    mean = compute_base_mean(climate.precipitation).mean(["climate_region", "quarter"])
    _require_plausible("Mean precipitation", mean, MEAN_PRECIPITATION_RANGE, "mm/day")
    return climate


def read_socioeconomics(source: Source) -> xr.Dataset:
    """Read population and GDP in AIM's 17 regions, made annual and extended back to 1991."""
    units = {name: socioeconomics.UNITS[name] for name in ("population", "gdp")}
    table = _read_variables(source, "socioeconomics", units, "region", AIM_REGIONS)
    first_year, last_year = table.year.values[[0, -1]]
    if not first_year <= BASE_PERIOD.stop < last_year:
        raise EmulithError(
            f"The socioeconomics must start by 2010 and go past it, but run from "
            f"{first_year} to {last_year}."
        )
    for name in units:
        _require_positive(name, table[name])
    world = table.sum("region", skipna=False)
    world = socioeconomics.build_socioeconomic_drivers(world.population, world.gdp)
    _require_plausible("World population", world.population, WORLD_POPULATION_RANGE, "million")
    _require_plausible("World GDP per head", world.gdp_per_capita, WORLD_INCOME_RANGE, "US$")

    years = np.arange(BASE_PERIOD.start, last_year + 1)
    return socioeconomics.build_socioeconomic_drivers(
        *(socioeconomics.interpolate_years(table[name], years) for name in units)
    )


def align_inputs(climate: Climate, economy: xr.Dataset) -> tuple[Climate, xr.Dataset]:
    """Restrict both inputs to their common years, and to the common values of shared labels."""
    temperature = climate.global_temperature
    common = {"year": np.intersect1d(temperature.year, economy.year)}
    for label in map(str, set(temperature.dims) & set(economy.dims) - {"year"}):
        subset, superset = sorted(
            (array[label].values for array in (temperature, economy)), key=len
        )
        if len(unmatched := np.setdiff1d(subset, superset)):
            raise EmulithError(
                f"The climate and the socioeconomics both have the label {label!r}, but only one "
                f"of them has {format_list(unmatched)}. The other has {format_list(superset)}."
            )
        common[label] = subset
    return Climate(*(series.sel(common) for series in vars(climate).values())), economy.sel(common)


def _read_variables(
    source: Source, kind: str, units: Mapping[str, str], dimension: str, regions: Collection[str]
) -> xr.Dataset:
    """Read the variables of `units`, [label, ..., region, year]. An absent scenario is NaN."""
    drivers = read_drivers(
        source, variables=list(units), columns={dimension: "region"}, require_complete=True
    )
    column_indices = {
        Column(name, region and normalize_label(region)): index
        for index, (name, region) in enumerate(drivers.columns)
    }
    labels = {name: pd.factorize(values.astype(str)) for name, values in drivers.scenarios.items()}
    coords = {str(name): list(values) for name, (_, values) in labels.items()}
    grid = np.full([*map(len, coords.values()), *drivers.values.shape[1:]], np.nan)
    grid[tuple(codes for codes, _ in labels.values())] = drivers.values
    table = xr.DataArray(grid, coords | {"year": drivers.years}, [*coords, "year", "column"])

    def extract_variable(name: str) -> xr.DataArray:
        if name.startswith("global_"):
            if Column(name) not in column_indices:
                raise EmulithError(f"In the {kind}, {name} differs between regions.")
            return table.isel(column=column_indices[Column(name)])
        columns = {
            region: column_indices.get(Column(name, normalize_label(region))) for region in regions
        }
        if missing := [region for region, index in columns.items() if index is None]:
            raise EmulithError(f"In the {kind}, {name} is missing for {format_list(missing, 26)}.")
        regional = table.isel(column=list(columns.values())).rename(column=dimension)
        return regional.assign_coords({dimension: list(regions)}).transpose(..., "year")

    def get_unit_factor(name: str) -> float:
        # The simulator's dollars are at PPP, whether or not a unit says so.
        source_unit = drivers.units.get(name, units[name]).replace("PPP", "")
        return get_conversion_factor(name, source_unit, units[name], "anomaly")

    return xr.Dataset({name: extract_variable(name) * get_unit_factor(name) for name in units})


def _require_positive(name: str, series: xr.DataArray) -> None:
    if len(invalid_indices := np.argwhere(series.values <= 0)):
        cell = series[tuple(invalid_indices[0])]
        location = format_list(f"{label} {cell[label].item()}" for label in series.dims)
        raise EmulithError(
            f"{name} must be an amount above zero, but is {cell.item():g} ({location})."
        )


def _require_plausible(
    description: str, series: xr.DataArray, bounds: tuple[float, float], unit: str
) -> None:
    for value in float(series.min()), float(series.max()):
        if not bounds[0] <= value <= bounds[1]:
            raise EmulithError(
                f"{description} comes to {value:.3g} {unit}, "
                f"outside {bounds[0]:,} to {bounds[1]:,}. "
                "State the units, or give precipitation in mm/day, population in millions and "
                "GDP in billions of 2005 US$."
            )
