"""The labelled structures that every data source is read into."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from emulators.data.display import format_html_summary, format_text_summary
from emulators.data.errors import format_list
from emulators.data.labels import clean_text, parse_numeric_labels

# The sector or region of a table that has no such column.
UNNAMED = "all"
# The longest gap in a driver, in years, that is interpolated linearly.
MAX_GAP_YEARS = 10


class Target(NamedTuple):
    """One emulated series."""

    sector: str
    region: str


class Column(NamedTuple):
    """One driver series. A global variable has no region."""

    variable: str
    region: str | None = None

    def __str__(self) -> str:
        return self.variable if self.region is None else f"{self.variable}[{self.region}]"


@dataclass(frozen=True, eq=False)
class Drivers:
    """The inputs of each scenario.

    Attributes:
        scenarios: One row for each scenario, and one column for each label and run attribute. It
            has no column if there is one unlabelled scenario.
        years: Increasing, and possibly unevenly spaced. `[0]` if there is no time axis.
        columns: The time-varying series.
        values: float64, [scenario, year, column]. NaN where a scenario has no value.
        units: The unit of each variable whose source states one.
        full_series: Each variable that has earlier or intermediate years than the others, over
            the same scenarios, for its base period.
        static: One value for each scenario: float64 if numeric, and str if categorical.
        has_time_axis: False if no table has years.
    """

    scenarios: pd.DataFrame
    years: np.ndarray
    columns: tuple[Column, ...]
    values: np.ndarray
    units: Mapping[str, str] = field(default_factory=dict)
    full_series: Mapping[str, Drivers] = field(default_factory=dict)
    static: Mapping[Column, np.ndarray] = field(default_factory=dict)
    has_time_axis: bool = True

    def get_static_values(self, column: Column) -> np.ndarray | None:
        """Return a static input or a label, with one value for each scenario.

        Args:
            column: A key of `static`, or a label's name without a region.

        Returns:
            float64 if all values are numbers and else str, or None if `column` is neither.
        """
        if column in self.static:
            return self.static[column]
        name = column.variable.lower()
        if column.region is not None or name not in self.scenarios:
            return None
        codes, values = pd.factorize(self.scenarios[name], use_na_sentinel=False)
        texts = np.array([clean_text(value) for value in values.tolist()])
        numbers = parse_numeric_labels(texts)
        return (texts if numbers is None else numbers)[codes]


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Simulated impacts with their drivers.

    Attributes:
        drivers: The inputs, over the same scenarios.
        targets: The emulated series.
        years: The years of the impacts, a subset of `drivers.years`.
        values: float64, [target, scenario, year]. NaN where there is no impact.
        units: The unit of each sector whose source states one.
        regions: Maps an impact region to its driver regions. One that it omits maps to the driver
            region of the same name.
        source: The provenance that the files state.
        notes: A sentence on each column, row or run that the reader dropped, and on each
            assumption that it made. Not part of the fingerprint.
        column_roles: The role of each column, such as "label" or "static input".
        default_inputs: The inputs, besides `year`, of a configuration that names none. If omitted,
            all time-varying and static drivers.
        run_weights: The values of the weight column, [scenario], if one was requested.
        target_coordinates: The `lat`, `lon`, `month` and real `region` of each target, as far as
            they exist. Empty for targets that are only a sector and a region.
        history_labels: The `history` option that the tables were read with.
    """

    drivers: Drivers
    targets: tuple[Target, ...]
    years: np.ndarray
    values: np.ndarray
    units: Mapping[str, str] = field(default_factory=dict)
    regions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    source: str = ""
    notes: tuple[str, ...] = ()
    column_roles: Mapping[str, str] = field(default_factory=dict)
    default_inputs: tuple[str, ...] = ()
    run_weights: np.ndarray | None = None
    target_coordinates: Mapping[str, np.ndarray] = field(default_factory=dict)
    history_labels: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        if not self.default_inputs:
            columns = (*self.drivers.columns, *self.drivers.static)
            names = tuple(dict.fromkeys(column.variable for column in columns))
            object.__setattr__(self, "default_inputs", names)

    def __repr__(self) -> str:
        return format_text_summary("Ensemble", self.list_facts())

    def _repr_html_(self) -> str:
        return format_html_summary("Ensemble", self.list_facts())

    def list_facts(self) -> dict[str, str]:
        """Return a short description of the targets, scenarios, years and inputs, by term."""
        sectors = (
            f"{sector} ({unit})" if (unit := self.units.get(sector)) else sector
            for sector in dict.fromkeys(target.sector for target in self.targets)
        )
        labels = (f"{count} {label}" for label, count in self.scenarios.nunique().items())
        return {
            "Targets": f"{len(self.targets):,} in {format_list(sectors)}",
            "Scenarios": f"{len(self.scenarios):,} ({format_list(labels)})",
            "Years": f"{self.years[0]}-{self.years[-1]}" if self.has_time_axis else "",
            "Inputs": format_list(self.default_inputs),
            "Source": self.source,
        }

    @property
    def scenarios(self) -> pd.DataFrame:
        """The labels and run attributes of each scenario, as text."""
        return self.drivers.scenarios

    @property
    def has_time_axis(self) -> bool:
        """Whether the impacts have years. If not, `years` is `[0]`."""
        return self.drivers.has_time_axis

    @property
    def year_indices(self) -> np.ndarray:
        """The index of each impact year in `drivers.years`."""
        return np.searchsorted(self.drivers.years, self.years)

    def select_targets(self, indices: np.ndarray) -> Ensemble:
        """Select a subset of the targets.

        Args:
            indices: Indices into `targets`.

        Returns:
            An ensemble with those targets and all scenarios.
        """
        return replace(
            self,
            targets=tuple(self.targets[index] for index in indices),
            values=self.values[indices],
            target_coordinates={
                name: values[indices] for name, values in self.target_coordinates.items()
            },
        )

    def compute_fingerprint(self) -> str:
        """Return a SHA-256 of the content, independent of the files that it came from."""
        drivers = self.drivers
        labels = (self.scenarios.to_dict("list"), drivers.columns, self.targets)
        metadata = [sorted(entry.items()) for entry in (drivers.units, self.units, self.regions)]
        digest = hashlib.sha256(repr((labels, metadata)).encode())
        arrays = [drivers.years, drivers.values, self.years, self.values]
        for name in sorted(drivers.full_series):
            arrays += [drivers.full_series[name].years, drivers.full_series[name].values]
        if self.run_weights is not None:
            arrays.append(self.run_weights)
        for array in arrays:
            digest.update(np.ascontiguousarray(array, dtype=np.float64).data)
        for column in sorted(drivers.static, key=str):
            digest.update(repr((column, drivers.static[column].tolist())).encode())
        return digest.hexdigest()
