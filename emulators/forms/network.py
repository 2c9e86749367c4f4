"""The output layer of the MLP and the LSTM."""

from emulators.forms.form import Parameters
from emulators.ops.interface import Array, Operations

OUTPUT_PARAMETERS = "output_weights", "output_bias", "bypass"
INPUT_WEIGHTS = "weights_0", "bypass"


def apply_output_layer(
    ops: Operations, parameters: Parameters, hidden: Array, inputs: Array
) -> Array:
    """Apply a linear layer to `hidden`. A `bypass` parameter adds a linear term of `inputs`."""
    outputs = ops.affine(hidden, parameters["output_weights"], parameters["output_bias"])
    if "bypass" in parameters:
        outputs = ops.affine(inputs, parameters["bypass"], outputs)
    return outputs
