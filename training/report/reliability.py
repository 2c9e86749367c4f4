"""Skill on each held-out group, and the coverage of the prediction intervals."""

import pandas as pd

from emulators.model.error_model import COVERAGE
from training.report.figures import (
    BOX_QUANTILES,
    Cell,
    Figure,
    Table,
    build_box_chart,
    build_heat_table,
    format_number,
)
from training.report.scope import MAX_SECTORS, Scope
from training.validation.intervals import LATE_PERIOD_YEARS

MAX_GROUPS = 12
# A coverage this far below the nominal one gets the darkest shade.
MAX_COVERAGE_SHORTFALL = 0.3


def build_procedure_figure(scope: Scope) -> Figure:
    """Return box plots of RSR, with random folds pooled and a label's groups separate."""
    tables, labels = scope.result.tables, scope.result.plan.ensemble.scenarios
    if not any(cv in labels for cv in scope.schemes):
        return Figure("", "", {})
    pooled = tables.metrics[~tables.metrics["cv"].isin(labels)].assign(group="")
    scores = pd.concat([pooled, tables.group_metrics[tables.group_metrics["cv"].isin(labels)]])
    scores = scores[
        scores["emulator"].isin(scope.box_plot_emulators) & scores["sector"].isin(scope.sectors)
    ]
    categories: dict[str, str] = {}
    for cv in sorted(scope.schemes, key=lambda cv: cv in labels):
        if cv in labels:
            groups = _find_hardest_groups(scope, scores[scores["cv"] == cv])
            categories |= {
                f"{cv}/{group}": f"{group} left\N{NO-BREAK SPACE}out" for group in groups
            }
        else:
            categories[f"{cv}/"] = scope.format_scheme(cv)
    scores = scores.assign(category=scores["cv"] + "/" + scores["group"])
    keys = ["sector", "emulator", "category"]
    quantiles = scope.result.compute_quantiles(scores, keys, "rsr", BOX_QUANTILES)
    return Figure(
        "What if a whole group is unseen?",
        "RSR by validation procedure and left-out group, over the pooled standard deviation; lower "
        f"is better. Boxes are over {scope.target_noun}. A group beyond the range of the others, "
        "such as the warmest pathway, tests extrapolation. "
        "Arrows mark values beyond the axis.",
        {
            (sector,): build_box_chart(
                quantiles.loc[sector],
                scope.build_legend(scope.box_plot_emulators),
                categories,
                ("Validation", "RSR"),
            )
            for sector in scope.sectors
            if sector in quantiles.index
        },
        ("Sector",),
        "Fig. 11",
    )


def build_group_figure(scope: Scope) -> Figure:
    """Return tables of RSR by held-out group. Random folds are interchangeable, so are omitted."""
    views, labels = {}, scope.result.plan.ensemble.scenarios
    by_scheme = dict(iter(scope.result.tables.group_metrics.groupby("cv")))
    for cv in (cv for cv in scope.schemes if cv in by_scheme and cv in labels):
        table = scope.result.compute_medians(by_scheme[cv], ["emulator", "group"]).unstack()
        table = table.reindex(scope.emulators)[_find_hardest_groups(scope, by_scheme[cv])]
        views[(scope.format_scheme(cv),)] = build_heat_table(table, "Emulator")
    return Figure(
        "Which held-out group is hardest?",
        f"Median RSR over all targets. Of more than {MAX_GROUPS} groups, the hardest are shown.",
        views,
        ("Validation",),
    )


def _find_hardest_groups(scope: Scope, scores: pd.DataFrame) -> list[str]:
    medians = scope.result.compute_medians(scores, ["group"])
    return sorted(medians.sort_values(ascending=False).index[:MAX_GROUPS])


def build_coverage_figure(scope: Scope) -> Figure:
    table, years = scope.result.tables.coverage, scope.result.plan.ensemble.years
    counts = table.drop(columns="sector").groupby(["cv", "emulator", "group"]).sum()
    totals = counts.groupby(["cv", "emulator"]).sum()
    periods = {
        "All years" if scope.has_series else "All values": totals["covered"] / totals["values"]
    }
    if scope.has_series:
        first_year = max(years[0], years[-1] - LATE_PERIOD_YEARS)
        periods[f"From {first_year}"] = totals["late_covered"] / totals["late_values"]
    fractions = (counts["covered"] / counts["values"]).sort_values(
        ascending=False, na_position="first"
    )
    worst = {(cv, name): (fraction, group) for (cv, name, group), fraction in fractions.items()}
    headings = ["Emulator", *periods, "In the worst group", "Worst group"]
    views = {}
    for cv in scope.schemes:
        rows = []
        for name in scope.emulators:
            fraction, group = worst[cv, name]
            values = *(period[cv, name] for period in periods.values()), fraction
            rows.append([name, *map(_format_coverage, values), group])
        views[(scope.format_scheme(cv),)] = Table(headings, rows)
    return Figure(
        f"Do the {COVERAGE:.0%} intervals hold?",
        "The fraction of simulated values inside the emulator's interval, on scenarios that set "
        f"neither the emulator nor the interval. Well below {COVERAGE:.0%}, it is too narrow.",
        views,
        ("Validation",),
    )


def build_sector_coverage_figure(scope: Scope) -> Figure:
    views = {}
    for cv in scope.schemes if len(scope.sectors) > 1 else ():
        table = scope.sector_coverage.loc[cv].unstack().loc[scope.emulators]
        table = table[table.iloc[0].sort_values().index[:MAX_SECTORS]]
        rows = [[name, *map(_format_coverage, values)] for name, *values in table.itertuples()]
        views[(scope.format_scheme(cv),)] = Table(["Emulator", *table.columns], rows)
    return Figure(
        "In which sectors do they fail?",
        f"The fraction of each sector's simulated values inside the {COVERAGE:.0%} interval. "
        "The best emulator's worst sectors come first.",
        views,
        ("Validation",),
    )


def _format_coverage(fraction: float) -> Cell:
    return format_number(
        fraction, ".1%", 0.4 + 0.6 * (COVERAGE - fraction) / MAX_COVERAGE_SHORTFALL
    )
