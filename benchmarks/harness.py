"""What every benchmark shares: its result, timers, and the peers' environment."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PEER_PYTHON = ROOT / ".peers" / "bin" / "python"
# Linux counts a parent's memory in its child's peak, so a bare interpreter starts each command.
TIMER_PROGRAM = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class BenchmarkResult:
    """One workload, timed for Emulith and, where there is one, for its fastest peer.

    Attributes:
        workload: What was timed.
        seconds: Emulith's time.
        peer: The peer's name and settings.
        peer_seconds: The peer's time.
        is_command_line: Whether the times are of whole processes.
        flops: The floating-point operations of a kernel's matrix products.
        precision: The data type of those operations.
        note: Accuracy, memory, and any sampling of the peer.
    """

    workload: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    is_command_line: bool = False
    flops: float | None = None
    precision: str = "float32"
    note: str = ""


def measure_time[Result](
    function: Callable[[], Result], repeat_count: int = 1
) -> tuple[float, Result]:
    """Return the least wall time of `repeat_count` calls, and the last result."""
    times = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def measure_process(
    arguments: Sequence[object], working_directory: Path, source_directory: Path = ROOT
) -> tuple[float, float]:
    """Return the wall seconds and the peak memory in MB of `python ARGUMENTS`.

    The process imports Emulith from `source_directory`, and logs to a store in `working_directory`.
    The memory is that of the largest process, if it starts others.
    """
    command = [sys.executable, "-Sc", TIMER_PROGRAM, sys.executable, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(source_directory)}
    environment.pop("MLFLOW_TRACKING_URI", None)
    output = subprocess.check_output(command, cwd=working_directory, env=environment)
    seconds, kilobytes = output.split()
    return float(seconds), int(kilobytes) / 1024


def run_peer(script: str, *arguments: object) -> dict[str, Any]:
    """Run `benchmarks/peers/SCRIPT` in the peers' own environment (`make peers`).

    The script times itself, and prints one JSON object as its last line.
    """
    command = [str(PEER_PYTHON), str(ROOT / "benchmarks" / "peers" / script), *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])
