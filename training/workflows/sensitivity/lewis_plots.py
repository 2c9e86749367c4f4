"""The figures of Lewis (2015), recomputed from the presets."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from physics.sensitivity import Estimate, Quantity, lewis
from physics.sensitivity.diffusive import JointPosterior
from physics.sensitivity.gcms import GCM_ENSEMBLES
from training.workflows.files import FigureFactory
from training.workflows.sensitivity import panels
from training.workflows.sensitivity.labels import METHOD_LABELS, PRESET_LABELS, QUANTITY_LABELS
from training.workflows.sensitivity.result import SensitivityResult

type Densities = Mapping[tuple[str, Quantity], pd.Series]

FIGURE_NAMES = "presets", "lewis_tcr", "lewis_joint_prior", "lewis_aerosol", "lewis_stevens"
AEROSOL_LABELS = {lewis.BASE_PRESET: "AR5's aerosol", lewis.STEVENS_PRESET: "Stevens's aerosol"}
LIKELY_PROBABILITY = 0.66
_ECS_LABEL = f"{QUANTITY_LABELS['ecs']} (K)"


def create_figures(
    result: SensitivityResult, analysis: lewis.LewisAnalysis, estimates: Mapping[str, Estimate]
) -> Iterator[tuple[str, FigureFactory]]:
    """Yield a factory of each figure with its name from `FIGURE_NAMES`.

    Args:
        result: The command's tables.
        analysis: The results for slides 11 to 12a.
        estimates: The draws of every preset, by name.
    """
    densities = {
        (name, quantity): panels.compute_density(estimate.compute_draws(quantity), quantity)
        for name, estimate in estimates.items()
        for quantity in QUANTITY_LABELS
    }
    yield "presets", partial(_plot_presets, result.presets, densities)
    yield "lewis_tcr", partial(_plot_tcr_densities, analysis.tcr_densities)
    yield "lewis_joint_prior", partial(_plot_joint_prior, analysis.joint_posterior)
    yield "lewis_aerosol", partial(_plot_aerosol, estimates)
    yield "lewis_stevens", partial(_plot_stevens, result.presets, densities)


def _plot_presets(table: pd.DataFrame, densities: Densities) -> Figure:
    title = "Energy budgets and GCMs (after Lewis 2015, slides 15-16)"
    ecs_label = "Climate sensitivity: effective for\nbudgets, equilibrium for GCMs"
    figure, axes_by_quantity = panels.create_sensitivity_figure(
        title, QUANTITY_LABELS | {"ecs": ecs_label}
    )
    gcm_labels = {name: f"{name}, {x.model_count} GCMs" for name, x in GCM_ENSEMBLES.items()}
    for quantity, axes in axes_by_quantity.items():
        rows = table[table.quantity == quantity]
        quantiles = panels.pivot_quantiles(rows, "source", PRESET_LABELS | gcm_labels)
        for position, name in enumerate(PRESET_LABELS):
            low, *_, high = quantiles.iloc[position]
            density = densities[name, quantity].loc[low:high]
            width = 0.42 * density / density.max()
            bounds = position - width, position + width
            axes.fill_between(density.index, *bounds, color="lightskyblue", label="Density")
        axes.axhline(len(PRESET_LABELS) - 0.5, color="black", linewidth=0.6)
        axes.set_xlim(0, 0.7 * panels.AXIS_LIMITS[quantity])
        panels.draw_intervals(axes, quantiles, "navy")
    panels.add_legend(figure)
    return figure


def _plot_tcr_densities(densities: Mapping[str, pd.DataFrame]) -> Figure:
    title = (
        f"TCR from {lewis.EXAMPLE_WARMING} K of warming, under each prior "
        "(after Lewis 2015, slides 10-12)"
    )
    figure, (forcing_axes, *tcr_axes) = panels.create_figure(title, 1 + len(densities))
    forcing = np.linspace(-0.5, 4.5, 200)
    prior_styles = {"noninformative": ("Noninformative prior, 1/TCR²", "-")}
    for cap, style in zip(lewis.UNIFORM_PRIOR_CAPS, ("--", ":"), strict=True):
        prior_styles[f"uniform_{cap}"] = f"Uniform prior up to {cap} K", style
    for index, (name, axes) in enumerate(zip(densities, tcr_axes, strict=True)):
        forcing_density = lewis.ANTHROPOGENIC_FORCING[name].compute_density(forcing)
        forcing_axes.plot(forcing, forcing_density, f"C{index}", label=f"{name}'s forcing")
        panels.draw_assessment(axes, "tcr", QUANTITY_LABELS["tcr"])
        for prior, (label, style) in prior_styles.items():
            axes.plot(densities[name][prior], f"k{style}", label=label)
        axes.set(title=f"With {name}'s forcing", xlim=(0, 8), ylim=(0, 1.3))
        axes.set_ylabel(panels.DENSITY_LABEL)
    forcing_axes.set(xlabel="Anthropogenic forcing since 1750 (W/m²)", ylim=(0, None))
    forcing_axes.set(title="To 2005 (AR4) and 2011 (AR5)", ylabel="Probability density (m²/W)")
    panels.add_legend(figure)
    return figure


def _plot_joint_prior(posterior: JointPosterior) -> Figure:
    title = "A diffusive ocean with Lewis and Curry's budget (after Lewis 2015, slide 12a)"
    figure, (prior_axes, marginal_axes) = panels.create_figure(title, 2)
    grid = posterior.ecs, posterior.root_diffusivity
    log_prior = np.log10(posterior.prior.T)
    contours = prior_axes.contourf(*grid, log_prior, levels=12, cmap="Greys", alpha=0.7)
    figure.colorbar(contours, label="log₁₀ of the prior, relative to its maximum")
    prior_axes.set(title="Noninformative prior; 66% posterior regions", xlabel=_ECS_LABEL)
    prior_axes.set_ylabel("Square root of diffusivity Kv (cm/√s)")
    panels.draw_assessment(marginal_axes, "ecs", QUANTITY_LABELS["ecs"])
    ecs_step = posterior.ecs[1] - posterior.ecs[0]
    for index, (name, probabilities) in enumerate(posterior.probabilities.items()):
        _draw_likely_region(prior_axes, *grid, probabilities, f"C{index}")
        density = probabilities.sum(axis=1) / ecs_step
        marginal_axes.plot(posterior.ecs, density, f"C{index}", label=METHOD_LABELS[name])
    marginal_axes.set(title="Marginal posterior", ylabel=panels.DENSITY_LABEL, ylim=(0, None))
    panels.add_legend(figure, 5)
    return figure


def _plot_aerosol(estimates: Mapping[str, Estimate]) -> Figure:
    title = "Aerosol forcing and ECS in Lewis and Curry's budget (after Lewis 2015, slide 14a)"
    figure, (axes,) = panels.create_figure(title, 1)
    aerosol_edges, ecs_edges = np.linspace(-2, 0.4, 161), np.linspace(0, 6, 201)
    aerosol_grid, ecs_grid = ((x[1:] + x[:-1]) / 2 for x in (aerosol_edges, ecs_edges))
    for index, (name, label) in enumerate(AEROSOL_LABELS.items()):
        estimate, color = estimates[name], f"C{index}"
        aerosol = estimate.budget.compute_input("aerosol_forcing", estimate.scores)
        ecs = estimate.compute_draws("ecs")
        counts = np.histogram2d(aerosol, ecs, [aerosol_edges, ecs_edges])[0]
        probabilities = gaussian_filter(counts, sigma=1.5) / ecs.size
        _draw_likely_region(axes, aerosol_grid, ecs_grid, probabilities, color)
        axes.plot([], [], color, label=f"{label}: 66% region")
        medians = np.median(aerosol), np.median(ecs)
        axes.plot(*medians, "P", color=color, markersize=9, label=f"{label}: medians")
    budget = estimates[lewis.BASE_PRESET].budget
    ecs_curve = lewis.compute_ecs_by_aerosol(budget, aerosol_grid)
    axes.plot(
        aerosol_grid, ecs_curve, "0.5", linewidth=3, zorder=1, label="Other inputs at medians"
    )
    aerosol_range = budget.aerosol_forcing.low, budget.aerosol_forcing.high
    axes.axvspan(*aerosol_range, color="0.94", zorder=0, label="AR5's aerosol: 5-95%")
    axes.set(xlim=(-2, 0.4), ylim=(0, 6), ylabel=_ECS_LABEL)
    axes.set_xlabel("Change in aerosol forcing from 1859-1882 to 1995-2011 (W/m²)")
    panels.add_legend(figure, 3)
    return figure


def _plot_stevens(table: pd.DataFrame, densities: Densities) -> Figure:
    title = "Lewis and Curry's budget with two aerosol ranges (after Lewis 2015, slides 17-18)"
    figure, axes_by_quantity = panels.create_sensitivity_figure(title, QUANTITY_LABELS)
    for quantity, axes in axes_by_quantity.items():
        rows = table[table.quantity == quantity]
        quantiles = rows.pivot(index="source", columns="quantile", values="value")
        for index, (name, label) in enumerate(AEROSOL_LABELS.items()):
            low, _, median, _, high = quantiles.loc[name]
            axes.plot(densities[name, quantity], f"C{index}", label=label)
            text = f"Median {median:.2f} K\n5-95%: {low:.2f}-{high:.2f} K"
            position = 0.98, 0.86 - 0.14 * index
            axes.annotate(text, position, xycoords="axes fraction", color=f"C{index}", ha="right")
        axes.set(ylabel=panels.DENSITY_LABEL, ylim=(0, None))
        axes.set_xlim(0, 0.8 * panels.AXIS_LIMITS[quantity])
    panels.add_legend(figure, 5)
    return figure


def _draw_likely_region(
    axes: Axes, x_values: np.ndarray, y_values: np.ndarray, probabilities: np.ndarray, color: str
) -> None:
    """Outline the highest-density 66% region, from the `probabilities` of equal cells [x, y]."""
    descending = np.sort(probabilities, axis=None)[::-1]
    level = descending[np.cumsum(descending).searchsorted(LIKELY_PROBABILITY)]
    axes.contour(x_values, y_values, probabilities.T, [level], colors=color, linewidths=2)
