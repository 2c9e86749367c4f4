"""Simulated against emulated series, subsampled and compressed to bound the page's size."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from training.report.figures import Chart, Figure, compress_bytes, encode_base64
from training.report.scope import Scope
from training.report.targets import build_target_figure
from training.validation.folds import list_labels

# How many values are embedded: of every target, and then of one typical region in each sector.
MAX_OVERVIEW_VALUES = 1_800_000
MAX_DETAIL_VALUES = 3_000_000
# Scenarios are laid out in rows and columns of panels, with several lines in each.
MAX_AXIS_LENGTHS = {"rows": 5, "columns": 5, "lines": 12}
# While there are too many values, each of these axes in turn is subsampled, down to this length.
SUBSAMPLING_STEPS = [
    ("rows", 3),
    ("years", 20),
    ("rows", 1),
    ("years", 10),
    ("columns", 2),
    ("lines", 3),
    ("targets", 1),
]
# Without a time axis each scenario is one point, so there are more of them and only one panel.
SCATTER_AXIS_LENGTHS = {"lines": 400}
SCATTER_SUBSAMPLING_STEPS = [("lines", 100), ("targets", 1)]
# The menu of regions has at most this many entries in all sectors, or this many grid cells.
MAX_TARGETS = 2_000
MAX_GRID_TARGETS = 200
WORST_TARGET_COUNT = 24
# A value is one of this many levels between its target's extremes, about one for each pixel.
LEVEL_COUNT = 160
MISSING_LEVEL = 255


def build_series_figures(scope: Scope) -> list[Figure]:
    """Return the table of the embedded targets, and the chart that its rows open."""
    ensemble = scope.result.plan.ensemble
    scenarios = ensemble.scenarios[list_labels(ensemble)]
    grid = arrange_scenarios(scenarios) if scope.has_series else _list_points(scenarios)
    target_count = len(ensemble.targets)
    max_target_count = MAX_TARGETS if scope.result.area_weights is None else MAX_GRID_TARGETS
    targets = _prioritize_targets(scope)[:max_target_count]
    median_targets = _find_median_targets(scope)
    blocks = [_pack_block(scope, grid, targets, MAX_OVERVIEW_VALUES)]
    if blocks[0]["isSubsampled"] or len(targets) < target_count:
        blocks.insert(0, _pack_block(scope, grid, median_targets, MAX_DETAIL_VALUES))
    data = {
        "emulators": scope.emulators,
        "colors": [scope.colors[name] for name in scope.emulators],
        "schemes": [scope.format_scheme(cv) for cv in scope.schemes],
        "units": dict(scope.result.plan.units),
        "typical": [ensemble.targets[target] for target in median_targets],
        "lineLabel": grid.attrs["lines"],
        "hasSeries": scope.has_series,
        "blocks": blocks,
    }
    caption = (
        "Each emulated line comes from a fit that never saw its scenario. Thin lines are single "
        "runs, and bold lines their mean."
        if scope.has_series
        else "Each point is a scenario, emulated by a fit that never saw it. On the diagonal, the "
        "emulator is exact."
    )
    if len(targets) < target_count:
        caption += f" The menus offer the worst and a sample of the {target_count:,} targets."
    figure = Figure(
        "Simulated against emulated",
        caption,
        {(): Chart("series", data)},
        paper="Figs. 8\N{EN DASH}10",
    )
    embedded_targets = {target for block in blocks for target in block["targets"]}
    return [build_target_figure(scope, embedded_targets), figure]


def _prioritize_targets(scope: Scope) -> list[int]:
    """Order the targets so that any prefix has the best emulator's worst, then a random sample."""
    by_rsr = np.argsort(-scope.worst_rsr, kind="stable")
    np.random.default_rng(0).shuffle(by_rsr[WORST_TARGET_COUNT:])
    return by_rsr.tolist()


def arrange_scenarios(scenarios: pd.DataFrame) -> pd.DataFrame:
    """Return each scenario's position in `rows`, `columns` and `lines`: SSP, RCP and GCM.

    Without these, the label with most values makes the lines, and that with fewest the columns.
    """
    counts = scenarios.nunique()
    labels = list(counts[counts > 1].sort_values(kind="stable").index)
    lines = "gcm" if "gcm" in labels else labels[-1]
    labels.remove(lines)
    columns = ["rcp"] if "rcp" in labels else labels[:1]
    roles = {
        "rows": [label for label in labels if label not in columns],
        "columns": columns,
        "lines": [lines],
    }
    positions = {
        role: [", ".join(map(str, values)) for values in scenarios[role_labels].to_numpy()]
        for role, role_labels in roles.items()
    }
    grid = pd.DataFrame(positions).sort_values(list(roles))
    grid.attrs["lines"] = lines
    return grid


def _list_points(scenarios: pd.DataFrame) -> pd.DataFrame:
    """As `arrange_scenarios`, for one panel in which each scenario has its own name."""
    names = [", ".join(map(str, values)) for values in scenarios.to_numpy()]
    grid = pd.DataFrame({"rows": "", "columns": "", "lines": names})
    grid.attrs["lines"] = "Scenario"
    return grid


def _find_median_targets(scope: Scope) -> list[int]:
    """Return, for each sector, the target at which the best emulator has its median RSR."""
    metrics = scope.result.metrics
    best_metrics = metrics[
        (metrics["emulator"] == scope.emulators[0]) & (metrics["cv"] == scope.schemes[0])
    ]
    ordered = best_metrics.reset_index(drop=True).sort_values("rsr").groupby("sector")["rsr"]
    median_indices = {sector: scores.index[scores.count() // 2] for sector, scores in ordered}
    return [int(median_indices[sector]) for sector in scope.sectors]


def _pack_block(
    scope: Scope, grid: pd.DataFrame, targets: list[int], max_value_count: int
) -> dict[str, Any]:
    """Pack values [layer, target, scenario, year]: simulated, then by emulator and scheme."""
    result, ensemble = scope.result, scope.result.plan.ensemble
    pairs = [(name, cv) for name in scope.emulators for cv in scope.schemes]
    layers = [ensemble.values, *(result.predictions[pair] for pair in pairs)]
    sampled_grid, years, target_indices = _subsample_axes(
        grid, len(ensemble.years), targets, max_value_count // len(layers)
    )
    indices = np.ix_(target_indices, sampled_grid.index, years)
    lows, steps, packed = zip(*(quantize_values(layer[indices]) for layer in layers), strict=True)
    # Differences along time are small numbers, which compress well.
    differences = np.diff(np.stack(packed), prepend=np.uint8(0))
    rsr = [result.tables.scores[name].metrics[cv]["rsr"][0, target_indices] for name, cv in pairs]
    return {
        "targets": [ensemble.targets[target] for target in target_indices],
        "scenarios": sampled_grid.to_numpy().tolist(),
        "years": ensemble.years[years].tolist(),
        "isSubsampled": packed[0].size < len(targets) * ensemble.values[0].size,
        "fullSize": [len(grid), len(ensemble.years)],
        "values": compress_bytes(differences.tobytes()),
        "scales": encode_base64(np.array([lows, steps], "<f4").tobytes()),
        "rsr": encode_base64(np.array(rsr, "<f4").tobytes()),
    }


def _subsample_axes(
    grid: pd.DataFrame, year_count: int, targets: list[int], max_value_count: int
) -> tuple[pd.DataFrame, list[int], list[int]]:
    """Return the scenarios, years and targets to keep, within `max_value_count` values."""
    has_series = year_count > 1
    for role, max_length in (MAX_AXIS_LENGTHS if has_series else SCATTER_AXIS_LENGTHS).items():
        grid = _subsample_grid(grid, role, max_length)
    axes = {"years": list(range(year_count)), "targets": targets}
    for axis, min_length in SUBSAMPLING_STEPS if has_series else SCATTER_SUBSAMPLING_STEPS:
        fraction = max_value_count / (len(grid) * math.prod(map(len, axes.values())))
        if axis in axes:
            length = max(min_length, int(fraction * len(axes[axis])))
            axes[axis] = (
                targets[:length] if axis == "targets" else _sample_evenly(axes[axis], length)
            )
        else:
            grid = _subsample_grid(
                grid, axis, max(min_length, int(fraction * grid[axis].nunique()))
            )
    return grid, axes["years"], sorted(axes["targets"])


def _subsample_grid(grid: pd.DataFrame, role: str, max_length: int) -> pd.DataFrame:
    return grid[grid[role].isin(_sample_evenly(sorted(set(grid[role])), max_length))]


def _sample_evenly(items: Sequence[Any], max_length: int) -> list[Any]:
    if max_length == 1:
        return [items[len(items) // 2]]
    return [
        items[round(index)] for index in np.linspace(0, len(items) - 1, min(max_length, len(items)))
    ]


def quantize_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each target's minimum and step, and `values` [target, scenario, year] as bytes."""
    low, high = (ufunc.reduce(values, axis=(1, 2), keepdims=True) for ufunc in (np.fmin, np.fmax))
    with np.errstate(all="ignore"):
        step = np.where(high > low, (high - low) / (LEVEL_COUNT - 1), 1)
        levels = np.fmin((values - low) / step + 0.5, MISSING_LEVEL)
    return low.ravel(), step.ravel(), levels.astype(np.uint8)
