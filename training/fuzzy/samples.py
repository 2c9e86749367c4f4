"""The training samples of the two systems, and their standardisation."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from emulators.data.errors import EmulithError
from physics.fuzzy.model import compute_log_concentration
from training.forms.anfis.samples import SampleStack

BLOCK_YEARS = 5
CHECKING_BLOCK_INTERVAL = 4
CONSTANT_RTOL = 1e-9


def build_samples(history: pd.DataFrame) -> pd.DataFrame:
    """Build the inputs and outputs of both systems.

    Args:
        history: A table from `read_history`.

    Returns:
        `history` without its first and last year, with the inputs `growth` and
        `log_concentration`, the outputs `next growth` and `warming`, the index of each five-year
        `block`, and `checking`, which is true in every fourth block. The latest three blocks are
        for training.
    """
    growth = history["concentration"].diff()
    derived_columns = {
        "growth": growth,
        "log_concentration": compute_log_concentration(history["concentration"]),
        "next growth": growth.shift(-1),
        "warming": history["temperature"].diff().shift(-1),
    }
    samples = history.assign(**derived_columns).iloc[1:-1]
    block = (samples.index[-1] - samples.index) // BLOCK_YEARS
    checking_mask = block % CHECKING_BLOCK_INTERVAL == CHECKING_BLOCK_INTERVAL - 1
    return samples.assign(block=block, checking=checking_mask)


@dataclass(frozen=True, eq=False)
class Split:
    """Row indices of the samples. The checking rows select the epoch."""

    training_indices: np.ndarray
    checking_indices: np.ndarray

    @property
    def all_indices(self) -> np.ndarray:
        """The training indices, then the checking indices."""
        return np.concatenate([self.training_indices, self.checking_indices])


def split_samples(samples: pd.DataFrame, seed: int, bootstrap: bool) -> Split:
    """Split `samples` by block. With `bootstrap`, resample each subset's blocks from `seed`."""
    rng = np.random.default_rng(seed)
    indices = []
    for _, subset in samples.groupby("checking"):
        blocks = subset["block"].unique()
        selected_blocks = rng.choice(blocks, len(blocks)) if bootstrap else blocks
        indices.append(np.nonzero(selected_blocks[:, None] == samples["block"].to_numpy())[1])
    return Split(*indices)


@dataclass(frozen=True, eq=False)
class Scaler:
    """The `mean` and `scale` [column, 1] of a system's inputs and, in the last row, its output."""

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> Scaler:
        """Measure each column of `table`. Raises EmulithError if one is constant."""
        values = table.to_numpy().T
        mean, std = values.mean(axis=1, keepdims=True), values.std(axis=1, keepdims=True)
        if (constant_indices := np.flatnonzero(std <= CONSTANT_RTOL * np.abs(mean))).size:
            name = table.columns[constant_indices[0]]
            raise EmulithError(f"`history` has constant {name}, so it cannot be fitted.")
        return cls(mean, std)

    def scale_table(self, table: pd.DataFrame) -> SampleStack:
        """Return the standardised rows of `table`, whose last column is the output."""
        values = (table.to_numpy().T - self.mean) / self.scale
        return SampleStack(values[None, :-1], values[-1:])

    def scale_inputs(self, inputs: np.ndarray) -> np.ndarray:
        """Standardise `inputs` [row, input]."""
        return (inputs - self.mean[:-1].T) / self.scale[:-1].T

    def unscale_parameters(self, parameters: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Convert the `parameters` of a system fitted to standardised rows to physical units."""
        input_mean, input_scale = self.mean[:-1], self.scale[:-1]
        coefficients = parameters["coefficients"] * self.scale[-1] / input_scale
        intercepts = self.mean[-1] + self.scale[-1] * parameters["intercepts"]
        return {
            "centers": input_mean + input_scale * parameters["centers"],
            "widths": input_scale * parameters["widths"],
            "coefficients": coefficients,
            "intercepts": intercepts - input_mean.T @ coefficients,
        }
