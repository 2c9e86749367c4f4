"""The summary of the data, the ranking, the failures, the configurations and the costs."""

import math
from dataclasses import dataclass

import pandas as pd

from emulators.data.errors import format_list
from training.config.emulators import InputSettings
from training.report.figures import Cell, Figure, Table, format_number, format_rsr
from training.report.scope import Scope
from training.sweeps.plan_warnings import list_warnings
from training.sweeps.results import SweepResult
from training.sweeps.summary import (
    describe_lack_of_skill,
    describe_ties,
    format_column_roles,
    format_score_intervals,
)
from training.validation.bootstrap import CONFIDENCE
from training.validation.folds import list_labels

# A cost's column, with its heading, its factor and its format.
COST_COLUMNS = {
    "inputs": ("Inputs", 1, ",.0f"),
    "parameters": ("Parameters", 1, ",.0f"),
    "bytes": ("Size (kB)", 1e-3, ",.2f"),
    "training_seconds": ("Training (ms)", 1e3, ",.2f"),
    "prediction_seconds": ("One scenario (µs)", 1e6, ",.1f"),
}


@dataclass(frozen=True)
class Summary:
    """The text at the top of the page."""

    verdict: str
    source: str
    synthetic: bool
    facts: dict[str, str]
    leaks: tuple[str, ...]
    notes: list[str]


def build_summary(scope: Scope) -> Summary:
    plan = scope.result.plan
    ensemble, data = plan.ensemble, plan.config.data
    source = " ".join(dict.fromkeys(filter(None, (plan.config.source, ensemble.source))))
    files = [name.replace("\\", "/").rpartition("/")[2] for name in (data.impacts if data else ())]
    by_unit: dict[str, list[str]] = {}
    for sector in scope.all_sectors:
        by_unit.setdefault(scope.result.plan.units.get(sector, ""), []).append(sector)
    sectors = format_list(
        (
            format_list(names, 12) + (f" ({unit})" if unit else "")
            for unit, names in by_unit.items()
        ),
        12,
    )
    labels = (
        f"{label}: {format_list(sorted(values.unique()))}"
        for label, values in ensemble.scenarios[list_labels(ensemble)].items()
    )
    schemes = (
        f"{scope.format_scheme(scheme.name)}, {len(scheme.fold_names)} folds"
        for scheme in plan.validation.schemes
    )
    noun = "target" if len(ensemble.targets) == 1 else "targets"
    facts = {
        f"{len(ensemble.scenarios):,} scenarios": "; ".join(labels),
        f"{len(ensemble.targets):,} {noun}": f"{sectors}; {_describe_locations(scope)}",
        f"{len(ensemble.years)} years": f"{ensemble.years[0]} to {ensemble.years[-1]}"
        if ensemble.has_time_axis
        else None,
        "Columns": format_column_roles(ensemble),
        "Weights": plan.weights_note,
        "Validation": "; ".join(schemes),
    }
    shown = {
        "best emulators": (scope.emulators, plan.jobs),
        "first sectors": (scope.sectors, scope.all_sectors),
    }
    omitted = [
        f"Most figures show the {len(shown_items)} {kind} of {len(all_items)}. "
        "The CSV tables have them all."
        for kind, (shown_items, all_items) in shown.items()
        if len(shown_items) < len(all_items)
    ]
    synthetic = bool(data and data.simulate) or "synthetic" in source.lower()
    source = source or format_list(files) or "not stated"
    notes = [*list_warnings(plan, plan.jobs), *ensemble.notes, *plan.notes, *omitted]
    return Summary(
        _describe_best_emulator(scope.result),
        source,
        synthetic,
        {term: text for term, text in facts.items() if text},
        plan.validation.leaks,
        notes,
    )


def _describe_locations(scope: Scope) -> str:
    return "; ".join(
        f"in {format_list(values.unique(), 5)}"
        if name == "region"
        else f"{values.nunique():,} values of {name}, from {values.min():g} to {values.max():g}"
        for name, values in scope.result.tables.targets.drop(columns="sector").items()
    )


def _describe_best_emulator(result: SweepResult) -> str:
    has_time_axis = result.plan.ensemble.has_time_axis
    best = result.ranking.iloc[0]
    if not math.isfinite(best["score"]):
        return "No emulator has a score: the targets are constant, or the models failed."
    is_clear = best["has_skill"] and result.ranking["tied"].sum() <= 1
    sentences = [
        f"The {'best emulator' if is_clear else 'emulator with the lowest score'} is "
        f"“{best['emulator']}”. On scenarios that it had not seen, its "
        f"typical error is {best['score']:.0%} of the simulations' own spread."
    ]
    if best["has_skill"] and math.isfinite(best["year_only"]):
        baseline = "Knowing only the year" if has_time_axis else "The training scenarios' mean"
        sentences.append(f"{baseline} gives {best['year_only']:.0%}.")
    sentences += [*describe_ties(result), *describe_lack_of_skill(result)]
    return " ".join(sentences)


def build_ranking_figure(scope: Scope) -> Figure:
    ranking, intervals = scope.result.ranking, format_score_intervals(scope.result)
    has_tie = ranking["tied"].sum() > 1
    rows = [
        [
            Cell("1 (tied)" if has_tie and row["tied"] else str(rank)),
            row["emulator"],
            row["form"] + (f" ({row['failed']} failed)" if row["failed"] else ""),
            format_rsr(row["score"]),
            Cell(intervals[rank - 1] + ("" if row["has_skill"] else " (no skill shown)")),
            format_rsr(row["year_only"]),
            *(format_number(row[f"rsr_{cv}"]) for cv in scope.schemes),
            format_number(row["parameters"], ",.0f"),
        ]
        for rank, row in enumerate(ranking.to_dict("records"), 1)
    ]
    schemes = map(scope.format_scheme, scope.schemes)
    headings = [
        "Rank",
        "Emulator",
        "Form",
        "Score",
        f"{CONFIDENCE:.0%} interval",
        scope.baseline_name,
        *schemes,
        "Parameters per target",
    ]
    targets = "targets" if scope.result.area_weights is None else scope.target_noun
    mean = "each year's mean" if scope.result.plan.ensemble.has_time_axis else "the mean"
    return Figure(
        "Which emulator is best?",
        "RSR is the root mean squared error over the standard deviation of the simulations: 0 is "
        f"perfect, and 1 is no better than their mean. Each figure is a median over {targets}, on "
        "scenarios held out from fitting. The score is that of the hardest scheme. "
        f"“{scope.baseline_name}” predicts {mean} over the training scenarios: a useful emulator "
        "beats it by more than smoothing would. Intervals and ties come from resampling the "
        "held-out groups.",
        {(): Table(headings, rows, key_count=2)},
    )


def build_failure_figure(result: SweepResult) -> Figure:
    failed = result.tables.failures
    rows = [
        [
            str(name),
            format_list(emulator_failures["cv"].fillna("the final fit").unique()),
            format_list(result.format_targets(emulator_failures)),
        ]
        for name, emulator_failures in failed.groupby("emulator", sort=False)
    ]
    return Figure(
        "Failed models",
        "These diverged. They are left out of the scores, and of the saved emulator.",
        {(): Table(["Emulator", "In", "Targets"], rows)} if rows else {},
    )


def build_configuration_figure(scope: Scope) -> Figure:
    rows = []
    for config in scope.result.plan.config.emulator_configs:
        if config.name in scope.emulators:
            memory = config.memory.model_dump(mode="json", exclude_defaults=True)
            settings = config.trainer.model_dump(mode="json", exclude_defaults=True) | memory
            changed = (f"{name} {value}" for name, value in settings.items())
            names = list(map(_format_input, config.inputs))
            if "*" in names:
                names = list(scope.result.plan.jobs[config.name].feature_spec.inputs.column_slices)
            inputs = format_list(names, 20)
            rows.append([config.name, ", ".join([config.form, *changed]), inputs])
    return Figure(
        "What is each emulator?",
        "Its form, with the settings that are not the default, and its inputs. A regional input is "
        "that of the target's own regions, unless others are named.",
        {(): Table(["Emulator", "Form", "Inputs"], rows)},
    )


def _format_input(entry: InputSettings) -> str:
    if entry.regions == "own":
        return entry.variable
    regions = "all regions" if entry.regions == "all" else format_list(entry.regions)
    return f"{entry.variable} ({regions})"


def build_cost_figure(scope: Scope) -> Figure:
    table = scope.result.tables.costs
    grouped = table[table["cv"] == scope.schemes[0]].groupby("emulator")[list(COST_COLUMNS)]
    summary = grouped.agg(["median", "min", "max"]).loc[scope.emulators]
    rows = [
        [
            str(name),
            *(
                _format_median_and_range(row[key] * factor, spec)
                for key, (_, factor, spec) in COST_COLUMNS.items()
            ),
        ]
        for name, row in summary.iterrows()
    ]
    return Figure(
        "What does each emulator cost?",
        "For one target: the median, with the minimum and maximum where they differ. Targets are "
        "fitted and run together, so a time is a target's share, on one worker.",
        {(): Table(["Emulator", *(heading for heading, *_ in COST_COLUMNS.values())], rows)},
        paper="Table 7",
    )


def _format_median_and_range(values: pd.Series, spec: str) -> Cell:
    median, minimum, maximum = (format_number(value, spec).text for value in values)
    return Cell(median if minimum == maximum else f"{median} ({minimum}, {maximum})")
