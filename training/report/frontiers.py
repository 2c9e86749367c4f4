"""Correlation against the number of inputs, and against the size of the impacts."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from training.report.figures import Chart, Figure, round_values
from training.report.scope import Scope
from training.sweeps.colors import SIMULATED_COLOR

# A beta regression on one variable has three parameters.
MIN_POINT_COUNT = 4
CURVE_POINT_COUNT = 24
FITTED_RANGE = 0.01, 0.9999


def fit_beta_curve(x: np.ndarray, r: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Fit a beta regression of `r` on log `x` (Ferrari and Cribari-Neto 2004).

    Returns the curve's x and mean, or None if the fit fails. The regression needs `r` inside (0,
    1), so values are clipped to `FITTED_RANGE`.
    """
    if len(set(x)) < MIN_POINT_COUNT:
        return None
    from statsmodels.othermod.betareg import BetaModel

    curve = np.geomspace(x.min(), x.max(), CURVE_POINT_COUNT)
    design_matrix, curve_design_matrix = (
        np.vander(np.log(values) - np.log(x).mean(), 2) for values in (x, curve)
    )
    with warnings.catch_warnings(action="ignore"):
        model = BetaModel(r.clip(*FITTED_RANGE), design_matrix)
        fitted = model.fit(disp=False, skip_hessian=True).predict(curve_design_matrix)
    return (curve, fitted) if np.isfinite(fitted).all() else None


def build_input_count_figure(scope: Scope) -> Figure:
    result, cv = scope.result, scope.schemes[0]
    input_counts = result.tables.costs.groupby(["emulator", "sector"])["inputs"].median()
    points = scope.select_rows(scope.medians.loc[cv].assign(x=input_counts).dropna().reset_index())
    points = points.assign(name=points["emulator"])
    panels = []
    for sector in scope.sectors:
        sector_points = points[points["sector"] == sector]
        frontier = sector_points.groupby("x")["r"].max()
        if len(frontier) >= MIN_POINT_COUNT:
            marks = [
                _build_dot_mark(emulator_points, scope.colors[name])
                for name, emulator_points in sector_points.groupby("emulator")
            ]
            curve = _build_curve_marks(frontier.index.to_numpy(), frontier.to_numpy(), None)
            panels.append({"title": sector, "marks": curve + marks})
    chart = {
        "panels": panels,
        "legend": [*scope.build_legend(scope.emulators), ("Frontier", SIMULATED_COLOR)],
        "x": "Number of inputs",
        "y": "Correlation, r",
        "log": True,
        "height": 260,
    }
    return Figure(
        "Do more inputs help?",
        f"Each point is an emulator's median correlation over regions ({scope.format_scheme(cv)}). "
        "The curve is a beta regression through the frontier: the best correlation at each "
        "number of inputs. A recurrent form's inputs count once for each year that it sees.",
        {(): Chart("panels", chart)} if panels else {},
        paper="Fig. 6",
    )


def build_impact_range_figure(scope: Scope) -> Figure:
    """Return correlation against the range of impacts, for sectors in the most common unit."""
    result, cv = scope.result, scope.schemes[0]
    ensemble = result.plan.ensemble
    spans = np.fmax.reduce(ensemble.values, (1, 2)) - np.fmin.reduce(ensemble.values, (1, 2))
    ranges = result.compute_medians(result.tables.targets.assign(span=spans), ["sector"], "span")
    units = pd.Series(scope.result.plan.units, dtype=object).reindex(scope.sectors)
    unit = next(iter(units.mode()), None)
    ranges = ranges[units.index[units == unit]].loc[lambda span: span > 0]
    smallest = result.ranking.sort_values(["failed", "parameters"])["emulator"].iloc[0]
    names = list(dict.fromkeys([smallest, scope.emulators[0]]))
    marks = []
    if has_enough_points := len(ranges) >= MIN_POINT_COUNT:
        for name, color in scope.build_legend(names):
            points = scope.medians.loc[(cv, name), ["r"]].assign(x=ranges).dropna().sort_values("x")
            marks += _build_curve_marks(points["x"].to_numpy(), points["r"].to_numpy(), color)
            marks.append(
                _build_dot_mark(points.assign(name=points.index), color)
                | {"showNames": name == names[0]}
            )
    # Names are drawn over the curves.
    marks.sort(key=lambda mark: mark["kind"] == "dots")
    chart = {
        "legend": scope.build_legend(names),
        "x": "Range of impacts" + (f" ({unit})" if unit else ""),
        "y": "Correlation, r",
        "log": True,
    }
    return Figure(
        "Are larger impacts easier?",
        f"Each point is a sector, for the smallest emulator and the best "
        f"({scope.format_scheme(cv)}). "
        "Correlation and range (maximum minus minimum) are medians over regions; the paper takes "
        "the range of the global impact. The curves are beta regressions.",
        {(): Chart("panels", chart | {"panels": [{"marks": marks}]})} if has_enough_points else {},
        paper="Fig. 7",
    )


def _build_dot_mark(points: pd.DataFrame, color: str) -> dict[str, Any]:
    x, y = round_values(points["x"]), round_values(points["r"])
    return {"kind": "dots", "x": x, "y": y, "names": list(points["name"]), "color": color}


def _build_curve_marks(x: np.ndarray, r: np.ndarray, color: str | None) -> list[dict[str, Any]]:
    if (curve := fit_beta_curve(x, r)) is None:
        return []
    return [
        {"kind": "line", "x": round_values(curve[0]), "y": round_values(curve[1]), "color": color}
    ]
