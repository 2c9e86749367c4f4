"""Inner validation: the candidates' errors on training scenarios that they were not fitted to."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from training.forms.auto.candidates import Candidate, Trial
from training.forms.auto.schemes import build_inner_schemes, get_group_ids
from training.forms.constraints import NO_CONSTRAINTS
from training.forms.groups import splits_groups
from training.forms.trainer import FitContext
from training.forms.training_set import TrainingSet

# A sector is judged on a sample of its targets, so that time and memory do not grow with a grid.
MAX_SAMPLED_SETS, MAX_SAMPLED_TARGETS = 3, 24
# A set with fewer rows than this fraction of its sector's largest set is not sampled.
MIN_ROW_FRACTION = 0.25
# Years are subsampled so that a trial has at most about this many rows to fit, and to score.
MAX_FITTED_ROWS, MAX_SCORED_ROWS = 12_000, 2_000
# Sets are fitted in batches, so that their networks stack, up to this many input values.
MAX_BATCH_VALUES = 200_000
# Added to each mean squared error, so that errors below 1e-4 standard deviations are equivalent.
MIN_SQUARED_ERROR = 1e-8


@dataclass(frozen=True, eq=False)
class _Sample:
    """A sampled training set, and the errors on it.

    Attributes:
        training_set: The sampled targets and years.
        schemes: The folds of one or two schemes. The first of two splits no group.
        errors: Each candidate's errors, [scheme, target, variant, row]. They are standardised,
            and multiplied by the square root of the row's weight.
    """

    training_set: TrainingSet
    schemes: Sequence[np.ndarray]
    errors: dict[Candidate, np.ndarray] = field(default_factory=dict)


class Race:
    """The held-out errors of the candidates that have been tried for each sector.

    Args:
        training_sets: All training sets of one emulator.
        probe: A simple candidate, whose errors rank the schemes by difficulty.
        context: The seed, the device and the cancellation event.

    Attributes:
        set_count: The number of training sets, including those outside the sample.
        sectors: The sorted sectors that can be validated. Each `sector` axis follows them.
    """

    def __init__(
        self, training_sets: Sequence[TrainingSet], probe: Candidate, context: FitContext
    ) -> None:
        self.set_count, self._context = len(training_sets), context
        self._samples = [
            _Sample(item, _select_schemes(item, probe, context))
            for item in _sample_training_sets(training_sets)
        ]
        sectors = [sample.training_set.sectors for sample in self._samples]
        self.sectors, indices = np.unique(np.concatenate([[], *sectors]), return_inverse=True)
        self._membership = np.arange(len(self.sectors))[:, None] == indices
        self._rmse: dict[Candidate, np.ndarray] = {}

    @property
    def training_sets(self) -> list[TrainingSet]:
        """The sampled data."""
        return [sample.training_set for sample in self._samples]

    @property
    def splits_groups(self) -> bool:
        """Whether some scheme puts correlated runs in different folds."""
        return any(
            splits_groups(folds, get_group_ids(sample.training_set))
            for sample in self._samples
            for folds in sample.schemes
        )

    def run_trials(self, candidate: Candidate, sector_mask: np.ndarray | bool = True) -> None:
        """Validate `candidate` for the sectors in `sector_mask`, and any that share their sets."""
        self._context.raise_if_cancelled()
        sectors = self.sectors[np.broadcast_to(sector_mask, len(self.sectors))]
        samples = [
            sample
            for sample in self._samples
            if candidate not in sample.errors
            and np.isin(sample.training_set.sectors, sectors).any()
            and candidate.is_applicable(sample.training_set)
        ]
        if not samples:
            return
        all_errors = _compute_errors(candidate, samples, self._context)
        for sample, errors in zip(samples, all_errors, strict=True):
            _remove_leakage(errors, sample)
            sample.errors[candidate] = errors
        variant_count = all_errors[0].shape[2]
        squares = [
            (sample.errors[candidate] ** 2).mean(axis=(0, 3))
            if candidate in sample.errors
            else np.full((len(sample.training_set.targets), variant_count), np.nan)
            for sample in self._samples
        ]
        logarithms = self.average_by_sector(np.log(np.vstack(squares) + MIN_SQUARED_ERROR))
        self._rmse[candidate] = np.fmin.reduce(np.exp(logarithms / 2), axis=1, initial=np.inf)

    def average_by_sector(self, values: np.ndarray) -> np.ndarray:
        """Average `values` [target of `training_sets`, ...] over each sector's targets."""
        return np.array([values[mask].mean(axis=0) for mask in self._membership])

    def get_rmse(self, *candidates: Candidate) -> np.ndarray:
        """Return each sector's lowest error among `candidates`, by default all that were tried.

        It is the geometric mean of the targets' standardised RMSE, and infinite without a trial.
        """
        untried = np.full(len(self.sectors), np.inf)
        rows = [self._rmse.get(candidate, untried) for candidate in candidates or self._rmse]
        return np.min([untried, *rows], axis=0)

    def compute_error_products(
        self, sector: str, candidates: Sequence[Candidate]
    ) -> tuple[dict[Candidate, int], np.ndarray]:
        """Compute the mean products of errors, from which the error of any blend follows.

        Each target is divided by its best variant's error, so that targets count equally. Schemes
        are not normalised, so the hardest dominates.

        Args:
            sector: One of `sectors`.
            candidates: The candidates to include if they were tried for all of its targets.

        Returns:
            The variant count of each included candidate, and the products [variant, variant].
            A variant that diverged has NaN.
        """
        samples = [sample for sample in self._samples if sector in sample.training_set.sectors]
        variant_counts = {
            candidate: samples[0].errors[candidate].shape[2]
            for candidate in candidates
            if all(candidate in sample.errors for sample in samples)
        }
        total = np.zeros((sum(variant_counts.values()),) * 2)
        for sample in samples:
            for target in np.flatnonzero(sample.training_set.sectors == sector):
                parts = [sample.errors[candidate][:, target] for candidate in variant_counts]
                rows = np.concatenate(parts, axis=1, dtype=float)
                products = (rows @ rows.mT).mean(axis=0) / rows.shape[-1] + MIN_SQUARED_ERROR
                total += products / np.fmin.reduce(products.diagonal())
        return variant_counts, total


def _sample_training_sets(training_sets: Sequence[TrainingSet]) -> list[TrainingSet]:
    """Select evenly spaced sets, targets and years that represent each sector."""
    members: dict[str, list[tuple[TrainingSet, np.ndarray]]] = {}
    for item in training_sets:
        if item.row_mask.any(axis=0).sum() > 1:
            varying_mask = _find_varying_targets(item)
            for sector in np.unique(item.sectors[varying_mask]):
                indices = np.flatnonzero(varying_mask & (item.sectors == sector))
                members.setdefault(sector, []).append((item, indices))
    selections: dict[TrainingSet, list[int]] = {}
    for pairs in members.values():
        min_row_count = MIN_ROW_FRACTION * max(item.observed_row_count for item, _ in pairs)
        pairs = [pair for pair in pairs if pair[0].observed_row_count >= min_row_count]
        pairs = _select_evenly(pairs, MAX_SAMPLED_SETS)
        for item, indices in pairs:
            selected = _select_evenly(indices.tolist(), MAX_SAMPLED_TARGETS // len(pairs))
            selections.setdefault(item, []).extend(selected)
    return [_reduce_set(item, sorted(indices)) for item, indices in selections.items()]


def _find_varying_targets(training_set: TrainingSet) -> np.ndarray:
    values, row_mask = training_set.values, training_set.row_mask[..., None]
    maxima = values.max(axis=(0, 1), where=row_mask, initial=-np.inf)
    return maxima > values.min(axis=(0, 1), where=row_mask, initial=np.inf)


def _select_evenly[Item](items: Sequence[Item], max_count: int) -> list[Item]:
    count = min(len(items), max_count)
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]


def _reduce_set(training_set: TrainingSet, target_indices: Sequence[int]) -> TrainingSet:
    """Select and renumber targets, subsample the years, and drop the scenarios without rows."""
    data = training_set.select_targets(np.array(target_indices))
    years = _select_years(data, MAX_FITTED_ROWS)
    # If runs have different years, subsampling could leave none to validate on.
    if data.row_mask[years].any(axis=0).sum() < max(2, data.row_mask.any(axis=0).sum() / 2):
        years = np.arange(len(data.values))
    data = replace(
        data,
        targets=np.arange(len(target_indices)),
        observed_indices=data.observed_indices[years],
        values=data.values[years],
        row_weights=None if data.row_weights is None else data.row_weights[years],
    )
    return data.select_scenarios(data.row_mask.any(axis=0))


def _select_years(training_set: TrainingSet, max_row_count: int) -> np.ndarray:
    """Return evenly spaced indices of the impact years that have rows, including the last."""
    stride = math.ceil(training_set.observed_row_count / max_row_count)
    return np.flatnonzero(training_set.row_mask.any(axis=1))[::-stride][::-1]


def _select_schemes(
    training_set: TrainingSet, probe: Candidate, context: FitContext
) -> list[np.ndarray]:
    """Return the hardest leak-free scheme, and the hardest other one that is not easy by a leak."""
    schemes = build_inner_schemes(training_set)
    if len(schemes) == 1:
        return schemes
    sample = _Sample(replace(training_set, constraints=NO_CONSTRAINTS), schemes)
    [errors] = _compute_errors(probe, [sample], context)
    squares = np.fmin.reduce((errors**2).mean(axis=3), axis=2)
    order = np.argsort(-np.log(squares + MIN_SQUARED_ERROR).sum(axis=1), kind="stable").tolist()
    group_ids = get_group_ids(training_set)
    first, *others = [index for index in order if not splits_groups(schemes[index], group_ids)]
    others = order[: order.index(first)] + others
    return [schemes[index] for index in (first, *others[:1])]


def _compute_errors(
    candidate: Candidate, samples: Sequence[_Sample], context: FitContext
) -> list[np.ndarray]:
    """Return each sample's errors, [scheme, target, variant, row]."""

    def generate_trials() -> Iterator[Trial]:
        for sample in samples:
            prepared_set = candidate.prepare_set(sample.training_set)
            years = _select_years(sample.training_set, MAX_SCORED_ROWS)
            yield from (Trial(prepared_set, folds, years) for folds in sample.schemes)

    errors = (
        _compute_residuals(*pair)
        for batch in split_into_batches(generate_trials(), lambda trial: trial.training_set)
        for pair in zip(batch, candidate.predict_trials(batch, context), strict=True)
    )
    return [np.stack([next(errors) for _ in sample.schemes]) for sample in samples]


def split_into_batches[Item](
    items: Iterable[Item], get_set: Callable[[Item], TrainingSet]
) -> Iterator[list[Item]]:
    """Yield consecutive `items` whose sets have about `MAX_BATCH_VALUES` input values in all."""
    batch: list[Item] = []
    for item in items:
        batch.append(item)
        if sum(get_set(member).series.size for member in batch) > MAX_BATCH_VALUES:
            yield batch
            batch = []
    if batch:
        yield batch


def _compute_residuals(trial: Trial, predictions: np.ndarray) -> np.ndarray:
    """Convert [variant, year, scenario, target] to errors [target, variant, row] in float32."""
    data = trial.training_set
    if np.isfinite(data.bounds).any():
        predictions = np.clip(predictions, *data.bounds)
    row_mask = data.row_mask[trial.years]
    residuals = (predictions - data.values[trial.years])[:, row_mask]
    residuals /= np.where(data.output_std > 0, data.output_std, np.inf)
    if data.row_weights is not None:
        weights = data.row_weights[trial.years][row_mask]
        residuals *= np.sqrt(weights / weights.mean())[:, None]
    return np.ascontiguousarray(residuals.transpose(2, 0, 1), np.float32)


def _remove_leakage(errors: np.ndarray, sample: _Sample) -> None:
    """Replace, in place, a leaking second scheme's `errors` where the first one's are greater."""
    if len(errors) > 1 and splits_groups(sample.schemes[1], get_group_ids(sample.training_set)):
        squares = (errors**2).mean(axis=3, keepdims=True)
        np.copyto(errors[1], errors[0], where=squares[1] < squares[0])
