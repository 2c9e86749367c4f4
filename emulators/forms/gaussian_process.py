"""The posterior mean of a Gaussian process with a rational quadratic covariance."""

from dataclasses import dataclass

import numpy as np

from emulators.forms.form import Form, Parameters
from emulators.ops.interface import Array, Arrays, Operations
from emulators.ops.numpy_backend import NUMPY

# Relative to the signal's variance. It keeps covariance matrices positive definite.
MIN_NOISE_VARIANCE = 1e-10


@dataclass(frozen=True)
class GaussianProcess(Form):
    """A linear function plus a weighted sum of rational quadratic correlations.

    The correlation of x with an inducing row z is (1 + sum(curvatures * (x - z)^2)) ^ exponent.
    A model's components share these correlations, and its outputs are linear in its components.

    Parameters of the mean: `centers` [model, input, inducing row], `curvatures` [model, 1, input],
    `exponent` [model, 1, 1], `offsets` [model, 1, inducing row], which is 1 + sum(curvatures *
    centers^2), `weights` [model, inducing row, component], `slopes` [model, input, component],
    `loadings` [model, component, output] and `intercepts` [model, 1, output].

    Parameters that only the variance uses: `linear_variance` and `noise_variance` [model, 1, 1],
    `precisions` [model, 1, inducing row], and `signal_variances` [model, 1, output], which is the
    unit of the other three.
    """

    by_output = "loadings", "intercepts", "signal_variances"

    def step(
        self, ops: Operations, parameters: Parameters, state: Arrays, inputs: Array
    ) -> tuple[Arrays, Array]:
        slopes = parameters["slopes"]
        trend = ops.affine(inputs, slopes, np.zeros((1, 1, slopes.shape[-1])))
        correlations = compute_correlations(ops, parameters, inputs)
        components = ops.affine(correlations, parameters["weights"], trend)
        return state, ops.affine(components, parameters["loadings"], parameters["intercepts"])


def compute_correlations(ops: Operations, parameters: Parameters, inputs: Array) -> Array:
    """Return the correlations [model, row, inducing row] of `inputs` [model, row, input]."""
    # With the squares expanded, all distances are one matrix product.
    weighted = inputs * parameters["curvatures"]
    bases = ops.affine(-2.0 * weighted, parameters["centers"], parameters["offsets"])
    return ops.exp(parameters["exponent"] * ops.log(bases + ops.sum(weighted * inputs)))


@dataclass(frozen=True, eq=False)
class Covariance:
    """The prior covariance of one model: the correlation, plus a linear term, plus one.

    Attributes:
        curvatures: The weight of each input's squared difference, [input].
        exponent: The negative power of the correlation.
        linear_variance: The prior variance of each slope.
    """

    curvatures: np.ndarray
    exponent: float
    linear_variance: float

    def build_parameters(self, centers: np.ndarray) -> dict[str, np.ndarray]:
        """Return one model's parameters for the inducing rows `centers` [row, input]."""
        return {
            "centers": centers.T[None],
            "curvatures": self.curvatures[None, None],
            "exponent": np.full((1, 1, 1), self.exponent),
            "offsets": (1 + centers**2 @ self.curvatures)[None, None],
            "linear_variance": np.full((1, 1, 1), self.linear_variance),
        }

    def compute_matrix(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return the covariances [left row, right row] of two arrays [row, input]."""
        matrix = compute_correlations(NUMPY, self.build_parameters(right), left[None])[0]
        matrix += (self.linear_variance * left) @ right.T
        matrix += 1
        return matrix

    def compute_diagonal(self, inputs: np.ndarray) -> np.ndarray:
        """Return the prior variance of each row of `inputs` [row, input]."""
        return 2 + self.linear_variance * (inputs**2).sum(axis=-1)
