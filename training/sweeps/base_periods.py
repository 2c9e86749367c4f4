"""Base periods of the training drivers, under the rule that prediction applies."""

import re
import warnings

import numpy as np

from emulators.data.ensemble import Drivers
from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.model.baseline import compute_period_mean, covers_period, describe_coverage
from emulators.model.inputs import Inputs, Variable
from emulators.model.timeline import group_by_years

# A declared baseline agrees with the drivers' own mean within this fraction of their range.
BASELINE_RTOL = 1e-3
# No temperature anomaly starts this far from zero, in K, degC or degF. Our assumption.
MAX_INITIAL_ANOMALY = 5.0
TEMPERATURE_NAME = re.compile(
    r"temp(erature)?($|[\W_])|^(tas|gmst|gsat|gmt)($|[\W_])", re.IGNORECASE
)

# The means by scenario, or by [scenario][region].
type BaselineMeans = list[float] | list[list[float]]


def resolve_baseline(
    variable: Variable, baseline: float | dict[str, float] | None, drivers: Drivers
) -> BaselineMeans | None:
    """Determine the mean of a variable over its base period.

    As in prediction, a run's mean is computed from all of its years if they cover the period, and
    is otherwise `baseline`.

    Args:
        variable: The variable, with its base period.
        baseline: The configured mean, or means by region, in the drivers' unit.
        drivers: The training drivers.

    Returns:
        The mean of each run, or None if there is no base period.

    Raises:
        EmulithError: If neither source gives the mean, or they disagree.
    """
    name, period = variable.name, variable.relative_to
    if period is None:
        return None
    series = drivers.full_series.get(name, drivers)
    means = None if baseline is None else _expand_baseline(variable, baseline, drivers)
    values = Inputs((variable,)).extract_values(series)
    groups = list(group_by_years(~np.isnan(values).any(axis=2).T))
    measured, is_covered = np.empty(values.shape[1:]), True
    for year_mask, runs in groups:
        years = series.years[year_mask]
        if len(years) and covers_period(years, period):
            measured[runs] = compute_period_mean(years, values[year_mask][:, runs], period)
        elif means is not None:
            measured[runs], is_covered = means, False
        elif len(years):
            run = _describe_run(drivers, runs[0]) if len(groups) > 1 else ""
            raise _make_coverage_error(variable, f"{run}{describe_coverage(years, period)}")
        else:
            # A run without this driver is never fitted. 1 is valid for every transform.
            measured[runs] = 1
    tolerance = BASELINE_RTOL * (np.nanmax(values, axis=(0, 1)) - np.nanmin(values, axis=(0, 1)))
    if means is not None and is_covered and (abs(measured - means) > tolerance).any():
        raise EmulithError(
            f"`variables.{name}.baseline` is {baseline}, but the drivers cover the base period, "
            f"and their means over it are {measured.min():.4g} to {measured.max():.4g}. "
            "Remove `baseline`: each run is re-based on its own mean."
        )
    return (measured if variable.regions else measured[:, 0]).tolist()


def _describe_run(drivers: Drivers, scenario: int) -> str:
    labels = drivers.scenarios.iloc[scenario]
    return f"for {', '.join(f'{name}={value}' for name, value in labels.items())} "


def _make_coverage_error(variable: Variable, coverage: str) -> EmulithError:
    hint = " (`baseline: 0` if they are anomalies from it already)"
    return EmulithError(
        f"{variable.name} is declared {variable.transform_description}, but {coverage}. Supply "
        "drivers that cover it in every run, change `relative_to`, or give the drivers' mean over "
        f"it as `variables.{variable.name}.baseline`"
        f"{hint if variable.transform == 'anomaly' else ''}."
    )


def warn_absolute_temperatures(inputs: Inputs, drivers: Drivers) -> None:
    """Warn about temperatures with no base period whose runs start from different levels."""
    if len(drivers.years) < 2:
        return
    names = []
    for variable in inputs.variables:
        if variable.is_static or variable.relative_to or not TEMPERATURE_NAME.search(variable.name):
            continue
        columns = set(variable.columns)
        indices = [i for i, column in enumerate(drivers.columns) if column in columns]
        values = drivers.values[..., indices]
        # Runs that start in different years differ by their warming, not only by their bias.
        stated_mask = ~np.isnan(values).any(axis=2)
        year_index = stated_mask.sum(axis=0).argmax()
        initial = values[stated_mask[:, year_index], year_index]
        if np.median(abs(initial)) > MAX_INITIAL_ANOMALY and np.ptp(initial, axis=0).any():
            names.append(variable.name)
    if names:
        first, last = drivers.years[0], min(drivers.years[0] + 19, drivers.years[-1])
        warnings.warn(
            f"The runs start from different absolute values of {format_list(names)}. If the "
            "impacts respond to warming, declare a base period, so that each climate model's bias "
            f"is removed: `variables: {{{names[0]}: {{relative_to: [{first}, {last}]}}}}`.",
            stacklevel=2,
        )


def _expand_baseline(
    variable: Variable, baseline: float | dict[str, float], drivers: Drivers
) -> float | list[float]:
    if not isinstance(baseline, dict):
        return [baseline] * len(variable.regions) if variable.regions else baseline
    key = f"`variables.{variable.name}.baseline`"
    if not variable.regions:
        raise EmulithError(f"{key} must be one number, since {variable.name} has no regions.")
    regions = [region for name, region in drivers.columns if name == variable.name]
    if unknown_regions := [region for region in baseline if region not in regions]:
        raise make_unknown_name_error(f"region in {key}", unknown_regions[0], regions)
    if missing := [region for region in variable.regions if region not in baseline]:
        raise EmulithError(f"{key} lacks the regions {format_list(missing)}.")
    return [baseline[region] for region in variable.regions]
