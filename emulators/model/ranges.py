"""The range of the inputs in training, beyond which nothing has been validated."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from emulators.data.ensemble import Target
from emulators.data.errors import EmulithError, format_list
from emulators.model.inputs import YEAR, Inputs
from emulators.model.memory import Memory
from emulators.model.stack import ModelStack

# An input that is more than this many training ranges outside is refused, since its unit or base
# period is probably wrong.
MAX_EXTRAPOLATION_RANGES = 10
# Relative tolerance of a bound, for drivers that were stored in single precision.
RANGE_RTOL = 1e-6


class RangeWarning(UserWarning):
    """Some inputs lie outside the training range."""


class FeatureKind(NamedTuple):
    """The transformed inputs, or a `memory` of them.

    With `history`, the range includes the driver years before the first impact year, which a
    recurrent form also reads.
    """

    memory: Memory | None = None
    history: bool = False


class TargetRange(NamedTuple):
    """The narrower range of a `column`, or its `memory`, in the runs and years of `targets`."""

    targets: tuple[Target, ...]
    column: int
    memory: Memory | None
    lower: float
    upper: float


@dataclass(frozen=True, eq=False)
class TrainingRange:
    """The minimum and maximum of each column in the impact years, after its transform.

    `years` is the first and last impact year, and `target_years` has those of any target with a
    shorter span. `feature_bounds` has the range [2, column] of memory features and of histories.
    `target_ranges` are further bounds for targets that lack some runs or years.
    """

    inputs: Inputs
    lower: np.ndarray
    upper: np.ndarray
    years: tuple[int, int] | None = None
    target_years: Mapping[Target, tuple[int, int]] = field(default_factory=dict)
    feature_bounds: Mapping[FeatureKind, np.ndarray] = field(default_factory=dict)
    target_ranges: tuple[TargetRange, ...] = ()

    @cached_property
    def accepted_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return add_tolerance(self.lower, self.upper)

    @cached_property
    def refusal_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The limits beyond which an input is refused. The year and constant inputs have none."""
        span = self.upper - self.lower
        has_limit = span > 2 * (self.lower - self.accepted_bounds[0])
        has_limit &= [column.variable != YEAR for column in self.inputs.columns]
        margin = np.where(has_limit, MAX_EXTRAPOLATION_RANGES * span, np.inf)
        return self.lower - margin, self.upper + margin

    def select_columns(self, inputs: Inputs, columns: np.ndarray) -> TrainingRange:
        """Return the range of `inputs`, which are the `columns` of this range's inputs."""
        indices = {column: index for index, column in enumerate(columns.tolist())}
        return replace(
            self,
            inputs=inputs,
            lower=self.lower[columns],
            upper=self.upper[columns],
            feature_bounds={kind: pair[:, columns] for kind, pair in self.feature_bounds.items()},
            target_ranges=tuple(
                entry._replace(column=indices[entry.column])
                for entry in self.target_ranges
                if entry.column in indices
            ),
        )

    def check_extrapolation(self, features: np.ndarray) -> None:
        """Raise EmulithError if `features` [..., column] exceed `refusal_bounds`."""
        axes = tuple(range(features.ndim - 1))
        minimum, maximum = features.min(axis=axes), features.max(axis=axes)
        lower, upper = self.refusal_bounds
        if not (exceeded_mask := (minimum < lower) | (maximum > upper)).any():
            return
        descriptions = [
            (
                self.inputs.columns[i].variable,
                f"{self.format_column(i)} spans {minimum[i]:.4g} to {maximum[i]:.4g} "
                f"(trained on {self.lower[i]:.4g} to {self.upper[i]:.4g})",
            )
            for i in np.flatnonzero(exceeded_mask).tolist()
        ]
        raise EmulithError(
            f"More than {MAX_EXTRAPOLATION_RANGES} training ranges outside: "
            f"{format_violations(descriptions)}. "
            "Check the units and the base period, or enable extrapolation "
            "(`extrapolate=True`, `--extrapolate`)."
        )

    def format_column(self, index: int) -> str:
        """Return the name of column `index`, with its transform."""
        column = self.inputs.columns[index]
        variable = next(v for v in self.inputs.variables if v.name == column.variable)
        return f"{column} {variable.transform_description}".strip()


def list_feature_kinds(stack: ModelStack) -> list[FeatureKind]:
    """Return the kinds of feature that `stack` reads, besides the current inputs."""
    kinds = [FeatureKind(memory) for memory in stack.input_map.memory]
    if stack.form.lookback_steps:
        kinds += [FeatureKind(memory, history=True) for memory in (None, *stack.input_map.memory)]
    return kinds


def add_tolerance(lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Widen the bounds by `RANGE_RTOL`."""
    tolerance = RANGE_RTOL * np.maximum(np.abs(lower), np.abs(upper)) + 1e-12
    return lower - tolerance, upper + tolerance


def format_violations(descriptions: Iterable[tuple[str, str]]) -> str:
    """Join (variable, description) pairs in a short list that names every variable."""
    first_by_variable: dict[str, str] = {}
    remainder = []
    for variable, description in descriptions:
        if first_by_variable.setdefault(variable, description) != description:
            remainder.append(description)
    return format_list([*first_by_variable.values(), *remainder], max(3, len(first_by_variable)))
