"""Combining one emulator's task results into its predictions, scores and saved model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from emulators import Emulator
from emulators.model.forward import FittedModel
from emulators.model.stack import ModelStack, merge_stacks
from training.config.emulators import EmulatorConfig
from training.sweeps.assembly import assemble_emulator, build_card
from training.sweeps.explanation import Explanation, explain_fit
from training.sweeps.importance import compute_importance, sum_shuffled_errors
from training.sweeps.jobs import Job
from training.sweeps.plan import SweepPlan
from training.sweeps.result_tables import EmulatorScores, ResultTables
from training.sweeps.results import SweepResult
from training.sweeps.target_subset import TargetSubset
from training.sweeps.tasks import FinalFitResult, Task, TaskResult, ValidationResult
from training.validation.folds import Scheme
from training.validation.intervals import HeldOutValues, validate_intervals
from training.validation.metrics import compute_scores

BYTES_PER_PARAMETER = 8


@dataclass(frozen=True, eq=False)
class ScoredEmulator:
    """One emulator's part of a `SweepResult`.

    Attributes:
        scores: The source of its rows in the result tables.
        predictions: Out-of-fold values [target, scenario, year], by scheme name.
        emulator: The final fit, or None if it cannot be saved.
    """

    scores: EmulatorScores
    predictions: dict[str, np.ndarray]
    emulator: Emulator | None


def score_emulator(
    plan: SweepPlan, emulator_config: EmulatorConfig, results: Mapping[Task, TaskResult]
) -> ScoredEmulator:
    """Score an emulator, fit its intervals, and assemble its final fit.

    Args:
        plan: The sweep.
        emulator_config: One of the sweep's emulators.
        results: The result of each of that emulator's tasks.

    Returns:
        Its scores, out-of-fold predictions and final fit.
    """
    ensemble, job, schemes = plan.ensemble, plan.jobs[emulator_config.name], plan.validation.schemes
    # The plan's order makes the sums independent of the order of completion.
    ordered = {task: results[task] for task in plan.tasks if task.job == job.name}
    validations = {scheme.name: _merge_validations(job, scheme, ordered) for scheme in schemes}
    final_fits = {task: r for task, r in ordered.items() if isinstance(r, FinalFitResult)}
    target_order = np.concatenate([task.targets for task in final_fits]).argsort()
    failed_masks: dict[str | None, np.ndarray] = {
        name: validation.failed_mask for name, validation in validations.items()
    }
    failed_masks[None] = np.hstack([fit.failed_mask for fit in final_fits.values()])[target_order]
    predictions = [
        HeldOutValues(scheme, result.predictions, result.variances)
        for scheme, result in zip(schemes, validations.values(), strict=True)
    ]
    metrics = {
        p.scheme.name: compute_scores(ensemble.values, p.values, p.scheme, plan.run_weights)
        for p in predictions
    }
    pooled_rmse = np.array([scheme_metrics["rmse"][0] for scheme_metrics in metrics.values()])
    hardest_indices = np.nan_to_num(pooled_rmse, nan=-1).argmax(axis=0)
    validated = validate_intervals(
        ensemble, predictions, hardest_indices, job.feature_spec.outputs.bounds, plan.run_weights
    )
    stacks = [stack for fit in final_fits.values() for stack in fit.stacks]
    explanations = [fit.explanation for fit in final_fits.values() if fit.explanation]
    trusted = [
        (task, result.shuffled_errors, result.fold_models)
        for task, result in ordered.items()
        if isinstance(result, ValidationResult) and task.scheme in plan.validation.trusted
    ]
    scores = EmulatorScores(
        metrics,
        {scheme.name: _compute_costs(job, scheme, validations[scheme.name]) for scheme in schemes},
        validated.counts,
        partial(_merge_explanations, explanations, target_order)
        if explanations
        else partial(_explain_stacks, job, stacks, plan.config.seed),
        partial(_measure_importance, job, trusted, metrics, plan.config.seed),
        [choice for fit in final_fits.values() for choice in fit.choices],
        failed_masks,
        {cv: v.loss_sums for cv, v in validations.items() if v.loss_sums is not None},
    )
    emulator = assemble_emulator(
        job.feature_spec,
        stacks,
        np.any(list(failed_masks.values()), axis=0),
        validated.intervals,
        build_card(plan, emulator_config, scores),
    )
    single_precision = {p.scheme.name: p.values.astype(np.float32) for p in predictions}
    return ScoredEmulator(scores, single_precision, emulator)


def collect_results(
    plan: SweepPlan, scored: Mapping[str, ScoredEmulator], seconds: float
) -> SweepResult:
    """Combine the results of a sweep's emulators.

    Args:
        plan: The sweep.
        scored: The result of `score_emulator`, by emulator name.
        seconds: The wall-clock time of fitting and scoring.

    Returns:
        The sweep's result, with the emulators in the configuration's order.
    """
    return SweepResult(
        plan,
        ResultTables(plan, {name: scored[name].scores for name in plan.jobs}),
        {(name, cv): v for name in plan.jobs for cv, v in scored[name].predictions.items()},
        {name: emulator for name in plan.jobs if (emulator := scored[name].emulator)},
        seconds,
    )


def _merge_explanations(parts: Sequence[Explanation], target_order: np.ndarray) -> Explanation:
    fields = zip(*(vars(part).values() for part in parts), strict=True)
    return Explanation(*(np.concatenate(arrays)[target_order] for arrays in fields))


def _explain_stacks(job: Job, stacks: Sequence[ModelStack], seed: int) -> Explanation:
    """Explain the final fit of all targets, whose tasks deferred their explanations."""
    spec = job.feature_spec
    subset = TargetSubset(spec, np.arange(len(spec.input_maps)))
    with np.errstate(all="ignore"):
        explanation = explain_fit(subset, merge_stacks(stacks), seed)
    spec.release_features()
    return explanation


def _measure_importance(
    job: Job,
    parts: Sequence[tuple[Task, np.ndarray | None, Sequence[Sequence[FittedModel]] | None]],
    metrics: Mapping[str, Mapping[str, np.ndarray]],
    seed: int,
) -> dict[str, np.ndarray]:
    """Pool the tasks' `shuffled_errors`, or compute them from their `fold_models` if deferred."""
    spec, totals = job.feature_spec, None
    for task, sums, fold_models in parts:
        if sums is None:
            with np.errstate(all="ignore"):
                subset = TargetSubset(spec, task.targets)
                sums = sum_shuffled_errors(subset, fold_models or (), task.training_mask, seed)
        if totals is None:
            totals = np.zeros((len(spec.input_maps), sums.shape[1]))
        scored_mask = ~np.isnan(metrics[str(task.scheme)]["rmse"][0, task.targets])
        totals[task.targets[scored_mask]] += sums[scored_mask]
    importance = compute_importance(spec, np.asarray(totals))
    spec.release_features()
    return importance


def _merge_validations(
    job: Job, scheme: Scheme, results: Mapping[Task, TaskResult]
) -> ValidationResult:
    """Merge the `results` of `scheme` into one over all targets and scenarios."""
    simulated = job.feature_spec.ensemble.values
    merged = ValidationResult(
        failed_mask=np.zeros(len(simulated), bool),
        predictions=np.empty(simulated.shape),
        parameter_counts=np.zeros(len(simulated)),
        training_seconds=np.zeros(len(simulated)),
        prediction_seconds=np.zeros(len(simulated)),
    )
    for task, result in results.items():
        if isinstance(result, ValidationResult) and task.scheme == scheme.name:
            merged.failed_mask[task.targets] |= result.failed_mask
            rows = np.ix_(task.targets, task.validation_mask)
            merged.predictions[rows] = result.predictions
            if result.loss_sums is not None:
                earlier_sums = 0 if merged.loss_sums is None else merged.loss_sums
                merged = replace(merged, loss_sums=earlier_sums + result.loss_sums)
            if result.variances is not None:
                variances = merged.variances
                if variances is None:
                    variances = np.full(simulated.shape, np.nan, np.float32)
                    merged = replace(merged, variances=variances)
                variances[rows] = result.variances
            merged.parameter_counts[task.targets] += result.parameter_counts
            merged.training_seconds[task.targets] += result.training_seconds
            merged.prediction_seconds[task.targets] += result.prediction_seconds
    merged.predictions[merged.failed_mask] = np.nan
    merged.predictions[np.isnan(simulated)] = np.nan
    return merged


def _compute_costs(job: Job, scheme: Scheme, result: ValidationResult) -> dict[str, np.ndarray]:
    """Compute the columns of `ResultTables.costs`, each [target]."""
    fold_count, scenario_count = len(scheme.fold_names), len(scheme.fold_indices)
    parameter_counts = result.parameter_counts / (fold_count if job.trainer.savable else np.nan)
    # As in Takakura et al., a recurrent form's inputs count once for each time step.
    step_count = job.trainer.count_input_steps(len(job.feature_spec.ensemble.years))
    input_counts = np.array([input_map.input_count for input_map in job.feature_spec.input_maps])
    return {
        "inputs": input_counts * step_count,
        "parameters": parameter_counts,
        "bytes": BYTES_PER_PARAMETER * parameter_counts,
        "training_seconds": result.training_seconds / fold_count,
        "prediction_seconds": result.prediction_seconds / scenario_count,
    }
