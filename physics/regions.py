"""AIM's 17 economic regions, the 26 SREX climate regions, and where people live in both."""

from functools import cache
from pathlib import Path

import pandas as pd
import xarray as xr

ZONES_FILE = Path(__file__).parent / "data" / "zones.csv"

AIM_REGIONS = {
    "USA": "USA",
    "XE25": "EU & UK",
    "XER": "Rest of Europe",
    "TUR": "Turkey",
    "XOC": "New Zealand and Australia",
    "CHN": "China",
    "IND": "India",
    "JPN": "Japan",
    "XSE": "Rest of East and South East Asia",
    "XSA": "Rest of Asia",
    "CAN": "Canada",
    "BRA": "Brazil",
    "XLM": "Rest of Latin America",
    "CIS": "Former USSR",
    "XME": "Middle East",
    "XNF": "North Africa",
    "XAF": "Other Africa",
}

# In the order of IPCC (2012).
SREX_REGIONS = (
    *("ALA", "CGI", "WNA", "CNA", "ENA", "CAM", "AMZ", "NEB", "WSA", "SSA", "NEU", "CEU", "MED"),
    *("SAH", "WAF", "EAF", "SAF", "NAS", "WAS", "CAS", "TIB", "EAS", "SAS", "SEA", "NAU", "SAU"),
)


@cache
def load_zones() -> xr.Dataset:
    """Load the zones: the intersections of an AIM `region` and a `climate_region`.

    Returns:
        Variables along `zone`, written by `scripts/fit_zones.py`. `share` is the zone's fraction of
        the AIM region's population. The others are its population-weighted climate in 1991-2010, by
        `quarter`: mean `temperature` (C) and `precipitation` (mm/day), and two standard deviations
        (K), `seasonal_spread` from the seasonal cycle within the quarter and `spatial_spread`
        between the zone's locations.
    """
    table = pd.read_csv(ZONES_FILE)
    table["zone"] = table.groupby(["region", "climate_region"]).ngroup()
    table = table.set_index(["zone", "quarter"])
    labels = table[["region", "climate_region", "share"]].groupby("zone").first()
    climate = table.drop(columns=labels.columns).to_xarray()
    return climate.assign({name: ("zone", labels[name].to_list()) for name in labels})


@cache
def compute_population_fractions() -> xr.DataArray:
    """Return each zone's fraction of each AIM region's population, [region, zone]."""
    regions = xr.DataArray(list(AIM_REGIONS), coords={"region": list(AIM_REGIONS)})
    return (regions == load_zones().region) * load_zones().share


def climate_regions() -> dict[str, tuple[str, ...]]:
    """List the SREX regions of each AIM region.

    Returns:
        By AIM region, the SREX regions where at least 3% of its population lives.
    """
    pairs = set(zip(load_zones().region.values, load_zones().climate_region.values, strict=True))
    return {
        region: tuple(name for name in SREX_REGIONS if (region, name) in pairs)
        for region in AIM_REGIONS
    }


def build_region_map() -> xr.DataArray:
    """Return `climate_regions` as 0 and 1, [region, climate_region]."""
    return xr.DataArray(
        [[name in members for name in SREX_REGIONS] for members in climate_regions().values()],
        coords={"region": list(AIM_REGIONS), "climate_region": list(SREX_REGIONS)},
        attrs={"units": "1"},
    ).astype("int8")
