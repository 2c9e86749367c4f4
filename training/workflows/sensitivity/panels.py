"""Figures with a sensitivity on the x axis, over AR6's assessed ranges, and their elements."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d

from physics.sensitivity import AR6_ASSESSED, Quantity

AXIS_LIMITS = {"ecs": 10.0, "tcr": 5.0}  # K
DENSITY_LABEL = "Probability density (1/K)"
_BIN_COUNT = 400


def create_figure(title: str, panel_count: int) -> tuple[Figure, list[Axes]]:
    """Return a figure with `title` and its row of `panel_count` axes."""
    figure = Figure(figsize=(max(11, 4.4 * panel_count), 4.6), layout="constrained")
    figure.suptitle(title, parse_math=False)
    return figure, list(figure.subplots(1, panel_count, squeeze=False)[0])


def create_sensitivity_figure(
    title: str, labels: Mapping[Quantity, str]
) -> tuple[Figure, dict[Quantity, Axes]]:
    """Return a figure with `title` and a panel for each quantity in `labels`."""
    figure, all_axes = create_figure(title, len(labels))
    panels = dict(zip(labels, all_axes, strict=True))
    for quantity, axes in panels.items():
        draw_assessment(axes, quantity, labels[quantity])
    return figure, panels


def draw_assessment(axes: Axes, quantity: Quantity, label: str) -> None:
    """Make `quantity`, named `label`, the x axis of `axes`, and shade AR6's ranges."""
    very_likely, likely = AR6_ASSESSED[quantity]
    axes.axvspan(very_likely.low, very_likely.high, color="0.93", label="AR6 assessed: very likely")
    axes.axvspan(*likely, color="0.85", label="AR6 assessed: likely")
    axes.axvline(very_likely.median, color="0.5", linewidth=1, label="AR6 best estimate")
    axes.set(xlabel=f"{label} (K)", xlim=(0, AXIS_LIMITS[quantity]))


def compute_density(draws: np.ndarray, quantity: Quantity) -> pd.Series:
    """Return the density of `draws` in 1/K, indexed by value up to the axis limit of `quantity`."""
    counts, edges = np.histogram(draws, _BIN_COUNT, range=(0, AXIS_LIMITS[quantity]))
    density = gaussian_filter1d(counts / draws.size / edges[1], sigma=1.5)
    return pd.Series(density, (edges[1:] + edges[:-1]) / 2)


def pivot_quantiles(table: pd.DataFrame, column: str, labels: Mapping[str, str]) -> pd.DataFrame:
    """Return `table`'s values as [`column`, quantile], in the order and with names of `labels`."""
    quantiles = table.pivot(index=column, columns="quantile", values="value")
    return quantiles.loc[[name for name in labels if name in quantiles.index]].rename(index=labels)


def draw_intervals(axes: Axes, quantiles: pd.DataFrame, color: str = "C0") -> None:
    """Draw each row of `quantiles`, and annotate a 95% point that is beyond the x axis."""
    axis_limit = axes.get_xlim()[1]
    clipped, positions = quantiles.clip(upper=2 * axis_limit), np.arange(len(quantiles))
    axes.hlines(positions, clipped[0.05], clipped[0.95], color, label="5-95%")
    axes.hlines(positions, clipped[0.17], clipped[0.83], color, linewidth=5, label="17-83%")
    axes.plot(clipped[0.5], positions, "o", color="white", markeredgecolor="black", label="Median")
    for position, value in zip(positions, quantiles[0.95], strict=True):
        if value > axis_limit:
            text = f"95%: {value:.3g} K " if np.isfinite(value) else "95%: unbounded "
            axes.text(axis_limit, position - 0.1, text, ha="right", fontsize="small")
    axes.set(yticks=positions, yticklabels=quantiles.index, ylim=(len(quantiles) - 0.5, -0.5))
    axes.tick_params(labelleft=axes is axes.figure.axes[0])


def add_legend(figure: Figure, column_count: int = 4) -> None:
    """Add one legend below the panels of `figure`, with each distinct label once."""
    handles = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        handles.values(),
        handles,
        loc="outside lower center",
        ncols=column_count,
        frameon=False,
        columnspacing=1.2,
    )
