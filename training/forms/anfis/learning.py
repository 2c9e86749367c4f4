"""Hybrid learning (Jang 1993): least squares for consequents, gradient descent for premises."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from emulators.forms.anfis import MIN_SQUARED_DISTANCE, Anfis
from training.forms.anfis.consequents import Consequents
from training.forms.anfis.rules import Rules
from training.forms.anfis.samples import ROWS_LAST, SampleStack

Parameters = dict[str, np.ndarray]

# The minimum width of a fuzzy set, as a fraction of its initial width.
MIN_WIDTH_FRACTION = 0.1
# These bounds keep a bell differentiable at its centre, and its power finite far from it.
STEEPNESS_BOUNDS = 0.75, 8.0


@dataclass(frozen=True)
class HybridLearner:
    """Trains a stack of Sugeno systems.

    Attributes:
        form: The systems' forward pass.
        consequents: The solver of the least-squares step.
        epochs: The number of epochs.
        step: The initial Euclidean length of an update of one system's membership parameters.
    """

    form: Anfis
    consequents: Consequents
    epochs: int
    step: float

    def learn(
        self,
        rules: Rules,
        training_samples: SampleStack,
        checking_samples: SampleStack,
        raise_if_cancelled: Callable[[], None] = lambda: None,
    ) -> Parameters:
        """Run hybrid learning.

        Args:
            rules: The initial fuzzy sets.
            training_samples: The rows to fit.
            checking_samples: The rows that select the epoch.
            raise_if_cancelled: Called before every epoch. It may raise an exception to cancel.

        Returns:
            Each system's parameters in the epoch of its lowest error on `checking_samples`.
        """
        premises, step_rule = rules.premises, StepRule(self.step, len(training_samples.outputs))
        best_parameters: Parameters = {}
        best_errors = np.full(len(training_samples.outputs), np.inf)
        for _ in range(self.epochs):
            raise_if_cancelled()
            weights = self._compute_rule_weights(premises, training_samples)
            parameters = self.consequents.fit(premises, weights, training_samples)
            error = self.compute_error(parameters, checking_samples)
            improved_mask = (error < best_errors)[:, None, None]
            best_parameters = {
                k: np.where(improved_mask, new, best_parameters.get(k, new))
                for k, new in parameters.items()
            }
            best_errors = np.fmin(best_errors, error)
            error, gradient = self.compute_gradient(parameters, weights, training_samples)
            premises = _update_premises(premises, gradient, step_rule.update_step(error), rules)
        return best_parameters

    def refit(self, parameters: Parameters, samples: SampleStack) -> Parameters:
        """Return `parameters` with the consequents fitted to `samples`."""
        return self.consequents.fit(
            parameters, self._compute_rule_weights(parameters, samples), samples
        )

    def compute_error(self, parameters: Parameters, samples: SampleStack) -> np.ndarray:
        """Return each system's root mean squared error on `samples`."""
        outputs = self.form.step(ROWS_LAST, parameters, (), samples.inputs.mT)[1]
        return samples.compute_rms(outputs[..., 0] - samples.outputs)

    def compute_gradient(
        self, parameters: Parameters, weights: np.ndarray, samples: SampleStack
    ) -> tuple[np.ndarray, Parameters]:
        """Return each system's RMSE, and the premises' gradient of half the summed squares."""
        rule_outputs = self.form.compute_consequents(ROWS_LAST, parameters, samples.inputs.mT).mT
        outputs = np.einsum("mkr,mkr->mr", weights, rule_outputs)
        residuals = outputs - samples.outputs
        log_strength_gradient = (
            (rule_outputs - outputs[:, None]) * weights * samples.apply_weights(residuals)[:, None]
        )
        backpropagate = (
            _backpropagate_gaussians if self.form.membership == "gaussian" else _backpropagate_bells
        )
        gradient = backpropagate(parameters, log_strength_gradient, samples)
        return samples.compute_rms(residuals), gradient

    def _compute_rule_weights(self, premises: Parameters, samples: SampleStack) -> np.ndarray:
        return self.form.compute_rule_weights(ROWS_LAST, premises, samples.inputs.mT).mT


class StepRule:
    """Jang's adaptive step length, for each system.

    It grows by 10% after four consecutive decreases of the error, and shrinks by 10% after two
    oscillations. Two changes in the same direction are at least four epochs apart.
    """

    def __init__(self, initial_length: float, model_count: int) -> None:
        self._lengths = np.full(model_count, initial_length)
        self._errors: list[np.ndarray] = []
        self._change_epochs = {1.1: np.zeros(model_count), 0.9: np.zeros(model_count)}

    def update_step(self, error: np.ndarray) -> np.ndarray:
        """Record an epoch's training `error`, and return each system's step length."""
        epoch = len(self._errors)
        self._errors.append(error)
        if epoch >= 4:
            error_signs = np.sign(np.diff(self._errors[-5:], axis=0)).T
            for factor, pattern in (1.1, [-1, -1, -1, -1]), (0.9, [1, -1, 1, -1]):
                update_mask = (error_signs == pattern).all(axis=1) & (
                    epoch - self._change_epochs[factor] >= 4
                )
                self._lengths = np.where(update_mask, factor * self._lengths, self._lengths)
                self._change_epochs[factor][update_mask] = epoch
        return self._lengths


def _update_premises(
    premises: Parameters, gradient: Parameters, lengths: np.ndarray, initial_rules: Rules
) -> Parameters:
    tied_gradient = gradient
    if initial_rules.ties is not None:
        tied_gradient = {
            name: (initial_rules.ties @ array[..., None])[..., 0]
            for name, array in gradient.items()
        }
    # A shared set counts once: the gradients of its rules sum to the tied gradient.
    squared_norm = sum(
        np.einsum("mik,mik->m", tied_gradient[name], gradient[name]) for name in gradient
    )
    factor = (lengths / np.sqrt(np.maximum(squared_norm, 1e-300)))[:, None, None]
    updated = {name: premises[name] - factor * tied_gradient[name] for name in premises}
    updated["widths"] = np.maximum(
        updated["widths"], MIN_WIDTH_FRACTION * initial_rules.premises["widths"]
    )
    if "steepness" in updated:
        updated["steepness"] = updated["steepness"].clip(*STEEPNESS_BOUNDS)
    return updated


def _backpropagate_gaussians(
    premises: Parameters, log_strength_gradient: np.ndarray, samples: SampleStack
) -> Parameters:
    centers, widths = premises["centers"], premises["widths"]
    moments = samples.terms @ log_strength_gradient.mT
    first_moment, total = moments[:, :-1], moments[:, -1:]
    second_moment = samples.squares @ log_strength_gradient.mT
    return {
        "centers": (first_moment - centers * total) / widths**2,
        "widths": (second_moment - 2 * centers * first_moment + centers**2 * total) / widths**3,
    }


def _backpropagate_bells(
    premises: Parameters, log_strength_gradient: np.ndarray, samples: SampleStack
) -> Parameters:
    centers, widths, steepness = (premises[name] for name in ("centers", "widths", "steepness"))
    distances = (samples.inputs[:, :, None] - centers[..., None]) / widths[..., None]
    squares = distances**2 + MIN_SQUARED_DISTANCE
    logarithms = np.log(squares)
    log_power_gradient = -log_strength_gradient[:, None] / (
        1 + np.exp(-steepness[..., None] * logarithms)
    )
    distance_factor = -2 * steepness / widths
    return {
        "centers": distance_factor * np.vecdot(log_power_gradient, distances / squares),
        "widths": distance_factor * log_power_gradient.sum(axis=-1),
        "steepness": np.vecdot(log_power_gradient, logarithms),
    }
