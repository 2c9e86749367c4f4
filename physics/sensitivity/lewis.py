"""The computations behind the slides of Lewis (2015). They do not depend on a user's budget."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from physics import datasets
from physics.sensitivity import diffusive
from physics.sensitivity.budget import INPUT_COUNT, Budget
from physics.sensitivity.distributions import ShiftedLogNormal
from physics.sensitivity.estimates import QUANTILE_LEVELS, stack_tables
from physics.sensitivity.presets import PRESETS

# Anthropogenic forcing since 1750 in W m-2: to 2005 (AR4 WG1, 9.2.1) and to 2011 (AR5 WG1, 8.5.1).
ANTHROPOGENIC_FORCING = {
    "AR4": ShiftedLogNormal(0.6, 1.6, 2.4),
    "AR5": ShiftedLogNormal(1.13, 2.29, 3.33),
}
# Slide 11 treats the warming in K and F2x in W m-2 as exact.
EXAMPLE_WARMING, EXAMPLE_F2X = 0.8, 3.71
# Upper bounds of the uniform prior on TCR, in K. Lewis states none.
UNIFORM_PRIOR_CAPS = (10, 20)
_TCR_STEP = 0.005  # K

BASE_PRESET, STEVENS_PRESET = "lewis-curry-2014", "lewis-curry-2014-stevens"


@dataclass(frozen=True, eq=False)
class LewisAnalysis:
    """The results for slides 11 to 12a.

    Attributes:
        tcr_densities: TCR's posterior density in 1/K, indexed by TCR, by forcing and prior.
        joint_posterior: ECS and diffusivity under the `lewis-curry-2014` budget.
    """

    tcr_densities: Mapping[str, pd.DataFrame]
    joint_posterior: diffusive.JointPosterior

    def tabulate_tcr(self) -> pd.DataFrame:
        """Return the quantiles of TCR: `forcing`, `prior`, `quantile` and `value` in K."""
        tables = {}
        for name, densities in self.tcr_densities.items():
            edges = _TCR_STEP * np.arange(len(densities) + 1)
            by_prior = {
                prior: _tabulate_grid_quantiles(edges, densities[prior].to_numpy() * _TCR_STEP)
                for prior in densities.columns
            }
            tables[name] = stack_tables(by_prior, "prior")
        return stack_tables(tables, "forcing")

    def tabulate_joint_posterior(self) -> pd.DataFrame:
        """Return `prior`, `quantity`, `quantile` and `value` of `ecs` and `root_diffusivity`."""
        tables = {}
        for prior, probabilities in self.joint_posterior.probabilities.items():
            marginals = {
                "ecs": _tabulate_grid_quantiles(diffusive.ECS_EDGES, probabilities.sum(axis=1)),
                "root_diffusivity": _tabulate_grid_quantiles(
                    diffusive.ROOT_DIFFUSIVITY_EDGES, probabilities.sum(axis=0)
                ),
            }
            tables[prior] = stack_tables(marginals, "quantity")
        return stack_tables(tables, "prior")


def run_lewis_analysis() -> LewisAnalysis:
    """Compute the TCR densities under AR4's and AR5's forcing, and the joint posterior."""
    preset = PRESETS[BASE_PRESET]
    forcing = datasets.ar5_forcing().sum(axis=1)
    return LewisAnalysis(
        {name: compute_tcr_densities(x) for name, x in ANTHROPOGENIC_FORCING.items()},
        diffusive.compute_joint_posterior(preset.budget, preset.periods, forcing),
    )


def compute_tcr_densities(forcing: ShiftedLogNormal) -> pd.DataFrame:
    """Return TCR's posterior density in 1/K for the `forcing` change, indexed by TCR in K.

    The columns are `noninformative`, the prior 1/TCR^2, and `uniform_CAP` for each of
    `UNIFORM_PRIOR_CAPS`.
    """
    tcr = np.arange(_TCR_STEP / 2, max(UNIFORM_PRIOR_CAPS), _TCR_STEP)
    implied_forcing = EXAMPLE_F2X * EXAMPLE_WARMING / tcr
    likelihood = forcing.compute_density(implied_forcing)
    densities = {"noninformative": likelihood * implied_forcing / tcr}
    for cap in UNIFORM_PRIOR_CAPS:
        truncated = likelihood * (tcr < cap)
        densities[f"uniform_{cap}"] = truncated / (truncated.sum() * _TCR_STEP)
    return pd.DataFrame(densities, index=tcr)


def compute_ecs_by_aerosol(budget: Budget, aerosol_forcing: np.ndarray) -> np.ndarray:
    """Return ECS in K at each `aerosol_forcing` change, with `budget` otherwise at its medians."""
    ratio = budget.compute_ratio("ecs", np.zeros((INPUT_COUNT, aerosol_forcing.size)))
    denominator = ratio.denominator + aerosol_forcing - budget.aerosol_forcing.median
    return ratio._replace(denominator=denominator).sensitivity


def _tabulate_grid_quantiles(edges: np.ndarray, probabilities: np.ndarray) -> pd.DataFrame:
    """Return `quantile` and `value`, from the `probabilities` of the cells between `edges`."""
    cumulative = np.cumulative_sum(probabilities, include_initial=True)
    values = np.interp(QUANTILE_LEVELS, cumulative, edges, right=np.inf)
    return pd.DataFrame({"quantile": QUANTILE_LEVELS, "value": values})
