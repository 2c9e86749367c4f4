"""A small synthetic ensemble with known mechanisms, for tests of fitting and prediction."""

import itertools

import numpy as np
import pandas as pd

from emulators.tables import read_ensemble

GCMS = {"cool": 0.8, "mild": 1.0, "hot": 1.25}
RCPS = {"rcp26": 1.0, "rcp45": 2.0, "rcp85": 3.5}
REGIONS = {"north": 1.0, "south": 2.0}
YEARS = np.arange(2001, 2031)


def build_tables(seed=0, years=YEARS, noise=0.02):
    """Drivers and impacts. `heat` is quadratic in warming, and `sea` integrates it."""
    generator = np.random.default_rng(seed)
    drivers, impacts = [], []
    ramp = np.linspace(0, 1, len(years))
    for gcm, rcp in itertools.product(GCMS, RCPS):
        warming = GCMS[gcm] * RCPS[rcp] * ramp + generator.normal(0, 0.15, len(years))
        for region, size in REGIONS.items():
            gdp = 100 * size * np.exp(ramp * generator.uniform(0.3, 1.0))
            labels = {"gcm": gcm, "rcp": rcp, "region": region, "year": years}
            drivers.append(pd.DataFrame({**labels, "global_temperature": warming, "gdp": gdp}))
            sectors = {
                "heat": size * (0.2 * warming**2 + 0.3 * warming) - 0.4 * np.log(gdp / gdp[0]),
                "sea": size * np.cumsum(warming) / 20,
            }
            for sector, values in sectors.items():
                values = values + generator.normal(0, noise, len(years))
                impacts.append(pd.DataFrame({**labels, "sector": sector, "value": values}))
    drivers = pd.concat(drivers, ignore_index=True)
    climate = drivers.drop(columns=["region", "gdp"]).drop_duplicates(ignore_index=True)
    economy = drivers.drop(columns="global_temperature")
    return [climate, economy], pd.concat(impacts, ignore_index=True)


def build_ensemble(seed=0, **options):
    return read_ensemble(*build_tables(seed, **options))


def iterate_steps(drivers, gcm="mild", rcp="rcp45"):
    """One scenario of `drivers`, as the mappings that `step` takes."""
    climate, economy = (table[(table.gcm == gcm) & (table.rcp == rcp)] for table in drivers)
    gdp = economy.pivot(index="year", columns="region", values="gdp")
    return [
        {"year": year, "global_temperature": warming, "gdp": gdp.loc[year].to_dict()}
        for year, warming in zip(climate.year, climate.global_temperature, strict=True)
    ]
