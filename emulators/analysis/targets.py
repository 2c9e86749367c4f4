"""Selecting and naming the targets of an analysis."""

import numpy as np

from emulators.data.ensemble import UNNAMED, Target
from emulators.data.errors import EmulithError, format_list
from emulators.exports.selection import Names, select_targets
from emulators.model.emulator_model import EmulatorModel
from emulators.model.outputs import Outputs


def select_target_indices(model: EmulatorModel, sectors: Names, regions: Names) -> np.ndarray:
    """Return the indices of the targets in `sectors` and `regions`, where None selects all."""
    if sectors is None and regions is None:
        return np.arange(len(model.outputs.targets))
    selected_targets = set(select_targets(model, sectors, regions).targets)
    return np.flatnonzero([target in selected_targets for target in model.outputs.targets])


def select_outputs(outputs: Outputs, indices: np.ndarray) -> Outputs:
    """Return the names, units and coordinates of the targets at `indices`."""
    coordinates = {name: values[indices] for name, values in outputs.target_coordinates.items()}
    targets = tuple(outputs.targets[index] for index in indices)
    return Outputs(targets, outputs.sectors, target_coordinates=coordinates)


def find_target_index(outputs: Outputs, sector: str | None, region: str | None) -> int:
    """Return the index of the first target that matches. None matches any name."""
    for index, target in enumerate(outputs.targets):
        if sector in (None, target.sector) and region in (None, target.region):
            return index
    raise EmulithError(
        f"No target has sector={sector!r} and region={region!r}. "
        f"The result has {format_list(map(format_target, outputs.targets))}."
    )


def format_target(target: Target) -> str:
    """Return the sector and region, without a placeholder for a missing one."""
    return ", ".join(name for name in target if name != UNNAMED) or "value"


def format_axis_label(outputs: Outputs, index: int) -> str:
    """Return the name of the target at `index`, with its unit if it has one."""
    target = outputs.targets[index]
    unit = outputs.sectors[target.sector].unit
    return f"{format_target(target)} ({unit})" if unit else format_target(target)
