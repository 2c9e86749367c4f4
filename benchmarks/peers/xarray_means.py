"""Annual and quarterly means over SREX and the globe, by xarray and regionmask.

Usage: xarray_means.py GRID.nc OUT.nc [METHOD]. Without a method, each is timed and the fastest
is reported.
"""

import json
import sys
import time

import numpy as np
import regionmask
import xarray as xr


def compute_quarterly_means(data, is_monthly):
    if not is_monthly:
        return data.resample(time="QS").mean(skipna=False)
    days = data.time.dt.days_in_month.astype(data.dtype)
    return (data * days).coarsen(time=3).reduce(np.sum) / days.coarsen(time=3).sum()


def compute_regional_means(data, weights):
    means = data.weighted(weights).mean(("lat", "lon"))
    return means.load()


def aggregate_grid(path, method):
    with xr.open_dataset(path) as file:
        tas = file.tas
        is_monthly = (file.time[1] - file.time[0]) > np.timedelta64(2, "D")
        mask = regionmask.defined_regions.srex.mask_3D_frac_approx(file).reset_coords(drop=True)
        globe = xr.ones_like(mask.isel(region=[0])).assign_coords(region=[0])
        weights = xr.concat([globe, mask], "region") * np.cos(np.radians(file.lat))
        if method == "space-first":
            quarters = compute_quarterly_means(
                compute_regional_means(tas.load(), weights.astype(tas.dtype)), is_monthly
            )
        else:
            tas = tas.chunk(time=1460) if method == "dask" else tas.load()
            quarters = compute_regional_means(compute_quarterly_means(tas, is_monthly), weights)
    quarters = quarters.transpose("region", "time").values.reshape(27, -1, 4)
    days = np.array([90, 91, 92, 92]) / 365
    return xr.Dataset(
        {
            "quarters": (("region", "year", "quarter"), quarters),
            "years": (("region", "year"), quarters @ days),
        }
    )


def time_method(path, method):
    start = time.perf_counter()
    result = aggregate_grid(path, method)
    return time.perf_counter() - start, method, result


if __name__ == "__main__":
    path, output_path, *requested_methods = sys.argv[1:]
    methods = requested_methods or ["time-first", "space-first", "dask"] * 2
    seconds, method, result = min(
        (time_method(path, method) for method in methods), key=lambda r: r[0]
    )
    result.to_netcdf(output_path)
    print(json.dumps({"seconds": seconds, "method": method}))
