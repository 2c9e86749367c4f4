"""Runs of the two-layer model with the parameters of a design."""

from dataclasses import MISSING, fields
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from emulators.data.ensemble import UNNAMED
from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.tables import read_table
from physics import datasets
from physics.ebm.ensembles import UNITS, YEARS, SimulatedTables
from physics.ebm.two_layer import TwoLayer

SOURCE = "Synthetic: Emulith's two-layer energy-balance model, run on a design. Not GCM output."
PARAMETER_UNITS = UNITS | {"deep_heat_capacity": UNITS["heat_capacity"], "efficacy": "1"}


def simulate_design(design: str | Path | pd.DataFrame) -> SimulatedTables:
    """Run the two-layer model from rest under each RCP, for each row of `design`.

    Args:
        design: A table or its path, with a column for each parameter of `TwoLayer` that has no
            default. An optional column `member` names the rows.

    Returns:
        The drivers, in which the parameters are static inputs, and the impacts.

    Raises:
        EmulithError: If a column is unknown or missing, a member repeats, or a value is invalid.
    """
    table = design if isinstance(design, pd.DataFrame) else read_table(design)
    known_names = ["member", *(field.name for field in fields(TwoLayer))]
    if unknown_names := [name for name in table if name not in known_names]:
        raise make_unknown_name_error("column of the design", unknown_names[0], known_names)
    required_names = [field.name for field in fields(TwoLayer) if field.default is MISSING]
    if missing_names := [name for name in required_names if name not in table]:
        raise EmulithError(f"The design lacks the columns {format_list(missing_names)}.")
    members = pd.Series(table.get("member", [f"m{index + 1}" for index in range(len(table))]))
    if table.empty or members.isna().any() or members.duplicated().any():
        raise EmulithError("The design needs at least one row, and a distinct `member` in each.")
    parameters = {
        name: np.asarray(pd.to_numeric(table[name], errors="coerce"), float)
        for name in table
        if name != "member"
    }
    forcing = datasets.rcp_forcing().loc[YEARS]
    temperature = TwoLayer(**parameters)[:, None].run(forcing.to_numpy().T)
    coordinates = {
        "member": list(map(str, members)),
        "rcp": list(forcing),
        "year": YEARS.to_numpy(),
    }
    drivers = {"forcing": (("rcp", "year"), forcing.to_numpy().T, {"units": UNITS["forcing"]})}
    static_inputs = {
        name: ("member", values, {"units": PARAMETER_UNITS[name]})
        for name, values in parameters.items()
    }
    value = xr.DataArray(temperature, coordinates, list(coordinates), attrs={"units": "K"})
    value = value.expand_dims(sector=["temperature"], region=[UNNAMED])
    return (
        xr.Dataset({**drivers, **static_inputs}, coordinates, {"source": SOURCE}),
        xr.Dataset({"value": value}, attrs={"source": SOURCE}),
    )
