"""An xarray Dataset as `TableRows`, one set for each of its variables."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from emulators.data.errors import EmulithError, format_list
from emulators.data.grids import TARGET_DIMENSIONS
from emulators.tables import cells
from emulators.tables.categorical import CategoricalColumn, factorize_rows
from emulators.tables.limits import check_size
from emulators.tables.request import ReadRequest
from emulators.tables.rows import TableRows
from emulators.tables.selection import RESERVED_COLUMNS
from emulators.tables.static_columns import encode_categories
from emulators.tables.target_dimensions import extract_months

if TYPE_CHECKING:
    import xarray as xr

REGION_MAP = "region_map"
_AUXILIARY_SUFFIXES = (REGION_MAP, "_bnds", "_bounds")
_TEXT_KINDS = "OSUT"
_LATITUDE_NAMES = ("lat", "latitude")
_LONGITUDE_NAMES = ("lon", "longitude")
_FAIR_TIME_NAMES = ("timebounds", "timepoints")
# The name under which xarray saves a DataArray that has none.
_UNNAMED = "__xarray_dataarray_variable__"

type _Columns = dict[str, CategoricalColumn]


def parse_dataset(
    data: xr.Dataset | xr.DataArray,
    source: str,
    path_labels: Mapping[str, str],
    request: ReadRequest,
) -> Iterator[TableRows]:
    """Parse a Dataset or DataArray.

    Args:
        data: The data.
        source: The source's name, for messages.
        path_labels: The labels in the file's path.
        request: The options of the read.

    Yields:
        The rows of each requested variable.

    Raises:
        EmulithError: If the times are invalid, or a driver is gridded.
    """
    from emulators.tables.formats import cf  # Importing xarray and netCDF4 is slow.

    dataset = _drop_single_cell(cf.center_times(_to_dataset(data, source, request), source))
    dataset = dataset.drop_vars([name for name in dataset.variables if request.is_ignored(name)])
    source_names = list(dict.fromkeys([*dataset.dims, *dataset.variables]))
    canonical_names = dict(zip(source_names, request.map_headings(source_names), strict=True))
    if "year" not in canonical_names.values():
        canonical_names |= {name: "year" for name in _FAIR_TIME_NAMES if name in canonical_names}
    time_coordinate = next(
        (dataset[name] for name in dataset.coords if canonical_names[name] == "year"), None
    )
    if time_coordinate is not None and time_coordinate.ndim > 1:
        raise EmulithError(f"{source}: {time_coordinate.name} has more than one dimension.")
    is_impacts = request.purpose == "impacts"
    time_dims = () if time_coordinate is None else time_coordinate.dims
    if time_coordinate is None:
        year, months = CategoricalColumn.from_values(np.zeros(1, np.int64)), None
    else:
        year, months = _parse_times(time_coordinate, source, is_impacts)
    metadata = (_read_region_map(dataset, source), str(dataset.attrs.get("source", "")))
    if is_impacts:
        dataset = _demote_descriptive_variables(
            dataset, time_dims, canonical_names, source, request
        )

    for name, array in _select_variables(dataset, canonical_names, request):
        if not is_impacts and _is_gridded(array):
            raise EmulithError(
                f"{source} is a grid. `emulith aggregate` makes regional drivers of it."
            )
        check_size(array.size, f"{source}: {name}")
        dims = [dim for dim in array.dims if dim not in time_dims]
        series_count = int(np.prod([array.sizes[dim] for dim in dims]))
        key_columns, candidate_labels = _build_key_columns(array, dims, canonical_names, request)
        if array.dtype.kind in _TEXT_KINDS:
            variable = request.match_variable(name) or name
            values = encode_categories(variable, _encode_coordinate(array.values.ravel()), request)
        else:
            values = cf.mask_invalid(array.variable).transpose(*dims, ...).values
        values, years = values.reshape(series_count, -1), year.categories.to_numpy()
        is_static = time_coordinate is None or array.dtype.kind in _TEXT_KINDS
        is_static |= request.purpose == "training" and bool(time_dims) and len(dims) == array.ndim
        if is_static:
            years = np.zeros(1, np.int64)
        elif months:
            values, key_columns, candidate_labels = _split_months(
                values, year, months, key_columns, candidate_labels
            )
        else:
            values = np.broadcast_to(values, (series_count, len(years)))
            if (np.diff(year.codes) < 0).any():
                values = values[:, np.argsort(year.codes)]
        unit = cf.get_unit(array.attrs)
        for label, value in {**({"unit": unit} if unit else {}), **path_labels}.items():
            key_columns.setdefault(label, CategoricalColumn.from_constant(value, len(values)))
        rows = TableRows(
            source,
            lambda _: source,
            key_columns,
            years,
            {name: values},
            candidate_labels,
            *metadata,
            has_time_axis=not is_static,
        )
        yield rows.select_variables(request)


def _is_gridded(array: xr.DataArray) -> bool:
    return any(str(dim).lower() in _LATITUDE_NAMES for dim in array.dims)


def _parse_times(
    times: xr.DataArray, source: str, allow_months: bool
) -> tuple[CategoricalColumn, CategoricalColumn | None]:
    """Return the year of each time and, if a year has several times, their months."""
    dates = CategoricalColumn.from_values(np.atleast_1d(times.values))
    year = cells.parse_year_column(dates, lambda _: source)
    if len(year.categories) == times.size:
        return year, None
    months = extract_months(dates) if allow_months else None
    if months and len(factorize_rows([year, months], times.size)[1]) == times.size:
        return year, months
    expected = "annual or monthly" if allow_months else "annual"
    raise EmulithError(f"{source} has several times in one year. Give {expected} values.")


def _split_months(
    values: np.ndarray,
    year: CategoricalColumn,
    months: CategoricalColumn,
    key_columns: _Columns,
    candidate_labels: _Columns,
) -> tuple[np.ndarray, _Columns, _Columns]:
    """Turn `values` [series, time] into [series and month, year], repeating the columns' rows."""
    shape = (len(values), len(months.categories), len(year.categories))
    monthly_values = np.full(shape, np.nan)
    monthly_values[:, months.codes, year.codes] = values
    series_indices, month_codes = np.indices(shape[:2]).reshape(2, -1)
    key_columns, candidate_labels = (
        {name: column.take(series_indices) for name, column in columns.items()}
        for columns in (key_columns, candidate_labels)
    )
    key_columns["month"] = CategoricalColumn(month_codes, months.categories)
    return monthly_values.reshape(-1, shape[2]), key_columns, candidate_labels


def _demote_descriptive_variables(
    dataset: xr.Dataset,
    time_dims: tuple[Hashable, ...],
    canonical_names: Mapping[object, str],
    source: str,
    request: ReadRequest,
) -> xr.Dataset:
    """Make coordinates of the variables that describe runs or cells, and are no impacts.

    Those are the variables other than `value` if it exists, and else those that lack the time
    dimension or the grid. Only a one-dimensional one can describe a run; the others are reported.
    """
    names = [name for name in dataset.data_vars if not str(name).endswith(_AUXILIARY_SUFFIXES)]
    if "value" in map(canonical_names.get, names):
        descriptive = [name for name in names if canonical_names[name] != "value"]
    else:
        descriptive = [name for name in names if not set(time_dims) <= set(dataset[name].dims)]
        if any(_is_gridded(dataset[name]) for name in names):
            descriptive += [
                name for name in names if name not in descriptive and not _is_gridded(dataset[name])
            ]
    if len(descriptive) == len(names):
        return dataset
    unused = [
        name for name in descriptive if dataset[name].ndim != 1 or dataset[name].dims == time_dims
    ]
    request.notes.add(
        "Ignored variables that are not impacts", (f"{name!r} in {source}" for name in unused)
    )
    return dataset.drop_vars(unused).set_coords(
        [name for name in descriptive if name not in unused]
    )


def _to_dataset(data: xr.Dataset | xr.DataArray, source: str, request: ReadRequest) -> xr.Dataset:
    """Return a Dataset in which an unnamed array, such as FaIR's, is the one requested variable."""
    import xarray as xr

    dataset = (
        data.to_dataset(name=data.name or _UNNAMED) if isinstance(data, xr.DataArray) else data
    )
    if _UNNAMED not in dataset or request.map_headings([_UNNAMED]) != [_UNNAMED]:
        return dataset
    if request.purpose == "impacts" or "variable" in request.map_headings(dataset.dims):
        return dataset.rename({_UNNAMED: "value"})
    names = [name for name in request.variables or () if name != "year"]
    if len(names) != 1:
        raise EmulithError(
            f"{source} is an array without a name. Name the driver that it holds, as in "
            "array.rename('global_temperature')."
        )
    return dataset.rename({_UNNAMED: names[0]})


def _drop_single_cell(dataset: xr.Dataset) -> xr.Dataset:
    """Drop the latitude and longitude of a field mean or a point, which is a plain series."""
    names = [dim for dim in dataset.dims if str(dim).lower() in _LATITUDE_NAMES + _LONGITUDE_NAMES]
    if names and all(dataset.sizes[name] == 1 for name in names):
        return dataset.squeeze(names, drop=True)
    return dataset


def _select_variables(
    dataset: xr.Dataset, canonical_names: Mapping[object, str], request: ReadRequest
) -> Iterator[tuple[str, xr.DataArray]]:
    """Yield the requested variables. Impacts are `value`, or else one variable for each sector."""
    arrays = {
        canonical_names[name]: array
        for name, array in dataset.data_vars.items()
        if not str(name).endswith(_AUXILIARY_SUFFIXES)
        and (array.dtype.kind in "fiub" or _is_categorical_input(array, canonical_names, request))
    }
    for name, array in arrays.items():
        if request.purpose == "impacts":
            is_requested = name == "value" if "value" in arrays else array.ndim > 0
        else:
            is_requested = "variable" in map(canonical_names.get, array.dims) or bool(
                request.resolve_variable(name)
            )
        if is_requested:
            yield name, array


def _is_categorical_input(
    array: xr.DataArray, canonical_names: Mapping[object, str], request: ReadRequest
) -> bool:
    return (
        request.purpose != "impacts"
        and array.dtype.kind in _TEXT_KINDS
        and array.ndim == 1
        and canonical_names[array.dims[0]] not in RESERVED_COLUMNS
    )


def _encode_coordinate(values: np.ndarray) -> CategoricalColumn:
    return CategoricalColumn.from_values(
        np.char.decode(values) if values.dtype.kind == "S" else values
    )


def _build_key_columns(
    array: xr.DataArray,
    dims: list[Hashable],
    canonical_names: Mapping[object, str],
    request: ReadRequest,
) -> tuple[dict[str, CategoricalColumn], dict[str, CategoricalColumn]]:
    """Return the key columns and the candidate labels of `array`, from its coordinates."""
    shape = [array.sizes[dim] for dim in dims]
    positions = dict(zip(dims, np.indices(shape), strict=True))
    is_impacts = request.purpose == "impacts"
    key_columns: dict[str, CategoricalColumn] = {}
    candidate_labels: dict[str, CategoricalColumn] = {}
    for source_name in dict.fromkeys([*dims, *array.coords]):
        coordinate = (
            array.coords.variables[source_name]
            if source_name in array.coords
            else array[source_name]
        )
        name = canonical_names[source_name].lower()
        is_target_dimension = is_impacts and name in TARGET_DIMENSIONS and coordinate.ndim > 0
        if name == "year" or not set(coordinate.dims) <= set(dims):
            continue
        if coordinate.ndim > 1 and not is_target_dimension:
            continue
        if is_target_dimension and source_name not in array.coords:
            raise EmulithError(
                f"The dimension {source_name} of {array.name} has no coordinate values."
            )
        if source_name in dims and isinstance(coordinate.to_index(), pd.MultiIndex):
            continue
        if source_name in dims and name.endswith("_region"):
            name = "region"
        if name == "variable" and request.purpose == "impacts":
            name = "sector"
        if name in key_columns:
            raise EmulithError(f"{array.name} has two dimensions for {name}: {format_list(dims)}.")
        categorical = _encode_coordinate(np.ravel(coordinate.values))
        indices = (
            np.ravel_multi_index([positions[dim] for dim in coordinate.dims], coordinate.shape)
            if coordinate.ndim
            else np.zeros(shape, np.intp)
        )
        describes_target = coordinate.ndim and canonical_names[coordinate.dims[0]].endswith(
            ("region", "sector")
        )
        if name in RESERVED_COLUMNS or request.is_label(name) or is_target_dimension:
            is_label = True
        elif request.purpose == "training":
            is_label = False
        elif source_name in dims:
            # Without values or names along it, a dimension of runs is joined by its index.
            is_label = source_name in array.coords or (
                is_impacts and _has_only_numeric_coordinates(array, source_name)
            )
        elif coordinate.dtype.kind in _TEXT_KINDS:
            is_label = not describes_target
        else:
            is_parameter = (is_impacts and coordinate.ndim == 1) or request.is_requested(name)
            is_label = is_parameter and not describes_target
        (key_columns if is_label else candidate_labels)[name] = categorical.take(indices.ravel())
    return key_columns, candidate_labels


def _has_only_numeric_coordinates(array: xr.DataArray, dim: Hashable) -> bool:
    kinds = {values.dtype.kind for values in array.coords.values() if values.dims == (dim,)}
    return bool(kinds) and kinds.isdisjoint(_TEXT_KINDS)


def _read_region_map(dataset: xr.Dataset, source: str) -> dict[str, list[str]]:
    if REGION_MAP not in dataset:
        return {}
    links = dataset[REGION_MAP]
    if links.ndim != 2 or "region" not in links.dims:
        raise EmulithError(f"{source}: {REGION_MAP} needs the dimensions region and *_region.")
    table = links.transpose("region", ...).to_pandas()
    return {str(region): list(row.index[row > 0]) for region, row in table.iterrows()}
