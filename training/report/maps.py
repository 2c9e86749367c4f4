"""Maps of the scores of gridded targets, coarsened to bound the page's size."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from training.report.figures import Chart, Figure, compress_bytes, round_values
from training.report.scope import Scope

# The number of pixels in all maps together, and in one.
MAX_TOTAL_PIXELS = 2_000_000
MAX_PIXELS = 100_000
# Scattered locations get pixels that are large enough to see.
MAX_PIXELS_PER_LOCATION = 200
# Each score has ten colour classes. Class 0 is a pixel with no score.
CLASS_EDGES = np.arange(1, 10) / 10
SCORE_NAMES = {"rsr": "RSR", "bias": "Bias"}


@dataclass(frozen=True, eq=False)
class _Axis:
    """Evenly spaced pixels of width `step` from `start`, and the pixel of each target."""

    start: float
    step: float
    indices: np.ndarray

    @classmethod
    def from_coordinates(cls, coordinates: np.ndarray) -> _Axis:
        distinct = np.unique(coordinates)
        span, step = np.ptp(distinct), 1.0
        if span:
            step = span / round(span / np.quantile(np.diff(distinct), 0.5, method="lower"))
        indices = ((coordinates - distinct[0]) / step).round().astype(int)
        return cls(float(distinct[0] - step / 2), float(step), indices)

    @property
    def length(self) -> int:
        return int(self.indices.max()) + 1

    def coarsen(self, factor: int) -> _Axis:
        return _Axis(self.start, self.step * factor, self.indices // factor)

    def to_list(self) -> list[float]:
        return [self.start, self.step, self.length]


def build_map_figure(scope: Scope) -> Figure:
    """Return a map of each score, emulator, scheme and sector, if targets have `lat` and `lon`."""
    result = scope.result
    coordinates = result.plan.ensemble.target_coordinates
    if "lat" not in coordinates or "lon" not in coordinates:
        return Figure("", "", {})
    names = [name for name in scope.emulators if name in scope.box_plot_emulators]
    view_count = len(names) * len(scope.schemes) * len(scope.sectors) * len(SCORE_NAMES)
    max_pixel_count = min(
        MAX_TOTAL_PIXELS // view_count,
        MAX_PIXELS,
        MAX_PIXELS_PER_LOCATION * len(coordinates["lat"]),
    )
    y, x = map(_Axis.from_coordinates, (coordinates["lat"], _unwrap_longitudes(coordinates["lon"])))
    factor = math.ceil(math.sqrt(x.length * y.length / max(max_pixel_count, 1)))
    y, x = y.coarsen(factor), x.coarsen(factor)
    pixels, views = y.indices * x.length + x.indices, {}
    for name, cv, sector, score in product(names, scope.schemes, scope.sectors, SCORE_NAMES):
        targets = scope.sector_targets[sector]
        values = result.tables.scores[name].metrics[cv][score][0, targets]
        means = _average_by_pixel(values, pixels[targets], x.length * y.length)
        edges, unit = CLASS_EDGES, ""
        if score == "bias":
            limit = np.nanquantile(np.abs(means), 0.98) if np.isfinite(means).any() else 0
            edges = (2 * CLASS_EDGES - 1) * (float(f"{limit:.1g}") or 1)
            unit = result.plan.units.get(sector, "")
        classes = np.where(np.isnan(means), 0, 1 + np.digitize(means, edges))
        data = {
            "x": x.to_list(),
            "y": y.to_list(),
            "classes": compress_bytes(classes.astype(np.uint8).tobytes()),
            "edges": round_values(edges),
            "label": SCORE_NAMES[score] + (f" ({unit})" if unit else ""),
        }
        views[name, scope.format_scheme(cv), sector, SCORE_NAMES[score]] = Chart("map", data)
    notes = [
        "Each grid cell's score on held-out scenarios. A lower RSR is better, and bias is emulated "
        "minus simulated. Grey cells are masked or have no score."
    ]
    if "month" in coordinates:
        notes.append("The scores are averaged over months.")
    if factor > 1:
        notes.append(f"A pixel is the mean over {y.step:.3g}° by {x.step:.3g}°.")
    choices = "Emulator", "Validation", "Sector", "Score"
    return Figure("Where is the emulator accurate?", " ".join(notes), views, choices)


def _unwrap_longitudes(longitudes: np.ndarray) -> np.ndarray:
    """Make a domain contiguous if it crosses the end of its range, as 350 to 10 degrees does."""
    distinct = np.unique(longitudes)
    gaps = np.diff(distinct, append=distinct[0] + 360)
    if gaps.max() <= max(gaps[-1], 90):
        return longitudes
    return np.where(longitudes > distinct[gaps.argmax()], longitudes - 360, longitudes)


def _average_by_pixel(values: np.ndarray, pixels: np.ndarray, pixel_count: int) -> np.ndarray:
    finite_mask = np.isfinite(values)
    sums = np.bincount(pixels[finite_mask], values[finite_mask], pixel_count)
    with np.errstate(invalid="ignore"):
        return sums / np.bincount(pixels[finite_mask], minlength=pixel_count)
