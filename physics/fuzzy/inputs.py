"""Reading the model's inputs: the observed history and the emission pathways."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from emulators.data.ensemble import Drivers
from emulators.data.errors import EmulithError, format_list
from emulators.data.units import get_conversion_factor
from emulators.tables import Source, read_drivers
from physics import datasets

type Sources = Source | Sequence[Source]

UNITS = {"emissions": "GtC/yr", "concentration": "ppm", "temperature": "K"}
BOUND_COLUMNS = ["lower", "upper"]
FIRST_YEAR = 1880  # as in the paper
BUILT_IN_BASE_PERIOD = "1961-1990"  # HadCRUT5's
# In GtC/yr. Observed emissions are about half of this, and exceed it when expressed in GtCO2/yr.
MAX_HISTORICAL_EMISSIONS = 20


def read_history(sources: Sources | None = None) -> pd.DataFrame:
    """Read annual emissions, CO2 concentration and temperature.

    Args:
        sources: One or more tables or paths, which are joined on their common years. The default
            is RCMIP's emissions and CO2 with HadCRUT5, in K above `BUILT_IN_BASE_PERIOD`.

    Returns:
        A table indexed by year, with the columns and units of `UNITS`, and the temperature's
        `BOUND_COLUMNS` if `sources` has both.

    Raises:
        EmulithError: If a variable is missing, repeated, regional or in an incompatible unit, or
            if the years are not consecutive.
    """
    if sources is None:
        co2 = datasets.historical_co2().eval("emissions = fossil + land_use")
        return co2.join(datasets.hadcrut5()).loc[FIRST_YEAR:, [*UNITS, *BOUND_COLUMNS]]
    source_list = sources if isinstance(sources, list | tuple) else [sources]
    table = pd.concat([_read_series(source) for source in source_list], axis=1, join="inner")
    if duplicates := set(table.columns[table.columns.duplicated()]):
        raise EmulithError(f"`history` contains {format_list(sorted(duplicates))} more than once.")
    if missing := [name for name in UNITS if name not in table]:
        raise EmulithError(f"`history` lacks {format_list(missing)}. It has {format_list(table)}.")
    if len(table) < 2 or (np.diff(table.index) != 1).any():
        raise EmulithError(
            "`history` needs at least 2 consecutive years, with every variable in each year."
        )
    if (max_emissions := table["emissions"].max()) > MAX_HISTORICAL_EMISSIONS:
        raise EmulithError(
            f"The emissions in `history` reach {max_emissions:.4g}, so they are not in GtC/yr. "
            "Convert them, or put them in a separate table with a `unit` column."
        )
    if (min_concentration := table["concentration"].min()) <= 0:
        raise EmulithError(
            f"The concentration in `history` must be positive, in ppm; got {min_concentration:.4g}."
        )
    has_bounds = set(BOUND_COLUMNS) <= set(table)
    return table[[*UNITS, *BOUND_COLUMNS] if has_bounds else [*UNITS]]


def read_pathways(sources: Sources | None = None) -> Drivers:
    """Read emission pathways.

    Args:
        sources: Tables or paths with `year`, `emissions` and any scenario labels. The default is
            the four RCPs.

    Returns:
        Drivers with the single column `emissions`, in GtC/yr.

    Raises:
        EmulithError: If the emissions are missing, regional or in an incompatible unit.
    """
    if sources is None:
        sources = datasets.rcp_co2().eval("fossil + land_use").rename("emissions").reset_index()
    drivers = read_drivers(sources, variables=["emissions"], require_complete=True)
    return Drivers(drivers.scenarios, drivers.years, drivers.columns, _convert_units(drivers))


def _read_series(source: Source) -> pd.DataFrame:
    drivers = read_drivers(source, require_complete=True)
    if len(drivers.scenarios) > 1:
        raise EmulithError(
            "`history` must be a single series, but has one for each "
            f"{format_list(drivers.scenarios)}."
        )
    names = [column.variable.casefold() for column in drivers.columns]
    return pd.DataFrame(_convert_units(drivers)[0], pd.Index(drivers.years, name="year"), names)


def _convert_units(drivers: Drivers) -> np.ndarray:
    names = [column.variable for column in drivers.columns]
    if len(set(names)) < len(names):
        raise EmulithError("The fuzzy climate model takes global series, not regional ones.")
    # The model is invariant to a temperature offset, so K, degC and anomalies need no conversion.
    factors = {
        name: get_conversion_factor(name, unit, UNITS[name.casefold()])
        for name, unit in drivers.units.items()
        if name.casefold() in ("emissions", "concentration")
    }
    return drivers.values * [factors.get(name, 1.0) for name in names]
