"""Paths, patterns, DataFrames and Datasets, each read as `TableRows`."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

import pandas as pd

from emulators.data.errors import EmulithError
from emulators.tables.categorical import CategoricalColumn
from emulators.tables.column_types import (
    load_typed_frame,
)
from emulators.tables.conversion import promote_index
from emulators.tables.datasets import parse_dataset
from emulators.tables.files import NETCDF_SUFFIXES, open_netcdf
from emulators.tables.frames import parse_frame
from emulators.tables.patterns import find_matching_files
from emulators.tables.request import ReadRequest
from emulators.tables.rows import TableRows

if TYPE_CHECKING:
    import xarray as xr

logger = logging.getLogger(__name__)

type Source = str | os.PathLike[str] | pd.DataFrame | xr.Dataset


def read_rows(sources: Source | Sequence[Source], request: ReadRequest) -> Iterator[TableRows]:
    """Read sources one at a time.

    Args:
        sources: Paths, patterns, DataFrames or Datasets.
        request: The options of the read.

    Yields:
        The rows of each table, or of each variable of a Dataset.

    Raises:
        EmulithError: If a source is invalid.
    """
    source_list: Sequence[object] = sources if isinstance(sources, list | tuple) else [sources]
    kind = "impacts" if request.purpose == "impacts" else "drivers"
    for number, source in enumerate(source_list, 1):
        name = f"{kind} table {number}" if len(source_list) > 1 else f"The {kind} table"
        if isinstance(source, pd.DataFrame):
            yield parse_frame(promote_index(source), name, f"{name}, row {{}}".format, {}, request)
        elif isinstance(source, str | os.PathLike):
            for path, labels in find_matching_files(os.fspath(source)):
                labels = {key: text for key, text in labels.items() if not request.is_ignored(key)}
                label_names = [name.lower() for name in request.map_headings(labels)]
                label_names = [
                    request.series_column if name == "variable" else name for name in label_names
                ]
                yield from _read_file_rows(
                    path, dict(zip(label_names, labels.values(), strict=True)), request
                )
        elif hasattr(source, "coords"):  # An isinstance check would need the slow xarray import.
            yield from parse_dataset(cast("xr.Dataset", source), name, {}, request)
        else:
            raise EmulithError(
                f"The {kind} must be a path, a DataFrame or a Dataset, not {type(source).__name__}."
            )


def _read_file_rows(
    path: Path, path_labels: Mapping[str, str], request: ReadRequest
) -> Iterator[TableRows]:
    for name, value in path_labels.items():
        keep_mask = request.selection.compute_keep_mask(
            name, CategoricalColumn.from_constant(value, 1)
        )
        if keep_mask is not None and not keep_mask[0] and name not in request.unfiltered_columns:
            return
    logger.info("Reading %s", path)
    if path.suffix.lower() in NETCDF_SUFFIXES:
        with open_netcdf(path) as dataset:
            yield from parse_dataset(dataset, str(path), path_labels, request)
        return

    frame, locate_row = load_typed_frame(path, request)
    yield parse_frame(frame, str(path), locate_row, path_labels, request)
