"""Takakura et al.'s four scores of emulated against simulated values."""

import numpy as np

from emulators.data.blocks import split_into_blocks

METRICS = "r", "rmse", "rsr", "bias"


def compute_metrics(
    simulated: np.ndarray, emulated: np.ndarray, membership: np.ndarray
) -> dict[str, np.ndarray]:
    """Score predictions in several sets of runs.

    Args:
        simulated: [target, scenario, year]. NaN is not scored.
        emulated: The predictions, with the same axes.
        membership: The weight of each value of a run in each set, [set, scenario].

    Returns:
        Each of `METRICS` as [set, target]. RSR always divides by the standard deviation in the
        first set. Bias is emulated minus simulated.
    """
    sums = [
        _sum_moments(simulated[block], emulated[block]) @ membership.T
        for block in split_into_blocks(simulated)
    ]
    count, *totals = np.concatenate(sums, axis=1).swapaxes(1, 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean, error, square, product, error_square = (total / count for total in totals)
        variance = square - mean**2
        variance[variance <= 1e-12 * square] = np.nan
        covariance = product - mean * error
        emulated_variance = variance + 2 * covariance + error_square - error**2
        emulated_variance[emulated_variance <= 1e-12 * variance] = np.nan
        return {
            "r": np.clip((variance + covariance) / np.sqrt(variance * emulated_variance), -1, 1),
            "rmse": np.sqrt(error_square),
            "rsr": np.sqrt(error_square / variance[0]),
            "bias": error,
        }


def _sum_moments(simulated: np.ndarray, emulated: np.ndarray) -> np.ndarray:
    """Sum the moments over years, as [moment, target, scenario]."""
    error = emulated - simulated
    missing_mask = np.isnan(error)
    # Shifting each target by one of its values limits cancellation.
    first_indices = missing_mask.reshape(len(error), -1).argmin(axis=1)
    shifts = simulated.reshape(len(error), -1)[np.arange(len(error)), first_indices]
    simulated = simulated - shifts[:, None, None]
    ones = np.ones(error.shape[2])
    counts = np.full(error.shape[:2], float(len(ones)))
    if missing_mask.any():
        simulated[missing_mask] = error[missing_mask] = 0
        counts -= missing_mask.sum(axis=2)
    pairs = (simulated, simulated), (simulated, error), (error, error)
    products = (np.einsum("tsy,tsy->ts", *pair) for pair in pairs)
    return np.stack([counts, simulated @ ones, error @ ones, *products])
