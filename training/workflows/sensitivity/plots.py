"""The plots of the selected energy budget."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from physics.sensitivity import AR6_ASSESSED, Estimate, Quantity
from training.workflows.files import FigureFactory
from training.workflows.sensitivity import panels
from training.workflows.sensitivity.labels import (
    CORRECTION_LABELS,
    METHOD_LABELS,
    NO_CORRECTION,
    get_quantity_labels,
)
from training.workflows.sensitivity.result import SensitivityResult

FIGURE_NAMES = "distributions", "priors", "coverage", "pattern_effect"


def create_figures(
    result: SensitivityResult, estimate: Estimate, cap: float
) -> Iterator[tuple[str, FigureFactory]]:
    """Yield a factory of each figure with its name from `FIGURE_NAMES`.

    Args:
        result: The command's tables.
        estimate: The draws behind `result.quantiles`.
        cap: The upper bound of the uniform and expert priors, in K.
    """
    labels, name = get_quantity_labels(result.correction), result.name
    if result.correction != NO_CORRECTION:
        name += f", with the pattern effect {result.correction}"
    yield "distributions", partial(_plot_distributions, estimate, f"Energy budget: {name}", labels)
    priors_title = f"Priors (uniform and expert up to {cap:g} K): {name}"
    yield "priors", partial(_plot_priors, result.priors, priors_title, labels)
    coverage_title = f"Coverage in synthetic trials: {name}"
    yield "coverage", partial(_plot_coverage, result.coverage, coverage_title, labels)
    yield "pattern_effect", partial(_plot_pattern_effect, result)


def _plot_distributions(estimate: Estimate, title: str, labels: Mapping[Quantity, str]) -> Figure:
    figure, axes_by_quantity = panels.create_sensitivity_figure(title, labels)
    for quantity, axes in axes_by_quantity.items():
        draws, axis_limit = estimate.compute_draws(quantity), panels.AXIS_LIMITS[quantity]
        median = float(np.median(draws))
        axes.plot(panels.compute_density(draws, quantity), label="Energy budget: density")
        axes.axvline(median, linestyle="--", label="Energy budget: median")
        summary = f"Median {median:.2f} K; {np.mean(draws > axis_limit):.1%} above {axis_limit:g} K"
        axes.set(title=summary, ylabel=panels.DENSITY_LABEL, ylim=(0, None))
    panels.add_legend(figure, 5)
    return figure


def _plot_priors(table: pd.DataFrame, title: str, labels: Mapping[Quantity, str]) -> Figure:
    figure, axes_by_quantity = panels.create_sensitivity_figure(title, labels)
    for quantity, axes in axes_by_quantity.items():
        rows = table[table.quantity == quantity]
        panels.draw_intervals(axes, panels.pivot_quantiles(rows, "method", METHOD_LABELS))
    panels.add_legend(figure, 6)
    return figure


def _plot_coverage(table: pd.DataFrame, title: str, labels: Mapping[Quantity, str]) -> Figure:
    true_labels = {quantity: f"True {label.lower()}" for quantity, label in labels.items()}
    figure, axes_by_quantity = panels.create_sensitivity_figure(title, true_labels)
    for quantity, axes in axes_by_quantity.items():
        axis_limit = 1.2 * AR6_ASSESSED[quantity].very_likely.high
        axes.axhline(0.9, color="black", linewidth=0.8, label="Nominal coverage")
        for index, (method, label) in enumerate(METHOD_LABELS.items()):
            rows = table[(table.quantity == quantity) & (table.method == method)]
            # The methods are offset, since the noninformative and profile results coincide.
            x_values = rows.truth + (index - 1.5) * 0.012 * axis_limit
            errors, marker = 2 * rows.standard_error, "os^D"[index]
            axes.errorbar(x_values, rows.coverage, errors, marker=marker, linewidth=1, label=label)
        axes.set(xlim=(0, axis_limit), ylim=(-0.02, 1.02))
        axes.set_ylabel("Coverage of the 5-95% interval\n(± 2 standard errors)")
    panels.add_legend(figure)
    return figure


def _plot_pattern_effect(result: SensitivityResult) -> Figure:
    title = f"Corrections for the pattern effect: {result.name}"
    figure, (ecs_axes, feedback_axes) = panels.create_figure(title, 2)
    panels.draw_assessment(ecs_axes, "ecs", "Climate sensitivity")
    ecs, feedback = (
        panels.pivot_quantiles(table, "correction", CORRECTION_LABELS)
        for table in (result.pattern_effect, result.feedback)
    )
    probabilities = result.upper_tail.set_index("correction").above_10_k.rename(CORRECTION_LABELS)
    ecs = ecs.rename(index=lambda name: f"{name}\nP(ECS > 10 K) = {probabilities[name]:.1%}")
    panels.draw_intervals(ecs_axes, ecs)
    feedback_axes.axvline(0, color="black", linestyle=":", label="Stability limit")
    feedback_axes.set_xlabel("Feedback parameter (W/m²/K)")
    feedback_axes.set_xlim(min(0, feedback[0.05].min()) - 0.2, feedback[0.95].max() + 0.2)
    panels.draw_intervals(feedback_axes, feedback)
    panels.add_legend(figure)
    return figure
