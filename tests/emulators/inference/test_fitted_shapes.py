"""From tables to a saved emulator and back to tables, on synthetic data that is exactly linear."""

import numpy as np
import pandas as pd

import emulators
from emulators.tables import read_ensemble
from training.fitting import fit

RUNS = pd.DataFrame(
    {
        "run": [f"r{index}" for index in range(12)],
        "sensitivity": np.random.default_rng(0).uniform(2, 5, 12),
        "scheme": ["deep", "shallow"] * 6,
    }
)


def build_climate():
    climate = RUNS[["run"]].merge(pd.DataFrame({"year": range(2000, 2010)}), how="cross")
    return climate.assign(warming=np.random.default_rng(1).uniform(0, 3, len(climate)))


def check_round_trip(drivers, impacts, history=None, **settings):
    ensemble = read_ensemble(drivers, impacts, history=history)
    fit(ensemble, "ols1", cv=[{"random": {"folds": 3}}], **settings).save("fitted.emu")
    emulator = emulators.load("fitted.emu")
    table = emulator.predict(drivers)
    merged = impacts.merge(table, on=list(impacts.columns.drop("value")))
    assert len(merged) == len(impacts)
    np.testing.assert_allclose(merged.value_y, merged.value_x, atol=1e-6)
    assert merged.in_range.all()
    assert "RSR" in emulators.info(emulator)
    return table


def test_static_inputs_with_ragged_years_and_memory():
    climate = build_climate().query(
        "not (run == 'r0' and year < 2003 or run == 'r1' and year > 2006)"
    )
    rows = climate.merge(RUNS)
    value = rows.groupby("run").warming.cumsum() + rows.sensitivity + 3 * (rows.scheme == "deep")
    impacts = rows[["run", "year"]].assign(value=value)
    table = check_round_trip([climate, RUNS], impacts, memory={"cumulative": True})
    assert len(table) == len(impacts)


def test_no_time_axis():
    impacts = RUNS[["run"]].assign(value=2 * RUNS.sensitivity + (RUNS.scheme == "deep"))
    assert "year" not in check_round_trip(RUNS, impacts)


def test_monthly_grid():
    climate = build_climate()
    cells = pd.DataFrame({"lat": [-10, -10, 45.5], "lon": [5, 100, 5], "month": [2, 10, 2]})
    rows = climate.merge(cells, how="cross")
    value = rows.warming * rows.lat + rows.lon + rows.month
    assert "region" not in check_round_trip(
        climate, rows.drop(columns="warming").assign(value=value)
    )


def test_custom_history_rule():
    future = build_climate()
    past = pd.DataFrame({"run": "past", "year": [1998, 1999], "warming": [0.5, 1.5]})
    impacts = future[["run", "year"]].assign(value=2 * (future.warming - 1))
    variables = {"warming": {"relative_to": [1998, 1999]}}
    table = check_round_trip(
        pd.concat([past, future]), impacts, {"run": "past"}, variables=variables
    )
    assert "past" not in set(table.run)
