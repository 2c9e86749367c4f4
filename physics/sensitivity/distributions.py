"""The distribution of a quantity that is specified by its median and 5-95% range."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from emulators.data.errors import EmulithError

# The 95% quantile of the standard normal distribution.
Z_SCORE_95 = NormalDist().inv_cdf(0.95)


@dataclass(frozen=True)
class ShiftedLogNormal:
    """The shifted log-normal distribution with the 5%, 50% and 95% quantiles `low` to `high`.

    It is normal if the range is symmetric, and a constant if the three quantiles are equal.
    Raises EmulithError unless they are finite, and either equal or strictly increasing.
    """

    low: float
    median: float
    high: float

    def __post_init__(self) -> None:
        quantiles = [self.low, self.median, self.high]
        is_ordered = self.low < self.median < self.high or self.low == self.median == self.high
        if not (is_ordered and np.isfinite(quantiles).all()):
            raise EmulithError(
                f"A range must be [5% point, median, 95% point], finite and increasing; "
                f"got {quantiles}."
            )

    @classmethod
    def from_half_width(cls, median: float, half_width: float = 0.0) -> Self:
        """Return the normal distribution whose 5-95% range is `median` ± `half_width`."""
        return cls(median - half_width, median, median + half_width)

    @property
    def half_width(self) -> float:
        """Half the width of the 5-95% range."""
        return (self.high - self.low) / 2

    def rescale(self, factor: float, offset: float = 0.0) -> ShiftedLogNormal:
        """Return the distribution of `factor` * X + `offset`, for a positive `factor`."""
        return ShiftedLogNormal(*(factor * x + offset for x in (self.low, self.median, self.high)))

    def transform_scores(self, scores: np.ndarray) -> np.ndarray:
        """Return the values that correspond to the standard normal `scores`."""
        scale, skew = self._compute_shape()
        return self.median + scale * (np.expm1(skew * scores) / skew if skew else scores)

    def compute_density(self, values: np.ndarray) -> np.ndarray:
        """Return the probability density at `values`. `half_width` must be positive."""
        scale, skew = self._compute_shape()
        scores = (values - self.median) / scale
        jacobian: np.ndarray | float = 1.0
        if skew:
            jacobian = np.maximum(1 + skew * scores, np.finfo(float).tiny)
            scores = np.log(jacobian) / skew
        return np.exp(-(scores**2) / 2) / (math.sqrt(2 * math.pi) * scale) / jacobian

    def _compute_shape(self) -> tuple[float, float]:
        """Return the slope of `transform_scores` at 0, and the signed log standard deviation."""
        upper_width, lower_width = self.high - self.median, self.median - self.low
        if math.isclose(upper_width, lower_width, rel_tol=1e-6):
            return upper_width / Z_SCORE_95, 0.0
        skew = math.log(upper_width / lower_width) / Z_SCORE_95
        return upper_width * skew / math.expm1(skew * Z_SCORE_95), skew
