"""Gridded climate and country tables as regional drivers (Takakura et al. 2021, Eqs. 8-15)."""

from physics.aggregate.climate import aggregate_grids
from physics.aggregate.countries import aggregate_countries
from physics.aggregate.output import check_output, write_drivers

__all__ = [
    "aggregate_countries",
    "aggregate_grids",
    "check_output",
    "write_drivers",
]
