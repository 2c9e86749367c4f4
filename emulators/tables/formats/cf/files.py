"""Opening of NetCDF files, with checks for damage and truncation."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from emulators.data.errors import EmulithError

_MAX_COPIED_BYTES = 2**22


@contextmanager
def open_dataset(path: Path) -> Iterator[xr.Dataset]:
    """Open a NetCDF file lazily, without decoding its values.

    Args:
        path: The file.

    Yields:
        The Dataset as stored.

    Raises:
        EmulithError: If the file is missing or damaged.
    """
    try:
        file = netCDF4.Dataset(path)
    except FileNotFoundError:
        raise EmulithError(f"{path} does not exist.") from None
    except OSError as error:
        raise EmulithError(
            f"{path} is damaged, truncated, or not what its suffix says: {error}"
        ) from None
    with file:
        if file.data_model.startswith("NETCDF3") and _is_truncated(file, path):
            raise EmulithError(f"{path} is truncated: it is shorter than its header declares.")
        try:
            yield xr.open_dataset(
                xr.backends.NetCDF4DataStore(file),
                engine=xr.backends.StoreBackendEntrypoint,
                mask_and_scale=False,
                decode_times=False,
                decode_timedelta=False,
            )
        except RuntimeError as error:
            if not str(error).startswith("NetCDF"):
                raise
            raise EmulithError(f"{path} is damaged: {error}") from None


def _is_truncated(file: netCDF4.Dataset, path: Path) -> bool:
    """Whether the last value of any NetCDF-3 variable lies past the end of the file.

    There netCDF-C reads zeros from disk, but fails on a buffer. A small file's buffer is padded
    with ones instead, because the header is read in blocks that may pass the end of a valid file.
    """
    is_small = path.stat().st_size <= _MAX_COPIED_BYTES
    buffer: Any = path.read_bytes() + b"\xff" * 2**16 if is_small else np.memmap(path, mode="r")

    def read_last_values(source: netCDF4.Dataset) -> list[bytes]:
        source.set_auto_maskandscale(False)
        source.set_auto_chartostring(False)
        variables = [variable for variable in source.variables.values() if variable.size]
        return [np.asarray(variable[(-1,) * variable.ndim]).tobytes() for variable in variables]

    try:
        with netCDF4.Dataset("buffer", memory=buffer) as buffered_file:
            return read_last_values(buffered_file) != read_last_values(file)
    except OSError, RuntimeError, UnicodeDecodeError:
        return True
