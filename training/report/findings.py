"""The headline's sentences on where the first-ranked emulator is weak, and on leakage."""

import math
from collections.abc import Iterator

import pandas as pd

from emulators.data.errors import format_list
from emulators.model.error_model import COVERAGE
from training.report.scope import Scope

WORST_COUNT = 3
# A sector's intervals fail if they hold less than this fraction of its values.
MIN_COVERAGE = COVERAGE - 0.1
# Another emulator is named as better on a group if its RSR is at most this fraction of the first's.
MAX_RSR_RATIO = 0.9


def generate_findings(scope: Scope) -> Iterator[str]:
    """Yield sentences on the first emulator's weakest scheme, groups, targets and intervals."""
    if math.isfinite(scope.result.ranking["score"].iloc[0]):
        yield from _describe_weakest_scheme(scope)
        yield from _describe_weakest_groups(scope)
        yield from _describe_worst_targets(scope)
        yield from _describe_failing_intervals(scope)


def _describe_weakest_scheme(scope: Scope) -> Iterator[str]:
    if len(scope.schemes) > 1:
        scores = scope.result.ranking.set_index("emulator")[f"rsr_{scope.schemes[0]}"]
        yield (
            f"Its weakest scheme is “{scope.format_scheme(scope.schemes[0])}”, with an error of "
            f"{scores[scope.emulators[0]]:.0%}{_describe_rank(scores, scope.emulators[0])}."
        )


def _describe_weakest_groups(scope: Scope) -> Iterator[str]:
    """Describe the group with its highest RSR, and the one where it trails another by most."""
    result, name = scope.result, scope.emulators[0]
    table = result.tables.group_metrics
    table = table[table["cv"].isin(result.plan.ensemble.scenarios.columns)].dropna(subset="rsr")
    if name not in set(table["emulator"]):
        return
    scores = (
        result.compute_medians(table, ["cv", "group", "emulator"]).unstack().dropna(subset=name)
    )
    hardest_index = int(scores[name].argmax())
    ratios = (scores.min(axis=1) / scores[name]).fillna(1)
    openings = {hardest_index: "Its weakest held-out group is"}
    if ratios.min() <= MAX_RSR_RATIO:
        openings.setdefault(int(ratios.argmin()), "It is furthest behind another emulator on")
    for index, opening in openings.items():
        (cv, group), row = scores.index[index], scores.iloc[index]
        rank = _describe_rank(row, name)
        yield f"{opening} {group} ({cv}), with an error of {row[name]:.0%}{rank}."


def _describe_rank(scores: pd.Series, name: str) -> str:
    scores = scores.dropna()
    if (rank := 1 + (scores < scores[name]).sum()) == 1:
        return ""
    position = "is the worst" if rank == len(scores) else f"ranks {rank}"
    return (
        f". There it {position} of {len(scores)} emulators, and “{scores.idxmin()}” has "
        f"{scores.min():.0%}"
    )


def _describe_worst_targets(scope: Scope) -> Iterator[str]:
    result, targets = scope.result, scope.result.tables.targets
    if len(targets) == 1:
        return
    has_regions = "region" in targets and targets["region"].nunique() > 1
    if has_regions and len(scope.all_sectors) > 1:
        medians = result.compute_medians(targets.assign(rsr=scope.worst_rsr), ["region"]).dropna()
        worst_regions = medians.nlargest(min(WORST_COUNT, len(medians) - 1))
        if entries := [f"{region} ({rsr:.0%})" for region, rsr in worst_regions.items()]:
            yield f"Its worst regions, by the median over sectors: {format_list(entries)}."
    worst = result.find_worst_targets(scope.emulators[0], min(WORST_COUNT, len(targets) - 1))
    rows = zip(result.format_targets(worst), worst["rsr"], strict=True)
    yield f"Its worst targets: {format_list(f'{target} ({rsr:.0%})' for target, rsr in rows)}."


def _describe_failing_intervals(scope: Scope) -> Iterator[str]:
    coverage = scope.sector_coverage.xs(scope.emulators[0], level="emulator").dropna().sort_values()
    lowest = coverage[~coverage.index.get_level_values("sector").duplicated()]
    failing = lowest[lowest < MIN_COVERAGE]
    entries = [
        f"{sector} ({fraction:.0%}, {scope.format_scheme(cv)})"
        for (cv, sector), fraction in zip(failing.index, failing, strict=True)
    ]
    if entries:
        yield (
            f"Its {COVERAGE:.0%} intervals hold too few of the simulated values in "
            f"{format_list(entries)}."
        )
    elif len(lowest):
        yield (
            f"Its {COVERAGE:.0%} intervals hold at least {math.floor(100 * lowest.min())}% of the "
            "simulated values in every sector and scheme."
        )


def format_leakage_advice(scope: Scope) -> str:
    """Return which schemes' scores not to use, and which to use instead."""
    validation = scope.result.plan.validation
    leaking = [f"“{s.name}”" for s in validation.schemes if s.name not in validation.trusted]
    trusted = (f"“{scope.format_scheme(cv)}”" for cv in validation.trusted)
    return (
        f"Do not use the scores of {format_list(leaking)}, which are marked “(leaks)”: they can "
        f"look better than the emulator is. Use the Score column, or {format_list(trusted)}."
    )
