"""The result tables of a calibration. `members` is always `Posterior.members`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from physics import damages
from physics.ebm import projection, summaries
from physics.ebm.likelihood import Likelihood
from physics.ebm.members import get_forcing_scales, get_parameter_structure
from physics.ebm.posterior import DegenerateSampleError, Posterior
from physics.ebm.priors import Priors
from physics.ebm.summaries import ALL_STRUCTURES

# Returns the warming [member, year] of some members under a named scenario.
Projector = Callable[[pd.DataFrame, str], xr.DataArray]

HORIZON = 2100
FIT_MEMBER_COUNT = 4000  # sufficient for a plot's bands
PRIOR_MEMBER_COUNT = 100_000
# Warming in 2081-2100 above 1850-1900, in K: 5%, best estimate, 95% (IPCC AR6 WG1, table 4.5).
AR6_PERIOD = (2081, 2100)
AR6_WARMING = {
    "ssp119": (1.0, 1.4, 1.8),
    "ssp126": (1.3, 1.8, 2.4),
    "ssp245": (2.1, 2.7, 3.5),
    "ssp370": (2.8, 3.6, 4.6),
    "ssp585": (3.3, 4.4, 5.7),
}
# Cael et al. 2022 give u for two scenarios, against their preferred structure.
PUBLISHED_REFERENCE = "feedback_by_temperature"
PUBLISHED_U = {
    "ssp460": {"temperature_2100": 2.0, "temperature_2300": 2.7, "weitzman_standard": 2.9},
    "ssp370": {"temperature_2100": 2.3, "temperature_2300": 4.1, "weitzman_standard": 4.6},
}
# Over 99% of their posterior has a mean forcing above this, in W m-2, over this period.
PUBLISHED_FORCING_PERIOD = (1990, 2020)
PUBLISHED_FORCING_BOUND = 2.1


def select_headline_scenarios(scenarios: Iterable[str]) -> list[str]:
    """Return those of `scenarios` that Cael et al. report, or else the first two."""
    names = list(scenarios)
    return [name for name in PUBLISHED_U if name in names] or names[:2]


def build_parameter_table(members: pd.DataFrame) -> pd.DataFrame:
    """Return posterior quantiles. A structure's own parameter has rows for that structure only."""
    values = members.drop(columns=["structure", "weight", "log_likelihood"])
    table = summaries.compute_quantiles(members, values.rename_axis(columns="parameter"))
    table = table.reset_index()
    structure = table["parameter"].map(get_parameter_structure)
    return table[structure.isna() | (structure == table["structure"])]


def build_fit_table(members: pd.DataFrame, likelihood: Likelihood) -> pd.DataFrame:
    """Return the forced response and the observations, each in K above its observed-period mean."""
    members, observed = members.head(FIT_MEMBER_COUNT), likelihood.observations["temperature"]
    first_year, last_year = observed.index[[0, -1]]
    warming = projection.project(
        members, likelihood.forcing, last_year=last_year, baseline=(first_year, last_year)
    )
    table = summaries.compute_quantiles(members, warming.to_pandas()[observed.index])
    return table.loc[ALL_STRUCTURES].assign(observed=observed - observed.mean()).reset_index()


def compute_recent_forcing(members: pd.DataFrame, history: pd.DataFrame) -> pd.Series:
    """Return each member's mean forcing in W m-2 over the last 31 years of `history`.

    The result's name is that period. For the default record it is `PUBLISHED_FORCING_PERIOD`.
    """
    recent = history.tail(PUBLISHED_FORCING_PERIOD[1] - PUBLISHED_FORCING_PERIOD[0] + 1)
    values = recent.mean().to_numpy() @ get_forcing_scales(members, history.columns)
    return pd.Series(values, name=(int(recent.index[0]), int(recent.index[-1])))


def draw_prior_members(priors: Priors, history: pd.DataFrame) -> pd.DataFrame:
    """Return a fixed sample of `priors` for the forcing `history`, with equal `weight`."""
    members = priors.draw(PRIOR_MEMBER_COUNT, np.random.default_rng(0), tuple(history.columns))
    return members.assign(weight=1 / len(members))


def build_forcing_table(samples: Mapping[str, pd.DataFrame], history: pd.DataFrame) -> pd.DataFrame:
    """Summarize `compute_recent_forcing`.

    Args:
        samples: Weighted members, by the name of their distribution.
        history: The forcing's components up to the last observed year.

    Returns:
        A row per `distribution`: `first_year`, `last_year`, quantiles in W m-2 and, for the
        paper's period, the `probability_above_published` bound.
    """
    rows = []
    for distribution, members in samples.items():
        forcing = compute_recent_forcing(members, history)
        first_year, last_year = forcing.name
        quantiles = summaries.compute_quantiles(members, forcing.to_frame("forcing"))
        row = {"distribution": distribution, "first_year": first_year, "last_year": last_year}
        row |= dict(quantiles.loc[ALL_STRUCTURES, "forcing"])
        if forcing.name == PUBLISHED_FORCING_PERIOD:
            is_above = forcing.to_numpy() > PUBLISHED_FORCING_BOUND
            row["probability_above_published"] = members["weight"] @ is_above
        rows.append(row)
    return pd.DataFrame(rows)


def build_scenario_tables(
    members: pd.DataFrame, scenarios: Iterable[str], project: Projector, baseline: tuple[int, int]
) -> dict[str, pd.DataFrame]:
    """Project the posterior under each scenario, and summarize it.

    Args:
        members: The weighted sample.
        scenarios: The names to pass to `project`.
        project: Runs members under a scenario.
        baseline: The base period that `project` uses.

    Returns:
        `projections`, `outcomes`, `structural_variance`, `uncertainty`, `breakdowns` and, if AR6
        assesses a scenario on this baseline, `ar6`.
    """
    tables_by_name: dict[str, dict[str, pd.DataFrame]] = defaultdict(dict)
    for scenario in scenarios:
        warming = project(members, scenario)
        outcomes = _compute_outcomes(warming, damages.DAMAGE_FUNCTIONS)
        years = warming["year"]
        year_mask = (years % 5 == 0) & (years >= baseline[0]) | (years == years[-1])
        tables = {
            "projections": summaries.compute_quantiles(members, warming[:, year_mask].to_pandas()),
            "outcomes": summaries.compute_quantiles(members, outcomes),
            "structural_variance": summaries.compute_structural_variance(members, outcomes),
            "uncertainty": summaries.compute_structural_uncertainty(members, outcomes),
            "breakdowns": _count_breakdowns(members, warming),
        }
        is_comparable = baseline == projection.PREINDUSTRIAL and years[-1] >= AR6_PERIOD[1]
        if is_comparable and scenario in AR6_WARMING:
            tables["ar6"] = _compare_with_ar6(members, warming, AR6_WARMING[scenario])
        for name, table in tables.items():
            tables_by_name[name][scenario] = table
    combined = {
        name: pd.concat(tables, names=["scenario"]).reset_index()
        for name, tables in tables_by_name.items()
    }
    uncertainty = combined["uncertainty"]
    published = [
        PUBLISHED_U.get(row.scenario, {}).get(row.quantity, np.nan)
        for row in uncertainty.itertuples()
    ]
    is_published_reference = uncertainty["reference"] == PUBLISHED_REFERENCE
    uncertainty["published"] = np.where(is_published_reference, published, np.nan)
    return combined


def build_alternatives_table(
    samplers: Mapping[str, Callable[[], Posterior]], scenarios: list[str], project: Projector
) -> pd.DataFrame:
    """Repeat the inference under other assumptions.

    Args:
        samplers: Functions that sample the posterior, by the name of their assumptions.
        scenarios: The names to pass to `project`.
        project: Runs members under a scenario.

    Returns:
        By assumptions, scenario, reference structure and quantity: the reference's `probability`,
        `u`, `variance_fraction`, and the probability `ran_away`. A `degenerate` sample has one row
        with no figures.
    """
    tables = []
    for assumptions, sample in samplers.items():
        try:
            members = sample().members
        except DegenerateSampleError:
            tables.append(pd.DataFrame({"assumptions": [assumptions], "degenerate": True}))
            continue
        probability = summaries.compute_structure_probabilities(members)["probability"]
        for scenario in scenarios:
            warming = project(members, scenario)
            outcomes = _compute_outcomes(warming, ["weitzman"])
            table = summaries.compute_structural_uncertainty(members, outcomes).reset_index()
            table.insert(1, "probability", probability[table["reference"]].to_numpy())
            variance = summaries.compute_structural_variance(members, outcomes)
            table = table.join(variance["variance_fraction"], on="quantity")
            table["ran_away"] = members["weight"] @ warming["ran_away"].values
            labels = {"assumptions": assumptions, "degenerate": False, "scenario": scenario}
            tables.append(pd.DataFrame(labels, index=table.index).join(table))
    return pd.concat(tables, ignore_index=True)


def _compute_outcomes(warming: xr.DataArray, damage_functions: Iterable[str]) -> pd.DataFrame:
    """Return [member, quantity]: warming in K, and present values of damages in trillion US$."""
    last_year = int(warming["year"][-1])
    columns = {
        f"temperature_{year}": warming.sel(year=year).values
        for year in (min(HORIZON, last_year), last_year)
    }
    if last_year > damages.PRESENT_YEAR:
        future = warming.sel(year=slice(damages.PRESENT_YEAR, None))
        for function in damage_functions:
            losses = damages.compute_loss_fraction(function, future.values)
            for name, rate in damages.DISCOUNT_RATES.items():
                present_value = damages.compute_present_value(losses, future["year"], rate)
                columns[f"{function}_{name}"] = present_value
    return pd.DataFrame(columns).rename_axis(columns="quantity")


def _count_breakdowns(members: pd.DataFrame, warming: xr.DataArray) -> pd.DataFrame:
    masks = pd.DataFrame({name: warming[name].values for name in ("ran_away", "lost_capacity")})
    table = pd.DataFrame({"members": masks.sum(), "probability": members["weight"] @ masks})
    return table.rename_axis("breakdown")


def _compare_with_ar6(
    members: pd.DataFrame, warming: xr.DataArray, assessed: tuple[float, float, float]
) -> pd.DataFrame:
    period_mean = warming.sel(year=slice(*AR6_PERIOD)).mean("year").to_pandas().to_frame()
    levels = ["q05", "q50", "q95"]
    quantiles = summaries.compute_quantiles(members, period_mean).loc[ALL_STRUCTURES, levels]
    sources = pd.Index(["Emulith", "AR6"], name="source")
    return pd.DataFrame([quantiles.iloc[0].to_numpy(), assessed], sources, levels)
