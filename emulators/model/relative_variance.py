"""How far inputs lie from the training runs, as measured by an emulator's Gaussian processes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from emulators.model.forward import FittedModel, ForwardPass
from emulators.model.input_map import States
from emulators.model.stack import ModelStack
from emulators.model.variance import compute_variance, has_variance

# The variance's cost grows with the square of the inducing rows. With this many, it is near that
# of the values. The calibration on held-out runs includes the approximation.
MAX_CENTER_COUNT = 200


@dataclass(frozen=True, eq=False)
class RelativeVariance:
    """The posterior variance, over the variance of the values that the processes were fitted to.

    It depends on neither a target's unit nor a process's weight in a blend, so the values of the
    folds can calibrate those of the final fit.

    Attributes:
        forward_pass: The emulator's models, with at most `MAX_CENTER_COUNT` inducing rows each.
        denominators: [target], NaN for a target that has no process.
    """

    forward_pass: ForwardPass[FittedModel]
    denominators: np.ndarray

    @classmethod
    def from_models(cls, models: Iterable[FittedModel], target_count: int) -> Self | None:
        """Return the variance of `models`, or None if none of them is a Gaussian process."""
        reduced_models, denominators = list(models), np.zeros(target_count)
        if not has_variance(reduced_models):
            return None
        for index, model in enumerate(reduced_models):
            if isinstance(model, ModelStack) and has_variance([model]):
                reduced_models[index] = _merge_centers(replace(model, transform=None))
                np.add.at(denominators, model.targets, (model.weight * model.std)[:, 0] ** 2)
        denominators[denominators == 0] = np.nan
        return cls(ForwardPass(reduced_models, target_count), denominators)

    def compute_runs(
        self, features: np.ndarray, states: tuple[States, ...] | None = None
    ) -> np.ndarray:
        """Return [target, scenario, time step] for the arguments of `compute_variance`."""
        variances = compute_variance(self.forward_pass, features, states=states)
        variances /= self.denominators[:, None, None]
        return variances


def _merge_centers(stack: ModelStack) -> ModelStack:
    """Keep the first inducing rows, which are the most informative. They absorb the others."""
    parameters = stack.parameters
    if parameters["centers"].shape[-1] <= MAX_CENTER_COUNT:
        return stack
    precisions = np.zeros((len(stack.targets), *parameters["precisions"].shape[1:]))
    for index, merged in enumerate(precisions):
        model = stack.select_models(slice(index, index + 1)).parameters
        centers = model["centers"][0].T * np.sqrt(model["curvatures"][0])
        selected_centers = centers[:MAX_CENTER_COUNT]
        nearest = (
            np.vecdot(selected_centers, selected_centers) - 2 * centers @ selected_centers.T
        ).argmin(axis=1)
        merged[0] = np.bincount(nearest, model["precisions"].ravel(), len(centers))
    return replace(stack, parameters={**parameters, "precisions": precisions})
