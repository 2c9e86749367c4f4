"""Reads a NetCDF variable as stored, through libdeflate where that is faster than NetCDF's zlib."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import deflate
import h5py
import netCDF4
import numpy as np

_SHUFFLE, _DEFLATE = h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE

type ArrayIndex = tuple[slice, ...]


@contextmanager
def open_step_reader(
    path: Path, name: str, time_axis: int
) -> Iterator[Callable[[ArrayIndex], np.ndarray]]:
    """Yield a function from a slice for each dimension to the stored values of variable `name`.

    Where h5py and netCDF4 share one HDF5 library, as in conda, it refuses to open a file twice
    with different settings. So only one of them has the file open at a time, with its defaults.
    """
    with netCDF4.Dataset(path) as file:
        shape, is_deflated = file[name].shape, (file[name].filters() or {}).get("zlib")
    hdf5_file = None
    if is_deflated and time_axis == 0:
        with suppress(OSError):  # The caller's handle on the file may conflict.
            hdf5_file = h5py.File(path)
    if hdf5_file is not None:
        with hdf5_file:
            stored = hdf5_file[name]
            if stored.shape == shape and _has_deflated_maps(stored):
                yield partial(_inflate_steps, stored)
                return
    with netCDF4.Dataset(path) as file:
        variable = file[name]
        variable.set_auto_maskandscale(False)
        if isinstance(variable.chunking(), list):
            variable.set_var_chunk_cache(size=0)  # No chunk is read twice, so a cache only copies.
        yield variable.__getitem__


def _has_deflated_maps(stored: h5py.Dataset) -> bool:
    """Whether all chunks are written, each of entire maps, and deflated with at most a shuffle."""
    settings = stored.id.get_create_plist()
    filters = [settings.get_filter(index)[0] for index in range(settings.get_nfilters())]
    return (
        filters in ([_DEFLATE], [_SHUFFLE, _DEFLATE])
        and stored.chunks[1:] == stored.shape[1:]
        and stored.id.get_num_chunks() == -(-len(stored) // stored.chunks[0])
    )


def _inflate_steps(stored: h5py.Dataset, array_index: ArrayIndex) -> np.ndarray:
    steps, chunk_steps, corner = array_index[0], stored.chunks[0], (0,) * (stored.ndim - 1)
    starts = range(steps.start - steps.start % chunk_steps, steps.stop, chunk_steps)
    values = np.empty((len(starts) * chunk_steps, *stored.shape[1:]), stored.dtype)
    # A shuffled chunk has the first byte of every number, then the second of every one, and so on.
    plane_count = values.itemsize if stored.shuffle else 1
    chunks = values.view("u1").reshape(len(starts), -1, plane_count)
    for start, chunk in zip(starts, chunks, strict=True):
        skipped_filters, compressed = stored.id.read_direct_chunk((start, *corner))
        if skipped_filters:
            return stored[array_index]
        try:
            inflated = np.frombuffer(deflate.zlib_decompress(compressed, chunk.size), "u1")
        except deflate.DeflateError:
            raise RuntimeError(f"step {start} cannot be decompressed") from None
        for byte, plane in enumerate(inflated.reshape(plane_count, -1)):
            chunk[:, byte] = plane
    return values[steps.start - starts[0] : steps.stop - starts[0], *array_index[1:]]
