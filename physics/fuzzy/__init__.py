"""The fuzzy climate model of Bastien-Olvera and Gay-Garcia (2015): emissions to CO2 to warming."""

from physics.fuzzy.inputs import read_history
from physics.fuzzy.model import HORIZON_YEARS, FuzzyClimateModel, FuzzyState, ValidityRangeError
from physics.fuzzy.serialization import load, save
from physics.fuzzy.system import FuzzySystem

__all__ = [
    "HORIZON_YEARS",
    "FuzzyClimateModel",
    "FuzzyState",
    "FuzzySystem",
    "ValidityRangeError",
    "load",
    "read_history",
    "save",
]
