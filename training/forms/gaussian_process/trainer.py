"""Fitting `gp`: a Gaussian process for each target, or for blocks of principal components."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
import pydantic

from emulators.forms.gaussian_process import MIN_NOISE_VARIANCE, GaussianProcess
from emulators.model.stack import ModelStack, merge_stacks
from training.forms.gaussian_process import regression
from training.forms.gaussian_process.components import (
    BLOCK_STARTS,
    MAX_COMPONENTS,
    ComponentBlock,
    split_outputs,
)
from training.forms.gaussian_process.inducing import Basis, select_basis
from training.forms.gaussian_process.likelihood import (
    Hyperparameters,
    Rows,
    learn_hyperparameters,
)
from training.forms.trainer import Demand, FitContext, Trainer
from training.forms.training_set import TrainingSet

# By default, any of this many rows may be an inducing row, so that the posterior is exact.
MAX_EXACT_ROWS = 2_000
DEFAULT_INDUCING_ROWS = 700
# The inducing rows are selected from this many random rows for each.
CANDIDATES_PER_INDUCING_ROW = 4
# A row is redundant if the inducing rows determine it within this fraction of the noise variance.
REDUNDANCY_RTOL = 1e-3
FOLD_COUNT = 4
# The noise variance is tuned on only as many of the folds as have this many groups in all.
MIN_VALIDATION_GROUPS = 300


@dataclass(frozen=True, eq=False)
class ValidatedFit:
    """The result of `GaussianProcessTrainer.fit_and_validate`.

    Attributes:
        stacks: The models of all rows, whose sum emulates the targets.
        predictions: Held-out values on the scale of `TrainingSet.outputs`, [scheme, impact year,
            scenario, target]. A missing row has zeros.
    """

    stacks: tuple[ModelStack, ...]
    predictions: np.ndarray


class GaussianProcessTrainer(Trainer):
    """Trains Gaussian processes with a length scale for each input, and learnt noise.

    Attributes:
        inducing: The maximum number of inducing rows. The default depends on the row count.
        sample: The maximum number of rows for the hyperparameters. The weights use all rows.
        components_above: A sector with more targets than this is fitted by principal components.
        tune_for: What the smoothness and the noise should suit: runs of a group of correlated runs
            that training lacks, such as another climate model, or further runs of the same groups.
    """

    supports_weights: ClassVar[bool] = True
    inducing: int | None = pydantic.Field(None, ge=1, le=10_000)
    sample: int = pydantic.Field(400, ge=10, le=10_000)
    components_above: int = pydantic.Field(20, ge=1)
    tune_for: Literal["new_groups", "new_runs"] = "new_groups"

    @property
    def couples_targets(self) -> bool:
        return True

    def _count_inducing_rows(self, row_count: int) -> int:
        default = row_count if row_count <= MAX_EXACT_ROWS else DEFAULT_INDUCING_ROWS
        return min(self.inducing or default, row_count)

    def demand(self, row_count: int, input_count: int, target_count: int) -> Demand:
        # The sectors are unknown here, so many targets count as two sectors.
        is_separate = target_count <= self.components_above
        process_count = target_count if is_separate else 2 * len(BLOCK_STARTS)
        sample_count, max_count = min(row_count, self.sample), self._count_inducing_rows(row_count)
        # The number of inducing rows depends on the noise. Small designs usually have little.
        count = min(max_count, (200 if row_count <= MAX_EXACT_ROWS else 45) * input_count)
        search_seconds = 0.02 + sample_count**2 * (sample_count + 25 * input_count + 900) / 1e9
        flops = row_count * count * (3 * count + 2 * input_count + 200) + 15 * count**3
        component_count = min(row_count, target_count, MAX_COMPONENTS)
        seconds = process_count * (search_seconds + flops / 3e10)
        seconds += row_count * component_count * (6 * target_count + 2 * count) / 3e10
        candidate_count = min(row_count, CANDIDATES_PER_INDUCING_ROW * max_count)
        value_count = max(10 * sample_count**2, max_count * (2 * candidate_count + 14 * max_count))
        value_count += row_count * (3 * input_count + 5 * target_count + 8)
        return Demand(seconds, 8 * (value_count + 4 * regression.BLOCK_VALUE_COUNT))

    def estimate_joint_demand(self, shapes: Sequence[tuple[int, int, int]]) -> Demand:
        """All training sets are in memory at once, but the matrices of only one process."""
        data_bytes = sum(
            24 * row_count * sum(column_counts) for row_count, *column_counts in shapes
        )
        demands = [self.demand(*shape) for shape in shapes]
        return Demand(sum(d.seconds for d in demands), data_bytes + max(d.memory for d in demands))

    def fit(
        self, training_sets: Sequence[TrainingSet], context: FitContext
    ) -> list[tuple[ModelStack, ...]]:
        return [self.fit_and_validate(item, (), context).stacks for item in training_sets]

    def fit_and_validate(
        self, training_set: TrainingSet, schemes: Sequence[np.ndarray], context: FitContext
    ) -> ValidatedFit:
        """Fit all rows, and predict each fold from the others at little extra cost.

        The folds share the standardisation, components, hyperparameters and inducing rows of the
        whole training set. Their errors serve model selection, and are not scores to report.

        Args:
            training_set: The data to fit.
            schemes: For each validation scheme, the fold of each scenario.
            context: The seed and the cancellation event.

        Returns:
            The models, which do not depend on `schemes`, and the held-out predictions.
        """
        inputs, outputs, weights = training_set.get_observed_rows()
        weights = np.ones(len(inputs)) if weights is None else weights
        scenarios = np.nonzero(training_set.row_mask)[1]
        group_ids = _encode(training_set.group_ids[scenarios])
        if self.tune_for == "new_runs" or not group_ids.any():
            group_ids = _encode(scenarios) if np.ptp(scenarios) else np.arange(len(inputs))
        row_schemes = [_encode(folds[scenarios]) for folds in schemes]
        reference_mask = training_set.reference_mask
        simulated_mask = (
            np.ones(len(inputs), bool) if reference_mask is None else ~reference_mask[scenarios]
        )
        predictions = np.zeros((len(schemes), *outputs.shape))
        stacks = []
        # A transform applies to each stack, so a target cannot be the sum of several.
        block_starts = [0] if training_set.constraints.transform else BLOCK_STARTS
        for block in split_outputs(
            outputs,
            weights,
            training_set.sectors,
            self.components_above,
            block_starts,
            context.seed,
        ):
            rows = Rows(inputs, block.values, weights, group_ids)
            parameters, held_out = self._fit_process(rows, simulated_mask, row_schemes, context)
            stacks.append(_build_stack(training_set, block, parameters))
            predictions[..., block.target_indices] += held_out @ block.loadings
        padded = np.zeros((len(schemes), *training_set.values.shape))
        padded[:, training_set.row_mask] = predictions
        return ValidatedFit(merge_stacks(stacks), padded)

    def _fit_process(
        self,
        rows: Rows,
        simulated_mask: np.ndarray,
        schemes: Sequence[np.ndarray],
        context: FitContext,
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Return one model's parameters, and held-out predictions [scheme, row, component]."""
        rng = np.random.default_rng(context.seed)
        order = rng.permutation(len(rows))
        # The exact zeros of reference runs would drive the learnt noise and length scales to zero.
        sample = order[simulated_mask[order]][: self.sample]
        prior = learn_hyperparameters(rows.take(sample), context.raise_if_cancelled)
        # A constant input has no length scale to learn, so predictions must not depend on it.
        curvatures = prior.covariance.curvatures * rows.inputs.any(axis=0)
        covariance = replace(prior.covariance, curvatures=curvatures)
        max_count = self._count_inducing_rows(len(rows))
        candidates = rows.take(order[: CANDIDATES_PER_INDUCING_ROW * max_count])
        tolerance = max(REDUNDANCY_RTOL * prior.noise_variance, MIN_NOISE_VARIANCE / 10)
        basis = select_basis(covariance, candidates.inputs, max_count, tolerance, context.seed)

        group_count = rows.group_ids.max() + 1
        # The likelihood's noise variance is already the best if it saw all rows as independent.
        needs_validation = group_count < len(rows) or len(rows) > self.sample
        folds = rng.permutation(group_count)[rows.group_ids] % (
            FOLD_COUNT if needs_validation else 1
        )
        moments = regression.compute_fold_moments(basis, rows, folds, context.raise_if_cancelled)
        total, noise_variance = sum(moments[1:], moments[0]), prior.noise_variance
        if needs_validation:
            held_out = moments[: math.ceil(FOLD_COUNT * MIN_VALIDATION_GROUPS / group_count)]
            noise_variance = regression.select_noise_variance(total, held_out, noise_variance)
        predictions = np.empty((len(schemes), *rows.outputs.shape))
        for index, folds in enumerate(schemes):
            moments = regression.compute_fold_moments(
                basis, rows, folds, context.raise_if_cancelled
            )
            predictions[index] = regression.predict_held_out_rows(
                basis, rows.inputs, folds, moments, noise_variance
            )
        row_counts = _sum_nearest_weights(basis, candidates) * rows.weights.sum()
        parameters = build_parameters(
            basis,
            prior,
            total.solve(noise_variance),
            row_counts / (noise_variance + MIN_NOISE_VARIANCE),
        )
        return parameters, predictions


def _encode(ids: np.ndarray) -> np.ndarray:
    return np.unique(ids, return_inverse=True)[1]


def _sum_nearest_weights(basis: Basis, rows: Rows) -> np.ndarray:
    """Return the fraction of the weight of `rows` that is nearest to each inducing row."""
    covariance = basis.covariance
    # For close rows, the variance of their difference is proportional to this squared distance.
    metric = covariance.linear_variance - 2 * covariance.exponent * covariance.curvatures
    distances = rows.inputs @ (-2 * metric * basis.centers).T
    distances += basis.centers**2 @ metric
    sums = np.bincount(distances.argmin(axis=1), rows.weights, len(basis.centers))
    return sums / sums.sum()


def build_parameters(
    basis: Basis, prior: Hyperparameters, coefficients: np.ndarray, precisions: np.ndarray
) -> dict[str, np.ndarray]:
    """Build the parameters of one `GaussianProcess`, whose outputs are its components.

    Args:
        basis: The covariance and the inducing rows.
        prior: The noise and signal variances.
        coefficients: The posterior mean of the features' coefficients, [feature, component].
        precisions: The summed inverse noise variance of the rows that each inducing row represents.

    Returns:
        The parameters. Inducing rows are padded to one of a few counts, so that models stack.
    """
    count = len(basis.centers)
    padding = 0, -count % 2 ** max(3, count.bit_length() - 3)
    weights = basis.inverse_factor.T @ coefficients
    return basis.covariance.build_parameters(np.pad(basis.centers, (padding, (0, 0)))) | {
        "weights": np.pad(weights, (padding, (0, 0)))[None],
        "slopes": basis.covariance.linear_variance * (basis.centers.T @ weights)[None],
        "loadings": np.eye(weights.shape[1])[None],
        "intercepts": weights.sum(axis=0)[None, None],
        "precisions": np.pad(precisions, padding)[None, None],
        "noise_variance": np.full((1, 1, 1), prior.noise_variance + MIN_NOISE_VARIANCE),
        "signal_variances": prior.signal_variances[None, None],
    }


def _build_stack(
    training_set: TrainingSet, block: ComponentBlock, parameters: dict[str, np.ndarray]
) -> ModelStack:
    """Return the model that maps the components of `parameters` to the targets of `block`."""
    parameters = parameters | {
        "loadings": block.loadings[None],
        "intercepts": parameters["intercepts"] @ block.loadings,
        "signal_variances": parameters["signal_variances"] @ block.loadings**2,
    }
    stack = training_set.member(GaussianProcess(), parameters)
    indices = block.target_indices
    return replace(
        stack,
        targets=stack.targets[:, indices],
        mean=stack.mean[..., indices] * block.includes_mean,
        std=stack.std[..., indices],
        weight=stack.weight[..., indices],
    )
