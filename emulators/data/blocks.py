"""Dividing targets into blocks, which bound temporary arrays and fit in the CPU's cache."""

import math

import numpy as np

BLOCK_VALUE_COUNT = 100_000


def split_into_blocks(values: np.ndarray) -> list[slice]:
    """Return slices of the first axis of `values`, each with about `BLOCK_VALUE_COUNT` values."""
    block_length = math.ceil(BLOCK_VALUE_COUNT / max(1, math.prod(values.shape[1:])))
    return [slice(start, start + block_length) for start in range(0, len(values), block_length)]
