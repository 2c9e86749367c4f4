"""Comparison 1 of Takakura et al. (2021), global against regional climate, on real GCAM runs."""

import argparse
from pathlib import Path

import pandas as pd

from emulators.tables import read_ensemble
from training import cross_validate

# The AR6 land regions in which most of a GCAM region's people live. This is model-labelled, from
# general geography, and is not computed from a map.
REGIONS = {
    "Africa_Eastern": "NEAF SEAF",
    "Africa_Northern": "MED SAH",
    "Africa_Southern": "WSAF ESAF",
    "Africa_Western": "WAF CAF",
    "Argentina": "SES",
    "Australia_NZ": "EAU SAU NZ",
    "Brazil": "NES SAM SES",
    "Canada": "WNA NEN ENA",
    "Central America and Caribbean": "SCA CAR",
    "Central Asia": "WCA WSB",
    "China": "EAS",
    "Colombia": "NWS",
    "EU-12": "WCE",
    "EU-15": "NEU WCE MED",
    "Europe_Eastern": "WCE",
    "Europe_Non_EU": "MED",
    "European Free Trade Association": "NEU WCE",
    "India": "SAS",
    "Indonesia": "SEA",
    "Japan": "EAS",
    "Mexico": "NCA SCA",
    "Middle East": "ARP WCA",
    "Pakistan": "SAS WCA",
    "Russia": "EEU WSB",
    "South Africa": "WSAF ESAF",
    "South America_Northern": "NSA",
    "South America_Southern": "NWS SWS",
    "South Asia": "SAS",
    "South Korea": "EAS",
    "Southeast Asia": "SEA",
    "Taiwan": "EAS",
    "USA": "WNA CNA ENA",
}
INPUTS = {"global": "global_temperature", "regional": "temperature"}


def compare_climate_inputs(gcam_directory: Path) -> pd.DataFrame:
    """Return the medians over regions of r and RSR, by scheme and emulator, for each sector."""
    wide_drivers, index_columns = (
        pd.read_csv(gcam_directory / "drivers_regional.csv"),
        ["gcm", "rcp", "year"],
    )
    regional_drivers = pd.wide_to_long(
        wide_drivers.drop(columns="global_temperature"),
        "temperature",
        index_columns,
        "region",
        "_",
        r"\w+",
    )
    ensemble = read_ensemble(
        [wide_drivers[[*index_columns, "global_temperature"]], regional_drivers.reset_index()],
        gcam_directory / "impacts.csv",
        select={"rcp": list(wide_drivers["rcp"].unique())},
        regions={region: ar6_regions.split() for region, ar6_regions in REGIONS.items()},
    )
    emulators = {
        f"{form}-{name}": {"form": form, "inputs": inputs}
        for name, inputs in INPUTS.items()
        for form in ("ols1", "ols2")
    }
    result = cross_validate(ensemble, {"emulators": emulators, "cv": ["random", "gcm"]})
    return result.metrics.groupby(["cv", "emulator", "sector"])[["r", "rsr"]].median().unstack()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the validation data directory, with gcam/")
    print(
        compare_climate_inputs(parser.parse_args().data / "gcam").to_string(
            float_format="{:.3f}".format
        )
    )


if __name__ == "__main__":
    main()
