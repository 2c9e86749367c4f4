"""Reading the forcing, the observations and the model runs that a calibration uses."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.tables import read_table
from physics import datasets

DEFAULT_PERIOD = (1850, 2020)
DEFAULT_HISTORY = "ssp245"  # extends the historical forcing after 2014, where the SSPs diverge
HISTORICAL = "historical"
WIDTH_OF_95_PERCENT = 3.92  # in standard deviations


def read_forcing(path: str | Path | None = None) -> dict[str, pd.DataFrame]:
    """Read forcing by scenario.

    Args:
        path: A table with `year`, optionally `scenario`, and components in W m-2. The default is
            the built-in SSPs.

    Returns:
        By scenario, a column per component, indexed by consecutive years.

    Raises:
        EmulithError: If a year or value is missing or not a number.
    """
    if path is None:
        return {ssp: table.droplevel("ssp") for ssp, table in datasets.ssp_forcing().groupby("ssp")}
    table = read_table(path)
    if "scenario" not in table:
        return {Path(path).stem: _index_by_year(table, str(path))}
    _require_labels(table, "scenario", str(path))
    return {
        str(name): _index_by_year(rows.drop(columns="scenario"), f"{path}, scenario {name}")
        for name, rows in table.groupby("scenario", sort=False, observed=True)
    }


def get_scenario(forcing: Mapping[str, pd.DataFrame], name: str) -> pd.DataFrame:
    """Return `forcing[name]`. Raises EmulithError if the scenario is unknown."""
    if name not in forcing:
        raise make_unknown_name_error("scenario", name, forcing)
    return forcing[name]


def select_history(
    forcing: Mapping[str, pd.DataFrame], last_year: int, name: str | None
) -> pd.DataFrame:
    """Select the forcing to compare with observations.

    Args:
        forcing: The result of `read_forcing`.
        last_year: The last observed year.
        name: The scenario. The default is `DEFAULT_HISTORY`, or else the scenarios' common past.

    Returns:
        The components by year, up to `last_year`.

    Raises:
        EmulithError: If `name` is unknown, or is needed because the scenarios differ.
    """
    if name is not None or DEFAULT_HISTORY in forcing:
        return get_scenario(forcing, name or DEFAULT_HISTORY).loc[:last_year]
    first, *others = (table.loc[:last_year] for table in forcing.values())
    if not all(first.equals(other) for other in others):
        raise EmulithError(
            f"The scenarios differ up to {last_year}. "
            f"Set history to the one to compare with observations: {format_list(forcing)}."
        )
    return first


def read_observations(
    path: str | Path | None = None, period: tuple[int, int] | None = None
) -> pd.DataFrame:
    """Read an observed temperature record.

    Args:
        path: A table with `year`, `temperature` in K, and optionally `standard_error` or the 95%
            bounds `lower` and `upper`. The default is HadCRUT5.
        period: The first and last years. The default is all of a file, or `DEFAULT_PERIOD`.

    Returns:
        `temperature` and `standard_error` in K, indexed by consecutive years.

    Raises:
        EmulithError: If the columns differ, or a year or value in `period` is missing or invalid.
    """
    if path is None:
        table, source = datasets.hadcrut5().reset_index(), "HadCRUT5"
        period = period or DEFAULT_PERIOD
    else:
        table, source = read_table(path), str(path)
    layouts = [{"year", "temperature", *x} for x in ([], ["standard_error"], ["lower", "upper"])]
    if set(table) not in layouts:
        raise EmulithError(
            f"{source} must have the columns year, temperature, and optionally standard_error or "
            f"both lower and upper. It has {format_list(table)}."
        )
    if period is not None:
        table = table[_parse_numbers(table, "year", source).between(*period)]
    table = _index_by_year(table, source)
    first_year, last_year = table.index[[0, -1]]
    if period is not None and (first_year, last_year) != period:
        raise EmulithError(
            f"{source} has only {first_year}-{last_year} of the period {period[0]}-{period[1]}."
        )
    if "lower" in table:
        table["standard_error"] = (table["upper"] - table["lower"]) / WIDTH_OF_95_PERCENT
    table = table.reindex(columns=["temperature", "standard_error"], fill_value=0.0)
    if (invalid_years := table.index[table["standard_error"] < 0]).size:
        raise EmulithError(f"{source} has a negative uncertainty in {format_list(invalid_years)}.")
    return table


def read_model_runs(path: str | Path) -> dict[tuple[str, str], pd.Series]:
    """Read climate models' global temperature, for the perfect-model test.

    Args:
        path: A table with `model`, `scenario`, `year` and `temperature` in K. A model's rows of
            scenario `historical` precede each of its other scenarios.

    Returns:
        By (model, scenario), temperature indexed by consecutive years.

    Raises:
        EmulithError: If the columns differ, a label, year or value is missing, or a year repeats.
    """
    table = read_table(path)
    if set(table) != {"model", "scenario", "year", "temperature"}:
        raise EmulithError(
            f"{path} must have the columns model, scenario, year and temperature. "
            f"It has {format_list(table)}."
        )
    for label in ("model", "scenario"):
        _require_labels(table, label, str(path))
    table = table.assign(year=_parse_numbers(table, "year", str(path)))
    runs = {}
    for model, model_rows in table.groupby("model", sort=False, observed=True):
        is_historical = model_rows["scenario"] == HISTORICAL
        history = model_rows[is_historical]
        scenarios = model_rows[~is_historical].groupby("scenario", sort=False, observed=True)
        if not scenarios.ngroups:
            raise EmulithError(f"{path}: model {model} has no scenario other than {HISTORICAL}.")
        for scenario, rows in scenarios:
            series = pd.concat([history[history["year"] < rows["year"].min()], rows])
            source = f"{path}, model {model}, scenario {scenario}"
            annual = _index_by_year(series[["year", "temperature"]], source)
            runs[str(model), str(scenario)] = annual["temperature"]
    return runs


def _require_labels(table: pd.DataFrame, column: str, source: str) -> None:
    if table.empty or table[column].isna().any():
        raise EmulithError(f"{source} needs rows, each with a {column}.")


def _index_by_year(table: pd.DataFrame, source: str) -> pd.DataFrame:
    """Return `table` as finite numbers, indexed by consecutive years."""
    if "year" not in table or table.shape[1] < 2:
        raise EmulithError(f"{source} needs a year column and values. It has {format_list(table)}.")
    if len(table) < 2:
        raise EmulithError(f"{source} has fewer than two years to use.")
    table = pd.DataFrame({name: _parse_numbers(table, name, source) for name in table})
    table = table.set_index("year").sort_index()
    years = table.index.to_numpy()
    if (gaps := np.flatnonzero((np.diff(years) != 1) | (years[1:] % 1 != 0))).size:
        raise EmulithError(
            f"{source} needs one row for each year, but {years[gaps[0]]:g} "
            f"is followed by {years[gaps[0] + 1]:g}."
        )
    return table.set_axis(table.index.astype(int))


def _parse_numbers(table: pd.DataFrame, column: str, source: str) -> pd.Series:
    values = pd.to_numeric(table[column], errors="coerce").astype(float)
    if (invalid_mask := ~np.isfinite(values)).any():
        years = format_list(table["year"][invalid_mask])
        raise EmulithError(f"{source}: {column} is missing or not a number where year is {years}.")
    return values
