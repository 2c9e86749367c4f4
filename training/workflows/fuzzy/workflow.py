"""The function behind `emulith fuzzy`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from emulators.data.ensemble import Drivers
from emulators.tables.output_writer import OutputWriter
from physics.fuzzy import FuzzyClimateModel, read_history
from physics.fuzzy.inputs import BUILT_IN_BASE_PERIOD, UNITS, Sources, read_pathways
from physics.fuzzy.serialization import serialize_model
from training.fuzzy import validation
from training.fuzzy.fitting import DEFAULT_METHOD, fit
from training.fuzzy.projections import INTERVAL_LEVEL, add_intervals, project_pathways
from training.tracking import log_command, open_run_writer
from training.workflows.files import list_output_paths, write_files
from training.workflows.fuzzy import plots
from training.workflows.fuzzy.settings import (
    PAPER_FORECAST_YEAR,
    PAPER_HINDCAST_YEARS,
    FuzzySettings,
)

TABLE_NAMES = "validation", "scores", "projections", "forecasts", "training"
FIGURE_NAMES = "validation", "projections", "surfaces", "forecasts", "training", "emissions"


@dataclass(frozen=True, eq=False)
class FuzzyResult:
    """The fitted model, and the tables that were written, each as `NAME.csv`.

    Attributes:
        model: The model fitted to the whole history.
        validation: Every run of the paper's hindcasts and forecast, and the baselines.
        scores: The metrics of each test, and of all `forecasts` pooled.
        projections: Concentration and temperature under each pathway, with their intervals.
        forecasts: The out-of-sample forecasts from each start year, with their errors.
        training: Each system's output before and after training, beside the observations.
    """

    model: FuzzyClimateModel
    validation: pd.DataFrame
    scores: pd.DataFrame
    projections: pd.DataFrame
    forecasts: pd.DataFrame
    training: pd.DataFrame

    def __str__(self) -> str:
        lines = self.model.describe_rules()
        lines.append("\nForecasts are out of sample. Hindcasts use the model fitted to all years.")
        for sector, scores in self.scores.groupby("sector"):
            rmse = scores.pivot_table("rmse", ["test", "years"], "predictor", sort=False)
            lines += [
                f"\nRMSE of {sector}, in {UNITS[str(sector)]}:",
                _format_table(rmse.reset_index()),
            ]
        last_year = self.projections["year"].max()
        last_rows = self.projections[self.projections["year"] == last_year]
        last_rows = last_rows.drop(columns=["region", "year"]).dropna(axis="columns", how="all")
        interval = f", with {INTERVAL_LEVEL:.0%} intervals" if "lower" in last_rows else ""
        lines += [f"\nProjected for {last_year}{interval}:", _format_table(last_rows)]
        return "\n".join(lines)


@open_run_writer()
def fuzzy(
    out: str | Path,
    *,
    history: Sources | None = None,
    emissions: Sources | None = None,
    method: str = DEFAULT_METHOD,
    until: int | None = None,
    extrapolate: bool = False,
    hindcasts: Sequence[int] = PAPER_HINDCAST_YEARS,
    forecast: int = PAPER_FORECAST_YEAR,
    seed: int = 0,
    force: bool = False,
) -> FuzzyResult:
    """Fit, validate and project; write the model, tables and plots; log an MLflow run.

    Args:
        out: The output directory.
        history: Annual emissions, concentration and temperature; by default the built-in history.
        emissions: The pathways to project; by default the RCPs.
        method: `physical`, `monotone` or `paper`, as for `training.fuzzy.fit`.
        until: The last projected year; by default the last valid one.
        extrapolate: Whether projections may exceed the horizon and the validity range.
        hindcasts: The first year of each hindcast.
        forecast: The first year of the forecast in `validation.csv` and `validation.png`.
        seed: The seed of the hindcasts' noise and of any clustering.
        force: Whether to replace files in `out` that Emulith did not write. Inputs are never
            replaced.

    Returns:
        The model and the tables.

    Raises:
        ValidityRangeError: If `until` is beyond the model's validity, without `extrapolate`.
        EmulithError: If an input or option is invalid, or an output file must not be replaced.
    """
    options = {
        "method": method,
        "until": until,
        "extrapolate": extrapolate,
        "hindcasts": hindcasts,
        "forecast": forecast,
        "seed": seed,
    }
    settings = FuzzySettings.parse(options, "fuzzy")
    output_directory = Path(out).expanduser()
    model_path, rules_path = output_directory / "model.json", output_directory / "rules.txt"
    output_paths = list_output_paths(output_directory, TABLE_NAMES, FIGURE_NAMES)
    writer = OutputWriter(
        [model_path, rules_path, *output_paths], inputs=[history, emissions], force=force
    )
    observations, pathways = read_history(history), read_pathways(emissions)
    result = _compute_result(observations, pathways, settings)

    labels = plots.build_axis_labels(BUILT_IN_BASE_PERIOD if history is None else None)
    figures = {
        "validation": partial(plots.plot_validation, result.validation, observations, labels),
        "projections": partial(plots.plot_projections, result.projections, observations, labels),
        "surfaces": partial(plots.plot_surfaces, result.model, observations, labels),
        "forecasts": partial(plots.plot_forecast_errors, result.forecasts),
        "training": partial(plots.plot_training, result.training, labels),
        "emissions": partial(
            plots.plot_emissions, pathways, observations, result.projections, labels
        ),
    }
    tables = {name: getattr(result, name) for name in TABLE_NAMES}
    writer.write_text(serialize_model(result.model), model_path)
    writer.write_text("\n".join(result.model.describe_rules()) + "\n", rules_path)
    written_paths = write_files(output_directory, tables, figures.items(), writer=writer)

    parameters = settings.model_dump() | {
        "history": "built-in" if history is None else history,
        "emissions": "RCPs" if emissions is None else emissions,
        "until": result.projections["year"].max(),
    }
    metrics = {
        f"rmse/{row.sector}/{row.test}/{row.years} years/{row.predictor}": row.rmse
        for row in result.scores.itertuples()
    }
    artifact_paths = [model_path, rules_path, *written_paths]
    log_command("fuzzy", parameters, metrics, output_directory, artifact_paths)
    return result


def _compute_result(
    history: pd.DataFrame, pathways: Drivers, settings: FuzzySettings
) -> FuzzyResult:
    method, seed = settings.method, settings.seed
    model = fit(history, method, seed)
    projections = project_pathways(model, pathways, settings.until, settings.extrapolate)
    hindcasts = [
        validation.run_hindcast(model, history, start_year, seed)
        for start_year in dict.fromkeys(settings.hindcasts)
    ]
    forecast = validation.run_forecast(history, settings.forecast, method, seed)
    runs = pd.concat([*hindcasts, forecast], ignore_index=True)
    forecasts = validation.run_rolling_forecasts(history, method, seed)
    scores = [
        validation.score_rolling_forecasts(forecasts, history),
        validation.score_runs(runs, history),
    ]
    initial_model = fit(history, method, seed, train_memberships=False)
    return FuzzyResult(
        model,
        validation=runs,
        scores=pd.concat(scores, ignore_index=True),
        projections=add_intervals(projections, forecasts),
        forecasts=forecasts,
        training=validation.compare_training(initial_model, model, history),
    )


def _format_table(table: pd.DataFrame) -> str:
    return table.to_string(index=False, float_format="{:.3f}".format)
