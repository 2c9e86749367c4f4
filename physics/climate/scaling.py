"""Five GCMs' regional climate: a two-layer model's warming, scaled by patterns, plus noise."""

from functools import cache
from pathlib import Path

import numpy as np
import xarray as xr

from physics.climate import variability
from physics.climate.calendar import YEARS, compute_annual_mean, compute_anomaly
from physics.climate.variables import Climate
from physics.datasets import rcp_forcing
from physics.ebm.two_layer import gcm_warming

COEFFICIENTS_FILE = Path(__file__).parents[1] / "data" / "climate.nc"


@cache
def load_coefficients() -> xr.DataTree:
    """Return the groups `forcing`, `temperature` and `precipitation` of `fit_climate.py`."""
    with xr.open_datatree(COEFFICIENTS_FILE, engine="netcdf4") as file:
        return file.load()


def compute_forced_warming(forcing_scale: xr.DataArray) -> xr.DataArray:
    """Run each GCM's two-layer model under the RCPs.

    Args:
        forcing_scale: The factor on each GCM's forcing, [gcm].

    Returns:
        Global warming in K above 1991-2010, [gcm, rcp, year].
    """
    forcing = rcp_forcing().loc[: YEARS[-1]]
    gcms = forcing_scale.gcm.values.tolist()
    runs = [gcm_warming(gcm, forcing.values.T, float(forcing_scale.loc[gcm])) for gcm in gcms]
    coords = {"gcm": gcms, "rcp": list(forcing.columns), "year": forcing.index.values}
    return compute_anomaly(xr.DataArray(np.array(runs), coords).sel(year=YEARS))


def simulate_climate(seed: int = 0) -> Climate:
    """Simulate one realisation for each GCM and RCP, 1991-2100.

    Args:
        seed: The seed of the internal variability.

    Returns:
        The climate, labelled by `gcm` and `rcp`.
    """
    warming = compute_forced_warming(load_coefficients()["forcing"].dataset.scale)
    rcps, rng = warming.rcp.values.tolist(), np.random.default_rng(seed)

    temperature_pattern = load_coefficients()["temperature"].to_dataset()
    temperature = compute_anomaly(
        warming * temperature_pattern.slope
        + variability.draw_variability(temperature_pattern, rcps, rng)
    )

    # Precipitation stays positive: drying is exponential, and noise log-normal with a mean of 1.
    precipitation_pattern = load_coefficients()["precipitation"].to_dataset()
    noise_factor = np.exp(
        variability.draw_variability(precipitation_pattern, rcps, rng)
        - precipitation_pattern.sd**2 / 2
    )
    relative_change = warming * precipitation_pattern.slope
    precipitation = (
        (1 + relative_change).where(relative_change > 0, np.exp(relative_change))
        * precipitation_pattern["mean"]
        * noise_factor
    )

    return Climate(
        global_temperature=compute_annual_mean(temperature.sel(area="world", drop=True)),
        temperature=temperature.drop_sel(area="world").rename(area="climate_region"),
        precipitation=precipitation.rename(area="climate_region"),
    )
