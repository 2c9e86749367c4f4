"""Exact derivatives of an emulator's values with respect to the caller's inputs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from emulators.data.errors import EmulithError, make_unknown_name_error
from emulators.inference import stepping
from emulators.inference.stepping import State
from emulators.model.emulator_model import EmulatorModel
from emulators.model.inputs import YEAR, Inputs, StepDrivers, Variable
from emulators.ops.autodiff import backpropagate
from emulators.ops.tracing import TRACER, TracedArray

type Names = str | Iterable[str] | None


@dataclass(frozen=True, eq=False)
class _Run:
    """A validated path. A step of the path spans one time step of the emulator, or several.

    Attributes:
        values: The caller's values [step, scenario, selected column].
        features: The transformed and interpolated inputs [time step, scenario, column].
        fractions: For each step, its weight in each time step that it spans. The rest of the
            weight is that of the previous step.
        is_batch: Whether the results have an axis of scenarios.
    """

    values: np.ndarray
    features: np.ndarray
    fractions: Sequence[np.ndarray]
    is_batch: bool

    @property
    def last_time_steps(self) -> np.ndarray:
        """The index of the time step at which each step ends."""
        return np.cumsum([len(fractions) for fractions in self.fractions]) - 1


def compute_step_jacobian(
    model: EmulatorModel,
    state: State,
    drivers: StepDrivers,
    *,
    inputs: Names = None,
    sectors: Names = None,
    regions: Names = None,
) -> dict[str, np.ndarray]:
    """Return the derivatives of one step. See `Emulator.derivatives`."""
    jacobian = compute_run_jacobian(
        model, state, [drivers], [1.0], inputs=inputs, sectors=sectors, regions=regions
    )
    return {name: array[0] for name, array in jacobian.items()}


def compute_run_jacobian(
    model: EmulatorModel,
    state: State,
    path: Iterable[StepDrivers],
    weights: ArrayLike | None,
    *,
    inputs: Names = None,
    sectors: Names = None,
    regions: Names = None,
) -> dict[str, np.ndarray]:
    """Return the derivatives along `path`. See `Emulator.run_derivatives`."""
    variables = _select_variables(model, inputs)
    target_indices = _select_target_indices(model, sectors, regions)
    all_columns = np.arange(len(model.inputs.columns))
    columns = [all_columns[model.inputs.column_slices[variable.name]] for variable in variables]
    selected_columns = np.concatenate(columns)

    run = _read_path(model, state, path, selected_columns)
    step_weights = _build_step_weights(weights, len(run.values), len(target_indices))
    seeds = np.zeros((*step_weights.shape[:2], len(run.features)))
    seeds[..., run.last_time_steps] = step_weights
    jacobian = model.forward_pass.differentiate_runs(
        run.features, state.stack_states, seeds, target_indices, selected_columns
    )
    jacobian = _backpropagate_interpolation(run, jacobian)
    jacobian *= _differentiate_transform(
        Inputs(tuple(variables)), state, selected_columns, run.values
    ).T

    # The axes become [sum, step, scenario, target, column].
    jacobian = jacobian.transpose(0, 4, 3, 1, 2)
    jacobian = jacobian if run.is_batch else jacobian[:, :, 0]
    jacobian = jacobian if weights is None else jacobian[0]
    parts = np.split(jacobian, np.cumsum([len(indices) for indices in columns[:-1]], dtype=int), -1)
    return {
        variable.name: part if variable.regions else part[..., 0]
        for variable, part in zip(variables, parts, strict=True)
    }


def _build_name_mask(kind: str, names: Names, known_names: Sequence[str]) -> np.ndarray:
    """Return the mask of the `known_names` that are in `names`, where None stands for all."""
    if names is None:
        return np.ones(len(known_names), bool)
    requested = [names] if isinstance(names, str) else list(names)
    if unknown_names := [name for name in requested if name not in known_names]:
        raise make_unknown_name_error(kind, unknown_names[0], dict.fromkeys(known_names))
    return np.array([name in requested for name in known_names], bool)


def _select_variables(model: EmulatorModel, names: Names) -> list[Variable]:
    numeric = [variable for variable in model.inputs.variables if not variable.categories]
    mask = _build_name_mask("numeric input", names, [variable.name for variable in numeric])
    if not mask.any():
        raise EmulithError("`inputs` selects no numeric input; expected at least one.")
    return [numeric[index] for index in np.flatnonzero(mask)]


def _select_target_indices(model: EmulatorModel, sectors: Names, regions: Names) -> np.ndarray:
    mask = _build_name_mask("sector", sectors, [target.sector for target in model.targets])
    mask &= _build_name_mask("region", regions, [target.region for target in model.targets])
    if not mask.any():
        raise EmulithError("The emulator has no target in both `sectors` and `regions`.")
    return np.flatnonzero(mask)


def _read_path(
    model: EmulatorModel, state: State, path: Iterable[StepDrivers], columns: np.ndarray
) -> _Run:
    """Validate `path` as `step` does, without running the fitted models."""
    values, features, fractions, is_batch = [], [], [], False
    for drivers in path:
        next_state, step_values, rows, is_step_batch = stepping.advance_inputs(
            model, state, drivers
        )
        values.append(step_values[:, columns])
        features.append(rows.reshape(-1, next_state.scenario_count, rows.shape[-1]))
        if len(features[-1]) == 1:
            fractions.append(np.ones(1))
        else:
            # Interpolating from zero to one gives the weights of any interpolation.
            zero_state, one = replace(state, features=np.zeros((1, 1))), np.ones((1, 1))
            fractions.append(
                stepping.interpolate_features(model, zero_state, drivers[YEAR], one).ravel()
            )
        state, is_batch = next_state, is_batch or is_step_batch
    if not values:
        raise EmulithError("`path` has no steps.")
    shape = state.scenario_count, len(model.inputs.columns)
    return _Run(
        np.stack(
            [np.broadcast_to(array, (state.scenario_count, len(columns))) for array in values]
        ),
        np.concatenate([np.broadcast_to(array, (len(array), *shape)) for array in features]),
        fractions,
        is_batch or state.scenario_count > 1,
    )


def _build_step_weights(
    weights: ArrayLike | None, step_count: int, target_count: int
) -> np.ndarray:
    """Return the weights of each sum to differentiate, [sum, target or 1, step]."""
    if weights is None:
        return np.eye(step_count)[:, None]
    if np.shape(weights) not in ((step_count,), (step_count, target_count)):
        raise EmulithError(
            f"`weights` needs one number for each of the {step_count} steps, or for each of these "
            f"and the {target_count} selected targets, but has the shape {np.shape(weights)}."
        )
    if not np.isfinite(step_weights := np.asarray(weights, float)).all():
        raise EmulithError("`weights` must be finite.")
    return step_weights.reshape(1, step_count, -1).mT


def _backpropagate_interpolation(run: _Run, adjoints: np.ndarray) -> np.ndarray:
    """Map adjoints [..., time step] to [..., step]."""
    if len(run.features) == len(run.values):
        return adjoints
    weights = np.zeros((len(run.features), len(run.values)))
    for step, (fractions, last) in enumerate(zip(run.fractions, run.last_time_steps, strict=True)):
        time_steps = slice(last + 1 - len(fractions), last + 1)
        weights[time_steps, step] = fractions
        if step:
            weights[time_steps, step - 1] = 1 - fractions
    return adjoints @ weights


def _differentiate_transform(
    inputs: Inputs, state: State, columns: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Return the elementwise derivative of the transform of `inputs`, the model's `columns`."""
    leaf = TracedArray(values)
    features = inputs.transform(
        TRACER, leaf, state.offset[..., columns], state.unit_factors[columns]
    )
    return backpropagate({features: np.ones((1, *values.shape))})[leaf][0]
