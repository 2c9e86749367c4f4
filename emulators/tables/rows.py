"""Labelled rows of numbers: what long tables, wide tables and Datasets have in common."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from emulators.tables.categorical import CategoricalColumn, factorize_rows
from emulators.tables.cells import RowLocator
from emulators.tables.request import ReadRequest


@dataclass(frozen=True, eq=False)
class TableRows:
    """The rows of one source.

    Attributes:
        name: The source, for messages.
        locate_row: Names a row in a message.
        key_columns: The labels, and any of `region`, `unit` and `variable` (`sector`, for impacts).
            A long table also has `year`.
        years: Increasing years, or `[0]` without a time axis.
        values: By variable, unless a key column names the variables. Each is [row] in a long
            table, and otherwise [row, year].
        candidate_labels: Columns that become labels only if rows are duplicates without them.
        regions: A Dataset's region mapping.
        source: A Dataset's `source` attribute.
        is_dense: Whether every combination of labels has a row, simulated or not, as in an array.
        has_time_axis: Whether the source has years.
        omits_zeros: Whether the program that wrote the source stores no zeros.
    """

    name: str
    locate_row: RowLocator
    key_columns: Mapping[str, CategoricalColumn]
    years: np.ndarray
    values: Mapping[str, np.ndarray]
    candidate_labels: Mapping[str, CategoricalColumn] = field(default_factory=dict)
    regions: Mapping[str, list[str]] = field(default_factory=dict)
    source: str = ""
    is_dense: bool = True
    has_time_axis: bool = True
    omits_zeros: bool = False

    def __len__(self) -> int:
        return len(next(iter(self.values.values()), ()))

    def filter_rows(self, keep_mask: np.ndarray) -> TableRows:
        """Filter the rows.

        Args:
            keep_mask: A mask, [row].

        Returns:
            The rows where it is True.
        """
        if keep_mask.all():
            return self
        row_indices = np.flatnonzero(keep_mask)
        return replace(
            self,
            locate_row=lambda row: self.locate_row(row_indices[row]),
            key_columns={
                name: categorical.take(row_indices)
                for name, categorical in self.key_columns.items()
            },
            candidate_labels={
                name: categorical.take(row_indices)
                for name, categorical in self.candidate_labels.items()
            },
            values={name: values[row_indices] for name, values in self.values.items()},
        )

    def select_variables(self, request: ReadRequest) -> TableRows:
        """Rename the variables, and drop the rows of those that are not requested.

        Args:
            request: The options of the read.

        Returns:
            The remaining rows.
        """
        if request.series_column not in self.key_columns:
            return self
        categorical = request.rename_variables(self.key_columns[request.series_column])
        rows = replace(self, key_columns={**self.key_columns, request.series_column: categorical})
        if request.purpose == "impacts":
            return rows
        is_requested = [
            request.resolve_variable(name) is not None for name in categorical.format_categories()
        ]
        return rows.filter_rows(categorical.map_categories(is_requested, True))

    def apply_selection(self, request: ReadRequest) -> TableRows:
        """Apply the `select` option.

        Args:
            request: The options of the read.

        Returns:
            The selected and the historical rows.
        """
        keep_mask = np.ones(len(self), bool)
        for name, categorical in {**self.key_columns, **self.candidate_labels}.items():
            column_mask = (
                None
                if name in request.unfiltered_columns
                else request.selection.compute_keep_mask(name, categorical)
            )
            if column_mask is not None:
                keep_mask &= column_mask
        return self.filter_rows(keep_mask)

    def promote_labels(self) -> TableRows:
        """Return the rows with the candidates that resolve duplicates as labels, coarsest first."""
        key_columns = dict(self.key_columns)
        distinct_count = len(factorize_rows(key_columns.values(), len(self))[1])
        # A label's every value has a row for each year, which a measured quantity's has not.
        max_category_count = (
            len(self) // len(np.unique(key_columns["year"].codes))
            if "year" in key_columns
            else len(self)
        )
        for name, categorical in sorted(
            self.candidate_labels.items(),
            key=lambda item: (len(item[1].categories), item[0].endswith("_id")),
        ):
            if (
                distinct_count < len(self)
                and len(np.unique(categorical.codes)) <= max_category_count
            ):
                new_distinct_count = len(
                    factorize_rows([*key_columns.values(), categorical], len(self))[1]
                )
                if new_distinct_count > distinct_count:
                    key_columns[name], distinct_count = categorical, new_distinct_count
        return replace(self, key_columns=key_columns, candidate_labels={})
