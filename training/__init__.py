"""Fitting, cross-validation, sweeps, tracking and reports."""

from typing import TYPE_CHECKING

from emulators.data.lazy_exports import import_export

if TYPE_CHECKING:
    from training.estimator import EmulatorRegressor
    from training.fitting import cross_validate, fit
    from training.workflows.sweep.workflow import sweep

__all__ = ["EmulatorRegressor", "cross_validate", "fit", "sweep"]

_EXPORT_MODULES = {
    "EmulatorRegressor": ".estimator",
    "cross_validate": ".fitting",
    "fit": ".fitting",
    "sweep": ".workflows.sweep",
}


def __getattr__(name: str) -> object:
    return import_export(__name__, name, _EXPORT_MODULES)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
