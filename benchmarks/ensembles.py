"""The synthetic ensembles that sweeps are timed on, all from the reference simulator."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from emulators.data.ensemble import Column, Drivers, Ensemble, Target
from emulators.tables import read_ensemble
from physics.impacts import simulate

# Not the simulator's default seed, on which the forms' defaults were chosen.
SEED = 7
SHAPES = {"small": ["small"], "paper": ["paper"], "large": ["10x targets", "10x scenarios"]}
REGIONAL_CLIMATE = ["temperature", "precipitation"] + [
    f"{name}_q{quarter}" for name in ("temperature", "precipitation") for quarter in (1, 3)
]
QUARTERLY = ["temperature_q?", "precipitation_q?"]
ECONOMY = ["population", "gdp", "gdp_per_capita"]
INPUTS: dict[str, list[Any]] = {
    "10 own-region inputs": ["global_temperature", "own_*", *ECONOMY],
    "260 shared inputs": [
        "global_temperature",
        *({"variable": name, "regions": "all"} for name in QUARTERLY + ECONOMY),
    ],
}
VARIABLES = {
    "*precipitation*": {"transform": "log_ratio", "relative_to": [1991, 2010]},
    **{name: {"transform": "log_ratio", "relative_to": 2005} for name in ECONOMY},
}


def build_config(inputs: str, **emulator: Any) -> dict[str, Any]:
    """Return one emulator on one of `INPUTS`, with four folds that split no climate's runs."""
    return {
        "emulators": {"emulator": {"inputs": INPUTS[inputs], **emulator}},
        "variables": VARIABLES,
        "groups": ["gcm", "rcp"],
        "cv": [{"random": {"together": ["gcm", "rcp"]}}],
    }


@cache
def build_ensemble(shape: str, seed: int = SEED) -> Ensemble:
    """Return 170 targets, 100 scenarios and 95 years for `paper`; 20, 20 and 95 for `small`."""
    if shape == "10x targets":
        return _multiply_targets(build_ensemble("paper", seed))
    if shape == "10x scenarios":
        return _multiply_scenarios([_simulate_ensemble(seed + index, {}) for index in range(10)])
    selection = {"ssp": ["ssp2"], "region": ["BRA", "USA"]} if shape == "small" else {}
    return _simulate_ensemble(seed, selection)


def _simulate_ensemble(seed: int, select: dict[str, list[str]]) -> Ensemble:
    """Simulate, and add `own_*` drivers: means over each impact region's climate regions."""
    simulated = read_ensemble(*simulate(seed=seed), select=select)
    drivers = simulated.drivers
    source_indices = {
        Column(f"own_{name}", region): [drivers.columns.index(Column(name, s)) for s in sources]
        for name in REGIONAL_CLIMATE
        for region, sources in simulated.regions.items()
    }
    means = np.stack(
        [drivers.values[..., indices].mean(-1) for indices in source_indices.values()], axis=-1
    )
    values = np.concatenate([drivers.values, means], axis=-1)
    return replace(
        simulated,
        drivers=replace(drivers, columns=(*drivers.columns, *source_indices), values=values),
    )


def _multiply_targets(paper: Ensemble) -> Ensemble:
    """Return ten random mixtures of each target with another sector of its region."""
    generator = np.random.default_rng(0)
    regions = np.array([region for _, region in paper.targets])
    scaled = paper.values / paper.values.std(axis=(1, 2), keepdims=True).clip(1e-12)
    mixed = {}
    for copy in range(10):
        for index, (sector, region) in enumerate(paper.targets):
            other_index = generator.choice(np.flatnonzero(regions == region))
            mixture = scaled[index] + generator.uniform(0, 0.3) * scaled[other_index]
            mixed[Target(f"{sector}_{copy}", region)] = mixture
    return replace(paper, targets=tuple(mixed), values=np.array(list(mixed.values())), units={})


def _multiply_scenarios(runs: list[Ensemble]) -> Ensemble:
    """Concatenate `runs`. The weather of each counts as five further GCMs."""
    first_drivers = runs[0].drivers
    labels = [
        run.scenarios.assign(gcm=run.scenarios["gcm"] + f" {i}") for i, run in enumerate(runs)
    ]
    values = np.concatenate([run.drivers.values for run in runs])
    drivers = Drivers(
        pd.concat(labels, ignore_index=True), first_drivers.years, first_drivers.columns, values
    )
    return replace(runs[0], drivers=drivers, values=np.hstack([run.values for run in runs]))
