"""Write the CMIP5 and CMIP6 tables for `emulith calibrate --model-runs` from the validation data.

Usage: python scripts/prepare_model_runs.py DATA OUTPUT_DIRECTORY
"""

import argparse
from pathlib import Path

import pandas as pd
import xarray as xr

from emulators.tables import write_table

RCPS = ("rcp26", "rcp45", "rcp60", "rcp85")
# Every CMIP5 run in the test covers these years. GFDL's runs start in 1861.
REQUIRED_YEARS = slice(1861, 2099)
AR6_COMPONENTS = {
    "greenhouse_gases": ["co2", "ch4", "n2o", "other_wmghg"],
    "aerosol": ["aerosol-radiation_interactions", "aerosol-cloud_interactions"],
    "other_anthropogenic": ["o3", "h2o_stratospheric", "contrails", "bc_on_snow", "land_use"],
    "solar": ["solar"],
    "volcanic": ["volcanic"],
}


def read_cmip5_runs(data_directory: Path) -> pd.DataFrame:
    """Return the first member of every model and RCP that covers `REQUIRED_YEARS`."""
    dataset = xr.load_dataset(data_directory / "cmip5_global_mean" / "cmip5_tas_global_mon.nc")
    temperature = dataset["tas"].sel(run="run1").groupby("time.year").mean()
    history = temperature.sel(scen="historical", drop=True)
    tables = {}
    for rcp in RCPS:
        runs = temperature.sel(scen=rcp, drop=True).combine_first(history)
        for model, series in runs.transpose("year", "model").to_pandas().items():
            if series.loc[REQUIRED_YEARS].notna().all():
                tables[model, rcp] = series.dropna()
    return pd.concat(tables, names=["model", "scenario"]).reset_index(name="temperature")


def read_cmip6_runs(data_directory: Path) -> pd.DataFrame:
    """Return the CMIP6 runs, whose scenarios are the built-in SSPs."""
    table = pd.read_csv(data_directory / "ensembles" / "cmip6_global" / "impacts.csv.gz")
    names = {"gcm": "model", "ssp": "scenario", "year": "year", "value": "temperature"}
    return table[list(names)].rename(columns=names)


def read_rcp_forcing(data_directory: Path) -> pd.DataFrame:
    """Return AR6's forcing of the RCPs, summed into the five components that have priors."""
    tables = {}
    for rcp in RCPS:
        path = data_directory / "forcing_ar6" / f"ERF_{rcp}_1750-2500.csv.gz"
        table = pd.read_csv(path, index_col="year")
        tables[rcp] = pd.DataFrame(
            {name: table[columns].sum(axis=1) for name, columns in AR6_COMPONENTS.items()}
        )
    return pd.concat(tables, names=["scenario"]).reset_index()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    arguments = parser.parse_args()
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    readers = {"cmip5": read_cmip5_runs, "cmip6": read_cmip6_runs, "rcp_forcing": read_rcp_forcing}
    for name, read in readers.items():
        write_table(read(arguments.data_directory), arguments.output_directory / f"{name}.csv")


if __name__ == "__main__":
    main()
