"""Serialization of tables as CSV, Excel, Parquet and NetCDF files."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from emulators.data.atomic_write import write_atomically
from emulators.data.errors import (
    EmulithError,
    import_optional,
    make_unknown_name_error,
)
from emulators.tables.conversion import dataset_to_frame
from emulators.tables.formats.csv_writing import write_csv
from emulators.tables.results import (
    frame_to_dataset,
)

if TYPE_CHECKING:
    import xarray as xr

SUFFIXES = (".csv", ".csv.gz", ".xlsx", ".parquet", ".nc")
MAX_WORKBOOK_ROWS = 1_048_575
MAX_UNCOMPRESSED_PADDING_FRACTION = 0.25


def get_table_suffix(path: str | os.PathLike[str]) -> str:
    """Identify the format of an output file.

    Args:
        path: The file.

    Returns:
        The item of `SUFFIXES` that it ends in.

    Raises:
        EmulithError: If there is none.
    """
    path = Path(path)
    suffix = next((end for end in SUFFIXES if path.name.lower().endswith(end)), None)
    if suffix is None:
        raise make_unknown_name_error("table format", path.suffix, SUFFIXES)
    return suffix


def write_table(table: pd.DataFrame | xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Atomically write `table` in the format of `path`'s suffix, replacing any existing file.

    Commands use `OutputWriter.write_table`, which protects existing files.

    Args:
        table: The data.
        path: A path that ends in one of `SUFFIXES`.

    Raises:
        EmulithError: If the suffix is unknown, or the format cannot store `table`.
    """
    get_table_suffix(path)
    with write_atomically(Path(path)) as temporary:
        serialize_table(table, temporary)


def serialize_table(table: pd.DataFrame | xr.Dataset, path: Path) -> None:
    """Write a table directly, without an atomic replacement.

    Args:
        table: The data.
        path: The file, whose suffix selects the format.

    Raises:
        EmulithError: If the suffix is unknown, or the format cannot store `table`.
    """
    suffix = get_table_suffix(path)
    if suffix == ".nc":
        _write_netcdf(frame_to_dataset(table) if isinstance(table, pd.DataFrame) else table, path)
        return
    frame = table if isinstance(table, pd.DataFrame) else dataset_to_frame(table)
    if suffix == ".xlsx":
        _write_workbook(frame, path)
    elif suffix == ".parquet":
        import_optional("pyarrow", "parquet")
        frame.to_parquet(path, index=False)
    else:
        write_csv(frame, path)


def _write_netcdf(dataset: xr.Dataset, path: Path) -> None:
    """Compress the variables if one is largely padding. Dense floats barely compress."""
    from xarray.backends import NetCDF4DataStore
    from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

    missing_fractions = [
        np.isnan(variable.values).mean()
        for variable in dataset.data_vars.values()
        if variable.dtype.kind == "f" and variable.size
    ]
    if max(missing_fractions, default=0) > MAX_UNCOMPRESSED_PADDING_FRACTION:
        dataset = dataset.copy()
        for variable in dataset.data_vars.values():
            if variable.ndim and variable.dtype.kind in "fiub":
                variable.encoding |= {"zlib": True, "complevel": 1, "contiguous": False}
    try:
        # `to_netcdf`, and a store without `lock`, import all of Dask, which takes a second.
        with NetCDF4DataStore.open(str(path), "w", lock=NETCDF4_PYTHON_LOCK) as store:
            dataset.compute().dump_to_store(store)
    except RuntimeError as error:  # netCDF4 raises this for a full disk.
        raise OSError(f"Cannot write a NetCDF file in {path.parent}: {error}") from error


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(frame) > MAX_WORKBOOK_ROWS:
        raise EmulithError(
            f"A workbook holds {MAX_WORKBOOK_ROWS:,} rows, and this table has {len(frame):,}. "
            "Write a .csv, .parquet or .nc file."
        )
    book = Workbook(write_only=True)
    sheet = book.create_sheet("data")

    def build_cell(value: object) -> object:
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        # By default, openpyxl stores "=..." as a formula and "#N/A" as an error.
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        text.data_type = "s"
        return text

    sheet.append([build_cell(name) for name in frame.columns])
    for row in frame.itertuples(index=False, name=None):
        sheet.append([build_cell(value) for value in row])
    book.save(path)
