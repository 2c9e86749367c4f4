"""Running a stack of networks in PyTorch, from a zero state."""

from collections.abc import Mapping

import torch

from emulators.forms.form import Form, Parameters
from emulators.forms.lstm import Lstm
from emulators.forms.network import apply_output_layer
from training.forms.devices import query_device_memory
from training.forms.neural.torch_operations import TORCH

type Tensors = Mapping[str, torch.Tensor]

# A forward pass on the CPU takes this many rows times models at once, so that it fits the cache.
CPU_BLOCK_ROWS = 2**14
# On a GPU, the widest array of a forward pass takes at most this fraction of the memory.
BLOCK_MEMORY_FRACTION = 1 / 64


def count_block_rows(parameters: Parameters, device: str) -> int:
    """Return the number of rows times models that a forward pass should take at once."""
    memory_bytes = query_device_memory(device)
    if memory_bytes is None:
        return CPU_BLOCK_ROWS
    row_bytes = max(max(array.shape[1:]) * array.itemsize for array in parameters.values())
    return int(BLOCK_MEMORY_FRACTION * memory_bytes / row_bytes)


def run_network(
    form: Form, parameters: Tensors, inputs: torch.Tensor, sequence_count: int
) -> torch.Tensor:
    """Map `inputs` [model or 1, row, input] to [model, row, output] with the fastest kernel."""
    if type(form) is Lstm and form.window is None:
        run_lstm = run_fused_lstm if inputs.is_cpu else run_fused_cells
        return run_lstm(form, parameters, inputs, sequence_count)
    return run_form_step(form, parameters, inputs, sequence_count)


def run_form_step(
    form: Form, parameters: Tensors, inputs: torch.Tensor, sequence_count: int
) -> torch.Tensor:
    """Run `form.step` on all models at once."""
    model_count = len(parameters["output_bias"])
    widths = form.get_state_widths(parameters)
    state = tuple(inputs.new_zeros(model_count, sequence_count, width) for width in widths)
    return form.step(TORCH, parameters, state, inputs)[1]


def run_fused_lstm(
    form: Lstm, parameters: Tensors, inputs: torch.Tensor, sequence_count: int
) -> torch.Tensor:
    """Run PyTorch's fused LSTM kernel on one model at a time, which then fits the CPU's cache."""
    model_count = len(parameters["output_bias"])
    hidden = list(inputs.expand(model_count, -1, -1).unflatten(1, (-1, sequence_count)))
    for layer in range(form.layers):
        weights, recurrent, bias = (
            parameters[f"{name}_{layer}"].mT for name in ("weights", "recurrent", "bias")
        )
        state = [inputs.new_zeros(1, sequence_count, recurrent.shape[-1])] * 2
        zero_bias = inputs.new_zeros(recurrent.shape[1])
        hidden = [
            torch.lstm(sequences, state, [*tensors, zero_bias], True, 1, 0.0, True, False, False)[0]
            for sequences, *tensors in zip(hidden, weights, recurrent, bias[..., 0], strict=True)
        ]
    return apply_output_layer(TORCH, parameters, torch.stack(hidden).flatten(1, 2), inputs)


def run_fused_cells(
    form: Lstm, parameters: Tensors, inputs: torch.Tensor, sequence_count: int
) -> torch.Tensor:
    """Run all models at once on the CUDA kernel of `torch.nn.LSTMCell`: two kernels per step."""
    model_count, hidden = len(parameters["output_bias"]), inputs
    for layer in range(form.layers):
        weights, recurrent, bias = (
            parameters[f"{name}_{layer}"] for name in ("weights", "recurrent", "bias")
        )
        gates = torch.bmm(hidden.expand(model_count, -1, -1), weights) + bias
        # The kernel reads [model and sequence, gate], so the step becomes the first axis.
        step_gates = gates.unflatten(1, (-1, sequence_count)).transpose(0, 1).contiguous()
        state = cell = inputs.new_zeros(model_count * sequence_count, recurrent.shape[1])
        states = []
        for input_gates in step_gates.flatten(1, 2):
            state_gates = torch.bmm(state.unflatten(0, (model_count, -1)), recurrent).flatten(0, 1)
            state, cell, _ = torch.ops.aten._thnn_fused_lstm_cell(input_gates, state_gates, cell)
            states.append(state)
        hidden = torch.stack(states).unflatten(1, (model_count, -1)).transpose(0, 1).flatten(1, 2)
    return apply_output_layer(TORCH, parameters, hidden, inputs)
