"""Text summaries of a sweep's plan and result, for the terminal."""

import math
from collections.abc import Iterator

from emulators.data.ensemble import Ensemble
from emulators.data.errors import format_list
from training.sweeps.plan import SweepPlan
from training.sweeps.plan_warnings import list_warnings
from training.sweeps.results import SweepResult
from training.validation.bootstrap import CONFIDENCE
from training.validation.folds import list_labels


def describe_plan(plan: SweepPlan) -> str:
    """Return lines on the data, emulators, schemes, leakage and warnings of `plan`."""
    ensemble = plan.ensemble
    labels = (f"{ensemble.scenarios[label].nunique()} {label}" for label in list_labels(ensemble))
    schemes = (f"{s.name} ({len(s.fold_names)} folds)" for s in plan.validation.schemes)
    source = plan.config.source or ensemble.source
    return "\n".join(
        [
            *([f"Source: {source}"] if source else []),
            f"Data: {len(ensemble.targets)} targets, {len(ensemble.scenarios)} scenarios "
            f"({format_list(labels, 12)}), {format_years(ensemble)}",
            *([f"Columns: {format_column_roles(ensemble)}"] if ensemble.column_roles else []),
            *([f"Weights: {plan.weights_note}"] if plan.weights_note else []),
            *(f"Note: {note}" for note in (*ensemble.notes, *plan.notes)),
            f"Emulators: {format_list(plan.jobs)}",
            f"Validation: {format_list(schemes)}",
            *(f"Leakage: {leak}" for leak in plan.validation.leaks),
            *(f"Warning: {warning}" for warning in list_warnings(plan, plan.jobs)),
        ]
    )


def format_years(ensemble: Ensemble) -> str:
    """Return the first and last year of `ensemble`, or "no time axis"."""
    return f"{ensemble.years[0]}-{ensemble.years[-1]}" if ensemble.has_time_axis else "no time axis"


def format_column_roles(ensemble: Ensemble) -> str:
    """Return the columns of `ensemble` by role, as in `gcm, rcp (label); co2 (driver)`."""
    names_by_role: dict[str, list[str]] = {}
    for name, role in ensemble.column_roles.items():
        names_by_role.setdefault(role, []).append(name)
    return "; ".join(f"{format_list(names, 40)} ({role})" for role, names in names_by_role.items())


def format_score_intervals(result: SweepResult) -> list[str]:
    """Return the interval of each score in `result.ranking`, as in `0.213-0.258`."""
    ends = zip(result.ranking["score_lower"], result.ranking["score_upper"], strict=True)
    return ["-" if math.isnan(lower) else f"{lower:.3f}-{upper:.3f}" for lower, upper in ends]


def describe_ties(result: SweepResult) -> Iterator[str]:
    """Yield a sentence on the emulators that are tied for the first rank, if there are any."""
    if len(names := result.ranking.loc[result.ranking["tied"], "emulator"]) > 1:
        yield (
            f"Tied for first: {format_list(names, 12)}. Their scores differ by less than the "
            "variation between held-out groups can explain."
        )


def describe_lack_of_skill(result: SweepResult) -> Iterator[str]:
    """Yield sentences on the emulators, and the first one's sectors, that have no skill."""
    ranking = result.ranking.dropna(subset="score")
    baseline = "the training scenarios' mean"
    if result.plan.ensemble.has_time_axis:
        baseline += " or their trend in time"
    if len(names := ranking.loc[~ranking["has_skill"], "emulator"]):
        verb = "does" if len(names) == 1 else "do"
        yield f"No skill shown: {format_list(names, 12)} {verb} not clearly beat {baseline}."
    if len(ranking) and ranking["has_skill"].iloc[0]:
        best = ranking["emulator"].iloc[0]
        if sectors := result.find_unskilled_sectors(best):
            yield f"In {format_list(sectors, 12)}, {best} is not clearly better than {baseline}."


def describe_result(result: SweepResult) -> str:
    """Return the ranking of `result` as a table, with its worst and its failed targets."""
    ranking, failures = result.ranking, result.tables.failures
    table = ranking.loc[:, : "failed" if len(failures) else "parameters"].copy()
    table.insert(3, f"{CONFIDENCE:.0%} interval", format_score_intervals(result))
    table = table.rename(columns=lambda name: name.removeprefix("rsr_"))
    formats = {"parameters": "{:,.0f}".format}
    targets = "targets" if result.area_weights is None else "grid cells, weighted by area"
    baseline = "from the year alone" if result.plan.ensemble.has_time_axis else "the training mean"
    lines = [
        f"Median RSR over {targets} (0 is perfect; `score` is the hardest scheme's; `year_only` "
        f"predicts {baseline}):",
        table.to_string(index=False, float_format="{:.3f}".format, formatters=formats, na_rep="-"),
    ]
    best = ranking["emulator"].iloc[0]
    lines += [*describe_ties(result), *describe_lack_of_skill(result)]
    if len(result.plan.ensemble.targets) > 1 and len(worst := result.find_worst_targets(best)):
        rows = zip(result.format_targets(worst), worst["rsr"], worst["cv"], strict=True)
        entries = (f"{target} {rsr:.3f} ({cv})" for target, rsr, cv in rows)
        lines.append(f"Worst targets of {best}: {format_list(entries)}")
    for name, emulator_failures in failures.groupby("emulator"):
        targets = format_list(result.format_targets(emulator_failures))
        lines.append(f"Failed: {name} diverged for {targets}, which it does not save.")
    return "\n".join(lines)
