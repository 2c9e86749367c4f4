"""Row selection by label value and year: the `select`, `history` and `exclude` options."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from emulators.data.errors import EmulithError, make_unknown_name_error
from emulators.data.labels import clean_text, normalize_label, normalize_label_value
from emulators.tables.categorical import CategoricalColumn

# The column names that are never labels.
RESERVED_COLUMNS = ("sector", "region", "year", "value", "unit", "variable")
# The label values that mark a historical run by default: CMIP's and the SSP database's.
DEFAULT_HISTORY_VALUES = ("historical", "Historical Reference")


class RowSelection:
    """The `select`, `history` and `exclude` options, and the label values that the tables have.

    `history` maps a label to the value that marks its historical runs. With None, any label may
    have one of `DEFAULT_HISTORY_VALUES`.
    """

    def __init__(
        self,
        select: Mapping[str, object] | None = None,
        history: Mapping[str, str] | None = None,
        exclude: Sequence[Mapping[str, object]] = (),
    ) -> None:
        self.requested_values = {
            clean_text(name).lower(): _to_string_list(values)
            for name, values in (select or {}).items()
        }
        self.first_year, self.last_year = _parse_period(self.requested_values.pop("year", None))
        self.history = history and {
            clean_text(name).lower(): value for name, value in history.items()
        }
        self.exclusions = [
            {clean_text(name).lower(): _to_string_list(values) for name, values in entry.items()}
            for entry in exclude
        ]
        self.available_values: dict[str, set[str]] = {}

    def compute_keep_mask(self, name: str, categorical: CategoricalColumn) -> np.ndarray | None:
        """Find the rows to read, and add the column's values to `available_values`.

        Args:
            name: The label.
            categorical: Its values.

        Returns:
            A mask of the selected and the historical rows, or None to read all.
        """
        available = self.available_values.setdefault(name, set())
        if any(
            name in option
            for option in (self.requested_values, self.history or (), *self.exclusions)
        ):
            available.update(categorical.format_categories())
        selected = self.match_selected(name, categorical)
        return None if selected is None else selected | self.match_history(name, categorical)

    def match_selected(self, name: str, categorical: CategoricalColumn) -> np.ndarray | None:
        """Find the rows with a selected value.

        Args:
            name: The label.
            categorical: Its values.

        Returns:
            A mask, or None if `name` has no selection.
        """
        if name not in self.requested_values:
            return None
        return _match_values(name, categorical, self.requested_values[name])

    def match_excluded(self, labels: Mapping[str, CategoricalColumn], run_count: int) -> np.ndarray:
        """Find the runs that `exclude` names.

        Args:
            labels: The labels and run attributes, with one row for each run.
            run_count: The number of runs.

        Returns:
            A mask, [run].

        Raises:
            EmulithError: If an entry is empty, has an unknown label or value, or matches no run.
        """
        is_excluded = np.zeros(run_count, bool)
        for entry in self.exclusions:
            is_match = np.full(run_count, bool(entry))
            for name, values in entry.items():
                if name not in labels:
                    raise make_unknown_name_error("label in exclude", name, sorted(labels))
                is_match &= _match_values(name, labels[name], values)
                if not self.requested_values:
                    self._check_available("exclude", name, values)
            if not is_match.any() and not self.requested_values:
                raise EmulithError(f"The entry {entry} of `exclude` matches no run.")
            is_excluded |= is_match
        return is_excluded

    def match_history(self, name: str, categorical: CategoricalColumn) -> np.ndarray:
        """Find the rows of historical runs.

        Args:
            name: The label.
            categorical: Its values.

        Returns:
            A mask, [row].
        """
        markers: Sequence[str] = ()
        if self.history is not None:
            markers = [self.history[name]] if name in self.history else ()
        elif name not in RESERVED_COLUMNS and categorical.categories.dtype.kind not in "fiub":
            markers = DEFAULT_HISTORY_VALUES
        if not markers:
            return np.zeros(len(categorical.codes), bool)
        normalized_labels = {normalize_label_value(name, marker) for marker in markers}
        return categorical.map_categories(
            [
                normalize_label_value(name, value) in normalized_labels
                for value in categorical.categories.tolist()
            ],
            False,
        )

    def check_selection(self, names: Iterable[str]) -> None:
        """Check that the selected values exist.

        Args:
            names: The labels to check.

        Raises:
            EmulithError: If no table has one of the labels, or one of its selected values.
        """
        for name in names:
            self._check_available("select", name, self.requested_values[name])

    def check_history(self) -> None:
        """Raise EmulithError if no table has a label value that `history` names."""
        for name, value in (self.history or {}).items():
            self._check_available("history", name, [clean_text(value)])

    def _check_available(self, option: str, name: str, values: Iterable[str]) -> None:
        if name not in self.available_values:
            raise make_unknown_name_error(
                f"label in {option}", name, sorted({*self.available_values, "year"})
            )
        normalized_labels = {
            normalize_label_value(name, value) for value in self.available_values[name]
        }
        for value in values:
            if normalized_labels.isdisjoint(_list_interpretations(name, value)):
                raise make_unknown_name_error(
                    f"{name} in {option}", value, sorted(self.available_values[name])
                )


def _match_values(name: str, column: CategoricalColumn, values: Iterable[str]) -> np.ndarray:
    """Return a mask of the rows of the label `name` that have one of `values`."""
    keys = set().union(*(_list_interpretations(name, value) for value in values))
    return column.map_categories(
        [normalize_label_value(name, text) in keys for text in column.format_categories()], False
    )


def _list_interpretations(name: str, value: str) -> set[str]:
    """Return the keys that `value` may mean: `2.6` matches `rcp26` under any label."""
    prefixes = ("rcp", "ssp", name) if value[:1].isdecimal() else ()
    return {
        normalize_label_value(name, value),
        *(normalize_label(prefix + value) for prefix in prefixes),
    }


def _to_string_list(values: object) -> list[str]:
    is_collection = isinstance(values, Iterable) and not isinstance(values, str)
    return [clean_text(value) for value in (values if is_collection else [values])]  # type: ignore[attr-defined]


def _parse_period(years: Sequence[str] | None) -> tuple[float, float]:
    try:
        first, last = (-np.inf, np.inf) if years is None else map(float, years)
    except ValueError:
        first = last = np.nan
    if not first <= last:
        raise EmulithError(f"In select, year takes [first, last], not {years}.")
    return first, last
