"""The positions and areas of a NetCDF variable's cells, and the overlap of two grids."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr
from scipy import sparse

from emulators.data.errors import EmulithError
from emulators.tables.formats import cf

SPHERE_STERADIANS = 4 * np.pi
# A grid is global if its cells cover this much of the sphere: all but the caps beyond 82 degrees.
_MIN_GLOBAL_FRACTION = 0.99
# Single-precision coordinates of the same edge may differ by this many degrees.
_EDGE_TOLERANCE = 1e-4
# A point is in a curvilinear cell up to this many side lengths from its centre, allowing for skew.
_MAX_CELL_OFFSET = 0.6
_AXIS_UNITS = {
    "latitude": ("degrees_north", "degree_north", "degrees_n", "degree_n"),
    "longitude": ("degrees_east", "degree_east", "degrees_e", "degree_e"),
}


@dataclass(frozen=True, eq=False)
class Grid:
    """Cell centres in degrees, along the two `dimensions` of a file.

    `latitude` and `longitude` are its two axes, or both [row, column] on a curvilinear grid, where
    a cell may have NaN for both. The bounds are [cell, 2] along an axis, and None on a curvilinear
    grid.
    """

    dimensions: tuple[str, ...]
    latitude: np.ndarray
    longitude: np.ndarray
    latitude_bounds: np.ndarray | None = None
    longitude_bounds: np.ndarray | None = None

    @cached_property
    def key(self) -> bytes:
        """Equal for equal grids."""
        arrays = self.latitude, self.longitude, self.latitude_bounds, self.longitude_bounds
        return b"|".join(array.tobytes() for array in arrays if array is not None)

    @cached_property
    def areas(self) -> np.ndarray:
        """Each cell's solid angle in steradians, in row-major order."""
        if self.is_rectilinear:
            heights, widths = (np.ptp(edges, axis=1) for edges in self.get_edges())
            return np.outer(heights, np.radians(widths)).ravel()
        areas = np.linalg.norm(np.cross(*self._sides), axis=-1)
        return np.where(np.isnan(self.latitude), 0, np.nan_to_num(areas)).ravel()

    @cached_property
    def _sides(self) -> np.ndarray:
        """The two side vectors of each cell of a curvilinear grid: [2, row, column, 3]."""
        sides = np.array(np.gradient(self._compute_points(), axis=(0, 1)))
        sines = np.linalg.norm(sides, axis=-1, keepdims=True).clip(1e-12, 1)
        sides *= np.arcsin(sines) / sines  # From chords to arcs.
        if (unknown_mask := np.isnan(sides).any(axis=(0, 3))).any():
            # Beside a cell without coordinates, use the nearest known cell's sides.
            from scipy.ndimage import distance_transform_edt

            sides = sides[:, *distance_transform_edt(unknown_mask, return_indices=True)[1]]
        return sides

    @property
    def is_rectilinear(self) -> bool:
        return self.latitude_bounds is not None

    @property
    def is_global(self) -> bool:
        return bool(self.areas.sum() >= _MIN_GLOBAL_FRACTION * SPHERE_STERADIANS)

    def get_edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a rectilinear grid's bounds in equal-area axes: sin(latitude), and longitude.

        A meridian that is repeated to close the circle has zero width the second time.
        """
        assert self.latitude_bounds is not None and self.longitude_bounds is not None
        first_indices = np.unique(self.longitude.round(4) % 360, return_index=True)[1]
        columns = self.longitude_bounds[:, [0, 0]]
        columns[first_indices] = self.longitude_bounds[first_indices]
        return np.sin(np.radians(self.latitude_bounds.clip(-90, 90))), columns

    def compute_overlap(self, target: Grid) -> sparse.csr_array:
        """Return the area that each cell has in common with each of `target`: [cell, target cell].

        This is exact between rectilinear grids. Otherwise each cell of the finer grid is assigned
        entirely to the cell that contains its centre.
        """
        if self.key == target.key:
            return sparse.diags_array(self.areas, format="csr")
        if self.is_rectilinear and target.is_rectilinear:
            (rows, columns), (target_rows, target_columns) = self.get_edges(), target.get_edges()
            heights = _intersect_intervals(rows, target_rows, 0)
            columns, target_columns = (
                edges - 360 * np.floor(edges[:, :1] / 360) for edges in (columns, target_columns)
            )
            widths = sum(
                _intersect_intervals(columns + shift, target_columns, _EDGE_TOLERANCE)
                for shift in (-360, 0, 360)
            )
            return sparse.csr_array(sparse.kron(heights, widths * (np.pi / 180), format="csr"))
        if self.areas.mean() < target.areas.mean() / 2:
            return self._assign_cells(target)
        return target._assign_cells(self).T.tocsr()

    def _assign_cells(self, coarse: Grid) -> sparse.csr_array:
        cells = np.flatnonzero(self.areas)
        containing = coarse._find_cells(self, cells)
        cells, containing = cells[containing >= 0], containing[containing >= 0]
        shape = (self.areas.size, coarse.areas.size)
        return sparse.csr_array((self.areas[cells], (cells, containing)), shape=shape)

    def _find_cells(self, other: Grid, cells: np.ndarray) -> np.ndarray:
        """Return the cell that contains the centre of each of `other`'s `cells`, or -1."""
        if self.latitude_bounds is None or self.longitude_bounds is None:
            return self._find_curvilinear_cells(other._compute_points().reshape(-1, 3)[cells])
        latitude, longitude = (axis.ravel()[cells] for axis in other._get_centres())
        rows = find_intervals(self.latitude_bounds, latitude)
        columns = find_intervals(self.longitude_bounds, longitude)
        return np.where((rows < 0) | (columns < 0), -1, rows * self.longitude.size + columns)

    def _find_curvilinear_cells(self, points: np.ndarray) -> np.ndarray:
        """Return the nearest cell to each of `points` [point, 3], or -1 outside the grid."""
        from scipy.spatial import KDTree

        valid_cells = np.flatnonzero(self.areas)
        centres = self._compute_points().reshape(-1, 3)[valid_cells]
        sides = self._sides.reshape(2, -1, 3)[:, valid_cells]
        squared_lengths = (sides**2).sum(axis=-1)
        max_distance = np.inf if self.is_global else np.sqrt(squared_lengths.max())
        _, nearest = KDTree(centres).query(points, distance_upper_bound=max_distance)
        is_inside, nearest = nearest < valid_cells.size, nearest.clip(max=valid_cells.size - 1)
        if not self.is_global:
            offsets = np.einsum("spk,pk->sp", sides[:, nearest], points - centres[nearest])
            is_inside &= (abs(offsets) <= _MAX_CELL_OFFSET * squared_lengths[:, nearest]).all(
                axis=0
            )
        return np.where(is_inside, valid_cells[nearest], -1)

    def _get_centres(self) -> tuple[np.ndarray, ...]:
        """Return each cell's latitude and longitude, [row, column]."""
        return np.broadcast_arrays(self.latitude.reshape(len(self.latitude), -1), self.longitude)

    def _compute_points(self) -> np.ndarray:
        """Return the centres on the unit sphere, [row, column, 3]."""
        latitude, longitude = np.radians(self._get_centres())
        radius = np.cos(latitude)
        x, y = radius * np.cos(longitude), radius * np.sin(longitude)
        return np.stack([x, y, np.sin(latitude)], axis=-1)


def make_regular_grid(step_degrees: float) -> Grid:
    """Return a global grid of square cells."""
    axes = [np.arange(step_degrees / 2 - limit, limit, step_degrees) for limit in (90, 180)]
    bounds = [axis[:, None] + [-step_degrees / 2, step_degrees / 2] for axis in axes]
    return Grid(("lat", "lon"), *axes, *bounds)


def find_intervals(bounds: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Return the index of the cell along an axis that contains each angle, or -1."""
    starts, shifted = bounds[:, 0] % 360, angles + _EDGE_TOLERANCE
    order = np.lexsort((-np.arange(starts.size), starts.round(4)))  # A repeated cell's first wins.
    cells = order[starts[order].searchsorted(shifted % 360, side="right") - 1]
    widths = np.ptp(bounds, axis=1)[cells] + 2 * _EDGE_TOLERANCE
    return np.where((shifted - starts[cells]) % 360 <= widths, cells, -1)


def read_grid(dataset: xr.Dataset, name: str, context: str) -> Grid | None:
    """Return the grid of the variable `name`, or None if it lacks latitude or longitude."""
    variable = dataset.variables[name]
    latitude, longitude = (_find_coordinate(dataset, variable, axis) for axis in _AXIS_UNITS)
    if latitude is None or longitude is None:
        return None
    dimensions = tuple(map(str, dict.fromkeys(latitude.dims + longitude.dims)))
    if len(dimensions) != 2 or latitude.ndim != longitude.ndim:
        return None
    latitudes = _read_degrees(latitude)
    longitudes = _read_degrees(longitude.transpose(*dimensions, missing_dims="ignore"))
    if latitude.ndim == 2:
        missing_mask = ~(abs(latitudes) <= 90.001) | ~(abs(longitudes) <= 720)
        if missing_mask.all() or min(latitudes.shape) < 2:
            raise EmulithError(f"{context}: the cell areas cannot be derived from its coordinates.")
        return Grid(dimensions, *np.where(missing_mask, np.nan, [latitudes, longitudes]))
    if not ((abs(latitudes) <= 90.001).all() and (abs(longitudes) <= 720).all()):
        raise EmulithError(
            f"{context}: {' and '.join(dimensions)} must be latitudes and longitudes in degrees, "
            "without missing values."
        )
    if (pole := _find_rotated_pole(dataset, variable, latitude, context)) is not None:
        return Grid(dimensions, *_unrotate_pole(latitudes, longitudes, *pole))
    bounds = (
        _read_bounds(dataset, axis, f"{context}: {dimension}")
        for axis, dimension in zip((latitude, longitude), dimensions, strict=True)
    )
    return Grid(dimensions, latitudes, longitudes, *bounds)


def _find_coordinate(dataset: xr.Dataset, variable: xr.Variable, axis: str) -> xr.Variable | None:
    """Return a variable's latitude or longitude. Two-dimensional ones are the geographic ones."""
    candidates = [
        other
        for name, other in dataset.variables.items()
        if other.ndim in (1, 2)
        and set(other.dims) <= set(variable.dims)
        and (
            str(name).lower() in (axis, axis[:3], f"r{axis[:3]}", f"nav_{axis[:3]}")
            or other.attrs.get("standard_name") in (axis, f"grid_{axis}")
            or cf.get_unit(other.attrs).lower() in _AXIS_UNITS[axis]
        )
    ]
    return max(candidates, key=lambda other: other.ndim, default=None)


def _find_rotated_pole(
    dataset: xr.Dataset, variable: xr.Variable, latitude: xr.Variable, context: str
) -> tuple[float, float, float] | None:
    """Return the pole's latitude, longitude and grid longitude, or None for geographic axes."""
    mapping = dataset.variables.get(variable.attrs.get("grid_mapping"))
    for other in dataset.variables.values() if mapping is None else [mapping]:
        if {"grid_north_pole_latitude", "grid_north_pole_longitude"} <= set(other.attrs):
            return (
                float(other.attrs["grid_north_pole_latitude"]),
                float(other.attrs["grid_north_pole_longitude"]),
                float(other.attrs.get("north_pole_grid_longitude", 0)),
            )
    description = f"{latitude.dims[0]} {latitude.attrs} {variable.attrs.get('grid_mapping')}"
    is_projected = cf.get_unit(latitude.attrs).lower() in ("m", "km", "metres", "meters")
    if is_projected or any(
        word in description.lower() for word in ("rlat", "grid_latitude", "rotated", "projection_y")
    ):
        raise EmulithError(
            f"{context} is on a rotated or projected grid. Add its two-dimensional latitude and "
            "longitude, or a grid_mapping variable with the rotated pole."
        )
    return None


def _unrotate_pole(
    latitudes: np.ndarray,
    longitudes: np.ndarray,
    pole_latitude: float,
    pole_longitude: float,
    pole_grid_longitude: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the geographic latitude and longitude, [row, column], of rotated-pole axes."""
    rotated = Grid((), latitudes, longitudes - pole_grid_longitude)
    x, y, z = np.moveaxis(rotated._compute_points(), -1, 0)
    sine, cosine = np.sin(np.radians(pole_latitude)), np.cos(np.radians(pole_latitude))
    latitude = np.arcsin((cosine * x + sine * z).clip(-1, 1))
    longitude = np.arctan2(y, sine * x - cosine * z)
    return np.degrees(latitude), np.degrees(longitude) + pole_longitude - 180


def _read_degrees(variable: xr.Variable) -> np.ndarray:
    values = cf.decode_values(variable).values.astype(float)
    return np.degrees(values) if cf.get_unit(variable.attrs).startswith("rad") else values


def _read_bounds(dataset: xr.Dataset, axis: xr.Variable, context: str) -> np.ndarray:
    """Return the file's bounds if they enclose the centres, and else the midpoints between them."""
    centres, stored = _read_degrees(axis), dataset.variables.get(cf.get_bounds_name(axis))
    if stored is not None and stored.size == 2 * centres.size and axis.dims[0] in stored.dims:
        offsets = _read_degrees(stored.transpose(*axis.dims, ...)).reshape(-1, 2) - centres[:, None]
        if centres.size > 1:  # A bound across the seam moves to its centre's side.
            offsets = (offsets + 180) % 360 - 180
        lower, upper = np.sort(offsets).T
        if ((lower <= _EDGE_TOLERANCE) & (upper >= -_EDGE_TOLERANCE) & (lower < upper)).all():
            return centres[:, None] + np.stack([lower, upper], axis=1)
    angles = np.unique(centres % 360)
    if angles.size == 1:
        raise EmulithError(
            f"{context} has one value and no bounds, so its cells have no area. A series for one "
            "point or a field mean needs no aggregation: pass it to `predict` or `init` directly."
        )
    # Starting after the widest gap puts a regional grid in order across any seam.
    start = angles[np.diff(angles, prepend=angles[-1] - 360).argmax()]
    ordered, indices = np.unique((centres % 360 - start) % 360, return_inverse=True)
    half_widths = np.pad(np.diff(ordered) / 2, 1, mode="edge")
    return centres[:, None] + np.stack([-half_widths[indices], half_widths[indices + 1]], axis=1)


def _intersect_intervals(
    first: np.ndarray, second: np.ndarray, tolerance: float
) -> sparse.csr_array:
    """Return the length that each interval of `first` has in common with each of `second`."""
    lengths = np.minimum.outer(first[:, 1], second[:, 1])
    lengths -= np.maximum.outer(first[:, 0], second[:, 0])
    return sparse.csr_array(np.where(lengths > max(tolerance, 1e-12), lengths, 0))
