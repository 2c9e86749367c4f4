"""The dependence of an emulator's errors across targets and years: a dynamic factor model."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

# In years. The first is white noise, and the last is an error that lasts for the whole run.
TIME_SCALES = np.array([1e-3, 4.0, 20.0, 100.0, np.inf])


def compute_decays(year_differences: np.ndarray) -> np.ndarray:
    """Return each time scale's autocorrelation at `year_differences`, as [..., time scale]."""
    return np.exp(-np.abs(year_differences)[..., None] / TIME_SCALES)


def compute_knot_weights(knot_years: np.ndarray, years: np.ndarray) -> np.ndarray:
    """Return the weights [knot, year] of linear interpolation, which is constant at both ends."""
    return np.array([np.interp(years, knot_years, row) for row in np.eye(len(knot_years))])


@dataclass(frozen=True, eq=False)
class ErrorCorrelation:
    """Each target's normal score is a weighted sum of common factors, plus a series of its own.

    All these series are independent. Each is a sum of first-order autoregressive processes, one
    for each of `TIME_SCALES`. A score has unit variance.

    Attributes:
        loadings: The weights, [target, factor].
        factor_variances: Each factor's variance by time scale, [factor, time scale].
        target_variances: That of each target's own series, [target, time scale].
        knot_years: The years of `amplitudes`, in increasing order.
        amplitudes: The factors that give sampled errors the mean square of the out-of-fold errors
            in each period, [target, knot]. Intervals do not use them.
    """

    loadings: np.ndarray
    factor_variances: np.ndarray
    target_variances: np.ndarray
    knot_years: np.ndarray
    amplitudes: np.ndarray

    def select_targets(self, selection: np.ndarray | slice) -> Self:
        """Return the correlation of the targets that a mask, indices or a slice select."""
        return replace(
            self,
            loadings=self.loadings[selection],
            target_variances=self.target_variances[selection],
            amplitudes=self.amplitudes[selection],
        )

    def interpolate_amplitudes(self, years: np.ndarray) -> np.ndarray:
        """Return the `amplitudes` in `years`, as [target, year]."""
        return np.sqrt(self.amplitudes**2 @ compute_knot_weights(self.knot_years, years))

    def compute_matrix(self, target_indices: np.ndarray, years: np.ndarray) -> np.ndarray:
        """Return the correlations [point, point] of points with `target_indices` and `years`."""
        loadings, variances = self.loadings[target_indices], self.target_variances[target_indices]
        same_target_mask = target_indices[:, None] == target_indices
        decays = compute_decays(years[:, None] - years)
        matrix = np.zeros(same_target_mask.shape)
        for index, factor_variances in enumerate(self.factor_variances.T):
            common = (loadings * factor_variances) @ loadings.T
            matrix += decays[..., index] * (common + same_target_mask * variances[:, index])
        return matrix

    def draw_scores(
        self, years: np.ndarray, path_count: int, generator: np.random.Generator
    ) -> np.ndarray:
        """Draw independent paths of standard normal scores.

        Args:
            years: In increasing order, at any spacing.
            path_count: The number of paths. Several calls draw the same paths as one.
            generator: The source of random numbers.

        Returns:
            The scores in single precision, [target, path, year].
        """
        variances = np.vstack([self.factor_variances, self.target_variances])
        series_indices, scale_indices = np.nonzero(variances)
        decays = compute_decays(np.diff(years))[:, scale_indices]
        innovation_stds = np.sqrt(
            np.vstack([np.ones(len(scale_indices)), 1 - decays**2])
            * variances[series_indices, scale_indices]
        )
        processes = generator.standard_normal((path_count, *innovation_stds.shape), np.float32)
        processes *= innovation_stds.astype(np.float32)
        for index, decay in enumerate(decays.astype(np.float32)):
            processes[:, index + 1] += decay * processes[:, index]
        rows = np.ascontiguousarray(processes.reshape(path_count * len(years), -1).T)
        series = np.zeros((len(variances), rows.shape[1]), np.float32)
        for index in range(len(TIME_SCALES)):
            series[series_indices[scale_indices == index]] += rows[scale_indices == index]
        factors, scores = np.split(series, [len(self.factor_variances)])
        scores += self.loadings.astype(np.float32) @ factors
        return scores.reshape(len(scores), path_count, len(years))
