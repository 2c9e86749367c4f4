"""Base periods. An input's mean over one is passed as `baseline`, or computed from the drivers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.model.inputs import Inputs, Variable, read_variable_values
from emulators.model.timeline import MAX_GAP_YEARS, find_largest_gap, interpolate
from emulators.ops.numpy_backend import NUMPY

# By variable, as `step` takes its inputs; or one value, for the one global variable with a period.
Baseline = Mapping[str, Any] | float | np.ndarray | None


def covers_period(years: np.ndarray, period: tuple[int, int]) -> bool:
    return find_largest_gap(years, *period) <= MAX_GAP_YEARS


def describe_coverage(years: np.ndarray, period: tuple[int, int]) -> str:
    """Return a clause that says why drivers in `years` do not cover `period`."""
    span = f"the drivers run from {years[0]} to {years[-1]}"
    if years[0] > period[1] or years[-1] < period[0]:
        return f"{span}, outside the base period"
    if years[0] > period[0] or years[-1] < period[1]:
        return f"{span}, which covers only part of the base period"
    gap = find_largest_gap(years, *period)
    return f"the drivers skip {gap:g} years in the base period (the limit is {MAX_GAP_YEARS})"


def list_period_years(period: tuple[int, int]) -> np.ndarray:
    return np.arange(period[0], period[1] + 1)


def compute_period_mean(
    years: np.ndarray, values: np.ndarray, period: tuple[int, int]
) -> np.ndarray:
    """Return the mean of `values` [year, ...] over every year of `period`, which they cover."""
    return interpolate(years, values, list_period_years(period)).mean(axis=0)


def compute_offset(
    inputs: Inputs, baseline: Baseline, series: tuple[np.ndarray, np.ndarray] | None = None
) -> np.ndarray:
    """Return the offset [scenario, column] of `Inputs.transform`, or one row for all scenarios.

    A variable's mean comes from `baseline`, or else from `series`, which is the years and their
    values [year, scenario, column].
    """
    stated_means, means, missing = normalize_baseline(inputs, baseline), {}, []
    for variable in inputs.variables:
        name, period = variable.name, variable.relative_to
        if name in stated_means:
            means[name] = np.atleast_2d(read_variable_values(variable, stated_means))
        elif period and series and covers_period(series[0], period):
            means[name] = compute_period_mean(
                series[0], series[1][..., inputs.column_slices[name]], period
            )
        elif period:
            missing.append(variable)
    if missing:
        raise make_missing_baseline_error(missing, series[0] if series else None)
    mean_counts = {len(mean) for mean in means.values()} - {1}
    scenario_count = series[1].shape[1] if series else max(mean_counts, default=1)
    if invalid_counts := mean_counts - {scenario_count}:
        raise EmulithError(
            f"`baseline=` must have one value, or one for each of {scenario_count} scenario(s), "
            f"but has {format_list(invalid_counts)}."
        )
    offset = np.zeros((max(mean_counts, default=1), len(inputs.columns)))
    for name, mean in means.items():
        offset[:, inputs.column_slices[name]] = mean
    return inputs.apply_logarithms(NUMPY, inputs.validate_values(offset, "The baseline of "))


def normalize_baseline(inputs: Inputs, baseline: Baseline) -> dict[str, Any]:
    """Return `baseline` as a mapping whose keys are variables with a base period."""
    rebased_variables = {v.name: v for v in inputs.variables if v.relative_to}
    if baseline is None or (isinstance(baseline, Mapping) and not baseline):
        return {}
    if not rebased_variables:
        raise EmulithError(
            "This emulator declares no base period, so `baseline=` does not apply. "
            "Pass the drivers on the same baseline as in training."
        )
    if not isinstance(baseline, Mapping):
        candidates = [
            name for name, variable in rebased_variables.items() if not variable.regions
        ] or list(rebased_variables)
        if len(candidates) > 1:
            raise EmulithError(
                f"`baseline=` must be a mapping by variable: {format_list(rebased_variables)}."
            )
        return {candidates[0]: baseline}
    if unknown_names := [name for name in baseline if name not in rebased_variables]:
        raise make_unknown_name_error(
            "variable with a base period", unknown_names[0], rebased_variables
        )
    return dict(baseline)


def make_missing_baseline_error(
    variables: list[Variable], years: np.ndarray | None
) -> EmulithError:
    descriptions = format_list(f"{v.name} {v.transform_description}" for v in variables)
    message = f"This emulator takes {descriptions}. "
    if years is not None and (period := variables[0].relative_to):
        message += f"For {variables[0].name}, {describe_coverage(years, period)}. "
    message += (
        "Pass drivers (or `history=`) that cover the base period, or your series' mean over it "
        "as `baseline=` (`--baseline`)."
    )
    if any(variable.transform == "anomaly" for variable in variables):
        message += " For an anomaly that already has that base period, the mean is 0."
    return EmulithError(message)
