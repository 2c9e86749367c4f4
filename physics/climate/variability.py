"""Seeded year-to-year variability, with each GCM's variance, persistence and correlation."""

import numpy as np
import xarray as xr

from physics.climate.calendar import YEARS

# CMIP5's RCP runs all continue one historical run, which ends in this year.
LAST_HISTORICAL_YEAR = 2005


def draw_variability(
    statistics: xr.Dataset, rcps: list[str], rng: np.random.Generator
) -> xr.DataArray:
    """Draw Gaussian departures from the forced climate, [gcm, rcp, area, quarter, year].

    Each is `sd` [gcm, area, quarter] times the sum of a slow part, which lasts the year and is
    AR(1) between years with coefficient `persistence` [gcm, area], and a fast part, new each
    quarter. `slow_share` [gcm, area] is the slow part's fraction of the variance. The shocks to
    both have the `correlation` [gcm, area, other_area].
    """
    gcm_count, area_count, quarter_count = statistics.sd.shape
    shocks = rng.standard_normal((len(YEARS), 1 + quarter_count, gcm_count, len(rcps), area_count))
    history_mask = YEARS <= LAST_HISTORICAL_YEAR
    shocks[history_mask] = shocks[history_mask][:, :, :, :1]
    shocks = shocks @ np.linalg.cholesky(statistics.correlation.values).mT

    slow, fast = shocks[:, :1], shocks[:, 1:]
    persistence = statistics.persistence.values[:, None]
    for year_index in range(1, len(YEARS)):
        slow[year_index] = (
            persistence * slow[year_index - 1] + np.sqrt(1 - persistence**2) * slow[year_index]
        )

    slow_fraction = statistics.slow_share.values[:, None]
    standardized = xr.DataArray(
        np.sqrt(slow_fraction) * slow + np.sqrt(1 - slow_fraction) * fast,
        dims=("year", "quarter", "gcm", "rcp", "area"),
        coords={"year": YEARS, "rcp": rcps},
    )
    return (statistics.sd * standardized).transpose("gcm", "rcp", "area", "quarter", "year")
