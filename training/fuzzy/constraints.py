"""Least squares for a system's consequents, with bounds on the slope of its output."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from physics.fuzzy.system import FORM
from training.forms.anfis.consequents import Consequents, build_design_matrix
from training.forms.anfis.samples import ROWS_LAST, SampleStack

GRID_SIZE = 49
# In standardised units. It is above zero so that the output also increases between grid points.
MIN_MONOTONE_SLOPE = 0.02
FEASIBILITY_TOLERANCE = 1e-6


@dataclass(frozen=True)
class MonotoneConsequents(Consequents):
    """Makes one system's output increase with each input, within `bounds` [2, input].

    Positive coefficients are not sufficient: the transition between two rules adds its own slope.
    """

    bounds: np.ndarray

    def solve(
        self, premises: dict[str, np.ndarray], gram: np.ndarray, moments: np.ndarray
    ) -> np.ndarray:
        slopes = build_slope_matrix(premises, self.bounds)
        return solve_constrained(gram[0], moments[0, :, 0], slopes, MIN_MONOTONE_SLOPE)


@dataclass(frozen=True)
class SlopeBoundedConsequents(Consequents):
    """Keeps the slope of one single-input system between `min_slope` and `max_slope`.

    The limits apply to the output within `bounds` [2, 1], and to each rule's own coefficient,
    which is the slope far outside them.
    """

    bounds: np.ndarray
    min_slope: float
    max_slope: float

    def solve(
        self, premises: dict[str, np.ndarray], gram: np.ndarray, moments: np.ndarray
    ) -> np.ndarray:
        # The unknowns alternate between a rule's coefficient and its intercept.
        rule_slopes = np.eye(len(gram[0]))[:, ::2]
        slopes = np.hstack([build_slope_matrix(premises, self.bounds), rule_slopes])
        limits = np.repeat([self.min_slope, -self.max_slope], slopes.shape[1])
        return solve_constrained(gram[0], moments[0, :, 0], np.hstack([slopes, -slopes]), limits)


def build_slope_matrix(premises: dict[str, np.ndarray], bounds: np.ndarray) -> np.ndarray:
    """Build the linear map from a system's consequents to its finite-difference slopes.

    Args:
        premises: The membership parameters of one system.
        bounds: The minimum and maximum of each input, [2, input].

    Returns:
        A matrix [unknown, slope], with one slope for each pair of adjacent points of a grid with
        `GRID_SIZE` points along each input.
    """
    axes = np.linspace(bounds[0], bounds[1], GRID_SIZE).T
    points = np.reshape(np.meshgrid(*axes, indexing="ij"), (1, len(axes), -1))
    weights = FORM.compute_rule_weights(ROWS_LAST, premises, points.mT).mT
    terms = build_design_matrix(weights, SampleStack(points, weights[:, 0])).reshape(
        -1, *[GRID_SIZE] * len(axes)
    )
    slopes = [
        np.diff(terms, axis=index + 1) / (axis[1] - axis[0]) for index, axis in enumerate(axes)
    ]
    return np.hstack([axis_slopes.reshape(len(terms), -1) for axis_slopes in slopes])


def solve_constrained(
    gram: np.ndarray, moments: np.ndarray, constraints: np.ndarray, limits: np.ndarray | float
) -> np.ndarray:
    """Solve a least-squares problem subject to `x @ constraints >= limits`.

    It is a least-distance problem, whose dual is non-negative least squares (Lawson and Hanson).

    Args:
        gram: The positive definite matrix of the normal equations.
        moments: Their right-hand side.
        constraints: [unknown, constraint]. They must be feasible.
        limits: One lower limit for all constraints, or one for each.

    Returns:
        The minimiser `x` of `x @ gram @ x / 2 - x @ moments`.
    """
    whitening = np.linalg.inv(np.linalg.cholesky(gram))
    unconstrained = np.linalg.solve(gram, moments)
    dual_matrix = np.vstack([whitening @ constraints, limits - unconstrained @ constraints])
    dual_target = np.eye(len(dual_matrix))[-1]
    # Few constraints bind, so the most violated one is added to the active set in each iteration.
    solution = unconstrained
    active_mask = np.zeros(dual_matrix.shape[1], bool)
    while True:
        slack = np.where(active_mask, 0, solution @ constraints - limits)
        if not slack.min() < -FEASIBILITY_TOLERANCE:
            return solution
        active_mask[slack.argmin()] = True
        active_matrix = dual_matrix[:, active_mask]
        residuals = active_matrix @ nnls(active_matrix, dual_target)[0] - dual_target
        solution = unconstrained - residuals[:-1] @ whitening / residuals[-1]
