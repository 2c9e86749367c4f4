"""Regional losses to 2100, from the energy-balance model's posterior through a damage emulator.

The damages are synthetic: they come from Emulith's reference simulator, which is not AIM/Hub.
Needs the `train` extra. Run: python examples/monte_carlo.py
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import xarray as xr

import emulators
from physics.ebm.projection import posterior_warming
from physics.socioeconomics import ssp_pathways

YEARS = np.arange(2010, 2101, 10)


def predict_losses(warming: xr.DataArray, ssp: str) -> xr.Dataset:
    """Predict the total loss in % of GDP [member, region, year], with `in_range` [member].

    `warming` [member, year] may be on any base period: it covers 1991-2010, so it is re-based.
    """
    damages = emulators.load("damages-polynomial")
    regions = damages.regions["gdp"]
    region_map = emulators.RegionMap(damages, {"World": regions} | {name: name for name in regions})

    climate = warming.reset_coords(drop=True).to_dataset(name="global_temperature")
    economy = ssp_pathways().sel(ssp=ssp, year=[2005, *YEARS], drop=True)
    with warnings.catch_warnings():
        # The flags are counted below. A member that diverges is flagged too, and not refused.
        warnings.simplefilter("ignore", emulators.RangeWarning)
        batches = region_map.predict_batches([climate, economy], extrapolate=True)
        totals = [batch.sel(sector="total", year=YEARS, drop=True) for batch in batches]
    result = xr.concat(totals, "member")
    return xr.Dataset(
        {"loss": result["value"], "in_range": result.in_range.all(["region", "year"])}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenario", default="ssp585", help="such as ssp126 or ssp245")
    parser.add_argument("--members", type=int, default=1000)
    parser.add_argument("--out", type=Path, default=Path("runs/monte_carlo.csv"))
    arguments = parser.parse_args()

    warming = posterior_warming(arguments.scenario, arguments.members)
    result = predict_losses(warming, ssp=arguments.scenario[:4])
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    result.to_dataframe().to_csv(arguments.out)

    # Members outside the range are included, since dropping them would truncate the upper tail.
    quantiles = result.loss.sel(year=2100).quantile([0.05, 0.5, 0.95], "member").T.to_pandas()
    print(f"Synthetic loss in 2100 under {arguments.scenario}, % of GDP:\n{quantiles.round(2)}")
    out_of_range_count = int((~result.in_range).sum())
    print(f"{out_of_range_count} of {arguments.members} members are out of the training range.")
    print(f"Wrote {arguments.out}")


if __name__ == "__main__":
    main()
