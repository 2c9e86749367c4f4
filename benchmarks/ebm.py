"""The energy-balance models: their likelihood, their ensembles, and a whole calibration."""

import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import BenchmarkResult, measure_process, measure_time, run_peer
from physics import datasets
from physics.ebm.kernels import MIN_CAPACITY_FRACTION, RUNAWAY_TEMPERATURE
from physics.ebm.likelihood import Likelihood
from physics.ebm.members import build_model, get_forcing_scales
from physics.ebm.priors import Priors
from physics.ebm.records import DEFAULT_HISTORY, read_forcing, read_observations
from physics.ebm.two_layer import TwoLayer

DRAW_COUNTS = {"small": 10_000, "paper": 100_000, "large": 1_000_000}
MEMBER_COUNTS = {"small": 100, "paper": 1000, "large": 10_000}
NUMPY_BLOCK_SIZES = (5000, 10_000, 20_000, 50_000)


def run_benchmarks(size: str) -> Iterator[BenchmarkResult]:
    """Yield the times of each computation at `size`."""
    yield _time_likelihood(DRAW_COUNTS[size])
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        yield _time_ensemble(MEMBER_COUNTS[size], directory)
        yield _time_sampling(100 * DRAW_COUNTS[size], directory)
        if size == "paper":
            seconds, memory = measure_process(
                ["-m", "emulith", "calibrate", "--out", "out"], directory
            )
            yield BenchmarkResult(
                "Default calibration", seconds, is_command_line=True, note=f"{memory:.0f} MB"
            )


def _time_likelihood(draw_count: int) -> BenchmarkResult:
    likelihood = Likelihood(read_forcing()[DEFAULT_HISTORY], read_observations())
    members = Priors().draw(draw_count, np.random.default_rng(0), tuple(likelihood.forcing))
    seconds, actual = _measure_cpu_time(partial(likelihood, members), repeat_count=5)

    def compute_in_blocks(block_size: int, dtype: type) -> np.ndarray:
        blocks = (members[x : x + block_size] for x in range(0, draw_count, block_size))
        return np.concatenate([_compute_numpy_likelihood(likelihood, x, dtype) for x in blocks])

    def time_best_block_size(dtype: type) -> tuple[float, np.ndarray]:
        block_sizes = {min(size, draw_count) for size in NUMPY_BLOCK_SIZES}
        trials = [_measure_cpu_time(partial(compute_in_blocks, x, dtype)) for x in block_sizes]
        return min(trials, key=lambda trial: trial[0])

    peer_seconds, expected = time_best_block_size(np.float64)
    single_precision_ratio = time_best_block_size(np.float32)[0] / seconds
    note = (
        "CPU time in one process; Emulith in float32, NumPy in float64 at its best block size "
        f"(ratio {single_precision_ratio:.1f} in float32); "
        f"differs by {np.abs(actual / expected - 1).max():.0e}"
    )
    return BenchmarkResult(
        f"EBM likelihood of {draw_count:,} draws", seconds, "NumPy", peer_seconds, note=note
    )


def _measure_cpu_time(
    function: Callable[[], np.ndarray], repeat_count: int = 2
) -> tuple[float, np.ndarray]:
    """Return the least CPU time, over all threads, of `repeat_count` calls, and the result."""
    result = function()
    return min(
        timeit.repeat(function, timer=time.process_time, repeat=repeat_count, number=1)
    ), result


def _compute_numpy_likelihood(
    likelihood: Likelihood, members: pd.DataFrame, dtype: type
) -> np.ndarray:
    """Apply the kernel's scheme, vectorised over members, with nothing stored by year."""
    inertia, damping, inertia_by_t, inertia_by_f, damping_by_t, damping_by_f, *couplings = (
        build_model(members, dtype).compute_coefficients()
    )
    slow_coupling, memory_rate, deep_coupling, deep_rate = couplings
    scales = get_forcing_scales(members, likelihood.forcing.columns, dtype)
    observed = likelihood.observations["temperature"]
    components = likelihood.forcing.loc[: observed.index[-1]].to_numpy(dtype)
    observed = (observed - observed.mean()).to_numpy(dtype)
    autocorrelation, loadings, gains, inverse_std = (
        x.astype(dtype) for x in likelihood.residual_filter
    )
    min_inertia = MIN_CAPACITY_FRACTION * inertia
    start, memory, deep, squares = np.zeros((4, len(members)), dtype)
    processes = np.zeros((len(autocorrelation), len(members)), dtype)
    for index, year_components in enumerate(components, len(observed) - len(components)):
        forcing = year_components @ scales
        base_inertia = inertia + inertia_by_f * forcing
        base_damping = damping + damping_by_f * forcing
        heating, mean = forcing - slow_coupling * memory + deep_coupling * deep, start
        for _ in range(2):
            total_inertia = np.maximum(base_inertia + inertia_by_t * mean, min_inertia)
            divisor = total_inertia + base_damping + damping_by_t * mean
            mean = (total_inertia * start + heating) / np.maximum(divisor, 1e-9)
        end = np.clip(2 * mean - start, -RUNAWAY_TEMPERATURE, RUNAWAY_TEMPERATURE)
        start, mean = end, (start + end) / 2
        memory += memory_rate * (mean - memory)
        deep += deep_rate * (mean - deep)
        if index >= 0:
            innovation = observed[index] - mean - loadings[index] @ processes
            processes *= autocorrelation[:, None]
            processes += gains[index][:, None] * innovation
            innovation *= inverse_std[index]
            squares += innovation * innovation
    return -squares / 2


def _time_ensemble(member_count: int, directory: Path) -> BenchmarkResult:
    forcing = datasets.rcp_forcing().loc[1850:2100].to_numpy().T
    generator = np.random.default_rng(0)
    typical = {"feedback": 1.1, "heat_capacity": 7.3, "deep_heat_capacity": 100, "exchange": 0.7}
    parameters = {
        name: x * generator.lognormal(0, 0.2, member_count) for name, x in typical.items()
    }
    seconds, actual = measure_time(
        lambda: TwoLayer(**parameters).run(forcing[:, None]), repeat_count=10
    )
    np.savez(directory / "inputs.npz", forcing=forcing, **parameters)
    peer = run_peer("fair_two_layer.py", directory / "inputs.npz", directory / "fair.npy")
    note = f"differs by {np.abs(actual - np.load(directory / 'fair.npy')).max():.0e} K"
    workload = f"Two-layer ensemble: {member_count:,} members, 4 RCPs, 251 years"
    return BenchmarkResult(workload, seconds, "FaIR 2", peer["seconds"], note=note)


def _time_sampling(draw_count: int, directory: Path) -> BenchmarkResult:
    program = f"import physics.ebm.posterior as p; p.sample_posterior(min_draws={draw_count})"
    seconds, memory = measure_process(["-c", program], directory)
    note = f"a new process, imports included; peak memory {memory:.0f} MB"
    return BenchmarkResult(f"EBM posterior from {draw_count:,} draws", seconds, note=note)
