"""The least-squares step of hybrid learning: the rules' linear consequents, for fixed premises."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from training.forms.anfis.samples import SampleStack

# The penalty on the consequents' mean, as a fraction of `ridge`.
MEAN_PENALTY_FRACTION = 0.01
# Keeps the normal equations regular with collinear inputs, or with rules that never fire.
MIN_PENALTY = 1e-14


@dataclass(frozen=True)
class Consequents:
    """A least-squares solver for the consequents.

    Attributes:
        ridge: The penalty on the squared deviations of the rules' consequents from their mean. It
            shrinks a rule with few samples towards the common trend.
    """

    ridge: float

    def fit(
        self, premises: dict[str, np.ndarray], weights: np.ndarray, samples: SampleStack
    ) -> dict[str, np.ndarray]:
        """Fit the consequents of each system.

        Args:
            premises: The membership parameters, each [model, input, rule].
            weights: The normalised firing strengths, [model, rule, row].
            samples: The rows to fit.

        Returns:
            `premises`, with `coefficients` and `intercepts`.
        """
        model_count, rule_count, _ = weights.shape
        terms = build_design_matrix(weights, samples)
        weighted_terms = samples.apply_weights(terms)
        gram = weighted_terms @ terms.mT / len(samples) + _build_penalty_matrix(
            rule_count, samples.terms.shape[1], self.ridge
        )
        moments = weighted_terms @ samples.outputs[..., None] / len(samples)
        solution = self.solve(premises, gram, moments).reshape(model_count, rule_count, -1).mT
        return premises | {"coefficients": solution[:, :-1], "intercepts": solution[:, -1:]}

    def solve(
        self, premises: dict[str, np.ndarray], gram: np.ndarray, moments: np.ndarray
    ) -> np.ndarray:
        """Solve the normal equations. A subclass can add constraints.

        Args:
            premises: The membership parameters, which constraints may depend on.
            gram: [model, unknown, unknown]. Each rule has its coefficients, then its intercept.
            moments: The right-hand side, [model, unknown, 1].

        Returns:
            The unknowns of each model.
        """
        return np.linalg.solve(gram, moments)


def build_design_matrix(weights: np.ndarray, samples: SampleStack) -> np.ndarray:
    """Multiply each rule's weight by each input and by a constant.

    Args:
        weights: The normalised firing strengths, [model, rule, row].
        samples: The inputs.

    Returns:
        The terms that the output is linear in, [model, term, row].
    """
    return (weights[:, :, None] * samples.terms[:, None]).reshape(len(weights), -1, len(samples))


@cache
def _build_penalty_matrix(rule_count: int, term_count: int, ridge: float) -> np.ndarray:
    differences = np.eye(rule_count) - (1 - MEAN_PENALTY_FRACTION) / rule_count
    return np.kron(ridge * differences + MIN_PENALTY * np.eye(rule_count), np.eye(term_count))
