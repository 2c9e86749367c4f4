"""Selecting a sweep's validation schemes, and checking them for leakage and for gaps."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from emulators.data.ensemble import Ensemble
from emulators.data.errors import EmulithError, format_list
from training.config.sweep import RandomFolds, SchemeSettings, SweepConfig
from training.forms.groups import splits_groups
from training.sweeps.declarations import match_names
from training.sweeps.input_selection import select_inputs
from training.validation.folds import (
    MIN_LABEL_VALUES,
    RANDOM,
    RANDOM_TOGETHER,
    Scheme,
    build_default_schemes,
    build_leave_out_scheme,
    build_random_scheme,
    group_by_labels,
    list_labels,
)
from training.validation.groups import Groups, detect_groups
from training.validation.outliers import describe_scenario, screen_ensemble

# The added scheme's name if the configuration already has a `random_together`.
RANDOM_GROUPED = "random_grouped"


@dataclass(frozen=True, eq=False)
class ValidationPlan:
    """How a sweep is validated.

    Attributes:
        ensemble: The data to fit, without fill values.
        group_ids: Equal for correlated runs, [scenario].
        schemes: The cross-validation schemes.
        trusted: The names of the schemes that put correlated runs in one fold.
        leaks: Messages about the other schemes.
        warnings: Messages about outliers, and about targets and runs that are not validated.
    """

    ensemble: Ensemble
    group_ids: np.ndarray
    schemes: tuple[Scheme, ...]
    trusted: tuple[str, ...]
    leaks: tuple[str, ...]
    warnings: tuple[str, ...]


def plan_validation(config: SweepConfig, ensemble: Ensemble) -> ValidationPlan:
    """Screen an ensemble, build its schemes, and add a leak-free scheme where one is needed.

    Args:
        config: Supplies `cv`, `groups`, `seed` and the emulators' inputs.
        ensemble: The training data.

    Returns:
        The schemes, with the screened ensemble and its groups.

    Raises:
        EmulithError: If no scenario can be held out, `cv` or `groups` is invalid, or a fill value
            cannot be excluded.
    """
    if len(ensemble.scenarios) < 2:
        raise EmulithError("Cross-validation needs at least 2 scenarios, but the data have 1.")
    ensemble, warnings = screen_ensemble(ensemble, _list_input_names(config, ensemble))
    groups = find_groups(config, ensemble)
    categorical_labels = [] if config.cv else _list_categorical_labels(config, ensemble)
    warnings += [
        f"No default scheme leaves out {label}, since every emulator has it as a categorical input "
        f"and refuses a new value. To measure the error for a new {label}, add it to `cv`."
        for label in categorical_labels
        if ensemble.scenarios[label].nunique() >= MIN_LABEL_VALUES
    ]
    schemes = _build_schemes(config, ensemble, groups.ids, categorical_labels)
    fold_counts = {scheme.name: len(scheme.fold_names) for scheme in schemes}
    leaking_names = [
        scheme.name for scheme in schemes if splits_groups(scheme.fold_indices, groups.ids)
    ]
    leaks = [_describe_leak(ensemble, groups, leaking_names)] if leaking_names else []
    if len(leaking_names) == len(schemes) or (
        RANDOM in leaking_names and RANDOM_TOGETHER not in fold_counts
    ):
        name = RANDOM_GROUPED if RANDOM_TOGETHER in fold_counts else RANDOM_TOGETHER
        fold_count = fold_counts.get(RANDOM, RandomFolds().folds)
        schemes.append(build_random_scheme(name, groups.ids, fold_count, config.seed))
        leaks.append(f"`{name}` was added, which keeps correlated runs in one fold.")
    if leaking_names:
        leaks.append("A leaking scheme sets a score or an interval only where it is the hardest.")
    trusted = tuple(scheme.name for scheme in schemes if scheme.name not in leaking_names)
    warnings += _describe_gaps(ensemble, schemes, trusted)
    return ValidationPlan(
        ensemble, groups.ids, tuple(schemes), trusted, tuple(leaks), tuple(warnings)
    )


def find_groups(config: SweepConfig, ensemble: Ensemble) -> Groups:
    """Group the correlated runs of an ensemble.

    Args:
        config: Supplies `groups`, and the emulators' inputs.
        ensemble: The training data.

    Returns:
        The groups that `config.groups` declares, or by default those detected in the data.

    Raises:
        EmulithError: If `config.groups` is invalid.
    """
    if config.groups is not None:
        return Groups(group_by_labels(config.groups, ensemble.scenarios, "groups"))
    # Variation from a driver is noise to an emulator that lacks the driver as an input.
    variables = {column.variable for column in ensemble.drivers.columns}
    for emulator_config in config.emulator_configs:
        if "*" not in (inputs := {entry.variable for entry in emulator_config.inputs}):
            variables &= inputs
    return detect_groups(ensemble, variables)


def _list_input_names(config: SweepConfig, ensemble: Ensemble) -> set[str]:
    """Return the names of the drivers that some emulator uses."""
    columns = *ensemble.drivers.columns, *ensemble.drivers.static
    names = list(dict.fromkeys(column.variable for column in columns))
    patterns = {entry.variable for emulator in config.emulator_configs for entry in emulator.inputs}
    return {name for pattern in patterns for name in match_names(pattern, names)}


def _list_categorical_labels(config: SweepConfig, ensemble: Ensemble) -> list[str]:
    """Return the columns of `ensemble.scenarios` that every emulator has as a categorical input."""
    labels = list(ensemble.scenarios)
    for emulator_config in config.emulator_configs:
        try:
            variables = select_inputs(emulator_config, ensemble, config).inputs.variables
        except EmulithError as error:
            raise EmulithError(f"emulators.{emulator_config.name}: {error}") from error
        names = {variable.name.lower() for variable in variables if variable.categories}
        if not (labels := [label for label in labels if label in names]):
            break
    return labels


def _build_schemes(
    config: SweepConfig, ensemble: Ensemble, group_ids: np.ndarray, omitted_labels: list[str]
) -> list[Scheme]:
    """Build the schemes of `config.cv`. The default is one for each label, or else random."""
    if not config.cv and (
        schemes := build_default_schemes(ensemble, group_ids, config.seed, omitted_labels)
    ):
        return schemes
    entries = config.cv or (SchemeSettings(),)
    schemes = [_build_scheme(entry, ensemble.scenarios, config.seed) for entry in entries]
    names = [scheme.name for scheme in schemes]
    if len(set(names)) < len(names):
        raise EmulithError(f"`cv` has a scheme twice: {format_list(names)}.")
    return schemes


def _build_scheme(entry: SchemeSettings, scenarios: pd.DataFrame, seed: int) -> Scheme:
    if entry.leave_out is not None:
        return build_leave_out_scheme(entry.leave_out, scenarios)
    group_ids = group_by_labels(entry.random.together, scenarios, "together")
    name = RANDOM_TOGETHER if entry.random.together else RANDOM
    return build_random_scheme(name, group_ids, entry.random.folds, seed)


def _describe_leak(ensemble: Ensemble, groups: Groups, leaking_names: list[str]) -> str:
    varies = ensemble.scenarios[list_labels(ensemble)].groupby(groups.ids).nunique().max() > 1
    scheme_names = format_list(f"`{name}`" for name in leaking_names)
    evidence = f"in {format_list(groups.sectors, 12)}" if groups.sectors else "as `groups` declares"
    return (
        f"Runs that differ in {' and '.join(varies.index[varies])} share their noise ({evidence}). "
        f"They are in different folds of {scheme_names}, where an "
        "emulator can score by memorising it."
    )


def _describe_gaps(
    ensemble: Ensemble, schemes: list[Scheme], trusted: tuple[str, ...]
) -> Iterator[str]:
    """Yield warnings on the targets that no scheme validates, and on runs without values."""
    present_mask = ~np.isnan(ensemble.values).all(axis=2)

    def format_targets(mask: np.ndarray) -> str:
        return format_list("/".join(ensemble.targets[index]) for index in np.flatnonzero(mask))

    # A target is scored only if its runs lie in two folds or more.
    is_scored = {
        scheme.name: (present_mask @ ~scheme.training_mask.T).sum(axis=1) > 1 for scheme in schemes
    }
    scored_mask = np.any(list(is_scored.values()), axis=0)
    trusted_mask = np.any([is_scored[name] for name in trusted], axis=0)
    if not scored_mask.all():
        yield (
            f"Never validated: {format_targets(~scored_mask)}. All their runs lie in one "
            "fold of each scheme, so they have no score and no intervals. Add a scheme to `cv` "
            "that divides their runs."
        )
    if (leaking_mask := scored_mask & ~trusted_mask).any():
        yield f"Validated only by leaking schemes: {format_targets(leaking_mask)}."
    if len(empty_runs := np.flatnonzero(~present_mask.any(axis=0)).tolist()):
        runs = format_list((describe_scenario(ensemble, scenario) for scenario in empty_runs), 4)
        yield f"These runs have no values, and are left out: {runs}."
