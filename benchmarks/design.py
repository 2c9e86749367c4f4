"""The runs that `emulith design` saves against a Latin hypercube, at equal error.

Run `python -m benchmarks.design`. It times nothing, and prints the table of docs/analysis.md.
"""

import argparse
import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import qmc

from emulators import Emulator, RangeWarning
from emulators.analysis import design_first_runs, design_next_runs
from emulators.tables import read_ensemble
from physics import datasets
from physics.ebm.model import EnergyBalanceModel
from physics.ebm.nonlinear_two_layer import NonlinearTwoLayer
from physics.ebm.one_layer import OneLayer
from physics.ebm.two_layer import TwoLayer
from training import fit

FIRST_RUN_COUNT, BATCH_SIZE, FINAL_RUN_COUNT = 20, 20, 60
HYPERCUBE_RUN_COUNTS = 40, 60, 90, 135, 200
TEST_RUN_COUNT = 2000
DEEP_OCEAN = {"deep_heat_capacity": (50, 200), "exchange": (0.4, 1.2)}


@dataclass(frozen=True)
class Simulator:
    """An energy-balance model whose output is the warming in 2100 under RCP8.5."""

    model: type[EnergyBalanceModel]
    ranges: Mapping[str, tuple[float, float]]

    def scale_points(self, points: np.ndarray) -> pd.DataFrame:
        lower, upper = zip(*self.ranges.values(), strict=True)
        return pd.DataFrame(qmc.scale(points, lower, upper), columns=list(self.ranges))

    def run(self, runs: pd.DataFrame) -> np.ndarray:
        model = self.model(**{name: runs[name].to_numpy() for name in self.ranges})
        return model.run(datasets.rcp_forcing().loc[1850:2100, "rcp85"].to_numpy())[:, -1]

    def fit_emulator(self, runs: pd.DataFrame) -> Emulator:
        runs = name_runs(runs)
        impacts = runs[["member"]].assign(value=self.run(runs))
        return fit(read_ensemble(runs, impacts), "gp", cv=[{"random": {"folds": 2}}])


SIMULATORS = {
    "Two-layer": Simulator(
        TwoLayer,
        {"feedback": (0.6, 2), "heat_capacity": (5, 11), "forcing_scale": (0.8, 1.2)} | DEEP_OCEAN,
    ),
    "One-layer with a slow feedback": Simulator(
        OneLayer,
        {
            "feedback": (1.2, 2.8),
            "heat_capacity": (5, 30),
            "slow_feedback": (-0.5, 0.5),
            "memory_time": (10, 100),
        },
    ),
    "Nonlinear two-layer": Simulator(
        NonlinearTwoLayer,
        {
            "feedback": (0.8, 2),
            "heat_capacity": (5, 11),
            "feedback_by_temperature": (-0.04, 0.04),
            "feedback_by_forcing": (-0.02, 0.02),
            "slow_feedback": (-0.2, 0.2),
        }
        | DEEP_OCEAN,
    ),
}


def name_runs(runs: pd.DataFrame) -> pd.DataFrame:
    return runs.assign(member=[f"m{index}" for index in range(len(runs))])


def measure_savings(simulator: Simulator, seed_count: int) -> tuple[float, float, float]:
    """Return the design's RSR, and the equivalent runs of a random and an optimised hypercube."""
    input_count = len(simulator.ranges)
    test_points = np.random.default_rng(0).random((TEST_RUN_COUNT, input_count))
    test_runs = name_runs(simulator.scale_points(test_points))
    expected = simulator.run(test_runs)

    def measure_error(runs: pd.DataFrame) -> float:
        predicted = simulator.fit_emulator(runs).predict(test_runs)["value"].to_numpy()
        return np.log(np.sqrt(np.mean((predicted - expected) ** 2)) / expected.std())

    def design_runs(seed: int) -> pd.DataFrame:
        runs = design_first_runs(simulator.ranges, FIRST_RUN_COUNT, seed=seed).runs
        while len(runs) < FINAL_RUN_COUNT:
            emulator = simulator.fit_emulator(runs)
            batch = design_next_runs(emulator, BATCH_SIZE, ranges=simulator.ranges, seed=seed)
            runs = pd.concat([runs, batch.runs], ignore_index=True)
        return runs

    def match_hypercube(optimization: str | None) -> float:
        samplers = [
            qmc.LatinHypercube(input_count, optimization=optimization, rng=s) for s in seeds
        ]
        errors = [
            np.mean([measure_error(simulator.scale_points(s.random(count))) for s in samplers])
            for count in HYPERCUBE_RUN_COUNTS
        ]
        # A count beyond those measured is reported as the nearest one, which understates a saving.
        log_count = np.interp(-error, -np.minimum.accumulate(errors), np.log(HYPERCUBE_RUN_COUNTS))
        return float(np.exp(log_count))

    seeds = range(seed_count)
    error = np.mean([measure_error(design_runs(seed)) for seed in seeds])
    return float(np.exp(error)), match_hypercube(None), match_hypercube("random-cd")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.design", description=__doc__)
    parser.add_argument("--seeds", type=int, default=8, help="the designs of each kind and size")
    seed_count = parser.parse_args().seeds
    warnings.simplefilter("ignore", RangeWarning)
    print(f"| Model | Inputs | RSR from {FINAL_RUN_COUNT} runs | Random | Optimised |")
    print("|---|--:|--:|--:|--:|")
    for name, simulator in SIMULATORS.items():
        error, *counts = measure_savings(simulator, seed_count)
        cells = [f"{count:.0f} ({1 - FINAL_RUN_COUNT / count:.0%})" for count in counts]
        print(
            f"| {name} | {len(simulator.ranges)} | {error:.4f} | {' | '.join(cells)} |", flush=True
        )


if __name__ == "__main__":
    main()
