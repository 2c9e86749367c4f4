"""How often each method's 5-95% interval contains the true sensitivity, in synthetic trials."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr

from physics.sensitivity.budget import INPUT_COUNT, Budget, Quantity, draw_scores
from physics.sensitivity.priors import Priors
from physics.sensitivity.profile import MAX_DISTANCE, find_nearest_scores

# In K: from below AR6's very likely ranges to their upper bounds.
TRUE_VALUES: Mapping[Quantity, Sequence[float]] = {
    "ecs": (1.5, 2, 3, 5),
    "tcr": (1, 1.4, 1.8, 2.4),
}
_DRAW_COUNT = 2048
_TRIAL_BATCH_SIZE = 4  # A batch's draws fit in the processor's cache.


def measure_coverage(
    budget: Budget,
    priors: Priors | None = None,
    truths: Mapping[Quantity, Sequence[float]] = TRUE_VALUES,
    trials: int = 1000,
    seed: int = 0,
) -> pd.DataFrame:
    """Measure the frequentist coverage of each method's 5-95% interval.

    The true inputs are the most likely ones that give the true sensitivity. Each trial adds the
    budget's errors to them and repeats the estimate.

    Args:
        budget: The energy budget.
        priors: The priors to compare; by default `Priors()`.
        truths: The true sensitivities in K. One that no plausible inputs give is omitted.
        trials: The number of trials for each true value.
        seed: The seed of the errors and the draws.

    Returns:
        A row for each `quantity`, `truth` and `method`. `too_low` and `too_high` are the fractions
        of intervals below and above the true value, 0.05 each for a calibrated method. `coverage`
        is the remainder, with its `standard_error`.

    Raises:
        EmulithError: If the profile likelihood does not converge.
    """
    errors = np.random.default_rng(seed).standard_normal((INPUT_COUNT, trials))
    draws = draw_scores(_DRAW_COUNT, seed)
    priors, origin = priors or Priors(), np.zeros((INPUT_COUNT, 1))
    rows = []
    for quantity, true_values in truths.items():
        for truth in true_values:
            true_scores, distance = find_nearest_scores(budget, quantity, truth, origin)
            if abs(distance[0]) == MAX_DISTANCE:
                continue
            observed = true_scores + errors
            levels = _compute_posterior_levels(budget, priors, quantity, truth, observed, draws)
            levels["profile"] = ndtr(find_nearest_scores(budget, quantity, truth, observed)[1])
            rows += [
                (quantity, truth, method, np.mean(level > 0.95), np.mean(level < 0.05))
                for method, level in levels.items()
            ]
    table = pd.DataFrame(rows, columns=["quantity", "truth", "method", "too_low", "too_high"])
    table["coverage"] = (1 - table.too_low - table.too_high).round(12)
    table["standard_error"] = np.sqrt(table.coverage * (1 - table.coverage) / trials)
    return table


def _compute_posterior_levels(
    budget: Budget,
    priors: Priors,
    quantity: Quantity,
    truth: float,
    observed: np.ndarray,
    draws: np.ndarray,
) -> dict[str, np.ndarray]:
    """Return each trial's posterior probability of a value below `truth`, by prior."""
    levels = defaultdict(list)
    for start in range(0, observed.shape[1], _TRIAL_BATCH_SIZE):
        scores = observed[:, start : start + _TRIAL_BATCH_SIZE, None] + draws[:, None]
        ratio = budget.compute_ratio(quantity, scores)
        below_mask = ratio.sensitivity < truth
        for name, weights in priors.compute_weights(quantity, ratio).items():
            total = np.maximum(weights.sum(axis=1), np.finfo(float).tiny)
            levels[name].append(np.vecdot(weights, below_mask) / total)
    return {name: np.concatenate(batches) for name, batches in levels.items()}
