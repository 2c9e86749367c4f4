"""Labelled series in one array, and the merging of such arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from emulators.data.ensemble import Column
from emulators.data.errors import EmulithError, format_list
from emulators.data.labels import normalize_label
from emulators.tables.categorical import (
    CategoricalColumn,
    append_columns,
    describe_row,
    factorize_rows,
)
from emulators.tables.limits import check_size


@dataclass(frozen=True, eq=False)
class LabeledArray:
    """Series by [column, scenario, year], NaN where there is no value.

    A column's variable is a sector, for impacts. `labels` have a row for each scenario.
    `source_slices` has each source's name, column indices and scenario indices, for messages.
    """

    labels: Mapping[str, CategoricalColumn]
    columns: Sequence[Column]
    years: np.ndarray
    values: np.ndarray
    units: Mapping[str, str]
    source_slices: Sequence[tuple[str, np.ndarray, np.ndarray]]
    has_time_axis: bool = True

    @property
    def name(self) -> str:
        """The names of the sources, for messages."""
        return format_list(dict.fromkeys(name for name, _, _ in self.source_slices), 3)

    def take(self, columns: np.ndarray, scenarios: np.ndarray) -> LabeledArray:
        """Select columns and scenarios.

        Args:
            columns: Increasing column indices.
            scenarios: Increasing scenario indices.

        Returns:
            The sub-array.
        """
        parts = [
            (
                name,
                np.flatnonzero(np.isin(columns, part_columns)),
                np.flatnonzero(np.isin(scenarios, part_scenarios)),
            )
            for name, part_columns, part_scenarios in self.source_slices
        ]
        return replace(
            self,
            labels={name: categorical.take(scenarios) for name, categorical in self.labels.items()},
            columns=[self.columns[index] for index in columns],
            values=self.values[np.ix_(columns, scenarios)],
            source_slices=parts,
        )

    def find_source_name(self, column: int, scenario: int) -> str:
        """Find the source that has a series, or should have it.

        Args:
            column: The column's index.
            scenario: The scenario's index.

        Returns:
            The names of the matching sources.
        """
        parts = [part for part in self.source_slices if column in part[1]]
        names = [name for name, _, scenarios in parts if scenario in scenarios]
        return format_list(dict.fromkeys(names or [name for name, _, _ in parts]), 3)

    def describe_missing_values(self, column: int, scenario: int, years: np.ndarray) -> str:
        """Describe the missing or infinite values of a series.

        Args:
            column: The column's index.
            scenario: The scenario's index.
            years: The affected years.

        Returns:
            A sentence for an error message.
        """
        suffix = f" in {format_list(years, 5)}" if self.has_time_axis else ""
        return (
            f"{self.find_source_name(column, scenario)}: {self.columns[column]} is missing or not "
            f"finite for {describe_row(self.labels, scenario)}{suffix}."
        )


def merge_arrays(
    labeled_arrays: Sequence[LabeledArray], keep_spelling: bool = False
) -> LabeledArray:
    """Merge arrays that have the same label names.

    Args:
        labeled_arrays: The arrays.
        keep_spelling: Keep each scenario's labels as one of its sources spells them.

    Returns:
        One array over all columns, scenarios and years.

    Raises:
        EmulithError: If two arrays have the same cell, units conflict, or the result is too large.
    """
    if len(labeled_arrays) == 1:
        return labeled_arrays[0]
    raw_labels = {
        name: append_columns([labeled_array.labels[name] for labeled_array in labeled_arrays])
        for name in labeled_arrays[0].labels
    }
    labels = {name: categorical.merge_spellings(name) for name, categorical in raw_labels.items()}
    sizes = [labeled_array.values.shape[1] for labeled_array in labeled_arrays]
    scenario_ids, example_rows = factorize_rows(labels.values(), sum(sizes))
    canonical_names: dict[tuple[int, str], str] = {}
    columns: dict[Column, int] = {}
    units: dict[str, str] = {}

    def get_canonical_name(kind: int, name: str) -> str:
        return canonical_names.setdefault((kind, normalize_label(name)), name)

    source_slices = []
    for labeled_array, scenarios in zip(
        labeled_arrays, np.split(scenario_ids, np.cumsum(sizes)), strict=False
    ):
        array_columns = [
            Column(get_canonical_name(0, name), region and get_canonical_name(1, region))
            for name, region in labeled_array.columns
        ]
        if len(set(array_columns)) < len(
            array_columns
        ):  # such as T and t, which one table keeps apart
            array_columns = list(labeled_array.columns)
        indices = np.array([columns.setdefault(column, len(columns)) for column in array_columns])
        source_slices.append((labeled_array.name, indices, scenarios))
        for name, unit in labeled_array.units.items():
            record_unit(units, get_canonical_name(0, name), unit, labeled_array.name)

    years = np.unique(np.concatenate([labeled_array.years for labeled_array in labeled_arrays]))
    check_size(
        len(columns) * len(example_rows) * len(years),
        format_list((labeled_array.name for labeled_array in labeled_arrays), 3),
    )
    values = np.full((len(columns), len(example_rows), len(years)), np.nan)
    labels = raw_labels if keep_spelling else labels
    labels = {name: categorical.take(example_rows) for name, categorical in labels.items()}
    merged = LabeledArray(
        labels, list(columns), years, values, units, source_slices, labeled_arrays[0].has_time_axis
    )
    is_filled = np.zeros(len(columns), bool)
    for labeled_array, (_, indices, scenarios) in zip(labeled_arrays, source_slices, strict=True):
        axes = [indices, scenarios]
        if len(labeled_array.years) < len(years):
            axes.append(np.searchsorted(years, labeled_array.years))
        is_new = not is_filled[indices].any()
        is_filled[indices] = True
        if is_new:
            values[np.ix_(*axes)] = labeled_array.values
            continue
        existing_values = values[np.ix_(*axes)]
        overlap_mask = ~(np.isnan(existing_values) | np.isnan(labeled_array.values))
        if overlap_mask.any():
            column, row, _ = map(int, np.unravel_index(overlap_mask.argmax(), overlap_mask.shape))
            raise EmulithError(
                f"{labeled_array.columns[column]} is given twice for "
                f"{describe_row(labeled_array.labels, row)}, "
                f"in {merged.find_source_name(indices[column], scenarios[row])}. If the file names "
                "distinguish the runs, name the label in a pattern, such as runs/{gcm}.csv."
            )
        values[np.ix_(*axes)] = np.fmax(existing_values, labeled_array.values)
    return merged


def record_unit(units: dict[str, str], name: str, unit: str, source: str) -> None:
    """Record a variable's unit.

    Args:
        units: The units so far, updated in place.
        name: The variable.
        unit: Its unit; "" is skipped.
        source: The source's name, for messages.

    Raises:
        EmulithError: If the variable already has another unit.
    """
    if unit and units.setdefault(name, unit) != unit:
        raise EmulithError(f"{source}: {name} is in both {units[name]!r} and {unit!r}.")
