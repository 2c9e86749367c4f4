"""The interface that the trainer of every form implements."""

import threading
from abc import abstractmethod
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from emulators.model.forward import FittedModel
from training.forms.constraints import Constraints
from training.forms.training_set import TrainingSet
from training.settings import Settings


@dataclass(frozen=True, order=True)
class ModelChoice:
    """A candidate model that a trainer selected for all targets of one sector.

    Attributes:
        sector: The name of the sector.
        model: A description of the candidate, such as "ols2 with means over 4 years".
        weight: The candidate's weight in the sector's blend, in (0, 1].
    """

    sector: str
    model: str
    weight: float


@dataclass(frozen=True, eq=False)
class FitResult:
    """The result of fitting one training set.

    Attributes:
        models: The models whose sum emulates the targets.
        choices: The selected candidates. Empty unless the trainer does model selection.
    """

    models: Sequence[FittedModel]
    choices: tuple[ModelChoice, ...] = ()


@dataclass(frozen=True)
class FitContext:
    """The run-time options of a fit.

    Attributes:
        seed: The seed of all random numbers.
        device: The PyTorch device, such as "cpu" or "cuda".
        cancelled: An event that another thread sets to cancel the fit.
        loss_sums: If not None, a trainer of networks appends (fold, result of `sum_losses`) to it.
    """

    seed: int = 0
    device: str = "cpu"
    cancelled: threading.Event = field(default_factory=threading.Event)
    loss_sums: list[tuple[int, np.ndarray]] | None = None

    def raise_if_cancelled(self) -> None:
        """Check for cancellation. A trainer calls this between epochs.

        Raises:
            CancelledError: If `cancelled` is set.
        """
        if self.cancelled.is_set():
            raise CancelledError


@dataclass(frozen=True)
class Demand:
    """The estimated cost of fitting one training set.

    Attributes:
        seconds: The run time on one core.
        memory: The peak memory in bytes.
    """

    seconds: float
    memory: float


class Trainer(Settings):
    """A form's settings, as fields that a configuration sets, and its fitting algorithm.

    A subclass implements `fit`. All other methods have defaults.

    Attributes:
        savable: Whether `fit` returns only `ModelStack`s, which can be saved.
        uses_torch: Whether `fit` uses PyTorch, and so `FitContext.device`.
        supports_weights: Whether `fit` uses `TrainingSet.row_weights`. If not, it receives only
            the rows that exist, with equal weights.
        fits_zero_at: Whether `fit` minimises the error of the difference from the reference path
            of `zero_at`. If not, it receives additional runs on that path, whose values are zero.
        applies_constraints: Whether `fit` calls `fit_constrained` itself, and so receives values
            in the targets' units.
        uses_schemes: Whether `fit` reads `TrainingSet.scheme_folds`.
        excludes_failed_runs: Whether `fit` applies `failed_runs.exclude_failed_runs`, which a
            sweep then reports.
        records_losses: Whether a sweep collects the `FitContext.loss_sums` of `fit`.
    """

    savable: ClassVar[bool] = True
    uses_torch: ClassVar[bool] = False
    supports_weights: ClassVar[bool] = False
    fits_zero_at: ClassVar[bool] = False
    applies_constraints: ClassVar[bool] = False
    uses_schemes: ClassVar[bool] = False
    excludes_failed_runs: ClassVar[bool] = False
    records_losses: ClassVar[bool] = False

    @property
    def couples_targets(self) -> bool:
        """Whether a target's fit depends on other targets, so that one task must fit them all."""
        return False

    def needs_torch(self, device: str, /) -> bool:
        """Check whether `fit` imports PyTorch, so that a sweep can limit its threads.

        Args:
            device: `FitContext.device`.

        Returns:
            By default, `uses_torch`.
        """
        return self.uses_torch

    def find_unsupported_constraint(self, constraints: Constraints, /) -> str | None:
        """Check whether this form can guarantee a target's declarations.

        Args:
            constraints: The declarations.

        Returns:
            The reason for refusing them, or None. By default, only `increasing_in` is refused.
        """
        if constraints.increasing:
            return "this form cannot guarantee `increasing_in`. Use a polynomial, `mlp` or `auto`"
        return None

    def count_input_steps(self, year_count: int, /) -> int:
        """Count the time steps of inputs that one output depends on.

        Args:
            year_count: The number of time steps in a run.

        Returns:
            The number of time steps, including the current one.
        """
        return 1

    def demand(self, row_count: int, input_count: int, target_count: int, /) -> Demand:
        """Estimate the cost of one training set, before anything is allocated.

        Args:
            row_count: The number of years times the number of scenarios.
            input_count: The number of inputs, including memory features.
            target_count: The number of targets.

        Returns:
            The cost. The default is that of a linear least-squares fit.

        Raises:
            EmulithError: In an override, if the size exceeds the trainer's limits.
        """
        column_count = input_count + target_count
        seconds = 1e-3 + row_count * input_count * column_count / 1e9
        return Demand(seconds, memory=24 * row_count * column_count)

    def estimate_joint_demand(self, shapes: Sequence[tuple[int, int, int]]) -> Demand:
        """Estimate the cost of one call of `fit`. Planning uses this if `couples_targets`.

        Args:
            shapes: The (row_count, input_count, target_count) of each training set.

        Returns:
            The cost. The default assumes that all training sets are in memory at once.
        """
        demands = [self.demand(*shape) for shape in shapes]
        return Demand(sum(d.seconds for d in demands), sum(d.memory for d in demands))

    @abstractmethod
    def fit(
        self, training_sets: Sequence[TrainingSet], context: FitContext, /
    ) -> Sequence[Sequence[FittedModel]]:
        """Fit models to each training set.

        Unless `couples_targets`, the result for one training set is independent of the others.

        Args:
            training_sets: The data to fit.
            context: The seed, the device and the cancellation event.

        Returns:
            For each training set, the models whose sum emulates its targets. A model that diverged
            has NaN parameters.
        """

    def fit_with_choices(
        self, training_sets: Sequence[TrainingSet], context: FitContext, /
    ) -> list[FitResult]:
        """Fit as `fit` does, and report the selected candidates. A sweep calls this method.

        Only a trainer that does model selection overrides it.

        Args:
            training_sets: The data to fit.
            context: The seed, the device and the cancellation event.

        Returns:
            One result for each training set.
        """
        return [FitResult(models) for models in self.fit(training_sets, context)]
