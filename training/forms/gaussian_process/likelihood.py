"""Learning a Gaussian process's hyperparameters from the marginal likelihood of a few rows.

The rows of one run, or of correlated runs, share much of their error. A likelihood that assumed
independent noise would choose short length scales to reproduce that error, so here each group also
has a process of its own. All variances are relative to the signal's, which has a closed form.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize

from emulators.forms.gaussian_process import MIN_NOISE_VARIANCE, Covariance
from emulators.ops.triangular import invert_lower_triangular

# The search starts on this many rows, or four for each input, where an iteration is cheap.
COARSE_ROW_COUNT = 100
MAX_COARSE_EVALUATIONS = 60
# Each start's factor on the prior's length scales, and its noise variance. The likelihood often has
# one mode that explains the data as signal, and one that explains it as noise.
STARTS = (0.035, 0.01), (0.2, 0.01), (1.0, 0.3)
MAX_FINE_EVALUATIONS = 30
# The search stops when an iteration gains less than about this much log likelihood.
LIKELIHOOD_TOLERANCE = 0.02


class _Prior(NamedTuple):
    """A log-normal prior, and the bounds of the search. All values are our assumptions."""

    median: float
    log_std: float
    lower: float
    upper: float


# In units of the square root of the input count, as typical distances are.
LENGTH_PRIOR = _Prior(3.0, 1.5, 0.01, 1e4)
SCALAR_PRIORS = (
    _Prior(6.0, 2.0, 0.05, 200),  # The shape, which is minus the exponent
    _Prior(0.3, 3.0, 1e-6, 30),  # The linear term, summed over the inputs
    _Prior(1.0, 6.0, MIN_NOISE_VARIANCE, 1e3),  # Independent noise
    _Prior(0.01, 6.0, MIN_NOISE_VARIANCE, 1e3),  # Each group's correlated term
    _Prior(0.01, 6.0, MIN_NOISE_VARIANCE, 1e3),  # Each group's linear term
)


@dataclass(frozen=True, eq=False)
class Rows:
    """Standardised training rows.

    Attributes:
        inputs: [row, input].
        outputs: [row, component].
        weights: Each row's weight, with a mean of about 1, [row].
        group_ids: Equal for rows that share their error, [row].
    """

    inputs: np.ndarray
    outputs: np.ndarray
    weights: np.ndarray
    group_ids: np.ndarray

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, indices: np.ndarray | slice) -> Rows:
        """Return the rows at `indices`."""
        arrays = self.inputs, self.outputs, self.weights, self.group_ids
        return Rows(*(array[indices] for array in arrays))


@dataclass(frozen=True, eq=False)
class Hyperparameters:
    """The result of `learn_hyperparameters`.

    Attributes:
        covariance: The prior covariance of the signal.
        noise_variance: The variance of a row's error, including the part that its group shares.
        signal_variances: Each component's factor on the other two, [component].
    """

    covariance: Covariance
    noise_variance: float
    signal_variances: np.ndarray


class MarginalLikelihood:
    """The negative log likelihood of `rows`, averaged over the components by their variance.

    Its argument is the logarithm of each input's length scale, then of each of `SCALAR_PRIORS`.
    """

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._linear = rows.inputs @ rows.inputs.T / rows.inputs.shape[1]
        # As flat indices into a matrix, which has few such pairs unless groups are few.
        self._pairs = np.flatnonzero(rows.group_ids[:, None] == rows.group_ids)
        if len(self._pairs) == len(rows):
            self._pairs = self._pairs[:0]
        self._group_linear = (1 + self._linear.take(self._pairs)) / 2
        squares = (rows.outputs**2).sum(axis=0) + np.finfo(float).tiny
        self._fractions = squares / squares.sum()

    def evaluate(self, logarithms: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the loss without its constant, its gradient, and the signal variances."""
        rows, pairs = self._rows, self._pairs
        *lengths, shape, linear, noise, group_scale, group_linear = np.exp(logarithms)
        scaled = rows.inputs / (np.array(lengths) * np.sqrt(2 * shape))
        norms, ones = (scaled**2).sum(axis=1), np.ones(len(rows))
        left, right = [-2 * scaled, norms + 1, ones], [scaled, ones, norms]
        bases = np.column_stack(left) @ np.column_stack(right).T
        log_correlations = np.log(bases)
        log_correlations *= -shape
        correlations = np.exp(log_correlations)
        group_terms = group_scale * correlations.take(pairs)
        correlations.ravel()[pairs] += group_terms
        matrix = linear * self._linear
        matrix += correlations
        matrix += 1
        matrix.ravel()[pairs] += group_linear * self._group_linear
        matrix.ravel()[:: len(rows) + 1] += noise / rows.weights + MIN_NOISE_VARIANCE

        try:
            factor = np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            return np.inf, np.zeros_like(logarithms), np.ones(len(self._fractions))
        half_log_determinant = np.log(factor.diagonal()).sum()
        inverse_factor = invert_lower_triangular(factor)
        whitened = inverse_factor @ rows.outputs
        # The offset bounds the likelihood of a sample whose outputs are all zero.
        variances = (whitened**2).mean(axis=0) + 1e-30
        loss = half_log_determinant + len(rows) / 2 * self._fractions @ np.log(variances)

        # The derivative with respect to `matrix` is half of `adjoint`.
        solved = inverse_factor.T @ (whitened * np.sqrt(self._fractions / variances))
        adjoint = inverse_factor.T @ inverse_factor
        adjoint -= solved @ solved.T if solved.shape[1] > 1 else solved * solved.T
        group_adjoint = adjoint.take(pairs)
        variance_gradients = [
            linear * np.vdot(adjoint, self._linear),
            noise * adjoint.diagonal() @ (1 / rows.weights),
            group_adjoint @ group_terms,
            group_linear * group_adjoint @ self._group_linear,
        ]
        adjoint *= correlations
        shape_gradient = np.vdot(adjoint, log_correlations)
        adjoint /= bases
        products = adjoint.sum(axis=1) @ scaled**2 - (scaled * (adjoint @ scaled)).sum(axis=0)
        length_gradients = 4 * shape * products
        shape_gradient += length_gradients.sum() / 2
        return loss, np.r_[length_gradients, shape_gradient, variance_gradients] / 2, variances

    def build_hyperparameters(self, logarithms: np.ndarray) -> Hyperparameters:
        """Convert the argument of `evaluate`."""
        *lengths, shape, linear, noise, group_scale, group_linear = np.exp(logarithms)
        curvatures = 1 / (2 * shape * np.square(lengths))
        if len(self._pairs):
            noise += group_scale + group_linear
        covariance = Covariance(curvatures, -shape, linear / len(lengths))
        return Hyperparameters(covariance, noise, self.evaluate(logarithms)[2])


def learn_hyperparameters(rows: Rows, raise_if_cancelled: Callable[[], None]) -> Hyperparameters:
    """Find the mode of the hyperparameters' posterior distribution.

    Args:
        rows: A sample of the training rows, in random order. The cost is cubic in their number.
        raise_if_cancelled: Called before each evaluation of the likelihood.

    Returns:
        The hyperparameters, which all components share.
    """
    input_count = rows.inputs.shape[1]
    priors = np.array([LENGTH_PRIOR] * input_count + list(SCALAR_PRIORS))
    log_stds = priors[:, 1]
    medians, lower, upper = np.log(priors[:, [0, 2, 3]].T)
    length_mask = np.arange(len(priors)) < input_count
    medians, lower, upper = (
        np.array([medians, lower, upper]) + length_mask * np.log(input_count) / 2
    )

    def compute_loss(point: np.ndarray, likelihood: MarginalLikelihood) -> tuple[float, np.ndarray]:
        raise_if_cancelled()
        loss, gradient, _ = likelihood.evaluate(point)
        deviations = (point - medians) / log_stds
        return loss + deviations @ deviations / 2, gradient + deviations / log_stds

    def minimize(start: np.ndarray, likelihood: MarginalLikelihood, limit: int) -> np.ndarray:
        losses = [np.inf] * 3

        def stop_if_converged(intermediate_result: optimize.OptimizeResult) -> None:
            losses.append(intermediate_result.fun)
            if losses[-4] - losses[-1] < 3 * LIKELIHOOD_TOLERANCE:
                raise StopIteration

        return optimize.minimize(
            compute_loss,
            start,
            (likelihood,),
            "L-BFGS-B",
            jac=True,
            bounds=optimize.Bounds(lower, upper),
            callback=stop_if_converged,
            options={"maxfun": limit, "maxcor": 20, "gtol": 0.02},
        ).x

    coarse_row_count = max(COARSE_ROW_COUNT, 4 * input_count)
    coarse_likelihood = MarginalLikelihood(rows.take(slice(coarse_row_count)))
    points = []
    for length_factor, noise_variance in STARTS:
        start = medians + length_mask * np.log(length_factor)
        start[-3:] = np.log(noise_variance)
        points.append(minimize(start, coarse_likelihood, MAX_COARSE_EVALUATIONS))
    likelihood = MarginalLikelihood(rows)
    point = min(points, key=lambda point: compute_loss(point, likelihood)[0])
    if len(rows) > coarse_row_count:
        point = minimize(point, likelihood, MAX_FINE_EVALUATIONS)
    return likelihood.build_hyperparameters(point)
