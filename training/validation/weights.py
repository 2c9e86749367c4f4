"""The weight of each run in fits, scores and intervals."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from emulators.data.ensemble import Ensemble
from emulators.data.errors import EmulithError
from training.forms.groups import group_by_columns
from training.validation.folds import resolve_label

# Initial-condition members are recognised by the label's name, or by values such as r1i1p1f1.
MEMBER_NAME = re.compile(
    r".*(member|reali[sz]ation|variant|replicate|initial|ripf).*|(ens|ensemble|run|seed|ic).?(id)?"
)
MEMBER_VALUE = re.compile(r"(r|run|mem|member|ens)[ _-]?\d+(i\d+p\d+(f\d+)?)?")
# Names of the label that identifies the climate model, in order of preference.
MODEL_NAMES = r"gcm|esm|source|climate", r"model"


def compute_run_weights(
    setting: Mapping[str, str] | None, ensemble: Ensemble
) -> tuple[np.ndarray, str | None]:
    """Compute the weight of each run.

    By default, climate models count equally if their numbers of initial-condition members differ,
    and otherwise runs count equally.

    Args:
        setting: The configuration's `weights`: None for the default, `{equal: label}`,
            `{column: name}`, or an empty mapping for equal runs.
        ensemble: The runs.

    Returns:
        The weights [scenario], with a mean of 1, and a sentence that describes them. The sentence
        is None if all weights are 1.

    Raises:
        EmulithError: If the label or column is unknown, or a weight is negative or not finite.
    """
    scenarios = ensemble.scenarios
    weights, description = np.ones(len(scenarios)), ""
    if setting and (name := setting.get("equal")):
        label = resolve_label(name, scenarios, "weights")
        weights = _equalize_label(ensemble, label)
        description = f"Each {label} counts equally in fits, scores and intervals."
    elif setting and (name := setting.get("column")):
        weights = _read_weight_column(ensemble, name)
        description = f"Runs are weighted by `{name}` in fits, scores and intervals."
    elif ensemble.run_weights is not None and setting is None:
        weights = _validate_weights(ensemble.run_weights, "the weight column")
        description = "Runs are weighted by the weight column in fits, scores and intervals."
    elif setting is None and (imbalance := _find_member_imbalance(ensemble)):
        label, member_label, counts = imbalance
        weights = _equalize_label(ensemble, label)
        description = (
            f"Each {label} counts equally in fits, scores and intervals, since they have from "
            f"{counts.min()} to {counts.max()} values of {member_label}. With `weights: {{}}`, "
            "each run counts equally."
        )
    if np.ptp(weights) == 0:
        return np.ones(len(scenarios)), None
    return weights / weights.mean(), description


def _equalize_label(ensemble: Ensemble, label: str) -> np.ndarray:
    """Weights with an equal sum for each value of `label`, over the runs that have values."""
    codes, _ = pd.factorize(ensemble.scenarios[label])
    present_mask = ~np.isnan(ensemble.values).all(axis=(0, 2))
    return 1 / np.maximum(np.bincount(codes, present_mask), 1)[codes]


def _read_weight_column(ensemble: Ensemble, name: str) -> np.ndarray:
    weights = ensemble.run_weights
    if weights is None:
        column = ensemble.scenarios[resolve_label(name, ensemble.scenarios, "weights")]
        weights = pd.to_numeric(column, errors="coerce").to_numpy(float)
    return _validate_weights(weights, f"`{name}`")


def _validate_weights(weights: np.ndarray, name: str) -> np.ndarray:
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise EmulithError(
            f"The weights in {name} must be finite, non-negative numbers that are not all zero."
        )
    return weights


def _find_member_imbalance(ensemble: Ensemble) -> tuple[str, str, pd.Series] | None:
    """The model label, the member label and each model's member count, if the counts differ."""
    scenarios = ensemble.scenarios
    member_labels = [label for label in scenarios if _is_member_label(scenarios[label])]
    other_labels = [label for label in scenarios if label not in member_labels]
    model_labels = [
        label
        for pattern in MODEL_NAMES
        for label in other_labels
        if re.search(pattern, label, re.IGNORECASE) and scenarios[label].nunique() > 1
    ]
    if not member_labels or not model_labels:
        return None
    # Members differ in nothing else. Runs with different parameters are not replicates.
    keys = [scenarios[label].to_numpy() for label in other_labels]
    keys += [
        values
        for column, values in ensemble.drivers.static.items()
        if column.variable not in member_labels
    ]
    codes = group_by_columns(keys, len(ensemble.scenarios))
    member_counts = pd.Series(np.bincount(codes)[codes])
    for label in model_labels:
        counts = member_counts.groupby(scenarios[label].to_numpy()).max()
        if counts.nunique() > 1:
            return label, member_labels[0], counts
    return None


def _is_member_label(values: pd.Series) -> bool:
    return bool(MEMBER_NAME.fullmatch(str(values.name).lower())) or all(
        MEMBER_VALUE.fullmatch(str(value).lower()) for value in values.unique()
    )
