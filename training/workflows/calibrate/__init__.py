"""`emulith calibrate` as a Python function, with its settings and plots."""

from training.workflows.calibrate.result import Calibration
from training.workflows.calibrate.workflow import calibrate

__all__ = ["Calibration", "calibrate"]
