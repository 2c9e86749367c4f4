"""Profile likelihood: confidence limits that need no prior (Lewis 2014).

An input's likelihood is normal in its score. So the profile at a sensitivity is determined by the
shortest distance from the observed scores to any scores that give that sensitivity.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from emulators.data.errors import EmulithError
from physics.sensitivity.budget import INPUT_COUNT, Budget, Quantity

# Distances are clipped to this many standard deviations: bounded inputs may never give a value.
MAX_DISTANCE = 8.0
_FINITE_DIFFERENCE_STEP = 1e-6
_TOLERANCE = 1e-5
_MIN_ITERATIONS, _MAX_ITERATIONS = 15, 500
# In K. A higher confidence limit is reported as infinite.
_MAX_SENSITIVITY = 1e6


def find_nearest_scores(
    budget: Budget, quantity: Quantity, sensitivity: float, observed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find the most likely scores that give a sensitivity, by damped Hasofer-Lind iteration.

    Args:
        budget: The energy budget.
        quantity: `ecs` or `tcr`.
        sensitivity: Its value in K.
        observed: The observed scores, [input, trial].

    Returns:
        The scores nearest to `observed`, and each trial's distance. This is the signed root of the
        likelihood ratio, positive if `sensitivity` is above the trial's best estimate, and clipped
        to `MAX_DISTANCE`.

    Raises:
        EmulithError: If the iteration does not converge.
    """
    offsets = _FINITE_DIFFERENCE_STEP * np.eye(INPUT_COUNT, INPUT_COUNT + 1, k=1)[:, :, None]
    scores = observed.copy()
    for iteration in range(_MAX_ITERATIONS):
        numerator, denominator = budget.compute_ratio(quantity, scores[:, None] + offsets)
        residual = numerator - sensitivity * denominator
        gradient = (residual[1:] - residual[0]) / _FINITE_DIFFERENCE_STEP
        gradient_norm = np.maximum(np.linalg.norm(gradient, axis=0), _FINITE_DIFFERENCE_STEP**2)
        distance = ((gradient * (scores - observed)).sum(axis=0) - residual[0]) / gradient_norm
        distance = distance.clip(-MAX_DISTANCE, MAX_DISTANCE)
        step = observed + distance * gradient / gradient_norm - scores
        step_norm = np.linalg.norm(step, axis=0)
        converged_mask = (step_norm < _TOLERANCE) | (np.abs(distance) == MAX_DISTANCE)
        if iteration >= _MIN_ITERATIONS and converged_mask.all():
            return scores, distance
        scores += step / np.maximum(2, step_norm)
    raise EmulithError(
        f"The profile likelihood of {quantity} = {sensitivity:g} K does not converge. Check the "
        "inputs' ranges and units."
    )


def compute_confidence_limit(budget: Budget, quantity: Quantity, level: float) -> float:
    """Return the value of `quantity`, in K, that exceeds the true one with confidence `level`.

    It is infinite if `budget` gives no upper limit at this level, and 0 if it gives no lower one.
    Raises EmulithError if the profile likelihood does not converge.
    """
    observed = np.zeros((INPUT_COUNT, 1))

    def compute_excess(sensitivity: float) -> float:
        return find_nearest_scores(budget, quantity, sensitivity, observed)[1][0] - ndtri(level)

    # Bracket outwards from the best estimate, so that implausible values are never profiled.
    low = high = min(budget.compute_ratio(quantity, observed).sensitivity[0], _MAX_SENSITIVITY)
    while compute_excess(high) < 0:
        low, high = high, high * 1.5
        if high > _MAX_SENSITIVITY:
            return np.inf
    while compute_excess(low) > 0:
        low, high = low / 1.5, low
        if low < 1 / _MAX_SENSITIVITY:
            return 0.0
    return low if low == high else brentq(compute_excess, low, high, xtol=_TOLERANCE)
