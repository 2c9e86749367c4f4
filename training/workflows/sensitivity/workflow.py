"""The function behind `emulith sensitivity`."""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from emulators.data.errors import EmulithError, make_unknown_name_error
from emulators.tables.output_writer import OutputWriter
from physics.sensitivity import PATTERN_EFFECTS, PRESETS, Estimate, estimate, measure_coverage
from physics.sensitivity.estimates import QUANTILE_LEVELS, stack_tables, tabulate_quantiles
from physics.sensitivity.gcms import GCM_ENSEMBLES
from physics.sensitivity.lewis import run_lewis_analysis
from training.tracking import log_command, open_run_writer
from training.workflows.files import list_output_paths, write_files
from training.workflows.sensitivity import lewis_plots, plots
from training.workflows.sensitivity.labels import NO_CORRECTION
from training.workflows.sensitivity.result import TABLE_NAMES, SensitivityResult
from training.workflows.sensitivity.settings import load_settings


@open_run_writer()
def sensitivity(
    out: str | Path,
    preset: str | None = None,
    config: str | Path | None = None,
    pattern_effect: str = NO_CORRECTION,
    seed: int = 0,
    *,
    force: bool = False,
) -> SensitivityResult:
    """Estimate climate sensitivity and TCR, write the tables and plots, and log an MLflow run.

    Args:
        out: The output directory.
        preset: The name of a published energy budget; `ar6` unless `config` defines one.
        config: A YAML file of inputs, series or priors, which may start from a preset.
        pattern_effect: The correction from effective to equilibrium sensitivity: `none`, `ar6`,
            `coupled-models`, or `own` for the one in `config`.
        seed: The seed of the draws.
        force: Allows replacing files in `out` that Emulith did not write, unless they are inputs.

    Returns:
        The tables. Printing the result gives the command's summary.

    Raises:
        EmulithError: If an argument or the configuration is invalid, or `out` has a file that must
            not be replaced.
    """
    settings = load_settings(preset, config)
    corrections = dict(PATTERN_EFFECTS)
    if settings.pattern_effect:
        corrections["own"] = settings.pattern_effect
    if pattern_effect not in (known_names := [NO_CORRECTION, *corrections]):
        raise make_unknown_name_error("pattern effect", pattern_effect, known_names)
    if seed < 0:
        raise EmulithError(f"seed must be 0 or more; got {seed}.")
    output_directory, config_directory = Path(out).expanduser(), Path(config or ".").parent
    figure_names = (*plots.FIGURE_NAMES, *lewis_plots.FIGURE_NAMES)
    writer = OutputWriter(
        list_output_paths(output_directory, TABLE_NAMES, figure_names),
        inputs=[config, settings.list_series_paths(config_directory)],
        force=force,
    )
    priors = settings.priors.build_priors()

    effective = estimate(settings.build_budget(config_directory), seed=seed)
    by_correction = {NO_CORRECTION: effective}
    by_correction |= {name: effective.corrected(value) for name, value in corrections.items()}
    by_preset = {name: Estimate(x.budget, effective.scores) for name, x in PRESETS.items()}
    selected = by_correction[pattern_effect]
    lewis_analysis = run_lewis_analysis()
    tables = {
        "quantiles": selected.quantiles(),
        "priors": selected.compare_priors(priors),
        "coverage": measure_coverage(selected.budget, priors, seed=seed),
        "samples": selected.select_samples(periods=settings.get_periods()),
        **_tabulate_corrections(by_correction),
        "presets": _tabulate_presets(by_preset),
        "lewis_tcr": lewis_analysis.tabulate_tcr(),
        "lewis_joint_prior": lewis_analysis.tabulate_joint_posterior(),
    }
    name = Path(config).name if config else str(settings.preset)
    result = SensitivityResult(name, pattern_effect, **tables)

    figures = chain(
        plots.create_figures(result, selected, priors.cap),
        lewis_plots.create_figures(result, lewis_analysis, by_preset),
    )
    files = write_files(output_directory, tables, figures, writer=writer)

    parameters = {"budget": name, "seed": seed, "correction": pattern_effect}
    parameters = vars(selected.budget) | vars(priors) | parameters
    log_command("sensitivity", parameters, _collect_metrics(result), output_directory, files)
    return result


def _tabulate_corrections(estimates: Mapping[str, Estimate]) -> dict[str, pd.DataFrame]:
    """Return the tables `pattern_effect`, `feedback` and `upper_tail`, by `correction`."""
    ecs_tables, feedback_tables, tail_rows = {}, {}, []
    for name, corrected in estimates.items():
        ecs = corrected.compute_draws("ecs")
        ecs_tables[name] = stack_tables({"ecs": tabulate_quantiles(ecs)}, "quantity")
        feedback_tables[name] = tabulate_quantiles(corrected.compute_feedback())
        tail_rows.append((name, np.mean(ecs > 10), np.mean(np.isinf(ecs))))
    return {
        "pattern_effect": stack_tables(ecs_tables, "correction"),
        "feedback": stack_tables(feedback_tables, "correction"),
        "upper_tail": pd.DataFrame(tail_rows, columns=["correction", "above_10_k", "unstable"]),
    }


def _tabulate_presets(estimates: Mapping[str, Estimate]) -> pd.DataFrame:
    """Return the quantiles of each preset and each ensemble of GCMs, by `source`."""
    tables = {name: preset_estimate.quantiles() for name, preset_estimate in estimates.items()}
    for name, ensemble in GCM_ENSEMBLES.items():
        by_quantity = {
            quantity: pd.DataFrame({"quantile": QUANTILE_LEVELS, "value": values})
            for quantity, values in ensemble.quantiles.items()
        }
        tables[name] = stack_tables(by_quantity, "quantity")
    return stack_tables(tables, "source")


def _collect_metrics(result: SensitivityResult) -> dict[str, float]:
    rows = list(result.quantiles.itertuples(index=False, name=None))
    rows += [("feedback", *item) for item in result.get_feedback_quantiles().items()]
    metrics = {f"{quantity}_p{100 * level:02.0f}": value for quantity, level, value in rows}
    return metrics | {f"probability_{x}": p for x, p in result.get_tail_probabilities().items()}
