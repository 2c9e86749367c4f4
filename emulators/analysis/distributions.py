"""The distribution of an input, and the table of ranges that states one for each input."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from emulators.data.errors import (
    EmulithError,
    format_list,
    import_optional,
    make_unknown_name_error,
)
from emulators.data.labels import clean_text, normalize_label, parse_numeric_labels
from emulators.tables.files import load_table

# Probabilities stay this far from 0 and 1, where an unbounded distribution is infinite.
MIN_PROBABILITY = 1e-9
# A sample with at most this many distinct numbers is a set of levels, and is not interpolated.
MAX_LEVEL_COUNT = 10
# For each distribution, the columns that it needs. `lower` and `upper` truncate the last two.
REQUIRED_COLUMNS = {
    "uniform": ("lower", "upper"),
    "loguniform": ("lower", "upper"),
    "triangular": ("lower", "upper", "mode"),
    "normal": ("mean", "std"),
    "lognormal": ("mean", "std"),
}
NUMERIC_COLUMNS = ("lower", "upper", "mode", "mean", "std")
COLUMN_ALIASES = {
    alias: name
    for name, aliases in {
        "input": "name parameter variable",
        "lower": "min minimum low lowerbound",
        "upper": "max maximum high upperbound",
        "std": "sd sigma",
        "values": "value categories levels",
        "unit": "units",
    }.items()
    for alias in aliases.split()
}
COMMENT_COLUMNS = ("description", "comment", "note", "notes", "source")


@runtime_checkable
class QuantileFunction(Protocol):
    """A distribution such as a frozen one from `scipy.stats`."""

    def ppf(self, probabilities: np.ndarray, /) -> np.ndarray:
        """Return the quantiles at `probabilities`."""


type Range = tuple[float, float] | list[float] | list[str] | float | str | QuantileFunction
type RangeSource = str | PathLike[str] | pd.DataFrame | Mapping[str, Range]


@dataclass(frozen=True, eq=False)
class Levels:
    """Equally probable `values`, which are numbers or categories. They may repeat."""

    values: np.ndarray

    def ppf(self, probabilities: np.ndarray) -> np.ndarray:
        return self.values[(probabilities * len(self.values)).astype(int)]


@dataclass(frozen=True, eq=False)
class PiecewiseUniform:
    """Equal probability between each pair of consecutive `edges`. Two edges are a range."""

    edges: np.ndarray

    def ppf(self, probabilities: np.ndarray) -> np.ndarray:
        return np.interp(probabilities, np.linspace(0, 1, len(self.edges)), self.edges)


@dataclass(frozen=True, eq=False)
class Truncated:
    """The part of `distribution` between two cumulative probabilities."""

    distribution: QuantileFunction
    lower_probability: float
    upper_probability: float

    def ppf(self, probabilities: np.ndarray) -> np.ndarray:
        mass = self.upper_probability - self.lower_probability
        return self.distribution.ppf(self.lower_probability + mass * probabilities)


@dataclass(frozen=True, eq=False)
class Distribution:
    """An input's quantile function, and its `unit` if one is stated."""

    function: QuantileFunction
    unit: str | None = None

    def compute_quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        """Map `probabilities` in [0, 1] to values of the input."""
        return self.function.ppf(np.clip(probabilities, MIN_PROBABILITY, 1 - MIN_PROBABILITY))

    @property
    def is_constant(self) -> bool:
        return len(np.unique(self.compute_quantiles(np.linspace(0, 1, 101)))) == 1


def build_empirical_distribution(sample: np.ndarray) -> Distribution:
    """Return the distribution of `sample`, interpolated unless it has few distinct values."""
    is_discrete = sample.dtype.kind != "f" or len(np.unique(sample)) <= MAX_LEVEL_COUNT
    return Distribution((Levels if is_discrete else PiecewiseUniform)(np.sort(sample)))


def read_ranges(source: RangeSource) -> dict[str, Distribution]:
    """Read a distribution for each input. docs/analysis.md describes the table.

    Args:
        source: A table or its path, or a mapping from each input to a `(lower, upper)` tuple, a
            list of values, one value, or a frozen distribution from `scipy.stats`.

    Returns:
        The distributions by input, in the order of `source`.

    Raises:
        EmulithError: If a column is unknown, an input repeats, or a row is invalid.
    """
    if isinstance(source, Mapping):
        return {name: _convert_range(name, entry) for name, entry in source.items()}
    if isinstance(source, pd.DataFrame):
        title, table = "The table of ranges", source
    else:
        # All columns stay text, or else a last row with categories would be read as a footer.
        title, table = fspath(source), load_table(Path(source).expanduser(), lambda _: True)[0]
    headings = [COLUMN_ALIASES.get(key, key) for key in map(normalize_label, table.columns)]
    known_columns = ["input", "distribution", *NUMERIC_COLUMNS, "values", "unit", *COMMENT_COLUMNS]
    if unknown_columns := [name for name in headings if name not in known_columns]:
        raise make_unknown_name_error(f"column of {title}", unknown_columns[0], known_columns)
    if "input" not in headings or len(set(headings)) < len(headings) or table.empty:
        raise EmulithError(
            f"{title} needs a row for each input, and each column once, such as `input`, `lower` "
            f"and `upper`. It has {len(table)} rows and the columns {format_list(table.columns)}."
        )
    distributions = {}
    for row in table.itertuples(index=False):
        pairs = zip(headings, row, strict=True)
        cells = {key: text for key, cell in pairs if pd.notna(cell) and (text := clean_text(cell))}
        # R writes a blank as NA.
        cells = {key: text for key, text in cells.items() if text != "NA" or key == "input"}
        name = cells.get("input")
        if name is None or name in distributions:
            raise EmulithError(f"{title}: `input` is {'repeated: ' + name if name else 'blank'}.")
        distributions[name] = Distribution(_parse_row(f"{title}, {name}", cells), cells.get("unit"))
    return distributions


def _convert_range(name: str, entry: Range) -> Distribution:
    if isinstance(entry, QuantileFunction):
        return Distribution(entry)
    if isinstance(entry, tuple):
        if len(entry) != 2:
            raise EmulithError(f"The range of {name} must be (lower, upper), but is {entry}.")
        return Distribution(_parse_row(name, {"lower": str(entry[0]), "upper": str(entry[1])}))
    return Distribution(_parse_levels(name, list(map(clean_text, np.ravel(entry).tolist()))))


def _parse_levels(title: str, texts: Sequence[str]) -> Levels:
    if not texts or not all(texts):
        raise EmulithError(f"{title}: `values` has an empty entry.")
    numbers = parse_numeric_labels(texts)
    return Levels(np.array(texts, object) if numbers is None else numbers)


def _parse_row(title: str, cells: Mapping[str, str]) -> QuantileFunction:
    numbers = {}
    for column in (column for column in NUMERIC_COLUMNS if column in cells):
        if (parsed := parse_numeric_labels([cells[column]])) is None:
            raise EmulithError(f"{title}: `{column}` must be a number, but is {cells[column]!r}.")
        if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cells[column]):
            raise EmulithError(f"{title}: the comma in `{column}`, {cells[column]}, is ambiguous.")
        numbers[column] = parsed.item()
    if "values" in cells:
        if numbers:
            raise EmulithError(f"{title}: `values` cannot be combined with {format_list(numbers)}.")
        texts = cells["values"].replace(";", "|").split("|")
        return _parse_levels(title, [text.strip() for text in texts])
    kind = normalize_label(cells.get("distribution", "normal" if "std" in numbers else "uniform"))
    if kind not in REQUIRED_COLUMNS:
        raise make_unknown_name_error(f"distribution of {title}", kind, REQUIRED_COLUMNS)
    required_columns = REQUIRED_COLUMNS[kind]
    if not set(required_columns) <= set(numbers) <= {*required_columns, "lower", "upper"}:
        raise EmulithError(
            f"{title}: a {kind} distribution takes {format_list(required_columns)}, but the row "
            f"has {format_list(numbers) or 'no number'}."
        )
    return _build_function(title, kind, numbers)


def _build_function(title: str, kind: str, numbers: Mapping[str, float]) -> QuantileFunction:
    stats = import_optional("scipy.stats", "analysis")
    lower, upper = numbers.get("lower", -math.inf), numbers.get("upper", math.inf)
    if lower > upper:
        raise EmulithError(f"{title}: `lower` ({lower:g}) exceeds `upper` ({upper:g}).")
    positive_column = {"loguniform": "lower", "lognormal": "mean"}.get(kind, "std")
    for column in positive_column, "std":
        if numbers.get(column, 1) <= 0:
            raise EmulithError(f"{title}: `{column}` must be positive, but is {numbers[column]:g}.")
    if kind == "uniform" or lower == upper:
        return PiecewiseUniform(np.array([lower, upper]))
    if kind == "loguniform":
        return stats.loguniform(lower, upper)
    if kind == "triangular":
        if not lower <= numbers["mode"] <= upper:
            raise EmulithError(f"{title}: `mode` must be between {lower:g} and {upper:g}.")
        return stats.triang((numbers["mode"] - lower) / (upper - lower), lower, upper - lower)
    mean, std = numbers["mean"], numbers["std"]
    distribution = stats.norm(mean, std)
    if kind == "lognormal":
        log_variance = math.log1p((std / mean) ** 2)
        median = mean * math.exp(-log_variance / 2)
        distribution = stats.lognorm(math.sqrt(log_variance), scale=median)
    lower_probability, upper_probability = distribution.cdf([lower, upper])
    if upper_probability - lower_probability < 1e-6:
        raise EmulithError(f"{title}: `lower` to `upper` excludes almost all of the distribution.")
    return Truncated(distribution, lower_probability, upper_probability)
