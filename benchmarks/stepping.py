"""`step` on one scenario, and `emulith predict` as a whole command, all with 170 targets."""

import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import prediction_peers as peers
from benchmarks.emulator_cases import FORMS, SIZES, YEARS, build_drivers, build_path, fit_emulator
from benchmarks.harness import BenchmarkResult, measure_process, measure_time
from emulators import RangeWarning


def run_benchmarks(size: str) -> Iterator[BenchmarkResult]:
    """`large` adds a file of 10,000 scenarios."""
    with (
        warnings.catch_warnings(action="ignore", category=RangeWarning),
        tempfile.TemporaryDirectory() as directory,
    ):
        if size == "paper":
            yield from (_time_step(form) for form in ("ols2i", "mlp"))
            yield from _time_lstm_steps()
            yield _time_command("ols2i", SIZES[size][1], Path(directory), ".csv")
        if size != "small":
            yield from (_time_command(form, SIZES[size][1], Path(directory)) for form in FORMS)
        if size == "large":
            yield _time_command("ols2i", 10_000, Path(directory))


def _time_step(form: str) -> BenchmarkResult:
    emulator = fit_emulator(form, "paper")
    drivers = build_drivers(emulator, "paper", 1)
    state, path = build_path(emulator, drivers.isel(member=0))
    stack, inputs = peers.standardize_inputs(emulator, drivers)
    seconds, (_, values) = measure_time(lambda: emulator.step(state, path[60]), 1000)
    peer_seconds, outputs = measure_time(peers.build_sklearn_loop(stack, inputs[:, 60:61]), 20)
    note = peers.describe_difference(stack, outputs, values)
    return BenchmarkResult(
        f"One step of {form}", seconds, "scikit-learn loop", peer_seconds, note=note
    )


def _time_lstm_steps() -> Iterator[BenchmarkResult]:
    emulator = fit_emulator("lstm", "paper")
    drivers = build_drivers(emulator, "paper", 1)
    initial_state, path = build_path(emulator, drivers.isel(member=0))
    stack, inputs = peers.standardize_inputs(emulator, drivers)

    def run_steps() -> np.ndarray:
        state, step_values = initial_state, []
        for step_drivers in path:
            state, values = emulator.step(state, step_drivers)
            step_values.append(values)
        return np.transpose(step_values)

    seconds, values = measure_time(run_steps, 3)
    for precision in "float32", "float64":
        peer_seconds, outputs = measure_time(
            peers.build_torch_loop(stack, inputs, precision, len(YEARS))
        )
        note = peers.describe_difference(stack, outputs, values)
        peer = f"torch.nn.LSTM loop, {precision}"
        yield BenchmarkResult(f"{len(YEARS)} steps of lstm", seconds, peer, peer_seconds, note=note)


def _time_command(
    form: str, scenario_count: int, directory: Path, suffix: str = ".nc"
) -> BenchmarkResult:
    emulator = fit_emulator(form, "paper")
    emulator.save(directory / "model.emu")
    build_drivers(emulator, "paper", scenario_count).to_netcdf(directory / "drivers.nc")
    command = f"-W ignore -m emulith predict model.emu drivers.nc --out out{suffix}"
    seconds, megabytes = measure_process(command.split(), directory)
    file_megabytes = (directory / f"out{suffix}").stat().st_size / 2**20
    note = f"{file_megabytes:,.0f} MB of {suffix}; peak memory {megabytes:,.0f} MB"
    return BenchmarkResult(
        f"predict {form}, {scenario_count:,} scenarios", seconds, is_command_line=True, note=note
    )
