"""A step function compiled to machine code, and the blocked layout of its arrays."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

import numba
import numpy as np
import numpy.typing as npt
from llvmlite.binding import get_host_cpu_features

from emulators.ops.kernels import runtime
from emulators.ops.kernels.cache import compile_function, compile_instruction
from emulators.ops.kernels.lowering import Lowering, StepFunction
from emulators.ops.kernels.source import Instruction, Region

CACHE_LINE_BYTES = 64
VECTOR_BYTES = (32, 64)
# Matrix products are tiled for AVX-512, or else for AVX2, whose registers total as much as NEON's.
REGISTER_BYTES = 64 if get_host_cpu_features().get("avx512f") else 32


class Kernel:
    """The forward and reverse passes of a stack of models, compiled by Numba.

    Its arrays are blocked as [group, step, feature, lane] (see `to_blocks`). The methods check
    their arguments and release the GIL. Compiled code calls `runtime` with `program` instead.

    Args:
        step: One time step, with the signature of `Form.step`. The arrays that it captures become
            constants, and may have a model axis.
        parameters: Examples [model, row, column] of the arrays that are passed at run time. `step`
            may use them as the weights of `affine`, or as operands if they have one row.
        state: Examples [model, row, feature] of the arrays of the state.
        input_count: The feature count of the inputs.
        dtype: float64 or float32.
        vector_bytes: 64, or 32, which has half the lanes and suits few sequences.
        parameter_gradients: Whether the reverse pass computes the parameters' gradients.
        input_gradients: Whether it computes the inputs' gradients.

    Raises:
        UnsupportedStepError: If `step` uses a parameter or a constant in another way, or uses
            `scatter_add`.

    Attributes:
        lane_count: The rows in one vector.
        output_count: The feature count of the outputs.
        parameter_slices: Each parameter's range in a row of `pack_parameters`, in C order.
        parameter_count: The length of such a row.
        program: The first argument of `runtime`'s functions, valid while this object exists.
    """

    def __init__(
        self,
        step: StepFunction,
        parameters: Mapping[str, np.ndarray],
        state: Sequence[np.ndarray],
        input_count: int,
        *,
        dtype: npt.DTypeLike = np.float64,
        vector_bytes: int = 64,
        parameter_gradients: bool = False,
        input_gradients: bool = False,
    ) -> None:
        self.dtype = np.dtype(dtype)
        if self.dtype not in (np.float64, np.float32) or vector_bytes not in VECTOR_BYTES:
            raise ValueError(
                f"`dtype` is {self.dtype} and `vector_bytes` {vector_bytes}; "
                f"expected float64 or float32, and one of {VECTOR_BYTES}."
            )
        self.lane_count = vector_bytes // self.dtype.itemsize
        lowering = Lowering(
            step,
            parameters,
            state,
            input_count,
            self.dtype.itemsize,
            self.lane_count,
            REGISTER_BYTES,
            parameter_gradients,
            input_gradients,
        )
        self.input_count, self.output_count = input_count, lowering.output_count
        self.state_count = sum(array.shape[-1] for array in state)
        self.parameter_slices: dict[str, slice] = {}
        self.parameter_count = 0
        self._parameter_shapes = {name: array.shape[1:] for name, array in parameters.items()}
        for name, shape in self._parameter_shapes.items():
            start = self.parameter_count
            self.parameter_count += math.prod(shape)
            self.parameter_slices[name] = slice(start, self.parameter_count)
        self._code = [self._assemble(section) for section in vars(lowering.sections).values()]
        self._constants = _join_rows(lowering.constants, self.dtype)
        self._indices = _join_rows(lowering.indices, np.dtype(np.int64))
        self.program = self._build_program(lowering.sizes)

    def _assemble(self, instructions: Iterable[Instruction]) -> np.ndarray:
        code: list[int] = []
        for source, arguments in instructions:
            function = compile_instruction(source, self.dtype.itemsize, self.lane_count)
            code += [function.address, 8 * (2 + len(arguments)), *arguments]
        return np.array([*code, 0], np.int64)

    def _build_program(self, sizes: Mapping[Region, int]) -> runtime.Program:
        state_bytes = sizes[Region.STATE]
        frame_adjoint_bytes = _pad_stride(sizes[Region.FRAME_ADJOINT])
        frame_adjoints_offset = _pad_stride(runtime.HEADER_BYTES + sizes[Region.STATIC])
        state_adjoints_offset = frame_adjoints_offset + runtime.CHUNK_STEPS * frame_adjoint_bytes
        setup, forward, backward, weights, biases = (code.ctypes.data for code in self._code)
        return runtime.Program(
            setup,
            forward,
            backward,
            weights,
            biases,
            constants=self._constants.ctypes.data,
            constants_stride=self._constants.strides[0] if len(self._constants) > 1 else 0,
            indices=self._indices.ctypes.data,
            indices_stride=self._indices.strides[0] if len(self._indices) > 1 else 0,
            input_bytes=sizes[Region.INPUT],
            output_bytes=sizes[Region.OUTPUT],
            state_bytes=state_bytes,
            frame_bytes=_pad_stride(state_bytes + sizes[Region.FRAME]) - state_bytes,
            frame_adjoint_bytes=frame_adjoint_bytes,
            frame_adjoints_offset=frame_adjoints_offset,
            state_adjoints_offset=state_adjoints_offset,
            records_offset=state_adjoints_offset + 2 * state_bytes,
        )

    def create_workspace(self, recorded_step_count: int = 1) -> np.ndarray:
        """Allocate one thread's memory, to record `recorded_step_count` (groups x steps) steps."""
        record_bytes = self.program.state_bytes + self.program.frame_bytes
        byte_count = self.program.records_offset + (max(recorded_step_count, 1) + 1) * record_bytes
        return allocate_aligned((byte_count,), np.uint8)

    def pack_parameters(self, parameters: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return `parameters` as one array [model, `parameter_count`]."""
        rows = [
            parameters[name].reshape(len(parameters[name]), -1) for name in self.parameter_slices
        ]
        return _join_rows(rows, self.dtype)

    def unpack_parameters(self, packed: np.ndarray) -> dict[str, np.ndarray]:
        """Return views by name of parameters or gradients [model, `parameter_count`]."""
        return {
            name: packed[:, self.parameter_slices[name]].reshape(len(packed), *shape)
            for name, shape in self._parameter_shapes.items()
        }

    def to_blocks(self, values: np.ndarray, *, is_adjoint: bool = False) -> np.ndarray:
        """Convert [..., step, sequence, feature] to [..., group, step, feature, lane].

        The last group is padded with copies of the last sequence, so that its results are finite,
        or with zeros if `is_adjoint`, so that it adds nothing to a gradient.
        """
        *leading, step_count, sequence_count, feature_count = values.shape
        group_count = math.ceil(sequence_count / self.lane_count)
        shape = *leading, group_count, step_count, feature_count, self.lane_count
        blocks = allocate_aligned(shape, self.dtype)
        full_count, remainder = divmod(sequence_count, self.lane_count)
        full_groups, last_group = np.split(values, [sequence_count - remainder], axis=-2)
        full_shape = *leading, step_count, full_count, self.lane_count, feature_count
        blocks[..., :full_count, :, :, :] = full_groups.reshape(full_shape).swapaxes(-3, -4).mT
        if remainder:
            blocks[..., -1, :, :, :remainder] = last_group.mT
            blocks[..., -1, :, :, remainder:] = 0 if is_adjoint else last_group.mT[..., -1:]
        return blocks

    def from_blocks(self, blocks: np.ndarray, sequence_count: int) -> np.ndarray:
        """Invert `to_blocks`."""
        lanes_last = np.moveaxis(blocks, -4, -2)
        return lanes_last.reshape(*lanes_last.shape[:-2], -1)[..., :sequence_count].mT

    def evaluate(
        self,
        models: range,
        inputs: np.ndarray,
        parameters: np.ndarray | None = None,
        state: np.ndarray | None = None,
    ) -> np.ndarray:
        """Run the forward pass.

        Args:
            models: Consecutive indices on the constants' model axis.
            inputs: [group, step, input, lane], for all models.
            parameters: The rows of `pack_parameters` for `models`, if the kernel has parameters.
            state: The initial state [model, group, feature, lane], with its arrays concatenated.
                By default it is zero.

        Returns:
            The outputs [model, group, step, output, lane].
        """
        arguments = self._check_arguments(models, inputs, parameters, state)
        shape = len(models), *inputs.shape[:2], self.output_count, self.lane_count
        outputs = allocate_aligned(shape, self.dtype)
        _call(runtime.evaluate_models, self.program, self.create_workspace(), *arguments, outputs)
        return outputs

    def differentiate(
        self,
        models: range,
        inputs: np.ndarray,
        output_adjoints: np.ndarray,
        parameters: np.ndarray | None = None,
        state: np.ndarray | None = None,
        input_indices: Sequence[int] | np.ndarray = (),
    ) -> tuple[np.ndarray, np.ndarray]:
        """Differentiate each model's `sum(outputs * output_adjoints)`.

        Args:
            models: As in `evaluate`.
            inputs: As in `evaluate`.
            output_adjoints: Shaped like `evaluate`'s result.
            parameters: As in `evaluate`.
            state: As in `evaluate`.
            input_indices: The distinct inputs whose derivatives are returned.

        Returns:
            The derivatives with respect to the parameters, [model, parameter], and to the selected
            inputs, [model, group, step, input, lane]. Those that were not compiled are zero.
        """
        arguments = self._check_arguments(models, inputs, parameters, state)
        model_count, (group_count, step_count) = len(models), inputs.shape[:2]
        shape = model_count, group_count, step_count, self.output_count, self.lane_count
        indices = np.arange(self.input_count)[np.asarray(input_indices, int)]
        gradients = np.zeros((model_count, self.parameter_count), self.dtype)
        input_adjoints = np.empty((*shape[:3], len(indices), self.lane_count), self.dtype)
        group_adjoints = allocate_aligned((1, *inputs.shape[1:]), self.dtype)
        group_adjoints[...] = 0
        _call(
            runtime.differentiate_models,
            self.program,
            self.create_workspace(step_count),
            *arguments,
            self._check_array("output_adjoints", output_adjoints, shape),
            gradients,
            indices,
            input_adjoints,
            allocate_aligned((1, *shape[2:]), self.dtype),
            group_adjoints,
        )
        return gradients, input_adjoints

    def _check_arguments(
        self,
        models: range,
        inputs: np.ndarray,
        parameters: np.ndarray | None,
        state: np.ndarray | None,
    ) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
        for table in self._constants, self._indices:
            if models.step != 1 or models.start < 0 or 1 < len(table) < models.stop:
                raise ValueError(f"`models` is {models}; expected a part of range({len(table)}).")
        model_count, (group_count, step_count) = len(models), inputs.shape[:2]
        input_shape = group_count, step_count, self.input_count, self.lane_count
        state_shape = model_count, group_count, self.state_count, self.lane_count
        if parameters is None:
            parameters = np.empty((model_count, 0))
        if state is None:
            state_shape = model_count, group_count, 0, self.lane_count
            state = np.empty(state_shape)
        return (
            models.start,
            self._check_array("parameters", parameters, (model_count, self.parameter_count)),
            self._check_array("state", state, state_shape),
            self._check_array("inputs", inputs, input_shape),
        )

    def _check_array(self, name: str, array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        if array.shape != shape:
            raise ValueError(f"`{name}` has the shape {array.shape}; expected {shape}.")
        return np.require(array, self.dtype, ["C_CONTIGUOUS", "ALIGNED", "WRITEABLE"])


def allocate_aligned(shape: Sequence[int], dtype: npt.DTypeLike) -> np.ndarray:
    """Allocate an uninitialised array that starts at a cache line, so that no vector spans two."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(byte_count + CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % CACHE_LINE_BYTES
    return buffer[start : start + byte_count].view(dtype).reshape(shape)


def _call(function: Callable[..., None], *arguments: object) -> None:
    compile_function(function, tuple(map(numba.typeof, arguments)))(*arguments)


def _pad_stride(byte_count: int) -> int:
    """Round up to an odd number of cache lines, so that successive steps use different sets."""
    return (math.ceil(byte_count / CACHE_LINE_BYTES) | 1) * CACHE_LINE_BYTES


def _join_rows(arrays: Sequence[np.ndarray], dtype: np.dtype) -> np.ndarray:
    """Concatenate arrays [model or 1, number] along their last axis."""
    (model_count,) = np.broadcast_shapes((1,), *(array.shape[:1] for array in arrays))
    joined = np.empty((model_count, sum(array.shape[1] for array in arrays)), dtype)
    start = 0
    for array in arrays:
        joined[:, start : start + array.shape[1]] = array
        start += array.shape[1]
    return joined
