"""The data that a trainer receives. It contains no test scenario, so no fit can leak one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from emulators.forms.form import Form
from emulators.model.input_map import InputMap
from emulators.model.memory import Memory
from emulators.model.stack import ModelStack
from training.forms.constraints import NO_CONSTRAINTS, Constraints
from training.forms.rounding import compute_signal_projector

# The relative error of a value that was stored, or briefly computed, in single precision.
SINGLE_PRECISION_RTOL = 2 * float(np.finfo(np.float32).eps)
# An input is constant if its standard deviation is within this many rounding errors. That includes
# every input that the range check treats as constant.
MAX_CONSTANT_STD = 4.5


class _Standardized(NamedTuple):
    """`values` [year, scenario, feature], and each feature's original `mean` and `std`."""

    values: np.ndarray
    mean: np.ndarray
    std: np.ndarray


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The training data of targets that have the same inputs, scenarios and years.

    Attributes:
        input_map: The driver columns and memory features that are the inputs.
        series: The unscaled inputs in every driver year, [year, scenario, input].
        observed_indices: The indices of the impact years in `series`.
        values: The simulated values, [impact year, scenario, target].
        labels: The integer codes of the scenarios' labels, [label, scenario].
        group_ids: For each scenario, an id that is equal for correlated runs.
        targets: The index of each target in the emulator.
        sectors: The sector name of each target.
        bounds: The lower and upper bound of each target, [2, target].
        time_step: The number of years between consecutive rows of `series`.
        fold: The index of the fold. The training sets of one fold form one emulator.
        resolution: The rounding error of each of `input_map.columns`, which is never fitted. The
            default is that of single precision.
        row_weights: Each row's relative weight in the fit, [impact year, scenario]. It is 0 for a
            missing row, whose `values` are finite padding, and None if all rows count equally.
        start_indices: The index in `series` of each scenario's first driver year. Earlier rows
            are finite padding, which memory must not read. None if all scenarios start at 0.
        constraints: The declarations of the targets. `fit_constrained` applies them.
        reference_mask: The scenarios that `prepare_set` added for `zero_at`, if any. They are not
            simulations, and have no noise.
        scheme_folds: Each scenario's fold in the validation schemes that this fit serves, [scheme,
            scenario]: the scheme of its fold, or all for the final fit. None outside a sweep.
    """

    input_map: InputMap
    series: np.ndarray
    observed_indices: np.ndarray
    values: np.ndarray
    labels: np.ndarray
    group_ids: np.ndarray
    targets: np.ndarray
    sectors: np.ndarray
    bounds: np.ndarray
    time_step: int
    fold: int
    resolution: np.ndarray | None = None
    row_weights: np.ndarray | None = None
    start_indices: np.ndarray | None = None
    constraints: Constraints = NO_CONSTRAINTS
    reference_mask: np.ndarray | None = None
    scheme_folds: np.ndarray | None = None

    @property
    def row_count(self) -> int:
        """The number of impact years times the number of scenarios, including missing rows."""
        return self.values.shape[0] * self.values.shape[1]

    @cached_property
    def row_mask(self) -> np.ndarray:
        """The rows that exist, [impact year, scenario]."""
        if self.row_weights is None:
            return np.ones(self.values.shape[:2], bool)
        return self.row_weights > 0

    @cached_property
    def observed_row_count(self) -> int:
        """The number of rows that exist."""
        return int(np.count_nonzero(self.row_mask))

    @cached_property
    def normalized_weights(self) -> np.ndarray | None:
        """`row_weights` as a vector [row], scaled to a mean of 1 over the rows that exist."""
        if self.row_weights is None:
            return None
        return self.row_weights.ravel() * (self.observed_row_count / self.row_weights.sum())

    @property
    def inputs(self) -> np.ndarray:
        """The standardised inputs, [impact year, scenario, input].

        A constant input is zero, and so is a missing row.
        """
        return self._inputs.values

    @property
    def outputs(self) -> np.ndarray:
        """The standardised values, [impact year, scenario, target].

        A constant target is zero, and so is a missing row.
        """
        return self._outputs.values

    @property
    def output_std(self) -> np.ndarray:
        """The standard deviation of each target, in its unit."""
        return self._outputs.std

    @property
    def input_noise(self) -> np.ndarray:
        """The rounding error of each input, on the scale of `inputs`."""
        return (self._inputs.std > 0) * self._input_resolution / self._input_scale

    @cached_property
    def projector(self) -> np.ndarray | None:
        """The matrix that removes from `inputs` the directions in which only rounding varies.

        It is None if no input is constant, and none are collinear.
        """
        inputs, _, weights = self.get_observed_rows()
        if weights is not None:
            inputs = inputs * np.sqrt(weights)[:, None]
        return compute_signal_projector(inputs, self.input_noise)

    def get_observed_rows(
        self, scenario_mask: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Get the rows that exist, in year-major order.

        Args:
            scenario_mask: The scenarios to include. The default is all.

        Returns:
            Their `inputs` [row, input], `outputs` [row, target] and `normalized_weights` [row].
        """
        inputs = self.inputs.reshape(self.row_count, -1)
        outputs, weights = self.outputs.reshape(self.row_count, -1), self.normalized_weights
        row_mask = self.row_mask if scenario_mask is None else self.row_mask & scenario_mask
        if row_mask.all():
            return inputs, outputs, weights
        indices = np.flatnonzero(row_mask)
        weights = None if weights is None else weights[indices]
        return inputs.take(indices, axis=0), outputs.take(indices, axis=0), weights

    def scale_inputs(self, series: np.ndarray) -> np.ndarray:
        """Standardise inputs with this training set's statistics.

        Args:
            series: Unscaled inputs, [..., input].

        Returns:
            An array of the same shape, on the scale of `inputs`.
        """
        _, mean, std = self._inputs
        return (series - mean) / np.where(std > 0, std, np.inf)

    def unscale_outputs(self, outputs: np.ndarray) -> np.ndarray:
        """Convert standardised outputs to the targets' units.

        Args:
            outputs: Values on the scale of the property `outputs`, [..., target].

        Returns:
            An array of the same shape, on the scale of `values`.
        """
        return self._outputs.mean + self.output_std * outputs

    def draw_validation_mask(self, fraction: float, seed: int) -> np.ndarray:
        """Draw the scenarios to hold out for early stopping, without splitting a group.

        Args:
            fraction: The approximate fraction of the groups to hold out.
            seed: The seed of the draw.

        Returns:
            A mask over the scenarios. It is all False if only one scenario has rows.
        """
        scenario_mask = self.row_mask.any(axis=0)
        _, group_codes = np.unique(self.group_ids[scenario_mask], return_inverse=True)
        if not group_codes.any():
            group_codes = np.arange(len(group_codes))
        group_count = group_codes.max() + 1
        validation_count = min(max(1, round(fraction * group_count)), group_count - 1)
        shuffled_codes = np.random.default_rng(seed).permutation(group_count)
        validation_mask = np.zeros_like(scenario_mask)
        validation_mask[scenario_mask] = np.isin(group_codes, shuffled_codes[:validation_count])
        return validation_mask

    def select_scenarios(self, selection: np.ndarray) -> TrainingSet:
        """Select a subset of the scenarios.

        Args:
            selection: A mask over the scenarios, or their indices.

        Returns:
            A training set that is standardised with the subset's statistics.
        """
        return replace(
            self,
            series=self.series[:, selection],
            values=self.values[:, selection],
            labels=self.labels[:, selection],
            group_ids=self.group_ids[selection],
            row_weights=None if self.row_weights is None else self.row_weights[:, selection],
            start_indices=None if self.start_indices is None else self.start_indices[selection],
            reference_mask=None if self.reference_mask is None else self.reference_mask[selection],
            scheme_folds=None if self.scheme_folds is None else self.scheme_folds[:, selection],
        )

    def drop_missing_rows(self) -> TrainingSet:
        """Remove the missing rows and the weights, for a trainer that does not support weights.

        Returns:
            A training set without `row_weights`. If the scenarios have different impact years, it
            has one year, and each row that exists is a scenario, in the group of its run.
        """
        if self.row_weights is None:
            return self
        year_mask, scenario_mask = self.row_mask.any(axis=1), self.row_mask.any(axis=0)
        if self.row_mask[year_mask][:, scenario_mask].all():
            return replace(
                self,
                observed_indices=self.observed_indices[year_mask],
                values=self.values[year_mask],
                row_weights=None,
            ).select_scenarios(scenario_mask)
        years, scenarios = np.nonzero(self.row_mask)
        return replace(
            self,
            series=self.series[self.observed_indices[years], scenarios][None],
            observed_indices=np.zeros(1, int),
            values=self.values[years, scenarios][None],
            labels=self.labels[:, scenarios],
            group_ids=self.group_ids[scenarios] if np.ptp(self.group_ids) else scenarios,
            row_weights=None,
            start_indices=None,
            reference_mask=None if self.reference_mask is None else self.reference_mask[scenarios],
            scheme_folds=None,
        )

    def select_targets(self, selection: np.ndarray) -> TrainingSet:
        """Select a subset of the targets.

        Args:
            selection: A mask over this training set's targets, or indices into them.

        Returns:
            A training set with the same inputs.
        """
        return replace(
            self,
            values=self.values[..., selection],
            targets=self.targets[selection],
            sectors=self.sectors[selection],
            bounds=self.bounds[:, selection],
        )

    def add_memory(self, memory: tuple[Memory, ...]) -> TrainingSet:
        """Compute memory features of the inputs.

        Args:
            memory: The features, which replace any in `input_map.memory`.

        Returns:
            A training set with the features as additional inputs.
        """
        column_count = self.input_map.columns.shape[1]
        columns = np.arange(column_count)[None]
        series_map = InputMap(columns, memory, self.input_map.memory_input_count)
        drivers = self.series[..., :column_count]
        series = series_map.compute_inputs(drivers)
        if self.start_indices is not None:
            for start in np.unique(self.start_indices[self.start_indices > 0]):
                scenario_mask = self.start_indices == start
                series[start:, scenario_mask] = series_map.compute_inputs(
                    drivers[start:, scenario_mask]
                )
        return replace(self, input_map=replace(self.input_map, memory=memory), series=series)

    def compute_reference_series(self) -> np.ndarray:
        """Return `series` for paths on which the inputs of `constraints.zero_at` are fixed."""
        drivers = self.series[..., : self.input_map.columns.shape[1]].copy()
        for index, value in self.constraints.zero_at:
            drivers[..., index] = value
        return replace(self, series=drivers).add_memory(self.input_map.memory).series

    def member(
        self, form: Form, parameters: Mapping[str, np.ndarray], weight: float = 1
    ) -> ModelStack:
        """Build the model stack for fitted parameters.

        Args:
            form: The form that maps `inputs` to `outputs`.
            parameters: The form's arrays. The first axis has one model for each target, or one
                model with an output for each target.
            weight: The stack's weight in the emulator's sum.

        Returns:
            A stack that includes this training set's input map and standardisation.
        """
        parameters = self._project_input_weights(form, parameters)
        model_count = len(next(iter(parameters.values())))
        mean = self._outputs.mean.reshape(model_count, 1, -1)
        return ModelStack(
            form,
            {name: np.ascontiguousarray(array, np.float64) for name, array in parameters.items()},
            self.input_map,
            self._inputs.mean[None, None],
            self._input_scale[None, None],
            self.targets.reshape(model_count, -1),
            mean,
            self.output_std.reshape(mean.shape),
            np.full(mean.shape, float(weight)),
        )

    def _project_input_weights(
        self, form: Form, parameters: Mapping[str, np.ndarray]
    ) -> Mapping[str, np.ndarray]:
        """Zero the weights along directions of constant input, which training cannot determine."""
        names = [name for name in form.input_weights if name in parameters]
        # The projection mixes the inputs' weights, which would change their constrained signs.
        if not names or self.constraints.increasing:
            return parameters
        projector = self._history_projector if form.lookback_steps else self.projector
        if projector is None:
            return parameters
        return {
            name: (projector @ array).astype(array.dtype) if name in names else array
            for name, array in parameters.items()
        }

    @cached_property
    def _history_projector(self) -> np.ndarray | None:
        """`projector` for a recurrent form, which also reads the years without impacts."""
        return compute_signal_projector(self.scale_inputs(self._select_history()), self.input_noise)

    def _select_history(self) -> np.ndarray:
        """Return `series` as [row, input], from each scenario's start to its last impact year."""
        years = np.arange(len(self.series))[:, None]
        last_indices = np.where(self.row_mask, self.observed_indices[:, None], -1).max(axis=0)
        first_indices = 0 if self.start_indices is None else self.start_indices
        return self.series[(years >= first_indices) & (years <= last_indices)]

    @cached_property
    def _input_resolution(self) -> np.ndarray:
        """The rounding error of each input, including memory features."""
        if self.resolution is None:
            return SINGLE_PRECISION_RTOL * np.abs(self._select_history()).max(axis=0)
        source_resolution = self.resolution[: self.input_map.memory_input_count]
        gains = [len(self.series) if m.kind == "sum" else 1 for m in self.input_map.memory]
        return np.concatenate([self.resolution, *(gain * source_resolution for gain in gains)])

    @property
    def _input_scale(self) -> np.ndarray:
        return np.where(self._inputs.std > 0, self._inputs.std, 1.0)

    @cached_property
    def _inputs(self) -> _Standardized:
        min_std = MAX_CONSTANT_STD * self._input_resolution
        return _standardize_features(
            self.series[self.observed_indices], self.normalized_weights, min_std
        )

    @cached_property
    def _outputs(self) -> _Standardized:
        return _standardize_features(self.values.copy(), self.normalized_weights)


def _standardize_features(
    values: np.ndarray, weights: np.ndarray | None, min_std: np.ndarray | float = 0
) -> _Standardized:
    """Standardise [year, scenario, feature] in place. A feature with std <= `min_std` is zeroed."""
    values = np.ascontiguousarray(values)
    rows = values.reshape(-1, values.shape[-1])
    # With few features, operations on whole years have much longer inner loops than on rows.
    years, scenario_count = values.reshape(len(values), -1), values.shape[1]
    first_row = rows[0 if weights is None else np.argmax(weights > 0)].copy()
    # Subtracting the first row makes a constant feature, and its mean, exactly zero.
    years -= np.tile(first_row, scenario_count)
    if weights is None:
        shift = np.ones(len(rows)) @ rows / len(rows)
        years -= np.tile(shift, scenario_count)
        std = np.sqrt(np.einsum("rf,rf->f", rows, rows) / len(rows))
    else:
        shift = weights @ rows / weights.sum()
        years -= np.tile(shift, scenario_count)
        rows[weights == 0] = 0
        std = np.sqrt(np.einsum("r,rf,rf->f", weights, rows, rows) / weights.sum())
    std[std <= np.maximum(min_std, 1e-14 * np.abs(first_row))] = 0
    years *= np.tile(np.divide(1, std, out=np.zeros_like(std), where=std > 0), scenario_count)
    return _Standardized(values, first_row + shift, std)
