"""Writing predictions to a file, one batch of scenarios at a time."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, compress, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from emulators.data.errors import EmulithError, import_optional
from emulators.inference import prediction
from emulators.inference.prediction import PredictionArrays, PredictionRequest
from emulators.model.emulator_model import EmulatorModel
from emulators.tables import build_impacts_frame
from emulators.tables.formats.csv_writing import format_columns, format_row, open_csv
from emulators.tables.writing import (
    MAX_UNCOMPRESSED_PADDING_FRACTION,
    MAX_WORKBOOK_ROWS,
    serialize_table,
)

BATCH_ROW_COUNT = 500_000
PredictionBatches = Iterator[tuple[slice, PredictionArrays]]


def compute_batches(model: EmulatorModel, request: PredictionRequest) -> PredictionBatches:
    """Yield each batch's slice of the scenarios, and its predictions."""
    rows_per_scenario = len(model.outputs.targets) * len(request.step_years)
    for selection in prediction.split_into_batches(request, BATCH_ROW_COUNT // rows_per_scenario):
        yield selection, prediction.compute_predictions(model, request, selection)


def _build_frames(request: PredictionRequest, batches: PredictionBatches) -> Iterator[pd.DataFrame]:
    return (prediction.build_frame(request, selection, arrays) for selection, arrays in batches)


def build_target_table(request: PredictionRequest) -> pd.DataFrame:
    """Return a row for each target, with `sector`, and `region` or the target dimensions."""
    outputs = request.outputs
    return build_impacts_frame(
        pd.DataFrame(index=[0]),
        outputs.targets,
        None,
        {},
        target_coordinates=outputs.target_coordinates,
    )


def _write_csv(request: PredictionRequest, batches: PredictionBatches, path: Path) -> None:
    """Write the bytes that `write_csv` would, without building a DataFrame of repeated labels."""
    outputs, years = request.outputs, request.years.tolist()
    targets = build_target_table(request)
    key_names = list(targets)
    target_columns = format_columns([column for _, column in targets.items()])
    keys = list(map(b",".join, zip(*target_columns, strict=True)))
    if request.table_years is not None:
        key_names.append("year")
        keys = [b"%b,%d" % key for key in product(keys, years)]
    units = [format_row([outputs.sectors[sector].unit]) for sector, _ in outputs.targets]
    unit_columns = {"unit": [unit for unit in units for _ in years]} if any(units) else {}
    with open_csv(path) as file:
        for selection, arrays in batches:
            if not selection.start:
                names = [*request.scenarios, *key_names, *arrays, *unit_columns]
                file.write(format_row(names) + b"\n")
            for index, labels in enumerate(request.scenarios.iloc[selection].to_numpy(object)):
                values = format_columns([array[:, index].ravel() for array in arrays.values()])
                rows: Iterator[bytes] = map(
                    b",".join, zip(keys, *values, *unit_columns.values(), strict=True)
                )
                if request.row_mask is not None:
                    year_mask = request.row_mask[selection][index]
                    rows = compress(rows, year_mask.tolist() * len(outputs.targets))
                prefix = format_row(labels) + b"," if len(labels) else b""
                file.write(prefix + (b"\n" + prefix).join(rows) + b"\n")


def _write_parquet(request: PredictionRequest, batches: PredictionBatches, path: Path) -> None:
    arrow = import_optional("pyarrow", "parquet")
    parquet = import_optional("pyarrow.parquet", "parquet")
    tables = map(
        partial(arrow.Table.from_pandas, preserve_index=False), _build_frames(request, batches)
    )
    first_table = next(tables)
    labels = [field.name for field in first_table.schema if not arrow.types.is_floating(field.type)]
    with parquet.ParquetWriter(path, first_table.schema, use_dictionary=labels) as writer:
        for table in chain([first_table], tables):
            writer.write_table(table)


def _write_workbook(request: PredictionRequest, batches: PredictionBatches, path: Path) -> None:
    if request.row_count > MAX_WORKBOOK_ROWS:
        raise EmulithError(
            f"The result has {request.row_count:,} rows, and the limit of a workbook is "
            f"{MAX_WORKBOOK_ROWS:,}. Write .csv or .nc."
        )
    serialize_table(pd.concat(_build_frames(request, batches)), path)


def _write_netcdf(request: PredictionRequest, batches: PredictionBatches, path: Path) -> None:
    """Write the Dataset that `predict` returns: first its coordinates, then scenario by scenario.

    A sparse grid gets one compressed chunk per scenario. HDF5 does not store unwritten chunks, so
    label combinations that do not exist take no space.
    """
    import netCDF4

    grid = prediction.build_dataset(request, slice(None), {})
    grid.to_netcdf(path)
    targets = build_target_table(request)
    year_dimensions = [] if request.table_years is None else ["year"]
    label_names = [name for name in request.scenarios if name in grid.dims]
    dimensions = [*label_names, *targets, *year_dimensions]
    shape = [grid.sizes[name] for name in dimensions]
    label_count = len(label_names)
    storage: dict[str, Any] = {}
    if 1 - request.row_count / math.prod(shape) > MAX_UNCOMPRESSED_PADDING_FRACTION:
        chunk_shape = [1] * label_count + shape[label_count:]
        storage = {"chunksizes": chunk_shape, "compression": "zlib", "complevel": 1}
    label_indices = [
        grid.indexes[name].get_indexer(request.scenarios[name]) for name in label_names
    ]
    target_indices = tuple(
        grid.indexes[name].get_indexer(labels) for name, labels in targets.items()
    )
    with netCDF4.Dataset(path, "a") as file:
        file.set_auto_maskandscale(False)
        for selection, arrays in batches:
            for name, array in arrays.items():
                is_boolean = array.dtype == bool
                dtype, fill_value = ("i1", 0) if is_boolean else (array.dtype, np.nan)
                if name not in file.variables:
                    variable = file.createVariable(
                        name, dtype, dimensions, fill_value=fill_value, **storage
                    )
                    if is_boolean:
                        # Once the variable exists on disk, HDF5 fills it with 0. The attribute
                        # would make readers mask every False.
                        file.sync()
                        variable.delncattr("_FillValue")
                        variable.setncattr("dtype", "bool")
                block = np.full(shape[label_count:], fill_value, dtype)
                for scenario, values in enumerate(array.swapaxes(0, 1), selection.start):
                    block[target_indices] = values if year_dimensions else values[:, 0]
                    file[name][(*(indices[scenario] for indices in label_indices), ...)] = block
        if auxiliary_names := [str(name) for name in grid.coords if name not in dimensions]:
            file.setncattr("coordinates", " ".join(auxiliary_names))


WRITERS: dict[str, Callable[[PredictionRequest, PredictionBatches, Path], None]] = {
    ".csv": _write_csv,
    ".csv.gz": _write_csv,
    ".parquet": _write_parquet,
    ".xlsx": _write_workbook,
    ".nc": _write_netcdf,
}
