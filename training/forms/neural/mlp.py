"""Fitting multi-layer perceptrons."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from emulators.forms import mlp
from emulators.forms.network import INPUT_WEIGHTS
from emulators.model.stack import ModelStack
from training.forms.constraints import Constraints
from training.forms.neural.batches import MIN_STEPS_PER_EPOCH, RowSampler, Sampler
from training.forms.neural.trainer import NetworkTrainer
from training.forms.trainer import Demand, FitContext
from training.forms.training_set import TrainingSet

# Weights of one sign add up coherently. If all were positive at first, the units of a monotone
# network would be saturated or alike, so each starts with this many weights, which have this sum.
MONOTONE_FAN_IN, MONOTONE_GAIN = 2, 2.5


class MlpTrainer(NetworkTrainer):
    """Trains multi-layer perceptrons, with the settings of `NetworkTrainer`.

    Under `increasing_in`, every weight on a path from an increasing input to the output is
    nonnegative, and the activation is increasing (Daniels and Velikova 2010).

    Attributes:
        activation: The activation function of the hidden layers. `silu` is not monotone, so the
            default under `increasing_in` is `tanh`.
    """

    activation: mlp.Activation = "silu"

    @property
    def form(self) -> mlp.Mlp:
        return mlp.Mlp(len(self.hidden), self.activation)

    def find_unsupported_constraint(self, constraints: Constraints) -> str | None:
        if not constraints.increasing:
            return None
        if self.activation == "silu" and "activation" in self.model_fields_set:
            return "`activation: silu` is not monotone, as `increasing_in` requires. Use `tanh`"
        if constraints.has_free_increasing_input:
            return (
                "with `zero_at`, `mlp` can guarantee `increasing_in` only for the inputs that "
                "`zero_at` names. Use a polynomial"
            )
        return None

    def fit(
        self, training_sets: Sequence[TrainingSet], context: FitContext
    ) -> list[list[ModelStack]]:
        monotone_sets = [item for item in training_sets if item.constraints.increasing]
        if self.activation != "silu" or not monotone_sets:
            return super().fit(training_sets, context)
        other_sets = [item for item in training_sets if not item.constraints.increasing]
        fits = self.model_copy(update={"activation": "tanh"}).fit(monotone_sets, context)
        fits += super().fit(other_sets, context)
        fits_by_set = dict(zip(monotone_sets + other_sets, fits, strict=True))
        return [fits_by_set[training_set] for training_set in training_sets]

    def get_lower_bounds(
        self, training_set: TrainingSet, initial_parameters: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray] | None:
        if not training_set.constraints.increasing:
            return None
        input_mask = training_set.constraints.build_increasing_mask(training_set.input_map)
        input_bounds = np.where(input_mask, 0, -np.inf)[:, None]
        return {
            name: np.zeros((1, *array.shape[1:])) + (input_bounds if name in INPUT_WEIGHTS else 0)
            for name, array in initial_parameters.items()
            if "bias" not in name
        }

    def _initialize_parameters(
        self, sampler: Sampler, context: FitContext
    ) -> dict[str, np.ndarray]:
        parameters = super()._initialize_parameters(sampler, context)
        for name, bounds in (self.get_lower_bounds(sampler.training_set, parameters) or {}).items():
            weights = np.where(bounds < 0, parameters[name], np.abs(parameters[name]))
            if name not in (*INPUT_WEIGHTS, "output_weights"):
                weights *= weights >= np.sort(weights, axis=1)[:, -MONOTONE_FAN_IN:][:, :1]
                weights *= MONOTONE_GAIN / weights.sum(axis=1, keepdims=True)
            parameters[name] = weights
        return parameters

    def create_sampler(self, training_set: TrainingSet, seed: int) -> RowSampler:
        return RowSampler(training_set, self.stopping_share, seed, self.batch_size)

    def initialize_hidden_layers(
        self, input_count: int, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        layers = {}
        for layer, (fan_in, unit_count) in enumerate(pairwise((input_count, *self.hidden))):
            # Small initial weights keep the noise of many inputs out of the first layer.
            std = fan_in**-0.5 if layer else min(1, 1.5 / fan_in)
            layers[f"weights_{layer}"] = rng.normal(0, std, (fan_in, unit_count))
            layers[f"bias_{layer}"] = rng.uniform(-1, 1, (1, unit_count))
        return layers

    def demand(self, row_count: int, input_count: int, target_count: int) -> Demand:
        weight_count = sum(
            fan_in * unit_count for fan_in, unit_count in pairwise((input_count, *self.hidden))
        )
        model_count = self.seeds * (1 if self.shared else target_count)
        epoch_row_count = max(row_count, MIN_STEPS_PER_EPOCH * min(self.batch_size, row_count // 5))
        activation_count = self.batch_size * (8 * sum(self.hidden) + input_count)
        model_bytes = 4 * model_count * (8 * weight_count + activation_count)
        memory = model_bytes + 32 * self.seeds * row_count * (input_count + target_count)
        # An activation function costs as much as about eight weights.
        cost = weight_count + 8 * sum(self.hidden)
        return Demand(
            self.estimate_seconds(epoch_row_count, cost, input_count, target_count), memory
        )
