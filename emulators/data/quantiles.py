"""Quantiles over targets that differ in area."""

from collections.abc import Sequence

import numpy as np


def compute_weighted_quantiles(
    values: np.ndarray, weights: np.ndarray, levels: Sequence[float]
) -> np.ndarray:
    """Interpolate quantiles between the midpoints of the sorted values' weights.

    Args:
        values: One value for each target. NaN is ignored.
        weights: Their positive weights. If these are equal, level 0.5 is the ordinary median.
        levels: The fractions of the total weight, from 0 to 1.

    Returns:
        One quantile for each of `levels`, or NaN if there are no values.
    """
    order = values.argsort()[: np.count_nonzero(~np.isnan(values))]
    if not len(order):
        return np.full(len(levels), np.nan)
    midpoints = weights[order].cumsum() - weights[order] / 2
    return np.interp(np.multiply(levels, weights[order].sum()), midpoints, values[order])
