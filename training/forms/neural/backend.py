"""The interface between the training loop and the library that runs its epochs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from training.forms.neural.batches import Batches


@dataclass(frozen=True)
class OptimizerSettings:
    """The settings of AdamW and of the input penalty, which every back end implements.

    Attributes:
        weight_decay: The decoupled weight decay, on all parameters.
        sparsity: The strength of a group lasso on each input's weights in `weights_0`. As in the
            square-root lasso (Belloni et al. 2011), it is multiplied by the square root of the
            model's squared error on the batch, so it vanishes as the fit becomes exact.
        beta1: The decay rate of the first moment.
        beta2: The decay rate of the second moment.
        epsilon: Added to Adam's denominator, and to the squared norm of each input's weights.
    """

    weight_decay: float
    sparsity: float
    beta1: float = 0.9
    beta2: float = 0.99
    epsilon: float = 1e-8


@dataclass(frozen=True, eq=False)
class ModelGroup:
    """Models that train on the same rows. The targets are divided equally among them, in order.

    Attributes:
        initial_parameters: The form's arrays, with the model as the first axis.
        inputs: [row, input], in float32.
        outputs: [row, target], in float32.
        validation_batches: One batch of rows, for the validation error.
        lower_bounds: For some parameters, an array [1, row, column] of 0 or -inf. A back end
            raises the parameter to it after each optimiser step.
    """

    initial_parameters: Mapping[str, np.ndarray]
    inputs: np.ndarray
    outputs: np.ndarray
    validation_batches: Batches
    lower_bounds: Mapping[str, np.ndarray] | None = None

    @property
    def model_count(self) -> int:
        return len(next(iter(self.initial_parameters.values())))


class TrainingBackend(ABC):
    """Holds the data, parameters and optimiser state of a stack of independent networks.

    The stack is the concatenation of the groups' models. All are active at first, and the model
    axis of every argument and result spans the models that are still active, in order. The data
    is passed once, at construction, and batches refer to it by index.
    """

    @abstractmethod
    def train_epoch(self, batches: Mapping[int, Batches], learning_rates: np.ndarray) -> None:
        """Take one optimiser step for each batch, on half the weighted sum of squared errors.

        Args:
            batches: The batches of each group that has an active model, by ascending group index.
                All have the same shape and `sequence_count`, in every epoch.
            learning_rates: The learning rate of each step.
        """

    @abstractmethod
    def get_training_errors(self) -> np.ndarray:
        """Return each model's mean over the last epoch's batches of the validation's measure."""

    @abstractmethod
    def compute_validation_errors(self) -> np.ndarray:
        """Return each model's weighted mean squared validation error, averaged over its outputs."""

    @abstractmethod
    def copy_parameters(self, model_mask: np.ndarray) -> dict[str, np.ndarray]:
        """Return a copy of the parameters of the models in `model_mask`, in the form's layout."""

    @abstractmethod
    def retain_models(self, active_mask: np.ndarray) -> None:
        """Deactivate the models that are not in `active_mask`."""


type BackendFactory = Callable[[Sequence[ModelGroup]], TrainingBackend]
