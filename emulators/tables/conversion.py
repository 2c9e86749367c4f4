"""Conversions between Datasets, indexed DataFrames and flat tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from emulators.tables.limits import check_size

if TYPE_CHECKING:
    import xarray as xr


def dataset_to_frame(dataset: xr.Dataset) -> pd.DataFrame:
    """Convert a Dataset to a long table.

    Args:
        dataset: The Dataset.

    Returns:
        One row for each combination of coordinates that has a value.

    Raises:
        EmulithError: If the table would exceed the size limit.
    """
    check_size(int(np.prod(list(dataset.sizes.values()), dtype=float)), "This Dataset as a table")
    float_variables = [name for name, array in dataset.data_vars.items() if array.dtype.kind == "f"]
    frame = dataset.to_dataframe().dropna(how="all", subset=float_variables or None)
    return frame.reset_index()


def promote_index(frame: pd.DataFrame) -> pd.DataFrame:
    """Move a date index, or the named index levels, into columns.

    Args:
        frame: The table.

    Returns:
        The table with those columns.
    """
    if isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex) and frame.index.name is None:
        frame = frame.rename_axis("date")
    levels = [level for level in frame.index.names if level and level not in frame.columns]
    return frame.reset_index(levels) if levels else frame
