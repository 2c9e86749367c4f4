"""A stack of fitted models of one form. An emulator is the weighted sum of its stacks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice

import numpy as np

from emulators.forms.form import Form
from emulators.model.input_map import FixedInputs, InputMap, States
from emulators.model.target_transforms import TargetTransform, invert_transform
from emulators.ops import autodiff
from emulators.ops.interface import Array, Arrays, Operations
from emulators.ops.kernels import should_use_kernels
from emulators.ops.numpy_backend import NUMPY
from emulators.ops.tracing import TRACER, TracedArray

# Runs are evaluated in blocks of about this many values per layer, which bounds the memory.
BLOCK_SIZE = 2**20
# A kernel reads a model's parameters again for every few rows, so they must fit in the cache.
MAX_KERNEL_PARAMETERS = 2**18
# The time of a forward and a reverse pass, as a multiple of the first.
REVERSE_PASS_COST = 3
# An input whose mean is this many times its scale would lose three of float32's seven digits.
MAX_FLOAT32_CENTER = 1e3


@dataclass(frozen=True, eq=False)
class ModelStack:
    """Models of one form, which maps `(inputs - center) / scale` to `(value - mean) / std`.

    `center` and `scale` are [model, 1, input], with as many models as `input_map.columns`.
    `mean`, `std` and `weight` are [model, 1, output]. `targets` [model, output] is the index of
    the target that each output adds to, without duplicates.

    With a `transform`, the value passes through its inverse before `weight`, which then carries the
    unit. With `zero_at`, the models also run on a reference path, on which those inputs are fixed.
    The difference from that run replaces the value, so `mean` cancels.
    """

    form: Form
    parameters: Mapping[str, np.ndarray]
    input_map: InputMap
    center: np.ndarray
    scale: np.ndarray
    targets: np.ndarray
    mean: np.ndarray
    std: np.ndarray
    weight: np.ndarray
    transform: TargetTransform | None = None
    zero_at: FixedInputs = ()

    @cached_property
    def lookback_steps(self) -> float:
        """How many earlier time steps an output depends on."""
        return self.form.lookback_steps + max(
            (memory.lookback_steps for memory in self.input_map.memory), default=0
        )

    @property
    def has_state(self) -> bool:
        """Whether the form or a memory has a state."""
        return any(self._state_array_counts)

    def create_states(self, scenario_count: int) -> States:
        """Return the initial state of each memory, and then of the form, for each path."""
        widths = self.form.get_state_widths(self.parameters)
        form_state = tuple(np.zeros((len(self.targets), scenario_count, width)) for width in widths)
        states = (*self.input_map.create_states(scenario_count), form_state)
        return states + states if self.zero_at else states

    def step(self, ops: Operations, states: States, features: Array) -> tuple[States, Array]:
        """Map transformed inputs [1, row, column] to weighted values [model, row, output]."""
        state_count = len(self.input_map.memory) + 1
        next_states, outputs = self._step_path(ops, states[:state_count], features, ())
        if self.zero_at:
            reference_states, reference = self._step_path(
                ops, states[state_count:], features, self.zero_at
            )
            next_states, values = next_states + reference_states, self.std * (outputs - reference)
        else:
            values = self.mean + self.std * outputs
        return next_states, self.weight * invert_transform(ops, self.transform, values)

    def _step_path(
        self, ops: Operations, states: States, features: Array, fixed_inputs: FixedInputs
    ) -> tuple[States, Array]:
        memory_states, inputs = self.input_map.step(ops, states[:-1], features, fixed_inputs)
        scaled = (inputs - self.center) / self.scale
        form_state, outputs = self.form.step(ops, self.parameters, states[-1], scaled)
        return (*memory_states, form_state), outputs

    def accumulate_predictions(
        self, features: np.ndarray, total: np.ndarray, states: States | None = None
    ) -> None:
        """Add the values of complete runs to `total`.

        Args:
            features: The transformed inputs [step, scenario, column].
            total: [target, scenario, step]. If it is float32, kernels may compute in float32.
            states: The state before the first step. The default is the initial state.
        """
        step_count, scenario_count, _ = features.shape
        states = states or self.create_states(1)
        if self._should_use_kernels(step_count * scenario_count):
            from emulators.ops.kernels.runs import accumulate_runs

            dtype = total.dtype if self._is_accurate_in_float32 else np.float64
            accumulate_runs(self._step_flat, _flatten(states), features, self.targets, total, dtype)
            return
        # Large blocks amortise a loop over steps. Without one, a block should fit in the cache.
        block_size = BLOCK_SIZE if self.lookback_steps else BLOCK_SIZE // 8
        for models, scenarios, block, rows in self._split_runs(features, block_size):
            values = block.step(NUMPY, select_states(states, models, scenarios), rows)[1]
            block._add_values(values, total[:, scenarios])

    def accumulate_slopes(self, features: np.ndarray, column: int, total: np.ndarray) -> None:
        """Add each value's derivative with respect to `column` to `total`, if not `has_state`.

        The axes are those of `accumulate_predictions`.
        """
        direction, states = np.arange(features.shape[-1]) == column, self.create_states(1)
        for _, scenarios, block, rows in self._split_runs(features, BLOCK_SIZE // 8):
            leaf = TracedArray(rows)
            values = block.step(TRACER, states, leaf)[1]
            slopes = autodiff.propagate_tangent(values, leaf, direction.astype(float))
            block._add_values(slopes, total[:, scenarios])

    def _add_values(self, values: np.ndarray, total: np.ndarray) -> None:
        """Add `values` [model, row, output] to `total` [target, scenario, step]."""
        _, scenario_count, step_count = total.shape
        by_step = values.reshape(len(values), step_count, scenario_count, -1)
        total[self.targets] += by_step.transpose(0, 3, 2, 1)

    def differentiate_runs(
        self, features: np.ndarray, states: States, seeds: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        """Differentiate models that have one output each. See `autodiff.differentiate_runs`."""
        sum_count, model_count, scenario_count, step_count = seeds.shape
        if self._should_use_kernels(REVERSE_PASS_COST * sum_count * step_count * scenario_count):
            from emulators.ops.kernels.runs import differentiate_runs

            return differentiate_runs(self._step_flat, _flatten(states), features, seeds, columns)
        result = np.empty((sum_count, model_count, len(columns), scenario_count, step_count))
        block_size = 2 * BLOCK_SIZE if self.lookback_steps else BLOCK_SIZE // 8
        for models, scenarios, block, _ in self._split_runs(features, block_size):
            result[:, models, :, scenarios] = autodiff.differentiate_runs(
                block._step_flat,
                _flatten(select_states(states, models, scenarios)),
                features[:, scenarios],
                seeds[:, models, scenarios],
                columns,
            )
        return result

    def _step_flat(self, ops: Operations, state: Arrays, features: Array) -> tuple[Arrays, Array]:
        """`step`, with all arrays of the states in one tuple."""
        arrays = iter(state)
        states = tuple(tuple(islice(arrays, count)) for count in self._state_array_counts)
        next_states, values = self.step(ops, states, features)
        return _flatten(next_states), values

    @cached_property
    def _state_array_counts(self) -> tuple[int, ...]:
        return tuple(map(len, self.create_states(0)))

    @cached_property
    def _max_width(self) -> int:
        return max(max(array.shape[1:]) for array in self.parameters.values())

    @cached_property
    def _is_accurate_in_float32(self) -> bool:
        """Whether the form and the inputs' standardisation avoid overflow and cancellation."""
        if not self.form.supports_float32:
            return False
        is_moderate = (self.scale > 1e-30) & (self.scale < 1e30)
        return bool((is_moderate & (np.abs(self.center) < MAX_FLOAT32_CENTER * self.scale)).all())

    def _should_use_kernels(self, row_count: int) -> bool:
        parameter_count = sum(array[0].size for array in self.parameters.values())
        # NumPy's time follows the values that it reads and writes, not the products.
        value_count = sum(sum(array.shape[1:]) for array in self.parameters.values())
        work = len(self.targets) * row_count * value_count
        is_suitable = parameter_count <= MAX_KERNEL_PARAMETERS and should_use_kernels(work)
        return is_suitable and self._is_traceable

    @cached_property
    def _is_traceable(self) -> bool:
        """A user's form that applies NumPy functions to its inputs can predict on NumPy alone."""
        model = self.select_models(slice(1))
        features = TracedArray(np.ones((1, 1, model.input_map.columns.max(initial=0) + 1)))
        try:
            with np.errstate(all="ignore"):
                model.step(TRACER, model.create_states(1), features)
        except TypeError, AttributeError:
            return False
        return True

    def _split_runs(
        self, features: np.ndarray, block_size: int
    ) -> Iterator[tuple[slice, slice, ModelStack, np.ndarray]]:
        """Yield models, scenarios, those models' stack and those scenarios' [1, row, column]."""
        step_count, scenario_count, column_count = features.shape
        series_count = max(1, block_size // (step_count * self._max_width))
        batch_size = min(scenario_count, series_count, 32)
        model_count = series_count // batch_size
        slices = [slice(i, i + model_count) for i in range(0, len(self.targets), model_count)]
        blocks = [(models, self.select_models(models)) for models in slices]
        for start in range(0, scenario_count, batch_size):
            scenarios = slice(start, min(start + batch_size, scenario_count))
            rows = features[:, scenarios].reshape(1, -1, column_count)
            for models, block in blocks:
                yield models, scenarios, block, rows

    def select_outputs(self, models: np.ndarray, outputs: np.ndarray) -> ModelStack:
        """Return a stack whose model i has one output: `outputs[i]` of the model `models[i]`."""

        def select(array: np.ndarray) -> np.ndarray:
            return array[models, :, outputs][..., None]

        input_rows = models if len(self.center) > 1 else slice(None)
        return ModelStack(
            self.form,
            {
                name: select(array) if name in self.form.by_output else array[models]
                for name, array in self.parameters.items()
            },
            replace(self.input_map, columns=self.input_map.columns[input_rows]),
            self.center[input_rows],
            self.scale[input_rows],
            self.targets[models, outputs][:, None],
            select(self.mean),
            select(self.std),
            select(self.weight),
            self.transform,
            self.zero_at,
        )

    def select_models(self, models: slice | np.ndarray) -> ModelStack:
        """Return the stack of `models`: a slice, indices or a mask."""
        input_rows = models if len(self.center) > 1 else slice(None)
        return ModelStack(
            self.form,
            {name: array[models] for name, array in self.parameters.items()},
            replace(self.input_map, columns=self.input_map.columns[input_rows]),
            self.center[input_rows],
            self.scale[input_rows],
            self.targets[models],
            self.mean[models],
            self.std[models],
            self.weight[models],
            self.transform,
            self.zero_at,
        )

    def drop_targets(self, drop_mask: np.ndarray) -> Iterator[ModelStack]:
        """Yield stacks that compute all outputs but those in `drop_mask` [target]."""
        dropped_outputs = drop_mask[self.targets]
        intact_mask = ~dropped_outputs.any(axis=1)
        if intact_mask.any():
            yield self.select_models(intact_mask)
        for index in np.flatnonzero(~intact_mask & ~dropped_outputs.all(axis=1)):
            model, keep_mask = self.select_models(slice(index, index + 1)), ~dropped_outputs[index]
            parameters = {
                name: array[..., keep_mask] if name in self.form.by_output else array
                for name, array in model.parameters.items()
            }
            output_arrays = {
                n: getattr(model, n)[..., keep_mask] for n in ("targets", "mean", "std", "weight")
            }
            yield replace(model, parameters=parameters, **output_arrays)


def select_states(states: States, models: slice | np.ndarray, scenarios: slice) -> States:
    """Select from a stack's states. An axis of length one stands for all models or scenarios."""

    def select(array: np.ndarray) -> np.ndarray:
        array = array[models] if len(array) > 1 else array
        if array.shape[1] > 1:
            return array[:, scenarios]
        return array.repeat(scenarios.stop - scenarios.start, axis=1)

    return tuple(tuple(map(select, arrays)) for arrays in states)


def _flatten(states: States) -> Arrays:
    return tuple(chain.from_iterable(states))


def merge_stacks(stacks: Iterable[ModelStack]) -> tuple[ModelStack, ...]:
    """Return the same sum in as few stacks as possible, which minimises the calls in a step."""
    groups_by_structure: dict[object, list[tuple[list[ModelStack], set[int]]]] = {}
    for stack in stacks:
        shapes = tuple(sorted((name, array.shape[1:]) for name, array in stack.parameters.items()))
        structure = (
            stack.form,
            stack.input_map.memory,
            stack.input_map.memory_input_count,
            shapes,
            stack.transform,
            stack.zero_at,
        )
        groups = groups_by_structure.setdefault(structure, [])
        targets = set(stack.targets.ravel().tolist())
        for group, group_targets in groups:
            if group_targets.isdisjoint(targets):
                group.append(stack)
                group_targets.update(targets)
                break
        else:
            groups.append(([stack], targets))
    return tuple(
        _concatenate_stacks(group) for groups in groups_by_structure.values() for group, _ in groups
    )


def _concatenate_stacks(stacks: Sequence[ModelStack]) -> ModelStack:
    def concatenate_models(arrays: Iterable[np.ndarray]) -> np.ndarray:
        return np.concatenate(
            [
                np.broadcast_to(array, (len(stack.targets), *array.shape[1:]))
                for stack, array in zip(stacks, arrays, strict=True)
            ]
        )

    inputs = [
        concatenate_models(stack.input_map.columns for stack in stacks),
        concatenate_models(stack.center for stack in stacks),
        concatenate_models(stack.scale for stack in stacks),
    ]
    if all((array == array[:1]).all() for array in inputs):
        inputs = [array[:1] for array in inputs]
    template = stacks[0]
    return ModelStack(
        template.form,
        {
            name: concatenate_models(stack.parameters[name] for stack in stacks)
            for name in template.parameters
        },
        replace(template.input_map, columns=inputs[0]),
        inputs[1],
        inputs[2],
        concatenate_models(stack.targets for stack in stacks),
        concatenate_models(stack.mean for stack in stacks),
        concatenate_models(stack.std for stack in stacks),
        concatenate_models(stack.weight for stack in stacks),
        template.transform,
        template.zero_at,
    )
