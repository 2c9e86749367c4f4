"""The unit of a sweep's work: fitting one emulator, on some targets, in some folds."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from emulators.forms.lstm import Lstm
from emulators.forms.mlp import Mlp
from emulators.model.forward import FittedModel
from emulators.model.stack import ModelStack, merge_stacks
from emulators.ops.kernels import prefer_kernels
from training.forms.constrained_fit import fit_constrained
from training.forms.devices import read_work_clock
from training.forms.groups import splits_groups
from training.forms.trainer import Demand, FitContext, ModelChoice
from training.sweeps.device_stacks import move_networks
from training.sweeps.explanation import Explanation, explain_fit
from training.sweeps.held_out_variances import compute_held_out_variances
from training.sweeps.importance import sum_shuffled_errors
from training.sweeps.jobs import Job
from training.sweeps.target_subset import TargetSubset
from training.sweeps.unseen_categories import predict_held_out_runs


@dataclass(frozen=True, eq=False)
class Task:
    """One call of a trainer.

    Attributes:
        job: The name of the emulator.
        scheme: The name of the validation scheme, or None for the final fit on all scenarios.
        training_mask: Whether each fold trains on each scenario, [fold, scenario].
        targets: Indices of the ensemble's targets.
        demand: The estimated time and memory.
        key: A digest of everything that determines the result.
    """

    job: str
    scheme: str | None
    training_mask: np.ndarray
    targets: np.ndarray
    demand: Demand
    key: str

    @property
    def validation_mask(self) -> np.ndarray:
        """Whether some fold of this task holds out each scenario, [scenario]."""
        return ~self.training_mask.all(axis=0)


@dataclass(frozen=True, eq=False)
class ValidationResult:
    """The result of a task that has a scheme. `target` axes follow `Task.targets`.

    Attributes:
        failed_mask: Whether a prediction is non-finite in any fold, [target].
        predictions: Out-of-fold values, [target, held-out scenario, year].
        parameter_counts: The parameters per target, summed over the folds, [target].
        training_seconds: The training time per target, summed over the folds, [target].
        prediction_seconds: The prediction time per target, summed over the folds, [target].
        loss_sums: The sum of `sum_losses` over the folds' networks, if the trainer records losses.
        variances: The relative variances of `predictions`, if a model is a Gaussian process.
        shuffled_errors: The result of `sum_shuffled_errors`, unless the job defers its explanation
            or a fold splits correlated runs.
        fold_models: Each fold's models, if `shuffled_errors` are deferred.
    """

    failed_mask: np.ndarray
    predictions: np.ndarray
    parameter_counts: np.ndarray
    training_seconds: np.ndarray
    prediction_seconds: np.ndarray
    loss_sums: np.ndarray | None = None
    variances: np.ndarray | None = None
    shuffled_errors: np.ndarray | None = None
    fold_models: Sequence[Sequence[FittedModel]] | None = None


@dataclass(frozen=True, eq=False)
class FinalFitResult:
    """The result of a task that fits all scenarios. `target` axes follow `Task.targets`.

    Attributes:
        failed_mask: Whether a prediction is non-finite, [target].
        explanation: The response curves, unless the job defers them.
        stacks: The models, with the full emulator's target and column indices. Empty if the form
            cannot be saved.
        choices: The candidate models that the trainer selected.
    """

    failed_mask: np.ndarray
    explanation: Explanation | None
    stacks: tuple[ModelStack, ...]
    choices: tuple[ModelChoice, ...]


type TaskResult = ValidationResult | FinalFitResult


@dataclass(frozen=True, eq=False)
class _FoldFits:
    """Each fold's models, and a mask [fold, target] of the targets that had training data."""

    models: list[list[FittedModel]]
    fitted_mask: np.ndarray
    choices: tuple[ModelChoice, ...]
    seconds: float
    loss_sums: np.ndarray | None


def run_task(job: Job, task: Task, context: FitContext) -> TaskResult:
    """Fit the models of a task, and evaluate them.

    Args:
        job: The trainer and the data.
        task: The targets and folds to fit.
        context: The seed, the device and the cancellation event.

    Returns:
        A `FinalFitResult` if `task.scheme` is None, and otherwise a `ValidationResult`.
    """
    return run_tasks(job, [task], context)[0]


def run_tasks(job: Job, tasks: Sequence[Task], context: FitContext) -> list[TaskResult]:
    """Run `tasks`, which have equal `targets`, as `run_task` does, in one trainer call."""
    subset, results = TargetSubset(job.feature_spec, tasks[0].targets), list[TaskResult]()
    # Divergence is reported in `failed_mask`, so NumPy's warnings would be redundant.
    with np.errstate(all="ignore"):
        for task, fits in zip(tasks, _fit_folds(job, tasks, context), strict=True):
            # Training a network on the CPU has already paid for Numba's start.
            forms = (stack.form for models in fits.models for stack in _select_stacks(models))
            has_kernels = context.device == "cpu" and any(isinstance(f, Mlp | Lstm) for f in forms)
            with prefer_kernels() if has_kernels else nullcontext():
                if task.scheme is None:
                    results.append(_evaluate_final_fit(job, subset, fits, context))
                else:
                    results.append(_evaluate_folds(job, subset, task, fits, context))
    return results


def _fit_folds(job: Job, tasks: Sequence[Task], context: FitContext) -> list[_FoldFits]:
    """Fit the folds of all `tasks` together, and return each task's. All folds count equal time."""
    start_time, targets = read_work_clock(), tasks[0].targets
    training_mask = np.concatenate([task.training_mask for task in tasks])
    training_sets = list(job.build_training_sets(targets, training_mask))
    loss_sums: list[tuple[int, np.ndarray]] = []
    if job.trainer.records_losses:
        context = replace(context, loss_sums=loss_sums)
    results = fit_constrained(job.trainer, training_sets, context)
    fold_seconds = (read_work_clock() - start_time) / len(training_mask)
    models: list[list[FittedModel]] = [[] for _ in training_mask]
    choices: list[set[ModelChoice]] = [set() for _ in training_mask]
    fitted_mask = np.zeros((len(training_mask), len(targets)), bool)
    for training_set, result in zip(training_sets, results, strict=True):
        models[training_set.fold] += result.models
        choices[training_set.fold].update(result.choices)
        fitted_mask[training_set.fold, training_set.targets] = True
    fold_offsets = accumulate((len(task.training_mask) for task in tasks), initial=0)
    return [
        _FoldFits(
            models[start:stop],
            fitted_mask[start:stop],
            tuple(sorted(set().union(*choices[start:stop]))),
            fold_seconds * (stop - start),
            _add_arrays([sums for fold, sums in loss_sums if start <= fold < stop]),
        )
        for start, stop in pairwise(fold_offsets)
    ]


def _add_arrays(arrays: Sequence[np.ndarray]) -> np.ndarray | None:
    return np.sum(arrays, axis=0) if arrays else None


def _evaluate_folds(
    job: Job, subset: TargetSubset, task: Task, fits: _FoldFits, context: FitContext
) -> ValidationResult:
    start_time = read_work_clock()
    target_count, validation_mask = len(task.targets), task.validation_mask
    predictions = np.empty((target_count, validation_mask.sum(), len(subset.spec.ensemble.years)))
    failed_mask = np.zeros(target_count, bool)
    fold_models = [_merge_models(models) for models in fits.models]
    fold_predictors = [move_networks(models, context.device) for models in fold_models]
    folds = zip(task.training_mask, fold_predictors, fits.fitted_mask, strict=True)
    for training_mask, predictors, fitted_mask in folds:
        values = predict_held_out_runs(subset, predictors, training_mask)
        failed_mask |= ~np.isfinite(values).all(axis=(1, 2))
        values[~fitted_mask] = np.nan
        if totals := subset.outputs.totals:
            totals.write_sums(values)
        predictions[:, ~training_mask[validation_mask]] = values
    spec = subset.spec
    predictions[:, ~spec.driver_mask[spec.year_indices].T[validation_mask]] = np.nan
    prediction_seconds = read_work_clock() - start_time
    stacks = [stack for models in fits.models for stack in _select_stacks(models)]
    shuffled_errors = None
    is_leaking = any(splits_groups(mask, job.group_ids) for mask in task.training_mask)
    if not (is_leaking or job.defers_explanation):
        shuffled_errors = sum_shuffled_errors(
            subset, fold_predictors, task.training_mask, context.seed
        )
    return ValidationResult(
        failed_mask,
        predictions,
        _count_parameters(stacks, target_count),
        np.full(target_count, fits.seconds / target_count),
        np.full(target_count, prediction_seconds / target_count),
        fits.loss_sums,
        compute_held_out_variances(subset, fold_models, task.training_mask),
        shuffled_errors,
        fold_models if job.defers_explanation and not is_leaking else None,
    )


def _evaluate_final_fit(
    job: Job, subset: TargetSubset, fits: _FoldFits, context: FitContext
) -> FinalFitResult:
    models = _merge_models(fits.models[0])
    predictors = move_networks(models, context.device)
    values = subset.predict(predictors, subset.features[:, :1])
    return FinalFitResult(
        ~np.isfinite(values).all(axis=(1, 2)),
        None if job.defers_explanation else explain_fit(subset, predictors, context.seed),
        tuple(map(subset.restore_indices, _select_stacks(models))),
        fits.choices,
    )


def _merge_models(models: Sequence[FittedModel]) -> list[FittedModel]:
    """Merge the stacks, since each model's forward pass reads the columns of all targets."""
    other_models = [model for model in models if not isinstance(model, ModelStack)]
    return [*merge_stacks(_select_stacks(models)), *other_models]


def _select_stacks(models: Sequence[FittedModel]) -> list[ModelStack]:
    return [model for model in models if isinstance(model, ModelStack)]


def _count_parameters(stacks: Sequence[ModelStack], target_count: int) -> np.ndarray:
    """Divide each stack's parameters equally among its outputs, and sum them by target."""
    counts = np.zeros(target_count)
    for stack in stacks:
        stack_count = sum(array.size for array in stack.parameters.values())
        counts[stack.targets] += (stack.weight[:, 0] > 0) * stack_count / stack.targets.size
    return counts
