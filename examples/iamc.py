"""Read an IAMC scenario table, and write an IAMC table of damages that pyam can read.

The damages are synthetic: they come from Emulith's reference simulator, which is not AIM/Hub.
Run: python examples/iamc.py [SCENARIOS]. Without a file it makes one, with the `train` extra.
"""

import argparse
from pathlib import Path

import pandas as pd

import emulators
from emulators.tables import iamc_frame, read_table, write_table

INPUTS = {
    "Temperature|Global Mean": "global_temperature",
    "Population": "population",
    "GDP|PPP": "gdp",
}


def predict_iamc_damages(scenarios: pd.DataFrame) -> pd.DataFrame:
    """Predict losses by sector from 2010 on, for AIM's 17 regions and the world.

    `scenarios` needs World's temperature through 1991-2010, on any base period, and each region's
    population and GDP from 2005. Its units are checked, and its other variables are ignored.
    """
    damages = emulators.load("damages-polynomial")
    regions = damages.regions["gdp"]
    region_map = emulators.RegionMap(damages, {"World": regions} | {name: name for name in regions})

    # In a long table, the variables can have different years.
    wide_table = scenarios.rename(columns=lambda name: str(name).lower()).replace(
        {"variable": INPUTS}
    )
    drivers = wide_table.melt(["model", "scenario", "region", "variable", "unit"], var_name="year")
    drivers = drivers.dropna(subset="value")
    losses = region_map.predict(drivers).query("year >= 2010")
    print(f"{(~losses.in_range).sum()} of {len(losses)} values are outside the training range.")
    sectors = losses.sector.str.replace("_", " ").str.title()
    variables = ("Synthetic Loss|" + sectors).str.removesuffix("|Total")
    return iamc_frame(losses.assign(sector=variables))


def build_sample_scenarios() -> pd.DataFrame:
    """Return two SSP economies in five-year steps, with the `temperature` emulator's warming."""
    from physics.datasets import rcp_forcing
    from physics.socioeconomics import ssp_pathways

    tables = []
    for ssp, rcp in ("ssp2", "rcp45"), ("ssp5", "rcp85"):
        forcing = rcp_forcing().loc[1850:2100, rcp].rename("forcing").reset_index()
        warming = emulators.load("temperature").predict(forcing)[["year", "value"]]
        series = [warming.assign(sector="Temperature|Global Mean", region="World", unit="K")]
        for variable in "Population", "GDP|PPP":
            array = ssp_pathways()[INPUTS[variable]].sel(ssp=ssp, year=slice(2005, None), drop=True)
            rows = array.to_dataframe("value").reset_index()
            series.append(rows.assign(sector=variable, unit=array.units))
        tables.append(pd.concat(series).assign(scenario=f"{ssp}-{rcp}"))
    table = pd.concat(tables).query("year >= 1990 and year % 5 == 0")
    return iamc_frame(table[["scenario", "sector", "region", "unit", "year", "value"]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="?", type=Path, help="an IAMC table, .csv or .xlsx")
    parser.add_argument("--out", type=Path, default=Path("runs/iamc_damages.csv"))
    arguments = parser.parse_args()

    source = arguments.scenarios
    if source is None:
        source = arguments.out.with_name("iamc_sample_scenarios.csv")
        write_table(build_sample_scenarios(), source)
    write_table(predict_iamc_damages(read_table(source)), arguments.out)
    print(f"Read {source} and wrote {arguments.out}")


if __name__ == "__main__":
    main()
