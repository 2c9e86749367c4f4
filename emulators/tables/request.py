"""The options of one read: column names, requested variables and the selection."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

import numpy as np

from emulators.data.errors import make_unknown_name_error
from emulators.data.labels import YEAR_NAMES, clean_text, normalize_label
from emulators.tables.categorical import CategoricalColumn
from emulators.tables.notes import Notes
from emulators.tables.selection import (
    RESERVED_COLUMNS,
    RowSelection,
)

# The variable of a table that supplies only labels or years. It never reaches `Drivers`.
PLACEHOLDER_VARIABLE = "year"
# The heading of the values in the output of GAMS's gdxdump.
GAMS_VALUE_HEADING = "Val"
COORDINATE_ALIASES = {"lat": "lat", "latitude": "lat", "lon": "lon", "longitude": "lon"}


@dataclass(frozen=True)
class ReadRequest:
    """How to read the sources of one call.

    Attributes:
        purpose: "impacts", "training" (the drivers of impacts) or "prediction" (drivers alone).
        columns: Maps source names to Emulith's.
        labels: The columns that are known to be labels.
        variables: The requested names or patterns; None requests all.
        selection: The rows to keep.
        ignore: The columns to drop.
        available_variables: Collects the names of the variables that the sources have.
        notes: Collects what is dropped or assumed.
        categories: Collects the categories of each categorical input.
        ignored_columns: Collects the name of each dropped column, by its normalized name.
    """

    purpose: Literal["impacts", "training", "prediction"]
    columns: Mapping[str, str] | None = None
    labels: Sequence[str] = ()
    variables: Sequence[str] | None = None
    selection: RowSelection = field(default_factory=RowSelection)
    ignore: Sequence[str] = ()
    available_variables: set[str] = field(default_factory=set)
    notes: Notes = field(default_factory=Notes)
    categories: dict[str, list[str]] = field(default_factory=dict)
    ignored_columns: dict[str, str] = field(default_factory=dict)

    def rename_variables(self, categorical: CategoricalColumn) -> CategoricalColumn:
        """Apply `columns` to the values of a column.

        Args:
            categorical: A column that names variables or sectors.

        Returns:
            The renamed column.
        """
        new_names = {normalize_label(old): new for old, new in (self.columns or {}).items()}
        if not new_names:
            return categorical
        names = [
            new_names.get(normalize_label(name), name) for name in categorical.format_categories()
        ]
        renamed = CategoricalColumn.from_values(np.array(names, object))
        return CategoricalColumn(
            categorical.map_categories(renamed.codes.tolist(), -1), renamed.categories
        )

    def map_headings(self, headings: Iterable[object]) -> list[str]:
        """Map a table's headings to canonical names.

        Args:
            headings: The headings as written.

        Returns:
            The names after `columns`, with reserved columns and labels in their canonical spelling.
        """
        canonical_names = {
            normalize_label(name): name
            for name in (*map(str.lower, self.labels), *RESERVED_COLUMNS)
        }
        canonical_names["units"] = "unit"
        if self.purpose == "impacts":
            canonical_names |= COORDINATE_ALIASES
        renames = {normalize_label(old): new for old, new in (self.columns or {}).items()}
        names = [
            renames.get(normalize_label(heading)) or clean_text(heading) for heading in headings
        ]
        names = [
            name
            if name in (self.variables or ())
            else canonical_names.get(normalize_label(name), name)
            for name in names
        ]
        normalized_labels = [normalize_label(name) for name in names]
        if year := next((name for name in YEAR_NAMES if name in normalized_labels), None):
            names[normalized_labels.index(year)] = "year"
        is_gams = GAMS_VALUE_HEADING in names and GAMS_VALUE_HEADING not in (self.variables or ())
        if is_gams and "value" not in names:
            names[names.index(GAMS_VALUE_HEADING)] = "value"
        return names

    @property
    def is_year_only(self) -> bool:
        """Whether `year` is the only input, so that the tables give just scenarios and years."""
        return self.variables is not None and set(self.variables) <= {"year"}

    @property
    def series_column(self) -> str:
        """The column that names a row's series: `sector` or `variable`."""
        return "sector" if self.purpose == "impacts" else "variable"

    @property
    def unfiltered_columns(self) -> tuple[str, ...]:
        """The columns that `select` does not filter: a target may need drivers of other regions."""
        return ("year", "unit") if self.purpose == "impacts" else RESERVED_COLUMNS

    def is_label(self, name: str) -> bool:
        """Test whether a column is a known label.

        Args:
            name: The column.

        Returns:
            Whether `labels` has it, in any letter case.
        """
        return name.lower() in map(str.lower, self.labels)

    def resolve_variable(self, name: str) -> str | None:
        """Add a variable to `available_variables`, and match it against `variables`.

        Args:
            name: The variable as a source spells it.

        Returns:
            The requested spelling, or None if it is not requested.
        """
        self.available_variables.add(name)
        return self.match_variable(name)

    def match_variable(self, name: str) -> str | None:
        """Match a variable against `variables`, without recording it.

        Args:
            name: The variable as a source spells it.

        Returns:
            The requested spelling, or None if it is not requested.
        """
        if self.variables is None or name in self.variables or self.is_year_only:
            return name
        return next(
            filter(None, (_match_pattern(name, pattern) for pattern in self.variables)), None
        )

    def is_requested(self, name: str) -> bool:
        """Test whether a column is requested explicitly.

        Args:
            name: The column.

        Returns:
            Whether an entry of `variables` matches it.
        """
        return any(_match_pattern(name, pattern) for pattern in self.variables or ())

    def is_ignored(self, heading: object) -> bool:
        """Test whether `ignore` names a column, and record it in `ignored_columns` if so.

        Args:
            heading: The heading as written.

        Returns:
            Whether it is ignored, under this name or the one that `columns` gives it.
        """
        if not self.ignore:
            return False
        keys = {normalize_label(heading), normalize_label(self.map_headings([heading])[0])}
        matches = [name for name in self.ignore if normalize_label(name) in keys]
        self.ignored_columns.update({normalize_label(name): name for name in matches})
        return bool(matches)

    def check_ignored_columns(self) -> None:
        """Raise EmulithError if `ignore` names a column that no source had."""
        for name in self.ignore:
            if normalize_label(name) not in self.ignored_columns:
                known_names = sorted({*self.labels, *self.available_variables})
                raise make_unknown_name_error("column in ignore_columns", name, known_names)

    def check_variables(self, labels: Iterable[str] = ()) -> None:
        """Check that every requested variable was found.

        Args:
            labels: The labels, which `variables` may also name.

        Raises:
            EmulithError: If a requested variable is in no source, nor among `labels`.
        """
        labels = list(labels)
        names = self.available_variables.union(labels)
        for pattern in self.variables or ():
            if pattern in names or pattern == "year":
                continue
            if not any(_match_pattern(name, pattern) for name in names):
                known_names = dict.fromkeys([*sorted(self.available_variables), *labels])
                raise make_unknown_name_error("driver variable", pattern, known_names)


def _match_pattern(name: str, pattern: str) -> str | None:
    """Return `name` as `pattern` spells it, or None if it does not match."""
    if normalize_label(name) == normalize_label(pattern):
        return pattern
    if fnmatchcase(name, pattern):
        return name
    parts = pattern.split("*")
    match = re.fullmatch("(.*)".join(map(re.escape, parts)), name, re.IGNORECASE)
    return match and "".join(map("".join, zip(parts, (*match.groups(), ""), strict=True)))
