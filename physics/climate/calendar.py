"""The reference simulator's years and quarters."""

import numpy as np
import xarray as xr

BASE_PERIOD = slice(1991, 2010)
YEARS = np.arange(1991, 2101)
# January to March is quarter 1, as in Takakura et al. (2021).
DAYS = xr.DataArray([90.25, 91.0, 92.0, 92.0], coords={"quarter": [1, 2, 3, 4]})


def compute_annual_mean(quarterly: xr.DataArray) -> xr.DataArray:
    """Average over `quarter`, weighting each by its days.

    Args:
        quarterly: Values [..., quarter].

    Returns:
        The means, without `quarter`.
    """
    return xr.dot(quarterly, DAYS / DAYS.sum(), dim="quarter")


def compute_base_mean(series: xr.DataArray) -> xr.DataArray:
    """Average over the base period, 1991-2010.

    Args:
        series: Values [..., year].

    Returns:
        The means, without `year`.
    """
    return series.sel(year=BASE_PERIOD).mean("year", skipna=False)


def compute_anomaly(series: xr.DataArray) -> xr.DataArray:
    """Subtract the mean over the base period, 1991-2010.

    Args:
        series: Values [..., year].

    Returns:
        The anomalies, with the axes and unit of `series`.
    """
    return series - compute_base_mean(series)
