"""Network sweeps on a GPU, against the same sweeps on all of the machine's cores.

Both RSRs are held-out means over all targets. Without a CUDA device, there are no rows.
"""

from collections.abc import Iterator
from functools import partial

import torch

from benchmarks import ensembles
from benchmarks.harness import BenchmarkResult, measure_time
from training.fitting import cross_validate
from training.sweeps.runners import count_cores

FORMS = "mlp", "lstm"


def run_benchmarks(size: str) -> Iterator[BenchmarkResult]:
    """Yield a row for each form and set of inputs at `size`, unless it is `large`."""
    if size != "large" and torch.cuda.is_available():
        for form in FORMS:
            for inputs in ensembles.INPUTS:
                yield _compare_devices(size, form, inputs)


def _compare_devices(shape: str, form: str, inputs: str) -> BenchmarkResult:
    ensemble, seconds, rsr = ensembles.build_ensemble(shape), {}, {}
    for device in "cuda", "cpu":
        # This loads each device's kernels.
        warm_up_config = ensembles.build_config(inputs, form=form, epochs=1)
        cross_validate(ensembles.build_ensemble("small"), warm_up_config, device=device)
        config = ensembles.build_config(inputs, form=form)
        seconds[device], result = measure_time(
            partial(cross_validate, ensemble, config, device=device)
        )
        rsr[device] = result.metrics.rsr.mean()
    return BenchmarkResult(
        f"{form.upper()} sweep, {shape}, {inputs}, {torch.cuda.get_device_name()}",
        seconds["cuda"],
        f"Emulith on {count_cores()} cores",
        seconds["cpu"],
        note=f"RSR {rsr['cuda']:.3f} against {rsr['cpu']:.3f}",
    )
