"""Fitting any form under `transform` and `zero_at`.

The trainer receives transformed values and, for `zero_at`, additional runs whose value is zero.
Its models then get the inverse transform, a bias correction and the subtraction that makes the zero
exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from emulators.data.errors import EmulithError
from emulators.model.forward import FittedModel, ForwardPass
from emulators.model.stack import ModelStack
from emulators.model.target_transforms import TargetTransform, apply_transform, invert_transform
from emulators.ops.numpy_backend import NUMPY
from training.forms.trainer import FitContext, FitResult, Trainer
from training.forms.training_set import TrainingSet


def fit_constrained(
    trainer: Trainer, training_sets: Sequence[TrainingSet], context: FitContext
) -> list[FitResult]:
    """Fit as `Trainer.fit_with_choices` does, under each training set's `constraints`.

    Args:
        trainer: A trainer whose `find_unsupported_constraint` accepts the constraints.
        training_sets: The data to fit, in the targets' units.
        context: The seed, the device and the cancellation event.

    Returns:
        One result for each training set, whose models are in the targets' units.
    """
    if trainer.applies_constraints:
        return trainer.fit_with_choices(training_sets, context)
    prepared_sets = [prepare_set(item, not trainer.fits_zero_at) for item in training_sets]
    if not trainer.supports_weights:
        prepared_sets = [item.drop_missing_rows() for item in prepared_sets]
    results = trainer.fit_with_choices(prepared_sets, context)
    return [
        replace(result, models=finish_models(result.models, training_set))
        for result, training_set in zip(results, training_sets, strict=True)
    ]


def list_transforms(training_set: TrainingSet) -> tuple[TargetTransform | None, ...]:
    """Return the declared transform, or else all that the data allow, starting with None."""
    constraints = training_set.constraints
    if constraints.transform:
        return (constraints.transform,)
    if constraints.zero_at or (training_set.values[training_set.row_mask] <= 0).any():
        return None, "asinh"
    return None, "asinh", "log"


def with_transform(training_set: TrainingSet, transform: TargetTransform | None) -> TrainingSet:
    """Return `training_set` with `transform` declared. Its values stay in the targets' units."""
    return replace(training_set, constraints=replace(training_set.constraints, transform=transform))


def prepare_set(training_set: TrainingSet, add_reference_runs: bool = True) -> TrainingSet:
    """Build the training set that a trainer fits. `finish_models` completes its models.

    Args:
        training_set: The data, in the targets' units.
        add_reference_runs: Whether to replace `zero_at` by a copy of each scenario on its
            reference path, with values of zero. The copies follow the original scenarios.

    Returns:
        A set whose values and bounds are transformed. Its constraints still name the transform.
    """
    constraints = training_set.constraints
    if transform := constraints.transform:
        scales = _compute_scales(training_set)
        with np.errstate(divide="ignore", invalid="ignore"):
            values = apply_transform(transform, training_set.values / scales)
            bounds = apply_transform(transform, training_set.bounds / scales)
        values[~training_set.row_mask], bounds[np.isnan(bounds)] = 0, -np.inf
        training_set = replace(training_set, values=values, bounds=bounds)
    if not constraints.zero_at or not add_reference_runs:
        return training_set
    scenario_count = len(training_set.group_ids)
    # With one scenario, early stopping would hold out either all the data or all the zeros.
    if scenario_count > 1:
        reference_series = training_set.compute_reference_series()
        training_set = training_set.select_scenarios(np.tile(np.arange(scenario_count), 2))
        training_set.series[:, scenario_count:] = reference_series
        training_set.values[:, scenario_count:] = 0
    return replace(
        training_set,
        constraints=replace(constraints, zero_at=()),
        reference_mask=np.arange(len(training_set.group_ids)) >= scenario_count,
    )


def _compute_scales(training_set: TrainingSet) -> np.ndarray:
    """Return each target's median nonzero magnitude, so that a transform is free of units."""
    magnitudes = np.abs(training_set.values[training_set.row_mask])
    magnitudes[:, ~magnitudes.any(axis=0)] = 1
    return np.nanmedian(np.where(magnitudes > 0, magnitudes, np.nan), axis=0)


def finish_models(
    models: Sequence[FittedModel], training_set: TrainingSet
) -> Sequence[FittedModel]:
    """Convert models that were fitted to `prepare_set(training_set)` to the targets' units.

    Args:
        models: The fitted models. Each stack is a complete estimate, to be averaged by its weight.
        training_set: The set before `prepare_set`.

    Returns:
        Models that satisfy `transform` and `zero_at`.

    Raises:
        EmulithError: If there is a transform, and a target's weights do not sum to 1.
    """
    transform, zero_at = training_set.constraints.transform, training_set.constraints.zero_at
    if not transform and not zero_at:
        return models
    stacks = [replace(model, zero_at=zero_at) for model in models if isinstance(model, ModelStack)]
    if len(stacks) < len(models):
        wrapper = _ConstrainedModel(models, training_set)
        if transform:
            correction = _fit_inverse(predict_rows([wrapper], training_set), training_set)
            wrapper = replace(wrapper, inverse=correction)
        return [wrapper]
    if not transform:
        return stacks
    weight_sums = np.zeros(training_set.targets.max() + 1)
    for stack in stacks:
        weight_sums[stack.targets] += stack.weight[:, 0]
    if not np.allclose(weight_sums[training_set.targets], 1):
        raise EmulithError("`transform` needs a form whose models' weights sum to 1 for a target.")
    return [_attach_transform(stack, training_set) for stack in stacks]


def _attach_transform(stack: ModelStack, training_set: TrainingSet) -> ModelStack:
    order = training_set.targets.argsort()
    positions = order[training_set.targets.searchsorted(stack.targets.ravel(), sorter=order)]
    training_set = training_set.select_targets(positions)
    unweighted = replace(stack, weight=np.ones_like(stack.weight))
    shifts, factors = _fit_inverse(predict_rows([unweighted], training_set), training_set)
    return replace(
        stack,
        transform=training_set.constraints.transform,
        mean=stack.mean + shifts.reshape(stack.mean.shape),
        weight=stack.weight * factors.reshape(stack.weight.shape),
    )


def _fit_inverse(fitted: np.ndarray, training_set: TrainingSet) -> tuple[np.ndarray, np.ndarray]:
    """Return each target's shift and factor, for factor * inverse(`fitted` + shift).

    The plain inverse estimates the median, which underestimates the mean of a skewed target. The
    result reproduces the mean of the training values. The factor is positive, and the shift is 0
    under `zero_at`, so the other constraints still hold.
    """
    constraints, scales = training_set.constraints, _compute_scales(training_set)
    row_mask, row_weights = training_set.row_mask, training_set.row_weights
    weights = (row_mask if row_weights is None else row_weights)[row_mask].astype(float)
    weights /= weights.sum()
    fitted, values = fitted[row_mask], training_set.values[row_mask] / scales
    shifts = np.zeros(len(scales))
    if constraints.transform == "log":
        return shifts, scales * (weights @ values) / (weights @ np.exp(fitted))
    magnitudes = weights @ np.abs(np.sinh(fitted))
    ratios = weights @ (values * np.sign(fitted)) / np.where(magnitudes > 0, magnitudes, 1)
    # Residuals e can bias sinh by a factor of at most mean(exp(|e|)). Any more is noise.
    max_factors = weights @ np.exp(np.abs(np.arcsinh(values) - fitted))
    factors = np.clip(ratios, 1 / max_factors, max_factors)
    if not constraints.zero_at:
        # The mean of sinh(fitted + shift) is sqrt(p q) sinh(shift + log(p / q) / 2).
        p, q = weights @ np.exp(fitted), weights @ np.exp(-fitted)
        shifts = np.arcsinh(weights @ values / (factors * np.sqrt(p * q))) - np.log(p / q) / 2
    return shifts, scales * factors


def predict_rows(models: Sequence[FittedModel], training_set: TrainingSet) -> np.ndarray:
    """Run models on the scenarios of a training set, each from its first year.

    Args:
        models: Models that were fitted to a set with the same columns and targets.
        training_set: The scenarios, which the models need not have seen.

    Returns:
        The sum of the models before any bounds, [impact year, scenario, target].
    """
    columns, series = training_set.input_map.columns[0], training_set.series
    features = np.zeros((*series.shape[:2], columns.max() + 1))
    features[..., columns] = series[..., : len(columns)]
    forward_pass = ForwardPass(models, training_set.targets.max() + 1)
    start_indices = training_set.start_indices
    start_indices = np.zeros(series.shape[1], int) if start_indices is None else start_indices
    values = np.zeros((*series.shape[:2], len(training_set.targets)))
    for start in np.unique(start_indices).tolist():
        mask = start_indices == start
        values[start:, mask] = forward_pass.compute_runs(
            features[start:, mask], target_indices=training_set.targets
        ).T
    return values[training_set.observed_indices]


@dataclass(frozen=True, eq=False)
class _ConstrainedModel:
    """The constraints around models that are not stacks. `inverse` is from `_fit_inverse`."""

    models: Sequence[FittedModel]
    training_set: TrainingSet
    inverse: tuple[np.ndarray, np.ndarray] | None = None

    def accumulate_predictions(self, features: np.ndarray, total: np.ndarray) -> None:
        targets, constraints = self.training_set.targets, self.training_set.constraints
        forward_pass = ForwardPass(self.models, len(total))
        values = forward_pass.compute_runs(features, target_indices=targets)
        if constraints.zero_at:
            reference = features.copy()
            for index, value in constraints.zero_at:
                reference[..., self.training_set.input_map.columns[0, index]] = value
            values -= forward_pass.compute_runs(reference, target_indices=targets)
        if self.inverse:
            shifts, factors = (array[:, None, None] for array in self.inverse)
            values = factors * invert_transform(NUMPY, constraints.transform, values + shifts)
        total[targets] += values
