"""The rows that each target has. Targets with the same rows are fitted together."""

from typing import NamedTuple

import numpy as np


class RowPatterns(NamedTuple):
    """The distinct `masks` [pattern, impact year, scenario], and each target's index in them."""

    masks: np.ndarray
    indices: np.ndarray


def find_row_patterns(values: np.ndarray, usable_mask: np.ndarray) -> RowPatterns:
    """Group targets by the rows in which they have a value, in one pass over the data.

    Args:
        values: The impacts [target, scenario, impact year], with NaN for a missing row.
        usable_mask: The rows that can be fitted, [impact year, scenario].

    Returns:
        The patterns, in order of first appearance.
    """
    present_mask = ~np.isnan(values) & usable_mask.T
    codes: dict[bytes, int] = {}
    packed = np.packbits(present_mask.reshape(len(values), -1), axis=1)
    indices = np.array([codes.setdefault(row.tobytes(), len(codes)) for row in packed])
    _, first_targets = np.unique(indices, return_index=True)
    return RowPatterns(present_mask[first_targets].swapaxes(1, 2), indices)
