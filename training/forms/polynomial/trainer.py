"""Fitting OLS1, OLS2 and OLS2i: by least squares, by ridge regression, or stepwise."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
import pydantic

from emulators.data.errors import EmulithError
from emulators.forms.polynomial import Polynomial
from emulators.model.stack import ModelStack
from emulators.ops.numpy_backend import NUMPY
from training.forms.constraints import Constraints
from training.forms.polynomial.least_squares import (
    compute_term_noise,
    solve_least_squares,
    solve_ridge_path,
)
from training.forms.polynomial.moments import compute_centered_terms, compute_moments
from training.forms.polynomial.monotone import project_monotone
from training.forms.polynomial.stepwise import solve_stepwise
from training.forms.trainer import Demand, FitContext, Trainer
from training.forms.training_set import TrainingSet

MAX_TERMS = 5_000


class OlsTrainer(Trainer):
    """The base class of the polynomial trainers.

    Attributes:
        ridge: The penalty on the squared coefficients of the standardised inputs' terms.
        stepwise: Whether to select each target's terms by AIC. It excludes `ridge`.
    """

    supports_weights: ClassVar[bool] = True
    fits_zero_at: ClassVar[bool] = True
    form: ClassVar[Polynomial]
    ridge: float = pydantic.Field(0.0, ge=0)
    stepwise: bool = False

    @pydantic.model_validator(mode="after")
    def _check_method(self) -> Self:
        if self.ridge and self.stepwise:
            raise ValueError("choose `ridge` or `stepwise`, not both")
        return self

    def find_unsupported_constraint(self, constraints: Constraints) -> str | None:
        if constraints.increasing and self.stepwise:
            return "`stepwise` cannot guarantee `increasing_in`. Use `ridge`, or neither"
        return None

    def demand(self, row_count: int, input_count: int, target_count: int) -> Demand:
        term_count = self.form.count_terms(input_count)
        if term_count > MAX_TERMS:
            raise EmulithError(
                f"{input_count} inputs expand to {term_count:,} polynomial terms, and the limit is "
                f"{MAX_TERMS:,}. Use fewer inputs, a lower order, or `mlp`."
            )
        solve_count = 1 + target_count if self.stepwise else 1
        flop_count = (
            row_count * term_count * (term_count + 6 * target_count)
            + 10 * solve_count * term_count**3
        )
        memory = 8 * (3 * row_count * (term_count + target_count) + 4 * term_count**2)
        return Demand(1e-3 + flop_count / 2e10, memory)

    def fit(
        self, training_sets: Sequence[TrainingSet], context: FitContext
    ) -> list[list[ModelStack]]:
        return [[self._fit_stack(training_set)] for training_set in training_sets]

    def _fit_stack(self, training_set: TrainingSet) -> ModelStack:
        terms, outputs, means = _build_design(self.form, training_set)
        noise = compute_term_noise(self.form, training_set.input_noise)
        if self.ridge:
            [coefficients] = solve_ridge_path(
                terms.T @ terms, terms.T @ outputs, len(terms), noise, np.array([self.ridge])
            )
        else:
            solve = solve_stepwise if self.stepwise else solve_least_squares
            coefficients = solve(terms, outputs, noise)
        if training_set.constraints.increasing:
            gram = terms.T @ terms / len(terms) + self.ridge * np.eye(len(noise))
            coefficients = project_monotone(self.form, training_set, gram, coefficients)
        coefficients = coefficients[None]
        return training_set.member(
            self.form, {"coefficients": coefficients, "intercept": -means[None] @ coefficients}
        )


class Ols1Trainer(OlsTrainer):
    """OLS1: a linear function of the inputs."""

    form = Polynomial("linear")


class Ols2Trainer(OlsTrainer):
    """OLS2: linear terms and squares."""

    form = Polynomial("squares")


class Ols2iTrainer(OlsTrainer):
    """OLS2i: linear terms, squares and pairwise products."""

    form = Polynomial("products")


def _build_design(
    form: Polynomial, training_set: TrainingSet
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the terms and outputs, times the square root of each row's weight, and the offsets.

    The terms are centred on these offsets or, under `zero_at`, on their reference path.
    """
    inputs, outputs, weights = training_set.get_observed_rows()
    root_weights = 1.0 if weights is None else np.sqrt(weights)[:, None]
    if not training_set.constraints.zero_at:
        terms, means = compute_centered_terms(form, inputs, weights)
        return terms, outputs if weights is None else outputs * root_weights, means
    row_mask, std = training_set.row_mask, training_set.output_std
    inputs, reference = (
        training_set.scale_inputs(series[training_set.observed_indices][row_mask])
        for series in (training_set.series, training_set.compute_reference_series())
    )
    terms = form.compute_terms(NUMPY, inputs) - form.compute_terms(NUMPY, reference)
    outputs = training_set.values[row_mask] / np.where(std > 0, std, np.inf)
    return terms * root_weights, outputs * root_weights, np.zeros(terms.shape[1])


def fit_ridge_path(
    form: Polynomial, training_set: TrainingSet, penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the means of the terms, and the coefficients [penalty, term, target]."""
    moments = compute_moments(form, *training_set.get_observed_rows())
    noise = compute_term_noise(form, training_set.input_noise)
    path = solve_ridge_path(
        moments.gram, moments.cross_products, moments.total_weight, noise, penalties
    )
    return moments.term_means, path
