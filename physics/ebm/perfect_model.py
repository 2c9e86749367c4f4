"""The perfect-model test: infer a climate model's future from its past, and compare."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from emulators.data.errors import EmulithError
from physics.ebm.likelihood import Likelihood
from physics.ebm.posterior import DegenerateSampleError, sample_posterior
from physics.ebm.priors import Priors
from physics.ebm.projection import PREINDUSTRIAL, project
from physics.ebm.records import get_scenario
from physics.ebm.residuals import ResidualModel
from physics.ebm.summaries import ALL_STRUCTURES, QUANTILES, compute_quantiles

EFFECTIVE_SIZE = 500
MAX_DRAWS = 5_000_000
LAST_TARGET_YEAR = 2100
TARGET_YEAR_COUNT = 20


def run_perfect_model_test(
    runs: Mapping[tuple[str, str], pd.Series],
    forcing: Mapping[str, pd.DataFrame],
    period: tuple[int, int],
    priors: Priors,
    residuals: ResidualModel,
    *,
    baseline: tuple[int, int] = PREINDUSTRIAL,
    seed: int = 0,
) -> pd.DataFrame:
    """Calibrate on each run's years in `period`, and predict its late-century warming.

    The target is the mean of a run's last 20 years up to 2100, above its years in `baseline`. A
    run has no observational error, so the likelihood has internal variability only.

    Args:
        runs: The result of `read_model_runs`.
        forcing: The components of each of the runs' scenarios, as from `read_forcing`.
        period: The first and last years that count as observed.
        priors: The priors under test.
        residuals: The residual model under test.
        baseline: The first and last years that count as pre-industrial.
        seed: The seed of the draws.

    Returns:
        A row per run: `model`, `scenario`, the target's `first_year` and `last_year`, the run's
        `warming` in K, the posterior's quantiles of it, and whether their 5-95% range `covered` it.
        A `degenerate` sample has no quantiles, and counts as not covered.

    Raises:
        EmulithError: If a run lacks the years of the baseline, the period or the target, or the
            forcing lacks its scenario or years.
    """
    residuals = replace(residuals, trend_error=0.0)
    for (model, scenario), temperature in runs.items():
        years = temperature.loc[:LAST_TARGET_YEAR].index
        _check_years(years, get_scenario(forcing, scenario), period, baseline, model, scenario)

    rows = []
    for (model, scenario), temperature in runs.items():
        record = temperature.loc[slice(*period)].to_frame("temperature").assign(standard_error=0.0)
        base = temperature.loc[slice(*baseline)]
        target = temperature.loc[:LAST_TARGET_YEAR].tail(TARGET_YEAR_COUNT)
        row: dict[str, object] = {"model": model, "scenario": scenario}
        row |= {"first_year": target.index[0], "last_year": target.index[-1]}
        row |= {"warming": target.mean() - base.mean()} | dict.fromkeys(QUANTILES, np.nan)
        likelihood = Likelihood(forcing[scenario], record, residuals)
        try:
            members = sample_posterior(
                likelihood, priors, effective_size=EFFECTIVE_SIZE, max_draws=MAX_DRAWS, seed=seed
            ).members
        except DegenerateSampleError:
            rows.append(row)
            continue
        base_years = (base.index[0], base.index[-1])
        warming = project(
            members, forcing[scenario], last_year=target.index[-1], baseline=base_years
        )
        predicted = warming.sel(year=target.index).mean("year").to_pandas().to_frame()
        rows.append(row | dict(compute_quantiles(members, predicted).loc[ALL_STRUCTURES].iloc[0]))
    table = pd.DataFrame(rows)
    covered = table["warming"].between(table["q05"], table["q95"])
    return table.assign(covered=covered, degenerate=table["q50"].isna())


def _check_years(
    years: pd.Index,
    forcing: pd.DataFrame,
    period: tuple[int, int],
    baseline: tuple[int, int],
    model: str,
    scenario: str,
) -> None:
    first_year, last_year = years.min(), years.max()
    latest_start = min(baseline[1], period[1] - 1)
    earliest_end = max(baseline[1], period[1] + TARGET_YEAR_COUNT)
    if not (first_year <= latest_start and last_year >= earliest_end):
        raise EmulithError(
            f"Model {model}, scenario {scenario} covers {first_year}-{last_year}. The "
            f"perfect-model test needs a run that starts by {latest_start} and reaches "
            f"{earliest_end}, to cover the baseline and {TARGET_YEAR_COUNT} years after the record."
        )
    first_used_year = max(first_year, min(baseline[0], period[0]))
    if not {first_used_year, last_year} <= set(forcing.index):
        raise EmulithError(
            f"The forcing of {scenario} covers {forcing.index[0]}-{forcing.index[-1]}, but model "
            f"{model} needs {first_used_year}-{last_year}."
        )
