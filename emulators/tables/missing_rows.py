"""The `missing_rows` option: whether an absent impact is a gap or a zero."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from emulators.data.errors import EmulithError, make_unknown_name_error
from emulators.tables.categorical import describe_row
from emulators.tables.driver_years import find_covered_years
from emulators.tables.impact_arrays import Impacts
from emulators.tables.joining import JoinedArray
from emulators.tables.request import ReadRequest
from emulators.tables.rows import TableRows

MISSING_ROWS_CHOICES = ("error", "skip", "zero")
# Gaps look like omitted zeros if the mean percentile rank of the magnitudes beside them is below
# both this value and 0.5 by this many standard errors. Random gaps give 0.5. Our assumption.
MAX_NEIGHBOUR_RANK = 0.35
MIN_RANK_Z_SCORE = 4


def resolve_missing_rows(
    impacts: Impacts,
    tables: Sequence[TableRows],
    joined: Sequence[JoinedArray],
    missing_rows: str | None,
    request: ReadRequest,
) -> Impacts:
    """Apply `missing_rows` to the gaps in the impacts.

    Args:
        impacts: The impacts, NaN where a row is absent or blank.
        tables: The rows that they were read from.
        joined: Their drivers.
        missing_rows: "zero" fills the gaps wherever the run has drivers. "skip" keeps them.
            "error" or None keeps them too, unless they look like zeros that were not written.
        request: The selected period, and the notes to add to.

    Returns:
        The impacts, filled if requested.

    Raises:
        EmulithError: If `missing_rows` is unknown, or the meaning of the gaps is ambiguous.
    """
    if missing_rows not in (None, *MISSING_ROWS_CHOICES):
        raise make_unknown_name_error("`missing_rows`", missing_rows, MISSING_ROWS_CHOICES)
    if missing_rows == "zero":
        _check_no_blank_values(tables)
        return _fill_with_zeros(impacts, joined, request)
    missing_mask = np.isnan(impacts.values)
    if not missing_mask.any():
        return impacts
    if missing_rows != "skip":
        if any(rows.omits_zeros for rows in tables):
            reason = "GAMS, whose heading `Val` the table has, writes no zeros"
            raise _make_ambiguous_gap_error(impacts, missing_mask, reason)
        if _gaps_border_small_values(impacts.values, missing_mask):
            reason = "The table has no zero, and the values beside its gaps are small"
            raise _make_ambiguous_gap_error(impacts, missing_mask, reason)
    has_series = ~missing_mask.all(axis=2, keepdims=True)
    gap_mask = missing_mask & has_series & ~missing_mask.all(axis=1, keepdims=True)
    if gap_mask.any():
        request.notes.add(
            "Fitted and scored without the impacts that are missing in some years",
            [f"{gap_mask.sum():,} values, such as {_describe_first(impacts, gap_mask)}"],
        )
    return impacts


def _gaps_border_small_values(values: np.ndarray, missing_mask: np.ndarray) -> bool:
    """Return whether `values` has no zero, and unusually small magnitudes beside its gaps."""
    if (values == 0).any():
        return False
    # A year that a run lacks for all targets, or a target in all runs, is no evidence.
    gap_mask = (
        missing_mask
        & ~missing_mask.all(axis=0, keepdims=True)
        & ~missing_mask.all(axis=1, keepdims=True)
    )
    is_neighbour = np.zeros_like(gap_mask)
    is_neighbour[..., 1:] |= gap_mask[..., :-1]
    is_neighbour[..., :-1] |= gap_mask[..., 1:]
    is_neighbour &= ~missing_mask
    ranks = []
    for target in np.flatnonzero(is_neighbour.any(axis=(1, 2))):
        magnitudes = np.sort(np.abs(values[target][~missing_mask[target]]))
        neighbours = np.abs(values[target][is_neighbour[target]])
        positions = [np.searchsorted(magnitudes, neighbours, side) for side in ("left", "right")]
        ranks.append(np.mean(positions, axis=0) / len(magnitudes))
    if not ranks:
        return False
    standard_error = np.sqrt(1 / (12 * is_neighbour.sum()))
    threshold = min(MAX_NEIGHBOUR_RANK, 0.5 - MIN_RANK_Z_SCORE * standard_error)
    return bool(np.concatenate(ranks).mean() < threshold)


def _make_ambiguous_gap_error(
    impacts: Impacts, missing_mask: np.ndarray, reason: str
) -> EmulithError:
    return EmulithError(
        f"{impacts.source_name} lacks {missing_mask.sum():,} of {missing_mask.size:,} values, such "
        f"as {_describe_first(impacts, missing_mask)}. {reason}. If absent rows are zeros, set "
        "`missing_rows: zero` under `data` (for `emulith init`, --missing-rows zero). If they "
        "were not simulated, set it to `skip`."
    )


def _describe_first(impacts: Impacts, mask: np.ndarray) -> str:
    target, scenario, year = np.unravel_index(mask.argmax(), mask.shape)
    suffix = f" in {impacts.years[year]}" if impacts.has_time_axis else ""
    return (
        f"{'/'.join(impacts.targets[target])} for {describe_row(impacts.labels, scenario)}{suffix}"
    )


def _check_no_blank_values(tables: Sequence[TableRows]) -> None:
    """Raise EmulithError for a long table's blank value, which is unknown and not absent."""
    for rows in tables:
        if "year" in rows.key_columns or not (rows.has_time_axis or rows.is_dense):
            (values,) = rows.values.values()
            if np.isnan(values).any():
                raise EmulithError(
                    f"{rows.locate_row(int(np.isnan(values).argmax()))}: value is blank, but "
                    "`missing_rows: zero` only fills absent rows. Give a number, or delete the row."
                )


def _fill_with_zeros(
    impacts: Impacts, joined: Sequence[JoinedArray], request: ReadRequest
) -> Impacts:
    """Fill the gaps, and the earlier years on the impacts' step, wherever a run has drivers."""
    years = impacts.years
    first_years = [array.years[0] for array, _ in joined if array.has_time_axis]
    earlier_years = years[:0]
    if first_years and len(years) > 1:
        step = years[1] - years[0]
        start = int(max(*first_years, request.selection.first_year))
        earlier_years = np.arange(years[0] - step, start - 1, -step)[::-1]
    years = np.concatenate([earlier_years, years])
    has_drivers = np.ones((impacts.values.shape[1], len(years)), bool)
    for array, scenario_indices in joined:
        has_drivers &= find_covered_years(array, years).all(axis=0)[scenario_indices]
    values = np.pad(
        impacts.values, [(0, 0), (0, 0), (len(earlier_years), 0)], constant_values=np.nan
    )
    fill_mask = np.isnan(values) & has_drivers
    values[fill_mask] = 0
    year_mask = ~np.isnan(values).all(axis=(0, 1))
    if fill_mask.any():
        request.notes.add("Absent impacts taken as zero", [f"{fill_mask.sum():,} values"])
        request.notes.add(
            "Years before the first impact, taken as zero (restrict them with `select`)",
            earlier_years[year_mask[: len(earlier_years)]],
        )
    return replace(impacts, years=years[year_mask], values=values[:, :, year_mask])
