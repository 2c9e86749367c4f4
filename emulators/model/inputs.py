"""An emulator's inputs: their names, their units, and the transforms that it applies to them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from emulators.data.ensemble import Column, Drivers
from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.data.labels import clean_text, normalize_label_value
from emulators.data.units import get_conversion_factor
from emulators.ops.interface import Array, Operations
from emulators.tables import normalize_label

YEAR = "year"
# The inputs of one step, by name: numbers, arrays, or mappings by region.
StepDrivers = Mapping[str, Any]


@dataclass(frozen=True)
class Variable:
    """A driver, with no `regions` if it is global.

    The transform `anomaly` subtracts its mean over the years `relative_to`, and `log_ratio` takes
    the natural logarithm of its ratio to that mean.

    A variable that `is_static` has one value for each run. One with `categories` has a 0/1 column
    for each category, named `Column(name, category)`.
    """

    name: str
    regions: tuple[str, ...] = ()
    unit: str | None = None
    transform: Literal["none", "anomaly", "log_ratio"] = "none"
    relative_to: tuple[int, int] | None = None
    is_static: bool = False
    categories: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(Column(self.name, key) for key in self.categories or self.regions or [None])

    @cached_property
    def _category_indices(self) -> dict[str, int]:
        """Each category's index, by its name and by its normalized name."""
        indices = {name: index for index, name in enumerate(self.categories)}
        return {normalize_label_value(self.name, name): i for name, i in indices.items()} | indices

    def encode_categories(self, names: ArrayLike) -> np.ndarray:
        """Return the 0/1 columns [..., category] for `names`, or raise for an unknown name."""
        name_array = np.asarray(names, object)
        name_list = list(map(clean_text, name_array.ravel().tolist()))
        indices = {name: self._get_category_index(name) for name in dict.fromkeys(name_list)}
        codes = np.array([indices[name] for name in name_list], int).reshape(name_array.shape)
        return (codes[..., None] == np.arange(len(self.categories))).astype(float)

    def _get_category_index(self, name: str) -> int:
        indices = self._category_indices
        if (
            index := indices.get(name, indices.get(normalize_label_value(self.name, name)))
        ) is None:
            raise make_unknown_name_error(f"category of {self.name}", name, self.categories)
        return index

    @property
    def transform_description(self) -> str:
        """The transform in words, if there is one."""
        period = "-".join(map(str, sorted(set(self.relative_to or ()))))
        words = {"anomaly": f"relative to {period}", "log_ratio": f"as a log ratio to {period}"}
        return words.get(self.transform, "")

    def get_unit_factor(self, unit: str) -> float:
        """Return the factor that converts the transformed variable from `unit`."""
        is_log_ratio = self.transform == "log_ratio"
        if not self.unit and not is_log_ratio:
            raise EmulithError(
                f"This emulator states no unit for {self.name}, so it cannot convert from "
                f"{unit!r}. Pass it in the unit of the training data."
            )
        factor = get_conversion_factor(self.name, unit, self.unit or unit, self.transform)
        return 1.0 if is_log_ratio else factor


@dataclass(frozen=True, eq=False)
class Inputs:
    """The variables, and their columns: one for each global variable, region and category."""

    variables: tuple[Variable, ...]

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return tuple(column for variable in self.variables for column in variable.columns)

    @cached_property
    def column_slices(self) -> dict[str, slice]:
        """Each variable's columns."""
        ends = np.cumsum([len(variable.columns) for variable in self.variables]).tolist()
        return {
            variable.name: slice(end - len(variable.columns), end)
            for variable, end in zip(self.variables, ends, strict=True)
        }

    @cached_property
    def log_columns(self) -> np.ndarray:
        """The columns whose logarithm is taken."""
        names = {v.name for v in self.variables if v.transform == "log_ratio"}
        return np.flatnonzero([column.variable in names for column in self.columns])

    @cached_property
    def _log_indices(self) -> np.ndarray:
        """Each column's index in the values followed by the logarithms of `log_columns`."""
        indices = np.arange(len(self.columns))
        indices[self.log_columns] = len(indices) + np.arange(len(self.log_columns))
        return indices

    def apply_logarithms(self, ops: Operations, values: Array) -> Array:
        """Return `values` with the logarithm taken in `log_columns`."""
        if not len(self.log_columns):
            return values
        extended = ops.concatenate([values, ops.log(ops.take(values, self.log_columns))])
        return ops.take(extended, self._log_indices)

    def transform(self, ops: Operations, values: Array, offset: Array, factors: Array) -> Array:
        """Map the caller's `values` [..., column] to the transformed inputs.

        `offset` is the base period's mean after `apply_logarithms`, and `factors` converts units.
        """
        return (self.apply_logarithms(ops, values) - offset) * factors

    def get_unit_factors(self, units: Mapping[str, str]) -> np.ndarray:
        """Return each column's factor from the caller's `units` to the emulator's."""
        if unknown_names := [name for name in units if name not in self.column_slices]:
            raise make_unknown_name_error("input in `units`", unknown_names[0], self.column_slices)
        factors = np.ones(len(self.columns))
        for variable in self.variables:
            if unit := units.get(variable.name):
                factors[self.column_slices[variable.name]] = variable.get_unit_factor(unit)
        return factors

    def extract_values(self, drivers: Drivers) -> np.ndarray:
        """Return a copy of the input columns, matched by name, as [year, scenario, column].

        Static values are broadcast over the years. A driver is NaN where a scenario lacks it.
        """
        source_indices = {
            _normalize_column(column): index for index, column in enumerate(drivers.columns)
        }
        indices = [source_indices.get(_normalize_column(column), -1) for column in self.columns]
        table = drivers.values if drivers.columns else np.zeros((*drivers.values.shape[:2], 1))
        values = table.take(indices, axis=-1).astype(float, copy=False).swapaxes(0, 1)
        missing: list[Column] = []
        for variable in self.variables:
            column_slice = self.column_slices[variable.name]
            if variable.name == YEAR:
                values[..., column_slice] = drivers.years[:, None, None]
            elif variable.categories:
                if (names := drivers.get_static_values(Column(variable.name))) is None:
                    missing.append(Column(variable.name))
                else:
                    values[..., column_slice] = variable.encode_categories(names)
            else:
                for index, column in enumerate(variable.columns, column_slice.start):
                    if indices[index] >= 0:
                        continue
                    if (numbers := _find_static_numbers(drivers, column)) is None:
                        missing.append(column)
                    else:
                        values[..., index] = numbers
        if missing:
            available = format_list([*drivers.columns, *drivers.static])
            raise EmulithError(f"The drivers lack {format_list(missing)}. They have {available}.")
        if not ((values > self._exclusive_minimum) & (values < np.inf)).all():
            self.validate_values(np.where(np.isnan(values), 1, values))
        return values

    def read_step_values(self, drivers: StepDrivers) -> tuple[np.ndarray, bool]:
        """Return one step's values [scenario, column], and whether they are a batch."""
        parts = [read_variable_values(variable, drivers) for variable in self.variables]
        batch_sizes = {len(part) for part in parts if part.ndim == 2}
        if not batch_sizes:
            return self.validate_values(np.concatenate(parts)[None]), False
        if len(batch_sizes) > 1:
            raise EmulithError(
                f"The inputs differ in their number of scenarios: {sorted(batch_sizes)}."
            )
        values = np.empty((*batch_sizes, len(self.columns)))
        for column_slice, part in zip(self.column_slices.values(), parts, strict=True):
            values[:, column_slice] = part
        return self.validate_values(values), True

    @cached_property
    def _exclusive_minimum(self) -> np.ndarray:
        minimum = np.full(len(self.columns), -np.inf)
        minimum[self.log_columns] = 0
        return minimum

    def validate_values(self, values: np.ndarray, prefix: str = "") -> np.ndarray:
        """Return `values` [..., column] if they are finite, and positive in `log_columns`.

        Otherwise raises EmulithError, whose message starts with `prefix`.
        """
        if (is_valid := (values > self._exclusive_minimum) & (values < np.inf)).all():
            return values
        if not (is_finite := np.isfinite(values)).all():
            raise EmulithError(f"{prefix}{self._format_columns(~is_finite)} must be finite.")
        raise EmulithError(
            f"{prefix}{self._format_columns(~is_valid)} must be positive, to take a log ratio."
        )

    def _format_columns(self, invalid_mask: np.ndarray) -> str:
        column_mask = invalid_mask.reshape(-1, len(self.columns)).any(axis=0)
        return format_list(self.columns[index] for index in np.flatnonzero(column_mask))


@lru_cache(maxsize=1 << 16)
def _normalize_column(column: Column) -> Column:
    return Column(column.variable, column.region and normalize_label(column.region))


def _find_static_numbers(drivers: Drivers, column: Column) -> np.ndarray | None:
    """Return the static input or label `column`, [scenario], or None if `drivers` lacks it."""
    key = _normalize_column(column)
    source_column = next((c for c in drivers.static if _normalize_column(c) == key), column)
    if (values := drivers.get_static_values(source_column)) is None:
        return None
    if values.dtype.kind != "f" or not np.isfinite(values).all():
        received = format_list(dict.fromkeys(values.tolist()))
        raise EmulithError(f"{column} must be a number in every scenario, but has {received}.")
    return values


def read_variable_values(variable: Variable, drivers: StepDrivers) -> np.ndarray:
    """Return the entry of `variable` in `drivers`, as [column] or, for a batch, [scenario, column].

    A global one is a number or [scenario]. A regional one maps each region to such a value, or is
    an array whose last axis follows the variable's regions. A categorical one is a category's name,
    or one for each scenario.
    """
    name, regions = variable.name, variable.regions
    if name not in drivers:
        raise EmulithError(f"The input {name!r} is missing. Got: {format_list(drivers.keys())}.")
    entry = drivers[name]
    if variable.categories:
        if (values := variable.encode_categories(entry)).ndim > 2 or not values.size:
            raise EmulithError(
                f"{name} needs one category per scenario, but has the shape {values.shape[:-1]}."
            )
        return values
    if regions and "region" in getattr(entry, "coords", ()):
        # A DataArray labels its regions, which may be in another order.
        entry = entry.transpose(..., "region").to_pandas()
    try:
        if not regions:
            values = np.asarray(entry, float)[..., None]
        elif hasattr(entry, "keys"):
            values = np.asarray([entry[region] for region in regions], float).T
        else:
            values = np.asarray(entry, float)
    except KeyError:
        missing = [region for region in regions if region not in entry]
        raise EmulithError(f"{name} lacks the regions {format_list(missing)}.") from None
    except (TypeError, ValueError) as error:
        raise EmulithError(f"{name} must be numbers of one shape, but got {entry!r}.") from error
    if values.ndim not in (1, 2) or values.shape[-1] != (len(regions) or 1) or not values.size:
        expected = (
            f"a value for each of {format_list(regions)}" if regions else "one value per scenario"
        )
        raise EmulithError(f"{name} needs {expected}, but has the shape {np.shape(entry)}.")
    return values
