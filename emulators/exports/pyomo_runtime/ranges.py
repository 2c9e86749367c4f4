"""The training range in a block: the bounds to impose, and the violations to report."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyomo.environ as pyo

from emulators.exports.pyomo_runtime.entries import BlockError, Entry, evaluate_entry, is_data
from emulators.exports.pyomo_runtime.plan import ColumnPlan, Plan

WithinRange = bool | str | Iterable[str] | None

# An interior-point solver stops short of an active bound. This is a fraction of the range's width.
ACTIVE_BOUND_RTOL = 1e-3


class RangeFinding(NamedTuple):
    """In `year`, the `side` ("lower" or "upper") `bound` of `name` is "active" or "exceeded".

    `year` is None in a block without years. `side`, `value` and `bound` are None if the violation
    lies in the `history` argument of `to_pyomo`.
    """

    name: str
    year: int | None
    status: str
    side: str | None = None
    value: float | None = None
    bound: float | None = None


# By the index of a check: the last year that its latest violation affects, and that violation.
RangeFlags = Mapping[int, tuple[float, RangeFinding]]


def select_bounded_inputs(plan: Plan, within_range: WithinRange) -> set[str]:
    if within_range is None:
        # Bounding GDP or population would make an optimiser halt growth to stay in range.
        return {column["variable"] for column in plan["columns"] if not column["is_log_ratio"]}
    if isinstance(within_range, bool):
        return set(plan["input_names"]) if within_range else set()
    names = {within_range} if isinstance(within_range, str) else set(within_range)
    if unknown_names := names.difference(plan["input_names"]):
        raise BlockError(
            f"`within_range` has {sorted(unknown_names, key=str)}; "
            f"expected names among the inputs {plan['input_names']}."
        )
    return names


def update_bounds(bounded_features: Iterable[tuple[pyo.Var, Entry, Sequence[float]]]) -> None:
    """Bound each feature that depends on a free variable, and leave data unbounded."""
    for variable, expression, bounds in bounded_features:
        variable.bounds = (None, None) if is_data(expression) else tuple(bounds)


def check_extrapolation(plan: Plan, features: np.ndarray, year: int) -> None:
    """Raise BlockError if data among `features` [1, column] exceed their refusal bounds."""
    for column, feature in zip(plan["columns"], features[0], strict=True):
        lower, upper = column["refusal_bounds"]
        value = evaluate_entry(feature)
        if (value < lower or value > upper) and is_data(feature):
            year_phrase = "" if column["is_static"] else f" in {year}"
            raise BlockError(
                f"{column['label']} is far outside the training range{year_phrase}. "
                "Check the units and the base period, or pass `extrapolate=True`."
            )


def find_excess(name: str, value: float, bounds: Sequence[float]) -> list[RangeFinding]:
    """Return the finding if `value` is outside `bounds`. NaN, an unknown value, is not."""
    lower, upper = bounds
    if value < lower:
        return [RangeFinding(name, None, "exceeded", "lower", value, lower)]
    return [RangeFinding(name, None, "exceeded", "upper", value, upper)] if value > upper else []


def update_flags(plan: Plan, flags: RangeFlags, values: np.ndarray, year: int) -> RangeFlags:
    """Return `flags` after the time step `year`, whose checked `values` are [check]."""
    next_flags = {index: flag for index, flag in flags.items() if flag[0] >= year}
    for index, (check, value) in enumerate(zip(plan["checks"], values.tolist(), strict=True)):
        is_enabled = not check["lookback_years"] or year >= plan["history_start_year"]
        findings = find_excess(check["label"], value, check["accepted_bounds"])
        if is_enabled and findings:
            next_flags[index] = year + check["lookback_years"], findings[0]
    return next_flags


def get_feature_variable(block: pyo.Block, column: ColumnPlan, year: int) -> pyo.Var:
    label = column["label"]
    return block.static_feature[label] if column["is_static"] else block.feature[label, year]


def find_active_bounds(
    plan: Plan, block: pyo.Block, year: int, values: np.ndarray
) -> list[RangeFinding]:
    """Return the bounds of the feature variables in `year` on which `values` [column] lie."""
    findings = []
    for column, value in zip(plan["columns"], values.tolist(), strict=True):
        lower, upper = column["training_bounds"]
        bounds = get_feature_variable(block, column, year).bounds
        for side, bound in zip(("lower", "upper"), bounds, strict=True):
            if bound is not None and abs(value - bound) <= ACTIVE_BOUND_RTOL * (upper - lower):
                findings.append(RangeFinding(column["label"], None, "active", side, value, bound))
    return findings


def warn_of_findings(
    findings: Iterable[RangeFinding], category: type[Warning], stacklevel: int
) -> None:
    years_by_description: dict[str, list[int]] = {}
    for name, year, status, side, _, _ in findings:
        bound = f"the {side} bound" if side else "a bound"
        years = years_by_description.setdefault(f"{bound} of {name} is {status}", [])
        if year is not None:
            years.append(year)
    descriptions = [text + _format_years(years) for text, years in years_by_description.items()]
    if descriptions:
        message = f"Training range: {'; '.join(descriptions)}."
        warnings.warn(message, category, stacklevel=stacklevel)


def _format_years(years: Sequence[int]) -> str:
    if len(years) > 1:
        return f" in {len(years)} years from {min(years)} to {max(years)}"
    return f" in {years[0]}" if years else ""
