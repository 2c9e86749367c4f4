"""Fitting LSTMs."""

from itertools import pairwise
from typing import ClassVar

import numpy as np
import pydantic

from emulators.forms import lstm
from training.forms.neural.batches import MIN_STEPS_PER_EPOCH, SequenceSampler
from training.forms.neural.trainer import NetworkTrainer
from training.forms.trainer import Demand
from training.forms.training_set import TrainingSet


class LstmTrainer(NetworkTrainer):
    """Trains LSTMs, with the settings of `NetworkTrainer`.

    Attributes:
        window: The number of time steps that an output depends on. With None, the network runs
            from the drivers' first year.
    """

    max_kernel_units: ClassVar[int] = 96
    typical_epoch_count: ClassVar[int] = 40
    window: int | None = pydantic.Field(None, ge=1, le=200)
    learning_rate: float = pydantic.Field(0.02, gt=0)
    batch_size: int = pydantic.Field(760, ge=1)

    @property
    def form(self) -> lstm.Lstm:
        return lstm.Lstm(len(self.hidden), self.window)

    @property
    def training_form(self) -> lstm.Lstm:
        """The form without its window, since `SequenceSampler` extracts the windows."""
        return lstm.Lstm(len(self.hidden))

    def count_input_steps(self, year_count: int) -> int:
        return self.window or year_count

    def create_sampler(self, training_set: TrainingSet, seed: int) -> SequenceSampler:
        return SequenceSampler(
            training_set, self.stopping_share, seed, self.batch_size, self.window
        )

    def initialize_hidden_layers(
        self, input_count: int, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        layers = {}
        for layer, (fan_in, unit_count) in enumerate(pairwise((input_count, *self.hidden))):
            std = fan_in**-0.5 if layer else min(0.5, 1.5 / fan_in)
            layers[f"weights_{layer}"] = rng.normal(0, std, (fan_in, 4 * unit_count))
            layers[f"recurrent_{layer}"] = rng.normal(
                0, 0.3 * unit_count**-0.5, (unit_count, 4 * unit_count)
            )
            # Cells start as running means over 1 to 30 steps (Tallec and Ollivier 2018).
            forget_bias = np.linspace(-1, np.log(min(self.window or 30, 30)), unit_count)
            layers[f"bias_{layer}"] = np.concatenate(
                [-forget_bias, forget_bias, np.zeros(2 * unit_count)]
            )[None]
        return layers

    def demand(self, row_count: int, input_count: int, target_count: int) -> Demand:
        layers = pairwise((input_count, *self.hidden))
        weight_count = sum(4 * unit_count * (fan_in + unit_count) for fan_in, unit_count in layers)
        model_count = self.seeds * (1 if self.shared else target_count)
        epoch_row_count = max(row_count, MIN_STEPS_PER_EPOCH * min(self.batch_size, row_count))
        activation_count = self.batch_size * (32 * sum(self.hidden) + input_count)
        model_bytes = 4 * model_count * (8 * weight_count + activation_count)
        memory = model_bytes + 48 * self.seeds * row_count * (input_count + target_count)
        # A unit's gates cost as much as about 80 weights.
        cost = weight_count + 80 * sum(self.hidden)
        return Demand(
            self.estimate_seconds(epoch_row_count, cost, input_count, target_count), memory
        )
