"""The weight of each grid cell in the global mean and in each region's mean."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse

from emulators.data.errors import EmulithError
from emulators.tables.formats import cf
from physics.aggregate.grid import Grid
from physics.aggregate.masks import Mask, find_map, read_layers, read_mask
from physics.aggregate.polygons import POLYGON_SUFFIXES, PolygonRegions, load_srex, read_polygons

type Regions = Mask | PolygonRegions


@dataclass(frozen=True, eq=False)
class Population:
    """People per steradian in each cell of `grid`, up to a constant factor."""

    grid: Grid
    density: np.ndarray


def load_regions(regions: str | Path, variable: str | None) -> Regions | None:
    """Return `srex`, None for `global`, or the regions in a file's `variable` or column."""
    if str(regions).lower() in ("srex", "global"):
        return load_srex() if str(regions).lower() == "srex" else None
    path = Path(regions)
    if not path.exists():
        raise EmulithError(f"regions must be srex, global, or a file; {path} does not exist.")
    if path.suffix.lower() in POLYGON_SUFFIXES:
        return read_polygons(path, variable)
    return read_mask(path, variable)


def read_population(path: Path, name: str | None) -> Population:
    """Read one NetCDF map of people per cell or, if its attributes say so, per unit of area."""
    with cf.open_dataset(path) as dataset:
        variable, grid = find_map(dataset, path, "population", name, "pop")
        if variable.size != grid.areas.size:
            raise EmulithError(f"{path} must hold one map of population; got {variable.sizes}.")
        values = np.nan_to_num(read_layers(variable, grid)[0].astype(float))
    if values.min() < 0 or not values.any():
        raise EmulithError(
            f"{path}: population must be 0 or more, and not all 0; got {values.min():g} to "
            f"{values.max():g}. Declare missing cells with _FillValue."
        )
    description = f"{cf.get_unit(variable.attrs)} {variable.attrs.get('long_name', '')}"
    if re.search(r"m\W{0,3}[2²]|square|sq\W*km|density|/\s*ha", description, re.IGNORECASE):
        return Population(grid, values)
    return Population(grid, values / np.where(grid.areas > 0, grid.areas, np.inf))


def compute_weights(
    grid: Grid, regions: Regions | None, population: Population | None, min_coverage: float
) -> sparse.csr_array:
    """Return [1 + region, cell]: the entire grid by area, then each region by area or population.

    Each row sums to 1, except that it is empty for a region of which `grid` covers less than
    `min_coverage`.
    """
    rows = [sparse.csr_array(grid.areas[None] / grid.areas.sum())]
    if regions is not None:
        amounts = regions.compute_areas(grid)
        is_covered = np.full(len(regions.names), True)
        if not grid.is_global:
            min_areas = (min_coverage - 1e-4) * regions.compute_total_areas()
            is_covered = amounts.sum(axis=1) >= min_areas
        if population is not None:
            amounts = _count_people(grid, regions, amounts, population)
        totals = amounts.sum(axis=1)
        rows.append(amounts / np.where(is_covered & (totals > 0), totals, np.inf)[:, None])
    weights = sparse.csr_array(sparse.vstack(rows, format="csr"))
    weights.eliminate_zeros()
    return weights


def _count_people(
    grid: Grid, regions: Regions, areas: sparse.csr_array, population: Population
) -> sparse.csr_array:
    """Return each region's people in each cell of `grid`, intersecting on the finer grid."""
    overlap = population.grid.compute_overlap(grid)
    if population.grid.areas.mean() >= grid.areas.mean():
        density = population.density @ overlap / np.where(grid.areas > 0, grid.areas, np.inf)
        return sparse.csr_array(areas * density)
    cell_areas = np.where(population.grid.areas > 0, population.grid.areas, np.inf)
    densities = regions.compute_areas(population.grid) * (population.density / cell_areas)
    return sparse.csr_array(densities) @ overlap
