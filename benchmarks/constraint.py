"""How often the 90% ranges of `emulith constrain` hold truths from the two-layer model.

Run `python -m benchmarks.constraint`. It times nothing, and prints the table of docs/analysis.md.
"""

import argparse

import pandas as pd

from tests.support.analysis_cases import fit_two_layer_emulator
from tests.support.two_layer_truths import run_trial

SAMPLE_COUNT = 200
# The tests use the seeds below this one.
FIRST_SEED = 1000


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.constraint", description=__doc__)
    parser.add_argument("--truths", type=int, default=200, help="the number of truths")
    seeds = range(FIRST_SEED, FIRST_SEED + parser.parse_args().truths)
    emulator, _ = fit_two_layer_emulator()
    trials = [run_trial(emulator, seed, SAMPLE_COUNT) for seed in seeds]
    covered, width_ratios = zip(*trials, strict=True)
    print("| Quantity | Truths within the 90% range |\n|---|--:|")
    for name, fraction in pd.DataFrame(covered).mean().items():
        print(f"| {name} | {fraction:.1%} |")
    print(
        f"\nMedian width in 2100, relative to the prior's: {pd.Series(width_ratios).median():.2f}"
    )


if __name__ == "__main__":
    main()
