"""Numba functions that run a kernel's instructions over time steps, in both directions.

Arrays are C-contiguous, of the kernel's dtype, and blocked as [group, step, feature, lane]: the
lanes of a group are independent sequences. These functions do not check shapes.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from emulators.ops.kernels.simd import call_instruction, copy_bytes, load_integer, store, zero_bytes
from emulators.ops.kernels.source import STEP_COUNT, STEP_STRIDES, Region

# The weights' gradients are summed over this many time steps at once, while they are in the cache.
CHUNK_STEPS = 16
# The start of a workspace has the registers.
HEADER_BYTES = 256


class Program(NamedTuple):
    """The addresses and sizes of a `Kernel`, which must outlive it.

    The first five fields are the addresses of the sections' code. `constants` and `indices` are
    addresses too, with a stride between models. The other fields count bytes.
    """

    setup: int
    forward: int
    backward: int
    weight_gradients: int
    bias_gradients: int
    constants: int
    constants_stride: int
    indices: int
    indices_stride: int
    input_bytes: int
    output_bytes: int
    state_bytes: int
    frame_bytes: int
    frame_adjoint_bytes: int
    # Offsets in the workspace. The recorded states and frames, of variable size, come last.
    frame_adjoints_offset: int
    state_adjoints_offset: int
    records_offset: int


@njit
def _execute(code: int, registers: int) -> None:
    """Run instructions, each a function's address, a length and arguments, up to a null address."""
    while load_integer(code, 0) != 0:
        call_instruction(load_integer(code, 0), code + 16, registers)
        code += load_integer(code, 1)


@njit(inline="always")
def _get_address(array: np.ndarray) -> int:
    """Numba's address is unsigned, which does not mix with signed offsets."""
    return np.int64(array.ctypes.data)  # type: ignore[return-value]


@njit(inline="always")
def _set_register(registers: int, index: int, value: int) -> None:
    store(registers + 8 * index, np.int64(value))


@njit(inline="always")
def _count_record_bytes(program: Program) -> int:
    """A record is the state before a time step, then its frame."""
    return program.state_bytes + program.frame_bytes


@njit
def _select_step(program: Program, registers: int, record: int, inputs: int) -> None:
    _set_register(registers, Region.STATE.value, record)
    _set_register(registers, Region.FRAME.value, record + program.state_bytes)
    _set_register(registers, Region.INPUT.value, inputs)


@njit
def run_forward(
    program: Program,
    workspace: np.ndarray,
    model: int,
    parameters: np.ndarray,
    state: np.ndarray,
    inputs: np.ndarray,
    outputs: np.ndarray,
    is_recorded: bool,
) -> None:
    """Run one model through the time steps of each group.

    Args:
        program: `Kernel.program`.
        workspace: From `Kernel.create_workspace`, for this thread alone.
        model: Selects the model's constants. It is 0 if no constant has a model axis.
        parameters: The model's row of `Kernel.pack_parameters`.
        state: The initial state [group, feature, lane], or an empty array for zeros.
        inputs: [group, step, input, lane].
        outputs: [group, step, output, lane], which is overwritten.
        is_recorded: Whether to keep each step's intermediate results for `run_backward`.
    """
    registers = _get_address(workspace)
    constants = program.constants + model * program.constants_stride
    _set_register(registers, Region.STATIC.value, registers + HEADER_BYTES)
    _set_register(registers, Region.PARAMETERS.value, parameters.ctypes.data)
    _set_register(registers, Region.CONSTANTS.value, constants)
    _set_register(registers, Region.INDICES.value, program.indices + model * program.indices_stride)
    _execute(program.setup, registers)
    first_record, record_bytes = registers + program.records_offset, _count_record_bytes(program)
    input_address, output_address = _get_address(inputs), _get_address(outputs)
    record = first_record
    for group in range(inputs.shape[0]):
        if state.size:
            initial = _get_address(state) + group * program.state_bytes
            copy_bytes(record, initial, program.state_bytes)
        else:
            zero_bytes(record, program.state_bytes)
        for _ in range(inputs.shape[1]):
            if is_recorded:
                next_record = record + record_bytes
                _select_step(program, registers, record, input_address)
            else:
                # All steps share one frame, between two states that alternate.
                next_record = 2 * first_record + record_bytes - record
                _select_step(program, registers, first_record, input_address)
                _set_register(registers, Region.STATE.value, record)
            _set_register(registers, Region.NEXT_STATE.value, next_record)
            _set_register(registers, Region.OUTPUT.value, output_address)
            _execute(program.forward, registers)
            record = next_record
            input_address += program.input_bytes
            output_address += program.output_bytes


@njit
def run_backward(
    program: Program,
    workspace: np.ndarray,
    inputs: np.ndarray,
    output_adjoints: np.ndarray,
    gradient: np.ndarray,
    input_adjoints: np.ndarray,
) -> None:
    """Back-propagate through time, once, after a recorded `run_forward` on the same `workspace`.

    Args:
        program: `Kernel.program`.
        workspace: That of `run_forward`.
        inputs: Those of `run_forward`. They and its parameters must be unchanged.
        output_adjoints: The loss's derivatives with respect to the outputs, shaped like them.
        gradient: Shaped like the parameters. It is incremented if `parameter_gradients`.
        input_adjoints: Shaped like the inputs. It is incremented if `input_gradients`.
    """
    registers = _get_address(workspace)
    step_count, record_bytes = inputs.shape[1], _count_record_bytes(program)
    frame_adjoints = registers + program.frame_adjoints_offset
    _set_register(registers, Region.GRADIENT.value, gradient.ctypes.data)
    _set_register(registers, STEP_STRIDES + Region.STATIC.value, 0)
    _set_register(registers, STEP_STRIDES + Region.INPUT.value, program.input_bytes)
    _set_register(registers, STEP_STRIDES + Region.STATE.value, record_bytes)
    _set_register(registers, STEP_STRIDES + Region.FRAME.value, record_bytes)
    _set_register(registers, STEP_STRIDES + Region.FRAME_ADJOINT.value, program.frame_adjoint_bytes)
    state_adjoint = registers + program.state_adjoints_offset
    next_state_adjoint = state_adjoint + program.state_bytes
    # Without the weights' gradients, one frame of adjoints suffices.
    chunk_steps = CHUNK_STEPS if load_integer(program.weight_gradients, 0) != 0 else 1
    for group in range(inputs.shape[0]):
        zero_bytes(next_state_adjoint, program.state_bytes)
        for step in range(step_count - 1, -1, -1):
            index = group * step_count + step
            input_offset, output_offset = index * program.input_bytes, index * program.output_bytes
            record = registers + program.records_offset + index * record_bytes
            frame_adjoint = frame_adjoints + step % chunk_steps * program.frame_adjoint_bytes
            input_adjoint = _get_address(input_adjoints) + input_offset
            output_adjoint = _get_address(output_adjoints) + output_offset
            zero_bytes(frame_adjoint, program.frame_adjoint_bytes)
            zero_bytes(state_adjoint, program.state_bytes)
            _select_step(program, registers, record, _get_address(inputs) + input_offset)
            _set_register(registers, Region.FRAME_ADJOINT.value, frame_adjoint)
            _set_register(registers, Region.INPUT_ADJOINT.value, input_adjoint)
            _set_register(registers, Region.OUTPUT_ADJOINT.value, output_adjoint)
            _set_register(registers, Region.STATE_ADJOINT.value, state_adjoint)
            _set_register(registers, Region.NEXT_STATE_ADJOINT.value, next_state_adjoint)
            _execute(program.backward, registers)
            state_adjoint, next_state_adjoint = next_state_adjoint, state_adjoint
            if step % chunk_steps == 0:
                _set_register(registers, STEP_COUNT, min(chunk_steps, step_count - step))
                _execute(program.weight_gradients, registers)
    _execute(program.bias_gradients, registers)


def evaluate_models(
    program: Program,
    workspace: np.ndarray,
    first_model: int,
    parameters: np.ndarray,
    state: np.ndarray,
    inputs: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """Run consecutive models on shared `inputs`. The other arrays have a leading model axis."""
    for index in range(len(outputs)):
        model = first_model + index
        run_forward(
            program,
            workspace,
            model,
            parameters[index],
            state[index],
            inputs,
            outputs[index],
            False,
        )


def differentiate_models(
    program: Program,
    workspace: np.ndarray,
    first_model: int,
    parameters: np.ndarray,
    state: np.ndarray,
    inputs: np.ndarray,
    output_adjoints: np.ndarray,
    gradients: np.ndarray,
    input_indices: np.ndarray,
    input_adjoints: np.ndarray,
    group_outputs: np.ndarray,
    group_adjoints: np.ndarray,
) -> None:
    """Run both passes, one group at a time, and keep the adjoints of the inputs `input_indices`.

    The last two arrays are buffers for one group's outputs and for all its inputs' adjoints.
    """
    vector_bytes = inputs.shape[3] * inputs.itemsize
    for index in range(len(output_adjoints)):
        model, destination = first_model + index, _get_address(input_adjoints[index])
        for group in range(len(inputs)):
            block, initial = inputs[group : group + 1], state[index, group : group + 1]
            seeds = output_adjoints[index, group : group + 1]
            run_forward(
                program, workspace, model, parameters[index], initial, block, group_outputs, True
            )
            run_backward(program, workspace, block, seeds, gradients[index], group_adjoints)
            for step in range(inputs.shape[1]):
                step_adjoints = _get_address(group_adjoints) + step * program.input_bytes
                for input_index in input_indices:
                    adjoint = step_adjoints + input_index * vector_bytes
                    copy_bytes(destination, adjoint, vector_bytes)
                    zero_bytes(adjoint, vector_bytes)
                    destination += vector_bytes
