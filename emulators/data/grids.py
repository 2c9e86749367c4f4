"""Targets that lie along `lat`, `lon` and `month`."""

from collections.abc import Mapping

import numpy as np

TARGET_DIMENSIONS = ("lat", "lon", "month")
# An interval between coordinates above this multiple of the median is a run of masked cells.
MAX_SPACING_RATIO = 1.75


def compute_area_weights(target_coordinates: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """Compute the relative area of each target's grid cell.

    Cell edges lie halfway between neighbouring latitudes. Longitudes count as evenly spaced.

    Args:
        target_coordinates: As `Ensemble.target_coordinates`, with `lat` in degrees north.

    Returns:
        One weight for each target, with mean 1, or None if the targets have no latitude.
    """
    if "lat" not in target_coordinates:
        return None
    latitudes, indices = np.unique(target_coordinates["lat"], return_inverse=True)
    if len(latitudes) == 1:
        return np.ones(len(indices))
    spacings = np.diff(latitudes)
    typical_spacing = np.sort(spacings)[(len(spacings) - 1) // 2]
    spacings = np.where(spacings > MAX_SPACING_RATIO * typical_spacing, typical_spacing, spacings)
    south = np.radians(np.maximum(latitudes - np.r_[spacings[0], spacings] / 2, -90))
    north = np.radians(np.minimum(latitudes + np.r_[spacings, spacings[-1]] / 2, 90))
    areas = (np.sin(north) - np.sin(south))[indices]
    return areas / areas.mean()
