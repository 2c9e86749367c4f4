"""Matplotlib figures of a sweep's result. They use no global state of `pyplot`."""

import io
import math
from collections.abc import Mapping

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.typing import RcKeyType

from emulators import Emulator
from training.sweeps.colors import SIMULATED_COLOR, assign_colors
from training.sweeps.display import format_scheme
from training.sweeps.plan import SweepPlan
from training.sweeps.prediction_dataset import compute_intervals
from training.sweeps.result_tables import ResultTables
from training.sweeps.series_selection import SeriesSelection
from training.validation.folds import list_labels

MAX_PANELS, MAX_COLUMNS = 12, 4
SCHEME_MARKERS = "os^Dv<>"
# A unit such as "$/t in 2020 $" is not a formula.
STYLE: dict[RcKeyType, bool] = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


class InlineFigure(Figure):
    """A figure that a notebook displays even if `pyplot` was never imported."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


@mpl.rc_context(STYLE)
def plot_skill(plan: SweepPlan, ranking: pd.DataFrame) -> Figure:
    """Draw the figure that `SweepResult.plot_skill` describes."""
    figure = InlineFigure((7, 2 + 0.32 * len(ranking)), layout="constrained")
    axes, rows = figure.subplots(), np.arange(len(ranking))
    colors = list(assign_colors(ranking["emulator"]).values())
    axes.barh(rows, ranking["score"], 0.7, color=colors, alpha=0.45)
    ends = ranking["score_lower"], ranking["score_upper"]
    axes.hlines(rows, *ends, color=SIMULATED_COLOR, label="95% interval of the score")
    for index, scheme in enumerate(plan.validation.schemes):
        marker = SCHEME_MARKERS[index % len(SCHEME_MARKERS)]
        label, values = format_scheme(plan, scheme.name), ranking[f"rsr_{scheme.name}"]
        axes.plot(values, rows, marker, color=SIMULATED_COLOR, mfc="white", ms=5, label=label)
    baseline = "Year only" if plan.ensemble.has_time_axis else "Mean only"
    axes.plot(ranking["year_only"], rows, "|", color="#a02620", ms=14, mew=2, label=baseline)
    axes.set_yticks(rows, ranking["emulator"])
    axes.set(xlabel="Median RSR on held-out scenarios (0 is perfect)", xlim=(0, None))
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


@mpl.rc_context(STYLE)
def plot_series(
    tables: ResultTables,
    predictions: Mapping[tuple[str, str], np.ndarray],
    emulators: Mapping[str, Emulator],
    ranking: pd.DataFrame,
    selection: SeriesSelection,
) -> Figure:
    """Draw the figure that `SweepResult.plot_series` describes, from that result's attributes."""
    ensemble = tables.plan.ensemble
    target, name, cv = selection.find_target(ensemble), *selection.find_fit(tables.plan, ranking)
    scenarios = selection.find_scenarios(ensemble)
    has_series = len(ensemble.years) > 1
    if has_series and len(scenarios) > MAX_PANELS:
        shown = scenarios[np.linspace(0, len(scenarios) - 1, MAX_PANELS).round().astype(int)]
    else:
        shown = scenarios
    emulated = predictions[name, cv][:, shown]
    ends = compute_intervals(ensemble, emulators.get(name), emulated)[:, target]
    values = np.array([ensemble.values[target, shown], emulated[target], *ends])
    sector, region = ensemble.targets[target]
    quantity = f"{sector} ({unit})" if (unit := tables.plan.units.get(sector)) else sector
    color = assign_colors(ranking["emulator"])[name]
    if has_series:
        labels = ensemble.scenarios[list_labels(ensemble)].to_numpy()[shown]
        titles = [", ".join(map(str, row)) for row in labels]
        figure = _draw_panels(ensemble.years, values, titles, color)
        figure.supylabel(quantity, fontsize="medium")
    else:
        figure = InlineFigure((5.5, 5.8), layout="constrained")
        _draw_scatter(figure.subplots(), values[..., 0], quantity, color)
    rsr = tables.scores[name].metrics[cv]["rsr"][0, target]
    title = f"{sector}, {region}\n{name}, {format_scheme(tables.plan, cv)}: RSR {rsr:.3f}"
    if len(shown) < len(scenarios):
        title += f" ({len(shown)} of {len(scenarios)} scenarios drawn)"
    figure.suptitle(title)
    handles, names = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, names, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _draw_panels(years: np.ndarray, values: np.ndarray, titles: list[str], color: str) -> Figure:
    """Draw `values`, the simulated and emulated values and the interval, [4, scenario, year]."""
    row_count = math.ceil(len(titles) / MAX_COLUMNS)
    column_count = math.ceil(len(titles) / row_count)
    size = max(6, 0.8 + 2.4 * column_count), 1.8 + 1.9 * row_count
    figure = InlineFigure(size, layout="constrained")
    grid = figure.subplots(row_count, column_count, sharey=True, squeeze=False).ravel()
    for index, title in enumerate(titles):
        axes, (simulated, emulated, lower, upper) = grid[index], values[:, index]
        mask = ~np.isnan(simulated)
        axes.plot(years[mask], simulated[mask], color=SIMULATED_COLOR, lw=1, label="Simulated")
        axes.plot(years[mask], emulated[mask], color=color, label="Emulated")
        band = years[mask], lower[mask], upper[mask]
        axes.fill_between(*band, color=color, alpha=0.2, lw=0, label="90% interval")
        axes.set_title(title, fontsize="small")
        if index >= len(titles) - column_count:
            axes.set_xlabel("Year")
    for axes in grid[len(titles) :]:
        axes.remove()
    return figure


def _draw_scatter(axes: Axes, values: np.ndarray, quantity: str, color: str) -> None:
    simulated, emulated, lower, upper = values
    axes.plot(simulated, emulated, "o", color=color, ms=4, label="Scenario")
    axes.vlines(simulated, lower, upper, color=color, alpha=0.3, label="90% interval")
    axes.plot(*[np.sort(simulated)] * 2, color=SIMULATED_COLOR, lw=0.8, label="Equal")
    axes.set(xlabel=f"Simulated {quantity}", ylabel=f"Emulated {quantity}")
