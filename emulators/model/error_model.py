"""The distribution of an emulator's errors, which gives its intervals and samples.

An error is the simulated value minus the emulated one. It is the product of a scale, which depends
on the emulated value, and a standardised error. See docs/uncertainty.md.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from statistics import NormalDist
from typing import Self

import numpy as np

from emulators.data.errors import EmulithError
from emulators.model.error_correlation import ErrorCorrelation

# The default fraction of simulated values that lie within a prediction interval.
COVERAGE = 0.9
# The intervals whose ends are stored. Others are interpolated on the normal score.
STORED_LEVELS = np.array([0.2, 0.5, 0.8, COVERAGE, 0.95, 0.99, 0.999])
_UPPER_SCORES = np.array([NormalDist().inv_cdf((1 + level) / 2) for level in STORED_LEVELS])
NORMAL_SCORES = np.r_[-_UPPER_SCORES[::-1], 0, _UPPER_SCORES]
_CORRELATION_PREFIX = "correlation/"


def compute_normal_score(level: float) -> float:
    """Return the half-width of a standard normal variable's central interval of `level`.

    Raises:
        EmulithError: If `level` is not a number between 0 and 1.
    """
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise EmulithError(f"`level` must be between 0 and 1, such as 0.9, but got {level!r}.")
    return -NormalDist().inv_cdf((1 - float(level)) / 2)


@dataclass(frozen=True, eq=False)
class Intervals:
    """The error distribution of each target. Arrays are [target], and NaN if it was not validated.

    With d = |value - anchor|, the squared scale is floor^2 + (growth d)^2 + root_growth^2 d +
    variance_scale^2 (relative variance / reference_variance). Version 1 files have only the first
    three attributes, for which the scale is the half-width of the 90% interval.

    Attributes:
        anchor: The value at which the signal is zero.
        floor: The scale without a signal.
        growth: The scale for each unit of signal.
        root_growth: The scale for each unit of the signal's square root.
        variance_scale: The scale that a Gaussian process adds at `reference_variance`.
        reference_variance: The mean relative variance of the held-out runs.
        quantiles: The standardised errors at `NORMAL_SCORES`, [target, score]. None is normal.
        correlation: The dependence of the errors across targets and years.
    """

    anchor: np.ndarray
    floor: np.ndarray
    growth: np.ndarray
    root_growth: np.ndarray | None = None
    variance_scale: np.ndarray | None = None
    reference_variance: np.ndarray | None = None
    quantiles: np.ndarray | None = None
    correlation: ErrorCorrelation | None = None

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Build the intervals from the result of `to_arrays`."""
        prefix = _CORRELATION_PREFIX
        parts = {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
        return cls(
            **{name: array for name, array in arrays.items() if not name.startswith(prefix)},
            correlation=ErrorCorrelation(**parts) if parts else None,
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return all arrays, by their name in a `.emu` file."""
        parts = vars(self.correlation) if self.correlation else {}
        return self._get_target_arrays() | {_CORRELATION_PREFIX + k: v for k, v in parts.items()}

    def _get_target_arrays(self) -> dict[str, np.ndarray]:
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def select_targets(self, selection: np.ndarray | slice) -> Self:
        """Return the intervals of the targets that a mask, indices or a slice select."""
        return type(self)(
            **{name: array[selection] for name, array in self._get_target_arrays().items()},
            correlation=self.correlation and self.correlation.select_targets(selection),
        )

    def convert_unit(self, factors: np.ndarray) -> Self:
        """Return the intervals of values that are multiplied by positive `factors` [target]."""
        return replace(
            self,
            anchor=self.anchor * factors,
            floor=self.floor * factors,
            root_growth=None if self.root_growth is None else self.root_growth * np.sqrt(factors),
            variance_scale=None if self.variance_scale is None else self.variance_scale * factors,
        )

    def compute_scales(self, values: np.ndarray, variances: np.ndarray | None = None) -> np.ndarray:
        """Compute the scale of each value's error.

        Args:
            values: Emulated values, [target, scenario, year].
            variances: Their `RelativeVariance`. None or NaN stands for `reference_variance`.

        Returns:
            The scales, with the shape and precision of `values`.
        """

        def expand_axes(array: np.ndarray) -> np.ndarray:
            return array.astype(values.dtype, copy=False)[:, None, None]

        signals = values - expand_axes(self.anchor)
        np.abs(signals, out=signals)
        squares = signals * expand_axes(self.growth**2)
        if self.root_growth is not None:
            squares += expand_axes(self.root_growth**2)
        squares *= signals
        constant = self.floor**2
        if self.variance_scale is not None and self.reference_variance is not None:
            if variances is None:
                constant = constant + self.variance_scale**2
            else:
                ratios = np.nan_to_num(variances / expand_axes(self.reference_variance), nan=1)
                squares += expand_axes(self.variance_scale**2) * ratios
        squares += expand_axes(constant)
        return np.sqrt(squares, out=squares)

    def standardize_scores(self, scores: np.ndarray) -> np.ndarray:
        """Return the standardised errors at standard normal `scores` [target or 1, ...].

        Beyond `NORMAL_SCORES`, the error is proportional to the score.
        """
        target_count = len(self.anchor)
        if self.quantiles is None:
            errors = scores / compute_normal_score(COVERAGE)
            return np.broadcast_to(errors, (target_count, *scores.shape[1:]))
        slopes = np.diff(self.quantiles) / np.diff(NORMAL_SCORES)
        intercepts = self.quantiles[:, 1:] - slopes * NORMAL_SCORES[1:]
        tail_slopes = self.quantiles[:, [0, -1]] / NORMAL_SCORES[[0, -1]]
        slopes = np.hstack([tail_slopes[:, :1], slopes, tail_slopes[:, 1:]])
        intercepts = np.hstack([np.zeros((target_count, 1)), intercepts, 0 * slopes[:, :1]])
        # Counting the comparisons is several times faster than a binary search of so few scores.
        segments = np.zeros(scores.shape, np.int8)
        for score in NORMAL_SCORES.tolist():
            segments += scores > score
        offsets = np.arange(0, slopes.size, slopes.shape[1]).reshape(-1, *[1] * (scores.ndim - 1))
        indices = offsets + segments
        return slopes.take(indices) * scores + intercepts.take(indices)

    def compute_mean_squares(self) -> np.ndarray:
        """Return the mean squares of negative and positive standardised errors, [2, target]."""
        scores = np.arange(0.125, 5, 0.25)
        densities = np.exp(-(scores**2) / 2)
        errors = self.standardize_scores(np.array([[-scores, scores]]))
        return (errors**2 @ densities / densities.sum()).T

    def draw_errors(
        self,
        values: np.ndarray,
        years: np.ndarray,
        generator: np.random.Generator,
        variances: np.ndarray | None = None,
    ) -> np.ndarray:
        """Draw one path of correlated errors for each scenario.

        Args:
            values: Emulated values, [target, scenario, year].
            years: The years of their last axis, in increasing order.
            generator: The source of random numbers.
            variances: As in `compute_scales`.

        Returns:
            The errors, with the shape and precision of `values`.

        Raises:
            EmulithError: If the intervals have no `correlation`.
        """
        correlation = self.get_correlation()
        errors = self.compute_scales(values, variances)
        errors *= correlation.interpolate_amplitudes(years)[:, None]
        errors *= self.standardize_scores(
            correlation.draw_scores(years, values.shape[1], generator)
        )
        return errors

    def get_correlation(self) -> ErrorCorrelation:
        """Return `correlation`. Raises EmulithError if there is none."""
        if self.correlation is None:
            raise EmulithError(
                "This emulator does not store the correlation of its errors, which samples need. "
                "Fit it again with this version of Emulith."
            )
        return self.correlation

    def compute_offsets(
        self, values: np.ndarray, level: float = COVERAGE, variances: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute the errors at the ends of each value's interval.

        Args:
            values: Emulated values, [target, scenario, year].
            level: The fraction of simulated values that the interval should contain.
            variances: As in `compute_scales`.

        Returns:
            The lower offsets, which are at most zero, and the upper ones, which are at least zero.

        Raises:
            EmulithError: If `level` is not between 0 and 1.
        """
        scores = compute_normal_score(level) * np.array([[-1.0, 1.0]])
        lower, upper = self.standardize_scores(scores).T.astype(values.dtype)[..., None, None]
        scales = self.compute_scales(values, variances)
        return scales * lower, np.multiply(scales, upper, out=scales)
