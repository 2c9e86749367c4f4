"""The fitted emulators and drivers that prediction is timed on, with 10 inputs for each target."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import xarray as xr

from benchmarks import ensembles
from emulators import Emulator
from training.fitting import fit

FORMS: dict[str, dict[str, Any]] = {
    "ols2": {},
    "ols2i": {},
    # scikit-learn has no SiLU, our default, which costs about as much as tanh.
    "mlp": {"epochs": 1, "activation": "tanh"},
    "lstm": {"epochs": 1},
    "anfis": {"epochs": 1},
}
YEARS = np.arange(2006, 2101)
# The ensemble that gives the targets, and the number of scenarios to predict.
SIZES = {"small": ("small", 20), "paper": ("paper", 100), "large": ("paper", 1000)}


@cache
def fit_emulator(form: str, shape: str) -> Emulator:
    """Speed does not depend on the weights, so they come from one epoch on four scenarios."""
    ensemble = ensembles.build_ensemble(shape)
    indices = np.linspace(0, len(ensemble.scenarios) - 1, 4).astype(int)
    drivers = ensemble.drivers
    scenarios = drivers.scenarios.iloc[indices].reset_index(drop=True)
    # An LSTM's runs then start in the first year that is predicted.
    year_mask = drivers.years >= YEARS[0]
    values = drivers.values[indices][:, year_mask]
    drivers = replace(drivers, scenarios=scenarios, years=YEARS, values=values)
    ensemble = replace(ensemble, drivers=drivers, values=ensemble.values[:, indices])
    log_ratio = {"transform": "log_ratio", "relative_to": int(YEARS[0])}
    return fit(
        ensemble,
        form,
        inputs=ensembles.INPUTS["10 own-region inputs"],
        variables=dict.fromkeys(ensembles.ECONOMY, log_ratio),
        cv=[{"random": {"folds": 2}}],
        **FORMS[form],
    )


def build_drivers(emulator: Emulator, shape: str, scenario_count: int) -> xr.Dataset:
    """Return the ensemble's scenarios, repeated as needed, along the dimension `member`."""
    drivers = ensembles.build_ensemble(shape).drivers
    members = np.arange(scenario_count)
    runs = drivers.values[:, drivers.years >= YEARS[0]]
    arrays = {}
    for variable in emulator.inputs.variables:
        values = runs[..., [drivers.columns.index(column) for column in variable.columns]]
        values = values[members % len(values)]
        coords = {"member": members, "year": YEARS}
        arrays[variable.name] = (
            xr.DataArray(values, coords | {"region": list(variable.regions)})
            if variable.regions
            else xr.DataArray(values[..., 0], coords)
        )
    return xr.Dataset(arrays)


def build_path(emulator: Emulator, drivers: xr.Dataset) -> tuple[Any, list[dict[str, Any]]]:
    """Return the initial state and each year's inputs, with regions in the emulator's order."""
    arrays = {name: array.transpose("year", ...).values for name, array in drivers.items()}
    path = [
        {"year": year} | {name: array[index] for name, array in arrays.items()}
        for index, year in enumerate(YEARS.tolist())
    ]
    return emulator.start(baseline={name: path[0][name] for name in ensembles.ECONOMY}), path
