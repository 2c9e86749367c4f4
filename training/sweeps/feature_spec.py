"""An emulator's inputs and outputs on one ensemble, and the features that it is fitted on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from emulators.data.ensemble import Ensemble
from emulators.data.errors import EmulithError
from emulators.model.baseline import compute_offset
from emulators.model.input_map import InputMap
from emulators.model.inputs import YEAR, Inputs
from emulators.model.outputs import Outputs, Sector
from emulators.model.ranges import TrainingRange
from emulators.model.stack import ModelStack
from emulators.ops.numpy_backend import NUMPY
from training.config.emulators import EmulatorConfig
from training.config.sweep import SweepConfig
from training.forms.constraints import NO_CONSTRAINTS, Constraints
from training.forms.training_set import SINGLE_PRECISION_RTOL
from training.sweeps.base_periods import BaselineMeans, resolve_baseline, warn_absolute_temperatures
from training.sweeps.declarations import build_outputs
from training.sweeps.driver_grid import DriverGrid, build_driver_grid
from training.sweeps.input_selection import InputSelection, select_inputs
from training.sweeps.row_patterns import RowPatterns, find_row_patterns
from training.sweeps.training_range import measure_training_range


@dataclass(frozen=True, eq=False)
class FeatureSpec:
    """The inputs and outputs of one emulator on one ensemble.

    Attributes:
        ensemble: The training data.
        inputs: The variables of the feature columns, with their transforms.
        outputs: The targets, with their units and bounds.
        input_maps: The input map of each target. Targets with equal inputs refer to one object.
        baseline: Each run's base-period mean, by variable.
        grid: The years of `features`, and the rows in which each run has drivers.
        run_weights: Each scenario's weight, or None if all are equal.
    """

    ensemble: Ensemble
    inputs: Inputs
    outputs: Outputs
    input_maps: tuple[InputMap, ...]
    baseline: Mapping[str, BaselineMeans]
    grid: DriverGrid
    run_weights: np.ndarray | None = None

    @property
    def time_step(self) -> int:
        """The number of years in a time step."""
        return self.grid.time_step

    @property
    def years(self) -> np.ndarray:
        """The years of `features`."""
        return self.grid.years

    @property
    def year_indices(self) -> np.ndarray:
        """The index of each impact year in `features`."""
        return self.grid.year_indices

    @property
    def driver_mask(self) -> np.ndarray:
        """The rows of `features` that are not padding, [year, scenario]."""
        return self.grid.driver_mask

    @property
    def latest_start_year(self) -> int:
        """The last year in which the memory of a training run starts."""
        start_indices = self.grid.start_indices
        return int(self.years[0 if start_indices is None else start_indices.max()])

    @cached_property
    def row_patterns(self) -> RowPatterns:
        """The rows that each target is fitted on: those with a value, drivers and a weight."""
        usable_mask = self.driver_mask[self.year_indices]
        if self.run_weights is not None:
            usable_mask = usable_mask & (self.run_weights > 0)
        return find_row_patterns(self.ensemble.values, usable_mask)

    @cached_property
    def features(self) -> np.ndarray:
        """The transformed inputs, [year, scenario, column]. No scenario's depend on another's."""
        drivers, inputs = self.ensemble.drivers, self.inputs
        values = inputs.extract_values(drivers)
        base = compute_offset(inputs, self.baseline, (drivers.years, values))
        factors = _get_unit_factors(inputs, self.ensemble)
        return self.grid.align_values(inputs.transform(NUMPY, values, base, factors))

    def release_features(self) -> None:
        """Free the cached `features`, so that a grid does not retain a copy for every point."""
        vars(self).pop("features", None)

    def measure_range(self, stacks: Sequence[ModelStack]) -> TrainingRange:
        """Measure the range of the inputs, and of the features that `stacks` derive from them."""
        return measure_training_range(
            self.grid, self.row_patterns, self.inputs, self.features, self.input_maps, stacks
        )

    def build_constraints(self, target: int) -> Constraints:
        """Resolve the declarations of `target` to its inputs, with the ensemble's input ranges."""
        sector = self.outputs.sectors[self.outputs.targets[target].sector]
        columns = self.input_maps[target].columns[0]
        constraints = _resolve_constraints(sector, self.inputs, columns)
        if not constraints.increasing:
            return constraints
        input_range, history_range = (bounds[:, columns] for bounds in self._input_ranges)
        for bounds in input_range, history_range:
            for index, value in constraints.zero_at:
                bounds[:, index] = min(bounds[0, index], value), max(bounds[1, index], value)
        return replace(constraints, input_range=input_range, history_range=history_range)

    @cached_property
    def _input_ranges(self) -> list[np.ndarray]:
        """The range [2, column] of the features in the impact years, and including earlier years.

        The range of an input with a base period includes 0, which is its value in a base year.
        """
        base_mask = [bool(v.relative_to) for v in self.inputs.variables for _ in v.columns]
        ranges = []
        for start in self.year_indices[0], 0:
            years = slice(start, self.year_indices[-1] + 1)
            rows = self.features[years][self.driver_mask[years]]
            lower, upper = rows.min(axis=0), rows.max(axis=0)
            extended_range = np.minimum(lower, 0), np.maximum(upper, 0)
            ranges.append(np.where(base_mask, extended_range, [lower, upper]))
        return ranges

    def get_resolution(self, input_map: InputMap) -> np.ndarray:
        """Return the expected rounding error of each column of `input_map`, as transformed."""
        return self._resolution[input_map.columns[0]]

    @cached_property
    def _resolution(self) -> np.ndarray:
        # Rounding is relative to the stored values, which re-basing would hide.
        magnitude = np.nanmax(
            np.abs(self.inputs.extract_values(self.ensemble.drivers)), axis=(0, 1)
        )
        magnitude *= np.abs(_get_unit_factors(self.inputs, self.ensemble))
        magnitude[self.inputs.log_columns] = 1
        if YEAR in self.inputs.column_slices:
            magnitude[self.inputs.column_slices[YEAR]] = 0
        return SINGLE_PRECISION_RTOL * magnitude


def _resolve_constraints(sector: Sector, inputs: Inputs, columns: np.ndarray) -> Constraints:
    if not (sector.transform or sector.zero_at or sector.increasing_in):
        return NO_CONSTRAINTS
    names = [inputs.columns[column].variable for column in columns.tolist()]
    point = dict(sector.zero_at)
    return Constraints(
        sector.transform,
        tuple((index, point[name]) for index, name in enumerate(names) if name in point),
        tuple(index for index, name in enumerate(names) if name in sector.increasing_in),
    )


def _get_unit_factors(inputs: Inputs, ensemble: Ensemble) -> np.ndarray:
    source_units = ensemble.drivers.units
    return inputs.get_unit_factors(
        {name: source_units[name] for name in source_units if name in inputs.column_slices}
    )


def build_feature_spec(
    emulator_config: EmulatorConfig,
    ensemble: Ensemble,
    config: SweepConfig,
    run_weights: np.ndarray | None = None,
) -> FeatureSpec:
    """Resolve an emulator's inputs, outputs and input maps on an ensemble.

    Args:
        emulator_config: The emulator's input patterns and memory.
        ensemble: The training data.
        config: The sweep's `variables` and `targets` declarations.
        run_weights: Each scenario's weight, or None if all are equal.

    Returns:
        The resolved specification.

    Raises:
        EmulithError: If a name is unknown, a unit does not convert, the mean over a base period is
            unknown, a value has no logarithm, memory would span too long a gap, or the form
            cannot guarantee a declaration.
    """
    selection = select_inputs(emulator_config, ensemble, config)
    inputs, drivers = selection.inputs, ensemble.drivers
    # Both calls validate: the first the units, and the second the values that need a logarithm.
    _get_unit_factors(inputs, ensemble)
    grid = build_driver_grid(ensemble, ~np.isnan(inputs.extract_values(drivers)))
    baseline = {}
    for variable in inputs.variables:
        means = resolve_baseline(variable, selection.declarations[variable.name].baseline, drivers)
        if means is not None:
            Inputs((variable,)).validate_values(np.atleast_1d(means), "The baseline of ")
            baseline[variable.name] = means
    warn_absolute_temperatures(inputs, drivers)
    input_maps = _build_input_maps(emulator_config, selection, grid)
    outputs = build_outputs(ensemble, config, inputs)
    for name, sector in outputs.sectors.items():
        constraints = _resolve_constraints(sector, inputs, np.arange(len(inputs.columns)))
        reason = emulator_config.trainer.find_unsupported_constraint(constraints)
        if reason and not sector.sum_of:
            raise EmulithError(f"targets.{name}: {reason}.")
    return FeatureSpec(ensemble, inputs, outputs, input_maps, baseline, grid, run_weights)


def _build_input_maps(
    emulator_config: EmulatorConfig, selection: InputSelection, grid: DriverGrid
) -> tuple[InputMap, ...]:
    """Return each target's map. Where the years allow no memory, no input is eligible for it."""
    series_column_count = sum(
        len(variable.columns)
        for variable in selection.inputs.variables
        if not variable.is_static and variable.name != YEAR
    )
    memory = emulator_config.memory.build_memories(grid.time_step) if series_column_count else ()
    if memory or emulator_config.is_recurrent:
        grid.check_memory()
    if not grid.supports_memory:
        series_column_count = 0
    input_maps = [
        InputMap(columns[None], memory, int((columns < series_column_count).sum()))
        for columns in selection.column_sets
    ]
    return tuple(input_maps[index] for index in selection.set_indices)
