"""The input columns and memory features of each stacked model."""

from dataclasses import dataclass, replace

import numpy as np

from emulators.model.memory import Memory
from emulators.ops.interface import Array, Arrays, Operations
from emulators.ops.numpy_backend import NUMPY

States = tuple[Arrays, ...]
# Pairs of an index into the inputs of an `InputMap`, and the value at which that input is held.
FixedInputs = tuple[tuple[int, float], ...]


@dataclass(frozen=True, eq=False)
class InputMap:
    """`columns` [model, input] selects the inputs, in a single row if all models share them.

    Each `memory` appends features derived from the first `memory_input_count` inputs. The others
    are the static and categorical inputs, and then the year.
    """

    columns: np.ndarray
    memory: tuple[Memory, ...] = ()
    memory_input_count: int = 0

    @property
    def input_count(self) -> int:
        return self.columns.shape[1] + len(self.memory) * self.memory_input_count

    @property
    def source_indices(self) -> np.ndarray:
        """For each input and memory feature, the index of the input that it is derived from."""
        memory_sources = np.tile(np.arange(self.memory_input_count), len(self.memory))
        return np.concatenate([np.arange(self.columns.shape[1]), memory_sources])

    def renumber_columns(self) -> InputMap:
        """Return the same map for features that consist of its columns alone, in its order."""
        return replace(self, columns=np.arange(self.columns.shape[1])[None])

    def create_states(self, scenario_count: int) -> States:
        """Return the initial state of each memory, as arrays [model, scenario, width]."""
        shape = len(self.columns), scenario_count
        return tuple(
            tuple(
                np.zeros((*shape, width))
                for width in memory.get_state_widths(self.memory_input_count)
            )
            for memory in self.memory
        )

    def step(
        self, ops: Operations, states: States, features: Array, fixed_inputs: FixedInputs = ()
    ) -> tuple[States, Array]:
        """Map transformed inputs [1, row, column] to the models' inputs [model, row, input]."""
        inputs = ops.gather(features, self.columns)
        if fixed_inputs:
            fixed_mask, values = expand_fixed_inputs(fixed_inputs, self.columns.shape[1])
            inputs = inputs * (1.0 - fixed_mask) + values
        if not self.memory:
            return states, inputs
        results = [
            memory.step(ops, state, inputs[..., : self.memory_input_count])
            for memory, state in zip(self.memory, states, strict=True)
        ]
        derived = [values for _, values in results]
        return tuple(state for state, _ in results), ops.concatenate([inputs, *derived])

    def compute_inputs(self, features: np.ndarray) -> np.ndarray:
        """Map complete runs [year, scenario, column] to one model's [year, scenario, input]."""
        year_count, scenario_count, _ = features.shape
        rows = features.reshape(1, year_count * scenario_count, -1)
        _, inputs = self.step(NUMPY, self.create_states(scenario_count), rows)
        return inputs.reshape(year_count, scenario_count, -1)


def expand_fixed_inputs(fixed_inputs: FixedInputs, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask [count] of the fixed inputs, and their values, with 0 for the others."""
    fixed_mask, values = np.zeros(count, bool), np.zeros(count)
    for index, value in fixed_inputs:
        fixed_mask[index], values[index] = True, value
    return fixed_mask, values
