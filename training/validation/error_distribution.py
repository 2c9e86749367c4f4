"""Fitting the scale and the quantiles of out-of-fold errors. docs/uncertainty.md has the method."""

from itertools import pairwise, product

import numpy as np

from emulators.model.error_model import NORMAL_SCORES, STORED_LEVELS, Intervals

# Candidate fractions of the squared scale that are constant, and that grow with the signal and with
# its square, [candidate, term]. Each term is normalised to a mean of one.
_TERM_WEIGHTS = np.array(
    [(1, 0, 0)]
    + [(floor, *pair) for floor, pair in product((0.002, 0.03, 0.3, 3), ((1, 0), (0, 1), (1, 1)))]
)
SIGNAL_FRACTIONS = _TERM_WEIGHTS / _TERM_WEIGHTS.sum(axis=1, keepdims=True)
# Candidate fractions that follow a Gaussian process's variance. Zero is not among them, so that
# intervals widen away from the training runs even if no held-out run was far from them.
VARIANCE_FRACTIONS = 0.05, 0.4
# At this effective sample size, a target's own quantiles count as much as those of its pool.
POOLING_SAMPLE_SIZE = 30
# At this one, the outermost quantile counts as much as a normal tail from the one before it.
TAIL_SAMPLE_SIZE = 200
# The limit of the factor by which leaving a group out of the mean error enlarges its errors.
MAX_INFLATION = 3.0
# A pool receives at most this many evenly spaced quantiles from each of its targets.
MAX_SUMMARY_COUNT = 200
TINY = 1e-30
_UPPER_SCORES = NORMAL_SCORES[NORMAL_SCORES > 0]
_SIGNED_LEVELS = np.r_[1 - STORED_LEVELS[::-1], 1 + STORED_LEVELS] / 2


class ErrorSample:
    """The out-of-fold errors of some targets.

    A target's signal is its emulated change since its first year or, without a time axis, from the
    emulated value nearest to zero.

    Args:
        simulated: [target, scenario, year], NaN where missing.
        emulated: The out-of-fold values, with the same axes.
        variances: Their relative variances, if the emulator has a Gaussian process.
        run_weights: The weight of each run, [scenario].
        group_ids: Equal for the runs that are held out as one group, numbered from 0, [scenario].
        pool_ids: Equal for targets that share information, ascending from 0, [target].
        has_time_axis: Whether the last axis is time.
    """

    def __init__(
        self,
        simulated: np.ndarray,
        emulated: np.ndarray,
        variances: np.ndarray | None = None,
        *,
        run_weights: np.ndarray,
        group_ids: np.ndarray,
        pool_ids: np.ndarray,
        has_time_axis: bool,
    ) -> None:
        errors = simulated - emulated
        self.scored_mask = ~np.isnan(errors) & (run_weights > 0)[:, None]
        self.run_weights, self.group_ids, self.pool_ids = run_weights, group_ids, pool_ids
        scored = self.scored_mask.astype(np.float32)
        self.counts = _sum_years(scored)
        if has_time_axis:
            first_values = emulated[..., :1]
            self.anchor = self._compute_mean(first_values, ~np.isnan(first_values))
        else:
            extremes = (ufunc.reduce(emulated, axis=(1, 2)) for ufunc in (np.fmin, np.fmax))
            self.anchor = np.nan_to_num(np.clip(0, *extremes))
        signals = np.abs(emulated - self.anchor[:, None, None])
        terms, self.fractions = [signals, signals**2], SIGNAL_FRACTIONS
        if variances is not None:
            terms.append(variances)
            self.fractions = np.array(
                [(*(1 - v) * row, v) for row, v in product(SIGNAL_FRACTIONS, VARIANCE_FRACTIONS)]
            )
        # The terms' means are [term, target]. A term that is zero or missing counts as constant.
        means = [self._compute_mean(term, self.scored_mask & ~np.isnan(term)) for term in terms]
        self.term_means = np.array([np.ones(len(errors)), *means])
        self.terms = np.ones((len(self.term_means), *errors.shape), np.float32)
        for normalized, term, mean in zip(self.terms[1:], terms, means, strict=True):
            mean = mean[:, None, None]
            np.divide(term, mean, out=normalized, where=(mean > 0) & ~np.isnan(term))
        self.unit = self._compute_mean(np.abs(errors), self.scored_mask) + TINY
        self.errors = np.where(self.scored_mask, errors / self.unit[:, None, None], 0)
        self.errors = self.errors.astype(np.float32)
        magnitudes, sums = np.abs(self.errors), []
        for fractions in self.fractions.astype(np.float32):
            shapes = np.sqrt(fractions @ self.terms.reshape(len(fractions), -1))
            shapes = shapes.reshape(errors.shape)
            sums.append((_sum_years(magnitudes / shapes), _sum_years(np.log(shapes) * scored)))
        self.ratio_sums, self.log_sums = np.array(sums, float).swapaxes(0, 1)
        self.sign_sums = _sum_years(np.sign(self.errors))

    def _compute_mean(self, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        totals = _sum_years(np.where(mask, values, 0)) @ self.run_weights
        return totals / np.maximum(mask.sum(axis=2) @ self.run_weights, TINY)

    def _sum_groups(self, values: np.ndarray) -> np.ndarray:
        """Sum `values` [target, scenario] into [target, group]."""
        group_count = self.group_ids.max() + 1
        indices = group_count * np.arange(len(values))[:, None] + self.group_ids
        return np.bincount(indices.ravel(), values.ravel()).reshape(len(values), group_count)

    def fit_intervals(self, scenario_mask: np.ndarray) -> Intervals:
        """Fit intervals to the scenarios of `scenario_mask`. NaN for a target without errors."""
        weights = self.run_weights * scenario_mask
        group_counts = self._sum_groups(self.counts * weights)
        counts = group_counts.sum(axis=1) + TINY
        sample_sizes = self._estimate_sample_sizes(weights, group_counts)
        fractions = self._average_fractions(weights, counts, sample_sizes)
        terms = self.terms.compress(scenario_mask, axis=2)
        shapes = np.sqrt(np.einsum("tk,ktsy->tsy", fractions.astype(np.float32), terms))
        ratios = self.errors.compress(scenario_mask, axis=1) / shapes

        # A new group does not contribute to the mean ratio, so neither may a calibration group.
        run_sums = np.zeros(self.counts.shape)
        run_sums[:, scenario_mask] = _sum_years(np.abs(ratios)) * weights[scenario_mask]
        group_sums = self._sum_groups(run_sums)
        totals = group_sums.sum(axis=1, keepdims=True)
        means, other_counts = totals / counts[:, None], counts[:, None] - group_counts
        has_others = other_counts > 1e-9 * counts[:, None]
        other_means = np.where(has_others, (totals - group_sums) / (other_counts + TINY), means)
        divisors = np.maximum(other_means, means / MAX_INFLATION) + TINY
        ratios /= divisors[:, self.group_ids[scenario_mask], None].astype(np.float32)

        # A target that is predicted exactly says nothing about the others in its pool.
        usable_mask = self.scored_mask.compress(scenario_mask, axis=1) & (means > 0)[..., None]
        ratios[~usable_mask] = np.inf
        quantiles = _blend_quantiles(ratios, weights[scenario_mask], sample_sizes, self.pool_ids)
        sizes = np.where(counts > TINY, means[:, 0] * self.unit, np.nan)
        return self._build_intervals(fractions, sizes, quantiles)

    def _average_pools(self, values: np.ndarray, mask: np.ndarray | bool = True) -> np.ndarray:
        """Replace `values` [..., target] by their pool's mean over `mask`, or 0 if it is empty."""
        weights = np.broadcast_to(mask, len(self.pool_ids))
        starts = np.searchsorted(self.pool_ids, np.arange(self.pool_ids[-1] + 1))
        sums = np.add.reduceat(values * weights, starts, axis=-1)
        return (sums / (np.bincount(self.pool_ids, weights) + TINY))[..., self.pool_ids]

    def _estimate_sample_sizes(self, weights: np.ndarray, group_counts: np.ndarray) -> np.ndarray:
        """Return the number of independent errors that each target has, as its pool's mean.

        Errors that keep their sign throughout a group count as one.
        """
        signs, counts = self._sum_groups(self.sign_sums * weights), group_counts.sum(axis=1) + TINY
        deviations = signs / counts[:, None]
        deviations -= group_counts * (signs.sum(axis=1) / counts**2)[:, None]
        group_totals = np.count_nonzero(group_counts, axis=1)
        corrections = group_totals / np.maximum(group_totals - 1, 1)
        variances = np.vecdot(deviations, deviations) * corrections
        error_counts = self.counts @ (weights > 0)
        variances = np.maximum(variances, 1 / (error_counts + TINY))
        means = self._average_pools(variances, group_totals > 1)
        return 1 / np.where(means > 0, means, 1)

    def _average_fractions(
        self, weights: np.ndarray, counts: np.ndarray, sample_sizes: np.ndarray
    ) -> np.ndarray:
        """Average the candidates by their likelihood for Laplace errors, as [target, term]."""
        losses = np.log(self.ratio_sums @ weights + TINY) + self.log_sums @ weights / counts
        losses = (losses + self._average_pools(losses, self.counts @ weights > 0)) / 2
        likelihoods = np.exp(-sample_sizes * (losses - losses.min(axis=0)))
        return likelihoods.T @ self.fractions / likelihoods.sum(axis=0)[:, None]

    def _build_intervals(
        self, fractions: np.ndarray, sizes: np.ndarray, quantiles: np.ndarray
    ) -> Intervals:
        defined_mask = self.term_means > 0
        means = np.where(defined_mask, self.term_means, np.inf)
        floor = np.sqrt(fractions[:, 0] + (fractions.T * ~defined_mask).sum(axis=0)) * sizes
        root_growth, growth = np.sqrt(fractions.T[1:3] / means[1:3]) * sizes
        if len(means) == SIGNAL_FRACTIONS.shape[1]:
            return Intervals(self.anchor, floor, growth, root_growth, quantiles=quantiles)
        variance_scale = np.sqrt(fractions[:, 3] * defined_mask[3]) * sizes
        return Intervals(
            self.anchor, floor, growth, root_growth, variance_scale, means[3], quantiles
        )


def _blend_quantiles(
    ratios: np.ndarray, run_weights: np.ndarray, sample_sizes: np.ndarray, pool_ids: np.ndarray
) -> np.ndarray:
    """Return the quantiles [target, normal score] of the finite `ratios` [target, scenario, year].

    A target's own quantiles, which may be asymmetric, are shrunk towards the symmetric ones of its
    pool. They are then widened as Student's t is against the normal, to first order.
    """
    summary_count = min(ratios[0].size, MAX_SUMMARY_COUNT)
    summary_levels = (np.arange(summary_count) + 0.5) / summary_count
    quantiles = _compute_quantiles(ratios, run_weights, np.r_[_SIGNED_LEVELS, summary_levels])
    target_quantiles, summaries = np.split(quantiles, [len(_SIGNED_LEVELS)], axis=1)
    pooled = np.zeros((len(target_quantiles), len(STORED_LEVELS)))
    for start, stop in pairwise(np.searchsorted(pool_ids, np.arange(pool_ids[-1] + 2)).tolist()):
        magnitudes = np.sort(np.abs(summaries[start:stop]), axis=None)
        if count := np.searchsorted(magnitudes, np.inf):
            pooled[start:stop] = magnitudes[(STORED_LEVELS * count).astype(int)]
    target_quantiles, sample_size = (
        np.where(np.isfinite(target_quantiles), target_quantiles, 0),
        sample_sizes[:, None],
    )
    lower, upper = np.split(target_quantiles, 2, axis=1)
    own_fraction = sample_size / (sample_size + POOLING_SAMPLE_SIZE)
    # An interval contains the emulated value, even if all errors have one sign.
    widths = own_fraction * np.maximum([-lower[:, ::-1], upper], 0) + (1 - own_fraction) * pooled
    widths *= 1 + (_UPPER_SCORES**2 + 1) / (4 * sample_size)
    # The last level is the sample's maximum unless the sample is large, so its tail is shrunk.
    normal_widths = widths[..., -2] * _UPPER_SCORES[-1] / _UPPER_SCORES[-2]
    tail_fraction = sample_sizes / (sample_sizes + TAIL_SAMPLE_SIZE)
    widths[..., -1] = tail_fraction * widths[..., -1] + (1 - tail_fraction) * normal_widths
    # Single precision halves their size in the file.
    widths = widths.astype(np.float32).astype(float)
    return np.hstack([-widths[0, :, ::-1], np.zeros((len(target_quantiles), 1)), widths[1]])


def _compute_quantiles(
    values: np.ndarray, run_weights: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Return the quantiles [target, level] of the finite `values` [target, scenario, year].

    They are infinite for a target that has none.
    """
    rows = values.reshape(len(values), -1)
    targets, counts = np.arange(len(rows))[:, None], np.isfinite(rows).sum(axis=1, keepdims=True)
    if not np.ptp(run_weights):
        return np.sort(rows)[targets, (levels * counts).astype(int)]
    order = rows.argsort()
    ordered = rows[targets, order]
    weights = run_weights.repeat(values.shape[2])[order] * np.isfinite(ordered)
    cumulative = weights.cumsum(axis=1)
    # With each target's index added to its fractions, one search serves all targets.
    fractions = cumulative / (cumulative[:, -1:] + TINY) + targets
    ranks = np.searchsorted(fractions.ravel(), levels + targets) - targets * rows.shape[1]
    return ordered[targets, np.minimum(ranks, counts - 1)]


def _sum_years(values: np.ndarray) -> np.ndarray:
    """Sum the last axis. One matrix product is much faster than a reduction of short rows."""
    year_count = values.shape[-1]
    sums = values.reshape(-1, year_count) @ np.ones(year_count, values.dtype)
    return sums.reshape(values.shape[:-1])
