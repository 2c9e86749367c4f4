"""Analyses of an emulator: Sobol indices, constraints by observations, and designs of runs.

They need the extra `analysis`. See docs/analysis.md.
"""

from emulators.analysis.constraint import constrain_inputs
from emulators.analysis.constraint_result import ConstraintResult
from emulators.analysis.design import design_first_runs, design_next_runs
from emulators.analysis.design_result import DesignResult
from emulators.analysis.sobol import compute_sobol_indices
from emulators.analysis.sobol_result import SobolResult

__all__ = [
    "ConstraintResult",
    "DesignResult",
    "SobolResult",
    "compute_sobol_indices",
    "constrain_inputs",
    "design_first_runs",
    "design_next_runs",
]
