"""The first-order Sugeno fuzzy system that ANFIS fits (Jang 1993)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from emulators.forms.form import Form, Parameters
from emulators.ops.interface import Array, Arrays, Operations

Membership = Literal["gaussian", "bell"]

# Keeps the logarithm of a squared distance, and its derivative, finite at a bell's centre.
MIN_SQUARED_DISTANCE = 1e-30


@dataclass(frozen=True)
class Anfis(Form):
    """Each rule is linear, and weighted by the product of the inputs' memberships of its sets.

    With z = (input - center) / width, a Gaussian membership is exp(-z^2 / 2), and a bell's is
    1 / (1 + |z|^(2 steepness)). The weights are normalised as logarithms, so they still sum to one
    where every membership underflows.

    Parameters: `centers`, `widths`, `coefficients` and a bell's `steepness` [model, input, rule],
    and `intercepts` [model, 1, rule]. Where there is a `projection` [model, input, direction], the
    rules receive the projected inputs.
    """

    membership: Membership

    def step(
        self, ops: Operations, parameters: Parameters, state: Arrays, inputs: Array
    ) -> tuple[Arrays, Array]:
        if "projection" in parameters:
            projection = parameters["projection"]
            inputs = ops.affine(inputs, projection, np.zeros_like(projection[:, :1]))
        consequents = self.compute_consequents(ops, parameters, inputs)
        return state, ops.sum(self.compute_rule_weights(ops, parameters, inputs) * consequents)

    def compute_consequents(self, ops: Operations, parameters: Parameters, inputs: Array) -> Array:
        """Return each rule's linear function of `inputs`, [model, row, rule]."""
        return ops.affine(inputs, parameters["coefficients"], parameters["intercepts"])

    def compute_rule_weights(self, ops: Operations, parameters: Parameters, inputs: Array) -> Array:
        """Return the rules' normalised firing strengths for `inputs`, [model, row, rule]."""
        if self.membership == "gaussian":
            return ops.softmax(_compute_log_gaussians(ops, parameters, inputs))
        return ops.softmax(_compute_log_bells(ops, parameters, inputs))


def _compute_log_gaussians(ops: Operations, parameters: Parameters, inputs: Array) -> Array:
    # With the squares expanded, all memberships of all rules are two matrix products.
    centers, curvature = parameters["centers"], -0.5 / parameters["widths"] ** 2
    constant_term = (curvature * centers**2).sum(axis=1, keepdims=True)
    linear = ops.affine(inputs, -2 * curvature * centers, constant_term)
    return ops.affine(inputs * inputs, curvature, linear)


def _compute_log_bells(ops: Operations, parameters: Parameters, inputs: Array) -> Array:
    total: Array = 0.0
    for i in range(inputs.shape[-1]):
        center, width, steepness = (
            parameters[name][:, i : i + 1] for name in ("centers", "widths", "steepness")
        )
        distance = (inputs[..., i : i + 1] - center) / width
        power = ops.exp(steepness * ops.log(distance * distance + MIN_SQUARED_DISTANCE))
        total = total - ops.log(1.0 + power)
    return total
