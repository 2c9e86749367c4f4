"""A sweep's inputs and folds for a sample of its targets, as a file that a peer can read."""

from pathlib import Path

import numpy as np

from training.forms.neural.mlp import MlpTrainer
from training.sweeps.plan import SweepPlan
from training.sweeps.results import SweepResult


def sample_targets(plan: SweepPlan, count: int) -> np.ndarray:
    """Return about `count` evenly spaced target indices, of different sectors and regions."""
    target_count = len(plan.ensemble.targets)
    return np.unique((np.arange(count) * (target_count + 13) // count + 1) % target_count)


def write_sample(plan: SweepPlan, targets: np.ndarray, path: Path) -> Path:
    """Write the data of some targets to a .npz file.

    Args:
        plan: A sweep with one emulator and one validation scheme.
        targets: Indices of the ensemble's targets.
        path: The file. Its arrays are `inputs` [group, scenario, year, input], `values` [target,
            scenario, year], each target's index in `groups`, each scenario's index in `folds`, and
            the mask `stopping` [fold, scenario] of the scenarios for early stopping.

    Returns:
        `path`.
    """
    [job], [scheme] = plan.jobs.values(), plan.validation.schemes
    spec, ensemble = job.feature_spec, plan.ensemble
    input_maps = list(dict.fromkeys(spec.input_maps[target] for target in targets))
    training_mask = np.arange(len(scheme.fold_names))[:, None] != scheme.fold_indices
    stopping_mask = np.zeros_like(training_mask)
    for training_set in job.build_training_sets(targets[:1], training_mask):
        mask = training_set.draw_validation_mask(MlpTrainer().stopping_share, plan.config.seed)
        stopping_mask[training_set.fold, training_mask[training_set.fold]] = mask
    np.savez(
        path,
        inputs=[
            input_map.compute_inputs(spec.features)[ensemble.year_indices].swapaxes(0, 1)
            for input_map in input_maps
        ],
        groups=[input_maps.index(spec.input_maps[target]) for target in targets],
        values=ensemble.values[targets],
        folds=scheme.fold_indices,
        stopping=stopping_mask,
    )
    return path


def compute_sample_rsr(result: SweepResult, targets: np.ndarray) -> float:
    """Return the mean RSR of the fits that a peer makes: the i-th of `targets` in the i-th fold."""
    [scheme], [predictions] = result.plan.validation.schemes, result.predictions.values()
    values = result.plan.ensemble.values[targets]
    squared_errors = (predictions[targets] - values) ** 2
    test_mask = np.arange(len(targets))[:, None] % len(scheme.fold_names) == scheme.fold_indices
    errors = np.sqrt(np.mean(squared_errors, axis=(1, 2), where=test_mask[..., None]))
    return float(np.mean(errors / values.std(axis=(1, 2))))
