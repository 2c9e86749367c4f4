"""The networks of `auto`, which train on all rows for a fixed number of steps.

Inner validation selects the number of steps, so no scenario is held out for early stopping.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
from scipy import fft

from emulators.forms.mlp import Mlp
from emulators.forms.saturated_mlp import SaturatedMlp
from emulators.model.stack import ModelStack
from training.forms.gaussian_process.components import compute_loadings
from training.forms.neural.batches import RowSampler
from training.forms.neural.mlp import MlpTrainer
from training.forms.trainer import FitContext
from training.forms.training_set import TrainingSet

EPOCH_COUNT = 8
# This many training rows are monitored for divergence.
MONITORED_ROW_COUNT = 256
# With more targets than this, a network fits this many principal components. The last hidden layer
# limits the outputs to about that rank in any case.
MAX_OUTPUT_COUNT = 32
# A saturated input approaches a range that is this many times as wide as its training range.
SATURATION_WIDTH = 1.1


class _AllRowsSampler(RowSampler):
    """Draws `step_count` batches in each epoch, from all scenarios."""

    def __init__(
        self, training_set: TrainingSet, seed: int, batch_size: int, step_count: int
    ) -> None:
        super().__init__(training_set, 0, seed, batch_size)
        self._training_rows = np.flatnonzero(training_set.row_mask)
        batch_size = self.shape[1]
        self.shape = 1, MONITORED_ROW_COUNT
        self.validation_batches = self.draw_epoch()
        self.shape = step_count, batch_size


class FixedLengthMlpTrainer(MlpTrainer):
    """Trains one MLP for all targets, in one cycle of the learning rate.

    Attributes:
        steps: The number of updates, whatever the number of rows.
    """

    # `auto` removes failed runs once, before any transform or decomposition of the targets.
    excludes_failed_runs: ClassVar[bool] = False
    steps: int
    epochs: int | None = EPOCH_COUNT
    batch_size: int = 128
    shared: bool = True
    # The group lasso does not penalise a bypass, so the hidden layers would lose all their inputs.
    bypass: bool | None = False

    def create_sampler(self, training_set: TrainingSet, seed: int) -> RowSampler:
        return _AllRowsSampler(training_set, seed, self.batch_size, self.steps // EPOCH_COUNT)

    def fit(
        self, training_sets: Sequence[TrainingSet], context: FitContext
    ) -> list[list[ModelStack]]:
        reductions = [_reduce_targets(item, context.seed) for item in training_sets]
        fits = super().fit([reduced_set for reduced_set, _ in reductions], context)
        return [
            stacks if loadings is None else [_restore_targets(s, item, loadings) for s in stacks]
            for item, (_, loadings), stacks in zip(training_sets, reductions, fits, strict=True)
        ]


def _reduce_targets(training_set: TrainingSet, seed: int) -> tuple[TrainingSet, np.ndarray | None]:
    """Return a set of components and their loadings [component, target], or the set and None."""
    # Loadings have both signs, so they would not preserve monotonicity.
    if len(training_set.targets) <= MAX_OUTPUT_COUNT or training_set.constraints.increasing:
        return training_set, None
    _, outputs, weights = training_set.get_observed_rows()
    rows = outputs if weights is None else outputs * np.sqrt(weights)[:, None]
    loadings = compute_loadings(rows, seed)[:MAX_OUTPUT_COUNT]
    # After this rotation the components have similar variances, so standardising them does not
    # give the trailing ones the weight of the leading ones.
    loadings = fft.idct(loadings, axis=0, norm="ortho")
    reduced_set = training_set.select_targets(np.arange(len(loadings)))
    return replace(reduced_set, values=training_set.outputs @ loadings.T), loadings


def _restore_targets(
    stack: ModelStack, training_set: TrainingSet, loadings: np.ndarray
) -> ModelStack:
    """Fold `loadings` into the output layer of a network that was fitted to the components."""
    parameters = dict(stack.parameters)
    parameters["output_weights"] = (parameters["output_weights"] * stack.std) @ loadings
    parameters["output_bias"] = (stack.mean + parameters["output_bias"] * stack.std) @ loadings
    std = training_set.output_std[None, None]
    return replace(
        stack,
        parameters=parameters,
        targets=training_set.targets[None],
        mean=training_set.unscale_outputs(np.zeros_like(std)),
        std=std,
        weight=np.full_like(std, stack.weight.flat[0]),
    )


def saturate_inputs(stack: ModelStack, training_set: TrainingSet) -> ModelStack:
    """Make the inputs of a fitted MLP saturate outside their range in `training_set`.

    Args:
        stack: One MLP.
        training_set: The rows that it was fitted to, with its memory features.

    Returns:
        A stack whose values are nearly unchanged within that range, and bounded outside it.
    """
    assert isinstance(stack.form, Mlp)
    rows = training_set.series[training_set.observed_indices][training_set.row_mask]
    if training_set.constraints.zero_at:
        reference = training_set.compute_reference_series()[training_set.observed_indices]
        rows = np.vstack([rows, reference[training_set.row_mask]])
    lower, upper = ((bound - stack.center) / stack.scale for bound in (rows.min(0), rows.max(0)))
    limits = {
        "midpoints": (lower + upper) / 2,
        # Only a constant input has a standardised half range below 1.
        "half_ranges": SATURATION_WIDTH * np.maximum((upper - lower) / 2, 1),
    }
    form = SaturatedMlp(stack.form.layers, stack.form.activation)
    return replace(stack, form=form, parameters={**stack.parameters, **limits})
