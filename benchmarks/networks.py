"""MLP and LSTM sweeps, against loops that fit one network at a time.

A peer fits a sample of targets in one fold each, and both RSRs are means over those fits. Its time
is scaled to all targets, folds and the final fit, which is counted as one more fold. Emulith's
default trains to convergence, so a last row has the fewest epochs that reach the peer's accuracy.
"""

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks import ensembles
from benchmarks.harness import BenchmarkResult, measure_time, run_peer
from benchmarks.sample import compute_sample_rsr, sample_targets, write_sample
from emulators.data.ensemble import Ensemble
from training.fitting import cross_validate

SAMPLE_SIZE = 8
# A subset of the regions keeps the benchmark short. Both sides' times are for the same targets.
MAX_MLP_REGIONS = 6
# A peer's tuned setting counts only if its RSR is at most this multiple of its default's, or ours.
MAX_RSR_RATIO = 1.02
EPOCH_COUNTS = 3, 4, 6, 8, 11, 15, 22, 30


@dataclass(frozen=True)
class Loop:
    """A peer's settings. The defaults are Adam's rate and scikit-learn's limit on the epochs."""

    library: str
    batch_size: int
    learning_rate: float = 1e-3
    epoch_count: int = 200

    def __str__(self) -> str:
        return f"{self.library}, batch {self.batch_size}, rate {self.learning_rate:g}"


class Measurement(NamedTuple):
    """The time of a whole sweep, and the mean RSR of the sampled fits."""

    seconds: float
    rsr: float


MLP_LIBRARIES = "scikit-learn", "PyTorch"
DEFAULT_LOOPS = {
    "mlp": [Loop(library, 200) for library in MLP_LIBRARIES],
    "lstm": [Loop("torch.nn.LSTM", 16)],
}
# For an MLP, batches of 512 or 2,048 rows at the default rate are no faster at equal accuracy.
TUNED_LOOPS = {
    "mlp": [Loop(library, 512, 1e-2) for library in MLP_LIBRARIES],
    "lstm": [Loop("torch.nn.LSTM", 4), Loop("torch.nn.LSTM", 16, 1e-2)],
}


def run_benchmarks(size: str) -> Iterator[BenchmarkResult]:
    """Yield the rows for `size`. The larger sizes are in `scaling`."""
    if size != "large":
        for form in DEFAULT_LOOPS:
            for inputs in ensembles.INPUTS:
                yield from _compare_sweeps(size, form, inputs)


def _compare_sweeps(shape: str, form: str, inputs: str) -> Iterator[BenchmarkResult]:
    ensemble = ensembles.build_ensemble(shape)
    if form == "lstm":
        # An LSTM's time on a CPU is proportional to the number of targets, so a sample suffices.
        indices = np.linspace(0, len(ensemble.targets) - 1, SAMPLE_SIZE)
        ensemble = ensemble.select_targets(indices.astype(int))
    else:
        regions = np.array([target.region for target in ensemble.targets])
        region_mask = np.isin(regions, np.unique(regions)[:MAX_MLP_REGIONS])
        ensemble = ensemble.select_targets(np.flatnonzero(region_mask))
    # This loads the compiled kernels, as a peer's first trial loads its library.
    plan = cross_validate(ensemble, ensembles.build_config(inputs, form=form, epochs=1)).plan
    targets = np.arange(SAMPLE_SIZE) if form == "lstm" else sample_targets(plan, SAMPLE_SIZE)
    fit_count = len(ensemble.targets) * (len(plan.validation.schemes[0].fold_names) + 1)
    default = _measure_sweep(ensemble, targets, inputs, form=form)
    peers = {}
    with TemporaryDirectory() as directory:
        sample_path = write_sample(plan, targets, Path(directory, "sample.npz"))
        for loop in DEFAULT_LOOPS[form] + TUNED_LOOPS[form]:
            output = run_peer("network_loops.py", sample_path, *astuple(loop))
            seconds = output["seconds"] * fit_count / len(targets)
            peers[loop] = Measurement(seconds, float(np.mean(output["rsr"])))

    def build_result(
        setting: str, measurement: Measurement, label: str, loop: Loop
    ) -> BenchmarkResult:
        return BenchmarkResult(
            f"{form.upper()} sweep, {shape}, {len(ensemble.targets)} targets, {inputs}, {setting}",
            measurement.seconds,
            f"{label}: {loop}",
            peers[loop].seconds,
            note=f"RSR {measurement.rsr:.3f} against {peers[loop].rsr:.3f}, on {len(targets)} fits",
        )

    max_rsr = MAX_RSR_RATIO * max(default.rsr, *(peers[loop].rsr for loop in DEFAULT_LOOPS[form]))
    tuned_loop = min((loop for loop in peers if peers[loop].rsr <= max_rsr), key=peers.__getitem__)
    yield build_result(
        "defaults", default, "defaults", min(DEFAULT_LOOPS[form], key=peers.__getitem__)
    )
    yield build_result("defaults", default, "tuned", tuned_loop)
    sample = ensemble.select_targets(targets)
    for epochs in EPOCH_COUNTS:
        trial = _measure_sweep(sample, np.arange(len(targets)), inputs, form=form, epochs=epochs)
        if trial.rsr <= peers[tuned_loop].rsr:
            matched = _measure_sweep(ensemble, targets, inputs, form=form, epochs=epochs)
            yield build_result(f"{epochs} epochs", matched, "tuned", tuned_loop)
            break


def _measure_sweep(
    ensemble: Ensemble, targets: np.ndarray, inputs: str, **settings: object
) -> Measurement:
    seconds, result = measure_time(
        lambda: cross_validate(ensemble, ensembles.build_config(inputs, **settings))
    )
    return Measurement(seconds, compute_sample_rsr(result, targets))
