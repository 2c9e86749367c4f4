"""The mapping of countries to regions."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import pandas as pd

from emulators.data.errors import EmulithError, format_list, import_optional
from emulators.tables import normalize_label, read_table
from physics.aggregate.labels import Files, list_paths
from physics.yaml_files import read_yaml_document

# Headings that name a country, the least ambiguous first.
COUNTRY_COLUMNS = (
    "iso3",
    "iso3_code",
    "iso3_alpha-code",
    "iso3c",
    "iso",
    "iso_code",
    "country_code",
    "country",
    "country_name",
)

# The IAMC's names that ISO 3166 spells otherwise, or lacks.
_IAMC_COUNTRY_CODES = {
    "democratic republic of the congo": "COD",
    "channel islands": "CHI",  # The World Bank's code.
    "kosovo": "XKX",
    "micronesia": "FSM",
    "palestine": "PSE",
    "turkey": "TUR",
    "united states virgin islands": "VIR",
    "vatican": "VAT",
}


def read_mapping(files: Files) -> list[tuple[str, str]]:
    """Read (country, region) pairs from tables with those columns, or common-definitions YAML.

    A YAML file with `native_regions` renames the other files' regions to its model's codes.
    """
    pairs: list[tuple[str, str]] = []
    region_codes: dict[str, str] = {}
    for path in map(Path, list_paths(files)):
        if path.suffix.lower() not in (".yaml", ".yml"):
            pairs += _read_table_pairs(path)
            continue
        content = read_yaml_document(path)
        if isinstance(content, dict) and "native_regions" in content:
            renamings = [
                entry for entry in content["native_regions"] or () if isinstance(entry, dict)
            ]
            region_codes |= {name: code for entry in renamings for code, name in entry.items()}
        else:
            pairs += _find_yaml_pairs(content)
    if not pairs:
        raise EmulithError(f"{format_list(list_paths(files))}: no region has a list of countries.")
    return [(country, region_codes.get(region, region)) for country, region in pairs]


def build_country_keys(countries: Iterable[str], by_iso: bool) -> dict[str, str]:
    """Return a key for each spelling. With `by_iso`, a country's names and codes share one."""
    if not by_iso:
        return {country: normalize_label(country) for country in countries}
    database = import_optional("pycountry", "regions").countries

    def get_iso_code(country: str) -> str:
        try:
            return database.lookup(country).alpha_3
        except LookupError:
            return _IAMC_COUNTRY_CODES.get(country.casefold(), country)

    return {country: normalize_label(get_iso_code(country)) for country in countries}


def is_country(name: str) -> bool:
    """Return whether `name` is a name or code of a present or former country."""
    pycountry = import_optional("pycountry", "regions")
    if name.casefold() in _IAMC_COUNTRY_CODES or name.upper() in (
        *_IAMC_COUNTRY_CODES.values(),
        "KSV",
        "XK",
    ):
        return True
    for database in (pycountry.countries, pycountry.historic_countries):
        with suppress(LookupError):
            return bool(database.lookup(name))
    return False


def normalize_headings(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with lower-case headings, in which underscores replace spaces."""
    return table.rename(columns=lambda heading: "_".join(str(heading).lower().split()))


def _read_table_pairs(path: Path) -> list[tuple[str, str]]:
    table = normalize_headings(read_table(path))
    column = next((name for name in COUNTRY_COLUMNS if name in table), None)
    if column is None or "region" not in table:
        raise EmulithError(
            f"{path} needs the columns country (or iso3) and region. It has {format_list(table)}."
        )
    rows = table[[column, "region"]].dropna().astype(str)
    return [(country.strip(), region.strip()) for country, region in rows.to_numpy()]


def _find_yaml_pairs(node: object) -> Iterator[tuple[str, str]]:
    if isinstance(node, list):
        for entry in node:
            yield from _find_yaml_pairs(entry)
    elif isinstance(node, Mapping):
        for name, entry in node.items():
            if not isinstance(entry, Mapping):
                yield from _find_yaml_pairs(entry)
            elif countries := entry.get("countries") or entry.get("iso3_codes"):
                country_list = countries if isinstance(countries, list) else [countries]
                yield from ((str(country), name) for country in country_list)
