"""Effective climate sensitivity and transient response from the energy budget (Lewis 2015)."""

from physics.sensitivity.budget import QUANTITIES, Budget, Quantity
from physics.sensitivity.coverage import measure_coverage
from physics.sensitivity.distributions import ShiftedLogNormal
from physics.sensitivity.estimates import Estimate, estimate
from physics.sensitivity.presets import AR6_ASSESSED, PATTERN_EFFECTS, PRESETS, preset
from physics.sensitivity.priors import Priors

__all__ = [
    "AR6_ASSESSED",
    "PATTERN_EFFECTS",
    "PRESETS",
    "QUANTITIES",
    "Budget",
    "Estimate",
    "Priors",
    "Quantity",
    "ShiftedLogNormal",
    "estimate",
    "measure_coverage",
    "preset",
]
