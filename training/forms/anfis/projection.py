"""Dimensionality reduction, since a system's cost is quadratic in the number of inputs."""

import numpy as np

from emulators.forms.polynomial import Polynomial
from training.forms.polynomial.least_squares import EIGENVALUE_RTOL, solve_ridge_path
from training.forms.polynomial.moments import Moments, compute_means, compute_moments
from training.forms.training_set import TrainingSet

LINEAR = Polynomial("linear")
PENALTIES = np.logspace(-6, 1, 8)


def fit_projection(
    training_set: TrainingSet, validation_mask: np.ndarray, direction_count: int
) -> np.ndarray:
    """Return `direction_count` unit-variance directions, [target, input, direction].

    The first is the target's ridge regression on the inputs, with the penalty of lowest error on
    the scenarios in `validation_mask`. The rest are principal components.
    """
    inputs, outputs, weights = training_set.get_observed_rows()
    penalty_indices = np.full(outputs.shape[1], len(PENALTIES) // 2)
    if validation_mask.any():
        penalty_indices = _select_penalties(training_set, validation_mask)
    moments = compute_moments(LINEAR, inputs, outputs, weights)
    covariance = moments.gram / moments.total_weight
    slopes = _solve_path(moments)[penalty_indices, :, np.arange(len(penalty_indices))]
    stds = np.sqrt(np.vecdot(slopes @ covariance, slopes).clip(0))
    slopes /= np.where(stds > 0, stds, 1)[:, None]
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    variances = eigenvalues[:-direction_count:-1]
    signal_mask = variances > EIGENVALUE_RTOL * variances.max(initial=0)
    components = eigenvectors[:, :-direction_count:-1] / np.sqrt(
        np.where(signal_mask, variances, np.inf)
    )
    shared_components = np.broadcast_to(components, (len(slopes), *components.shape))
    return np.concatenate([slopes[..., None], shared_components], axis=-1)


def _select_penalties(training_set: TrainingSet, validation_mask: np.ndarray) -> np.ndarray:
    """Return the index of each target's penalty of lowest error on the scenarios in the mask."""
    moments = compute_moments(LINEAR, *training_set.get_observed_rows(~validation_mask))
    inputs, outputs, weights = training_set.get_observed_rows(validation_mask)
    inputs, outputs = inputs - moments.term_means, outputs - moments.output_means
    errors = [
        compute_means((inputs @ slopes - outputs) ** 2, weights) for slopes in _solve_path(moments)
    ]
    return np.argmin(errors, axis=0)


def _solve_path(moments: Moments) -> np.ndarray:
    noise = np.zeros(len(moments.gram))
    return solve_ridge_path(
        moments.gram, moments.cross_products, moments.total_weight, noise, PENALTIES
    )
