"""The kinds of model that `auto` selects from. Each has one or more variants."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from emulators.model.forward import ForwardPass
from emulators.model.input_map import InputMap
from emulators.model.memory import Memory
from emulators.model.stack import ModelStack
from training.forms.auto.networks import FixedLengthMlpTrainer, saturate_inputs
from training.forms.auto.schemes import MAX_FOLDS, MAX_SMALL_ROWS
from training.forms.constrained_fit import (
    fit_constrained,
    list_transforms,
    predict_rows,
    with_transform,
)
from training.forms.gaussian_process.trainer import GaussianProcessTrainer
from training.forms.polynomial.ridge_folds import predict_ridge_folds
from training.forms.polynomial.trainer import OlsTrainer, fit_ridge_path
from training.forms.trainer import FitContext, Trainer
from training.forms.training_set import TrainingSet

# Time scales of exponential means in years, for interannual noise and for slow heat uptake.
DEFAULT_TIME_SCALES = 4, 25
MIN_STEPS_FOR_MEANS = 5
MAX_TERMS = {"linear": 1100, "squares": 1100, "products": 300}
MAX_TERMS_PER_ROW = 1.5
# Under constraints, each penalty needs its own fits.
MAX_CONSTRAINED_PENALTIES = 4
MAX_NETWORK_INPUTS, MIN_NETWORK_ROWS = 1100, 50
# The final blend averages about this many networks, divided among the candidates by weight.
FINAL_SEED_COUNT = 4
MAX_PROCESS_INPUTS, MIN_PROCESS_ROWS = 50, 12


@dataclass(frozen=True, eq=False)
class Trial:
    """One inner validation scheme on one training set.

    Attributes:
        training_set: The data, from `Candidate.prepare_set`, with targets numbered from zero.
        folds: Each scenario's fold, numbered from zero.
        years: The indices of the impact years that are scored.
    """

    training_set: TrainingSet
    folds: np.ndarray
    years: np.ndarray

    def list_fold_masks(self, max_count: int | None = None) -> np.ndarray:
        """Return the held-out scenarios [fold, scenario], in at most `max_count` pooled folds."""
        folds = self.folds if max_count is None else self.folds % max_count
        return np.arange(folds.max() + 1)[:, None] == folds

    def allocate_predictions(self, variant_count: int) -> np.ndarray:
        """Return an array [variant, year, scenario, target] to fill."""
        shape = variant_count, len(self.years), *self.training_set.values.shape[1:]
        return np.empty(shape)


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidate(ABC):
    """A family of models.

    Attributes:
        name: The name of the family in a sweep's table of choices.
        time_scales: The spans in years of the exponential means that are added to the inputs.
        transforms_targets: Whether to fit the logarithm of positive targets, and else the asinh.
    """

    name: str
    time_scales: tuple[int, ...] = ()
    transforms_targets: bool = False

    def describe_variant(self, variant: int) -> str:
        """Return the variant's name in a sweep's table of choices."""
        name = f"{self.name} of transformed values" if self.transforms_targets else self.name
        scales = ", ".join(map(str, self.time_scales))
        return f"{name} with means over {scales} years" if scales else name

    def is_applicable(self, training_set: TrainingSet) -> bool:
        """Check that a set allows the means and the transform, and has a suitable size."""
        if self.time_scales and not supports_means(training_set):
            return False
        if self.transforms_targets and training_set.constraints.transform:
            return False
        input_map = training_set.input_map
        input_count = input_map.input_count + len(self.time_scales) * input_map.memory_input_count
        return self._accepts_set(training_set, input_count)

    def prepare_set(self, training_set: TrainingSet) -> TrainingSet:
        """Add this candidate's means and transform."""
        if self.transforms_targets:
            training_set = with_transform(training_set, list_transforms(training_set)[-1])
        return add_means(training_set, self.time_scales)

    @abstractmethod
    def _accepts_set(self, training_set: TrainingSet, input_count: int) -> bool:
        """Check the size and constraints of a set that has `input_count` inputs with the means."""

    @abstractmethod
    def predict_trials(self, trials: Sequence[Trial], context: FitContext) -> Iterator[np.ndarray]:
        """Yield each trial's held-out values, [variant, year, scenario, target]."""

    @abstractmethod
    def fit_final(
        self, sets: Sequence[TrainingSet], weights: Sequence[np.ndarray], context: FitContext
    ) -> list[list[ModelStack]]:
        """Fit each prepared set's stacks, which are weighted by its `weights` [variant, target]."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RidgePath(Candidate):
    """A polynomial. Each of `penalties` is a variant."""

    trainer: type[OlsTrainer]
    penalties: tuple[float, ...]

    def _accepts_set(self, training_set: TrainingSet, input_count: int) -> bool:
        form = self.trainer.form
        max_count = min(MAX_TERMS[form.order], MAX_TERMS_PER_ROW * training_set.observed_row_count)
        is_simplest = form.order == "linear" and not self.time_scales
        return is_simplest or form.count_terms(input_count) <= max_count

    def predict_trials(self, trials: Sequence[Trial], context: FitContext) -> Iterator[np.ndarray]:
        for trial in trials:
            data, masks = trial.training_set, trial.list_fold_masks()
            predictions = trial.allocate_predictions(len(self.penalties))
            if data.constraints:
                predictions[:] = np.nan
                fold_sets = [data.select_scenarios(~mask) for mask in masks]
                stride = math.ceil(len(self.penalties) / MAX_CONSTRAINED_PENALTIES)
                for variant, penalty in list(enumerate(self.penalties))[::stride]:
                    fits = _fit_stacks(self.trainer(ridge=penalty), fold_sets, context)
                    for mask, stacks in zip(masks, fits, strict=True):
                        predictions[variant][:, mask] = _predict_fold(stacks, trial, mask)
            else:
                folds = predict_ridge_folds(
                    self.trainer.form, np.array(self.penalties), data, trial.folds, trial.years
                )
                for mask, values in zip(masks, folds, strict=True):
                    predictions[:, :, mask] = values.reshape(*predictions.shape[:2], mask.sum(), -1)
            yield predictions

    def fit_final(
        self, sets: Sequence[TrainingSet], weights: Sequence[np.ndarray], context: FitContext
    ) -> list[list[ModelStack]]:
        return [self._fit_blend(*pair, context) for pair in zip(sets, weights, strict=True)]

    def _fit_blend(
        self, training_set: TrainingSet, weights: np.ndarray, context: FitContext
    ) -> list[ModelStack]:
        """Fit the variants, and combine them into one polynomial unless there are constraints."""
        if training_set.constraints:
            return [
                stack
                for penalty, row in zip(self.penalties, weights, strict=True)
                if row.any()
                for stack in _fit_weighted(self.trainer(ridge=penalty), training_set, row, context)
            ]
        used_mask, form = weights.any(axis=0), self.trainer.form
        variant_mask = weights.any(axis=1)
        training_set = training_set.select_targets(used_mask)
        weights = weights[variant_mask][:, used_mask]
        means, path = fit_ridge_path(form, training_set, np.array(self.penalties)[variant_mask])
        coefficients = np.einsum("vkt,vt->kt", path, weights / weights.sum(axis=0))[None]
        parameters = {"coefficients": coefficients, "intercept": -means[None] @ coefficients}
        stack = training_set.member(form, parameters)
        return [replace(stack, weight=stack.weight * weights.sum(axis=0))]


@dataclass(frozen=True, eq=False, kw_only=True)
class Network(Candidate):
    """One MLP for all targets. Variant 1 is variant 0 with saturated inputs.

    A trial trains one seed in each fold, and the final fit averages several.
    """

    trainer: FixedLengthMlpTrainer

    def describe_variant(self, variant: int) -> str:
        return ("saturated " if variant else "") + super().describe_variant(variant)

    def _accepts_set(self, training_set: TrainingSet, input_count: int) -> bool:
        return (
            training_set.observed_row_count >= MIN_NETWORK_ROWS
            and input_count <= MAX_NETWORK_INPUTS
            and not self.trainer.find_unsupported_constraint(training_set.constraints)
        )

    def predict_trials(self, trials: Sequence[Trial], context: FitContext) -> Iterator[np.ndarray]:
        masks = [trial.list_fold_masks(MAX_FOLDS) for trial in trials]
        fold_sets = [
            trial.training_set.select_scenarios(~mask)
            for trial, fold_masks in zip(trials, masks, strict=True)
            for mask in fold_masks
        ]
        fits = zip(fold_sets, _fit_stacks(self.trainer, fold_sets, context), strict=True)
        for trial, fold_masks in zip(trials, masks, strict=True):
            predictions = trial.allocate_predictions(2)
            for mask in fold_masks:
                fold_set, stacks = next(fits)
                saturated_stacks = [saturate_inputs(stack, fold_set) for stack in stacks]
                predictions[0][:, mask] = _predict_fold(stacks, trial, mask)
                predictions[1][:, mask] = _predict_fold(saturated_stacks, trial, mask)
            yield predictions

    def fit_final(
        self, sets: Sequence[TrainingSet], weights: Sequence[np.ndarray], context: FitContext
    ) -> list[list[ModelStack]]:
        seed_count = max(1, round(FINAL_SEED_COUNT * max(rows.max() for rows in weights)))
        fits = _fit_stacks(self.trainer.model_copy(update={"seeds": seed_count}), sets, context)
        return [
            _apply_weights(stacks, data, rows[0])
            + _apply_weights([saturate_inputs(stack, data) for stack in stacks], data, rows[1])
            for data, stacks, rows in zip(sets, fits, weights, strict=True)
        ]


@dataclass(frozen=True, eq=False, kw_only=True)
class Process(Candidate):
    """Gaussian processes, for each target or for principal components. It has one variant."""

    trainer: GaussianProcessTrainer

    def _accepts_set(self, training_set: TrainingSet, input_count: int) -> bool:
        return (
            training_set.observed_row_count >= MIN_PROCESS_ROWS
            and input_count <= MAX_PROCESS_INPUTS
            and not self.trainer.find_unsupported_constraint(training_set.constraints)
        )

    def prepare_set(self, training_set: TrainingSet) -> TrainingSet:
        # Sectors share their principal components, which bounds the number of processes.
        sectors = np.zeros_like(training_set.sectors)
        return super().prepare_set(replace(training_set, sectors=sectors))

    def predict_trials(self, trials: Sequence[Trial], context: FitContext) -> Iterator[np.ndarray]:
        for trial in trials:
            data = trial.training_set
            # On few rows, hyperparameters that have seen the held-out fold would flatter it.
            if data.constraints or data.observed_row_count <= MAX_SMALL_ROWS:
                masks, predictions = trial.list_fold_masks(MAX_FOLDS), trial.allocate_predictions(1)
                fits = _fit_stacks(
                    self.trainer, [data.select_scenarios(~m) for m in masks], context
                )
                for mask, stacks in zip(masks, fits, strict=True):
                    predictions[0][:, mask] = _predict_fold(stacks, trial, mask)
                yield predictions
            else:
                outputs = self.trainer.fit_and_validate(data, [trial.folds], context).predictions
                yield data.unscale_outputs(outputs[:, trial.years])

    def fit_final(
        self, sets: Sequence[TrainingSet], weights: Sequence[np.ndarray], context: FitContext
    ) -> list[list[ModelStack]]:
        fits = _fit_stacks(self.trainer, sets, context)
        return [
            _apply_weights(stacks, data, rows[0])
            for data, stacks, rows in zip(sets, fits, weights, strict=True)
        ]


def supports_means(training_set: TrainingSet) -> bool:
    """Check that a set has drivers that vary in time, and no memory of its own."""
    input_map = training_set.input_map
    return (
        not input_map.memory
        and input_map.memory_input_count > 0
        and len(training_set.series) >= MIN_STEPS_FOR_MEANS
    )


def add_means(training_set: TrainingSet, time_scales: tuple[int, ...]) -> TrainingSet:
    """Add the inputs' exponential means over each of `time_scales`, in years."""
    memory = tuple(Memory("mean", years / training_set.time_step) for years in time_scales)
    return training_set.add_memory(memory) if memory else training_set


def _fit_stacks(
    trainer: Trainer, sets: Sequence[TrainingSet], context: FitContext
) -> list[list[ModelStack]]:
    return [
        [model for model in result.models if isinstance(model, ModelStack)]
        for result in fit_constrained(trainer, sets, context)
    ]


def _fit_weighted(
    trainer: Trainer, training_set: TrainingSet, weights: np.ndarray, context: FitContext
) -> list[ModelStack]:
    """Fit the targets that have nonzero `weights` [target], and weight their stacks."""
    training_set = training_set.select_targets(weights > 0)
    [stacks] = _fit_stacks(trainer, [training_set], context)
    return _apply_weights(stacks, training_set, weights[weights > 0])


def _predict_fold(stacks: Sequence[ModelStack], trial: Trial, mask: np.ndarray) -> np.ndarray:
    """Return the values [scored year, scenario in `mask`, target] of stateless forms."""
    data = trial.training_set
    if data.constraints.zero_at:
        return predict_rows(stacks, data.select_scenarios(mask))[trial.years]
    # The memory features are already in `series`, so only the scored years are computed.
    inputs = data.series[np.ix_(data.observed_indices[trial.years], mask)]
    input_map = InputMap(np.arange(inputs.shape[-1])[None])
    models = [replace(stack, input_map=input_map) for stack in stacks]
    return ForwardPass(models, len(data.targets)).compute_runs(inputs).T


def _apply_weights(
    stacks: Sequence[ModelStack], training_set: TrainingSet, weights: np.ndarray
) -> list[ModelStack]:
    """Multiply the outputs by `weights` [target], and remove those whose weight is zero."""
    all_weights = np.zeros(training_set.targets.max() + 1)
    all_weights[training_set.targets] = weights
    return [
        replace(part, weight=part.weight * all_weights[part.targets][:, None])
        for stack in stacks
        for part in stack.drop_targets(all_weights == 0)
    ]
