"""Emulators of synthetic simulators whose indices and posteriors are known."""

from functools import cache

import numpy as np
import pandas as pd

from emulators.analysis import design_first_runs
from emulators.tables import read_ensemble
from physics.ebm.designs import simulate_design
from training import fit

BY_MEMBER = [{"random": {"together": ["member"]}}]
TWO_LAYER_RANGES = {
    "feedback": (0.6, 2.4),
    "exchange": (0.4, 1.2),
    "heat_capacity": (5, 15),
    "deep_heat_capacity": (50, 200),
    "forcing_scale": (0.7, 1.2),
}
YEARS = np.arange(2000, 2021)
FORCING = pd.DataFrame(
    [
        (name, year, slope * (year - 2000))
        for name, slope in [("low", 0.1), ("high", 0.3)]
        for year in YEARS
    ],
    columns=["scenario", "year", "forcing"],
)


def fit_static_emulator(function, ranges, run_count, form, **settings):
    runs = design_first_runs(ranges, run_count).runs
    impacts = runs[["member"]].assign(value=function(runs))
    return fit(read_ensemble(runs, impacts), form, cv=BY_MEMBER, **settings)


@cache
def fit_linear_emulator():
    """Return an exact emulator of a + 2 b, on the unit square."""
    return fit_static_emulator(lambda r: r.a + 2 * r.b, {"a": (0, 1), "b": (0, 1)}, 40, "ols1")


@cache
def fit_mixed_emulator():
    """Return an exact emulator of forcing + gain + (kind is B) in `east`, and gain in `west`."""
    runs = design_first_runs({"gain": (0, 3), "kind": ["A", "B"]}, 24).runs
    rows = runs.merge(FORCING, how="cross")
    east = rows.assign(region="east", value=rows.forcing + rows.gain + (rows.kind == "B"))
    impacts = pd.concat([east, rows.assign(region="west", value=rows.gain)])
    impacts = impacts[["member", "scenario", "region", "year", "value"]]
    ensemble = read_ensemble([FORCING, runs], impacts.assign(sector="level", unit="m"))
    return fit(ensemble, "ols1", inputs=["forcing", "gain", "kind"], cv=BY_MEMBER)


@cache
def fit_two_layer_emulator():
    """Return a quadratic emulator of the two-layer model, and its training drivers."""
    drivers, impacts = simulate_design(design_first_runs(TWO_LAYER_RANGES, 100).runs)
    emulator = fit(
        read_ensemble(drivers, impacts),
        "ols2i",
        inputs=["forcing", *TWO_LAYER_RANGES],
        memory={"filters": [2, 8, 60]},
        cv=BY_MEMBER,
    )
    return emulator, drivers
