"""The published totals that the simulator is calibrated to, and its comparable statistic."""

import json
from pathlib import Path

import xarray as xr

from physics.climate.calendar import BASE_PERIOD
from physics.datasets import hadcrut5

FACTORS_FILE = Path(__file__).parents[1] / "data" / "impact_calibration.json"
PREINDUSTRIAL = slice(1850, 1900)

# Fits to the world total of Takakura et al. (2019) in % of GDP, from the analysis code of Drouet
# et al. (2021). We take their warming to be since pre-industrial times.
PUBLISHED_FITS = xr.DataArray(
    [
        [0.20563, 0.09169, -0.12881],
        [0.21465, 0.07625, -0.11746],
        [0.33814, -0.32617, 0.19575],
        [0.24189, 0.05442, -0.13341],
        [0.17533, 0.14312, -0.15604],
    ],
    coords={"ssp": ["ssp1", "ssp2", "ssp3", "ssp4", "ssp5"], "degree": [2, 1, 0]},
)


def load_calibration_factors() -> dict[str, float]:
    """Return the factor on each calibrated sector's loss, from `calibrate_impacts.py`."""
    return json.loads(FACTORS_FILE.read_text(encoding="utf-8"))


def compute_published_total(warming: xr.DataArray) -> xr.DataArray:
    """Return the world's loss in % of GDP, [ssp, ...], at `warming` in K above 1850-1900."""
    return xr.polyval(warming, PUBLISHED_FITS)


def fit_world_curve(
    loss: xr.DataArray, gdp: xr.DataArray, global_temperature: xr.DataArray, warming: xr.DataArray
) -> xr.DataArray:
    """Fit a quadratic to the world's loss in all runs and years, and evaluate it at `warming`.

    Regions are weighted by `gdp`. `global_temperature` [gcm, rcp, year] is above 1991-2010, and
    the observed warming from 1850-1900 to then is added to it.
    """
    observed = hadcrut5().temperature
    base_period_warming = observed.loc[BASE_PERIOD].mean() - observed.loc[PREINDUSTRIAL].mean()
    world_loss = (loss * gdp).sum("region") / gdp.sum("region")
    points = world_loss.assign_coords(
        warming=global_temperature.sel(year=world_loss.year) + base_period_warming
    )
    points = points.stack(point=["gcm", "rcp", "year"], create_index=False)
    fits = points.swap_dims(point="warming").polyfit("warming", 2).polyfit_coefficients
    return xr.polyval(warming, fits)
