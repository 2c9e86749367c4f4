"""The multi-layer perceptron: Eq. 5 of Takakura et al. (2021)."""

from dataclasses import dataclass
from typing import Literal

from emulators.forms.form import Form, Parameters
from emulators.forms.network import INPUT_WEIGHTS, OUTPUT_PARAMETERS, apply_output_layer
from emulators.ops.interface import Array, Arrays, Operations

Activation = Literal["silu", "tanh", "sigmoid", "relu"]


@dataclass(frozen=True)
class Mlp(Form):
    """Dense layers. All activations but `relu` are smooth.

    Parameters of layer i: `weights_i` [model, input, unit] and `bias_i` [model, 1, unit].
    """

    by_output = OUTPUT_PARAMETERS
    input_weights = INPUT_WEIGHTS
    supports_float32 = True
    layers: int
    activation: Activation

    def step(
        self, ops: Operations, parameters: Parameters, state: Arrays, inputs: Array
    ) -> tuple[Arrays, Array]:
        activate = getattr(ops, self.activation)
        hidden = inputs
        for layer in range(self.layers):
            weights, bias = parameters[f"weights_{layer}"], parameters[f"bias_{layer}"]
            hidden = activate(ops.affine(hidden, weights, bias))
        return state, apply_output_layer(ops, parameters, hidden, inputs)
