"""Importance sampling: draws from the priors, weighted by their likelihood (Cael et al. 2022)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from emulators.data.errors import EmulithError
from physics.ebm.likelihood import Likelihood
from physics.ebm.methods import DEFAULT_METHOD, get_method_defaults
from physics.ebm.priors import Priors
from physics.ebm.records import read_forcing, read_observations, select_history
from physics.ebm.residuals import RESIDUAL_MODELS

EFFECTIVE_SIZE = 10_000
MAX_DRAWS = 50_000_000
MAX_BATCH_SIZE = 100_000


class DegenerateSampleError(EmulithError):
    """The weights are concentrated on too few draws to reach the requested effective size."""


@dataclass(frozen=True, eq=False)
class Posterior:
    """A weighted sample.

    Attributes:
        members: The retained draws, in random order. They have the columns of `Priors.draw`,
            `log_likelihood`, and a `weight` that sums to one.
        draw_count: The number of draws from the priors.
    """

    members: pd.DataFrame
    draw_count: int

    @property
    def effective_size(self) -> float:
        return compute_effective_size(self.members["weight"].to_numpy())

    def draw(self, size: int, seed: int = 0) -> pd.DataFrame:
        """Return `size` equally likely members, resampled with replacement from `seed`."""
        weights = self.members["weight"]
        indices = np.random.default_rng(seed).choice(len(weights), size, p=weights)
        return self.members.drop(columns="weight").iloc[indices].reset_index(drop=True)


def compute_effective_size(weights: np.ndarray) -> float:
    """Return the effective sample size of `weights` (Kish 1965)."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def sample_posterior(
    likelihood: Likelihood | None = None,
    priors: Priors | None = None,
    *,
    method: str = DEFAULT_METHOD,
    effective_size: int = EFFECTIVE_SIZE,
    min_draws: int = 0,
    max_draws: int = MAX_DRAWS,
    seed: int | np.random.Generator = 0,
) -> Posterior:
    """Draw from the priors until the weighted sample reaches `effective_size`.

    Memory does not grow with the draws: priority sampling (Duffield et al. 2007) retains twice
    `effective_size` members, with unbiased weights.

    Args:
        likelihood: The default is that of HadCRUT5, with the residual model of the priors' method.
        priors: The default is those of `method`.
        method: `two_layer` or `cael2022`. It applies only if `priors` is None.
        effective_size: The effective sample size to reach.
        min_draws: Continue to at least this many draws.
        max_draws: Stop at this many draws.
        seed: The seed, or a generator.

    Returns:
        The weighted members.

    Raises:
        DegenerateSampleError: If `max_draws` cannot reach `effective_size`.
    """
    priors = priors or Priors(method=method)
    if likelihood is None:
        observations = read_observations()
        history = select_history(read_forcing(), observations.index[-1], None)
        residuals = get_method_defaults(RESIDUAL_MODELS, priors.method)
        likelihood = Likelihood(history, observations, residuals)
    generator = np.random.default_rng(seed)
    components = tuple(likelihood.forcing.columns)
    max_draws = max(max_draws, min_draws)

    retained, threshold, draw_count = None, -np.inf, 0
    while True:
        batch_size = min(MAX_BATCH_SIZE, 100 * effective_size, max_draws - draw_count)
        batch = priors.draw(batch_size, generator, components)
        batch["log_likelihood"] = likelihood(batch)
        batch["priority"] = batch["log_likelihood"] + generator.standard_exponential(batch_size)
        draw_count += batch_size
        retained = pd.concat([retained, batch[batch["priority"] > threshold]], ignore_index=True)
        if (excess_count := len(retained) - 2 * effective_size) > 0:
            threshold = np.partition(retained["priority"], excess_count - 1)[excess_count - 1]
            retained = retained[retained["priority"] > threshold]

        log_weights = np.maximum(retained["log_likelihood"].to_numpy(), threshold)
        weights = np.exp(log_weights - log_weights.max())
        current_size = compute_effective_size(weights)
        if current_size >= effective_size and draw_count >= min_draws:
            members = retained.drop(columns="priority").assign(weight=weights / weights.sum())
            return Posterior(members.reset_index(drop=True), draw_count)
        # The effective size grows at most linearly with the draws, so failure is predictable.
        extrapolated_size = current_size / draw_count * max_draws
        is_unreachable = draw_count >= max_draws / 10 and extrapolated_size < effective_size / 4
        if draw_count >= max_draws or is_unreachable:
            raise DegenerateSampleError(
                f"The sample is degenerate: {draw_count:,} draws have an effective size of "
                f"{current_size:,.0f}; expected {effective_size:,}. Check that the observations "
                "are in K and the forcing in W m-2, and that the priors allow a fit; or raise "
                "the configuration's most_draws."
            )
