"""OLS2 cross-validation, against multi-target scikit-learn and a statsmodels loop.

Both sides fit the same folds and a final model, predict the held-out runs, and compute each RSR.
The peers start from ready input arrays. Emulith's time is all of `cross_validate`, which also
screens and fingerprints the data, transforms the drivers, computes the other metrics, validates
intervals and assembles an emulator. Result tables, the baseline and importances are computed on
first use, and are not timed.

The correlated runs are declared with `groups`. A further row omits that key, so its time includes
their detection. If that adds a scheme, the peer's time is scaled to the same number of fits.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import ensembles
from benchmarks.harness import BenchmarkResult, measure_time, run_peer
from benchmarks.sample import sample_targets, write_sample
from training.fitting import cross_validate
from training.sweeps.results import SweepResult

# With 260 inputs, statsmodels takes many seconds for each target.
STATSMODELS_INPUTS = "10 own-region inputs"
STATSMODELS_SAMPLE_SIZE = 10
REPEAT_COUNTS = {"small": 5, "paper": 2, "large": 1}


def run_benchmarks(size: str) -> Iterator[BenchmarkResult]:
    """Yield the comparisons for each ensemble of `size` and each set of inputs."""
    for shape in ensembles.SHAPES[size]:
        for inputs in ensembles.INPUTS:
            yield from _compare_with_peers(shape, inputs, size)


def _compare_with_peers(shape: str, inputs: str, size: str) -> Iterator[BenchmarkResult]:
    ensemble, config = ensembles.build_ensemble(shape), ensembles.build_config(inputs, form="ols2")
    workload, repeat_count = f"OLS2 cross-validation, {shape}, {inputs}", REPEAT_COUNTS[size]
    seconds, result = measure_time(partial(cross_validate, ensemble, config), repeat_count)
    all_targets = np.arange(len(ensemble.targets))
    peer_seconds, note = _time_peer(result, "scikit-learn", all_targets, repeat_count)
    yield BenchmarkResult(workload, seconds, "scikit-learn", peer_seconds, note=note)
    if size == "large":
        return

    del config["groups"]
    detection_seconds, detected = measure_time(
        partial(cross_validate, ensemble, config), repeat_count
    )
    fit_count = _count_fits(detected)
    yield BenchmarkResult(
        f"{workload}, with detection of correlated runs",
        detection_seconds,
        "scikit-learn",
        peer_seconds * fit_count / _count_fits(result),
        note=f"{fit_count} fits for each target; the peer detects nothing",
    )

    if inputs != STATSMODELS_INPUTS:
        return
    targets = sample_targets(result.plan, STATSMODELS_SAMPLE_SIZE)
    peer_seconds, note = _time_peer(result, "statsmodels", targets, 1)
    note += f"; peer timed on {len(targets)} of {len(all_targets)} targets"
    yield BenchmarkResult(workload, seconds, "statsmodels", peer_seconds, note=note)


def _count_fits(result: SweepResult) -> int:
    return 1 + sum(len(scheme.fold_names) for scheme in result.plan.validation.schemes)


def _time_peer(
    result: SweepResult, library: str, targets: np.ndarray, repeat_count: int
) -> tuple[float, str]:
    """Return the seconds of `library`, scaled to all targets, and a note on its accuracy."""
    with TemporaryDirectory() as directory:
        sample_path = write_sample(result.plan, targets, Path(directory, "sample.npz"))
        peer = run_peer("least_squares_loops.py", sample_path, library, repeat_count)
    difference = np.abs(result.metrics["rsr"].to_numpy()[targets] - peer["rsr"]).max()
    seconds = peer["seconds"] * len(result.plan.ensemble.targets) / len(targets)
    return seconds, f"RSRs within {difference:.0e}"
