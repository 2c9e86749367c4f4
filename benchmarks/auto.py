"""`auto` on the real GCAM runs, against AutoEmulate's comparison of its default emulators.

The peer runs once, in the first fold, and is scaled to all folds and the final fit. It gets each
emulator's default settings: its own default, a search over them, fits each fifty times more.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import yaml

from benchmarks.harness import ROOT, BenchmarkResult, measure_process, measure_time, run_peer
from emulators.tables import read_ensemble
from training.fitting import cross_validate
from training.sweeps.results import SweepResult

DATA_DIRECTORY = ROOT.parent / "shared" / "data" / "gcam"
FILES = {name: str(DATA_DIRECTORY / f"{name}.csv") for name in ("drivers", "impacts")}
CONFIG = {"inputs": ["global_temperature", "year"], "cv": ["gcm", "rcp"]}
WORKLOAD = "`auto` on GCAM, two schemes"


def run_benchmarks(size: str) -> Iterator[BenchmarkResult]:
    """Yield the comparison and the whole command's time, if `size` is `paper`."""
    if size != "paper" or not DATA_DIRECTORY.is_dir():
        return
    ensemble = read_ensemble(*FILES.values())
    seconds, result = measure_time(lambda: cross_validate(ensemble, CONFIG))
    fit_count = 1 + sum(len(scheme.fold_names) for scheme in result.plan.validation.schemes)
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        rsr = _write_first_fold(result, directory / "fold.npz")
        peer = run_peer("autoemulate_comparison.py", directory / "fold.npz")
        note = f"median RSR {rsr:.3f} against {peer['rsr']:.3f} ({peer['best']}), in one fold"
        yield BenchmarkResult(
            WORKLOAD, seconds, "AutoEmulate, no search", fit_count * peer["seconds"], note=note
        )

        (directory / "gcam.yaml").write_text(yaml.safe_dump({"data": FILES, **CONFIG}))
        seconds, megabytes = measure_process(["-m", "emulith", "sweep", "gcam.yaml"], directory)
        yield BenchmarkResult(
            WORKLOAD, seconds, is_command_line=True, note=f"peak memory {megabytes:,.0f} MB"
        )


def _write_first_fold(result: SweepResult, path: Path) -> float:
    """Write the fold without the constant target, and return Emulith's median RSR in it."""
    ensemble, feature_spec = result.plan.ensemble, result.plan.jobs["auto"].feature_spec
    scheme, std = result.plan.validation.schemes[0], ensemble.values.std(axis=(1, 2))
    test_mask, varying_mask = scheme.fold_indices == 0, std > 0
    inputs = (
        feature_spec.input_maps[0]
        .compute_inputs(feature_spec.features)[ensemble.year_indices]
        .swapaxes(0, 1)
    )
    np.savez(
        path,
        inputs=inputs,
        values=ensemble.values[varying_mask].transpose(1, 2, 0),
        test_mask=test_mask,
    )
    errors = (result.predictions["auto", scheme.name] - ensemble.values)[varying_mask][:, test_mask]
    return float(np.median(np.sqrt((errors**2).mean(axis=(1, 2))) / std[varying_mask]))
