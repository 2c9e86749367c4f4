"""Columns of names as integer codes, so that no Python loop runs over a table's rows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from emulators.data.errors import format_list
from emulators.data.labels import clean_text, normalize_label_value

MAX_DESCRIBED_LABELS = 10


class CategoricalColumn(NamedTuple):
    """A dictionary-encoded column: row `i` is `categories[codes[i]]`, or blank for code -1."""

    codes: np.ndarray
    categories: pd.Index

    @classmethod
    def from_values(cls, column: Any) -> CategoricalColumn:
        """Encode a column.

        Args:
            column: A Series, Index or one-dimensional array.

        Returns:
            The column, with missing values as blanks.
        """
        if isinstance(getattr(column, "dtype", None), pd.CategoricalDtype):
            codes, values = column.array.codes, column.array.categories
            used_mask = np.zeros(len(values) + 1, bool)
            used_mask[codes] = True
            if used_mask[:-1].all():
                return cls(codes.astype(np.int32), pd.CategoricalIndex(values, dtype=column.dtype))
        codes, values = pd.factorize(column)
        return cls(codes, pd.Index(values, copy=False))

    @classmethod
    def from_constant(cls, value: str, row_count: int) -> CategoricalColumn:
        """Build a column with one value.

        Args:
            value: The value.
            row_count: The number of rows.

        Returns:
            The column.
        """
        return cls(np.zeros(row_count, np.intp), pd.Index([value], dtype=object))

    def take(self, row_indices: np.ndarray) -> CategoricalColumn:
        """Select rows.

        Args:
            row_indices: The indices of the rows.

        Returns:
            Those rows, with all categories.
        """
        return CategoricalColumn(self.codes[row_indices], self.categories)

    def map_categories(self, category_values: Sequence[Any], fill_value: Any) -> np.ndarray:
        """Look up a value for each row by its category.

        Args:
            category_values: One value for each category.
            fill_value: The value for blank rows.

        Returns:
            The values, [row].
        """
        return np.array([*category_values, fill_value])[self.codes]

    def format_categories(self) -> list[str]:
        """Return the categories as text."""
        return [clean_text(value) for value in self.categories.tolist()]

    def format_rows(self) -> list[str]:
        """Return each row's value as text, "" if blank."""
        texts = [*self.format_categories(), ""]
        return [texts[code] for code in self.codes.tolist()]

    def format_row(self, row: int | np.integer) -> str:
        """Format one row's value.

        Args:
            row: The row's index.

        Returns:
            The text, "" if blank.
        """
        return "" if self.codes[row] < 0 else clean_text(self.categories[self.codes[row]])

    def merge_spellings(self, name: str) -> CategoricalColumn:
        """Give all spellings of a value the code of the most frequent one.

        Args:
            name: The label, as in `normalize_label_value`.

        Returns:
            The recoded column, or `self` if no spellings merge.
        """
        if self.categories.dtype.kind in "iub":
            return self
        normalized_labels = [
            normalize_label_value(name, value) for value in self.categories.tolist()
        ]
        if len(set(normalized_labels)) == len(normalized_labels) and "" not in normalized_labels:
            return self
        counts, texts = (
            np.bincount(self.codes + 1, minlength=len(normalized_labels) + 1)[1:],
            self.format_categories(),
        )
        canonical_codes = {"": -1}
        for code in sorted(
            range(len(normalized_labels)), key=lambda code: (-counts[code], texts[code])
        ):
            canonical_codes.setdefault(normalized_labels[code], code)
        return CategoricalColumn(
            self.map_categories([canonical_codes[label] for label in normalized_labels], -1),
            self.categories,
        )


def concatenate_columns(name: str, columns: Sequence[CategoricalColumn]) -> CategoricalColumn:
    """Concatenate columns, and merge the spellings of their values.

    Args:
        name: The label that they hold.
        columns: The columns.

    Returns:
        One column with all rows.
    """
    return append_columns(columns).merge_spellings(name)


def append_columns(columns: Sequence[CategoricalColumn]) -> CategoricalColumn:
    """Concatenate columns, with a separate code for each spelling.

    Args:
        columns: The columns.

    Returns:
        One column with all rows.
    """
    merged = CategoricalColumn.from_values(
        columns[0].categories.append([column.categories for column in columns[1:]])
    )
    starts = np.cumsum([0, *(len(column.categories) for column in columns)])
    codes = np.concatenate(
        [column.codes + start for column, start in zip(columns, starts, strict=False)]
    )
    return merged.take(codes)


def factorize_rows(
    columns: Iterable[CategoricalColumn], row_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct combinations of values in order of appearance.

    Args:
        columns: The columns to combine.
        row_count: The number of rows.

    Returns:
        Each row's combination index, and one row index for each combination.
    """
    codes, code_limit = np.zeros(row_count, np.int64), 1
    for column in columns:
        size = len(column.categories) + 1
        if code_limit * size >= 2**62:
            codes, code_limit = pd.factorize(codes)[0], row_count
        codes *= size
        codes += column.codes
        code_limit *= size
    codes, unique_codes = pd.factorize(codes)
    example_rows = np.empty(len(unique_codes), np.intp)
    example_rows[codes] = np.arange(row_count)
    return codes, example_rows


def describe_row(columns: Mapping[str, CategoricalColumn], row: int | np.integer) -> str:
    """Format a row's labels for a message.

    Args:
        columns: The labels.
        row: The row's index.

    Returns:
        Text such as `gcm=A, rcp=rcp26`.
    """
    assignments = (
        f"{name}={column.format_row(row)}"
        for name, column in columns.items()
        if column.codes[row] >= 0
    )
    return format_list(assignments, MAX_DESCRIBED_LABELS) or "the only scenario"
