"""Moments of polynomial terms, which add over folds and convert between standardisations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emulators.forms.polynomial import Polynomial
from emulators.ops.numpy_backend import NUMPY


@dataclass(frozen=True, eq=False)
class Moments:
    """The sufficient statistics of weighted least squares on some rows.

    Attributes:
        total_weight: The sum of the rows' weights.
        term_means: The weighted mean of each term.
        output_means: The weighted mean of each output.
        gram: The weighted sums of products of the centred terms, [term, term].
        cross_products: The same for the centred terms and the outputs, [term, target].
    """

    total_weight: float
    term_means: np.ndarray
    output_means: np.ndarray
    gram: np.ndarray
    cross_products: np.ndarray


def compute_centered_terms(
    form: Polynomial, inputs: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Expand inputs into a design matrix without an intercept.

    Args:
        form: The polynomial.
        inputs: [row, input].
        weights: Each row's weight, or None if all are 1.

    Returns:
        The centred terms [row, term], each row times the square root of its weight, and the means.
    """
    # With a contiguous row axis, NumPy's inner loops are long even if there are few inputs.
    terms = form.compute_terms(NUMPY, np.array(inputs, order="F"))
    means = compute_means(terms, weights)
    terms -= means
    if weights is not None:
        terms *= np.sqrt(weights)[:, None]
    return terms, means


def compute_means(rows: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Return the mean of each column of `rows`, weighted by `weights` unless it is None."""
    weights = np.ones(len(rows)) if weights is None else weights
    return weights @ rows / weights.sum()


def compute_moments(
    form: Polynomial, inputs: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None
) -> Moments:
    """Return the moments of standardised `inputs` [row, input] and `outputs` [row, target]."""
    terms, means = compute_centered_terms(form, inputs, weights)
    output_means = compute_means(outputs, weights)
    outputs = outputs - output_means
    if weights is not None:
        outputs *= np.sqrt(weights)[:, None]
    total_weight = len(terms) if weights is None else weights.sum()
    return Moments(total_weight, means, output_means, terms.T @ terms, terms.T @ outputs)


def merge_moments(parts: Sequence[Moments]) -> Moments:
    """Return the moments of the union of disjoint sets of rows (Chan et al. 1979)."""
    weights = np.array([part.total_weight for part in parts])
    term_means = np.array([part.term_means for part in parts])
    output_means = np.array([part.output_means for part in parts])
    term_mean, output_mean = (compute_means(means, weights) for means in (term_means, output_means))
    weighted_offsets = (term_means - term_mean).T * weights
    gram = weighted_offsets @ (term_means - term_mean)
    cross_products = weighted_offsets @ (output_means - output_mean)
    for part in parts:
        gram += part.gram
        cross_products += part.cross_products
    return Moments(weights.sum(), term_mean, output_mean, gram, cross_products)


def convert_terms(
    form: Polynomial, scales: np.ndarray, offsets: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Apply the linear map from the centred terms of x to those of `scales` x + `offsets`.

    Args:
        form: The polynomial.
        scales: The factor on each input.
        offsets: The constant added to each input.
        values: The terms of x, or sums of their products with other values, [term, column].

    Returns:
        An array of the same shape.
    """
    left, right = form.get_factor_indices(len(scales))
    converted = values * np.concatenate([scales, scales[left] * scales[right]])[:, None]
    converted[len(scales) :] += offsets[right, None] * converted[left]
    converted[len(scales) :] += offsets[left, None] * converted[right]
    return converted
