"""Memory features: inputs that are derived from earlier years."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Literal

from emulators.ops.interface import Array, Arrays, Operations


@dataclass(frozen=True)
class Memory:
    """One derived copy of the inputs. `steps` counts the emulator's time steps.

    - `mean`: the mean of all steps so far, weighted by exp(-age / steps).
    - `sum`: the sum of all steps so far.
    - `filter`: a first-order filter that starts from zero and has the time constant `steps`,
      y = d y + (1 - d) x with d = exp(-1 / steps).
    - `lag`: the value `steps` ago, or the first value if the run is shorter.
    """

    kind: Literal["mean", "sum", "filter", "lag"]
    steps: float = 0

    @property
    def lookback_steps(self) -> float:
        return self.steps if self.kind == "lag" else math.inf

    def get_state_widths(self, input_count: int) -> tuple[int, ...]:
        """Return the length of the last axis of each array of the state."""
        if self.kind == "lag":
            return (1,) + (input_count,) * int(self.steps)
        return (1, input_count) if self.kind == "mean" else (input_count,)

    def format_name(self, input_name: str, time_step: int) -> str:
        """Return the feature's name, such as `mean10(gdp)`, with its span in years."""
        span = "" if self.kind == "sum" else f"{self.steps * time_step:g}"
        return f"{self.kind}{span}({input_name})"

    def step(self, ops: Operations, state: Arrays, inputs: Array) -> tuple[Arrays, Array]:
        """Return the next state, and the features of `inputs` [model, row, input]."""
        if self.kind == "mean":
            return ops.scan(partial(_step_mean, math.exp(-1 / self.steps)), state, inputs)
        if self.kind == "filter":
            return ops.scan(partial(_step_filter, math.exp(-1 / self.steps)), state, inputs)
        return ops.scan(_step_sum if self.kind == "sum" else _step_lag, state, inputs)


def _step_mean(decay: float, state: Arrays, inputs: Array) -> tuple[Arrays, Array]:
    weight, total = decay * state[0] + 1.0, decay * state[1] + inputs
    return (weight, total), total / weight


def _step_filter(decay: float, state: Arrays, inputs: Array) -> tuple[Arrays, Array]:
    filtered = decay * state[0] + (1.0 - decay) * inputs
    return (filtered,), filtered


def _step_sum(state: Arrays, inputs: Array) -> tuple[Arrays, Array]:
    total = state[0] + inputs
    return (total,), total


def _step_lag(state: Arrays, inputs: Array) -> tuple[Arrays, Array]:
    has_started, *past = state
    initial_value = (1.0 - has_started) * inputs
    oldest, *rest = (value + initial_value for value in past)
    return (0.0 * has_started + 1.0, *rest, inputs), oldest
