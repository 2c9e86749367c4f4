"""Long short-term memory: Eqs. 6-7 of Takakura et al. (2021)."""

import math
from dataclasses import dataclass
from functools import partial

from emulators.forms.form import Form, Parameters
from emulators.forms.network import INPUT_WEIGHTS, OUTPUT_PARAMETERS, apply_output_layer
from emulators.ops.interface import Array, Arrays, Operations


@dataclass(frozen=True)
class Lstm(Form):
    """Recurrent layers over all earlier time steps, or over a `window` that ends with this one.

    Parameters of layer i: `weights_i` [model, input, 4 units], `recurrent_i` [model, unit, 4 units]
    and `bias_i`. The gates are in PyTorch's order: input, forget, candidate, output.

    A window of n steps is n parallel runs, each started one step after the previous one. The oldest
    gives the output and is then replaced. Nothing is padded: the first windows are shorter.
    """

    by_output = OUTPUT_PARAMETERS
    input_weights = INPUT_WEIGHTS
    supports_float32 = True
    layers: int
    window: int | None = None

    @property
    def lookback_steps(self) -> float:
        return math.inf if self.window is None else self.window - 1

    def get_state_widths(self, parameters: Parameters) -> tuple[int, ...]:
        unit_counts = [parameters[f"recurrent_{layer}"].shape[1] for layer in range(self.layers)]
        # Each layer has a hidden state and a cell state.
        return tuple(count for count in unit_counts for _ in range(2)) * (self.window or 1)

    def step(
        self, ops: Operations, parameters: Parameters, state: Arrays, inputs: Array
    ) -> tuple[Arrays, Array]:
        # The inputs' term of the gates needs no state, so one product covers all years.
        gates = ops.affine(inputs, parameters["weights_0"], parameters["bias_0"])
        if self.window is None:
            state, hidden = self._run_layers(ops, parameters, state, gates)
        else:
            state, hidden = ops.scan(partial(self._advance_window, ops, parameters), state, gates)
        return state, apply_output_layer(ops, parameters, hidden, inputs)

    def _run_layers(
        self, ops: Operations, parameters: Parameters, state: Arrays, gates: Array
    ) -> tuple[Arrays, Array]:
        next_state: Arrays = ()
        for layer in range(self.layers):
            cell = partial(_apply_cell, ops, parameters[f"recurrent_{layer}"])
            layer_state, hidden = ops.scan(cell, state[2 * layer : 2 * layer + 2], gates)
            next_state += layer_state
            if layer + 1 < self.layers:
                weights, bias = parameters[f"weights_{layer + 1}"], parameters[f"bias_{layer + 1}"]
                gates = ops.affine(hidden, weights, bias)
        return next_state, hidden

    def _advance_window(
        self, ops: Operations, parameters: Parameters, state: Arrays, gates: Array
    ) -> tuple[Arrays, Array]:
        array_count = 2 * self.layers
        runs = [
            self._run_layers(ops, parameters, state[start : start + array_count], gates)
            for start in range(0, len(state), array_count)
        ]
        shifted_state = tuple(array for run_state, _ in runs[1:] for array in run_state)
        # The newest run's input state is still zero, so it also initialises the next run.
        return shifted_state + state[-array_count:], runs[0][1]


def _apply_cell(
    ops: Operations, recurrent: Array, state: Arrays, gates: Array
) -> tuple[Arrays, Array]:
    hidden, cell = state
    unit_count = recurrent.shape[1]
    gates = ops.affine(hidden, recurrent, gates)
    activations = ops.sigmoid(gates[..., : 2 * unit_count])
    input_gate, forget_gate = activations[..., :unit_count], activations[..., unit_count:]
    candidate = ops.tanh(gates[..., 2 * unit_count : 3 * unit_count])
    cell = forget_gate * cell + input_gate * candidate
    hidden = ops.sigmoid(gates[..., 3 * unit_count :]) * ops.tanh(cell)
    return (hidden, cell), hidden
