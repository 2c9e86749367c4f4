"""ANFIS sweeps, against a loop of anfis-toolbox, which is sampled and scaled as in `networks`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import ensembles
from benchmarks.harness import BenchmarkResult, measure_time, run_peer
from benchmarks.sample import compute_sample_rsr, sample_targets, write_sample
from training.fitting import cross_validate
from training.forms.anfis.trainer import AnfisTrainer

SAMPLE_SIZE = 2
INPUTS = "10 own-region inputs"
# The overlaps of the peer's fuzzy sets. The first is its default, and the more accurate one counts.
OVERLAPS = 0.5, 2.0
LEARNING_RATE = 0.01


def run_benchmarks(size: str) -> Iterator[BenchmarkResult]:
    """Yield the comparison at `size`. The larger sizes are in `scaling`."""
    if size == "large":
        return
    ensemble, trainer = ensembles.build_ensemble(size), AnfisTrainer()
    config = ensembles.build_config(INPUTS, form="anfis")
    seconds, result = measure_time(
        partial(cross_validate, ensemble, config), 2 if size == "small" else 1
    )
    targets = sample_targets(result.plan, SAMPLE_SIZE)
    fit_count = len(ensemble.targets) * (len(result.plan.validation.schemes[0].fold_names) + 1)
    with TemporaryDirectory() as directory:
        sample_path = write_sample(result.plan, targets, Path(directory, "sample.npz"))
        run_loop = partial(run_peer, "anfis_toolbox_loop.py", sample_path, trainer.rules)
        trials = [run_loop(overlap, LEARNING_RATE, trainer.epochs) for overlap in OVERLAPS]
    peer = min(trials, key=lambda trial: np.mean(trial["rsr"]))
    rsr, peer_rsr = compute_sample_rsr(result, targets), np.mean(peer["rsr"])
    yield BenchmarkResult(
        f"ANFIS sweep, {size}, {INPUTS}",
        seconds,
        "anfis-toolbox, same rules and epochs",
        peer["seconds"] * fit_count / len(targets),
        note=f"RSR {rsr:.3f} against {peer_rsr:.3f}, on {len(targets)} fits",
    )
