"""Reading tables into a validated array, against pandas or xarray making the same array."""

from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import xarray as xr

from benchmarks.harness import BenchmarkResult, measure_time
from emulators.tables import build_impacts_frame, read_drivers, read_ensemble, write_table

YEARS = np.arange(2006, 2101)
VARIABLES = [f"x{index}" for index in range(10)]
# Sectors, regions and scenarios of the impacts, and scenarios to predict.
SIZES = {"small": (2, 5, 20, 100), "paper": (10, 17, 100, 10_000), "large": (10, 17, 1000, 50_000)}


def run_benchmarks(size: str) -> Iterator[BenchmarkResult]:
    """Yield the times to read an ensemble in each format, and to arrange drivers."""
    sector_count, region_count, run_count, prediction_count = SIZES[size]
    generator = np.random.default_rng(0)
    targets = [
        (f"sector{s}", f"region{r:02}") for s in range(sector_count) for r in range(region_count)
    ]
    values = generator.normal(size=(len(targets), run_count, len(YEARS))).round(6)
    impacts = build_impacts_frame(_build_scenarios(run_count), targets, YEARS, {"value": values})
    with TemporaryDirectory() as directory:
        for suffix in ("csv", "nc"):
            files = Path(directory, f"drivers.{suffix}"), Path(directory, f"impacts.{suffix}")
            write_table(_build_drivers(run_count, generator), files[0])
            write_table(impacts, files[1])
            yield _time_read_ensemble(*files, len(impacts))

    for table in (
        _build_drivers(prediction_count, generator),
        _build_drivers(1, generator)[["year", *VARIABLES[:2]]],
    ):
        yield _time_read_drivers(table)


def _build_scenarios(count: int) -> pd.DataFrame:
    names = [(f"gcm{index // 4:05}", f"rcp{(26, 45, 60, 85)[index % 4]}") for index in range(count)]
    return pd.DataFrame(names, columns=["gcm", "rcp"])


def _build_drivers(count: int, generator: np.random.Generator) -> pd.DataFrame:
    table = _build_scenarios(count).merge(pd.DataFrame({"year": YEARS}), how="cross")
    table[VARIABLES] = generator.normal(size=(len(table), len(VARIABLES))).round(6)
    return table


def _time_read_ensemble(drivers: Path, impacts: Path, count: int) -> BenchmarkResult:
    def read_with_pandas() -> np.ndarray:
        _stack_drivers(pd.read_csv(drivers))
        axes = ["sector", "region", "gcm", "rcp"]
        table = pd.read_csv(impacts, dtype=dict.fromkeys(axes, "category"))
        return table.pivot(index=axes, columns="year", values="value").to_numpy()

    def read_with_xarray() -> np.ndarray:
        xr.load_dataset(drivers).to_dataarray().transpose("gcm", "rcp", "year", ...).to_numpy()
        array = xr.load_dataset(impacts)["value"].transpose("sector", "region", "gcm", "rcp", ...)
        return np.ascontiguousarray(array)

    peer = (
        ("pandas", read_with_pandas) if impacts.suffix == ".csv" else ("xarray", read_with_xarray)
    )
    workload = f"Read {count:,} impact values and their drivers from {impacts.suffix}"
    return _compare_readers(
        workload, lambda: read_ensemble(drivers, impacts).values, *peer, repeat_count=2
    )


def _time_read_drivers(table: pd.DataFrame) -> BenchmarkResult:
    workload = f"Arrange a DataFrame of {len(table):,} driver rows for prediction"
    repeat_count = 200 if len(table) < 1000 else 2
    return _compare_readers(
        workload,
        lambda: read_drivers(table).values,
        "pandas",
        lambda: _stack_drivers(table),
        repeat_count,
    )


def _stack_drivers(table: pd.DataFrame) -> np.ndarray:
    index = [name for name in ("gcm", "rcp", "year") if name in table]
    return np.ascontiguousarray(table.set_index(index).sort_index())


def _compare_readers(
    workload: str,
    function: Callable[[], np.ndarray],
    peer: str,
    peer_function: Callable[[], np.ndarray],
    repeat_count: int,
) -> BenchmarkResult:
    seconds, result = measure_time(function, repeat_count)
    peer_seconds, expected = measure_time(peer_function, repeat_count)
    np.testing.assert_array_equal(result.ravel(), expected.ravel())
    note = "Synthetic values; equal arrays. The peer does not check for gaps or alternative labels."
    return BenchmarkResult(workload, seconds, peer, peer_seconds, note=note)
