"""The growth of time and memory from the paper's size to ten times that size.

Each ensemble has a process of its own. The networks and ANFIS run few epochs, which increases the
fraction of overhead in their times.
"""

import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import ensembles
from benchmarks.harness import BenchmarkResult, measure_process, measure_time
from training.fitting import cross_validate

INPUTS = "10 own-region inputs"
# ANFIS takes minutes, so it is not among the default sizes.
FORMS = {
    "small": {},
    "paper": {"ols2": {}, "mlp": {"epochs": 1}},
    "large": {"anfis": {"epochs": 2}},
}


def run_benchmarks(size: str) -> Iterator[BenchmarkResult]:
    """Yield a result for each form of `size` and each larger ensemble."""
    if not FORMS[size]:
        return
    paper_seconds, paper_megabytes = _measure_in_subprocess(size, "paper")
    for shape in ensembles.SHAPES["large"]:
        seconds, megabytes = _measure_in_subprocess(size, shape)
        for form, settings in FORMS[size].items():
            epochs = f", {settings['epochs']} epoch(s)" if settings else ""
            note = (
                f"{seconds[form] / paper_seconds[form]:.1f} times the paper size's; peak memory of "
                f"all forms {megabytes:,.0f} MB, from {paper_megabytes:,.0f} MB"
            )
            yield BenchmarkResult(
                f"{form.upper()} sweep, {shape}{epochs}", seconds[form], note=note
            )


def _measure_in_subprocess(size: str, shape: str) -> tuple[dict[str, float], float]:
    """Return each form's seconds, and the peak memory in MB, which includes building the data."""
    with TemporaryDirectory() as directory:
        output_path = Path(directory, "seconds.json")
        arguments = ["-m", "benchmarks.scaling", size, shape, output_path]
        _, megabytes = measure_process(arguments, Path(directory))
        return json.loads(output_path.read_text()), megabytes


def _time_sweeps(size: str, shape: str, output_path: str) -> None:
    ensemble, seconds = ensembles.build_ensemble(shape), {}
    for form, settings in FORMS[size].items():
        config = ensembles.build_config(INPUTS, form=form, **settings)
        cross_validate(
            ensembles.build_ensemble("small"), config
        )  # Loads the libraries and kernels.
        seconds[form] = measure_time(partial(cross_validate, ensemble, config))[0]
    Path(output_path).write_text(json.dumps(seconds))


if __name__ == "__main__":
    _time_sweeps(*sys.argv[1:])
