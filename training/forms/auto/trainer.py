"""`auto`: a blend of simple and flexible models, selected by validation within the training set."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from emulators.model.forward import FittedModel
from training.forms.auto import search
from training.forms.auto.blending import Blend, compute_blend
from training.forms.auto.candidates import Candidate
from training.forms.auto.demand import estimate_demand
from training.forms.auto.trials import Race, split_into_batches
from training.forms.constraints import Constraints
from training.forms.failed_runs import exclude_failed_runs
from training.forms.trainer import Demand, FitContext, FitResult, ModelChoice, Trainer
from training.forms.training_set import TrainingSet

# For a target that cannot be validated, or whose few rows allow no selected candidate.
FALLBACK_BLEND: Blend = {search.OLS1: np.eye(len(search.PENALTIES))[0]}


class AutoTrainer(Trainer):
    """Selects one blend for each sector, since few scenarios cannot support one for each region."""

    uses_torch: ClassVar[bool] = True
    uses_schemes: ClassVar[bool] = True
    supports_weights: ClassVar[bool] = True
    applies_constraints: ClassVar[bool] = True
    excludes_failed_runs: ClassVar[bool] = True

    @property
    def couples_targets(self) -> bool:
        return True

    def needs_torch(self, device: str) -> bool:
        return search.SHORT_NETWORKS[()].trainer.needs_torch(device)

    def find_unsupported_constraint(self, constraints: Constraints) -> str | None:
        """Accept all declarations, since the polynomial candidates do."""
        return None

    def demand(self, row_count: int, input_count: int, target_count: int) -> Demand:
        return estimate_demand([(row_count, input_count, target_count)])

    def estimate_joint_demand(self, shapes: Sequence[tuple[int, int, int]]) -> Demand:
        return estimate_demand(shapes)

    def fit(
        self, training_sets: Sequence[TrainingSet], context: FitContext
    ) -> list[Sequence[FittedModel]]:
        return [result.models for result in self.fit_with_choices(training_sets, context)]

    def fit_with_choices(
        self, training_sets: Sequence[TrainingSet], context: FitContext
    ) -> list[FitResult]:
        training_sets = [exclude_failed_runs(item, True)[0] for item in training_sets]
        results: dict[TrainingSet, FitResult] = {}
        # Overflow in a trial shows in its errors, and excludes that variant.
        with np.errstate(all="ignore"):
            for fold in dict.fromkeys(item.fold for item in training_sets):
                fold_sets = [item for item in training_sets if item.fold == fold]
                blends = _select_blends(fold_sets, context)
                for batch in split_into_batches(fold_sets, lambda item: item):
                    results |= _fit_blends(batch, blends, context)
        return [results[item] for item in training_sets]


def _select_blends(training_sets: Sequence[TrainingSet], context: FitContext) -> dict[str, Blend]:
    """Return the blend of each sector that can be validated."""
    race = Race(training_sets, search.OLS1, context)
    if len(race.sectors):
        search.run_search(race)
    return {
        sector: compute_blend(*race.compute_error_products(sector, search.CANDIDATES))
        for sector in race.sectors
    }


def _restrict_blend(blend: Blend, training_set: TrainingSet) -> Blend:
    """Remove the candidates that a set outside the sample does not allow, and renormalise."""
    blend = {key: weights for key, weights in blend.items() if key.is_applicable(training_set)}
    total = sum(weights.sum() for weights in blend.values())
    return {key: weights / total for key, weights in blend.items()} or FALLBACK_BLEND


def _fit_blends(
    training_sets: Sequence[TrainingSet], blends: Mapping[str, Blend], context: FitContext
) -> dict[TrainingSet, FitResult]:
    """Fit the selected candidates on all rows of each training set."""
    weights: dict[Candidate, dict[TrainingSet, np.ndarray]] = {key: {} for key in search.CANDIDATES}
    choices: dict[TrainingSet, list[ModelChoice]] = {key: [] for key in training_sets}
    for item in training_sets:
        for sector in np.unique(item.sectors):
            for candidate, row in _restrict_blend(blends.get(sector, {}), item).items():
                table = weights[candidate].setdefault(item, np.zeros((len(row), len(item.targets))))
                table[:, item.sectors == sector] = row[:, None]
                name = candidate.describe_variant(int(row.argmax()))
                choices[item].append(ModelChoice(str(sector), name, round(float(row.sum()), 12)))
    models: dict[TrainingSet, list[FittedModel]] = {key: [] for key in training_sets}
    for candidate, tables in weights.items():
        if tables:
            context.raise_if_cancelled()
            prepared_sets = list(map(candidate.prepare_set, tables))
            fits = candidate.fit_final(prepared_sets, list(tables.values()), context)
            for item, stacks in zip(tables, fits, strict=True):
                models[item] += stacks
    return {key: FitResult(models[key], tuple(sorted(choices[key]))) for key in training_sets}
