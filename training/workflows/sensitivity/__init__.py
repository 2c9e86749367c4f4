"""`emulith sensitivity` as a Python function, with its settings and plots."""

from training.workflows.sensitivity.result import SensitivityResult
from training.workflows.sensitivity.workflow import sensitivity

__all__ = ["SensitivityResult", "sensitivity"]
