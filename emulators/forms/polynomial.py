"""OLS1, OLS2 and OLS2i: Eqs. 2-4 of Takakura et al. (2021)."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from emulators.forms.form import Form, Parameters
from emulators.ops.interface import Array, Arrays, Operations


@dataclass(frozen=True)
class Polynomial(Form):
    """Linear terms, then squares, then each product of two different inputs, once.

    Parameters: `coefficients` [model, term, output] and `intercept` [model, 1, output].
    """

    by_output = "coefficients", "intercept"
    order: Literal["linear", "squares", "products"]

    def count_terms(self, input_count: int) -> int:
        """Return the number of terms for `input_count` inputs, without the intercept."""
        pair_count = input_count * (input_count + 1) // 2
        second_order_counts = {"linear": 0, "squares": input_count, "products": pair_count}
        return input_count + second_order_counts[self.order]

    def get_factor_indices(self, input_count: int) -> np.ndarray:
        """Return the indices of the two inputs of each second-order term, [2, term]."""
        return _build_factor_indices(input_count, self.count_terms(input_count) - input_count)

    def compute_terms(self, ops: Operations, inputs: Array) -> Array:
        """Return the terms [model, row, term] of `inputs` [model, row, input]."""
        if self.order == "linear":
            return inputs
        input_count = inputs.shape[-1]
        terms = [inputs, inputs * inputs]
        if self.order == "products" and input_count > 1:
            left, right = self.get_factor_indices(input_count)[:, input_count:]
            terms.append(ops.take(inputs, left) * ops.take(inputs, right))
        return ops.concatenate(terms)

    def step(
        self, ops: Operations, parameters: Parameters, state: Arrays, inputs: Array
    ) -> tuple[Arrays, Array]:
        terms = self.compute_terms(ops, inputs)
        return state, ops.affine(terms, parameters["coefficients"], parameters["intercept"])


@cache
def _build_factor_indices(input_count: int, term_count: int) -> np.ndarray:
    pairs = np.hstack([np.diag_indices(input_count), np.triu_indices(input_count, 1)])
    return pairs[:, :term_count]
