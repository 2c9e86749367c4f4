"""The models that `auto` selected, and each emulator's input importances and responses."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from emulators.data.quantiles import compute_weighted_quantiles
from emulators.model.inputs import Variable
from training.report.figures import (
    Chart,
    Figure,
    Table,
    build_heat_table,
    format_number,
    round_values,
)
from training.report.scope import Scope
from training.sweeps.explanation import LEVELS, InputFamily, list_families

# Response curves are drawn for the best emulators, until there are this many.
MAX_CURVES = 1200
MAX_CATEGORIES = 40
BAND_LEVELS = 0.1, 0.5, 0.9


def build_selection_figure(scope: Scope) -> Figure:
    selections = scope.select_rows(scope.result.tables.choices)
    weights = selections.groupby(["emulator", "sector", "model"])["weight"].sum()
    fractions = weights / weights.groupby(["emulator", "sector"]).transform("sum")
    views = {
        (str(name),): Table(
            ["Sector", "Model", "Weight"],
            [
                [sector, model, format_number(weight, ".0%", weight)]
                for (_, sector, model), weight in emulator_weights.items()
            ],
            "amount",
        )
        for name, emulator_weights in fractions.groupby("emulator")
    }
    return Figure(
        "What did auto take?",
        "The models that it blends in the saved emulator, chosen by validation inside the training "
        "scenarios. Where a simpler one does as well, it takes the simpler one.",
        views,
        ("Emulator",),
    )


def build_importance_figure(scope: Scope) -> Figure:
    table = scope.select_rows(scope.result.tables.importance)
    # Each cluster has one column, whose heading lists its families.
    keys = table["family"].str.cat(table["shuffled_with"].fillna(""), ", ").str.removesuffix(", ")
    table = table.assign(family=keys.map({k: " + ".join(sorted(k.split(", "))) for k in set(keys)}))
    medians = scope.result.compute_medians(table, ["emulator", "sector", "family"], "importance")
    by_name = {
        name: emulator_medians.droplevel(0).unstack()
        for name, emulator_medians in medians.groupby("emulator")
    }
    return Figure(
        "Which inputs matter?",
        "The increase in RSR on held-out scenarios when a family of inputs is shuffled across "
        f"scenarios and years, as a median over {scope.target_noun}. Strongly correlated inputs "
        "are shuffled together, and share a column. It shows what the emulator relies on, which "
        "need not be the cause.",
        {
            (name,): build_heat_table(by_name[name].reindex(scope.sectors), "Sector", "amount")
            for name in scope.emulators
        },
        ("Emulator",),
    )


def build_response_figure(scope: Scope) -> Figure:
    charts: dict[tuple[str, str], dict[str, Any]] = {}
    for name, family, panel in islice(_generate_response_panels(scope), MAX_CURVES):
        if (name, family.name) not in charts:
            color = scope.colors[name]
            charts[name, family.name] = {
                "panels": [],
                "legend": [(f"{name}: median", color), ("Middle 80%", color, 0.25)],
                "x": _format_level_title(scope, name, family),
                "separateAxes": True,
            }
        chart = charts[name, family.name]
        chart["panels"].append(panel)
        if categories := family.categories[:MAX_CATEGORIES]:
            column_count = min(len(scope.sectors), 4, MAX_CATEGORIES // len(categories))
            chart |= {"categories": categories, "columns": column_count, "height": 280}
    return Figure(
        "How does it respond?",
        "The change in the emulated value as one family of inputs is held at levels across its "
        "training range, while the others run as in training. Levels are as the emulator sees "
        f"them, after any base period or logarithm. Over {scope.target_noun}, the line is the "
        "median and the band holds the middle 80%. A category is compared with the mean of all "
        f"categories, of which at most {MAX_CATEGORIES} are drawn.",
        {key: Chart("panels", chart) for key, chart in charts.items()},
        ("Emulator", "Input"),
    )


def _format_level_title(scope: Scope, emulator: str, family: InputFamily) -> str:
    """Return the family's name, with the unit and transform of its levels."""
    inputs = scope.result.plan.jobs[emulator].feature_spec.inputs
    names = {inputs.columns[index].variable for index in family.columns}
    units = {_format_level_unit(v) for v in inputs.variables if v.name in names}
    return f"{family.name} ({unit})" if len(units) == 1 and (unit := units.pop()) else family.name


def _format_level_unit(variable: Variable) -> str:
    if variable.transform == "log_ratio":
        return "log ratio"
    suffix = "anomaly" if variable.transform == "anomaly" else None
    return " ".join(filter(None, (variable.unit, suffix)))


def _generate_response_panels(scope: Scope) -> Iterator[tuple[str, InputFamily, dict[str, Any]]]:
    """Yield a panel for each emulator, family and sector, with the best emulator first."""
    result = scope.result
    for name in scope.emulators:
        explanation, start = result.tables.scores[name].explanation, 0
        for family in list_families(result.plan.jobs[name].feature_spec.inputs):
            points = slice(start, start := start + family.point_count)
            values, levels = explanation.response[:, points], explanation.level[:, points]
            reference = values.mean(axis=1) if family.categories else values[:, len(LEVELS) // 2]
            changes = values - reference[:, None]
            finite_mask = np.isfinite(changes).all(axis=1)
            for sector in scope.sectors:
                targets = scope.sector_targets[sector]
                if not len(targets := targets[finite_mask[targets]]):
                    continue
                band = _compute_band(scope, changes, targets)
                if family.categories:
                    marks = _build_category_marks(family.categories, band)
                else:
                    marks = _build_curve_marks(_compute_band(scope, levels, targets)[1], band)
                unit = result.plan.units.get(sector)
                yield (
                    name,
                    family,
                    {
                        "title": sector,
                        "y": f"Change ({unit})" if unit else "Change",
                        "marks": [mark | {"color": scope.colors[name]} for mark in marks],
                    },
                )


def _compute_band(scope: Scope, values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the `BAND_LEVELS` of `values` [target, point] over `targets`, as [level, point]."""
    if (areas := scope.result.area_weights) is None:
        # `np.quantile` is slow on small arrays.
        ranks = [round(level * (len(targets) - 1)) for level in BAND_LEVELS]
        return np.sort(values[targets], axis=0)[ranks]
    columns = values[targets].T
    return np.array([compute_weighted_quantiles(c, areas[targets], BAND_LEVELS) for c in columns]).T


def _build_curve_marks(levels: np.ndarray, band: np.ndarray) -> list[dict[str, Any]]:
    x, low, middle, high = map(round_values, (levels, *band))
    return [
        {"kind": "band", "x": x + x[::-1], "y": low + high[::-1]},
        {"kind": "line", "x": x, "y": middle},
    ]


def _build_category_marks(categories: tuple[str, ...], band: np.ndarray) -> list[dict[str, Any]]:
    low, middle, high = map(round_values, band[:, :MAX_CATEGORIES])
    x, names = list(range(len(middle))), categories[:MAX_CATEGORIES]
    ranges = ({"kind": "line", "x": [i, i], "y": [low[i], high[i]]} for i in x)
    return [*ranges, {"kind": "dots", "x": x, "y": middle, "names": names}]
