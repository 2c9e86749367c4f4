"""Polygon regions: the SREX regions, or those of a GeoJSON, GeoPackage or shapefile."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from emulators.data.errors import EmulithError, format_list, import_optional
from physics.aggregate.grid import Grid, find_intervals, make_regular_grid
from physics.aggregate.masks import Mask

if TYPE_CHECKING:
    from shapely import Geometry

POLYGON_SUFFIXES = (".geojson", ".json", ".gpkg", ".shp", ".zip")
_NAME_COLUMNS = ("region", "acronym", "abbrevs", "name", "names")
# Polygons map to a curvilinear grid via a regular one, 4 times as fine, within these limits.
_INTERMEDIATE_DEGREES = (0.25, 1.0)
_AREA_RTOL = 1e-9  # Smaller areas, relative to the largest in a cell, are rounding error.


@dataclass(frozen=True, eq=False)
class PolygonRegions:
    """Named shapely geometries, in degrees of longitude and latitude. They may overlap."""

    names: list[str]
    polygons: list[Geometry]

    def compute_areas(self, grid: Grid) -> sparse.csr_array:
        """Return each region's area in each cell of `grid`, in steradians: [region, cell]."""
        if not grid.is_rectilinear:
            step = np.clip(np.degrees(np.sqrt(grid.areas.mean())) / 4, *_INTERMEDIATE_DEGREES)
            regular = make_regular_grid(1 / np.ceil(1 / step))
            fractions = sparse.csr_array(self.compute_areas(regular) / regular.areas)
            return Mask(self.names, regular, fractions).compute_areas(grid)
        rows = [_compute_cell_areas(polygon, grid) for polygon in self.polygons]
        return sparse.csr_array(sparse.vstack(rows, format="csr"))

    def compute_total_areas(self) -> np.ndarray:
        """Return each region's total area, in steradians."""
        return np.array(
            [
                _integrate_boundary(polygon, *np.reshape(polygon.bounds, (2, 2)).T).item()
                for polygon in self.polygons
            ]
        )


@cache
def load_srex() -> PolygonRegions:
    """Return the 26 regions of IPCC (2012), land and sea."""
    regions = import_optional("regionmask", "regions").defined_regions.srex
    return PolygonRegions(list(regions.abbrevs), list(regions.polygons))


def read_polygons(path: Path, name_column: str | None) -> PolygonRegions:
    """Read a vector file. Features with the same value in `name_column` form one region."""
    geopandas, regionmask = (
        import_optional("geopandas", "regions"),
        import_optional("regionmask", "regions"),
    )
    try:
        features = geopandas.read_file(path)
    except (RuntimeError, ValueError) as error:
        raise EmulithError(f"{path} cannot be read as polygons: {error}") from None
    columns = {str(name).lower(): name for name in features.columns if name != "geometry"}
    preferred = [name_column.lower()] if name_column else _NAME_COLUMNS
    column = next((columns[name] for name in preferred if name in columns), None)
    if column is None and len(columns) == 1 and not name_column:
        (column,) = columns.values()
    if column is None or features[column].isna().any():
        raise EmulithError(
            f"{path}: choose a column that names every region with --variable mask=NAME. "
            f"It has {format_list(columns.values()) or 'none'}."
        )
    if features.empty or not features.geom_type.isin(["Polygon", "MultiPolygon"]).all():
        raise EmulithError(f"{path}: every feature must be a polygon.")
    if features.crs is not None:
        features = features.to_crs("EPSG:4326")
    if not (abs(features.total_bounds) <= np.array([360, 90, 360, 90]) + 1e-3).all():
        raise EmulithError(f"{path}: the coordinates are not degrees, and it names no projection.")
    geometry = features.geometry.make_valid(method="structure", keep_collapsed=False)
    features = geopandas.GeoDataFrame({"name": features[column].astype(str)}, geometry=geometry)
    features = features.dissolve("name", sort=False).reset_index()
    regions = regionmask.from_geopandas(features, names="name")
    return PolygonRegions(list(regions.names), list(regions.polygons))


def _compute_cell_areas(polygon: Geometry, grid: Grid) -> sparse.csr_array:
    """Return a polygon's area in each cell of a rectilinear grid, [1, cell].

    Unlike regionmask's sampled fractions, this works on Gaussian grids, and a region that is much
    smaller than a cell keeps its area.
    """
    assert grid.latitude_bounds is not None and grid.longitude_bounds is not None
    west, south, east, north = polygon.bounds
    meridians = grid.longitude_bounds.ravel() % 360 + np.array([[-360], [0]])
    x_edges = np.unique([west, east, *meridians[(west < meridians) & (meridians < east)]])
    parallels = grid.latitude_bounds.ravel()
    y_edges = np.unique([south, north, *parallels[(south < parallels) & (parallels < north)]])
    areas = _integrate_boundary(polygon, x_edges, y_edges)
    rows = find_intervals(grid.latitude_bounds, (y_edges[:-1] + y_edges[1:]) / 2)[:, None]
    columns = find_intervals(grid.longitude_bounds, (x_edges[:-1] + x_edges[1:]) / 2)
    keep_mask = (areas > _AREA_RTOL * areas.max()) & (rows >= 0) & (columns >= 0)
    cells = (rows * grid.longitude.size + columns)[keep_mask]
    entries = (areas[keep_mask], (np.zeros_like(cells), cells))
    return sparse.csr_array(entries, shape=(1, grid.areas.size))


def _integrate_boundary(polygon: Geometry, x_edges: np.ndarray, y_edges: np.ndarray) -> np.ndarray:
    """Return a polygon's area in steradians between edges that span it: [row, column].

    By Green's theorem, the area is the integral of -sin(latitude) d(longitude) along the boundary.
    The boundary is split at the edges, and each piece adds to its cell and to those south of it.
    """
    shapely = import_optional("shapely", "regions")
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(polygon)))
    vertices, ring_indices = shapely.get_coordinates(rings, return_index=True)
    vertex_indices = np.arange(len(vertices))
    crossings = map(_find_crossings, vertices.T, (x_edges, y_edges), strict=True)
    positions = np.sort(np.concatenate([vertex_indices, *crossings]))
    x, y = (np.interp(positions, vertex_indices, axis) for axis in vertices.T)
    sides = positions[:-1].astype(int).clip(max=len(vertices) - 2)
    widths = -np.radians(np.diff(x)) * (ring_indices[sides] == ring_indices[sides + 1])
    x_middles, y_middles = (x[:-1] + x[1:]) / 2, (y[:-1] + y[1:]) / 2
    mean_sines = np.sin(np.radians(y_middles)) * np.sinc(np.diff(y) / 360)
    rows, columns = y_edges[1:-1].searchsorted(y_middles), x_edges[1:-1].searchsorted(x_middles)

    edge_sines = np.sin(np.radians(y_edges))
    areas, cell_widths = np.zeros((2, y_edges.size - 1, x_edges.size - 1))
    np.add.at(areas, (rows, columns), widths * (mean_sines - edge_sines[rows]))
    np.add.at(cell_widths, (rows, columns), widths)
    northern_widths = cell_widths[::-1].cumsum(axis=0)[::-1] - cell_widths
    return areas + northern_widths * np.diff(edge_sines)[:, None]


def _find_crossings(path: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the fractional indices along `path` at which it crosses any of the sorted `edges`."""
    intervals = edges.searchsorted(path)
    counts = abs(np.diff(intervals)).astype(np.intp)
    sides = np.repeat(np.arange(counts.size), counts)
    ranks = np.arange(sides.size) - np.repeat(counts.cumsum() - counts, counts)
    crossed = edges[np.minimum(intervals[:-1], intervals[1:])[sides] + ranks]
    return sides + (crossed - path[sides]) / np.diff(path)[sides]
