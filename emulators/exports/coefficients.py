"""The coefficients of a polynomial emulator, for unscaled inputs and outputs."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from emulators.data.errors import EmulithError, format_list
from emulators.forms.polynomial import Polynomial
from emulators.model.emulator_model import EmulatorModel
from emulators.model.input_map import InputMap, expand_fixed_inputs
from emulators.model.memory import Memory
from emulators.model.stack import ModelStack


class Factor(NamedTuple):
    """A `column` of the transformed inputs, or a `memory` of it."""

    column: int
    memory: Memory | None = None


# The product of at most two factors. The empty product is the intercept.
type Term = tuple[Factor, ...]


class Coefficients(NamedTuple):
    """A sparse matrix, whose `values` are at `target_indices` and `term_indices` into `terms`."""

    terms: list[Term]
    target_indices: np.ndarray
    term_indices: np.ndarray
    values: np.ndarray


def build_coefficient_table(emulator: EmulatorModel) -> pd.DataFrame:
    """List the terms of each target. Before clipping, its value is the sum of its terms.

    Args:
        emulator: A polynomial emulator.

    Returns:
        A table with the columns `sector`, `region`, `term` and `coefficient`. Target dimensions
        are columns too, as in predictions. Terms are named after the transformed inputs, as in
        `anomaly(temperature[CEU])`, `log_ratio(gdp[USA])^2` or `mean30(global_temperature)*year`.
        If a target has a transform, the columns `inverse_transform` and `scale` follow: its value
        is `scale` times the `exp` or `sinh` of that sum.

    Raises:
        EmulithError: If the emulator is not a polynomial, or a total or a blend is not one.
    """
    return tabulate_coefficients(emulator, compute_coefficients(emulator))


def compute_coefficients(emulator: EmulatorModel) -> Coefficients:
    """Sum the coefficients of all stacks. The entries are sorted by target."""
    indices_by_term: dict[Term, int] = {}
    tables = []
    for stack in emulator.stacks:
        factor_indices = _get_factor_indices(stack)
        term_indices = np.array(
            [
                [
                    indices_by_term.setdefault(term, len(indices_by_term))
                    for term in _list_terms(stack.input_map, columns, factor_indices)
                ]
                for columns in stack.input_map.columns.tolist()
            ]
        )
        arrays = np.broadcast_arrays(
            stack.targets[:, :, None],
            term_indices[:, None, :],
            _unscale_coefficients(stack, factor_indices).mT,
        )
        output_mask = stack.weight[:, 0] != 0
        columns = zip(("target", "term", "value"), arrays, strict=True)
        tables.append(pd.DataFrame({name: array[output_mask].ravel() for name, array in columns}))
    table = pd.concat(tables)
    table = pd.concat([table, _list_total_entries(emulator, table)])
    table = table.groupby(["target", "term"], sort=False, as_index=False).sum()
    target_ranks = _rank_targets(emulator)[table["target"].to_numpy()]
    table = table.iloc[np.argsort(target_ranks, kind="stable")]
    return Coefficients(list(indices_by_term), *(table[name].to_numpy() for name in table))


def tabulate_coefficients(emulator: EmulatorModel, coefficients: Coefficients) -> pd.DataFrame:
    """Return the table of `build_coefficient_table`, with one row for each of `coefficients`."""
    targets = pd.DataFrame(emulator.targets, columns=["sector", "region"])
    if coordinates := emulator.outputs.target_coordinates:
        targets = targets[["sector"]].assign(**coordinates)
    term_names = np.array([_format_term(emulator, term) for term in coefficients.terms], object)
    table = targets.iloc[coefficients.target_indices].reset_index(drop=True)
    table = table.assign(
        term=term_names[coefficients.term_indices], coefficient=coefficients.values
    )
    if not any(stack.transform for stack in emulator.stacks):
        return table
    inverses, scales = _list_inverse_transforms(emulator)
    indices = coefficients.target_indices
    return table.assign(inverse_transform=inverses[indices], scale=scales[indices])


def _list_inverse_transforms(emulator: EmulatorModel) -> tuple[np.ndarray, np.ndarray]:
    """Return each target's `inverse_transform` and `scale`."""
    target_count = len(emulator.targets)
    inverses, scales = np.full(target_count, "none", object), np.ones(target_count)
    model_counts = np.zeros(target_count, int)
    for stack in emulator.stacks:
        output_mask = stack.weight[:, 0] != 0
        indices = stack.targets[output_mask]
        model_counts[indices] += 1
        if stack.transform:
            inverses[indices] = "exp" if stack.transform == "log" else "sinh"
            scales[indices] = stack.weight[:, 0][output_mask]
    if len(indices := np.flatnonzero((model_counts > 1) & (inverses != "none"))):
        raise EmulithError(
            f"{_format_sectors(emulator, indices)}: a blend of transformed polynomials has no "
            "table of coefficients. Export it to C, Julia or Pyomo."
        )
    return inverses, scales


def _list_total_entries(emulator: EmulatorModel, entries: pd.DataFrame) -> pd.DataFrame:
    """Return a copy of the `entries` of each total's parts, with the total as their target."""
    if not (totals := emulator.outputs.totals):
        return entries[:0]
    nonlinear_mask = np.isfinite(emulator.outputs.bounds).any(axis=0)
    nonlinear_mask |= _list_inverse_transforms(emulator)[0] != "none"
    if len(indices := totals.indices[nonlinear_mask[totals.part_indices].any(axis=1)]):
        raise EmulithError(
            f"{_format_sectors(emulator, indices)}: a total of parts with `bounds` or a "
            "`transform` is not a polynomial. Export its parts with `sectors`, and add them up."
        )
    total_indices = totals.indices.repeat(totals.part_indices.shape[1])
    pairs = pd.DataFrame({"total": total_indices, "target": totals.part_indices.ravel()})
    return pairs.merge(entries).drop(columns="target").rename(columns={"total": "target"})


def _format_sectors(emulator: EmulatorModel, target_indices: np.ndarray) -> str:
    return format_list(dict.fromkeys(emulator.outputs.targets[i].sector for i in target_indices))


def _rank_targets(emulator: EmulatorModel) -> np.ndarray:
    """Return each target's rank by sector and region. Target dimensions retain their order."""
    targets = emulator.targets
    if emulator.outputs.target_coordinates:
        return np.arange(len(targets))
    return np.argsort(sorted(range(len(targets)), key=targets.__getitem__))


def _format_term(emulator: EmulatorModel, term: Term) -> str:
    names = [_format_factor(emulator, factor) for factor in term]
    if len(set(term)) < len(term):
        return f"{names[0]}^2"
    return "*".join(names) or "intercept"


def _format_factor(emulator: EmulatorModel, factor: Factor) -> str:
    column = emulator.inputs.columns[factor.column]
    transform = next(v.transform for v in emulator.inputs.variables if v.name == column.variable)
    name = str(column) if transform == "none" else f"{transform}({column})"
    return factor.memory.format_name(name, emulator.time_step) if factor.memory else name


def _get_factor_indices(stack: ModelStack) -> np.ndarray:
    """Return the indices of the two inputs of each second-order term, [2, term]."""
    if not isinstance(stack.form, Polynomial):
        form_name = type(stack.form).__name__.upper()
        raise EmulithError(
            f"Only polynomials have coefficients, and this emulator has the form {form_name}."
        )
    return stack.form.get_factor_indices(stack.input_map.input_count)


def _list_terms(input_map: InputMap, columns: list[int], factor_indices: np.ndarray) -> list[Term]:
    """Return the terms of the model that reads `columns`, in the order of its coefficients."""
    factors = [Factor(column) for column in columns]
    for memory in input_map.memory:
        factors += [Factor(column, memory) for column in columns[: input_map.memory_input_count]]
    products = [(factors[left], factors[right]) for left, right in factor_indices.T]
    return [(), *((factor,) for factor in factors), *products]


def _unscale_coefficients(stack: ModelStack, factor_indices: np.ndarray) -> np.ndarray:
    """Return the coefficients of `_list_terms`, [model, term, output]."""
    center, scale = stack.center.mT, stack.scale.mT
    input_count, (left, right) = center.shape[1], factor_indices

    # Undo the scaling, then expand each product (x - center) (y - center).
    weight = 1.0 if stack.transform else stack.weight
    fitted = stack.parameters["coefficients"] * (weight * stack.std)
    linear = fitted[:, :input_count] / scale
    quadratic = fitted[:, input_count:] / (scale[:, left] * scale[:, right])
    intercept = weight * (stack.mean + stack.std * stack.parameters["intercept"])
    intercept = intercept - center.mT @ linear + (center[:, left] * center[:, right]).mT @ quadratic
    for indices, other_indices in (left, right), (right, left):
        cross_terms = quadratic * center[:, other_indices]
        np.subtract.at(linear.swapaxes(0, 1), indices, cross_terms.swapaxes(0, 1))
    coefficients = np.concatenate([intercept, linear, quadratic], axis=1)
    if stack.zero_at:
        return coefficients - _substitute_reference(stack, coefficients, factor_indices)
    return coefficients


def _substitute_reference(
    stack: ModelStack, coefficients: np.ndarray, factor_indices: np.ndarray
) -> np.ndarray:
    """Return the unscaled `coefficients` of the polynomial on the reference path of `zero_at`."""
    input_map = stack.input_map
    fixed_mask, values = expand_fixed_inputs(stack.zero_at, input_map.columns.shape[1])
    has_transient = any(memory.kind in ("sum", "filter") for memory in input_map.memory)
    if has_transient and values[: input_map.memory_input_count].any():
        raise EmulithError(
            "With a nonzero `zero_at` and a cumulative or filtered input, the coefficients depend "
            "on the year, so they have no table. Export the emulator to C, Julia or Pyomo."
        )
    indices = input_map.source_indices
    # Each term is a product of two factors. Factor 0 is the constant 1, and i + 1 is input i.
    fixed_mask, values = np.r_[True, fixed_mask[indices]], np.r_[1.0, values[indices]]
    factors = np.hstack([[np.arange(len(values)), np.zeros(len(values), int)], factor_indices + 1])
    multipliers = np.where(fixed_mask, values, 1.0)[factors].prod(axis=0)
    remaining_terms = np.where(fixed_mask[factors], 0, factors).sum(axis=0)
    terms = np.where(fixed_mask[factors].any(axis=0), remaining_terms, np.arange(len(multipliers)))
    result = np.zeros_like(coefficients)
    np.add.at(result.swapaxes(0, 1), terms, (coefficients * multipliers[:, None]).swapaxes(0, 1))
    return result
