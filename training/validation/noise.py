"""Extracting a run's noise: its rapid variation that no forcing explains."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from emulators.data.ensemble import Ensemble

MIN_TIME_STEPS = 10
# The second stride finds noise in values that were interpolated from five-year steps.
STRIDES = (1, 5)
# Second differences have a lag-1 autocorrelation of -2/3 for white noise and -1/2 for a random
# walk. It is zero for a piecewise linear series, and positive for a smooth one.
MAX_AUTOCORRELATION = -0.2
# Regression removes the highest frequencies first, which raises the autocorrelation.
MAX_RESIDUAL_AUTOCORRELATION = 0.2
# A step or a spike is an event: noise is distributed over at least this many time steps.
MIN_EFFECTIVE_STEPS = 3.0
# Variation below this fraction of a target's standard deviation, such as rounding, is negligible.
MIN_RELATIVE_AMPLITUDE = 1e-2
# A smaller residual fraction of the variance is attributed to the regression's misfit.
MIN_UNEXPLAINED_FRACTION = 0.1
# The regression on forcing has at most one term for this many time steps.
STEPS_PER_TERM = 3


class Noise(NamedTuple):
    """One target's noise.

    Attributes:
        series: [scenario, time step]. A row has unit norm, or is zero if the run is smooth.
        degrees_of_freedom: [scenario], and NaN where `series` is zero.
    """

    series: np.ndarray
    degrees_of_freedom: np.ndarray


def extract_noise(
    ensemble: Ensemble, target: int, period: np.ndarray, variables: Collection[str]
) -> Noise | None:
    """Compute a target's second differences, less their regression on forcing.

    Args:
        ensemble: The runs.
        target: The index of the target.
        period: The indices of the years to use.
        variables: The drivers that count as forcing, with the variation common to all runs.

    Returns:
        The noise, which is zero at missing values, or None if fewer than two runs have any.
    """
    values = ensemble.values[target]
    present_mask = ~np.isnan(period_values := values[:, period])
    present_years = period[present_mask.any(axis=0)]
    for stride in STRIDES:
        year_indices = present_years[::stride]
        if len(year_indices) < MIN_TIME_STEPS:
            return None
        intervals = np.diff(ensemble.years[year_indices])
        differences = _compute_second_differences(values[:, year_indices], intervals)
        valid_mask = ~np.isnan(differences)
        differences[~valid_mask] = 0
        step_counts = valid_mask.sum(axis=1)
        norms = np.sqrt(np.vecdot(differences, differences))
        min_amplitude = MIN_RELATIVE_AMPLITUDE * period_values[present_mask].std()
        noisy_mask = _is_noisy(differences, MAX_AUTOCORRELATION)
        noisy_mask &= step_counts >= MIN_TIME_STEPS - 2
        noisy_mask &= norms > min_amplitude * np.sqrt(step_counts)
        if noisy_mask.sum() > 1:
            break
    else:
        return None
    differences = differences[noisy_mask] / norms[noisy_mask, None]
    valid_mask, step_counts = valid_mask[noisy_mask], step_counts[noisy_mask]
    drivers = _select_drivers(ensemble, target, variables, year_indices)[:, noisy_mask]
    common = differences.sum(axis=0) / np.maximum(valid_mask.sum(axis=0), 1)
    all_terms = _generate_terms(common, drivers, intervals)
    selected_terms = list(islice(all_terms, step_counts.max() // STEPS_PER_TERM))
    terms = np.empty((len(differences), len(selected_terms), len(common)))
    for index, term in enumerate(selected_terms):
        terms[:, index] = term
    term_counts = np.minimum(step_counts // STEPS_PER_TERM, len(selected_terms))
    if not valid_mask.all() or np.isnan(drivers).any():
        term_mask = np.arange(len(selected_terms)) < term_counts[:, None]
        terms = np.nan_to_num(terms) * (valid_mask[:, None] & term_mask[..., None])
    terms /= np.sqrt(np.einsum("skt,skt->sk", terms, terms) + 1e-300)[..., None]
    gram = terms @ terms.swapaxes(1, 2) + 1e-9 * np.eye(terms.shape[1])
    coefficients = np.linalg.solve(gram, terms @ differences[..., None])
    residuals = differences - (coefficients.swapaxes(1, 2) @ terms)[:, 0]
    unexplained = (residuals**2).sum(axis=1)
    keep_mask = (unexplained > MIN_UNEXPLAINED_FRACTION) & _is_noisy(
        residuals, MAX_RESIDUAL_AUTOCORRELATION
    )
    if keep_mask.sum() < 2:
        return None
    noise = np.zeros((len(values), residuals.shape[1]), np.float32)
    noise[noisy_mask] = residuals * (keep_mask / np.sqrt(unexplained + 1e-30))[:, None]
    degrees_of_freedom = np.full(len(values), np.nan)
    degrees_of_freedom[noisy_mask] = np.where(keep_mask, step_counts - term_counts, np.nan)
    return Noise(noise, degrees_of_freedom)


def _compute_second_differences(series: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    """The change in slope, which is zero for a linear trend even if `intervals` are uneven."""
    slopes = (series[..., 1:] - series[..., :-1]) * (intervals.min() / intervals)
    return slopes[..., 1:] - slopes[..., :-1]


def _is_noisy(differences: np.ndarray, max_autocorrelation: float) -> np.ndarray:
    """Whether each series of second `differences` [..., time step] is irregular throughout."""
    squares = differences**2
    total = squares.sum(axis=-1)
    lagged = (differences[..., 1:] * differences[..., :-1]).sum(axis=-1)
    min_steps = min(MIN_EFFECTIVE_STEPS, differences.shape[-1] / 3)
    return (lagged < max_autocorrelation * total) & (total**2 > min_steps * (squares**2).sum(-1))


def _select_drivers(
    ensemble: Ensemble, target: int, variables: Collection[str], year_indices: np.ndarray
) -> np.ndarray:
    """The global and local `variables` that are not smooth, [driver, scenario, time step]."""
    region = ensemble.targets[target].region
    regions = None, *ensemble.regions.get(region, (region,))
    columns = [
        index
        for index, column in enumerate(ensemble.drivers.columns)
        if column.variable in variables and column.region in regions
    ][: len(year_indices) // 2]
    series = ensemble.drivers.values[:, ensemble.year_indices[year_indices, None], columns]
    series = np.ascontiguousarray(series.transpose(2, 0, 1))
    if not columns:
        return series
    counts = np.maximum((~np.isnan(series)).sum(axis=-1, keepdims=True), 1)
    series -= np.nansum(series, axis=-1, keepdims=True) / counts
    curvatures = _compute_second_differences(series, np.diff(ensemble.years[year_indices]))
    curvature, slope = (np.nansum(array**2, axis=(1, 2)) for array in (curvatures, np.diff(series)))
    return series[curvature > 0.5 * slope]


def _generate_terms(
    common: np.ndarray, drivers: np.ndarray, intervals: np.ndarray
) -> Iterator[np.ndarray]:
    """The regression's terms, each [scenario, time step] or [time step], most important first.

    Lags, trends and squares cover a response to forcing that is delayed, growing or nonlinear.
    """
    padded = np.concatenate([np.zeros(2), common, np.zeros(1)])
    forcings = [common, *_compute_second_differences(drivers, intervals)]
    trend = np.linspace(-1, 1, len(common))
    yield from forcings
    yield from (np.diff(driver)[:, 1:] for driver in drivers)
    yield padded[1:-2]
    yield from (forcing * trend for forcing in forcings)
    yield from (_compute_second_differences(driver**2, intervals) for driver in drivers)
    yield from (driver[:, 1:-1] for driver in drivers)
    yield padded[3:]
    # The lagged term lacks its first value.
    yield np.eye(1, len(trend))
    yield padded[:-3]
