"""The distribution of sensitivity that an energy budget gives, and its summaries."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from physics.sensitivity.budget import QUANTITIES, Budget, Quantity, draw_scores
from physics.sensitivity.distributions import ShiftedLogNormal
from physics.sensitivity.priors import Priors
from physics.sensitivity.profile import compute_confidence_limit
from physics.sensitivity.series import Periods

QUANTILE_LEVELS = (0.05, 0.17, 0.5, 0.83, 0.95)
# The smallest effective sample size at which a reweighted posterior is summarised: our assumption.
_MIN_EFFECTIVE_SAMPLE_SIZE = 100


@dataclass(frozen=True, eq=False)
class Estimate:
    """A `budget` with standard normal `scores` of its inputs, [input, draw]."""

    budget: Budget
    scores: np.ndarray

    def compute_draws(self, quantity: Quantity) -> np.ndarray:
        """Return every draw of `quantity` in K, including the infinite ones."""
        return self.budget.compute_ratio(quantity, self.scores).sensitivity

    def compute_feedback(self) -> np.ndarray:
        """Return every draw of the feedback F2x / ECS, in W m-2 K-1. Positive values are stable."""
        denominator = self.budget.compute_ratio("ecs", self.scores).denominator
        return denominator / self.budget.compute_input("warming", self.scores)

    def corrected(self, pattern_effect: ShiftedLogNormal) -> Estimate:
        """Return the same draws with the feedback reduced by `pattern_effect`, in W m-2 K-1."""
        return replace(self, budget=replace(self.budget, pattern_effect=pattern_effect))

    def quantiles(self, levels: Sequence[float] = QUANTILE_LEVELS) -> pd.DataFrame:
        """Return `quantity`, `quantile` and `value` (K) at `levels`, for the default prior."""
        tables = {name: tabulate_quantiles(self.compute_draws(name), levels) for name in QUANTITIES}
        return stack_tables(tables, "quantity")

    def compare_priors(
        self, priors: Priors | None = None, levels: Sequence[float] = QUANTILE_LEVELS
    ) -> pd.DataFrame:
        """Compute the quantiles under each prior, and the profile likelihood's confidence limits.

        Args:
            priors: The priors to compare; by default `Priors()`.
            levels: Probabilities between 0 and 1.

        Returns:
            `method`, `quantity`, `quantile` and `value` in K. A prior with an effective sample size
            below 100 gets NaN values and a warning.

        Raises:
            EmulithError: If the profile likelihood does not converge.
        """
        rows = []
        for quantity in QUANTITIES:
            ratio = self.budget.compute_ratio(quantity, self.scores)
            draws = ratio.sensitivity
            order = np.argsort(draws)
            for name, weights in (priors or Priors()).compute_weights(quantity, ratio).items():
                cumulative = np.cumsum(weights[order])
                values = draws[order[cumulative.searchsorted(cumulative[-1] * np.array(levels))]]
                if not cumulative[-1] ** 2 > _MIN_EFFECTIVE_SAMPLE_SIZE * (weights @ weights):
                    warnings.warn(
                        f"The {name} prior on {quantity} has an effective sample size below "
                        f"{_MIN_EFFECTIVE_SAMPLE_SIZE}, so its quantiles are NaN. Widen the prior "
                        "or raise `cap`.",
                        stacklevel=2,
                    )
                    values[:] = np.nan
                rows += [(name, quantity, *point) for point in zip(levels, values, strict=True)]
            rows += [
                ("profile", quantity, level, compute_confidence_limit(self.budget, quantity, level))
                for level in levels
            ]
        return pd.DataFrame(rows, columns=["method", "quantity", "quantile", "value"])

    def select_samples(
        self, sample_count: int = 4000, periods: Periods | None = None
    ) -> pd.DataFrame:
        """Select joint draws at evenly spaced ranks of ECS, so that they have its quantiles.

        Args:
            sample_count: The number of rows, which are in random order.
            periods: The budget's periods, which are added as the columns `PERIOD_COLUMNS`.

        Returns:
            `ecs` and `tcr` (K, possibly infinite), `f2x` (W m-2), `feedback` (W m-2 K-1), and the
            changes `warming` (K), `forcing` and `heat_uptake` (W m-2).
        """
        order = np.argsort(self.compute_draws("ecs"))
        ranks = ((np.arange(sample_count) + 0.5) * order.size / sample_count).astype(int)
        selected = replace(self, scores=self.scores[:, np.sort(order[ranks])])
        budget, scores = selected.budget, selected.scores
        samples = pd.DataFrame(
            {
                "ecs": selected.compute_draws("ecs"),
                "tcr": selected.compute_draws("tcr"),
                "f2x": budget.compute_input("f2x", scores),
                "feedback": selected.compute_feedback(),
                "warming": budget.compute_input("warming", scores),
                "forcing": budget.compute_ratio("tcr", scores).denominator,
                "heat_uptake": budget.compute_input("heat_uptake", scores),
            }
        )
        return samples.assign(**periods.to_columns()) if periods else samples


def estimate(budget: Budget, draw_count: int = 2**19, seed: int = 0) -> Estimate:
    """Estimate climate sensitivity from an energy budget.

    Args:
        budget: The changes in temperature, forcing and heat uptake, with their uncertainty.
        draw_count: The number of quasi-random (Sobol) draws.
        seed: The seed that scrambles them.

    Returns:
        The draws of effective climate sensitivity and transient response, in K.
    """
    return Estimate(budget, draw_scores(draw_count, seed))


def tabulate_quantiles(
    draws: np.ndarray, levels: Sequence[float] = QUANTILE_LEVELS
) -> pd.DataFrame:
    """Return the `quantile` and `value` of `draws`, which may be infinite, at `levels`."""
    values = np.quantile(draws, levels, method="inverted_cdf")
    return pd.DataFrame({"quantile": levels, "value": values})


def stack_tables[Key: str](tables: dict[Key, pd.DataFrame], column: str) -> pd.DataFrame:
    """Concatenate `tables`, with their keys in a new first `column`."""
    return pd.concat(tables, names=[column]).reset_index(column).reset_index(drop=True)
