"""Fitting the correlation of out-of-fold errors across targets and years."""

from itertools import combinations

import numpy as np

from emulators.data.blocks import split_into_blocks
from emulators.data.ensemble import Ensemble
from emulators.model.error_correlation import (
    TIME_SCALES,
    ErrorCorrelation,
    compute_decays,
    compute_knot_weights,
)
from emulators.model.error_model import Intervals
from emulators.model.forward import Bounds

MIN_FACTOR_COUNT, MAX_FACTOR_COUNT = 8, 32
# Between those counts, the loadings of all targets are limited to this many.
MAX_LOADING_COUNT = 500_000
# Runs are sampled until there are about this many errors, but no fewer runs than the minimum.
MAX_VALUE_COUNT, MIN_RUN_COUNT = 500_000, 64
POWER_ITERATION_COUNT = 2
MAX_KNOT_COUNT = 8
# A series' variance below this fraction of a target's is rounding error.
MIN_VARIANCE = 1e-5
TINY = 1e-300


def fit_correlation(
    ensemble: Ensemble,
    emulated: np.ndarray,
    variances: np.ndarray | None,
    intervals: Intervals,
    bounds: Bounds,
    run_weights: np.ndarray,
) -> ErrorCorrelation:
    """Fit principal components across targets, and time scales to each series' autocorrelation.

    Args:
        ensemble: The simulated values.
        emulated: One scheme's out-of-fold values, [target, scenario, year].
        variances: Their relative variances, or None.
        intervals: The distribution of each error.
        bounds: The lower and upper bounds to which samples are clipped, each [target].
        run_weights: The weight of each run, [scenario].

    Returns:
        The correlation. A target without errors is independent of the others, and persistent.
    """
    generator = np.random.default_rng(0)
    target_count, _, year_count = emulated.shape
    run_count = max(MIN_RUN_COUNT, MAX_VALUE_COUNT // (target_count * year_count))
    runs = np.sort(generator.permutation(np.flatnonzero(run_weights))[:run_count])
    errors = ensemble.values.take(runs, axis=1) - emulated.take(runs, axis=1)
    missing_mask = np.isnan(errors)
    errors[missing_mask] = 0
    root_weights = np.sqrt(run_weights[runs, None], dtype=np.float32)
    errors *= root_weights
    # The errors are not divided by their scales, since the largest ones dominate a sum or a mean.
    errors /= np.sqrt(np.einsum("try,try->t", errors, errors))[:, None, None] + TINY
    errors = errors.astype(np.float32)
    rows = errors.reshape(target_count, -1)

    factor_count = np.clip(MAX_LOADING_COUNT // target_count, MIN_FACTOR_COUNT, MAX_FACTOR_COUNT)
    factors = _find_factors(rows, int(factor_count), generator)
    factors = _separate_time_scales(factors, year_count)
    loadings = rows @ factors.T
    rows -= loadings @ factors
    own_variances = np.maximum(1 - np.vecdot(loadings, loadings), 0)
    own_variances[own_variances < MIN_VARIANCE] = 0
    row_weights = ~missing_mask.all(axis=0) * root_weights
    series = np.concatenate([factors.reshape(-1, *errors.shape[1:]), errors[own_variances > 0]])
    fractions = _fit_time_scales(series, row_weights, ensemble.years)
    target_fractions = np.zeros((target_count, len(TIME_SCALES)), np.float32)
    target_fractions[own_variances > 0] = fractions[len(factors) :]
    knot_years, amplitudes = _fit_amplitudes(
        ensemble, emulated, variances, intervals, bounds, run_weights
    )
    return ErrorCorrelation(
        loadings.astype(float),
        fractions[: len(factors)],
        (target_fractions * own_variances[:, None]).astype(float),
        knot_years,
        amplitudes,
    )


def _fit_amplitudes(
    ensemble: Ensemble,
    emulated: np.ndarray,
    variances: np.ndarray | None,
    intervals: Intervals,
    bounds: Bounds,
    run_weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `knot_years` and `amplitudes` of `ErrorCorrelation`."""
    years = ensemble.years
    knot_years = years[
        np.unique(np.linspace(0, len(years) - 1, MAX_KNOT_COUNT).round().astype(int))
    ]
    knot_weights, parts = compute_knot_weights(knot_years, years).T, []
    for block in split_into_blocks(emulated):
        selected = intervals.select_targets(block)
        scales = selected.compute_scales(
            emulated[block], None if variances is None else variances[block]
        )
        values = emulated[block]
        squares = np.stack([(ensemble.values[block] - values) ** 2, np.zeros(values.shape)])
        for bound, mean_squares in zip(bounds, selected.compute_mean_squares(), strict=True):
            side = scales**2 * mean_squares[:, None, None]
            # A bound limits the errors on its side.
            if np.isfinite(bound[block]).any():
                np.minimum(side, (bound[block, None, None] - values) ** 2, out=side)
            squares[1] += side / 2
        squares[:, np.isnan(squares[0])] = 0
        actual, modelled = run_weights @ squares @ knot_weights
        parts.append(np.divide(actual, modelled, out=np.ones(actual.shape), where=modelled > 0))
    return knot_years, np.sqrt(np.vstack(parts)).astype(np.float32).astype(float)


def _separate_time_scales(factors: np.ndarray, year_count: int) -> np.ndarray:
    """Rotate orthonormal `factors` [factor, run * year] so that their run means are orthogonal too.

    A lasting pattern of errors and a pattern of noise then fall into different factors.
    """
    sums = factors.reshape(len(factors), factors.shape[1] // year_count, year_count).sum(axis=2)
    return np.linalg.eigh(sums @ sums.T).eigenvectors.T @ factors


def _find_factors(rows: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """Return at most `count` leading right singular vectors of `rows` (Halko et al. 2011)."""
    projected = rows
    if len(rows) > count:
        projected = generator.standard_normal((count, len(rows)), np.float32) @ rows
        for _ in range(POWER_ITERATION_COUNT):
            projected = np.linalg.qr(rows @ projected.T).Q.T @ rows
    projected = projected.astype(float)
    eigenvalues, vectors = np.linalg.eigh(projected @ projected.T)
    keep_mask = eigenvalues > MIN_VARIANCE
    factors = (vectors[:, keep_mask] / np.sqrt(eigenvalues[keep_mask])).T @ projected
    return factors.astype(np.float32)


def _fit_time_scales(series: np.ndarray, row_weights: np.ndarray, years: np.ndarray) -> np.ndarray:
    """Divide each series' variance among the time scales, by non-negative least squares.

    Args:
        series: [series, run, year], multiplied by `row_weights`.
        row_weights: The square root of each run's weight, or 0 where it has no errors, [run, year].
        years: The years of the last axis.

    Returns:
        Fractions that sum to one, [series, time scale].
    """
    year_count = len(years)
    lags = np.r_[0, np.unique(np.geomspace(1, max(1, 0.7 * year_count), 8).astype(int))]
    year_weights = np.maximum((row_weights**2).sum(axis=0), 1e-30)
    stds = np.sqrt(np.einsum("nry,nry->ny", series, series) / year_weights)
    design_rows, correlation_rows = [], []
    for lag in lags[lags < year_count].tolist():
        early, late = slice(year_count - lag), slice(lag, None)
        pair_weights = (row_weights[:, early] * row_weights[:, late]).sum(axis=0)
        if total := pair_weights.sum():
            design_rows.append(pair_weights @ compute_decays(years[late] - years[early]) / total)
            products = np.einsum("nry,nry->n", series[..., early], series[..., late])
            # With one variance for all years, growing errors would appear to lose their memory.
            norms = (stds[:, early] * stds[:, late]) @ pair_weights
            correlation_rows.append(products / np.maximum(norms, 1e-30))
    # A series without errors has the last time scale alone.
    best = np.tile(np.eye(len(TIME_SCALES))[:, -1:], len(series))
    if len(design_rows) < 2:
        return best.T
    design, correlations = np.array(design_rows), np.array(correlation_rows, float)
    best_losses = (correlations**2).sum(axis=0)
    # With so few unknowns, trying every subset is exact, and serves all series at once.
    for size in range(1, min(design.shape) + 1):
        for subset in map(list, combinations(range(len(TIME_SCALES)), size)):
            solution = np.zeros(best.shape)
            solution[subset] = np.linalg.pinv(design[:, subset]) @ correlations
            losses = ((design @ solution - correlations) ** 2).sum(axis=0)
            better_mask = (solution >= 0).all(axis=0) & (losses < best_losses)
            best[:, better_mask] = solution[:, better_mask]
            best_losses[better_mask] = losses[better_mask]
    return (best / best.sum(axis=0)).T
