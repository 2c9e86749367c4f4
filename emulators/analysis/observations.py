"""Reading observations, and matching them to an emulator's targets, units and scenarios."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from statistics import NormalDist

import numpy as np
import pandas as pd

from emulators.data.ensemble import UNNAMED
from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.data.labels import YEAR_NAMES, normalize_label, parse_year
from emulators.data.units import get_conversion_factor
from emulators.model.emulator_model import EmulatorModel
from emulators.tables import read_table

type ObservationSource = str | PathLike[str] | pd.DataFrame
MAX_OBSERVATION_COUNT = 4_000
COLUMN_ALIASES = {
    **dict.fromkeys(YEAR_NAMES, "year"),
    **dict.fromkeys(["sd", "sigma", "stdev", "stderr", "standarderror"], "std"),
    "variable": "sector",
    "units": "unit",
    "latitude": "lat",
    "longitude": "lon",
}


@dataclass(frozen=True, eq=False)
class Observations:
    """Observed values in the emulator's units, sorted by target and year. Arrays are [row].

    Attributes:
        target_indices: The indices into the emulator's targets.
        years: The years, or 0 if the emulator has no time axis.
        values: The observed values.
        stds: The standard deviations of their errors.
        base_period: The first and last year of the period that they are relative to, if any.
        labels: The scenario in which they were made, as far as the table states it.
        notes: A sentence on each assumption, and on each column or row that is not used.
    """

    target_indices: np.ndarray
    years: np.ndarray
    values: np.ndarray
    stds: np.ndarray
    base_period: tuple[int, int] | None
    labels: Mapping[str, object]
    notes: tuple[str, ...]


def read_observations(
    model: EmulatorModel,
    source: ObservationSource,
    years: np.ndarray,
    *,
    base_period: tuple[int, int] | None,
    default_std: float | None,
    interval_level: float,
    columns: Mapping[str, str] | None,
) -> Observations:
    """Read the rows of `source` within the span of `years`. See `constrain_inputs`."""
    table = source if isinstance(source, pd.DataFrame) else read_table(fspath(source))
    table, notes = _normalize_columns(model, table, columns or {}), []
    if blank_count := table["value"].isna().sum():
        notes.append(f"{blank_count} observation(s) without a value are omitted.")
    table = table[table["value"].notna()]
    if model.has_time_axis != ("year" in table):
        raise EmulithError(
            "The observations need a column `year`."
            if model.has_time_axis
            else "The observations have a column `year`, but the emulator has no time axis."
        )
    observed_years = np.zeros(len(table))
    if model.has_time_axis:
        if table["year"].dtype.kind not in "iuf":
            table = table.assign(year=table["year"].map(parse_year))
        observed_years = np.floor(_get_numbers(table, "year"))
    span_mask = (years[0] <= observed_years) & (observed_years <= years[-1])
    span = f"the emulator's years, {years[0]} to {years[-1]}"
    if not span_mask.any():
        raise EmulithError(f"No observation has a value within {span}.")
    if not span_mask.all():
        notes.append(f"{(~span_mask).sum()} observation(s) outside {span}, are omitted.")
    table, observed_years = table[span_mask], observed_years[span_mask].astype(int)
    if len(table) > MAX_OBSERVATION_COUNT:
        raise EmulithError(
            f"{len(table):,} observations exceed the limit of {MAX_OBSERVATION_COUNT:,}. "
            "Select some of their targets or years."
        )
    if base_period and not (
        model.has_time_axis and years[0] <= base_period[0] <= base_period[1] <= years[-1]
    ):
        raise EmulithError(f"`base_period` is {base_period}, which is not a period within {span}.")
    target_indices = _match_targets(model, table)
    if (
        repeat_mask := pd.MultiIndex.from_arrays([target_indices, observed_years]).duplicated()
    ).any():
        index = repeat_mask.argmax()
        target = "/".join(model.outputs.targets[target_indices[index]])
        year = f" in {observed_years[index]}" if model.has_time_axis else ""
        raise EmulithError(f"{target} has several observations{year}; expected one.")
    stds = _read_stds(table, default_std, interval_level, notes)
    factors = _get_unit_factors(model, table, target_indices, base_period is not None)
    label_names = [name for name in model.card.get("labels", ()) if name in table]
    if varying_names := [name for name in label_names if table[name].nunique() > 1]:
        raise EmulithError(
            f"The observations have several values of {varying_names[0]}; expected one."
        )
    used_names = {"year", "sector", "region", "value", "std", "lower", "upper", "unit"}
    used_names |= {*label_names, *model.outputs.target_coordinates}
    if ignored_names := [name for name in table if name not in used_names]:
        notes.append(f"Ignored columns of the observations: {format_list(ignored_names)}.")
    order = np.lexsort([observed_years, target_indices])
    return Observations(
        target_indices[order],
        observed_years[order],
        (_get_numbers(table, "value") * factors)[order],
        (stds * factors)[order],
        base_period,
        {name: table[name].iloc[0] for name in label_names},
        tuple(notes),
    )


def _normalize_columns(
    model: EmulatorModel, table: pd.DataFrame, columns: Mapping[str, str]
) -> pd.DataFrame:
    """Return `table` with canonical headings. A column named for a sector becomes `value`."""
    table = table.reset_index(drop=all(name is None for name in table.index.names))
    names = COLUMN_ALIASES | {normalize_label(name): name for name in model.card.get("labels", ())}
    renames = {normalize_label(old): new for old, new in columns.items()}
    keys = list(map(normalize_label, table.columns))
    table = table.set_axis([renames.get(key, names.get(key, key)) for key in keys], axis=1)
    if table.columns.has_duplicates:
        raise EmulithError(f"The observations repeat a column: {format_list(table.columns)}.")
    if "value" in table:
        return table
    sectors = [name for name in model.outputs.sectors if normalize_label(name) in table]
    if len(sectors) != 1 or "sector" in table:
        raise EmulithError(
            "The observations need a column `value`, or one that is named for a sector. They have "
            f"{format_list(table.columns)}. Rename one with `columns` (--column OLD=value)."
        )
    return table.rename(columns={normalize_label(sectors[0]): "value"}).assign(sector=sectors[0])


def _get_numbers(table: pd.DataFrame, name: str) -> np.ndarray:
    numbers = pd.to_numeric(table[name], errors="coerce").to_numpy(float)
    if not (finite_mask := np.isfinite(numbers)).all():
        cells = format_list(table[name][~finite_mask].unique(), 3)
        raise EmulithError(f"The observations' `{name}` must be a number, but has {cells}.")
    return numbers


def _match_targets(model: EmulatorModel, table: pd.DataFrame) -> np.ndarray:
    targets = pd.DataFrame(model.outputs.targets)
    if coordinates := model.outputs.target_coordinates:
        targets = targets[["sector"]].assign(**coordinates)
    for name in list(targets):
        if name not in table and targets[name].nunique() > 1:
            raise EmulithError(
                f"The observations need a column `{name}`: {format_list(targets[name].unique())}."
            )
        # A single unnamed region, as of a global mean, matches whatever the table calls it.
        if name not in table or (set(targets[name]) == {UNNAMED} and table[name].nunique() == 1):
            del targets[name]
    if targets.columns.empty:
        return np.zeros(len(table), int)
    indices = {
        tuple(map(normalize_label, row)): i for i, row in enumerate(targets.to_numpy(object))
    }
    rows = table[list(targets)].to_numpy(object)
    matches = [indices.get(tuple(map(normalize_label, row)), -1) for row in rows]
    if -1 in matches:
        known_names = ("/".join(map(str, row)) for row in targets.to_numpy(object))
        name = "/".join(map(str, rows[matches.index(-1)]))
        raise make_unknown_name_error("target of the observations", name, known_names)
    return np.array(matches)


def _read_stds(
    table: pd.DataFrame, default_std: float | None, interval_level: float, notes: list[str]
) -> np.ndarray:
    has_interval = "lower" in table and "upper" in table
    if ("std" in table) + has_interval + (default_std is not None) != 1:
        raise EmulithError(
            "State the observations' error in exactly one way: a column `std`, the columns `lower` "
            "and `upper`, or `observation_error` (--observation-error). They have the columns "
            f"{format_list(table.columns)}."
        )
    if has_interval:
        if not 0 < interval_level < 1:
            raise EmulithError(
                f"`interval_level` must be between 0 and 1, but is {interval_level}."
            )
        notes.append(f"`lower` and `upper` are read as a {interval_level:.0%} interval.")
        widths = _get_numbers(table, "upper") - _get_numbers(table, "lower")
        stds = widths / (2 * NormalDist().inv_cdf((1 + interval_level) / 2))
    else:
        stds = _get_numbers(table, "std") if "std" in table else np.full(len(table), default_std)
    if not (np.isfinite(stds) & (stds >= 0)).all():
        raise EmulithError(f"An observation's error is {stds.min():g}; expected 0 or more.")
    return stds


def _get_unit_factors(
    model: EmulatorModel, table: pd.DataFrame, target_indices: np.ndarray, is_anomaly: bool
) -> np.ndarray:
    factors = np.ones(len(table))
    for row, unit in enumerate(table.get("unit", ())):
        sector = model.outputs.targets[target_indices[row]].sector
        if pd.notna(unit) and (target_unit := model.outputs.sectors[sector].unit):
            transform = "anomaly" if is_anomaly else "none"
            factors[row] = get_conversion_factor(sector, str(unit), target_unit, transform)
    return factors
