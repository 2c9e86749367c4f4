"""The reference simulator. It has no peer."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import xarray as xr

from benchmarks.harness import BenchmarkResult, measure_process, measure_time
from physics.impacts import simulate

CLIMATE_RUN_COUNTS = {"small": 2, "large": 200}


def run_benchmarks(size: str) -> Iterator[BenchmarkResult]:
    """Time the built-in 100 scenarios at `paper`, and otherwise a climate file under five SSPs."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        climate = None if size == "paper" else write_climate(CLIMATE_RUN_COUNTS[size], directory)
        seconds, (_, impacts) = measure_time(lambda: simulate(climate=climate), repeat_count=2)
        scenario_count = impacts.value.isel(sector=0, region=0, year=0).size
        workload = f"Reference simulator, {scenario_count:,} scenarios"
        yield BenchmarkResult(workload, seconds)

        if climate is None:  # The topic `commands` times the built-in scenarios.
            return
        command = ["-m", "emulith", "simulate", "impacts", "--out", "out", "--climate", climate]
        seconds, megabytes = measure_process(command, directory)
        yield BenchmarkResult(
            workload, seconds, is_command_line=True, note=f"peak memory {megabytes:.0f} MB"
        )


def write_climate(run_count: int, directory: Path) -> Path:
    """Write `run_count` runs, which repeat the built-in ones, and return the file's path."""
    climate = simulate()[0].drop_dims(["ssp", "region"]).stack(run=["gcm", "rcp"])
    climate = climate.drop_vars(["run", "gcm", "rcp"])
    runs = xr.DataArray([run % climate.sizes["run"] for run in range(run_count)], dims="run")
    path = directory / "climate.nc"
    climate.isel(run=runs).assign_coords(run=[f"run{n}" for n in range(run_count)]).to_netcdf(path)
    return path
