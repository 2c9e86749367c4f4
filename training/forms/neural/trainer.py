"""The base class of the neural networks' trainers."""

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Annotated, ClassVar

import numpy as np
import pydantic

from emulators.forms.form import Form
from emulators.forms.network import INPUT_WEIGHTS
from emulators.model.stack import ModelStack
from training.forms.failed_runs import exclude_failed_runs
from training.forms.loss_curves import sum_losses
from training.forms.neural import divergence
from training.forms.neural.backend import BackendFactory, OptimizerSettings
from training.forms.neural.batches import Sampler, compute_input_gain
from training.forms.neural.training_loop import Schedule, TrainedGroup, train_networks
from training.forms.polynomial.trainer import Ols1Trainer
from training.forms.trainer import FitContext, Trainer
from training.forms.training_set import TrainingSet

# A training set with more inputs times targets than this trains faster on a CPU in a separate
# stack, where its models share one matrix product with the inputs.
MAX_STACKED_WIDTH = 1024
# By default, the first cycle has this many epochs. Each later one is twice as long as the last.
FIRST_CYCLE_EPOCHS, MAX_CYCLE_COUNT = 15, 3
# The default `sparsity` is this times the square root of the input count, with a minimum.
SPARSITY_SCALE, MIN_SPARSITY = 0.0015, 0.005
WEIGHT_DECAY = 0.1
# With more independent runs than this, both defaults fall with the square root of their number.
MAX_FULLY_PENALIZED_RUNS = 64
# The measured rate of training, in rows times weights, and the cost in weights of copying a value.
WEIGHTS_PER_SECOND, GATHER_COST = 1e10, 15
EPOCH_OVERHEAD_SECONDS = 3e-4


class NetworkTrainer(Trainer):
    """Trains networks with AdamW and early stopping.

    Attributes:
        hidden: The number of units in each hidden layer.
        epochs: The maximum number of epochs, in one cycle of the learning rate. By default, each
            network runs cycles of increasing length until it has converged.
        patience: A network stops after this many epochs without a lower validation error. The
            default is half a cycle, and at least 8.
        learning_rate: The peak learning rate.
        weight_decay: AdamW's weight decay. The default falls with the number of independent runs.
        sparsity: The strength of the group lasso on each input's weights. The default also
            falls with that number, and grows with the number of inputs.
        batch_size: The approximate maximum number of rows in a batch.
        stopping_share: The fraction of the scenarios that is held out for early stopping.
        shared: Whether one network predicts all targets, instead of one network for each.
        bypass: Whether to add a linear function of the inputs to the output. Defaults to `shared`.
        seeds: The number of networks, with different seeds, whose outputs are averaged.
    """

    uses_torch: ClassVar[bool] = True
    supports_weights: ClassVar[bool] = True
    excludes_failed_runs: ClassVar[bool] = True
    records_losses: ClassVar[bool] = True
    # On a CPU, PyTorch trains a network with a wider layer faster than the generated kernels do.
    max_kernel_units: ClassVar[int] = 768
    typical_epoch_count: ClassVar[int] = 20
    hidden: tuple[Annotated[int, pydantic.Field(ge=1, le=2048)], ...] = pydantic.Field(
        (32, 32), min_length=1, max_length=16
    )
    epochs: int | None = pydantic.Field(None, ge=1)
    patience: int | None = pydantic.Field(None, ge=1)
    learning_rate: float = pydantic.Field(0.015, gt=0)
    weight_decay: float | None = pydantic.Field(None, ge=0)
    sparsity: float | None = pydantic.Field(None, ge=0)
    batch_size: int = pydantic.Field(200, ge=1)
    stopping_share: float = pydantic.Field(0.15, gt=0, lt=1)
    shared: bool = False
    bypass: bool | None = None
    seeds: int = pydantic.Field(1, ge=1, le=100)

    @property
    @abstractmethod
    def form(self) -> Form:
        """The form of the fitted models."""

    @property
    def training_form(self) -> Form:
        """The form that runs on each batch, from a zero state. It has the parameters of `form`."""
        return self.form

    @property
    def couples_targets(self) -> bool:
        return self.shared

    @property
    def has_bypass(self) -> bool:
        """`bypass`, with its default resolved."""
        return self.shared if self.bypass is None else self.bypass

    @abstractmethod
    def create_sampler(self, training_set: TrainingSet, seed: int) -> Sampler:
        """Create the source of batches for one training set and seed."""

    @abstractmethod
    def initialize_hidden_layers(
        self, input_count: int, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """Draw one model's initial hidden-layer parameters, without the model axis."""

    def get_lower_bounds(
        self, training_set: TrainingSet, initial_parameters: Mapping[str, np.ndarray]
    ) -> Mapping[str, np.ndarray] | None:
        """Return `ModelGroup.lower_bounds` for one training set. By default there are none."""
        return None

    def needs_torch(self, device: str) -> bool:
        return device != "cpu" or max(self.hidden) > self.max_kernel_units

    def get_optimizer_settings(self, training_set: TrainingSet) -> OptimizerSettings:
        """Return the settings for a sampler's scaled inputs, with defaults from the data's size."""
        input_count = training_set.input_map.input_count
        group_count = len(np.unique(training_set.group_ids[training_set.row_mask.any(axis=0)]))
        # Rounded to a power of two, so that the folds of a scheme usually share a stack.
        factor = min(1, MAX_FULLY_PENALIZED_RUNS / 2 ** round(math.log2(group_count))) ** 0.5
        sparsity = self.sparsity
        if sparsity is None:
            sparsity = factor * max(MIN_SPARSITY, SPARSITY_SCALE * math.sqrt(input_count))
        weight_decay = factor * WEIGHT_DECAY if self.weight_decay is None else self.weight_decay
        return OptimizerSettings(weight_decay, sparsity * compute_input_gain(input_count))

    def select_backend(self, settings: OptimizerSettings, context: FitContext) -> BackendFactory:
        """Return the factory of the back end that runs the epochs on `context.device`."""
        # Each library takes 0.4 s or more to import, which a sweep that does not use it never pays.
        if not self.needs_torch(context.device):
            from training.forms.neural.numba_backend import NumbaBackend

            return partial(NumbaBackend, self.training_form, settings)
        from training.forms.neural.torch_backend import TorchBackend

        return partial(TorchBackend, self.training_form, settings, context.device)

    def fit(
        self, training_sets: Sequence[TrainingSet], context: FitContext
    ) -> list[list[ModelStack]]:
        parts = [
            exclude_failed_runs(item, self.shared) if self.excludes_failed_runs else [item]
            for item in training_sets
        ]
        seeds: dict[TrainingSet, list[TrainedGroup]] = {key: [] for keys in parts for key in keys}
        for samplers in self._group_samplers(list(seeds), context):
            groups = self._train_with_restarts(samplers, context)
            for sampler, group in zip(samplers, groups, strict=True):
                seeds[sampler.training_set].append(group)
                if context.loss_sums is not None:
                    context.loss_sums.append((sampler.training_set.fold, sum_losses(group.losses)))
        return [
            [
                part.member(self.form, parameters, 1 / self.seeds)
                for part in keys
                for parameters in divergence.replace_diverged_seeds(seeds[part])
            ]
            for keys in parts
        ]

    def estimate_seconds(
        self, epoch_row_count: int, hidden_weight_count: int, input_count: int, target_count: int
    ) -> float:
        """Estimate the time of one training set on one core.

        Args:
            epoch_row_count: The number of rows that an epoch computes.
            hidden_weight_count: The cost of one row in the hidden layers, as a number of weights.
            input_count: The number of inputs.
            target_count: The number of targets.

        Returns:
            The time in seconds, for a typical number of epochs unless `epochs` is set.
        """
        output_weight_count = self.hidden[-1] + (input_count if self.has_bypass else 0)
        row_cost = (
            (1 if self.shared else target_count) * hidden_weight_count
            + target_count * (output_weight_count + GATHER_COST)
            + input_count * GATHER_COST
        )
        epoch_seconds = EPOCH_OVERHEAD_SECONDS + epoch_row_count * row_cost / WEIGHTS_PER_SECOND
        return self.seeds * (self.epochs or self.typical_epoch_count) * epoch_seconds

    def get_cycle_lengths(self) -> tuple[int, ...]:
        """Return the number of epochs in each cycle of the learning rate that a model may run."""
        if self.epochs is not None:
            return (self.epochs,)
        return tuple(FIRST_CYCLE_EPOCHS * 2**cycle for cycle in range(MAX_CYCLE_COUNT))

    def _train_with_restarts(
        self, samplers: Sequence[Sampler], context: FitContext
    ) -> list[TrainedGroup]:
        groups = self._train_stack(samplers, self.learning_rate, context)
        masks = list(map(divergence.find_unstable_models, groups))
        indices = [index for index, mask in enumerate(masks) if mask.any()]
        if not indices:
            return groups
        for factor in divergence.RESTART_RATE_FACTORS:
            # New samplers, since a used one's state depends on when its other models stopped.
            restarts = [
                self.create_sampler(samplers[i].training_set, samplers[i].seed) for i in indices
            ]
            results = self._train_stack(restarts, factor * self.learning_rate, context)
            for index, restarted in zip(indices, results, strict=True):
                groups[index] = divergence.merge_restart(groups[index], restarted, masks[index])
        return groups

    def _train_stack(
        self, samplers: Sequence[Sampler], learning_rate: float, context: FitContext
    ) -> list[TrainedGroup]:
        """Train on the samplers' scaled inputs, and return parameters for standardised ones."""
        gain = compute_input_gain(samplers[0].inputs.shape[1])
        initial = [self._initialize_parameters(sampler, context) for sampler in samplers]
        groups = train_networks(
            self.select_backend(self.get_optimizer_settings(samplers[0].training_set), context),
            samplers,
            [_scale_input_weights(parameters, 1 / gain) for parameters in initial],
            Schedule(self.get_cycle_lengths(), self.patience, learning_rate),
            context,
            list(
                map(self.get_lower_bounds, (s.training_set for s in samplers), initial, strict=True)
            ),
        )
        return [g._replace(parameters=_scale_input_weights(g.parameters, gain)) for g in groups]

    def _group_samplers(
        self, training_sets: Sequence[TrainingSet], context: FitContext
    ) -> list[list[Sampler]]:
        """Create a sampler for each training set and seed, grouped by the stack that trains it."""
        samplers: dict[Hashable, list[Sampler]] = defaultdict(list)
        for training_set in training_sets:
            input_count = training_set.input_map.input_count
            target_count = len(training_set.targets)
            output_count = target_count if self.shared else 1
            is_wide = not self.shared and input_count * target_count > MAX_STACKED_WIDTH
            is_separate = is_wide and context.device == "cpu"
            settings = self.get_optimizer_settings(training_set)
            for seed in range(context.seed * self.seeds, (context.seed + 1) * self.seeds):
                sampler = self.create_sampler(training_set, seed)
                key = (
                    sampler if is_separate else (sampler.shape, input_count, output_count, settings)
                )
                samplers[key].append(sampler)
        return list(samplers.values())

    def _initialize_parameters(
        self, sampler: Sampler, context: FitContext
    ) -> dict[str, np.ndarray]:
        """Give all models equal initial weights, so that none depends on its index in a stack."""
        training_set = sampler.training_set
        input_count, target_count = training_set.input_map.input_count, len(training_set.targets)
        model_count, output_count = (1, target_count) if self.shared else (target_count, 1)
        rng = np.random.default_rng([sampler.seed, input_count])
        layers = self.initialize_hidden_layers(input_count, rng)
        # A constant input has no gradient, so its random weights would never be corrected.
        layers["weights_0"][~training_set.inputs.any(axis=(0, 1))] = 0
        layers["output_weights"] = np.zeros((self.hidden[-1], output_count))
        layers["output_bias"] = np.zeros((1, output_count))
        parameters = {
            name: np.broadcast_to(array, (model_count, *array.shape))
            for name, array in layers.items()
        }
        if self.has_bypass:
            [[linear_model]] = Ols1Trainer(ridge=0.01).fit([training_set], context)
            slopes = linear_model.parameters["coefficients"].reshape(input_count, model_count, -1)
            parameters["bypass"] = slopes.swapaxes(0, 1)
        return parameters


def _scale_input_weights(parameters: dict[str, np.ndarray], factor: float) -> dict[str, np.ndarray]:
    return parameters | {
        name: factor * parameters[name] for name in INPUT_WEIGHTS if name in parameters
    }
