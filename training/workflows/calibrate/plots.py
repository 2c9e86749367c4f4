"""The plots of a calibration."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from physics.damages import PRESENT_YEAR
from physics.ebm.members import get_parameter_structure
from physics.ebm.one_layer import STRUCTURES
from physics.ebm.summaries import ALL_STRUCTURES
from physics.ebm.tables import (
    PUBLISHED_FORCING_BOUND,
    PUBLISHED_FORCING_PERIOD,
    compute_recent_forcing,
    select_headline_scenarios,
)
from training.workflows.calibrate.labels import (
    STRUCTURE_LABELS,
    format_parameter,
    format_quantity,
    format_scenario,
)
from training.workflows.files import FigureFactory

Tables = Mapping[str, pd.DataFrame]

FIGURE_NAMES = (
    *("posterior", "recent_forcing", "fit", "projections", "uncertainty", "damages"),
    *("ar6", "ranks", "perfect_model"),
)
COLORS = {ALL_STRUCTURES: "black"} | {name: f"C{index}" for index, name in enumerate(STRUCTURES)}
BIN_COUNT = 40


def create_figures(
    tables: Tables, samples: Tables, history: pd.DataFrame, baseline: tuple[int, int]
) -> Iterator[tuple[str, FigureFactory]]:
    """Yield a factory of each figure that `tables` support, with its name from `FIGURE_NAMES`.

    Args:
        tables: `Calibration.tables`.
        samples: The weighted members of the `prior` and the `posterior`.
        history: The forcing's components up to the last observed year.
        baseline: The base period of the projections.
    """
    warming_unit = f"K above {baseline[0]}-{baseline[1]}"
    yield "posterior", partial(_plot_posterior, tables["structures"], samples)
    yield "recent_forcing", partial(_plot_recent_forcing, samples, history)
    yield "fit", partial(_plot_fit, tables["fit"])
    yield "projections", partial(_plot_projections, tables["projections"], warming_unit)
    yield (
        "uncertainty",
        partial(_plot_uncertainty, tables["structural_variance"], tables["uncertainty"]),
    )
    outcomes = tables["outcomes"]
    if len(damages := outcomes[~outcomes["quantity"].str.startswith("temperature")]):
        yield "damages", partial(_plot_damages, damages, tables["projections"]["year"].max())
    if "ar6" in tables:
        yield "ar6", partial(_plot_ar6, tables["ar6"])
    if "ranks" in tables:
        yield "ranks", partial(_plot_ranks, tables["ranks"])
    if "perfect_model" in tables:
        yield "perfect_model", partial(_plot_perfect_model, tables["perfect_model"], warming_unit)


def _create_panels(
    title: str, panel_count: int = 1, max_columns: int = 4, panel_width: float = 7
) -> tuple[Figure, list[Axes]]:
    column_count = min(max_columns, panel_count)
    row_count = -(-panel_count // column_count)
    size = (max(7, panel_width * column_count), 0.7 * panel_width * row_count + 1)
    figure = Figure(size, layout="constrained")
    figure.suptitle(title)
    return figure, [figure.add_subplot(row_count, column_count, x + 1) for x in range(panel_count)]


def _add_legend(figure: Figure) -> None:
    """Place one legend for all panels below them, where it covers no data."""
    handles: dict[str, Artist] = {}
    for axes in figure.axes:
        artists, labels = axes.get_legend_handles_labels()
        handles |= dict(zip(labels, artists, strict=True))
    column_count = min(5, int(figure.get_figwidth() / 2.3))
    figure.legend(
        handles.values(),
        list(handles),
        loc="outside lower center",
        ncols=column_count,
        frameon=False,
    )


def _draw_densities(axes: Axes, samples: Mapping[str, tuple[pd.Series, pd.Series]]) -> None:
    """Draw histograms of the `prior` and `posterior`, each given as (values, weights)."""
    values = np.concatenate([values for values, _ in samples.values()])
    edges = np.histogram_bin_edges(values, BIN_COUNT, tuple(np.quantile(values, [0.0005, 0.9995])))
    for name, (values, weights) in samples.items():
        if weights.any():
            density = np.histogram(values, edges, weights=weights / weights.sum())[0]
            style = {"fill": True} if name == "posterior" else {"color": "black", "zorder": 2}
            axes.stairs(density / np.diff(edges), edges, label=name.capitalize(), **style)
    axes.set_ylabel("Probability density")


def _draw_bands(axes: Axes, rows: pd.DataFrame) -> None:
    axes.fill_between(rows["year"], rows["q05"], rows["q95"], color="0.88", label="5-95%")
    axes.fill_between(rows["year"], rows["q25"], rows["q75"], color="0.7", label="25-75%")
    axes.plot(rows["year"], rows["q50"], color="black", label="Median")
    axes.set_xlabel("Year")


def _draw_intervals(axes: Axes, rows: pd.DataFrame, labels: pd.Series, colors: list[str]) -> None:
    positions = np.arange(len(rows))
    axes.hlines(positions, rows["q05"], rows["q95"], colors, linewidth=1.2)
    axes.hlines(positions, rows["q25"], rows["q75"], colors, linewidth=7)
    axes.scatter(rows["q50"], positions, color="white", edgecolors=colors, zorder=3)
    axes.set_yticks(positions, labels)
    axes.set_ylim(len(rows) - 0.5, -0.5)


def _plot_posterior(structures: pd.DataFrame, samples: Tables) -> Figure:
    parameters = [
        name
        for name in samples["prior"].columns.drop(["structure", "weight"])
        if get_parameter_structure(name) in {None, *structures["structure"]}
    ]
    title = "Structures and parameters, before and after the temperature record"
    figure, (first_axes, *panels) = _create_panels(title, 1 + len(parameters), panel_width=3.8)
    labels = [STRUCTURE_LABELS[name] for name in structures["structure"]]
    first_axes.barh(labels, structures["probability"], xerr=structures["error"])
    first_axes.axvline(1 / len(structures), color="black")
    first_axes.set_xlabel("Probability")
    first_axes.invert_yaxis()
    for axes, parameter in zip(panels, parameters, strict=True):
        structure, columns = get_parameter_structure(parameter), {}
        for name, members in samples.items():
            rows = members[members["structure"] == structure] if structure else members
            columns[name] = rows[parameter], rows["weight"]
        _draw_densities(axes, columns)
        axes.set_xlabel(format_parameter(parameter), parse_math=False)
        axes.set_yticks([])
        axes.locator_params("x", nbins=5)
    _add_legend(figure)
    return figure


def _plot_recent_forcing(samples: Tables, history: pd.DataFrame) -> Figure:
    columns = {
        name: (compute_recent_forcing(members, history), members["weight"])
        for name, members in samples.items()
    }
    period = columns["posterior"][0].name
    figure, (axes,) = _create_panels("Recent forcing, before and after the temperature record")
    _draw_densities(axes, columns)
    if period == PUBLISHED_FORCING_PERIOD:
        label = "Cael et al.: over 99% above"
        axes.axvline(PUBLISHED_FORCING_BOUND, color="C3", linestyle="--", label=label)
    axes.set_xlabel(f"Mean forcing in {period[0]}-{period[1]} (W m⁻²)")
    _add_legend(figure)
    return figure


def _plot_fit(fit: pd.DataFrame) -> Figure:
    figure, (axes,) = _create_panels("The posterior's forced response and the observations")
    _draw_bands(axes, fit)
    axes.plot(fit["year"], fit["observed"], ".", color="C3", label="Observed")
    axes.set_ylabel(f"K above {fit['year'].min()}-{fit['year'].max()}")
    _add_legend(figure)
    return figure


def _plot_projections(projections: pd.DataFrame, warming_unit: str) -> Figure:
    scenarios = projections.groupby("scenario")
    title = "Projected warming: all structures in grey, and each one's 5% and 95% points"
    figure, panels = _create_panels(title, scenarios.ngroups, panel_width=4.4)
    for axes, (scenario, scenario_rows) in zip(panels, scenarios, strict=True):
        for structure, rows in scenario_rows.groupby("structure", sort=False):
            if structure == ALL_STRUCTURES:
                _draw_bands(axes, rows)
            else:
                lines = axes.plot(rows["year"], rows[["q05", "q95"]], c=COLORS[structure], lw=0.9)
                lines[0].set_label(STRUCTURE_LABELS[structure])
        axes.set_title(format_scenario(scenario))
        axes.set_ylabel(warming_unit)
    _add_legend(figure)
    return figure


def _plot_uncertainty(variance: pd.DataFrame, uncertainty: pd.DataFrame) -> Figure:
    scenarios = select_headline_scenarios(variance["scenario"].unique())
    title = "Structural uncertainty, with Monte Carlo errors"
    figure, panels = _create_panels(title, 2 * len(scenarios), 2, 6.5)
    for scenario, variance_axes, u_axes in zip(scenarios, panels[::2], panels[1::2], strict=True):
        rows = variance[variance["scenario"] == scenario]
        labels = rows["quantity"].map(format_quantity)
        percent = 100 * rows[["variance_fraction", "error"]]
        variance_axes.barh(labels, percent["variance_fraction"], xerr=percent["error"], color="0.6")
        variance_axes.set_xlabel("Variance between structures (% of total)")
        variance_axes.set_ylim(len(rows) - 0.5, -0.5)

        references = uncertainty[uncertainty["scenario"] == scenario].groupby("reference")
        for reference, rows in references:
            label = STRUCTURE_LABELS[reference]
            label += " (preferred)" if rows["preferred"].any() else ""
            offset = 0.1 * (STRUCTURES.index(reference) - (len(STRUCTURES) - 1) / 2)
            positions = np.arange(len(rows))
            u, error, color = rows["u"], rows["error"], COLORS[reference]
            u_axes.errorbar(u, positions + offset, xerr=error, fmt="o", ms=4, c=color, label=label)
            if rows["published"].notna().any():
                label = "Cael et al., against feedback by T"
                u_axes.plot(rows["published"], positions, "k*", markersize=9, label=label)
        u_axes.axvline(0, color="0.6", zorder=0)
        u_axes.set_xlabel("u: interquartile range of all structures over that of one, minus 1")
        u_axes.sharey(variance_axes)
        u_axes.tick_params(labelleft=False)
        for axes in (variance_axes, u_axes):
            axes.set_title(format_scenario(scenario))
    _add_legend(figure)
    return figure


def _plot_damages(damages: pd.DataFrame, last_year: int) -> Figure:
    scenarios = select_headline_scenarios(damages["scenario"].unique())
    title = f"Present value of damages in {PRESENT_YEAR}-{last_year}: median, 25-75% and 5-95%"
    figure, panels = _create_panels(title, 2 * len(scenarios), 2, 6.5)
    for scenario, left_axes, right_axes in zip(scenarios, panels[::2], panels[1::2], strict=True):
        scenario_rows = damages[damages["scenario"] == scenario]
        rows = scenario_rows[scenario_rows["quantity"] == "weitzman_standard"]
        colors = [COLORS[name] for name in rows["structure"]]
        _draw_intervals(left_axes, rows, rows["structure"].map(STRUCTURE_LABELS), colors)
        left_axes.set_title(f"{format_scenario(scenario)}: {format_quantity('weitzman_standard')}")
        left_axes.set_xlim(left=0)

        rows = scenario_rows[scenario_rows["structure"] == ALL_STRUCTURES]
        _draw_intervals(right_axes, rows, rows["quantity"].map(format_quantity), ["black"])
        right_axes.set_title(f"{format_scenario(scenario)}: all structures")
        if (rows["q05"] > 0).all():
            right_axes.set_xscale("log")
        for axes in (left_axes, right_axes):
            axes.set_xlabel("Trillion US$")
    return figure


def _plot_ar6(table: pd.DataFrame) -> Figure:
    figure, (axes,) = _create_panels("Warming in 2081-2100: median and 5-95%")
    for offset, (source, rows) in zip((-0.1, 0.1), table.groupby("source"), strict=True):
        positions = np.arange(len(rows))
        errors = [rows["q50"] - rows["q05"], rows["q95"] - rows["q50"]]
        axes.errorbar(positions + offset, rows["q50"], errors, fmt="o", label=source)
        axes.set_xticks(positions, rows["scenario"].map(format_scenario))
        axes.set_xlim(-0.5, len(rows) - 0.5)
    axes.set_ylabel("K above 1850-1900")
    _add_legend(figure)
    return figure


def _plot_ranks(ranks: pd.DataFrame) -> Figure:
    ranks = ranks.set_index("replicate").dropna()
    title = "Posterior ranks of true values in synthetic records: uniform if the inference is exact"
    figure, panels = _create_panels(title, ranks.shape[1], 5, 3)
    for axes, name in zip(panels, ranks, strict=True):
        axes.hist(ranks[name], bins=10, range=(0, 1))
        axes.axhline(len(ranks) / 10, color="black")
        axes.set_title(format_parameter(name).split("\n(")[0], size="medium", parse_math=False)
    figure.supxlabel("Rank")
    figure.supylabel("Replicates")
    return figure


def _plot_perfect_model(table: pd.DataFrame, warming_unit: str) -> Figure:
    title = f"Perfect-model test: {table['covered'].sum()} of {len(table)} runs within 5-95%"
    figure, (axes,) = _create_panels(title, panel_width=8)
    for scenario, rows in table.groupby("scenario"):
        errors = [rows["q50"] - rows["q05"], rows["q95"] - rows["q50"]]
        label = format_scenario(scenario)
        axes.errorbar(rows["warming"], rows["q50"], errors, fmt="o", ms=4, lw=0.7, label=label)
    axes.axline((table["warming"].mean(),) * 2, slope=1, color="black", label="Exact prediction")
    axes.set_xlabel(f"The climate model's late-century warming ({warming_unit})")
    axes.set_ylabel("Predicted from its history: median and 5-95% (K)")
    _add_legend(figure)
    return figure
