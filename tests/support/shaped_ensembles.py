"""Small synthetic ensembles with members, parameters, grids, ragged years or no time axis."""

from itertools import product

import numpy as np
import pandas as pd

from emulators.tables import read_ensemble

WARMING_RATES = {"rcp26": 0.01, "rcp45": 0.025, "rcp85": 0.05}
YEARS = np.arange(2020, 2101, 10)


def build_member_tables(member_counts=(10, 1, 1), member_label="member"):
    """Drivers and impacts of GCMs that differ in sensitivity and in their number of members."""
    rows = [
        (f"gcm{gcm}", f"r{member + 1}i1p1f1", rcp, year, rate * (year - 2000), 1 + gcm)
        for gcm, member_count in enumerate(member_counts)
        for member, (rcp, rate), year in product(range(member_count), WARMING_RATES.items(), YEARS)
    ]
    keys = ["gcm", member_label, "rcp", "year"]
    table = pd.DataFrame(rows, columns=[*keys, "warming", "sensitivity"])
    noise = np.random.default_rng(0).normal(0, 0.2, len(table))
    impacts = table[keys].assign(sector="loss", region="world")
    impacts["value"] = table["warming"] * table["sensitivity"] + noise
    return table[[*keys, "warming"]], impacts


def build_grid_ensemble(months=None, latitudes=(-80, -40, 0, 40, 80)):
    """A grid with one masked cell, whose noise grows towards the poles."""
    drivers, _ = build_member_tables((1, 1, 1))
    drivers = drivers.drop(columns="member")
    axes = {"lat": latitudes, "lon": (0, 90, 180, 270)} | ({"month": months} if months else {})
    cells = pd.DataFrame(product(*axes.values()), columns=list(axes)).query("lat != 0 or lon != 90")
    table = drivers.merge(cells, how="cross").assign(sector="heat")
    noise = np.random.default_rng(0).normal(size=len(table)) * (0.1 + (table["lat"] / 60) ** 2)
    table["value"] = table.pop("warming") + table["lon"] / 10 + noise
    return read_ensemble(drivers, table)


def build_timeless_ensemble():
    """Impacts by GCM and degree of warming, with no years."""
    rows = product(["a", "b", "c", "d"], range(1, 7), ["north", "south"])
    table = pd.DataFrame(rows, columns=["gcm", "degrees", "region"]).assign(sector="loss")
    table["value"] = table["degrees"] ** 2 * np.random.default_rng(0).normal(1, 0.1, len(table))
    return read_ensemble(None, table)


def build_parameter_ensemble(member_count=30):
    """Members with two numeric parameters, of which `inert` has no effect, and a category."""
    generator = np.random.default_rng(0)
    parameters = pd.DataFrame(
        {
            "member": [f"m{index:03}" for index in range(member_count)],
            "melt": generator.uniform(0, 4, member_count),
            "inert": generator.uniform(0, 1, member_count),
            "solver": np.resize(["explicit", "implicit", "split"], member_count),
        }
    )
    drivers = build_member_tables((1,))[0][["rcp", "year", "warming"]]
    table = parameters.merge(drivers, how="cross").assign(sector="ice", region="world")
    offsets = table["solver"].map({"explicit": 0, "implicit": 1, "split": 3})
    table["value"] = table["warming"] + table["melt"] + offsets
    table["value"] += generator.normal(0, 0.01, len(table))
    impacts = table[["member", "rcp", "sector", "region", "year", "value"]]
    return read_ensemble([drivers, parameters], impacts)
