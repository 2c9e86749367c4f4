"""From climate and socioeconomics to every sector's loss."""

import xarray as xr

from emulators.tables import Source
from physics.climate import simulate_climate
from physics.impacts.calibration import load_calibration_factors
from physics.impacts.conditions import Conditions
from physics.impacts.inputs import align_inputs, read_climate, read_socioeconomics
from physics.impacts.sectors import (
    agricultural_productivity,
    coastal_inundation,
    cooling_heating_demand,
    heat_mortality,
    hydropower,
    occupational_health,
    river_flooding,
    thermal_power,
    undernourishment,
)
from physics.regions import build_region_map
from physics.socioeconomics import ssp_pathways

SOURCE = "Emulith's reference simulator: synthetic and reduced-form, not AIM/Hub"
FIRST_YEAR = 2006
SECTORS = {
    "agricultural_productivity": agricultural_productivity.compute_loss,
    "undernourishment": undernourishment.compute_loss,
    "heat_mortality": heat_mortality.compute_loss,
    "cooling_heating_demand": cooling_heating_demand.compute_loss,
    "occupational_health": occupational_health.compute_loss,
    "hydropower": hydropower.compute_loss,
    "thermal_power": thermal_power.compute_loss,
    "river_flooding": river_flooding.compute_loss,
    "coastal_inundation": coastal_inundation.compute_loss,
}


def simulate(
    seed: int = 0, climate: Source | None = None, socioeconomics: Source | None = None
) -> tuple[xr.Dataset, xr.Dataset]:
    """Simulate sectoral losses, by default for 5 SSPs x 4 RCPs x 5 GCMs.

    Args:
        seed: The seed of the built-in climate's internal variability.
        climate: A path, DataFrame or Dataset that replaces the built-in climate. It has the
            drivers' climate variables, under any scenario labels.
        socioeconomics: The same for `population` and `gdp`.

    Returns:
        The drivers, 1991-2100, and the impacts, 2006-2100. The impacts' `value` is the loss in % of
        GDP, [ssp, rcp, gcm, sector, region, year], for `SECTORS` and their `total`.

    Raises:
        EmulithError: If `climate` or `socioeconomics` lacks a variable, region or year, or has
            implausible values.
    """
    aligned_climate, economy = align_inputs(
        simulate_climate(seed) if climate is None else read_climate(climate),
        ssp_pathways() if socioeconomics is None else read_socioeconomics(socioeconomics),
    )
    drivers = (
        aligned_climate.to_drivers().assign(economy.data_vars).assign(region_map=build_region_map())
    )

    losses = compute_sector_losses(Conditions.from_drivers(aligned_climate, economy))
    losses = losses.assign(
        {name: factor * losses[name] for name, factor in load_calibration_factors().items()}
    )
    value = losses.assign(total=sum(losses.values())).to_dataarray("sector")
    leading_labels = [label for label in ("ssp", "rcp", "gcm") if label in value.dims]
    value = value.transpose(*leading_labels, ..., "sector", "region", "year")
    impacts = xr.Dataset({"value": value.drop_attrs().assign_attrs(units="% of GDP")})
    return drivers.assign_attrs(source=SOURCE), impacts.assign_attrs(source=SOURCE)


def compute_sector_losses(conditions: Conditions) -> xr.Dataset:
    """Return each sector's uncalibrated loss in % of GDP, [..., region, year], from 2006 on."""
    losses = xr.Dataset(
        {name: 100 * compute_loss(conditions) for name, compute_loss in SECTORS.items()}
    )
    return losses.sel(year=slice(FIRST_YEAR, None))
