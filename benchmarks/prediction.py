"""`predict` and the derivatives of a discounted sum, on 20 or 170 targets and 95 years.

Emulith's time covers all of `predict`: reading, transforms, range checks, intervals and the table.
Kernels are compiled and loaded before the timed calls, as the peers' libraries are.
"""

import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np
import xarray as xr

from benchmarks import prediction_peers as peers
from benchmarks.emulator_cases import SIZES, YEARS, build_drivers, build_path, fit_emulator
from benchmarks.harness import BenchmarkResult, measure_time
from emulators import Emulator, RangeWarning
from emulators.ops.kernels import MODE_VARIABLE

REPEAT_COUNTS = {"small": 7, "paper": 3, "large": 2}
DISCOUNT_FACTORS = 1.03 ** -np.arange(len(YEARS))


def run_benchmarks(size: str) -> Iterator[BenchmarkResult]:
    """Yield the rows for 20 x 20, 170 x 100 or 170 x 1,000 targets and scenarios."""
    with warnings.catch_warnings(action="ignore", category=RangeWarning):
        yield from _time_forms(size, ["ols2", "ols2i", "mlp", "lstm"])
        if size == "small":
            # By default a job this small runs on NumPy, so that it does not wait for Numba.
            with mock.patch.dict(os.environ, {MODE_VARIABLE: "always"}):
                for result in _time_forms(size, ["mlp", "lstm"]):
                    yield replace(result, workload=f"{result.workload}, `{MODE_VARIABLE}=always`")


def _time_forms(size: str, forms: list[str]) -> Iterator[BenchmarkResult]:
    shape, scenario_count = SIZES[size]
    measure = partial(measure_time, repeat_count=REPEAT_COUNTS[size])
    for form in forms:
        emulator = fit_emulator(form, shape)
        drivers = build_drivers(emulator, shape, scenario_count)
        time_predict = {"mlp": _time_mlp, "lstm": _time_lstm}.get(form, _time_polynomial)
        form_results = list(time_predict(emulator, drivers, measure))
        form_results += _time_derivatives(emulator, drivers, measure, form_results[0].seconds)
        name = f"{form}, {len(emulator.targets)} targets x {scenario_count:,} scenarios"
        yield from (
            replace(result, workload=f"{name}: {result.workload}") for result in form_results
        )


def _get_values(emulator: Emulator, table: xr.Dataset) -> np.ndarray:
    """Return the values as [target, year, scenario]."""
    values = table["value"].stack(target=["sector", "region"]).sel(target=emulator.targets)
    return values.transpose("target", "year", "member").values


def _time_polynomial(
    emulator: Emulator, drivers: xr.Dataset, measure: Callable
) -> Iterator[BenchmarkResult]:
    peer, name = peers.PolynomialPeer(emulator, drivers), "scikit-learn pipelines, equal table"
    seconds, table = measure(lambda: emulator.predict(drivers))
    peer_seconds, peer_table = measure(lambda: peer.predict_dataset(drivers))
    difference = abs(table["upper"] - peer_table["upper"]) / table["upper"].std(["member", "year"])
    note = f"largest difference {float(difference.max()):.0e} standard deviations"
    yield BenchmarkResult("`predict`, Dataset", seconds, name, peer_seconds, note=note)
    frame = drivers.to_dataframe().reset_index()
    seconds, _ = measure(lambda: emulator.predict(frame))
    yield BenchmarkResult(
        "`predict`, DataFrame", seconds, name, measure(lambda: peer.predict_frame(frame))[0]
    )


def _time_mlp(
    emulator: Emulator, drivers: xr.Dataset, measure: Callable
) -> Iterator[BenchmarkResult]:
    stack, inputs = peers.standardize_inputs(emulator, drivers)
    seconds, table = measure(lambda: emulator.predict(drivers))
    peer_seconds, outputs = measure(peers.build_sklearn_loop(stack, inputs))
    note = peers.describe_difference(stack, outputs, _get_values(emulator, table))
    yield BenchmarkResult(
        "`predict`", seconds, "scikit-learn loop, ready arrays", peer_seconds, note=note
    )


def _time_lstm(
    emulator: Emulator, drivers: xr.Dataset, measure: Callable
) -> Iterator[BenchmarkResult]:
    stack, inputs = peers.standardize_inputs(emulator, drivers)
    for precision in "float64", "float32":
        seconds, table = measure(partial(emulator.predict, drivers, dtype=precision))
        peer_seconds, outputs = measure(peers.build_torch_loop(stack, inputs, precision))
        note = peers.describe_difference(stack, outputs, _get_values(emulator, table))
        peer = f"torch.nn.LSTM loop, {precision}"
        yield BenchmarkResult(f"`predict`, {precision}", seconds, peer, peer_seconds, note=note)


def _time_derivatives(
    emulator: Emulator, drivers: xr.Dataset, measure: Callable, predict_seconds: float
) -> Iterator[BenchmarkResult]:
    """Each target's discounted sum, with respect to the global temperature of each year."""
    state, path = build_path(emulator, drivers)
    selections = {"all targets": None, "one sector": emulator.targets[0].sector}
    for label, sector in selections.items():
        options = {"inputs": "global_temperature", "sectors": sector}
        seconds, _ = measure(
            partial(emulator.run_derivatives, state, path, DISCOUNT_FACTORS, **options)
        )
        workload = f"derivatives of a discounted sum, {label}"
        note = f"{seconds / predict_seconds:.2g} times its time"
        yield BenchmarkResult(workload, seconds, "our `predict`", predict_seconds, note=note)
