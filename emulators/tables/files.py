"""One file, of any format, as a DataFrame or a Dataset."""

from __future__ import annotations

import csv
import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from emulators.data.errors import EmulithError, make_damaged_file_error
from emulators.data.labels import YEAR_NAMES, normalize_label
from emulators.tables.categorical import CategoricalColumn
from emulators.tables.cells import RowLocator
from emulators.tables.conversion import dataset_to_frame
from emulators.tables.formats.parquet import load_parquet
from emulators.tables.formats.sheet import TextColumnPredicate
from emulators.tables.formats.text import load_text
from emulators.tables.formats.workbook import load_workbook
from emulators.tables.limits import check_file

if TYPE_CHECKING:
    import xarray as xr

NETCDF_SUFFIXES = (".nc", ".nc4", ".cdf", ".netcdf")


def read_table(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read the table in a text (optionally gzipped), Excel, Parquet or NetCDF file.

    Args:
        path: The file. `book.xlsx#Sheet` names a sheet.

    Returns:
        The table without titles, comments, empty rows, footers and stray spaces. Numeric columns
        are NaN where blank; in a text column `NA` is a name.

    Raises:
        EmulithError: If the file is missing, damaged, ambiguous or too large.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() in NETCDF_SUFFIXES:
        with open_netcdf(path) as dataset:
            return dataset_to_frame(dataset)
    frame, _ = load_table(path, lambda heading: normalize_label(heading) == "region")
    for index, (heading, column) in enumerate(frame.items()):
        if column.dtype.kind == "O":
            categorical = CategoricalColumn.from_values(column)
            texts = np.array(
                [text or None for text in (*categorical.format_categories(), "")], object
            )
            frame.isetitem(index, pd.Series(texts[categorical.codes]).infer_objects())
        elif column.dtype.kind == "f" and normalize_label(heading) in YEAR_NAMES:
            frame.isetitem(index, column.astype(np.int64) if (column % 1 == 0).all() else column)
    return frame


def load_table(path: Path, is_text: TextColumnPredicate) -> tuple[pd.DataFrame, RowLocator]:
    """Load a text, Excel or Parquet file.

    Args:
        path: The file. `book.xlsx#Sheet` names a sheet.
        is_text: Returns whether the column under a heading stays text.

    Returns:
        The table, and a function that names one of its rows.

    Raises:
        EmulithError: If the file is missing, damaged, ambiguous or too large.
    """
    workbook = re.fullmatch(r"(.*\.xls[xm])(?:#(.*))?", str(path), re.IGNORECASE)
    path = Path(workbook[1]) if workbook else path
    check_file(path)
    if path.suffix.lower() in (".xls", ".ods", ".zip", *NETCDF_SUFFIXES):
        raise EmulithError(
            f"{path}: a {path.suffix} file is not supported. Save it as .xlsx or .csv."
        )
    try:
        if workbook:
            return load_workbook(path, workbook[2] or "", is_text)
        if path.suffix.lower() in (".parquet", ".pq"):
            return load_parquet(path), lambda row: f"{path}, row {row}"
        return load_text(path, is_text)
    except UnicodeDecodeError:
        raise EmulithError(
            f"{path} is not UTF-8 text. Save it with that encoding ('CSV UTF-8' in Excel)."
        ) from None
    except (BadZipFile, EOFError, csv.Error, gzip.BadGzipFile, zlib.error) as error:
        raise make_damaged_file_error(path, error) from None


@contextmanager
def open_netcdf(path: Path) -> Iterator[xr.Dataset]:
    """Open a NetCDF table lazily, with its values and times decoded.

    Args:
        path: The file.

    Yields:
        The Dataset.

    Raises:
        EmulithError: If the file is missing, damaged or too large.
    """
    from emulators.tables.formats import cf  # Importing xarray and netCDF4 is slow.

    check_file(path)
    with cf.open_dataset(path) as dataset:
        yield cf.decode_table(dataset, str(path))
