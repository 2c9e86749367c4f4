"""`emulith aggregate grids` against xarray's weighted means with regionmask, on synthetic grids."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import netCDF4
import numpy as np
import xarray as xr

from benchmarks.harness import BenchmarkResult, measure_process, measure_time, run_peer
from physics.aggregate import aggregate_grids

MONTH_DAYS = np.array([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
PEER = "xarray + regionmask"


class GridCase(NamedTuple):
    """A synthetic global grid of temperatures."""

    frequency: str
    year_count: int
    resolution_degrees: float
    is_compressed: bool = False

    def __str__(self) -> str:
        return f"{self.year_count} years, {self.frequency}, at {self.resolution_degrees} degrees"


CASES = {
    "small": [GridCase("monthly", 10, 2.5), GridCase("daily", 2, 2.5)],
    "paper": [GridCase("monthly", 95, 1.5), GridCase("daily", 3, 1.5, is_compressed=True)],
    "large": [GridCase("monthly", 95, 0.5), GridCase("daily", 10, 1.5), GridCase("daily", 4, 0.5)],
}


def run_benchmarks(size: str) -> Iterator[BenchmarkResult]:
    """Yield the times of the function and of the command, for each grid of `size`."""
    for case in CASES[size]:
        with TemporaryDirectory() as directory:
            yield from _compare_with_xarray(case, Path(directory))


def _compare_with_xarray(case: GridCase, directory: Path) -> Iterator[BenchmarkResult]:
    grid_path, peer_output_path = directory / "tas.nc", directory / "peer.nc"
    write_grid(grid_path, case)
    compression = ", compressed" if case.is_compressed else ""
    workload = f"Aggregate {case} ({grid_path.stat().st_size / 1e6:,.0f} MB{compression})"
    seconds, actual = measure_time(partial(aggregate_grids, grid_path), repeat_count=2)
    peer = run_peer("xarray_means.py", grid_path, peer_output_path)
    expected = xr.load_dataset(peer_output_path)
    difference = max(
        np.abs(actual.global_temperature.values - expected.years.values[0]).max(),
        np.abs(actual.temperature.values - expected.years.values[1:]).max(),
        np.abs(actual.temperature_q3.values - expected.quarters.values[1:, :, 2]).max(),
    )
    note = f"results within {difference:.0e} K; the peer's best method: {peer['method']}"
    yield BenchmarkResult(workload, seconds, PEER, peer["seconds"], note=note)

    command = ["-m", "emulith", "aggregate", "grids", grid_path, "--out", "drivers.nc"]
    seconds, megabytes = measure_process(command, directory)
    peer_seconds, _ = measure_time(
        partial(run_peer, "xarray_means.py", grid_path, peer_output_path, peer["method"])
    )
    note = f"peak memory {megabytes:.0f} MB"
    yield BenchmarkResult(workload, seconds, PEER, peer_seconds, is_command_line=True, note=note)


def write_grid(path: Path, case: GridCase) -> None:
    """Write noise on a zonal climate as CMIP does: float32, a fill value, a chunk per step."""
    step_days = np.tile(
        MONTH_DAYS if case.frequency == "monthly" else np.ones(365), case.year_count
    )
    degrees = case.resolution_degrees
    axes = {
        "time": ("days since 2006-01-01", np.cumsum(step_days) - step_days / 2),
        "lat": ("degrees_north", np.arange(-90 + degrees / 2, 90, degrees)),
        "lon": ("degrees_east", np.arange(degrees / 2, 360, degrees)),
    }
    generator = np.random.default_rng(0)
    with netCDF4.Dataset(path, "w") as file:
        for name, (units, values) in axes.items():
            file.createDimension(name, values.size)
            file.createVariable(name, "f8", name)[:] = values
            file[name].units = units
        file["time"].calendar = "noleap"
        shape = (file["lat"].size, file["lon"].size)
        tas = file.createVariable(
            "tas",
            "f4",
            tuple(axes),
            zlib=case.is_compressed,
            chunksizes=(1, *shape),
            fill_value=1e20,
        )
        tas.units = "K"
        zonal_mean = (250 + 50 * np.cos(np.radians(axes["lat"][1]))[:, None]).astype("f4")
        for start in range(0, step_days.size, 32):
            step_count = min(32, step_days.size - start)
            noise = 9 * generator.random((step_count, *shape), "f4")
            tas[start : start + step_count] = zonal_mean + noise
