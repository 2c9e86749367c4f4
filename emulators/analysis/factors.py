"""Factors: the independent sources of variation. Each maps probabilities to some input columns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from emulators.analysis.distributions import MIN_PROBABILITY, Distribution
from emulators.data.labels import clean_text
from emulators.model.inputs import Variable


@dataclass(frozen=True, eq=False)
class ValueFactor:
    """One number or category for each run.

    Attributes:
        name: The input, with its region if it has one.
        variable: The emulator's variable.
        columns: The indices of the input columns that it sets.
        distribution: That of the value, in the emulator's unit after `unit_factor`.
        unit_factor: The factor from the distribution's unit to the emulator's.
        ramp_start: If not None, the input rises linearly from this level in the first time step to
            the value in the last. Otherwise it is constant.
    """

    name: str
    variable: Variable
    columns: np.ndarray
    distribution: Distribution
    unit_factor: float = 1.0
    ramp_start: float | None = None

    @property
    def is_constant(self) -> bool:
        return self.distribution.is_constant

    def compute_values(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the number or the category's name for each of `probabilities`."""
        values = self.distribution.compute_quantiles(probabilities)
        if self.variable.categories:
            return np.array(list(map(clean_text, values.tolist())), object)
        return values * self.unit_factor

    def compute_features(self, probabilities: np.ndarray, step_count: int) -> np.ndarray:
        """Return the transformed inputs, which broadcast to [time step, run, own column]."""
        return self.encode_values(self.compute_values(probabilities), step_count)

    def encode_values(self, values: np.ndarray, step_count: int) -> np.ndarray:
        """Map the result of `compute_values` to that of `compute_features`."""
        if self.variable.categories:
            return self.variable.encode_categories(values)[None]
        if self.ramp_start is None:
            return values[None, :, None]
        return np.linspace(self.ramp_start, values, step_count)[..., None]


@dataclass(frozen=True, eq=False)
class PathFactor:
    """A choice among equally probable paths of inputs that vary together.

    Attributes:
        name: The inputs' names, joined by `+`.
        columns: The indices of the input columns that it sets.
        paths: The transformed inputs, [time step, path, own column].
        labels: The labels of each path's scenario.
    """

    name: str
    columns: np.ndarray
    paths: np.ndarray
    labels: pd.DataFrame

    @property
    def is_constant(self) -> bool:
        return len(self.labels) == 1

    def compute_values(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the index of a path for each of `probabilities`."""
        return (np.minimum(probabilities, 1 - MIN_PROBABILITY) * len(self.labels)).astype(int)

    def compute_features(self, probabilities: np.ndarray, step_count: int) -> np.ndarray:
        """Return the transformed inputs, [time step, run, own column]."""
        return self.paths[:, self.compute_values(probabilities)]


type Factor = ValueFactor | PathFactor
