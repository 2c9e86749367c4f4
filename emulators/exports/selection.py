"""Reducing an emulator to the models and inputs that some of its targets need."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from emulators.data.ensemble import Target
from emulators.data.errors import EmulithError, make_unknown_name_error
from emulators.model.emulator_model import EmulatorModel
from emulators.model.inputs import Inputs, Variable
from emulators.model.outputs import Outputs, Sector
from emulators.model.range_checks import RangeChecks
from emulators.model.ranges import TrainingRange
from emulators.model.stack import ModelStack

# One name, several names, or None for all.
Names = str | Iterable[str] | None
UNSELECTED_TARGET = Target("", "")


@dataclass(frozen=True, eq=False)
class TargetSelection:
    """Some targets of an emulator, with only the models and inputs that they need.

    Attributes:
        emulator: The reduced emulator. A model with several outputs is not split, and its other
            targets are named `UNSELECTED_TARGET`. The parts of a selected total are retained.
        selected_indices: The indices of the selected targets in `emulator.targets`.
        input_names: The names of the full emulator's inputs.
    """

    emulator: EmulatorModel
    selected_indices: np.ndarray
    input_names: tuple[str, ...]

    @cached_property
    def targets(self) -> list[Target]:
        """The selected targets, in the order of the exported values."""
        return [self.emulator.outputs.targets[index] for index in self.selected_indices]

    @property
    def sectors(self) -> dict[str, Sector]:
        """The sectors of the selected targets."""
        return {sector: self.emulator.outputs.sectors[sector] for sector, _ in self.targets}

    @property
    def numeric_coordinates(self) -> dict[str, np.ndarray]:
        """The `lat`, `lon` and `month` of each selected target, for the dimensions that exist."""
        return {
            dimension: values[self.selected_indices]
            for dimension, values in self.emulator.outputs.target_coordinates.items()
            if dimension != "region"
        }

    @property
    def column_variables(self) -> list[Variable]:
        """The variable of each input column."""
        return [variable for variable in self.emulator.inputs.variables for _ in variable.columns]

    @property
    def latest_start_year(self) -> int:
        """The last year in which a run may start without earlier history."""
        return self.emulator.latest_start_year or self.emulator.first_year

    @property
    def trained_years(self) -> tuple[float, float]:
        """The span of years in which all selected targets were trained."""
        first_years, last_years = self.emulator.range_checks.year_bounds[:, self.selected_indices]
        return float(first_years.max()), float(last_years.min())

    @property
    def check_labels(self) -> list[str]:
        """The name of the quantity that each range check bounds."""
        labels = []
        for column, memory, lookback_years in self.emulator.range_checks.checks:
            label = str(self.emulator.inputs.columns[column])
            label = memory.format_name(label, self.emulator.time_step) if memory else label
            labels.append(f"the history of {label}" if lookback_years else label)
        return labels


def select_targets(emulator: EmulatorModel, sectors: Names, regions: Names) -> TargetSelection:
    """Reduce `emulator` to the targets in `sectors` and `regions`.

    Args:
        emulator: The full emulator.
        sectors: The sector or sectors to select, or None for all.
        regions: The region or regions to select, or None for all. With target dimensions, "USA"
            selects all of that region's targets, and "USA month=7" selects one.

    Returns:
        The selection, whose targets are in the emulator's order.

    Raises:
        EmulithError: If a name is unknown, or no target matches.
    """
    outputs = emulator.outputs
    sector_names, region_names = zip(*outputs.targets, strict=True)
    base_regions = list(map(str, outputs.target_coordinates.get("region", region_names)))
    selected_mask = _match_names("sector", sectors, sector_names)
    selected_mask &= _match_names("region", regions, base_regions, region_names)
    if not selected_mask.any():
        raise EmulithError("The emulator has no target in those `sectors` and `regions`.")

    totals = outputs.totals
    required_mask = totals.include_parts(selected_mask) if totals else selected_mask
    stacks = []
    for stack in emulator.stacks:
        model_mask = (required_mask[stack.targets] & (stack.weight[:, 0] != 0)).any(axis=1)
        if model_mask.any():
            stacks.append(stack.select_models(model_mask))
    inputs, column_indices = _select_inputs(emulator.inputs, stacks)
    target_indices = np.unique(
        np.concatenate([np.flatnonzero(selected_mask), *(s.targets.ravel() for s in stacks)])
    )
    training_range = emulator.training_range.select_columns(inputs, column_indices)
    reduced_emulator = replace(
        emulator,
        inputs=inputs,
        stacks=tuple(_reindex_stack(stack, column_indices, target_indices) for stack in stacks),
        outputs=_select_outputs(outputs, target_indices, required_mask),
        training_range=training_range,
        # Estimated bounds depend on all models, so the checks come from the full emulator.
        inherited_checks=_select_checks(
            emulator.range_checks, training_range, column_indices, target_indices, selected_mask
        ),
    )
    input_names = tuple(variable.name for variable in emulator.inputs.variables)
    selected_indices = np.flatnonzero(selected_mask[target_indices])
    return TargetSelection(reduced_emulator, selected_indices, input_names)


def _match_names(kind: str, names: Names, *target_labels: Sequence[str]) -> np.ndarray:
    """Return the mask of targets for which one of `target_labels` is among `names`."""
    if names is None:
        return np.ones(len(target_labels[0]), bool)
    requested_names = dict.fromkeys([names] if isinstance(names, str) else names)
    known_names = dict.fromkeys(label for labels in target_labels for label in labels)
    if unknown_names := [name for name in requested_names if name not in known_names]:
        raise make_unknown_name_error(kind, unknown_names[0], known_names)
    return np.any([[label in requested_names for label in labels] for labels in target_labels], 0)


def _select_inputs(inputs: Inputs, stacks: Sequence[ModelStack]) -> tuple[Inputs, np.ndarray]:
    """Return the inputs that `stacks` read, and the indices of their columns in `inputs`.

    A categorical input retains all its categories, so that each remains a valid value.
    """
    used_indices = np.unique(np.concatenate([stack.input_map.columns.ravel() for stack in stacks]))
    used_columns = {inputs.columns[index] for index in used_indices}
    selected_inputs = Inputs(
        tuple(
            replace(v, regions=tuple(r for r in v.regions if (v.name, r) in used_columns))
            for v in inputs.variables
            if used_columns.intersection(v.columns)
        )
    )
    selected_columns = set(selected_inputs.columns)
    return selected_inputs, np.flatnonzero([c in selected_columns for c in inputs.columns])


def _reindex_stack(
    stack: ModelStack, column_indices: np.ndarray, target_indices: np.ndarray
) -> ModelStack:
    columns = column_indices.searchsorted(stack.input_map.columns)
    return replace(
        stack,
        input_map=replace(stack.input_map, columns=columns),
        targets=target_indices.searchsorted(stack.targets),
    )


def _select_outputs(
    outputs: Outputs, target_indices: np.ndarray, selected_mask: np.ndarray
) -> Outputs:
    coordinates = outputs.target_coordinates
    return Outputs(
        tuple(
            outputs.targets[i] if selected_mask[i] else UNSELECTED_TARGET for i in target_indices
        ),
        {**outputs.sectors, UNSELECTED_TARGET.sector: Sector()},
        target_coordinates={name: values[target_indices] for name, values in coordinates.items()},
    )


def _select_checks(
    checks: RangeChecks,
    training_range: TrainingRange,
    column_indices: np.ndarray,
    target_indices: np.ndarray,
    selected_mask: np.ndarray,
) -> RangeChecks:
    """Restrict `checks` to those of the selected targets, and reindex them.

    Every column retains its check, with infinite bounds if no target in `selected_mask` uses it.
    """
    used_mask = checks.target_mask[:, selected_mask].any(axis=1)
    check_indices = np.union1d(column_indices, np.flatnonzero(used_mask))
    return replace(
        checks,
        training_range=training_range,
        checks=tuple(
            check._replace(column=int(column_indices.searchsorted(check.column)))
            for check in (checks.checks[index] for index in check_indices)
        ),
        bounds=np.where(used_mask, checks.bounds, [[-np.inf], [np.inf]])[:, check_indices],
        target_mask=checks.target_mask[np.ix_(check_indices, target_indices)],
        year_bounds=checks.year_bounds[:, target_indices],
    )
