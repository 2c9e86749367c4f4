"""The errors between an emulator and reality: its own, and the simulator's structural error."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from emulators.data.errors import EmulithError, make_unknown_name_error
from emulators.model.emulator_model import EmulatorModel

type StructuralErrors = float | str | Sequence[float | str]
_TERM_PATTERN = re.compile(r"(?:(.+)=)?([\d.eE+-]+) *(%?)(?::([\d.]+))?")


class Correlation(Protocol):
    """The dependence of an error across targets and years."""

    def compute_matrix(self, target_indices: np.ndarray, years: np.ndarray, /) -> np.ndarray:
        """Return the correlations [point, point]."""


class Persistence(NamedTuple):
    """An error that is independent between targets, and autoregressive but for a white part.

    Attributes:
        time_scale: The lag in years at which the persistent part's autocorrelation is 1/e.
        white_fraction: The fraction of the variance that is independent from year to year.
    """

    time_scale: float
    white_fraction: float = 0.0

    def compute_matrix(self, target_indices: np.ndarray, years: np.ndarray) -> np.ndarray:
        """Return the correlations [point, point] of points with `target_indices` and `years`."""
        lags = np.abs(years[:, None] - years)
        matrix = self.white_fraction * (lags == 0)
        matrix += (1 - self.white_fraction) * np.exp(-lags / max(self.time_scale, 1e-9))
        return matrix * (target_indices[:, None] == target_indices)

    def draw_scores(
        self, years: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator
    ) -> np.ndarray:
        """Return standard normal series, [*shape, year]."""
        matrix = self.compute_matrix(np.zeros(len(years)), years) + 1e-10 * np.eye(len(years))
        return rng.standard_normal((*shape, len(years))) @ np.linalg.cholesky(matrix).T


# The equally probable persistences of an error for which none is stated. Our assumption.
PERSISTENCE_PRIOR = (
    *map(Persistence, (0, 1, 3, 10, 30, 100)),
    Persistence(50, 0.2),
    Persistence(50, 0.6),
)
# That of an emulator whose file records none. Our assumption.
DEFAULT_EMULATOR_PERSISTENCE = Persistence(50, 0.05)


@dataclass(frozen=True, eq=False)
class StructuralError:
    """One stated difference between the simulator and reality.

    Attributes:
        stds: Its standard deviation for each of the emulator's targets.
        is_relative: Whether `stds` are fractions of the emulated value.
        persistence: None if it is to be inferred from the residuals.
    """

    stds: np.ndarray
    is_relative: bool
    persistence: Persistence | None

    def compute_stds(self, target_indices: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the standard deviations of `values`, with which `target_indices` broadcast."""
        magnitudes = np.abs(values) if self.is_relative else np.ones(values.shape)
        return self.stds[target_indices] * magnitudes


def parse_structural_errors(
    model: EmulatorModel, terms: StructuralErrors, observed_indices: np.ndarray
) -> list[StructuralError]:
    """Parse numbers, or texts of the form `[SECTOR=]STD[%][:YEARS]`.

    An absolute term without a sector applies to the observed sectors, which must share a unit.
    """
    sectors = np.array([target.sector for target in model.outputs.targets])
    errors = []
    for term in np.ravel(np.array(terms, object)):
        match = _TERM_PATTERN.fullmatch(str(term).strip())
        sector, size, percent, years = match.groups() if match else (None, "nan", "", None)
        try:
            std, persistence = float(size), Persistence(float(years)) if years else None
        except ValueError:
            std = math.nan
        if not 0 <= std < math.inf:
            raise EmulithError(
                f"A structural error must be [SECTOR=]STD[%][:YEARS] with STD >= 0, such as 0.1 "
                f"or 10%:50, but is {term!r}."
            )
        if sector and sector not in sectors:
            raise make_unknown_name_error(
                "sector of a structural error", sector, np.unique(sectors)
            )
        selected_sectors = [sector] if sector else sectors if percent else sectors[observed_indices]
        if not percent and len({model.outputs.sectors[s].unit for s in selected_sectors}) > 1:
            raise EmulithError(
                f"The observed sectors have different units, so the structural error {term} needs "
                f"a sector, as in {selected_sectors[0]}={term}."
            )
        stds = np.isin(sectors, selected_sectors) * (std / 100 if percent else std)
        if std:
            errors.append(StructuralError(stds, bool(percent), persistence))
    return errors


def get_emulator_correlation(model: EmulatorModel) -> Correlation:
    """Return the correlation of the emulator's out-of-fold errors."""
    intervals = model.outputs.intervals
    return (intervals and intervals.correlation) or DEFAULT_EMULATOR_PERSISTENCE


def compute_emulator_stds(
    model: EmulatorModel,
    target_indices: np.ndarray,
    years: np.ndarray,
    values: np.ndarray,
    variances: np.ndarray | None = None,
) -> np.ndarray:
    """Return the root mean square of the emulator's error at `values` [target, point, year].

    Raises:
        EmulithError: If a target was never cross-validated.
    """
    from scipy.special import ndtri

    intervals = model.outputs.intervals
    if intervals is None or np.isnan(intervals.growth[target_indices]).any():
        raise EmulithError(
            "This emulator has no cross-validated error for the observed or projected targets. "
            "Select others with `sectors` and `regions`, or refit it with `cv`."
        )
    intervals = intervals.select_targets(target_indices)
    errors = intervals.standardize_scores(ndtri(np.arange(0.5, 500)[None] / 500))
    stds = (
        intervals.compute_scales(values, variances) * np.sqrt(np.mean(errors**2, 1))[:, None, None]
    )
    if intervals.correlation:
        stds *= intervals.correlation.interpolate_amplitudes(years)[:, None]
    return stds
