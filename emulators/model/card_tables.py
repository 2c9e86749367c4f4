"""The card's tables, which have rows for each target, as the arrays of a `.emu` file."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

TABLE_NAMES = "scores", "choices"


def encode_card(card: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the manifest's entries `card` and `card_tables`, and the tables' arrays by key.

    A column of floats is one array, with NaN for None. Any other column is an array of indices into
    its distinct values. A table whose rows differ in their keys, or hold collections, remains JSON.
    """
    tables: dict[str, dict[str, list[Any] | None]] = {}
    tensors = {}
    for name in TABLE_NAMES:
        if not _is_rectangular(rows := card.get(name, ())):
            continue
        tables[name] = {}
        for column in rows[0]:
            array, distinct_values = _encode_column([row[column] for row in rows])
            tensors[f"card/{name}/{column}"], tables[name][column] = array, distinct_values
    remainder = {key: value for key, value in card.items() if key not in tables}
    return {"card": remainder, "card_tables": tables}, tensors


def decode_card(manifest: Mapping[str, Any], tensors: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Return the card that `encode_card` received, with each table as a list of rows."""
    card = dict(manifest["card"])
    for name, table in manifest.get("card_tables", {}).items():
        columns = [
            _decode_column(tensors[f"card/{name}/{column}"], distinct_values)
            for column, distinct_values in table.items()
        ]
        card[name] = [dict(zip(table, row, strict=True)) for row in zip(*columns, strict=True)]
    return card


def _is_rectangular(rows: object) -> bool:
    """Return whether `rows` is a non-empty list of dicts with equal keys and scalar values."""
    if not isinstance(rows, list) or not rows or not all(isinstance(row, dict) for row in rows):
        return False
    if not rows[0] or any(row.keys() != rows[0].keys() for row in rows):
        return False
    value_types = {type(value) for row in rows for value in row.values()}
    return all(issubclass(value_type, str | int | float | None) for value_type in value_types)


def _encode_column(values: list[Any]) -> tuple[np.ndarray, list[Any] | None]:
    if all(value is None or isinstance(value, float) for value in values):
        return np.array(values, float), None
    # The type is part of the key, since 1, 1.0 and True are equal.
    indices: dict[tuple[type, Any], int] = {}
    codes = [indices.setdefault((type(value), value), len(indices)) for value in values]
    return np.array(codes, np.min_scalar_type(len(indices))), [value for _, value in indices]


def _decode_column(array: np.ndarray, distinct_values: list[Any] | None) -> list[Any]:
    if distinct_values is None:
        return [None if math.isnan(value) else value for value in array.tolist()]
    return [distinct_values[code] for code in array.tolist()]
