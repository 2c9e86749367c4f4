"""Cross-validation schemes. Each holds out entire scenarios, and no other split exists."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from emulators.data.ensemble import Ensemble
from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.data.labels import normalize_label, parse_numeric_labels
from training.forms.groups import count_groups, group_by_columns, merge_groups

RANDOM = "random"
RANDOM_TOGETHER = "random_together"
MAX_DEFAULT_FOLDS = 10
# A label needs this many values to be left out by default.
MIN_LABEL_VALUES = 3


@dataclass(frozen=True, eq=False)
class Scheme:
    """An assignment of scenarios to folds.

    Attributes:
        name: The scheme's name, which is the `cv` column of the result tables.
        fold_indices: The fold in which each scenario is held out, [scenario].
        fold_names: The name of each fold, which is the `group` column of the result tables.
        group_ids: The groups that the folds consist of, such as climate models, numbered from zero,
            [scenario]. They are the independent units of the scheme's errors.
    """

    name: str
    fold_indices: np.ndarray
    fold_names: tuple[str, ...]
    group_ids: np.ndarray

    @property
    def training_mask(self) -> np.ndarray:
        """Whether each fold trains on each scenario, [fold, scenario]."""
        return np.arange(len(self.fold_names))[:, None] != self.fold_indices


def list_labels(ensemble: Ensemble) -> list[str]:
    """Return the columns of `ensemble.scenarios` that are not run attributes or weights."""
    roles = ensemble.column_roles
    return [
        name for name in ensemble.scenarios if roles.get(name) not in ("run attribute", "weight")
    ]


def build_default_schemes(
    ensemble: Ensemble, group_ids: np.ndarray, seed: int, omitted_labels: Iterable[str] = ()
) -> list[Scheme]:
    """Build one scheme for each label or text attribute with at least `MIN_LABEL_VALUES` values.

    Numeric run attributes are parameters, and get no scheme. Nor does a column that divides the
    runs exactly as an earlier one does.

    Args:
        ensemble: The runs.
        group_ids: Equal for correlated runs, [scenario].
        seed: Seeds the pooling of a label with more than `MAX_DEFAULT_FOLDS` values.
        omitted_labels: Columns that get no scheme.

    Returns:
        The schemes, labels first. The list is empty if no column has enough values.
    """
    scenarios, labels = ensemble.scenarios, list_labels(ensemble)
    attributes = [
        name
        for name in scenarios
        if name not in labels and parse_numeric_labels(scenarios[name].to_numpy(str)) is None
    ]
    schemes = []
    partitions = {pd.factorize(scenarios[name])[0].tobytes() for name in omitted_labels}
    for name in (*labels, *attributes):
        # Codes in order of appearance are equal exactly if two partitions are.
        codes, values = pd.factorize(scenarios[name])
        if len(values) >= MIN_LABEL_VALUES and codes.tobytes() not in partitions:
            scheme = _build_default_scheme(scenarios[name], group_ids, seed)
            if (folds := pd.factorize(scheme.fold_indices)[0].tobytes()) not in partitions:
                schemes.append(scheme)
            partitions |= {codes.tobytes(), folds}
    return schemes


def build_leave_out_scheme(name: str, scenarios: pd.DataFrame) -> Scheme:
    """Build a scheme with one fold for each value of a label.

    Args:
        name: The label's name, in any spelling that normalizes to it.
        scenarios: One row for each scenario, and one column for each label.

    Returns:
        The scheme, named after the label.

    Raises:
        EmulithError: If the label is unknown or has only one value.
    """
    label = resolve_label(name, scenarios, "cv")
    fold_indices, values = pd.factorize(scenarios[label], sort=True)
    if len(values) < 2:
        raise EmulithError(
            f"`cv` leaves out {label}, which has only the value {values[0]!r}; expected at least 2."
        )
    return Scheme(label, fold_indices, tuple(map(str, values)), fold_indices)


def build_random_scheme(name: str, group_ids: np.ndarray, fold_count: int, seed: int) -> Scheme:
    """Assign groups of scenarios to folds at random, in near-equal numbers.

    Args:
        name: The scheme's name.
        group_ids: Equal for scenarios that must be in one fold, [scenario].
        fold_count: The number of folds. It is reduced to the number of groups if that is smaller.
        seed: The random seed.

    Returns:
        The scheme.
    """
    unique_ids, codes = np.unique(group_ids, return_inverse=True)
    fold_count = min(fold_count, len(unique_ids))
    group_folds = np.random.default_rng(seed).permutation(len(unique_ids)) % fold_count
    fold_names = tuple(f"fold {fold + 1}" for fold in range(fold_count))
    return Scheme(name, group_folds[codes], fold_names, codes)


def group_by_labels(names: Iterable[str], scenarios: pd.DataFrame, key: str) -> np.ndarray:
    """Group the scenarios that agree in some labels.

    Args:
        names: The labels. If there are none, each scenario is a group.
        scenarios: One row for each scenario, and one column for each label.
        key: The configuration key that errors cite.

    Returns:
        Group ids, [scenario].

    Raises:
        EmulithError: If a label is unknown, or all scenarios are in one group.
    """
    labels = [resolve_label(name, scenarios, key) for name in names]
    if not labels:
        return np.arange(len(scenarios))
    group_ids = group_by_columns([scenarios[label].to_numpy() for label in labels], len(scenarios))
    if count_groups(group_ids) < 2:
        raise EmulithError(f"`{key}` leaves all scenarios in one group, so none can be held out.")
    return group_ids


def _build_default_scheme(values: pd.Series, group_ids: np.ndarray, seed: int) -> Scheme:
    """Build one fold for each of a label's `values`, or pooled folds if there are too many."""
    label = str(values.name)
    codes, unique_values = pd.factorize(values, sort=True)
    if len(unique_values) <= MAX_DEFAULT_FOLDS:
        return Scheme(label, codes, tuple(map(str, unique_values)), codes)
    merged_ids = merge_groups(codes, group_ids)
    pooled_ids = merged_ids if count_groups(merged_ids) >= MIN_LABEL_VALUES else codes
    scheme = build_random_scheme(label, pooled_ids, MAX_DEFAULT_FOLDS, seed)
    folds = values.groupby(scheme.fold_indices)
    return replace(scheme, fold_names=tuple(format_list(sorted(f.unique()), 2) for _, f in folds))


def resolve_label(name: str, scenarios: pd.DataFrame, key: str) -> str:
    """Return the label that `name` normalizes to, or raise EmulithError citing `key`."""
    for label in scenarios:
        if normalize_label(label) == normalize_label(name):
            return label
    valid_names = [*scenarios, RANDOM] if key == "cv" else list(scenarios)
    raise make_unknown_name_error(f"scenario label in `{key}`", name, valid_names)
