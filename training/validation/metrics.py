"""The scores of out-of-fold predictions, and the baselines that use no input but the year."""

from collections.abc import Iterator

import numpy as np

from emulators.data.blocks import split_into_blocks
from emulators.data.metrics import METRICS, compute_metrics
from training.validation.folds import Scheme

TREND_DEGREE = 3


def compute_scores(
    simulated: np.ndarray, emulated: np.ndarray, scheme: Scheme, run_weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Score predictions, pooled and in each fold.

    Args:
        simulated: The ensemble's values, [target, scenario, year]. NaN is not scored.
        emulated: Out-of-fold predictions, with the same axes.
        scheme: The scheme of `emulated`.
        run_weights: The weight of each value of a run, [scenario].

    Returns:
        Each of `METRICS` as [1 + fold, target], with the pooled score first. RSR always divides by
        the pooled standard deviation. Bias is emulated minus simulated.
    """
    membership = np.vstack([np.ones(len(run_weights)), ~scheme.training_mask]) * run_weights
    return compute_metrics(simulated, emulated, membership)


def score_year_means(
    simulated: np.ndarray, scheme: Scheme, run_weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Score the baseline: each year's weighted mean over the training scenarios.

    Args:
        simulated: The ensemble's values, [target, scenario, year].
        scheme: The folds.
        run_weights: The weight of each run in the means and in the scores, [scenario].

    Returns:
        The pooled `METRICS`, each [target].
    """
    parts = []
    for block in split_into_blocks(simulated):
        sums, counts = _sum_training_runs(values := simulated[block], scheme, run_weights)
        with np.errstate(invalid="ignore"):
            means = (sums / counts)[:, scheme.fold_indices]
        parts.append(compute_scores(values, means, scheme, run_weights))
    return {name: np.concatenate([part[name][0] for part in parts]) for name in METRICS}


def predict_baselines(
    simulated: np.ndarray, years: np.ndarray, scheme: Scheme, run_weights: np.ndarray
) -> Iterator[np.ndarray]:
    """Predict from the training scenarios' year means, their cubic trend, and their overall mean.

    The year means contain noise, so a model without skill can beat them by being smoother.

    Args:
        simulated: The ensemble's values, [target, scenario, year].
        years: The years of their last axis.
        scheme: The folds.
        run_weights: The weight of each run, [scenario].

    Yields:
        The out-of-fold values of each baseline, with the axes of `simulated`.
    """
    sums, counts = _sum_training_runs(simulated, scheme, run_weights)
    baselines = [sums / np.where(counts > 0, counts, np.nan)]
    times = (years - years.mean()) / max(1, np.ptp(years))
    for degree in (0, TREND_DEGREE) if len(years) > 1 else ():
        basis = np.vander(times, degree + 1)
        moments = (counts[..., None, :] * basis.T) @ basis + 1e-10 * np.eye(degree + 1)
        baselines.append(np.linalg.solve(moments, (sums @ basis)[..., None])[..., 0] @ basis.T)
    for baseline in baselines:
        yield np.where(counts > 0, baseline, np.nan)[:, scheme.fold_indices]


def _sum_training_runs(
    simulated: np.ndarray, scheme: Scheme, run_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted sums and counts of the training values, each [target, fold, year]."""
    weights, present_mask = scheme.training_mask * run_weights, ~np.isnan(simulated)
    return weights @ np.where(present_mask, simulated, 0), weights @ present_mask
