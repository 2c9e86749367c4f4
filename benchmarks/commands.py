"""Whole commands, from the interpreter's start to its exit, against the previous release.

A command that logs a run is timed twice: it creates an MLflow store, and then logs to that one.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.aggregation import CASES, write_grid
from benchmarks.harness import ROOT, BenchmarkResult, measure_process
from benchmarks.release import RELEASE_COMMIT, extract_release

TRACKED_COMMANDS = {
    "small": ["simulate ebm"],
    "paper": ["simulate impacts", "sensitivity", "fuzzy"],
    "large": [],
}
COMMANDS_WITHOUT_PEER = {
    "small": ["--help", "info damages-network", "sweep main --dry-run"],
    "paper": [],
    "large": ["sweep fuzzy", "sweep main"],
}
# Compiles the Numba kernels that `simulate` loads from their cache.
WARM_UP_PROGRAM = "from training.workflows.simulate import simulated; simulated('ebm')"


def run_benchmarks(size: str) -> Iterator[BenchmarkResult]:
    """Yield a result for each command of `size`."""
    for command in COMMANDS_WITHOUT_PEER[size]:
        with TemporaryDirectory() as directory:
            seconds, megabytes = measure_process(
                ["-m", "emulith", *command.split()], Path(directory)
            )
        yield BenchmarkResult(
            f"`emulith {command}`", seconds, note=f"peak memory {megabytes:,.0f} MB"
        )
    if size == "large":
        return
    with extract_release() as release_directory, TemporaryDirectory() as directory:
        for source_directory in ROOT, release_directory:
            measure_process(["-c", WARM_UP_PROGRAM], Path(directory), source_directory)
        for command in TRACKED_COMMANDS[size]:
            workloads = [f"`emulith {command}`, {store} store" for store in ("new", "existing")]
            yield from _compare_with_release(workloads, command.split(), "out", release_directory)
        case, grid_path = CASES[size][0], Path(directory, "tas.nc")
        write_grid(grid_path, case)
        workload = f"`emulith aggregate grids`, {case}"
        arguments = ["aggregate", "grids", str(grid_path)]
        yield from _compare_with_release([workload], arguments, "out.nc", release_directory)


def _compare_with_release(
    workloads: list[str], arguments: list[str], output_name: str, release_directory: Path
) -> Iterator[BenchmarkResult]:
    """Run the command once for each of `workloads`. Each version keeps its working directory."""
    command = ["-m", "emulith", *arguments, "--out", output_name]
    with TemporaryDirectory() as directory, TemporaryDirectory() as peer_directory:
        for workload in workloads:
            seconds, megabytes = measure_process(command, Path(directory))
            peer_seconds, _ = measure_process(command, Path(peer_directory), release_directory)
            note = f"peak memory {megabytes:,.0f} MB"
            yield BenchmarkResult(workload, seconds, f"`{RELEASE_COMMIT}`", peer_seconds, note=note)
