"""Targets that are the sum of other targets (`sum_of`)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from emulators.data.ensemble import Target
from emulators.ops.interface import Array, Operations


@dataclass(frozen=True, eq=False)
class Totals:
    """The totals among some targets. No model adds to a total, and no total is a part.

    Attributes:
        indices: The index of each total among the targets.
        part_indices: The indices [total, part] of each total's parts. A total with fewer parts
            than another is padded with its own index.
    """

    indices: np.ndarray
    part_indices: np.ndarray

    def step(self, ops: Operations, values: Array) -> Array:
        """Return `values` [1, row, target], whose totals are zero, with the totals added."""
        sums = ops.sum(ops.gather(values, self.part_indices))
        return ops.scatter_add(values, sums, self.indices[:, None])

    def write_sums(self, values: np.ndarray) -> None:
        """Replace each total in `values` [target, ...] by the sum of its parts, in place."""
        values[self.indices] = 0
        values[self.indices] = sum(values[indices] for indices in self.part_indices.T)

    def include_parts(self, target_mask: np.ndarray) -> np.ndarray:
        """Return `target_mask` [target] with the parts of its totals added."""
        result = target_mask.copy()
        result[self.part_indices[target_mask[self.indices]]] = True
        return result


def find_totals(targets: Sequence[Target], parts: Mapping[str, Sequence[str]]) -> Totals | None:
    """Match each total with the parts that exist in its region.

    Args:
        targets: The (sector, region) of each target.
        parts: The sectors that each total's sector is the sum of.

    Returns:
        The totals, or None if there is none.
    """
    total_indices = [index for index, (sector, _) in enumerate(targets) if sector in parts]
    if not total_indices:
        return None
    indices = {target: index for index, target in enumerate(targets)}
    part_indices = np.repeat(np.array(total_indices)[:, None], max(map(len, parts.values())), 1)
    for row, index in zip(part_indices, total_indices, strict=True):
        sector, region = targets[index]
        row[: len(parts[sector])] = [indices.get(Target(n, region), index) for n in parts[sector]]
    return Totals(np.array(total_indices), part_indices)
