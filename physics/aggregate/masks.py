"""Regions as fractions of the cells of a NetCDF mask."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr
from scipy import sparse

from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.tables.formats import cf
from physics.aggregate.grid import Grid, read_grid


@dataclass(frozen=True, eq=False)
class Mask:
    """Named regions on the mask's grid, and their `fractions` of its cells, [region, cell]."""

    names: list[str]
    grid: Grid
    fractions: sparse.csr_array

    def compute_areas(self, grid: Grid) -> sparse.csr_array:
        """Return each region's area in each cell of `grid`, in steradians: [region, cell]."""
        return self.fractions @ self.grid.compute_overlap(grid)

    def compute_total_areas(self) -> np.ndarray:
        """Return each region's total area, in steradians."""
        return self.fractions @ self.grid.areas


def read_mask(path: Path, name: str | None = None) -> Mask:
    """Read a map of region numbers, or [region, latitude, longitude] fractions of 0-1."""
    with cf.open_dataset(path) as dataset:
        variable, grid = find_map(dataset, path, "mask", name, "mask|region")
        extra_dimensions = [str(dim) for dim in variable.dims if dim not in grid.dimensions]
        layers = read_layers(variable, grid)
        lowest, highest = np.fmin.reduce(layers, axis=None), np.fmax.reduce(layers, axis=None)
        if np.isnan(highest):
            raise EmulithError(f"{path}: every cell of the mask is missing.")
        if len(layers) == 1 and (highest > 1 or not extra_dimensions):
            names, fractions = _split_numbered_map(variable, layers[0], path)
        elif len(extra_dimensions) == 1 and lowest >= 0 and highest <= 1 + 1e-6:
            names = _get_layer_names(dataset, extra_dimensions[0])
            fractions = sparse.csr_array(np.nan_to_num(layers))
        else:
            raise EmulithError(
                f"{path}: a mask has one map of numbers, or a map of 0-1 per region."
            )
    if len(names) != len(set(names)) or len(names) != fractions.shape[0]:
        raise EmulithError(f"{path}: each region needs a unique name; got {format_list(names)}.")
    return Mask(names, grid, fractions.astype(float))


def find_map(
    dataset: xr.Dataset, path: Path, role: str, name: str | None, name_pattern: str
) -> tuple[xr.Variable, Grid]:
    """Return the gridded variable `name`, or the only one, or the only one like `name_pattern`."""
    bounds_names = {cf.get_bounds_name(variable) for variable in dataset.variables.values()}
    grids = {
        str(candidate): grid
        for candidate in dataset.data_vars
        if candidate not in bounds_names
        and not re.fullmatch("(nav_)?(lat|lon)(g?itude)?", str(candidate), re.IGNORECASE)
        and (grid := read_grid(dataset, str(candidate), f"{path}: {candidate}"))
    }
    if name and name not in grids:
        raise make_unknown_name_error(f"{role} variable in {path}", name, grids)
    matches = [
        candidate for candidate in grids if re.search(name_pattern, candidate, re.IGNORECASE)
    ]
    names = [name] if name else matches or list(grids)
    if len(names) != 1:
        raise EmulithError(
            f"{path} must have one variable on a grid for the {role}; it has "
            f"{format_list(grids) or 'none'}. Choose with --variable {role}=NAME."
        )
    return dataset.variables[names[0]], grids[names[0]]


def read_layers(variable: xr.Variable, grid: Grid) -> np.ndarray:
    """Return a gridded variable's decoded values, [layer, cell]."""
    values = cf.decode_values(variable).transpose(..., *grid.dimensions).values
    return values.reshape(-1, grid.areas.size)


def _split_numbered_map(
    variable: xr.Variable, cells: np.ndarray, path: Path
) -> tuple[list[str], sparse.csr_array]:
    """Return the regions' names, and [region, cell] with 1 where the cell has their number."""
    numbers = np.unique(cells[~np.isnan(cells)]).astype(float)
    if (numbers % 1).any():
        raise EmulithError(
            f"{path}: a map of regions has integer values. Put fractions along `region`."
        )
    names = [f"{number:.0f}" for number in numbers]
    if {"flag_values", "flag_meanings"} <= set(variable.attrs):
        numbers = np.atleast_1d(variable.attrs["flag_values"])
        names = variable.attrs["flag_meanings"].split()
    order = np.argsort(numbers)
    rows = order[numbers[order].searchsorted(cells).clip(max=numbers.size - 1)]
    member_cells = np.flatnonzero(numbers[rows] == cells)
    entries = (np.ones(member_cells.size), (rows[member_cells], member_cells))
    return names, sparse.csr_array(entries, shape=(numbers.size, cells.size))


def _get_layer_names(dataset: xr.Dataset, dimension: str) -> list[str]:
    # regionmask writes `abbrevs` and `names`.
    name = next((name for name in ("abbrevs", "names") if name in dataset.variables), dimension)
    labels = dataset[name].values.tolist()
    return [label.decode() if isinstance(label, bytes) else str(label) for label in labels]
