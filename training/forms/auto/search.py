"""The candidates of `auto`, and the conditions under which the expensive ones are tried."""

from dataclasses import replace
from itertools import chain

import numpy as np

from training.forms.auto.candidates import (
    DEFAULT_TIME_SCALES,
    Candidate,
    Network,
    Process,
    RidgePath,
)
from training.forms.auto.networks import FixedLengthMlpTrainer
from training.forms.auto.trials import MAX_SAMPLED_SETS, Race
from training.forms.gaussian_process.trainer import GaussianProcessTrainer
from training.forms.polynomial.trainer import Ols1Trainer, Ols2iTrainer, Ols2Trainer
from training.forms.training_set import TrainingSet

PENALTIES: tuple[float, ...] = 1e-9, 1e-5, 1e-4, 1e-3, 1e-2, 0.05, 0.25, 1.0
TIME_SCALES: tuple[tuple[int, ...], ...] = (), (4,), DEFAULT_TIME_SCALES, (2, 12, 80)

# No further candidate is tried below this standardised RMSE.
NEGLIGIBLE_RMSE = 3e-4
# A change has helped if it multiplies the RMSE by less than this.
GAIN_RATIO = 0.97
# A candidate has lost if its RMSE is this many times the best. An early one can still improve more.
MAX_EARLY_RATIO, MAX_LATE_RATIO = 1.4, 1.1
# Transforms are tried if the targets' mean absolute skewness exceeds this.
MIN_SKEWNESS = 0.5
# The data have little noise if some candidate's standardised RMSE is below this.
MAX_LOW_NOISE_RMSE = 0.2
# Fewer runs than this do not determine length scales, or validate a flexible extrapolation.
MIN_RUN_COUNT = 12
# Gaussian processes are cheap up to this many sampled targets, or this many rows.
MAX_CHEAP_TARGETS, MAX_CHEAP_ROWS = 2, 1_000


def _define_network(
    name: str, activation: str, steps: int, layers: int, sparsity: float, weight_decay: float
) -> dict[tuple[int, ...], Network]:
    """Return a network without and with means, by its time scales."""
    trainer = FixedLengthMlpTrainer.model_validate(
        {"steps": steps, "hidden": (32,) * layers, "sparsity": sparsity}
        | {"weight_decay": weight_decay}
        # An explicit `silu` would refuse `increasing_in`, where the default changes to `tanh`.
        | ({} if activation == "silu" else {"activation": activation})
    )
    return {
        scales: Network(name=name, time_scales=scales, trainer=trainer)
        for scales in ((), DEFAULT_TIME_SCALES)
    }


MEAN = RidgePath(name="mean", trainer=Ols1Trainer, penalties=(1e12,))
POLYNOMIALS = {
    scales: tuple(
        RidgePath(name=name, time_scales=scales, trainer=trainer, penalties=PENALTIES)
        for name, trainer in (("ols1", Ols1Trainer), ("ols2", Ols2Trainer), ("ols2i", Ols2iTrainer))
    )
    for scales in TIME_SCALES
}
OLS1 = POLYNOMIALS[()][0]
SHORT_NETWORKS = _define_network("sparse tanh mlp", "tanh", 400, 2, 0.02, 0.1)
MEDIUM_NETWORKS = _define_network("mlp", "silu", 1600, 2, 0.005, 0.1)
MEDIUM_TANH_NETWORKS = _define_network("tanh mlp", "tanh", 1600, 2, 0.005, 0.1)
LONG_NETWORKS = _define_network("long-trained tanh mlp", "tanh", 4000, 2, 0.001, 0.02)
DEEP_NETWORKS = _define_network("deep mlp", "silu", 4000, 3, 0.001, 0.02)
_PROCESS_TRAINER = GaussianProcessTrainer(sample=250, inducing=400, components_above=8)
PROCESSES: dict[tuple[int, ...], Process] = {
    scales: Process(name="gp", time_scales=scales, trainer=_PROCESS_TRAINER)
    for scales in ((), DEFAULT_TIME_SCALES)
}
# For schemes that keep a held-out run's climate model in training.
RUN_PROCESSES = {
    scales: replace(
        process,
        name="gp for new runs",
        trainer=_PROCESS_TRAINER.model_copy(update={"tune_for": "new_runs"}),
    )
    for scales, process in PROCESSES.items()
}


def _define_transformed(scales: tuple[int, ...]) -> dict[Candidate, Candidate]:
    """Map the candidates with these time scales that may take a transform to those that do."""
    linear, _, products = POLYNOMIALS[scales]
    process, network = PROCESSES[scales], MEDIUM_NETWORKS[scales]
    return {
        linear: replace(linear, transforms_targets=True, penalties=PENALTIES[:1]),
        products: replace(products, transforms_targets=True, penalties=PENALTIES[:5:2]),
        process: replace(process, transforms_targets=True),
        network: replace(network, transforms_targets=True),
    }


TRANSFORMED = _define_transformed(()) | _define_transformed(DEFAULT_TIME_SCALES)
_FLEXIBLE_ROWS = (
    SHORT_NETWORKS,
    PROCESSES,
    MEDIUM_TANH_NETWORKS,
    MEDIUM_NETWORKS,
    LONG_NETWORKS,
    DEEP_NETWORKS,
    RUN_PROCESSES,
)
# In order of preference: where errors are about equal, an earlier one is selected.
CANDIDATES: tuple[Candidate, ...] = (
    MEAN,
    *(candidate for row in POLYNOMIALS.values() for candidate in row),
    *(candidate for row in _FLEXIBLE_ROWS for candidate in row.values()),
    *TRANSFORMED.values(),
)


def run_search(race: Race) -> None:
    """Try the cheap candidates, and each expensive one only for the sectors where it may win."""
    candidate: Candidate
    for candidate in MEAN, *POLYNOMIALS[()]:
        race.run_trials(candidate)
    for scales, short_network in SHORT_NETWORKS.items():
        for candidate in (*(POLYNOMIALS[scales] if scales else ()), short_network):
            race.run_trials(candidate, race.get_rmse() > NEGLIGIBLE_RMSE)
    plain_rmse, memory_rmse = (race.get_rmse(*POLYNOMIALS[s]) for s in SHORT_NETWORKS)
    for scales in TIME_SCALES[1::2]:
        for candidate in POLYNOMIALS[scales]:
            race.run_trials(
                candidate, _is_competitive(race, memory_rmse) & (memory_rmse < plain_rmse)
            )

    plain_rmse, memory_rmse = (
        race.get_rmse(*POLYNOMIALS[scales], network) for scales, network in SHORT_NETWORKS.items()
    )
    # Each later candidate is tried either with means or without them.
    needs_memory = memory_rmse < GAIN_RATIO * plain_rmse
    for scales, sector_mask in ((), ~needs_memory), (DEFAULT_TIME_SCALES, needs_memory):
        _try_flexible_models(race, scales, sector_mask & (race.get_rmse() > NEGLIGIBLE_RMSE))


def _try_flexible_models(race: Race, scales: tuple[int, ...], sector_mask: np.ndarray) -> None:
    transform_mask = _try_transformed_polynomials(race, scales, sector_mask)
    process_mask = sector_mask & _is_process_affordable(race)
    race.run_trials(PROCESSES[scales], process_mask)
    if _has_few_rows(race):  # Under a transform, each fold learns its own hyperparameters.
        race.run_trials(TRANSFORMED[PROCESSES[scales]], process_mask & transform_mask)
    race.run_trials(RUN_PROCESSES[scales], process_mask & race.splits_groups)

    linear_rmse = race.get_rmse(*(row[0] for row in POLYNOMIALS.values()))
    short_rmse = race.get_rmse(SHORT_NETWORKS[scales])
    low_noise_mask = race.get_rmse() < MAX_LOW_NOISE_RMSE
    network_mask = sector_mask & (race.get_rmse() < GAIN_RATIO * linear_rmse)
    # Short training cannot reach a small error, so its own result says little there.
    network_mask &= _is_competitive(race, short_rmse, MAX_EARLY_RATIO) | low_noise_mask
    if not _has_many_runs(race):
        # So few runs cannot show how an unbounded activation extrapolates.
        race.run_trials(MEDIUM_TANH_NETWORKS[scales], network_mask)
        return
    race.run_trials(MEDIUM_NETWORKS[scales], network_mask)
    race.run_trials(TRANSFORMED[MEDIUM_NETWORKS[scales]], network_mask & transform_mask)

    medium_rmse = race.get_rmse(MEDIUM_NETWORKS[scales])
    polynomial_rmse = race.get_rmse(*chain.from_iterable(POLYNOMIALS.values()))
    network_mask &= medium_rmse < GAIN_RATIO * np.minimum(short_rmse, polynomial_rmse)
    # Longer training is expected to gain at most as much again.
    network_mask &= medium_rmse**2 < MAX_LATE_RATIO * race.get_rmse() * short_rmse
    # Bounded activations resist noise, and depth resolves finer structure.
    low_noise_mask = race.get_rmse() < MAX_LOW_NOISE_RMSE
    race.run_trials(LONG_NETWORKS[scales], network_mask & ~low_noise_mask)
    race.run_trials(DEEP_NETWORKS[scales], network_mask & low_noise_mask)


def _try_transformed_polynomials(
    race: Race, scales: tuple[int, ...], sector_mask: np.ndarray
) -> np.ndarray:
    """Try a transform on the skewed sectors, and return the mask of those where it helps."""
    skewness = race.average_by_sector(np.hstack(list(map(_compute_skewness, race.training_sets))))
    race.run_trials(TRANSFORMED[OLS1], sector_mask & (skewness > MIN_SKEWNESS))
    has_helped = race.get_rmse(TRANSFORMED[OLS1]) < GAIN_RATIO * race.get_rmse(OLS1)
    candidates = [TRANSFORMED[candidate] for candidate in POLYNOMIALS[scales][::2]]
    for candidate in candidates:
        race.run_trials(candidate, sector_mask & has_helped)
    return race.get_rmse(*candidates) < GAIN_RATIO * race.get_rmse(*POLYNOMIALS[scales])


def _compute_skewness(training_set: TrainingSet) -> np.ndarray:
    _, outputs, weights = training_set.get_observed_rows()
    return np.abs(np.average(outputs * outputs * outputs, axis=0, weights=weights))


def _is_competitive(race: Race, rmse: np.ndarray, max_ratio: float = MAX_LATE_RATIO) -> np.ndarray:
    return rmse < max_ratio * race.get_rmse()


def _has_many_runs(race: Race) -> bool:
    return all(len(item.group_ids) >= MIN_RUN_COUNT for item in race.training_sets)


def _has_few_rows(race: Race) -> bool:
    return all(item.observed_row_count <= MAX_CHEAP_ROWS for item in race.training_sets)


def _is_process_affordable(race: Race) -> np.ndarray:
    is_cheap = sum(len(item.targets) for item in race.training_sets) <= MAX_CHEAP_TARGETS
    # The final fit repeats the processes for each set, such as each region with its own drivers.
    low_noise_mask = (race.get_rmse() < MAX_LOW_NOISE_RMSE) & (race.set_count <= MAX_SAMPLED_SETS)
    return is_cheap | (_has_many_runs(race) & (_has_few_rows(race) | low_noise_mask))
