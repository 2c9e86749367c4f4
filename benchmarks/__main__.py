"""Times Emulith beside its peers, and prints Markdown tables. Run nothing else meanwhile."""

import argparse
import importlib
import sys
import time
import traceback
from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from benchmarks.ensembles import SHAPES
from benchmarks.harness import BenchmarkResult, measure_time

TOPICS = [
    "reading",
    "least_squares",
    "networks",
    "gpu",
    "anfis",
    "auto",
    "scaling",
    "prediction",
    "stepping",
    "aggregation",
    "simulator",
    "ebm",
    "tracking",
    "commands",
]
DEFAULT_SIZES = ["small", "paper"]
TABLE_HEADER = "| Work | Emulith | Peer | Its time | Ratio | Notes |\n|---|--:|---|--:|--:|---|"


@cache
def measure_matmul_rate(precision: str) -> float:
    """Return the operations a second of a large matrix product on all cores."""
    matrix = np.random.default_rng(0).random((2000, 2000)).astype(precision)
    seconds, _ = measure_time(partial(np.matmul, matrix, matrix), 3)
    return 2 * len(matrix) ** 3 / seconds


def format_duration(seconds: float) -> str:
    """Return `seconds` to three significant digits, in s or ms."""
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{float(f'{seconds:.3g}'):,g} s"


def format_result(result: BenchmarkResult) -> str:
    """Return `result` as a line of the Markdown table."""
    notes = [result.note]
    if result.flops:
        fraction = result.flops / result.seconds / measure_matmul_rate(result.precision)
        notes.append(f"{fraction:.0%} of the matrix-product rate")
    peer_cells = ["", "", ""]
    if result.peer_seconds:
        ratio = float(f"{result.peer_seconds / result.seconds:.2g}")
        peer_cells = [result.peer, format_duration(result.peer_seconds), f"{ratio:,g}x"]
    workload = f"{result.workload}, command line" if result.is_command_line else result.workload
    cells = [workload, format_duration(result.seconds), *peer_cells, "; ".join(filter(None, notes))]
    return f"| {' | '.join(cells)} |"


def run_topic(topic: str, sizes: Sequence[str]) -> bool:
    """Print the table of `topic`, and return whether all `sizes` ran without an error."""
    print(f"\n## {topic}\n\n{TABLE_HEADER}", flush=True)
    start_time, succeeded = time.perf_counter(), True
    for size in sizes:
        try:
            for result in importlib.import_module(f"benchmarks.{topic}").run_benchmarks(size):
                print(format_result(result), flush=True)
        except Exception:  # A run takes many minutes, so the other topics still proceed.
            traceback.print_exc()
            succeeded = False
    print(f"\nThis topic took {time.perf_counter() - start_time:.0f} s.", flush=True)
    return succeeded


def main() -> None:
    """Run the requested topics, and exit with an error if one failed."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--topics", nargs="+", choices=TOPICS, default=TOPICS)
    parser.add_argument("--sizes", nargs="+", choices=SHAPES, default=DEFAULT_SIZES)
    arguments = parser.parse_args()
    rates = (
        f"{measure_matmul_rate(precision) / 1e9:.0f} GFLOP/s in {precision}"
        for precision in ("float32", "float64")
    )
    print(f"Matrix-product rate: {', '.join(rates)}")
    failed_topics = [topic for topic in arguments.topics if not run_topic(topic, arguments.sizes)]
    if failed_topics:
        sys.exit(f"Failed topics: {', '.join(failed_topics)}")


if __name__ == "__main__":
    main()
