"""The posterior variance of an emulator's Gaussian processes, which grows away from training runs.

Each inducing row stands for the training rows nearest to it, so a file needs no square matrix. The
variance is exact where every training row is an inducing row.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from emulators.forms.gaussian_process import MIN_NOISE_VARIANCE, Covariance, GaussianProcess
from emulators.model.forward import FittedModel, ForwardPass
from emulators.model.input_map import States
from emulators.model.stack import BLOCK_SIZE, ModelStack, select_states
from emulators.ops.numpy_backend import NUMPY
from emulators.ops.triangular import invert_lower_triangular, multiply_lower_triangular

# The memory for the factorisations of one stack that later calls reuse.
MAX_CACHE_BYTES = 2**28


@dataclass(frozen=True, eq=False)
class _Posterior:
    """A process that is conditioned on noisy observations at `centers` [row, input]."""

    covariance: Covariance
    centers: np.ndarray
    inverse_factor: np.ndarray

    def compute_variance(self, inputs: np.ndarray) -> np.ndarray:
        variances = self.covariance.compute_diagonal(inputs)
        block_size = max(1, BLOCK_SIZE // len(self.centers))
        for start in range(0, len(inputs), block_size):
            rows = slice(start, start + block_size)
            matrix = self.covariance.compute_matrix(inputs[rows], self.centers)
            whitened = multiply_lower_triangular(self.inverse_factor, matrix.T)
            variances[rows] -= np.einsum("cr,cr->r", whitened, whitened)
        return np.maximum(variances, 0)


_posteriors: WeakKeyDictionary[ModelStack, dict[int, _Posterior]] = WeakKeyDictionary()


def has_variance(models: Iterable[FittedModel]) -> bool:
    """Return whether any of `models` is a Gaussian process."""
    return any(map(_is_gaussian_process, models))


def compute_variance[Model: FittedModel](
    forward_pass: ForwardPass[Model],
    features: np.ndarray,
    *,
    states: tuple[States, ...] | None = None,
    include_noise: bool = True,
    added_features: np.ndarray | None = None,
) -> np.ndarray:
    """Compute the variance of each value of `forward_pass.compute_runs`, ignoring the bounds.

    The variance is that of the fitted prior. Intervals calibrate it on out-of-fold errors. A
    target's `transform` is linearised, `zero_at`'s reference path counts as known, and the parts
    of a total count as independent.

    Args:
        forward_pass: The models. Each Gaussian process adds its variance times its squared weight,
            and other forms add nothing.
        features: The transformed inputs, [time step, scenario, column].
        states: The state of each stack before the first time step. The default is the initial one.
        include_noise: Whether to add the variance of a simulated value around the process, which
            more runs do not reduce.
        added_features: The transformed inputs of complete runs to count as training runs, [time
            step, run, column]. The variance does not depend on their values, so a design can add
            the runs that it has selected so far.

    Returns:
        The variances in each target's squared unit, [target, scenario, time step].
    """
    step_count, scenario_count, _ = features.shape
    total = np.zeros((forward_pass.target_count, scenario_count, step_count))
    for position, stack in enumerate(forward_pass.models):
        if not (isinstance(stack, ModelStack) and _is_gaussian_process(stack)):
            continue
        factors = stack.parameters["signal_variances"] * (stack.weight * stack.std) ** 2
        for index in np.flatnonzero(factors.any(axis=(1, 2))):
            models = slice(index, index + 1)
            model = stack.select_models(models)
            model_states = states and select_states(
                states[position], models, slice(0, scenario_count)
            )
            if added_features is None:
                posterior = _get_posterior(stack, int(index))
            else:
                posterior = _build_posterior(model, _compute_inputs(model, added_features))
            variances = posterior.compute_variance(_compute_inputs(model, features, model_states))
            if include_noise:
                variances += model.parameters["noise_variance"].item()
            by_scenario = variances.reshape(step_count, scenario_count).T
            by_target = np.multiply.outer(factors[index, 0], by_scenario)
            if model.transform:
                by_target *= _compute_squared_slopes(model, features, model_states)
            total[stack.targets[index]] += by_target
    if forward_pass.totals:
        forward_pass.totals.write_sums(total)
    return total


def _compute_squared_slopes(
    model: ModelStack, features: np.ndarray, states: States | None
) -> np.ndarray:
    """Return the squared derivative of the inverse transform, [output, scenario, time step]."""
    output_count = model.targets.size
    values = np.zeros((output_count, features.shape[1], len(features)))
    unweighted = replace(
        model, targets=np.arange(output_count)[None], weight=np.ones_like(model.weight)
    )
    unweighted.accumulate_predictions(features, values, states)
    return values**2 if model.transform == "log" else 1 + values**2


def _is_gaussian_process(model: FittedModel) -> bool:
    return isinstance(model, ModelStack) and isinstance(model.form, GaussianProcess)


def _compute_inputs(
    model: ModelStack, features: np.ndarray, states: States | None = None
) -> np.ndarray:
    """Return the standardised inputs [row, input] of a stack with one model."""
    states = states or model.create_states(features.shape[1])
    rows = features.reshape(1, -1, features.shape[-1])
    _, inputs = model.input_map.step(NUMPY, states[: len(model.input_map.memory)], rows)
    return ((inputs - model.center) / model.scale)[0]


def _get_posterior(stack: ModelStack, index: int) -> _Posterior:
    cache = _posteriors.setdefault(stack, {})
    posterior = cache.get(index) or _build_posterior(stack.select_models(slice(index, index + 1)))
    if len(cache) * stack.parameters["centers"].shape[-1] ** 2 * 8 < MAX_CACHE_BYTES:
        cache[index] = posterior
    return posterior


def _build_posterior(model: ModelStack, added_inputs: np.ndarray | None = None) -> _Posterior:
    """Condition the prior of a stack with one model on its inducing rows and `added_inputs`."""
    parameters = model.parameters
    covariance = Covariance(
        parameters["curvatures"].ravel(),
        parameters["exponent"].item(),
        parameters["linear_variance"].item(),
    )
    precisions = parameters["precisions"].ravel()
    centers = parameters["centers"][0].T[precisions > 0]
    noise_variances = 1 / precisions[precisions > 0]
    if added_inputs is not None:
        centers = np.vstack([centers, added_inputs])
        added_variances = np.full(len(added_inputs), parameters["noise_variance"].item())
        noise_variances = np.r_[noise_variances, added_variances]
    matrix = covariance.compute_matrix(centers, centers)
    matrix += np.diag(np.maximum(noise_variances, MIN_NOISE_VARIANCE))
    return _Posterior(covariance, centers, invert_lower_triangular(np.linalg.cholesky(matrix)))
