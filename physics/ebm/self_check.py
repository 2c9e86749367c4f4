"""Simulation-based calibration of the inference (Talts et al. 2018)."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from physics.ebm.likelihood import Likelihood
from physics.ebm.members import build_model, get_forcing_scales
from physics.ebm.posterior import DegenerateSampleError, sample_posterior
from physics.ebm.priors import Priors

EFFECTIVE_SIZE = 50
MAX_DRAWS = 200_000


def compute_ranks(
    likelihood: Likelihood,
    priors: Priors,
    replicate_count: int,
    seed: int = 0,
    true_likelihood: Likelihood | None = None,
) -> pd.DataFrame:
    """Draw true members from the priors, and infer each from a synthetic record of it.

    Args:
        likelihood: The likelihood to check. Each replicate replaces its observed temperature.
        priors: The priors of both the true members and the inference.
        replicate_count: The number of true members.
        seed: The seed of all draws.
        true_likelihood: Generates the records, to test a misspecified `likelihood`.

    Returns:
        The posterior rank of each true value, from 0 to 1, [replicate, quantity]. Ranks are uniform
        if the inference is correct, and NaN where the sample is degenerate.
    """
    generator = np.random.default_rng(seed)
    true_members = priors.draw(replicate_count, generator, tuple(likelihood.forcing.columns))
    records = _simulate_records(true_likelihood or likelihood, true_members, generator)
    ranks = pd.DataFrame(np.nan, true_members.index, [*true_members, "log_likelihood"])
    for replicate, record in enumerate(records):
        observations = likelihood.observations.assign(temperature=record)
        replicate_likelihood = replace(likelihood, observations=observations)
        try:
            members = sample_posterior(
                replicate_likelihood,
                priors,
                effective_size=EFFECTIVE_SIZE,
                max_draws=MAX_DRAWS,
                seed=generator,
            ).members
        except DegenerateSampleError:
            continue
        true_member = true_members.loc[[replicate]]
        true_values = _encode_members(
            true_member.assign(log_likelihood=replicate_likelihood(true_member))
        )
        values = _encode_members(members.drop(columns="weight"))
        weights = members["weight"].to_numpy()
        # Ties, as among structures or their unused parameters, are broken at random.
        tie_weights = generator.random(true_values.size) * (weights @ (values == true_values))
        ranks.loc[replicate] = weights @ (values < true_values) + tie_weights
    return ranks.rename_axis("replicate")


def summarize_ranks(ranks: pd.DataFrame) -> pd.DataFrame:
    """Test the result of `compute_ranks` for uniformity.

    Returns:
        By quantity: the number of `replicates` with ranks, the fraction `coverage_90` within the
        central 90%, and the Kolmogorov-Smirnov `p_value`.
    """
    ranks = ranks.dropna()
    return pd.DataFrame(
        {
            "replicates": len(ranks),
            "coverage_90": ((ranks - 0.5).abs() <= 0.45).mean(),
            "p_value": stats.kstest(ranks.to_numpy(), stats.uniform.cdf).pvalue,
        }
    ).rename_axis("quantity")


def _simulate_records(
    likelihood: Likelihood, members: pd.DataFrame, generator: np.random.Generator
) -> np.ndarray:
    """Return temperature [member, observed year], with the residuals that `likelihood` assumes."""
    forcing, years = likelihood.forcing, likelihood.observations.index
    total_forcing = forcing.to_numpy() @ get_forcing_scales(members, forcing.columns)
    warming = build_model(members).run(total_forcing.T)[:, forcing.index.isin(years)]
    return warming + generator.multivariate_normal(
        np.zeros(len(years)), likelihood.compute_covariance(), len(members), method="cholesky"
    )


def _encode_members(members: pd.DataFrame) -> np.ndarray:
    return members.assign(structure=members["structure"].cat.codes).to_numpy()
