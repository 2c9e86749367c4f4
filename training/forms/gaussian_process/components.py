"""Dividing a training set's targets among Gaussian processes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

# The leading principal components differ most in smoothness and noise, so the blocks that share
# hyperparameters grow. The last block has all the remaining components.
BLOCK_STARTS = 0, 1, 2, 4, 8
# The omitted components have at most this fraction of the variance of one target, on average.
MAX_OMITTED_VARIANCE = 1e-7
# A decomposition of more rows and more targets than this is randomised.
MAX_COMPONENTS = 256


@dataclass(frozen=True, eq=False)
class ComponentBlock:
    """The components that one process fits.

    Attributes:
        target_indices: The training set's targets that the components add to.
        values: [row, component].
        loadings: The map from components to standardised targets, [component, target].
        includes_mean: Whether this block's model adds the targets' means, as one block must.
    """

    target_indices: np.ndarray
    values: np.ndarray
    loadings: np.ndarray
    includes_mean: bool = True


def split_outputs(
    outputs: np.ndarray,
    weights: np.ndarray,
    sectors: np.ndarray,
    max_separate: int,
    block_starts: Sequence[int],
    seed: int,
) -> Iterator[ComponentBlock]:
    """Yield each target of a small sector, and blocks of a large sector's principal components.

    Args:
        outputs: The standardised values, [row, target].
        weights: [row].
        sectors: The sector of each target.
        max_separate: The most targets that a small sector has.
        block_starts: The first component of each block, starting with 0.
        seed: The seed of a randomised decomposition.
    """
    for sector in np.unique(sectors):
        indices = np.flatnonzero(sectors == sector)
        if len(indices) <= max_separate:
            for index in indices[:, None]:
                yield ComponentBlock(index, outputs[:, index], np.ones((1, 1)))
            continue
        values = outputs[:, indices]
        loadings = compute_loadings(values * np.sqrt(weights)[:, None], seed)
        starts = [start for start in block_starts if start < len(loadings)]
        for start, stop in pairwise([*starts, len(loadings)]):
            block = loadings[start:stop]
            yield ComponentBlock(indices, values @ block.T, block, includes_mean=not start)


def compute_loadings(values: np.ndarray, seed: int) -> np.ndarray:
    """Return at least one orthonormal principal direction [component, target] of `values`."""
    subspace = None
    if values.shape[1] > MAX_COMPONENTS:
        sketch = values.T
        if len(values) > MAX_COMPONENTS:
            # One power iteration from a random start.
            start = np.random.default_rng(seed).normal(size=(values.shape[1], MAX_COMPONENTS))
            sketch = values.T @ np.linalg.qr(values @ start).Q
        subspace = np.linalg.qr(sketch).Q
        values = values @ subspace
    variances, directions = np.linalg.eigh(values.T @ values)
    keep_mask = variances.cumsum() > MAX_OMITTED_VARIANCE * variances.sum()
    keep_mask[-1] = True
    loadings = directions[:, keep_mask].T[::-1]
    return loadings if subspace is None else loadings @ subspace.T
