"""Reading the caller's entries: numbers, Pyomo expressions and the names of categories."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import identify_variables
from pyomo.core.expr.numvalue import NumericValue

from emulators.exports.pyomo_runtime.plan import ColumnPlan, Plan

Entry: TypeAlias = float | NumericValue
# By input name: an entry, or a container of entries such as a dict, a DataFrame or an indexed Var.
BlockInputs = Mapping[str, Any]


class BlockError(ValueError):
    """The arguments of a block are invalid."""


def is_number(entry: object) -> bool:
    return isinstance(entry, float | int | np.number)


def is_data(entry: Entry) -> bool:
    """Return whether `entry` consists only of numbers, parameters and fixed variables."""
    return is_number(entry) or not list(identify_variables(entry, include_fixed=False))


def evaluate_entry(entry: Entry) -> float:
    """Return the current value of `entry`, or NaN if a variable or parameter in it has none."""
    value = pyo.value(entry, exception=False)
    return float(value) if is_number(value) else np.nan


def map_entries(function: Callable[..., Entry], *arrays: np.ndarray) -> np.ndarray:
    """Apply `function` elementwise. The result has the dtype float if it has only numbers."""
    result = np.frompyfunc(function, len(arrays), 1)(*arrays)
    return result.astype(float) if all(map(is_number, result.flat)) else result


def evaluate_entries(entries: np.ndarray, data_only: bool = False) -> np.ndarray:
    """Evaluate each entry. With `data_only`, one that depends on a free variable is NaN."""
    return map_entries(
        lambda entry: np.nan if data_only and not is_data(entry) else evaluate_entry(entry), entries
    )


def read_columns(plan: Plan, inputs: BlockInputs, parameter_name: str, year: int) -> np.ndarray:
    """Return the entries [1, column] of `inputs` in `year`."""
    entries = np.empty((1, len(plan["columns"])), object)
    for index, column in enumerate(plan["columns"]):
        if column["variable"] == "year":
            entries[0, index] = float(year)
        elif column["category"] is not None:
            category = _read_category(plan, inputs, parameter_name, column["variable"])
            entries[0, index] = float(category == column["category"])
        else:
            entry_year = None if column["is_static"] else year
            entries[0, index] = read_entry(inputs, parameter_name, column, entry_year)
    return entries


def read_entry(
    inputs: BlockInputs, parameter_name: str, column: ColumnPlan, year: int | None
) -> Entry:
    """Return `inputs[variable][region][year]` or `inputs[variable][region, year]`.

    A region or year that is None is omitted from the index.
    """
    label = column["label"]
    index = tuple(part for part in (column["region"], year) if part is not None)
    try:
        entry = inputs[column["variable"]]
        if len(index) == 2 and (hasattr(entry, "index_set") or index in entry):
            entry = entry[index]
        else:
            for part in index:
                entry = entry[part]
    except (LookupError, TypeError) as error:
        description = label if year is None else f"{label} in {year}"
        raise BlockError(f"`{parameter_name}` lacks {description}.") from error
    if not is_number(entry):
        if not hasattr(entry, "is_expression_type") or entry.is_indexed():
            hint = " It is static, so it is not indexed by year." if column["is_static"] else ""
            raise BlockError(
                f"{label} must be a number or a Pyomo expression, not {entry!r:.80}.{hint}"
            )
        return entry
    if not math.isfinite(entry) or (column["is_log_ratio"] and entry <= 0):
        raise BlockError(f"{label} must be finite, and positive under a log ratio, not {entry}.")
    return float(entry)


def list_history_years(plan: Plan, history: BlockInputs) -> list[int]:
    """Return the years of the first series in `history`."""
    static_names = {column["variable"] for column in plan["columns"] if column["is_static"]}
    for name, series in history.items():
        if name not in static_names and hasattr(series, "items"):
            return _list_series_years(series)
    return []


def _list_series_years(series: Mapping[Any, Any]) -> list[int]:
    indices, entries = zip(*series.items(), strict=True)
    if hasattr(entries[0], "items"):
        return _list_series_years(entries[0])
    return sorted({index[-1] if isinstance(index, tuple) else index for index in indices})


def _read_category(plan: Plan, inputs: BlockInputs, parameter_name: str, variable: str) -> str:
    if variable not in inputs:
        raise BlockError(f"`{parameter_name}` lacks {variable}.")
    category = inputs[variable]
    categories = [
        column["category"] for column in plan["columns"] if column["variable"] == variable
    ]
    if not (isinstance(category, str) or is_number(category)) or str(category) not in categories:
        raise BlockError(
            f"Unknown category {category!r:.80} of {variable}; expected one of {categories}."
        )
    return str(category)
