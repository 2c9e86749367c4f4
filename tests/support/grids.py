"""Synthetic climate grids."""

import numpy as np
import xarray as xr


def build_climate_grid(start="2000-01-01", end="2001-12-30", step="MS", calendar="360_day", seed=0):
    """A synthetic global grid of 6 by 10 degrees, with latitudes, seasons and noise."""
    time = xr.date_range(start, end, freq=step, calendar=calendar, use_cftime=True)
    coords = {"time": time, "lat": np.arange(-87.0, 90, 6), "lon": np.arange(4.0, 360, 10)}
    noise = np.random.default_rng(seed).random((len(time), 30, 36))
    noise = xr.DataArray(noise, coords)
    tas = 5 * noise + 250 + 40 * np.cos(np.radians(noise.lat)) + noise.time.dt.month
    return xr.Dataset(
        {"tas": tas.assign_attrs(units="K"), "pr": (1e-4 * noise).assign_attrs(units="kg m-2 s-1")}
    ).astype("float32")
