"""Plots of the fuzzy climate model: training, validation, pathways, projections and surfaces."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from emulators.data.ensemble import Drivers
from physics.fuzzy import FuzzyClimateModel
from physics.fuzzy.inputs import UNITS
from physics.fuzzy.system import compute_validity_bounds
from training.fuzzy.projections import INTERVAL_LEVEL
from training.fuzzy.samples import build_samples

type AxisLabels = Mapping[str, str]

SECTOR_NAMES = {"concentration": "CO$_2$", "temperature": "temperature"}
# The legend text and colour of each predictor.
PREDICTOR_STYLES = {
    "fuzzy": ("Fuzzy model", "C0"),
    "persistence": ("Persistence", "C7"),
    "trend": ("30-year trend", "C1"),
    "airborne fraction": ("Constant airborne fraction", "C2"),
    "ln CO2 regression": ("Regression on ln CO$_2$", "C3"),
}
RCP_NAMES = {"rcp26": "RCP2.6", "rcp45": "RCP4.5", "rcp60": "RCP6.0", "rcp85": "RCP8.5"}
MAX_LEGEND_SCENARIOS = 10  # the length of the colour cycle
MAX_LEGEND_COLUMNS = 4
CONTEXT_YEARS = 15  # observed years shown before a run
PATHWAY_END_YEAR = 2100  # as in the paper's figure 7


def build_axis_labels(base_period: str | None) -> AxisLabels:
    """Return each variable's axis label. `base_period` is None if it is unknown."""
    reference = f"K above {base_period}" if base_period else "K, on the history's scale"
    return {
        "emissions": "Emissions (GtC/yr)",
        "concentration": "CO$_2$ (ppm)",
        "log_concentration": "ln(CO$_2$ / 278 ppm)",
        "temperature": f"Temperature ({reference})",
        "growth": "CO$_2$ growth (ppm/yr)",
        "next growth": "Next year's CO$_2$ growth (ppm/yr)",
        "warming": "Warming until next year (K)",
    }


def plot_training(training: pd.DataFrame, labels: AxisLabels) -> Figure:
    """Plot the result of `compare_training`, one panel per system (the paper's figures 1-2)."""
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    systems = training.groupby("output", sort=False)
    for axes, (output, rows) in zip(figure.subplots(1, 2), systems, strict=True):
        for is_checking, subset in rows.groupby("checking"):
            color, name = ("white", "checking") if is_checking else ("0.3", "training")
            label = f"Observed, {name} years"
            axes.scatter(subset["year"], subset["observed"], 14, color, ec="0.3", label=label)
        rmse = {}
        for column, style, label in ("trained", "C0-", "After"), ("initial", "C1--", "Before"):
            axes.plot(rows["year"], rows[column], style, lw=1.3, label=f"{label} training")
            rmse[column] = np.sqrt(np.mean((rows[column] - rows["observed"]) ** 2))
        title = f"RMSE {rmse['initial']:.4f} before training, {rmse['trained']:.4f} after"
        axes.set(xlabel="Year", ylabel=labels[str(output)], title=title)
    _add_legend(figure)
    return figure


def plot_validation(runs: pd.DataFrame, history: pd.DataFrame, labels: AxisLabels) -> Figure:
    """Plot `runs` against `history`, one column per test (the paper's figures 4-6)."""
    tests = runs.groupby("test", sort=False)
    figure = Figure(figsize=(max(9, 4.5 * len(tests)), 7.5), layout="constrained")
    grid = figure.subplots(2, len(tests), squeeze=False)
    for column, (test, test_rows) in zip(grid.T, tests, strict=True):
        column[0].set_title(str(test).capitalize())
        years = test_rows["year"]
        observations = history.loc[years.min() - CONTEXT_YEARS : years.max()]
        for axes, (sector, rows) in zip(column, test_rows.groupby("sector"), strict=True):
            _plot_observations(axes, observations, str(sector), labels)
            for predictor, predictions in rows.groupby("predictor", sort=False):
                label, color = PREDICTOR_STYLES[str(predictor)]
                values = predictions.pivot(index="year", columns="run", values="value")
                lines = axes.plot(values, color=color, alpha=0.15)
                lines[0].set(label=label, alpha=1)
    _add_legend(figure)
    return figure


def plot_forecast_errors(forecasts: pd.DataFrame) -> Figure:
    """Plot each predictor's RMSE in `forecasts`, by start year and by lead time."""
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    table = forecasts.assign(
        lead=forecasts["year"] - forecasts["start_year"] + 1, squared_error=forecasts["error"] ** 2
    )
    x_labels = {"start_year": "First forecast year", "lead": "Lead time (years)"}
    grid = figure.subplots(2, 2, sharey="row")
    for row, (sector, rows) in zip(grid, table.groupby("sector"), strict=True):
        for axes, (column, x_label) in zip(row, x_labels.items(), strict=True):
            for predictor, errors in rows.groupby("predictor", sort=False):
                label, color = PREDICTOR_STYLES[str(predictor)]
                rmse = errors.groupby(column)["squared_error"].mean() ** 0.5
                line_width = 2.5 if predictor == "fuzzy" else 1.2
                axes.plot(rmse, ".-", color=color, lw=line_width, ms=4, label=label)
            axes.set_xlabel(x_label)
            axes.locator_params("x", integer=True)
        row[0].set_ylabel(f"RMSE of {SECTOR_NAMES[str(sector)]} ({UNITS[str(sector)]})")
        row[0].set_ylim(bottom=0)
    figure.suptitle("Out-of-sample forecasts, each fitted only to earlier years")
    _add_legend(figure)
    return figure


def plot_emissions(
    pathways: Drivers, history: pd.DataFrame, projections: pd.DataFrame, labels: AxisLabels
) -> Figure:
    """Plot `pathways` after `history`, and shade the years of `projections` (figure 7)."""
    figure = Figure(figsize=(8, 4.8), layout="constrained")
    axes = figure.subplots()
    _plot_observations(axes, history, "emissions", labels)
    last_observed_year, last_projected_year = history.index[-1], projections["year"].max()
    axes.axvspan(last_observed_year, last_projected_year, color="0.9", label="Projected years")
    future_mask = pathways.years > last_observed_year
    years = [last_observed_year, *pathways.years[future_mask]]
    end_year = min(years[-1], max(PATHWAY_END_YEAR, last_projected_year))
    plotted_years = np.arange(last_observed_year, end_year + 1)
    for index, (scenario, pathway) in enumerate(
        zip(pathways.scenarios.to_numpy(), pathways.values, strict=True)
    ):
        emissions = [history["emissions"].iloc[-1], *pathway[future_mask, 0]]
        label = _format_scenario(index, scenario)
        axes.plot(plotted_years, np.interp(plotted_years, years, emissions), label=label)
    _add_legend(figure)
    return figure


def plot_projections(
    projections: pd.DataFrame, history: pd.DataFrame, labels: AxisLabels
) -> Figure:
    """Plot each scenario of `projections` after `history` (the paper's figure 8).

    Overlapping bands are illegible, so one band is the envelope of all intervals, and error bars
    to the right show each scenario's own interval in the last year, if it has one.
    """
    figure = Figure(figsize=(11, 5), layout="constrained")
    scenario_columns = list(projections.columns[: projections.columns.get_loc("sector")])
    sectors = projections.groupby("sector")
    for axes, (sector, rows) in zip(figure.subplots(1, 2), sectors, strict=True):
        _plot_observations(axes, history.iloc[-2 * CONTEXT_YEARS :], str(sector), labels)
        envelope = rows.groupby("year").agg({"lower": "min", "upper": "max"}).dropna()
        last_year = envelope.index[-1]
        axes.fill_between(
            envelope.index,
            envelope["lower"],
            envelope["upper"],
            color="wheat",
            alpha=0.6,
            lw=0,
            label=f"{INTERVAL_LEVEL:.0%} intervals, all pathways",
        )
        scenarios = rows.groupby(scenario_columns or ["region"], sort=False)
        for index, (scenario, series) in enumerate(scenarios):
            label = _format_scenario(index, scenario if scenario_columns else ())
            [line] = axes.plot(series["year"], series["value"], label=label)
            if index < MAX_LEGEND_SCENARIOS and last_year == rows["year"].max():
                value, upper = series[["value", "upper"]].iloc[-1]
                position = last_year + 1 + 0.7 * index
                axes.errorbar(position, value, upper - value, fmt="o", ms=3, c=line.get_color())
    _add_legend(figure)
    return figure


def plot_surfaces(model: FuzzyClimateModel, history: pd.DataFrame, labels: AxisLabels) -> Figure:
    """Plot each system of `model` over its validity range (the paper's figures 9-10)."""
    figure = Figure(figsize=(11, 5), layout="constrained")
    samples = build_samples(history)
    for axes, system in zip(figure.subplots(1, 2), model.systems, strict=True):
        minima, maxima = compute_validity_bounds(system.training_inputs)
        grid = np.meshgrid(*np.linspace(minima, maxima, 200).T)
        outputs = np.where(system.is_valid_at(*grid), system(*grid), np.nan)
        figure.colorbar(axes.contourf(*grid, outputs, 16), label=labels[system.output])
        for is_checking, rows in samples.groupby("checking"):
            color, label = ("C1", "Checking years") if is_checking else ("white", "Training years")
            axes.scatter(*rows[list(system.inputs)].to_numpy().T, 14, color, ec="k", label=label)
        centers = system.parameters["centers"][0]
        if len(system.premise_indices) == 1:
            axes.vlines(centers[0], minima[1], maxima[1], "C3", "dashed", label="Rule centres")
        else:
            axes.scatter(*centers, 90, "C3", marker="X", label="Rule centres")
        axes.set(xlabel=labels[system.inputs[0]], ylabel=labels[system.inputs[1]])
    _add_legend(figure)
    return figure


def _plot_observations(
    axes: Axes, history: pd.DataFrame, variable: str, labels: AxisLabels
) -> None:
    axes.plot(history[variable], color="black", label="Observed", zorder=3)
    if variable == "temperature" and "lower" in history:
        bounds = history["lower"], history["upper"]
        axes.fill_between(history.index, *bounds, color="0.85", label="Observed bounds")
    axes.set(xlabel="Year", ylabel=labels[variable])
    axes.locator_params("x", integer=True, nbins=6)


def _format_scenario(index: int, scenario: Iterable[object]) -> str | None:
    """Return the legend text of a scenario's labels, or None beyond `MAX_LEGEND_SCENARIOS`."""
    if index >= MAX_LEGEND_SCENARIOS:
        return None
    text = " ".join(RCP_NAMES.get(str(name), str(name)) for name in scenario) or "Projected"
    # Matplotlib parses text between dollar signs, and hides labels with a leading underscore.
    return (f" {text}" if text.startswith("_") else text).replace("$", r"\$")


def _add_legend(figure: Figure) -> None:
    """Add one legend below the panels, with each label once."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        entries.values(),
        entries.keys(),
        loc="outside lower center",
        ncols=MAX_LEGEND_COLUMNS,
        frameon=False,
    )
