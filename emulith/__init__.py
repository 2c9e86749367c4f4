"""The command line, and the top-level Python names, which are imported on first use."""

from typing import TYPE_CHECKING

from emulators.data.lazy_exports import import_export

if TYPE_CHECKING:
    from emulators import load
    from emulators.tables import read_ensemble
    from training import cross_validate, fit, sweep
    from training.workflows.analysis import constrain, design, sobol

__all__ = [
    "constrain",
    "cross_validate",
    "design",
    "fit",
    "load",
    "read_ensemble",
    "sobol",
    "sweep",
]

_EXPORT_MODULES = {
    "constrain": "training.workflows.analysis",
    "cross_validate": "training",
    "design": "training.workflows.analysis",
    "fit": "training",
    "load": "emulators",
    "read_ensemble": "emulators.tables",
    "sobol": "training.workflows.analysis",
    "sweep": "training",
}


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version("emulith")
    return import_export(__name__, name, _EXPORT_MODULES)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, "__version__"})
