"""Aggregated drivers as a file."""

from pathlib import Path

import pandas as pd
import xarray as xr

from emulators.tables.output_writer import OutputWriter
from emulators.tables.writing import get_table_suffix
from physics.aggregate.labels import Files


def check_output(path: str | Path, *inputs: Files, force: bool = False) -> None:
    """Check the output path before the aggregation starts.

    Args:
        path: The table to write.
        *inputs: The paths and patterns that are read.
        force: Whether a file that Emulith did not write may be replaced.

    Raises:
        EmulithError: If `path` has an unknown format, is in `inputs`, or needs `force`.
    """
    get_table_suffix(path)
    OutputWriter([path], inputs=inputs, force=force)


def build_drivers_frame(drivers: xr.Dataset) -> pd.DataFrame:
    """Return a row for each scenario, region and year. Global variables have a blank region."""
    labels = [name for name in drivers.dims if name not in ("region", "year")]
    order = [*labels, *(name for name in ("region", "year") if name in drivers.dims)]
    parts = []
    for is_regional in (False, True):
        if names := [name for name in drivers if ("region" in drivers[name].dims) == is_regional]:
            part = drivers[names]
            frame = part.to_dataframe([name for name in order if name in part.dims])
            parts.append(frame.dropna(how="all").reset_index())
    return pd.concat(parts, ignore_index=True)[[*order, *drivers]]


def write_drivers(drivers: xr.Dataset, path: str | Path, *, force: bool = False) -> None:
    """Write aggregated drivers, in the format of the path's suffix.

    Args:
        drivers: The result of `aggregate_grids` or `aggregate_countries`.
        path: The file to write. Only NetCDF (`.nc`) keeps the units.
        force: Whether to replace a file that Emulith did not write.

    Raises:
        EmulithError: If the format is unknown, or the file must not be replaced.
    """
    table = drivers if get_table_suffix(path) == ".nc" else build_drivers_frame(drivers)
    OutputWriter([path], force=force).write_table(table, path)
