"""The functions behind `emulith sobol`, `emulith constrain` and `emulith design`."""

from training.workflows.analysis.workflows import constrain, design, sobol

__all__ = ["constrain", "design", "sobol"]
