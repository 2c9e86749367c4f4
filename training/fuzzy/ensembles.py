"""Bootstrap refits under the RCPs, as drivers and impacts for a sweep."""

import numpy as np
import xarray as xr

from emulators.data.ensemble import UNNAMED
from physics.fuzzy import HORIZON_YEARS, read_history
from physics.fuzzy.inputs import UNITS, read_pathways
from training.fuzzy.fitting import DEFAULT_METHOD, fit

SOURCE = "Synthetic: Emulith's fuzzy climate model, in bootstrap refits to observed history."


def simulate(
    members: int = 10, seed: int = 0, method: str = DEFAULT_METHOD
) -> tuple[xr.Dataset, xr.Dataset]:
    """Run bootstrap refits under the RCPs, for `HORIZON_YEARS` after the built-in history.

    Args:
        members: The number of refits.
        seed: The seed of the bootstrap.
        method: As for `fit`.

    Returns:
        The drivers, `emissions` by `rcp` and `year`, and the impacts: each `member`'s CO2 in ppm
        and temperature in K above 1961-1990.

    Raises:
        EmulithError: If `method` is unknown.
    """
    history, pathways = read_history(), read_pathways()
    years = history.index[-1] + 1 + np.arange(HORIZON_YEARS)
    emissions = pathways.values[:, np.searchsorted(pathways.years, years), 0]
    member_seeds = np.random.SeedSequence(seed).generate_state(members)
    models = [fit(history, method, int(value), bootstrap=True) for value in member_seeds]
    # Dropping a refit that leaves its validity range would understate the ensemble's variance.
    runs = [model.run(model.start(extrapolate=True), years, emissions) for model in models]
    sectors = [sector for sector, _ in models[0].targets]
    axes = {"rcp": list(pathways.scenarios["rcp"]), "year": years}
    names = [f"m{member:0{len(str(members))}}" for member in range(1, members + 1)]
    value = xr.DataArray(np.stack(runs), [("member", names), ("sector", sectors), *axes.items()])
    value = value.assign_coords(unit=("sector", [UNITS[sector] for sector in sectors]))
    drivers = {"emissions": (list(axes), emissions, {"units": UNITS["emissions"]})}
    return (
        xr.Dataset(drivers, axes, {"source": SOURCE}),
        xr.Dataset({"value": value.expand_dims(region=[UNNAMED])}, attrs={"source": SOURCE}),
    )
