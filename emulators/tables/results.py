"""Result arrays as long tables, IAMC tables and Datasets."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from emulators.data.errors import (
    EmulithError,
    format_list,
)
from emulators.data.grids import TARGET_DIMENSIONS
from emulators.tables.categorical import CategoricalColumn
from emulators.tables.impact_columns import is_determined, is_parameter
from emulators.tables.limits import check_size

if TYPE_CHECKING:
    import xarray as xr
    from pandas.api.extensions import ExtensionArray

# An in-memory grid is refused if it exceeds both limits: its size, and its size per stored value.
MAX_SPARSE_GRID_SIZE = 10_000_000
MAX_PADDING_RATIO = 100
MIN_CONCATENATED_BLOCK_LENGTH = 2000


def build_impacts_frame(
    scenarios: pd.DataFrame,
    targets: Sequence[tuple[str, str]],
    years: np.ndarray | None,
    arrays: Mapping[str, np.ndarray],
    *,
    target_coordinates: Mapping[str, np.ndarray] | None = None,
) -> pd.DataFrame:
    """Build a long table of results, ordered by scenario, target and year.

    Args:
        scenarios: One row of labels for each scenario.
        targets: The (sector, region) of each target.
        years: The years, or None if there is no time axis.
        arrays: The value columns, each [target, scenario, year].
        target_coordinates: If not empty, the columns that replace `region`.

    Returns:
        The labels, `sector`, `region` or the coordinates, any `year`, and the arrays.
    """
    scenario_count, year_count = len(scenarios), 1 if years is None else len(years)
    scenario_indices = np.repeat(np.arange(scenario_count), len(targets) * year_count)
    target_indices = np.repeat(np.arange(len(targets)), year_count)
    table = {name: column.array.take(scenario_indices) for name, column in scenarios.items()}
    for name, values in _build_target_axes(targets, target_coordinates).items():
        table[name] = _tile(pd.Index(values).array.take(target_indices), scenario_count)
    if years is not None:
        table["year"] = np.tile(years, scenario_count * len(targets))
    table |= {name: array.swapaxes(0, 1).flatten() for name, array in arrays.items()}
    return pd.DataFrame(table, copy=False)


def build_impacts_dataset(
    scenarios: pd.DataFrame,
    targets: Sequence[tuple[str, str]],
    years: np.ndarray | None,
    arrays: Mapping[str, np.ndarray],
    *,
    target_coordinates: Mapping[str, np.ndarray] | None = None,
) -> xr.Dataset:
    """Build a Dataset of results, with one dimension for each label, target axis and year.

    Args:
        scenarios: One row of labels for each scenario.
        targets: The (sector, region) of each target.
        years: The years, or None if there is no time axis.
        arrays: The data variables, each [target, scenario, year].
        target_coordinates: If not empty, the dimensions that replace `region`.

    Returns:
        The Dataset. A combination that does not exist is NaN, or False in a boolean array. A
        numeric parameter that one label determines is a coordinate along that label.

    Raises:
        EmulithError: If the Dataset would be too large, or almost all padding.
    """
    attributes = _find_parameter_coordinates(scenarios)
    axes = {
        str(name): column.to_numpy()[None]
        for name, column in scenarios.items()
        if name not in attributes
    }
    label_count = len(axes)
    for name, values in _build_target_axes(targets, target_coordinates).items():
        axes[name] = values[:, None]
    if years is None:
        arrays = {name: array[..., 0] for name, array in arrays.items()}
    dataset = _scatter_to_grid(axes, arrays, {} if years is None else {"year": years}, label_count)
    return dataset.assign_coords(attributes) if attributes else dataset


def _find_parameter_coordinates(scenarios: pd.DataFrame) -> dict[str, tuple[str, np.ndarray]]:
    """Return the parameters that one label determines, each as a coordinate along that label.

    As dimensions of their own, they would multiply the size of a Dataset without adding values.
    """
    if scenarios.shape[1] < 2:
        return {}
    columns = {
        str(name): CategoricalColumn.from_values(column) for name, column in scenarios.items()
    }
    if any(column.codes.min() < 0 for column in columns.values()):
        return {}
    parameters = [
        name
        for name, column in columns.items()
        if len(column.categories) > 1 and is_parameter(name, column)
    ]
    coordinates = {}
    for name, label in product(parameters, columns):
        if name in coordinates or label in parameters:
            continue
        if is_determined(columns[name], columns[label].codes):
            first_rows = ~scenarios[label].duplicated().to_numpy()
            coordinates[name] = (label, scenarios[name].to_numpy()[first_rows])
    return coordinates


def _tile(block: ExtensionArray, count: int) -> ExtensionArray:
    """Repeat `block` `count` times. Concatenating long blocks of text is faster than `take`."""
    if len(block) < MIN_CONCATENATED_BLOCK_LENGTH:
        return block.take(np.tile(np.arange(len(block)), count))
    return pd.concat([pd.Series(block)] * count, ignore_index=True).array


def _build_target_axes(
    targets: Sequence[tuple[str, str]], target_coordinates: Mapping[str, np.ndarray] | None
) -> dict[str, np.ndarray]:
    """Return the columns that identify a target, with one entry for each target."""
    sectors, regions = (np.array(names, object) for names in zip(*targets, strict=True))
    coordinates = target_coordinates or {"region": regions}
    names = [name for name in ("region", *TARGET_DIMENSIONS) if name in coordinates]
    return {"sector": sectors} | {name: np.asarray(coordinates[name]) for name in names}


def iamc_frame(frame: pd.DataFrame, model: str = "Emulith") -> pd.DataFrame:
    """Convert a long impacts table to a wide IAMC table.

    Sectors are its variables. Labels other than `model` are joined into the scenario's name.

    Args:
        frame: A table with labels, `sector`, `region`, `year` and `value`.
        model: The IAMC model name, if `frame` has no `model` column.

    Returns:
        A table with the five IAMC columns and one column per year.

    Raises:
        EmulithError: If `frame` has no `year`, or has `lat`, `lon` or `month`.
    """
    if "year" not in frame or frame.columns.isin(TARGET_DIMENSIONS).any():
        raise EmulithError(
            "An IAMC table has years and regions, and no lat, lon or month. These results have "
            f"the columns {format_list(frame.columns, 20)}. Write a long table instead."
        )
    names = [name for name in _list_index_columns(frame) if name != "year"]
    wide = frame.pivot(index=names, columns="year", values="value")
    index = wide.index.to_frame(index=False)
    labels = [name for name in names if name not in ("sector", "region", "model", "unit")]
    label_columns = {
        "Model": index.get("model", model),
        "Scenario": index[labels].astype(str).agg("_".join, axis=1) if labels else "default",
        "Region": index["region"],
        "Variable": index["sector"],
        "Unit": index["unit"].fillna("") if "unit" in index else "",
    }
    return pd.concat([pd.DataFrame(label_columns), wide.reset_index(drop=True)], axis=1)


def _list_index_columns(frame: pd.DataFrame) -> list[str]:
    """Return the columns that identify a row: any text, and those up to `year` or the value."""
    names = list(frame.columns)
    if "year" not in names and "value" not in names:
        raise EmulithError("This format needs a column 'year' or 'value'. Write a .csv file.")
    last_index = names.index("year") if "year" in names else names.index("value") - 1
    return [
        name
        for index, (name, dtype) in enumerate(frame.dtypes.items())
        if index <= last_index or dtype.kind not in "fiub"
    ]


def _scatter_to_grid(
    axes: Mapping[str, np.ndarray],
    arrays: Mapping[str, np.ndarray],
    trailing_coords: Mapping[str, np.ndarray],
    label_count: int = 0,
) -> xr.Dataset:
    """Scatter `arrays` over the distinct values of `axes`, which broadcast to their shape."""
    import xarray as xr

    coords, grid_indices = {}, []
    for name, values in axes.items():
        codes, coords[name] = pd.factorize(values.ravel(), sort=name in TARGET_DIMENSIONS)
        grid_indices.append(codes.reshape(values.shape))
    coords |= trailing_coords
    shape = [len(values) for values in coords.values()]
    grid_size = math.prod(shape)
    check_size(grid_size, "A grid of all labels", "Use a table instead.")
    axis_order = _find_axis_order(grid_indices, shape, label_count)
    variables = {}
    for name, array in arrays.items():
        if grid_size > max(MAX_SPARSE_GRID_SIZE, MAX_PADDING_RATIO * array.size):
            raise EmulithError(
                f"A grid over {format_list(coords, 20)} would have {grid_size:,} cells for "
                f"{array.size:,} values. Use a table instead: a DataFrame, .csv or .parquet."
            )
        if axis_order is not None and array.dtype.kind in "fb":
            grid = array.reshape([shape[axis] for axis in axis_order])
            grid = grid.transpose(np.argsort(axis_order))
        else:
            dtype = array.dtype if array.dtype.kind in "fb" else np.float64
            grid = np.full(shape, False if array.dtype == bool else np.nan, dtype)
            grid[tuple(grid_indices)] = array
        variables[name] = (list(coords), grid)
    return xr.Dataset(variables, coords)


def _find_axis_order(
    indices: Sequence[np.ndarray], shape: Sequence[int], label_count: int
) -> list[int] | None:
    """Return the order of the axes in which the data is already the full grid, if there is one.

    The first `label_count` axes are those of the scenarios, which follow the targets in the data.
    """
    groups = [range(label_count, len(indices)), range(label_count)]
    for group in filter(None, groups):
        sizes = [shape[axis] for axis in group]
        if math.prod(sizes) != indices[group[0]].size:
            return None
        flat_indices = np.ravel_multi_index([indices[axis].ravel() for axis in group], sizes)
        if (np.diff(flat_indices) != 1).any():
            return None
    return [*groups[0], *groups[1], *range(len(indices), len(shape))]


def frame_to_dataset(frame: pd.DataFrame) -> xr.Dataset:
    """Convert a long table to a Dataset, with one dimension for each identifying column.

    Args:
        frame: A table whose labels precede `year` or, without years, `value`.

    Returns:
        The Dataset, NaN where a combination has no row.

    Raises:
        EmulithError: If `frame` has neither column, or the Dataset would be too large.
    """
    names = _list_index_columns(frame)
    axes = {name: frame[name].to_numpy() for name in names if name != "unit"}
    arrays = {name: frame[name].to_numpy() for name in frame if name not in names}
    dataset = _scatter_to_grid(axes, arrays, {})
    if "unit" in frame and "sector" in frame:
        units = frame.groupby("sector", sort=False)["unit"].first().fillna("")
        dataset = dataset.assign_coords(unit=("sector", units.to_numpy(object)))
    return dataset
