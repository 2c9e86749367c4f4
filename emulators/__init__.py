"""Fitted emulators: loading, prediction, stepping, derivatives and exports."""

from typing import TYPE_CHECKING

from emulators.data.lazy_exports import import_export

if TYPE_CHECKING:
    from emulators.cards import info
    from emulators.data.errors import EmulithError
    from emulators.emulator import Emulator
    from emulators.inference.region_map import RegionMap
    from emulators.inference.stepping import State
    from emulators.loading import load
    from emulators.model.ranges import RangeWarning
    from emulators.prediction_files import write_predictions

__all__ = [
    "Emulator",
    "EmulithError",
    "RangeWarning",
    "RegionMap",
    "State",
    "info",
    "load",
    "write_predictions",
]

_EXPORT_MODULES = {
    "Emulator": ".emulator",
    "EmulithError": ".data.errors",
    "RangeWarning": ".model.ranges",
    "RegionMap": ".inference.region_map",
    "State": ".inference.stepping",
    "info": ".cards",
    "load": ".loading",
    "write_predictions": ".prediction_files",
}


def __getattr__(name: str) -> object:
    return import_export(__name__, name, _EXPORT_MODULES)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
