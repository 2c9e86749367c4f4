"""Historical runs, prepended to the scenarios that share their other labels."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress

import numpy as np

from emulators.data.errors import EmulithError
from emulators.tables.categorical import CategoricalColumn, describe_row, factorize_rows
from emulators.tables.labeled_array import LabeledArray
from emulators.tables.notes import HISTORY_ONLY_SERIES, UNMATCHED_HISTORY
from emulators.tables.request import ReadRequest
from emulators.tables.selection import RowSelection


def find_history_labels(
    labels: Mapping[str, CategoricalColumn], selection: RowSelection
) -> np.ndarray:
    """Find the label values that mark a historical run.

    Args:
        labels: The labels, with one row for each scenario.
        selection: The `history` option.

    Returns:
        A mask, [label, scenario].
    """
    return np.array(
        [selection.match_history(name, categorical) for name, categorical in labels.items()], bool
    )


def prepend_history(
    labeled_array: LabeledArray, request: ReadRequest, keep_history: bool = False
) -> LabeledArray:
    """Fill each series before its first value from the historical run with its other labels.

    A historical run that ends before its scenarios is removed, unless `keep_history` is set. One
    that lasts as long as they do is a counterfactual, and stays a scenario if it is selected.

    Args:
        labeled_array: The series.
        request: The options of the read.
        keep_history: Keep the historical runs as scenarios.

    Returns:
        The extended series of the selected scenarios.

    Raises:
        EmulithError: If the selection keeps no scenario.
    """
    history_labels = find_history_labels(labeled_array.labels, request.selection)
    if not history_labels.any() or not labeled_array.has_time_axis:
        return labeled_array
    is_history = history_labels.any(axis=0)
    finite = np.isfinite(labeled_array.values)
    has_values = finite.any(axis=2)
    first_index = finite.argmax(axis=2)
    last_index = len(labeled_array.years) - 1 - finite[:, :, ::-1].argmax(axis=2)
    usable_years = _find_usable_years(
        labeled_array.years, finite[:, ~is_history].any(axis=(0, 1)), request
    )

    values = labeled_array.values.copy()
    is_matched, is_prefix = np.zeros((2, len(is_history)), bool)
    for history, scenarios in _match_scenarios(labeled_array, history_labels):
        is_matched[history] = len(scenarios) > 0
        in_both = has_values[:, [history]] & has_values[:, scenarios]
        if not (in_both & (last_index[:, [history]] < last_index[:, scenarios])).any():
            continue
        is_prefix[history] = True
        before_start = np.arange(len(labeled_array.years)) < first_index[:, scenarios, None]
        fill_mask = in_both[..., None] & before_start & finite[:, [history]] & usable_years
        values[:, scenarios] = np.where(
            fill_mask, labeled_array.values[:, [history]], values[:, scenarios]
        )

    drop_mask = np.zeros(len(is_history), bool)
    if is_prefix.any():
        request.notes.add(
            "Historical rows begin every scenario that shares their other labels",
            (
                f"{name}={text} in {labeled_array.name}"
                for (name, categorical), mask in zip(
                    labeled_array.labels.items(), history_labels, strict=True
                )
                for text in categorical.take(np.flatnonzero(mask & is_prefix)).format_rows()
            ),
        )
    if not keep_history:
        end_index = np.where(has_values, last_index, -1).max(axis=0)
        is_unmatched = (
            is_history & ~is_matched & (end_index < end_index[~is_history].max(initial=-1))
        )
        request.notes.add(
            UNMATCHED_HISTORY,
            (
                f"({describe_row(labeled_array.labels, index)})"
                for index in np.flatnonzero(is_unmatched)
            ),
        )
        drop_mask = is_prefix | is_unmatched
    for name, categorical in labeled_array.labels.items():
        if (selected := request.selection.match_selected(name, categorical)) is not None:
            drop_mask |= ~selected
    if drop_mask.all():
        raise EmulithError(f"{labeled_array.name} has no scenario that the selection keeps.")

    column_mask = has_values[:, ~drop_mask].any(axis=1)
    request.notes.add(HISTORY_ONLY_SERIES, compress(labeled_array.columns, ~column_mask))
    labeled_array = replace(labeled_array, values=values).take(
        np.flatnonzero(column_mask), np.flatnonzero(~drop_mask)
    )
    year_mask = ~np.isnan(labeled_array.values).all(axis=(0, 1))
    return replace(
        labeled_array,
        years=labeled_array.years[year_mask],
        values=labeled_array.values[:, :, year_mask],
    )


def _match_scenarios(
    labeled_array: LabeledArray, history_labels: np.ndarray
) -> list[tuple[int, np.ndarray]]:
    """Pair each historical run with the indices of the scenarios that share its other labels."""
    is_history = history_labels.any(axis=0)
    pairs = []
    # Runs that match on more labels come last, so that their values take precedence.
    for pattern in sorted(np.unique(history_labels.T[is_history], axis=0), key=sum, reverse=True):
        other_labels = [
            categorical.merge_spellings(name)
            for (name, categorical), is_marker in zip(
                labeled_array.labels.items(), pattern, strict=True
            )
            if not is_marker
        ]
        group_ids, _ = factorize_rows(other_labels, len(is_history))
        for history in np.flatnonzero((pattern == history_labels.T).all(axis=1)).tolist():
            pairs.append((history, np.flatnonzero((group_ids == group_ids[history]) & ~is_history)))
    return pairs


def _find_usable_years(
    years: np.ndarray, in_scenarios: np.ndarray, request: ReadRequest
) -> np.ndarray:
    """Return a mask of `years`. Training drivers keep to the scenarios' time step."""
    scenario_years = years[in_scenarios]
    steps = np.unique(np.diff(scenario_years))
    if request.purpose != "training" or len(steps) != 1:
        return np.ones(len(years), bool)
    on_step = (years - scenario_years[0]) % steps[0] == 0
    request.notes.add("Left out historical years between the scenarios' steps", years[~on_step])
    return on_step
