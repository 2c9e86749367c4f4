"""A climate as arrays by quarter, and as the variables of a drivers file."""

from dataclasses import dataclass

import xarray as xr

from physics.climate.calendar import DAYS, compute_annual_mean, compute_anomaly

UNITS = {"temperature": "K", "precipitation": "mm/day"}
QUARTERLY_VARIABLES = {
    name: [f"{name}_q{quarter}" for quarter in DAYS.quarter.values] for name in UNITS
}


@dataclass(frozen=True, eq=False)
class Climate:
    """Annual series under any scenario labels.

    `global_temperature` [..., year] and `temperature` [..., climate_region, quarter, year] are in K
    above 1991-2010. `precipitation` has the same axes as `temperature`, in mm/day.
    """

    global_temperature: xr.DataArray
    temperature: xr.DataArray
    precipitation: xr.DataArray

    def to_drivers(self) -> xr.Dataset:
        """Return a Dataset with a variable for the year and for each quarter, with units."""
        drivers = {"global_temperature": self.global_temperature.assign_attrs(units="K")}
        for name, units in UNITS.items():
            quarterly = getattr(self, name).transpose(..., "climate_region", "year")
            drivers[name] = compute_annual_mean(quarterly).assign_attrs(units=units)
            for quarter, variable in enumerate(QUARTERLY_VARIABLES[name], start=1):
                drivers[variable] = quarterly.sel(quarter=quarter, drop=True).assign_attrs(
                    units=units
                )
        return xr.Dataset(drivers)

    @staticmethod
    def from_drivers(drivers: xr.Dataset) -> Climate:
        """Invert `to_drivers`.

        Args:
            drivers: The variables of `to_drivers`. Temperatures may be absolute, or on any
                baseline.

        Returns:
            The climate, with temperatures relative to 1991-2010.
        """
        temperature, precipitation = (
            drivers[variables].to_dataarray("quarter").assign_coords(quarter=DAYS.quarter)
            for variables in QUARTERLY_VARIABLES.values()
        )
        return Climate(
            compute_anomaly(drivers.global_temperature), compute_anomaly(temperature), precipitation
        )
