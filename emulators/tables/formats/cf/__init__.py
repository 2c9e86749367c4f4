"""The CF decoder for NetCDF tables and grids: files, missing and packed values, and time.

netCDF4 reads, xarray masks and unpacks, and cftime does calendar arithmetic. This package adds the
conventions that they omit, and refuses files that they would misread.
"""

from emulators.tables.formats.cf.files import open_dataset
from emulators.tables.formats.cf.times import (
    EPOCH,
    TIME_TOLERANCE_DAYS,
    TimeAxis,
    center_times,
    compute_month_starts,
    decode_table,
    decode_time,
    get_bounds_name,
    has_time_units,
)
from emulators.tables.formats.cf.values import (
    Packing,
    decode_values,
    get_unit,
    mask_invalid,
    needs_decoding,
    split_packing,
)

__all__ = [
    "EPOCH",
    "TIME_TOLERANCE_DAYS",
    "Packing",
    "TimeAxis",
    "center_times",
    "compute_month_starts",
    "decode_table",
    "decode_time",
    "decode_values",
    "get_bounds_name",
    "get_unit",
    "has_time_units",
    "mask_invalid",
    "needs_decoding",
    "open_dataset",
    "split_packing",
]
