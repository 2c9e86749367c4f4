"""Small sweep configurations on disk, and a comparison of their results."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
import yaml

import emulators
from tests.support import synthetic

POLYNOMIALS = {"line": {"form": "ols1"}, "curve": {"form": "ols2"}}
NETWORK = {"form": "mlp", "hidden": [4], "epochs": 2}
UNTIMED_TABLES = "metrics", "group_metrics", "ranking", "coverage", "importance", "response"


def write_config(path="sweep.yaml", tables=None, **keys):
    """Write the synthetic tables, and beside them a configuration with these keys."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    drivers, impacts = tables or synthetic.build_tables()
    for name, table in zip(("climate", "economy", "impacts"), (*drivers, impacts), strict=True):
        table.to_csv(path.with_name(f"{name}.csv"), index=False)
    config = {
        "data": {"drivers": ["climate.csv", "economy.csv"], "impacts": "impacts.csv"},
        "inputs": ["global_temperature", "year"],
        "emulators": POLYNOMIALS,
        "cv": ["gcm"],
    }
    path.write_text(yaml.safe_dump(config | keys, sort_keys=False), encoding="utf-8")
    return str(path)


def assert_same_results(actual, expected, tolerance=0):
    """Two output directories contain the same scores, predictions and emulators."""
    actual, expected = Path(actual), Path(expected)
    tolerances = {"rtol": tolerance, "atol": tolerance}
    for name in UNTIMED_TABLES:
        tables = (pd.read_csv(directory / f"{name}.csv") for directory in (actual, expected))
        pd.testing.assert_frame_equal(*tables, **tolerances)
    predictions = (
        xr.load_dataset(directory / "predictions.nc") for directory in (actual, expected)
    )
    xr.testing.assert_allclose(*predictions, **tolerances)
    names = [
        sorted(p.name for p in directory.glob("emulators/*.emu"))
        for directory in (actual, expected)
    ]
    assert names[0] == names[1] != []
    drivers = synthetic.build_tables()[0]
    for name in names[0]:
        tables = (
            emulators.load(directory / "emulators" / name).predict(drivers)
            for directory in (actual, expected)
        )
        np.testing.assert_allclose(*(t[["value", "lower", "upper"]] for t in tables), **tolerances)
