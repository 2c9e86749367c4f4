"""Means over area and time (Takakura et al. 2021, Eqs. 8-12), streamed from the files."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from physics.aggregate.fields import Block, Field
from physics.aggregate.schedule import Steps

# Each period's months, counted from January of its year. DJF starts in the previous December.
QUARTERS = {f"q{number + 1}": range(3 * number, 3 * number + 3) for number in range(4)}
SEASONS = {"djf": range(-1, 2), "mam": range(2, 5), "jja": range(5, 8), "son": range(8, 11)}


class Segments(NamedTuple):
    """Runs of consecutive steps that lie in one averaging period and miss the same cells.

    `months` (of the first step, since year 0) and `days` are by segment. `means`, in the output
    unit, and `coverage`, the fraction of a region's weight that has data, are [segment, region].
    """

    months: np.ndarray
    days: np.ndarray
    means: np.ndarray
    coverage: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence[Segments]) -> Segments:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def reduce_field(
    field: Field, weights: sparse.csr_array, steps: Steps, period_months: int
) -> Segments:
    """Average the selected `steps` of a field over periods of `period_months`, and over regions.

    `weights` is [region, cell]; each row sums to 1, or is empty.
    """
    runs = np.flatnonzero(np.diff(steps.keep_mask, prepend=False, append=False)).reshape(-1, 2)
    return Segments.concatenate(
        [
            _reduce_block(field, block, weights, steps, period_months)
            for start, stop in runs.tolist()
            for block in field.read_blocks(start, stop)
        ]
    )


def compute_period_means(
    segments: Segments, years: np.ndarray, months: range, min_coverage: float
) -> np.ndarray:
    """Return day-weighted means over `months` of each of `years`: [region, year].

    A mean is NaN if, in any segment, the region has under `min_coverage` of its best coverage.
    """
    is_sparse = segments.coverage < min_coverage * segments.coverage.max(axis=0)
    means = np.where(is_sparse, np.nan, segments.means)
    segment_years, offsets = np.divmod(segments.months - months.start, 12)
    keep_mask = (offsets < len(months)) & np.isin(segment_years, years)
    indices, days = years.searchsorted(segment_years[keep_mask]), segments.days[keep_mask]
    totals = np.zeros((years.size, means.shape[1]))
    np.add.at(totals, indices, means[keep_mask] * days[:, None])
    total_days = np.bincount(indices, days, years.size)
    if months.start < 0:  # The previous December need not be in a complete year.
        december_days = np.bincount(indices, days * (offsets[keep_mask] == 0), years.size)
        expected_days = np.bincount(indices, days * (offsets[keep_mask] == 1), years.size)
        total_days[~np.isclose(december_days, expected_days)] = np.nan  # As long as January.
    return totals.T / total_days


def _reduce_block(
    field: Field, block: Block, weights: sparse.csr_array, steps: Steps, period_months: int
) -> Segments:
    # Averaging over time comes first, as it is the cheaper step and leaves little for the other.
    months, days, month_days, _ = (column[block.steps] for column in steps)
    is_start = np.append(True, np.diff(months // period_months) != 0)
    if block.has_gaps:
        missing_mask = np.isnan(block.values)
        is_start[1:] |= (missing_mask[1:] != missing_mask[:-1]).any(axis=1)
    edges = np.append(np.flatnonzero(is_start), is_start.size)
    segment_days = np.add.reduceat(days, edges[:-1])

    conversion = field.conversion
    step_weights = days / np.repeat(segment_days, np.diff(edges))
    step_weights *= conversion.compute_calendar_factors(month_days)
    entries = (step_weights.astype(block.values.dtype), np.arange(days.size), edges)
    maps = sparse.csr_array(entries) @ block.values

    if block.has_gaps:
        np.putmask(maps, missing_mask[is_start], 0)
        coverage = np.array([weights @ ~cells for cells in missing_mask[is_start]])
    else:
        coverage = np.tile(np.diff(weights.indptr) > 0, (len(maps), 1)).astype(float)
    sums = np.array([weights @ cells for cells in maps])
    means = field.packing.scale * sums / np.where(coverage > 0, coverage, np.nan)
    means += field.packing.offset * np.add.reduceat(step_weights, edges[:-1])[:, None]
    means = conversion.scale * means + conversion.offset
    return Segments(months[is_start], segment_days, means, coverage)
