"""The function behind `emulith calibrate`."""

import warnings
from dataclasses import asdict
from functools import partial
from pathlib import Path

import pandas as pd
import xarray as xr
from scipy.special import chdtrc

from emulators.data.errors import make_unknown_name_error
from emulators.tables.output_writer import OutputWriter
from physics.ebm import records, summaries
from physics.ebm.assumptions import build_alternatives
from physics.ebm.likelihood import Likelihood
from physics.ebm.perfect_model import run_perfect_model_test
from physics.ebm.posterior import sample_posterior
from physics.ebm.projection import project
from physics.ebm.tables import (
    build_alternatives_table,
    build_fit_table,
    build_forcing_table,
    build_parameter_table,
    build_scenario_tables,
    draw_prior_members,
    select_headline_scenarios,
)
from training.tracking import log_command, open_run_writer
from training.workflows.calibrate.plots import FIGURE_NAMES, create_figures
from training.workflows.calibrate.result import Calibration
from training.workflows.calibrate.settings import PATH_KEYS, CalibrationSettings, read_settings
from training.workflows.files import list_output_paths, write_files

TABLE_NAMES = (
    *("members", "structures", "parameters", "fit", "recent_forcing", "projections", "outcomes"),
    *("structural_variance", "uncertainty", "breakdowns", "ar6"),
    *("alternatives", "ranks", "self_check", "perfect_model"),
)
# An alternative is degenerate if it needs more than this multiple of the main sample's draws.
MAX_ALTERNATIVE_DRAW_RATIO = 50
MISFIT_P_VALUE = 0.001


@open_run_writer()
def calibrate(
    out: str | Path, config: str | Path | None = None, *, force: bool = False, **options: object
) -> Calibration:
    """Weight the six structures by observed warming, project them, and log an MLflow run.

    Args:
        out: The output directory, for tables and plots.
        config: A YAML file with the keys in docs/nonlinear-ebms.md.
        force: Replace output files that Emulith did not write.
        **options: Configuration keys, which override `config`.

    Returns:
        The posterior and the tables.

    Raises:
        EmulithError: If a setting or input is invalid, the sample is degenerate, or an output
            file may not be replaced. Nothing is written then.
    """
    settings = read_settings(config, options)
    priors, residuals = settings.build_priors(), settings.build_residual_model()
    output_directory = Path(out).expanduser()
    writer = OutputWriter(
        list_output_paths(output_directory, TABLE_NAMES, FIGURE_NAMES),
        inputs=[config, *(getattr(settings, key) for key in PATH_KEYS)],
        force=force,
    )
    forcing = records.read_forcing(settings.forcing)
    scenarios = {x: records.get_scenario(forcing, x) for x in settings.scenarios or forcing}
    observations = records.read_observations(settings.observations, settings.period)
    period = (observations.index[0], observations.index[-1])
    history = records.select_history(forcing, period[1], settings.history)
    model_forcing = (
        records.read_forcing(settings.model_forcing) if settings.model_forcing else forcing
    )
    components = dict.fromkeys([*history, *next(iter(model_forcing.values()))])
    for name in settings.forcing_scales:
        if name not in components:
            raise make_unknown_name_error("forcing component", name, components)
    likelihood = Likelihood(history, observations, residuals)

    tables = {}
    if settings.model_runs:
        runs = records.read_model_runs(settings.model_runs)
        tables["perfect_model"] = run_perfect_model_test(
            runs,
            model_forcing,
            period,
            priors,
            residuals,
            baseline=settings.baseline,
            seed=settings.seed,
        )

    def project_scenario(members: pd.DataFrame, scenario: str) -> xr.DataArray:
        keys = {"last_year", "baseline", "forcing_noise", "seed"}
        return project(members, scenarios[scenario], **settings.model_dump(include=keys))

    sample = partial(sample_posterior, effective_size=settings.effective_size, seed=settings.seed)
    posterior = sample(
        likelihood, priors, min_draws=settings.least_draws, max_draws=settings.most_draws
    )
    members = posterior.members
    chi_squared_per_year = _check_fit(members, len(observations))
    samples = {"prior": draw_prior_members(priors, history), "posterior": members}
    tables |= {
        "members": members,
        "structures": summaries.compute_structure_probabilities(members).reset_index(),
        "parameters": build_parameter_table(members),
        "fit": build_fit_table(members, likelihood),
        "recent_forcing": build_forcing_table(samples, history),
        **build_scenario_tables(members, scenarios, project_scenario, settings.baseline),
    }
    if settings.alternatives:
        max_draws = min(settings.most_draws, MAX_ALTERNATIVE_DRAW_RATIO * posterior.draw_count)
        samplers = {"as configured": lambda: posterior} | {
            name: partial(sample, *assumptions, max_draws=max_draws)
            for name, assumptions in build_alternatives(likelihood, priors).items()
        }
        tables["alternatives"] = build_alternatives_table(
            samplers, select_headline_scenarios(scenarios), project_scenario
        )
    if settings.replicates:
        from physics.ebm import self_check  # scipy.stats is slow to import

        ranks = self_check.compute_ranks(likelihood, priors, settings.replicates, settings.seed)
        tables["ranks"] = ranks.reset_index()
        tables["self_check"] = self_check.summarize_ranks(ranks).reset_index()
    result = Calibration(posterior, tables)

    figures = create_figures(tables, samples, history, settings.baseline)
    paths = write_files(output_directory, tables, figures, dpi=110, writer=writer)
    metrics = result.collect_metrics() | {"chi_squared_per_year": chi_squared_per_year}
    parameters = _collect_parameters(settings, history.columns)
    log_command("calibrate", parameters, metrics, output_directory, paths)
    return result


def _check_fit(members: pd.DataFrame, year_count: int) -> float:
    """Return the best member's chi-squared per year, and warn if it is significantly large."""
    chi_squared = -2 * members["log_likelihood"].max()
    if chdtrc(year_count - 1, chi_squared) < MISFIT_P_VALUE:
        warnings.warn(
            f"Even the best member misfits: its chi-squared is {chi_squared / year_count:.1f} a "
            "year, where 1 is expected, so the posterior is too narrow. Check the observations "
            "and the setting variability.",
            stacklevel=3,
        )
    return chi_squared / year_count


def _collect_parameters(settings: CalibrationSettings, components: pd.Index) -> dict[str, object]:
    """Return the settings to log, with the method's defaults filled in."""
    priors = settings.build_priors()
    return {
        **dict(settings),
        **asdict(settings.build_residual_model()),
        "priors": {name: str(prior) for name, prior in priors.parameters.items()},
        "forcing_scales": {name: str(priors.forcing_scales[name]) for name in components},
    }
