"""Cross-validating a ridge path in one pass over the rows, however many folds there are."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from emulators.forms.polynomial import Polynomial
from emulators.ops.numpy_backend import NUMPY
from training.forms.polynomial.least_squares import compute_term_noise, solve_ridge_path
from training.forms.polynomial.moments import (
    Moments,
    compute_moments,
    convert_terms,
    merge_moments,
)
from training.forms.training_set import MAX_CONSTANT_STD, TrainingSet

# Converting moments to a fold's standardisation multiplies their rounding error by the square of
# the shift in an input's mean, in the fold's standard deviations. A greater shift is not converted.
MAX_MEAN_SHIFT = 10.0
# On the scale of the standardised inputs, a standard deviation below this is rounding error.
MIN_STD = 1e-12


def predict_ridge_folds(
    form: Polynomial,
    penalties: np.ndarray,
    training_set: TrainingSet,
    folds: np.ndarray,
    years: np.ndarray,
) -> Iterator[np.ndarray]:
    """Predict each fold from ridge regressions on the others, standardised without that fold.

    Args:
        form: The polynomial.
        penalties: The penalties of the path.
        training_set: The data.
        folds: Each scenario's fold, numbered from zero. Every fold has rows.
        years: The indices of the impact years to predict.

    Yields:
        For each fold, its predictions [penalty, row, target] in the targets' units, year-major.
    """
    fold_masks = np.arange(folds.max() + 1)[:, None] == folds
    parts = [
        compute_moments(form, *training_set.get_observed_rows(fold_mask))
        for fold_mask in fold_masks
    ]
    series = training_set.series[training_set.observed_indices[years]]
    for fold, fold_mask in enumerate(fold_masks):
        reference, moments = training_set, merge_moments(parts[:fold] + parts[fold + 1 :])
        scales, offsets = _compute_standardization(moments, reference.input_noise)
        if form.order != "linear" and np.abs(offsets).max() > MAX_MEAN_SHIFT:
            reference = training_set.select_scenarios(~fold_mask)
            moments = compute_moments(form, *reference.get_observed_rows())
            scales, offsets = _compute_standardization(moments, reference.input_noise)
        convert = partial(convert_terms, form, scales, offsets)
        path = solve_ridge_path(
            convert(np.ascontiguousarray(convert(moments.gram).T)),
            convert(moments.cross_products),
            moments.total_weight,
            compute_term_noise(form, scales * reference.input_noise),
            penalties,
        )
        inputs = reference.scale_inputs(series[:, fold_mask]).reshape(-1, len(scales))
        terms = form.compute_terms(NUMPY, inputs * scales + offsets)
        # The terms' means in the fold's standardisation, where the inputs' means are zero.
        means = convert(moments.term_means[:, None]).T + form.compute_terms(NUMPY, offsets[None])
        yield reference.unscale_outputs(moments.output_means + (terms - means) @ path)


def _compute_standardization(moments: Moments, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the scale and offset that standardise each input. Both are 0 if it is constant."""
    input_count = len(noise)
    stds = np.sqrt(moments.gram.diagonal()[:input_count] / moments.total_weight)
    scales = 1 / np.where(stds > np.maximum(MAX_CONSTANT_STD * noise, MIN_STD), stds, np.inf)
    return scales, -scales * moments.term_means[:input_count]
