"""Skill by emulator, sector and scheme."""

from collections.abc import Iterator, Sequence

import pandas as pd

from training.report.figures import BOX_QUANTILES, Chart, Figure, build_box_chart, build_heat_table
from training.report.scope import MAX_BOXES, Scope


def build_sector_figure(scope: Scope) -> Figure:
    baseline = scope.result.compute_medians(scope.result.baseline, ["cv", "sector"])
    views = {}
    for cv in scope.schemes:
        table = scope.medians["rsr"].loc[cv].unstack().loc[scope.emulators]
        table = pd.concat([table, baseline.loc[cv].to_frame(f"({scope.baseline_name.lower()})").T])
        views[(scope.format_scheme(cv),)] = build_heat_table(table[scope.sectors], "Emulator")
    return Figure(
        "Which sectors are easy to emulate?",
        f"Median RSR over {scope.target_noun}; lower is better. Where an emulator is no better "
        "than the last row, its inputs add nothing to the mean of the training scenarios.",
        views,
        ("Validation",),
    )


def build_comparison_figures(scope: Scope) -> Iterator[Figure]:
    """Yield a figure for each configured comparison, or else one of the best emulators."""
    metrics = scope.result.metrics
    comparisons = scope.result.plan.config.comparisons or {
        "How closely do they follow?": scope.box_plot_emulators
    }
    compared_names = {name for names in comparisons.values() for name in names}
    compared_metrics = metrics[
        metrics["emulator"].isin(compared_names) & metrics["sector"].isin(scope.sectors)
    ]
    quantiles = scope.result.compute_quantiles(
        compared_metrics, ["cv", "emulator", "sector"], "r", BOX_QUANTILES
    )
    sectors = dict(zip(scope.sectors, scope.sectors, strict=True))

    def build_chart(cv: str, names: Sequence[str]) -> Chart:
        box_chart = build_box_chart(
            quantiles.loc[cv], scope.build_legend(names), sectors, ("Sector", "Correlation, r")
        )
        return box_chart if len(names) <= MAX_BOXES else Chart("boxRows", box_chart.data)

    for title, names in comparisons.items():
        axis_note = " Each sector has its own axis." if len(names) > MAX_BOXES else ""
        yield Figure(
            title,
            "Correlation between simulated and emulated values; 1 is best. A box shows the median "
            f"and quartiles over {scope.target_noun}, and its whiskers the minimum and maximum. "
            f"Arrows mark values beyond the axis.{axis_note}",
            {(scope.format_scheme(cv),): build_chart(cv, names) for cv in scope.schemes},
            ("Validation",),
            "Figs. 2\N{EN DASH}5",
        )
