"""Population or GDP by scenario, country and year, read from users' tables."""

import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.data.labels import clean_text
from emulators.tables import normalize_label, read_table
from physics.aggregate.labels import Labels
from physics.aggregate.mapping import COUNTRY_COLUMNS, normalize_headings

# The accepted names of each quantity, as a heading or as an IAMC variable.
QUANTITIES = {
    "population": ("population", "pop", "population, total", "poptotal", "tpopulation1july"),
    "gdp": ("gdp", "gdp|ppp", "gdp|mer"),
}
_COUNTRY_HEADINGS = (*COUNTRY_COLUMNS, "location", "region")
# The headings of World Bank and UN downloads.
_HEADING_ALIASES = {"indicator_name": "variable", "series_name": "variable", "time": "year"}
_VARIABLE_CODE_COLUMNS = ("indicator_code", "series_code")
_WORLD_BANK_GDP = r"^gdp(?:, ppp)? \((?!annual)[^()]*\)$"
_UN_ID_COLUMNS = ("sortorder", "locid", "varid", "midperiod")
# The UN's World Population Prospects count these in thousands.
_UN_POPULATION_COLUMNS = ("poptotal", "tpopulation1july")
# Totals of countries: the World Bank's codes for them, and the usual names.
WORLD_PATTERN = r"(?i:WLD|OWID_WRL|world|global|total)$"
_TOTAL_PATTERN = (
    rf"{WORLD_PATTERN}|(?i:AFE|AFW|ARB|CEB|CSS|EAP|EAR|EAS|ECA|ECS|EMU|EUU|FCS|HIC|HPC|IBD"
    r"|IBT|IDA|IDB|IDX|INX"
    r"|LAC|LCN|LDC|LIC|LMC|LMY|LTE|MEA|MIC|MNA|NAC|OED|OSS|PRE|PSS|PST|SAS|SSA|SSF|SST|TEA|TEC|TLA"
    r"|TMN|TSA|TSS|UMC|EU ?2[78]|european union|euro area"
    r"|africa|asia|europe|oceania|(?:north|south|northern|latin) america.*|sub-saharan africa.*"
    r"|.*\bincome\b.*|.*\bcountries\b.*|oecd.*|R(?:5|9|10|32)[._ A-Z].*|.*\(R(?:5|9|10)\))$"
)
_NON_LABEL_COLUMNS = {"country", "year", "value", "variable", "unit", "model"}


class CountryValues(NamedTuple):
    """`values` has a row for each scenario and country, and a column for each year."""

    values: pd.DataFrame
    unit: str


def read_countries(path: Path, labels: Labels, columns: Mapping[str, str]) -> pd.DataFrame:
    """Read an IAMC, World Bank, UN or tidy table: a row per `variable`, `country` and `year`.

    `columns` renames headings. The result's `is_total` marks known totals of countries.
    """
    table = _rename_headings(read_table(path), columns, path)
    country_column = next((name for name in _COUNTRY_HEADINGS if name in table), None)
    year_columns = [name for name in table if name.isdecimal()]
    if country_column is None or not (year_columns or "year" in table):
        raise EmulithError(
            f"{path} needs a country (or iso3, or region) column, and a year column or a column "
            f"for each year. It has {format_list(table)}. Rename yours with --column OLD=NEW."
        )
    is_un_download = {"location", "variant"} <= set(table)
    if is_un_download:
        table = table.drop(columns=list(_UN_ID_COLUMNS), errors="ignore")
        if (
            is_uncoded := table[country_column].isna()
        ).any():  # The UN's totals have no country code.
            totals = format_list(table.location[is_uncoded].unique(), 12)
            warnings.warn(f"Left out the totals of countries: {totals}.", stacklevel=2)
            table = table[~is_uncoded]
    table = table.drop(
        columns=[name for name in _COUNTRY_HEADINGS if name != country_column], errors="ignore"
    )
    table = table.rename(columns={country_column: "country"})
    if year_columns:
        table = table.melt(table.columns.drop(year_columns), var_name="year")
    elif "value" not in table:
        table = table.melt(
            table.columns.drop([*_find_quantity_columns(table)]), var_name="variable"
        )
    if "variable" not in table:
        raise EmulithError(f"{path} needs a variable column that says population or gdp.")
    is_footer = table.value.isna() & (table.country.isna() | table.variable.isna())
    table = _drop_redundant_columns(table[~is_footer])
    if table.country.isna().any():
        raise EmulithError(f"{path} has values with nothing under {country_column!r}.")
    table["country"] = table.country.map(clean_text)
    if "unit" not in table:
        table["unit"] = _infer_units(table.variable.astype(str), is_un_download)
    for name, value in labels:
        if name in table:
            raise EmulithError(f"{path} already has a column {name!r}, so it cannot be a label.")
        table[name] = value
    if "scenario" in table and table.scenario.dropna().astype(str).str.match("SSP", False).all():
        # The SSP database's own releases append a version that differs between variables.
        table["ssp"] = table.pop("scenario").str.replace(r"_v\d.*", "", regex=True)
    return table.assign(is_total=table.country.str.match(_TOTAL_PATTERN))


def _rename_headings(table: pd.DataFrame, columns: Mapping[str, str], path: Path) -> pd.DataFrame:
    """Apply `columns`, and then convert World Bank and UN headings to the canonical names."""
    renames = {normalize_label(source): target for source, target in columns.items()}
    table = normalize_headings(
        table.rename(columns=lambda name: renames.get(normalize_label(name), name))
    )
    table = table.rename(columns=lambda name: re.sub(r"^(\d{4})_\[yr\d{4}\]$", r"\1", name))
    for alias, name in _HEADING_ALIASES.items():
        if name not in table:
            table = table.rename(columns={alias: name})
    if table.columns.has_duplicates:
        repeated = format_list(table.columns[table.columns.duplicated()])
        raise EmulithError(f"{path} has several columns named {repeated}.")
    return table.drop(columns=list(_VARIABLE_CODE_COLUMNS), errors="ignore")


def _infer_units(variables: pd.Series, is_un_download: bool) -> pd.Series:
    """Return the units that World Bank and UN variable names imply, and NaN for other names."""
    units = {}
    for name in variables.unique():
        if is_un_download and name in _UN_POPULATION_COLUMNS:
            units[name] = "thousand"
        elif name.casefold() == "population, total":
            units[name] = "people"
        elif re.match(_WORLD_BANK_GDP, name.casefold()):
            units[name] = name[name.index("(") + 1 : -1]
    return variables.map(units)


def extract_quantity(
    tables: Sequence[pd.DataFrame],
    quantity: str,
    variable: str | None,
    model: str | None,
    year_range: tuple[int, int] | None,
) -> CountryValues | None:
    """Return `quantity` in every year from its first to its last, or None if no table has it."""
    names = {normalize_label(name) for name in ((variable,) if variable else QUANTITIES[quantity])}

    def is_requested(name: str) -> bool:
        if quantity == "gdp" and not variable and re.match(_WORLD_BANK_GDP, name.casefold()):
            return True
        return normalize_label(name) in names

    parts = [
        table[
            table.variable.isin(
                [name for name in table.variable.unique() if is_requested(str(name))]
            )
        ]
        for table in tables
    ]
    if not (parts := [part for part in parts if len(part)]):
        if variable:
            raise make_unknown_name_error(
                "variable", variable, pd.concat(tables).variable.dropna().unique()
            )
        return None
    rows = pd.concat(parts, ignore_index=True).dropna(axis=1, how="all")
    if model:
        models = rows.model.dropna().unique() if "model" in rows else []
        if not (
            matching_models := [
                name for name in models if normalize_label(name) == normalize_label(model)
            ]
        ):
            raise make_unknown_name_error(f"model of {quantity}", model, models)
        rows = rows[rows.model.isin(matching_models)]
    for column in ("model", "variable", "unit"):
        distinct_values = rows[column].dropna().astype(str).unique() if column in rows else []
        if len({normalize_label(name) for name in distinct_values}) > 1:
            advice = f"Choose with --{column} {quantity}=NAME." if column != "unit" else "Keep one."
            raise EmulithError(
                f"{quantity} has several {column}s: {format_list(distinct_values)}. {advice}"
            )
    if "value" not in rows:
        raise EmulithError(f"{quantity} has no values.")
    unit = str(rows.unit.dropna().iloc[0]) if "unit" in rows else ""
    values = _pivot_years(rows, quantity)
    has_values = values.notna().any(axis=1).groupby(level="country").transform("any")
    if not has_values.all():
        blank_countries = format_list(values.index[~has_values].unique("country"), 12)
        warnings.warn(f"{quantity} is blank in every year for {blank_countries}.", stacklevel=3)
    return CountryValues(_interpolate_years(values[has_values], quantity, year_range), unit)


def _drop_redundant_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Return a copy without extra columns that distinguish no rows, such as continents."""
    table = table.copy()
    for name in table.columns.difference([*_NON_LABEL_COLUMNS, "scenario", "ssp"]):
        keys = table.columns.drop("value")
        if table.duplicated(keys.drop(name)).sum() == table.duplicated(keys).sum():
            del table[name]
    return table


def _find_quantity_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns of a tidy table that contain a quantity, or may be selected as one."""
    return [
        name
        for name in table
        if re.search("pop|gdp", name) or (table[name].dtype.kind == "f" and name != "year")
    ]


def _pivot_years(rows: pd.DataFrame, quantity: str) -> pd.DataFrame:
    """Validate `rows`, and pivot them to a column for each year."""
    keys = [*(name for name in rows if name not in _NON_LABEL_COLUMNS), "country"]
    rows = rows.assign(
        year=pd.to_numeric(rows.year, errors="coerce"),
        number=pd.to_numeric(rows.value, errors="coerce"),
    )
    masks_by_error = {
        "lacks a label or an integer year": rows[keys].isna().any(axis=1) | (rows.year % 1 != 0),
        "is not a number of 0 or more": rows.value.notna()
        & ~rows.number.between(0, np.inf, "left"),
        "is duplicated": rows.duplicated([*keys, "year"]),
    }
    for error_text, invalid_mask in masks_by_error.items():
        if invalid_mask.any():
            row = rows.loc[invalid_mask.to_numpy(), [*keys, "year", "value"]].iloc[0]
            raise EmulithError(f"{quantity}: the row {format_list(row)} {error_text}.")
    rows = rows.assign(
        year=rows.year.astype(int), **{key: rows[key].astype(str).str.strip() for key in keys}
    )
    return rows.pivot(index=keys, columns="year", values="number").dropna(axis=1, how="all")


def _interpolate_years(
    values_by_year: pd.DataFrame, quantity: str, year_range: tuple[int, int] | None
) -> pd.DataFrame:
    """Interpolate to annual values: geometrically, or linearly where one end is zero."""
    first_year, last_year = values_by_year.columns[[0, -1]]
    start_year, end_year = year_range or (first_year, last_year)
    start_year, end_year = max(start_year, first_year), min(end_year, last_year)
    if start_year > end_year:
        raise EmulithError(
            f"{quantity} runs from {first_year} to {last_year}, outside years {year_range}."
        )
    incomplete_mask = values_by_year.loc[:, :start_year].isna().all(axis=1) | values_by_year.loc[
        :, end_year:
    ].isna().all(axis=1)
    if incomplete_mask.any():
        countries = values_by_year.index.get_level_values("country")[incomplete_mask].unique()
        raise EmulithError(
            f"{quantity} runs from {start_year} to {end_year}, but not for "
            f"{format_list(countries)}. "
            "Complete them, or keep the years that all countries have with --years FIRST LAST."
        )
    annual = values_by_year.reindex(columns=range(first_year, last_year + 1)).to_numpy(float)
    year_indices = np.arange(annual.shape[1])
    known_mask = ~np.isnan(annual)
    previous_indices = np.maximum.accumulate(np.where(known_mask, year_indices, 0), axis=1)
    next_indices = np.minimum.accumulate(
        np.where(known_mask, year_indices, year_indices[-1])[:, ::-1], axis=1
    )[:, ::-1]
    start, end = (
        np.take_along_axis(annual, index, axis=1) for index in (previous_indices, next_indices)
    )
    fraction = (year_indices - previous_indices) / np.maximum(next_indices - previous_indices, 1)
    geometric, linear = start ** (1 - fraction) * end**fraction, start + fraction * (end - start)
    values = np.where(start * end > 0, geometric, linear)
    table = pd.DataFrame(
        values, values_by_year.index, pd.Index(first_year + year_indices, name="year")
    )
    return table.loc[:, start_year:end_year]
