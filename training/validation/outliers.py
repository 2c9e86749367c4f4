"""Screening an ensemble for fill values, and for cells and runs that are gross outliers."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from emulators.data.blocks import split_into_blocks
from emulators.data.ensemble import Column, Ensemble
from emulators.data.errors import EmulithError, format_list
from training.validation.folds import list_labels

# An outlying cell is this many times further from its series' median than any ordinary cell.
MIN_CELL_RATIO = 20.0
MAX_OUTLIER_FRACTION = 0.25
MIN_ORDINARY_CELLS = 8
# Conventional markers of missing data. NetCDF's and CMIP's are above the magnitude.
FILL_VALUES = (
    99.9,
    99.99,
    999.0,
    999.9,
    999.99,
    9999.0,
    9999.9,
    32767.0,
    32768.0,
    99999.0,
    999999.0,
)
MIN_FILL_MAGNITUDE = 1e15
# An outlying run lies this many widths outside the band of the other runs, as a root mean square.
MIN_RUN_DISTANCE = 1.0
MIN_RUN_COUNT = 8
# The band omits this fraction of the runs at each end, so that failed runs do not mask each other.
TRIMMED_FRACTION = 0.01
MAX_LISTED = 3


@dataclass(frozen=True, eq=False)
class _Cells:
    """The cells of `mask` in the `series` [scenario, year] called `name`."""

    name: str
    series: np.ndarray
    mask: np.ndarray
    years: np.ndarray | None

    def describe(self, ensemble: Ensemble) -> str:
        """Format the cell of the largest magnitude, and the number of cells."""
        index = np.where(self.mask, np.abs(self.series), -1).argmax()
        scenario, year = np.unravel_index(index, self.mask.shape)
        location = describe_scenario(ensemble, int(scenario))
        if self.years is not None:
            location += f" in {self.years[year]}"
        others = f" (one of {self.mask.sum()} such cells)" if self.mask.sum() > 1 else ""
        return f"{self.name} is {self.series[scenario, year]:g} for {location}{others}"


def screen_ensemble(
    ensemble: Ensemble, variables: Collection[str] | None = None
) -> tuple[Ensemble, list[str]]:
    """Exclude fill values, and report other gross outliers, which may be real.

    Args:
        ensemble: The data to screen. It is not modified.
        variables: The drivers to screen, by default all.

    Returns:
        The ensemble, with NaN in place of fill values, and warnings.

    Raises:
        EmulithError: If a driver has a fill value.
    """
    outlying_cells, fill_cells = _screen_drivers(ensemble, variables), []
    values, years = ensemble.values, ensemble.years if ensemble.has_time_axis else None
    ordinary_mask = np.ones(len(values), bool)
    for index, cell_mask in _find_outlying_cells(ensemble.values).items():
        name, series = "/".join(ensemble.targets[index]), ensemble.values[index]
        if (fill_mask := cell_mask & _is_fill_value(series)).any():
            fill_cells.append(_Cells(name, series, fill_mask, years))
            values = values.copy() if values is ensemble.values else values
            values[index][fill_mask] = np.nan
            cell_mask = _find_outlying_cells(values[index, None]).get(0, np.zeros_like(fill_mask))
        if cell_mask.any():
            outlying_cells.append(_Cells(name, series, cell_mask, years))
            ordinary_mask[index] = False
    run_mask = np.concatenate([_find_outlying_runs(values[b]) for b in split_into_blocks(values)])
    run_mask &= ordinary_mask[:, None]
    target_counts = run_mask.sum(axis=0)
    runs = np.argsort(-target_counts, kind="stable")[: np.count_nonzero(target_counts)].tolist()

    def describe_run(scenario: int) -> str:
        names = ("/".join(ensemble.targets[i]) for i in np.flatnonzero(run_mask[:, scenario]))
        return f"{describe_scenario(ensemble, scenario)} in {format_list(names, MAX_LISTED)}"

    def describe_cells(cells: _Cells) -> str:
        return cells.describe(ensemble)

    findings = {
        "Fill values are not fitted or scored": _join_findings(fill_cells, describe_cells),
        "These cells are gross outliers": _join_findings(outlying_cells, describe_cells),
        "These runs lie far outside all others": _join_findings(runs, describe_run),
    }
    warnings = [f"{title}: {text}." for title, text in findings.items() if text]
    return replace(ensemble, values=values) if fill_cells else ensemble, warnings


def describe_scenario(ensemble: Ensemble, scenario: int) -> str:
    """Format the labels of the scenario at index `scenario`, as in `(gcm=a, rcp=b)`."""
    labels = ensemble.scenarios[list_labels(ensemble)].iloc[scenario]
    return f"({', '.join(f'{label}={value}' for label, value in labels.items())})"


def _join_findings[Finding](findings: list[Finding], describe: Callable[[Finding], str]) -> str:
    omitted_count = len(findings) - 2 * MAX_LISTED
    remainder = [f"and {omitted_count} more"] if omitted_count > 0 else []
    return "; ".join([*map(describe, findings[: 2 * MAX_LISTED]), *remainder])


def _screen_drivers(ensemble: Ensemble, variables: Collection[str] | None) -> list[_Cells]:
    drivers, findings = ensemble.drivers, []

    def is_screened(column: Column) -> bool:
        return variables is None or column.variable in variables

    static = {c: v for c, v in drivers.static.items() if v.dtype.kind == "f" and is_screened(c)}
    indices = [index for index, column in enumerate(drivers.columns) if is_screened(column)]
    series = drivers.values.take(indices, axis=2).transpose(2, 0, 1)
    for columns, values, years in (
        ([drivers.columns[index] for index in indices], series, drivers.years),
        (list(static), np.array(list(static.values()))[..., None], None),
    ):
        for index, cell_mask in _find_outlying_cells(values).items():
            cells = _Cells(str(columns[index]), values[index], cell_mask, years)
            if (fill_mask := cell_mask & _is_fill_value(cells.series)).any():
                cell = replace(cells, mask=fill_mask).describe(ensemble)
                raise EmulithError(
                    f"The driver {cell}, a fill value. Correct it, or remove the run."
                )
            findings.append(cells)
    return findings


def _find_outlying_cells(values: np.ndarray) -> dict[int, np.ndarray]:
    """Find the few cells that a wide gap separates from all the others of their series.

    Returns a mask [scenario, year] for each series of `values` [series, scenario, year] with any.
    """
    masks = {}
    for block in split_into_blocks(values):
        rows = np.ascontiguousarray(values[block]).reshape(len(values[block]), -1)
        for index in np.flatnonzero(_has_long_tail(rows)).tolist():
            ordered = np.sort(rows[index][~np.isnan(rows[index])])
            median = ordered[len(ordered) // 2]
            deviations = np.sort(np.abs(ordered[ordered != median] - median))
            start = max(MIN_ORDINARY_CELLS, int(len(deviations) * (1 - MAX_OUTLIER_FRACTION))) - 1
            tail = deviations[start:]
            if len(gaps := np.flatnonzero(tail[1:] > MIN_CELL_RATIO * tail[:-1])):
                series_index = block.start + index
                masks[series_index] = np.abs(values[series_index] - median) > tail[gaps[0]]
    return masks


def _has_long_tail(rows: np.ndarray) -> np.ndarray:
    """A necessary condition for outlying cells that needs no sort, for each of `rows`.

    The ordinary cells lie within 1 / `MIN_CELL_RATIO` of the range on each side of the median, and
    so in five adjacent bins of a histogram whose bins are half that wide.
    """
    bin_count = int(2 * MIN_CELL_RATIO) + 1
    low, high = (ufunc.reduce(rows, axis=1, keepdims=True) for ufunc in (np.fmin, np.fmax))
    positions = rows - low
    positions /= np.where(high > low, (high - low) / (bin_count - 1), 1)
    # NaN goes to an extra bin.
    bins = np.fmin(positions, bin_count, out=positions).astype(int)
    bins += (bin_count + 1) * np.arange(len(rows))[:, None]
    histograms = np.bincount(bins.ravel(), minlength=len(rows) * (bin_count + 1))
    totals = histograms.reshape(len(rows), -1)[:, :-1].cumsum(axis=1)
    window_counts = np.maximum(totals[:, 4], (totals[:, 5:] - totals[:, :-5]).max(axis=1))
    return (high > low)[:, 0] & (window_counts >= (1 - MAX_OUTLIER_FRACTION) * totals[:, -1] - 2)


def _is_fill_value(series: np.ndarray) -> np.ndarray:
    magnitudes = np.abs(series)
    is_marker = np.isin(
        np.minimum(magnitudes, 1e30).astype(np.float32), np.array(FILL_VALUES, np.float32)
    )
    return is_marker | (magnitudes >= MIN_FILL_MAGNITUDE)


def _find_outlying_runs(values: np.ndarray) -> np.ndarray:
    """A mask [target, scenario] of outlying runs, each compared in the years that it has."""
    ordered = np.array(values.swapaxes(1, 2), order="C")
    ordered.sort()
    present_mask = ~np.isnan(values)
    counts = present_mask.sum(axis=1)[..., None]
    trimmed_counts = np.maximum(1, (TRIMMED_FRACTION * counts).astype(int))
    lower, upper = (
        np.take_along_axis(ordered, np.clip(ranks, 0, values.shape[1] - 1), axis=2)
        for ranks in (trimmed_counts, counts - 1 - trimmed_counts)
    )
    # Few runs sample the tails poorly, so the next one may well lie far outside them.
    widths = MIN_RUN_DISTANCE * (1 + 40 / np.maximum(counts, 1)) * (upper - lower)
    lower[counts < MIN_RUN_COUNT] = upper[counts < MIN_RUN_COUNT] = np.nan
    squared_limits = (present_mask @ np.where(counts < MIN_RUN_COUNT, 0, widths**2))[..., 0]
    # `fmax` turns the NaN of a missing value into zero.
    excess = np.fmax(np.maximum(lower.swapaxes(1, 2) - values, values - upper.swapaxes(1, 2)), 0)
    return (np.vecdot(excess, excess) > squared_limits) & (squared_limits > 0)
