"""Computing the variants' blend weights from their validation errors."""

from collections.abc import Mapping

import numpy as np

from training.forms.auto.candidates import Candidate, Network

MAX_BLEND_SIZE = 10
# A simpler blend is preferred if its root mean squared error is greater by at most this fraction.
ERROR_RTOL = 0.015
# A variant is excluded if its RMSE is this many times the best. Its errors could help only
# by cancelling those of others, which seldom recurs on new runs.
MAX_ERROR_RATIO = 1.1

type Blend = Mapping[Candidate, np.ndarray]


def compute_blend(variant_counts: Mapping[Candidate, int], products: np.ndarray) -> Blend:
    """Weight the variants, preferring few and simple candidates.

    Args:
        variant_counts: The number of variants of each candidate, in order of preference.
        products: The mean products of the variants' errors, [variant, variant].

    Returns:
        The weights of each selected candidate's variants, which sum to one over all candidates.
        The selection is the first single candidate whose error is within `ERROR_RTOL` of the best
        blend's, or else the shortest such prefix of the candidates. It is empty if all diverged.
    """
    candidate_indices = np.repeat(np.arange(len(variant_counts)), list(variant_counts.values()))
    errors = products.diagonal()
    valid_mask = np.isfinite(errors)
    if not valid_mask.any():
        return {}
    products = np.where(valid_mask & valid_mask[:, None], products, 0)
    for index, candidate in enumerate(variant_counts):
        if isinstance(candidate, Network):
            # Both variants would double the stacks. Saturation must show that it helps.
            plain, saturated = np.flatnonzero(candidate_indices == index)
            has_helped = (1 + ERROR_RTOL) ** 2 * errors[saturated] < errors[plain]
            valid_mask[plain if has_helped or not valid_mask[plain] else saturated] = False
    valid_mask &= errors <= MAX_ERROR_RATIO**2 * errors[valid_mask].min()
    weights, error = _select_variants(products, valid_mask)
    single_masks = [candidate_indices == index for index in range(len(variant_counts))]
    prefix_masks = [candidate_indices <= index for index in range(len(variant_counts))]
    for allowed_mask in (*single_masks, *prefix_masks):
        if (allowed_mask & valid_mask).any():
            weights, subset_error = _select_variants(products, allowed_mask & valid_mask)
            if subset_error <= (1 + ERROR_RTOL) ** 2 * error:
                break
    return {
        candidate: weights[mask]
        for candidate, mask in zip(variant_counts, single_masks, strict=True)
        if weights[mask].any()
    }


def _select_variants(products: np.ndarray, allowed_mask: np.ndarray) -> tuple[np.ndarray, float]:
    """Run forward selection with replacement (Caruana et al. 2004). Returns weights and MSE."""
    counts = np.zeros(len(products))
    best = counts, np.inf
    for size in range(1, MAX_BLEND_SIZE + 1):
        added_errors = np.where(allowed_mask, 2 * products @ counts + products.diagonal(), np.inf)
        counts[added_errors.argmin()] += 1
        if (error := counts @ products @ counts / size**2) < best[1]:
            best = counts / size, error
    return best
