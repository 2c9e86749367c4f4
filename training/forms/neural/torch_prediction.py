"""Predicting with fitted networks on a PyTorch device, in double precision."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import torch

from emulators.model.stack import ModelStack
from emulators.ops.interface import Array
from training.forms.devices import lock_device
from training.forms.neural.torch_forward import count_block_rows
from training.forms.neural.torch_graphs import GraphRunner
from training.forms.neural.torch_operations import TORCH

ARRAY_FIELDS = "center", "scale", "mean", "std", "weight"


@dataclass(frozen=True, eq=False)
class DeviceStack:
    """A `FittedModel` that runs `ModelStack.step` on a device.

    Attributes:
        stack: The models.
        device: The PyTorch device.
    """

    stack: ModelStack
    device: str

    def accumulate_predictions(self, features: np.ndarray, total: np.ndarray) -> None:
        """Add the values for `features` [step, scenario, column] to [target, scenario, step]."""
        step_count, scenario_count, _ = features.shape
        with lock_device(self.device):
            stack = replace(
                self.stack,
                parameters={name: self._upload(a) for name, a in self.stack.parameters.items()},
                **{name: self._upload(getattr(self.stack, name)) for name in ARRAY_FIELDS},
            )
            # A stack with a state takes one step at a time, and another takes all steps at once.
            run = self._run_steps if stack.lookback_steps else self._run_rows
            scenario_rows = len(stack.targets) * step_count
            block_size = max(
                1, count_block_rows(self.stack.parameters, self.device) // scenario_rows
            )
            for start in range(0, scenario_count, block_size):
                block = slice(start, start + block_size)
                values = run(stack, self._upload(features[:, block]))
                total[stack.targets, block] += values.permute(0, 3, 2, 1).contiguous().cpu().numpy()

    def _run_rows(self, stack: ModelStack, features: torch.Tensor) -> torch.Tensor:
        """Return the values [model, step, scenario, output] of a stack without a state."""
        values = stack.step(TORCH, stack.create_states(0), features.flatten(0, 1)[None])[1]
        return values.unflatten(1, features.shape[:2])

    def _run_steps(self, stack: ModelStack, features: torch.Tensor) -> torch.Tensor:
        """Return the values [model, step, scenario, output], replaying one time step's graph."""
        step_count, scenario_count, _ = features.shape
        states = tuple(
            tuple(features.new_zeros(array.shape) for array in arrays)
            for arrays in stack.create_states(scenario_count)
        )
        model_count, output_count = stack.targets.shape
        values = features.new_empty(model_count, step_count, scenario_count, output_count)
        step_index = torch.zeros(1, dtype=torch.int64, device=self.device)

        def take_step() -> None:
            next_states, step_values = stack.step(TORCH, states, features[step_index])
            values.index_copy_(1, step_index, step_values[:, None])
            step_index.add_(1)
            # A next state can be one of `states` at another index, so all are read before a write.
            copies = [tensor.clone() for tensor in chain(*next_states)]
            for tensor, copy in zip(chain(*states), copies, strict=True):
                tensor.copy_(copy)

        runner = GraphRunner(self.device)
        for _ in range(step_count):
            runner.run(take_step)
        return values

    def _upload(self, array: np.ndarray) -> Array:
        return torch.tensor(array, dtype=torch.float64, device=self.device)
