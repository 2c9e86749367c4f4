"""Exporting a polynomial as one flat table, from which a spreadsheet or GAMS can evaluate it."""

import numpy as np
import pandas as pd

from emulators.exports.coefficients import (
    Coefficients,
    Factor,
    compute_coefficients,
    tabulate_coefficients,
)
from emulators.exports.selection import TargetSelection
from emulators.model.emulator_model import EmulatorModel
from emulators.model.range_checks import RangeCheck, RangeChecks


def build_table(selection: TargetSelection) -> pd.DataFrame:
    """Return a row for each term of each selected target. docs/exports.md lists the columns."""
    model = selection.emulator
    terms, *entries = compute_coefficients(model)
    selected_mask = np.isin(entries[0], selection.selected_indices)
    coefficients = Coefficients(terms, *(array[selected_mask] for array in entries))

    parts = [tabulate_coefficients(model, coefficients)]
    sectors = pd.DataFrame(
        [(sector.unit, sector.sign, *sector.bounds) for sector in selection.sectors.values()],
        index=list(selection.sectors),
        columns=["unit", "sign", "lower_bound", "upper_bound"],
    )
    parts.append(sectors.loc[parts[0]["sector"]].reset_index(drop=True))
    if model.has_time_axis:
        first_years, last_years = model.range_checks.year_bounds[:, coefficients.target_indices]
        trained_years = pd.DataFrame({"trained_from": first_years, "trained_to": last_years})
        parts.append(trained_years.where(np.isfinite(trained_years)))
    for factor_index, prefix in zip(range(max(map(len, terms))), ("x_", "y_"), strict=False):
        parts.append(_tabulate_factors(selection, coefficients, factor_index).add_prefix(prefix))

    table = pd.concat(parts, axis="columns")
    if model.has_time_axis:
        table = table.assign(first_year=model.first_year, time_step=model.time_step)
    year_columns = [name for name in table if name.endswith(("_from", "_to"))]
    return table.assign(source=model.card.get("source")).astype(
        dict.fromkeys(year_columns, "Int64")
    )


def _tabulate_factors(
    selection: TargetSelection, coefficients: Coefficients, factor_index: int
) -> pd.DataFrame:
    """Describe one factor of each coefficient's term. The row is empty if the term lacks it."""
    model = selection.emulator
    factors = {
        term_index: term[factor_index]
        for term_index, term in enumerate(coefficients.terms)
        if factor_index < len(term)
    }
    descriptions = [_describe_factor(model, factor) for factor in factors.values()]
    table = pd.DataFrame(descriptions, index=list(factors)).reindex(coefficients.term_indices)
    if not any(variable.categories for variable in model.inputs.variables):
        table = table.drop(columns="category")

    bounds = np.full((2, len(table)), np.nan)
    for term_index, row_indices in table.groupby(level=0).indices.items():
        if term_index in factors:
            target_indices = coefficients.target_indices[row_indices]
            bounds[:, row_indices] = _compute_factor_bounds(
                model.range_checks, factors[term_index], target_indices
            )
    return table.assign(least=bounds[0], most=bounds[1]).reset_index(drop=True)


def _describe_factor(model: EmulatorModel, factor: Factor) -> dict[str, str | float | None]:
    column, memory = model.inputs.columns[factor.column], factor.memory
    variable = next(v for v in model.inputs.variables if v.name == column.variable)
    base_from, base_to = variable.relative_to or (None, None)
    return {
        "variable": column.variable,
        "region": None if variable.categories else column.region,
        "category": column.region if variable.categories else None,
        "unit": variable.unit,
        "transform": variable.transform,
        "base_from": base_from,
        "base_to": base_to,
        # The bounds depend on the target, so the caller fills these two columns.
        "least": None,
        "most": None,
        "memory": memory.kind if memory else None,
        "memory_years": memory.steps * model.time_step if memory and memory.steps else None,
    }


def _compute_factor_bounds(
    checks: RangeChecks, factor: Factor, target_indices: np.ndarray
) -> np.ndarray:
    """Return the training range [2, target] of `factor`: the intersection of its checks."""
    check_indices = [i for i, check in enumerate(checks.checks) if check == RangeCheck(*factor)]
    target_mask = checks.target_mask[np.ix_(check_indices, target_indices)]
    lower, upper = checks.bounds[:, check_indices, None]
    return np.stack(
        [
            np.where(target_mask, lower, -np.inf).max(axis=0),
            np.where(target_mask, upper, np.inf).min(axis=0),
        ]
    )
