"""Stepwise selection of each target's terms by AIC, for many targets at once."""

import numpy as np

from training.forms.polynomial.least_squares import SINGULAR_VALUE_RTOL

# Targets are solved in blocks whose swept matrices have about this many values, to fit the cache.
BLOCK_VALUE_COUNT = 2**16


def solve_stepwise(
    terms: np.ndarray, outputs: np.ndarray, noise: np.ndarray | float = 0
) -> np.ndarray:
    """Select each target's terms, and fit them by least squares.

    From the intercept alone, each step adds or drops the one term that lowers AIC most.

    Args:
        terms: The centred design matrix, [row, term].
        outputs: The centred values to fit, [row, target].
        noise: The rounding error of each term. A term that differs from a combination of the
            selected ones by no more than that is not added.

    Returns:
        The coefficients [term, target], which are zero for the terms that are not selected.
    """
    gram, cross_products = terms.T @ terms, outputs.T @ terms
    totals = np.einsum("rt,rt->t", outputs, outputs)
    # The square of a balanced indicator is constant, so it is pure rounding error once centred.
    noise = np.broadcast_to(np.maximum(noise, SINGULAR_VALUE_RTOL), len(gram))
    block_size = max(1, BLOCK_VALUE_COUNT // gram.size)
    blocks = [slice(start, start + block_size) for start in range(0, len(totals), block_size)]
    coefficients = [
        _select_terms(gram, cross_products[block], totals[block], len(terms), noise)
        for block in blocks
    ]
    return np.concatenate(coefficients).T


def _select_terms(
    gram: np.ndarray,
    cross_products: np.ndarray,
    totals: np.ndarray,
    row_count: int,
    noise: np.ndarray,
) -> np.ndarray:
    """Return coefficients [target, term]. Each step is one sweep (Goodnight 1979) per target."""
    swept = np.empty((len(totals), len(gram) + 1, len(gram) + 1))
    swept[:, :-1, :-1], swept[:, -1, -1] = gram, totals
    swept[:, :-1, -1] = swept[:, -1, :-1] = cross_products
    coefficients = np.zeros(cross_products.shape)
    selected_mask = np.zeros(cross_products.shape, bool)
    targets, noise_squares = np.arange(len(totals)), row_count * noise**2
    while len(targets):
        squares, pivots = swept[:, -1, -1:], swept.diagonal(axis1=1, axis2=2)[:, :-1]
        used_mask = selected_mask.any(axis=0)
        noise_floor = noise_squares + np.vecmat(
            (selected_mask * noise_squares)[:, used_mask], swept[:, :-1, :-1][:, used_mask] ** 2
        )
        eligible_mask = selected_mask | (
            (pivots > np.maximum(1e-9 * gram.diagonal(), noise_floor))
            & (selected_mask.sum(axis=1, keepdims=True) < row_count - 2)
        )
        inexact_mask = squares > 1e-12 * totals[targets, None]
        reductions = swept[:, :-1, -1] ** 2 / np.where(eligible_mask, pivots, np.inf)
        ratios = (squares - reductions) / np.where(inexact_mask, squares, 1)
        aic_changes = row_count * np.log(np.maximum(ratios, 1e-16)) + np.where(selected_mask, -2, 2)
        best_terms = aic_changes.argmin(axis=1)
        active_mask = inexact_mask[:, 0] & (aic_changes.min(axis=1) <= -1e-9)
        if not active_mask.all():
            coefficients[targets] = np.where(selected_mask, swept[:, :-1, -1], 0)
            targets, swept = targets[active_mask], swept[active_mask]
            selected_mask, best_terms = selected_mask[active_mask], best_terms[active_mask]
        _sweep_terms(swept, best_terms)
        selected_mask[np.arange(len(targets)), best_terms] ^= True
    return coefficients


def _sweep_terms(swept: np.ndarray, terms: np.ndarray) -> None:
    """Add or drop one of `terms` in each of the matrices `swept`, in place."""
    indices = np.arange(len(swept))
    columns, pivots = swept[indices, terms], swept[indices, terms, terms]
    swept -= (columns / pivots[:, None])[:, :, None] * columns[:, None]
    swept[indices, terms] = swept[indices, :, terms] = columns / np.abs(pivots[:, None])
    swept[indices, terms, terms] = -1 / pivots
