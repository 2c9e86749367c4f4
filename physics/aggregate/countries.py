"""Regional population, GDP and GDP per capita (Takakura et al. 2021, Eqs. 13-15)."""

import logging
import warnings
from collections.abc import Mapping, Sequence

import pandas as pd
import xarray as xr

from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.data.units import split_multiplier
from physics.aggregate.country_tables import (
    QUANTITIES,
    WORLD_PATTERN,
    extract_quantity,
    read_countries,
)
from physics.aggregate.labels import Files, find_labeled_files
from physics.aggregate.mapping import build_country_keys, is_country, read_mapping

logger = logging.getLogger(__name__)


def aggregate_countries(
    files: Files,
    mapping: Files,
    *,
    labels: Mapping[str, str] | None = None,
    models: Mapping[str, str] | None = None,
    variables: Mapping[str, str] | None = None,
    columns: Mapping[str, str] | None = None,
    years: tuple[int, int] | None = None,
    unmapped: str | None = None,
) -> xr.Dataset:
    """Sum country tables over regions, for every year.

    Args:
        files: Paths, or patterns such as `population_{ssp}.csv`.
        mapping: Tables of country and region, or IAMC common-definitions YAML files.
        labels: Scenario labels that apply to all files.
        models: The model to use for `population` or `gdp`, if the tables have several.
        variables: The name in the tables of `population` or `gdp`.
        columns: New names for the tables' headings.
        years: The first and last year to keep.
        unmapped: A region that collects the countries outside `mapping`. Totals, such as World, are
            never collected.

    Returns:
        `population`, `gdp` and `gdp_per_capita`, [labels..., region, year], in the tables' units.
        `gdp_per_capita` counts only the countries that have both quantities.

    Raises:
        EmulithError: If a table is invalid or ambiguous, or a country is outside `mapping` and
            `unmapped` is None.
    """
    models, variables = models or {}, variables or {}
    if unknown_quantities := {*models, *variables} - set(QUANTITIES):
        raise make_unknown_name_error("quantity", min(unknown_quantities), QUANTITIES)
    pairs = read_mapping(mapping)
    tables = []
    for path, file_labels in find_labeled_files(files, labels):
        table = read_countries(path, file_labels, columns or {})
        logger.info("Read %d countries from %s", table.country.nunique(), path)
        tables.append(_drop_totals(table, pairs, bool(unmapped)))
    quantities = {
        name: values
        for name in QUANTITIES
        if (values := extract_quantity(tables, name, variables.get(name), models.get(name), years))
    }
    if not quantities:
        raise EmulithError(
            "The tables have neither population nor gdp. Name yours with --variable gdp=NAME."
        )

    spellings = {
        name for quantity in quantities.values() for name in quantity.values.index.unique("country")
    }
    keys, membership = _build_membership(sorted(spellings), pairs, unmapped)
    arrays = {
        name: _index_by_key(quantity.values, keys, name) for name, quantity in quantities.items()
    }
    drivers = {name: _sum_by_region(array, membership) for name, array in arrays.items()}
    units = {name: quantity.unit for name, quantity in quantities.items()}
    if len(quantities) > 1:
        population, gdp = _align_quantities(arrays["population"], arrays["gdp"], keys)
        factor, units["gdp_per_capita"] = _get_per_capita_unit(units["gdp"], units["population"])
        drivers["gdp_per_capita"] = (
            factor * _sum_by_region(gdp, membership) / _sum_by_region(population, membership)
        )

    dataset = xr.Dataset(dict(zip(drivers, xr.align(*drivers.values(), join="outer"), strict=True)))
    for name, unit in units.items():
        dataset[name].attrs = {"units": unit} if unit else {}
    if incomplete_names := [name for name in drivers if dataset[name].isnull().any()]:
        warnings.warn(
            f"Some scenarios, regions or years have no {format_list(incomplete_names)}.",
            stacklevel=2,
        )
    return dataset.transpose(..., "region", "year")


def _match_countries(
    names: Sequence[str], pairs: Sequence[tuple[str, str]]
) -> tuple[dict[str, str], list[str]]:
    """Return the key of each country in `names` or `pairs`, and the `names` that are unmapped."""
    mapped_names = [country for country, _ in pairs]
    for by_iso in (False, True):  # ISO 3166 is consulted only if the spellings differ.
        keys = build_country_keys([*mapped_names, *names], by_iso)
        mapped_keys = {keys[name] for name in mapped_names}
        if not (unmapped_names := [name for name in names if keys[name] not in mapped_keys]):
            break
    return keys, unmapped_names


def _drop_totals(
    table: pd.DataFrame, pairs: Sequence[tuple[str, str]], collects_unmapped: bool
) -> pd.DataFrame:
    """Drop the unmapped rows that are known totals of countries, and name them in a warning.

    If `collects_unmapped`, raises EmulithError for any other name that is not a country's, since
    it may be a total too.
    """
    names = table.country.unique().tolist()
    _, unmapped_names = _match_countries(names, pairs)
    if not unmapped_names:
        return table.drop(columns="is_total")
    unrecognized = {name for name in names if not is_country(name)}
    # In a table of provinces or macro-regions, only the world is known to be a total.
    other_count = len(unrecognized.difference(table.country[table.is_total]))
    lists_countries = len(names) - len(unrecognized) > other_count
    is_total = table.is_total if lists_countries else table.country.str.match(WORLD_PATTERN)
    totals = table.country[is_total & table.country.isin(unmapped_names)].unique().tolist()
    ambiguous = sorted(unrecognized.intersection(unmapped_names).difference(totals))
    if collects_unmapped and lists_countries and ambiguous:
        raise EmulithError(
            f"--unmapped collects countries, but ISO 3166 has no {format_list(ambiguous, 30)}. Add "
            "those that are countries to the mapping, and remove those that are totals."
        )
    if totals:
        warnings.warn(f"Left out the totals of countries: {format_list(totals, 12)}.", stacklevel=3)
    return table[~table.country.isin(totals)].drop(columns="is_total")


def _build_membership(
    countries: Sequence[str], pairs: Sequence[tuple[str, str]], unmapped: str | None
) -> tuple[dict[str, str], xr.DataArray]:
    """Return each country's key, and a [region, country] array with 1 for members."""
    keys, unmapped_names = _match_countries(countries, pairs)
    if unmapped_names and unmapped:
        warnings.warn(f"Collected in {unmapped}: {format_list(unmapped_names, 30)}.", stacklevel=3)
    elif unmapped_names:
        raise EmulithError(
            f"The mapping has no region for {format_list(unmapped_names, 30)}. "
            "Add them, or collect them in a separate region with --unmapped NAME."
        )
    links = pd.DataFrame(
        [*pairs, *((name, unmapped) for name in unmapped_names)], columns=["name", "region"]
    )
    links["country"] = links.name.map(keys)
    links = links.drop_duplicates(["country", "region"])
    if len(repeated_names := links.name[links.country.duplicated()].unique()):
        warnings.warn(
            f"Counted in several regions, as mapped: {format_list(repeated_names)}.", stacklevel=3
        )
    used_links = links[links.country.isin([keys[country] for country in countries])]
    if empty_regions := sorted(set(links.region) - set(used_links.region)):
        warnings.warn(
            f"Left out the regions without data: {format_list(empty_regions)}.", stacklevel=3
        )
    membership = xr.DataArray(pd.crosstab(used_links.region, used_links.country).astype(float))
    return {country: keys[country] for country in countries}, membership


def _index_by_key(values: pd.DataFrame, keys: Mapping[str, str], quantity: str) -> xr.DataArray:
    """Return [labels..., country, year]. All scenarios must have the same countries."""
    keyed = values.rename(index=keys, level="country" if values.index.nlevels > 1 else None)
    if (duplicate_mask := keyed.index.duplicated(keep=False)).any():
        names = values.index.get_level_values("country")[duplicate_mask].unique()
        raise EmulithError(f"{quantity} has one country under several names: {format_list(names)}.")
    array = xr.DataArray(keyed.to_numpy(), dims=("row", "year"), coords={"year": keyed.columns})
    rows = pd.MultiIndex.from_frame(keyed.index.to_frame())
    array = array.assign_coords(xr.Coordinates.from_pandas_multiindex(rows, "row")).unstack("row")
    present_mask = array.isel(year=0).notnull()
    missing_mask = (~present_mask & present_mask.any("country")).any(
        [dim for dim in present_mask.dims if dim != "country"]
    )
    if missing_mask.any():
        names = _format_spellings(keys, set(missing_mask.country.values[missing_mask.values]))
        raise EmulithError(f"Only some scenarios have {quantity} for {names}.")
    return array


def _sum_by_region(array: xr.DataArray, membership: xr.DataArray) -> xr.DataArray:
    """Return sums by region. A region with none of the countries in `array` is NaN."""
    membership = membership.sel(country=array.country)
    return xr.dot(array, membership, dim="country").where(membership.any("country"))


def _align_quantities(
    population: xr.DataArray, gdp: xr.DataArray, keys: Mapping[str, str]
) -> tuple[xr.DataArray, xr.DataArray]:
    """Restrict both to common labels, since people without a GDP would bias GDP per capita."""
    if unpaired_keys := set(population.country.values) ^ set(gdp.country.values):
        warnings.warn(
            "Only one of population and gdp is given for "
            f"{_format_spellings(keys, unpaired_keys)}. They count in that total, and not in "
            "gdp_per_capita.",
            stacklevel=3,
        )
    population, gdp = xr.align(population, gdp, join="inner")
    if disjoint_dimensions := [dimension for dimension, size in gdp.sizes.items() if not size]:
        raise EmulithError(f"population and gdp have no {disjoint_dimensions[0]} in common.")
    return population, gdp


def _format_spellings(keys: Mapping[str, str], selected_keys: set[str]) -> str:
    return format_list((name for name, key in keys.items() if key in selected_keys), 12)


def _get_per_capita_unit(gdp_unit: str, population_unit: str) -> tuple[float, str]:
    """Return the factor and unit of `gdp_unit` per `population_unit`, such as 1000 and US$."""
    if not (gdp_unit and population_unit):
        return 1.0, ""
    (gdp_multiplier, currency), (population_multiplier, person_unit) = (
        split_multiplier(gdp_unit),
        split_multiplier(population_unit),
    )
    if person_unit.lower() not in ("", "people", "person", "persons", "inhabitants"):
        return 1.0, f"({gdp_unit})/({population_unit})"
    return gdp_multiplier / population_multiplier, currency
