"""A SIMD vector type for Numba, and the intrinsics that generated source calls.

Explicit vectors do not depend on LLVM's loop vectoriser, and LLVM splits them to fit any processor.
Addresses are integers that count bytes. Nothing here checks bounds: `lowering` and `kernel` do.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from emulators.ops.kernels.vector_math import (
    ELEMENTWISE_EMITTERS,
    Emitter,
    emit_broadcast,
    emit_lane_sums,
)

_INT64 = ir.IntType(64)


class Vector(types.Type):
    """The Numba type of `lane_count` floating-point numbers of `bit_count` bits each."""

    def __init__(self, bit_count: int, lane_count: int) -> None:
        self.bit_count, self.lane_count = bit_count, lane_count
        super().__init__(f"Vector({bit_count}, {lane_count})")

    @property
    def llvm_type(self) -> ir.VectorType:
        element = ir.DoubleType() if self.bit_count == 64 else ir.FloatType()
        return ir.VectorType(element, self.lane_count)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: object, numba_type: Vector) -> None:
        super().__init__(manager, numba_type, numba_type.llvm_type)


def _as_intrinsic(define: Callable[..., Any]) -> Callable[..., Any]:
    """Make an intrinsic. Its callers omit the first parameter, Numba's typing context."""
    return intrinsic(prefer_literal=True)(define)


def _define(result: types.Type, arguments: Sequence[types.Type], emit: Emitter) -> tuple[Any, Any]:
    """Return an intrinsic's signature and its code generator, which is `emit(builder, *values)`."""
    return result(*arguments), lambda _, builder, __, values: emit(builder, *values)


def _to_pointer(builder: ir.IRBuilder, address: ir.Value, pointee: ir.Type) -> ir.Value:
    return builder.inttoptr(address, pointee.as_pointer())


def _emit_load(builder: ir.IRBuilder, address: ir.Value, pointee: ir.Type) -> ir.Value:
    return builder.load(_to_pointer(builder, address, pointee), align=4)


def _emit_store(builder: ir.IRBuilder, address: ir.Value, value: ir.Value) -> None:
    builder.store(value, _to_pointer(builder, address, value.type), align=4)


@_as_intrinsic
def apply(_: object, name: Any, *vectors: Any) -> Any:
    """`apply("add", a, b)` applies an elementwise operation to vectors."""
    emit = ELEMENTWISE_EMITTERS[name.literal_value]
    return _define(
        vectors[0],
        [name, types.StarArgTuple.from_types(vectors)],
        lambda builder, _, values: emit(builder, *cgutils.unpack_tuple(builder, values)),
    )


@_as_intrinsic
def load(_: object, vector: Any, address: Any) -> Any:
    """Load a value of the type `vector`."""
    result = vector.instance_type
    return _define(
        result,
        [vector, types.int64],
        lambda builder, _, address: _emit_load(builder, address, result.llvm_type),
    )


@_as_intrinsic
def load_broadcast(_: object, vector: Any, address: Any) -> Any:
    """Load one number into each lane of a value of the type `vector`."""
    llvm_type = vector.instance_type.llvm_type

    def emit(builder: ir.IRBuilder, _: ir.Value, address: ir.Value) -> ir.Value:
        return emit_broadcast(builder, llvm_type, _emit_load(builder, address, llvm_type.element))

    return _define(vector.instance_type, [vector, types.int64], emit)


@_as_intrinsic
def broadcast(_: object, vector: Any, number: Any) -> Any:
    """Put `number` in each lane of a value of the type `vector`."""
    result = vector.instance_type
    element = types.float64 if result.bit_count == 64 else types.float32
    return _define(
        result,
        [vector, element],
        lambda builder, _, number: emit_broadcast(builder, result.llvm_type, number),
    )


@_as_intrinsic
def store(_: object, address: Any, value: Any) -> Any:
    """Store a vector or a 64-bit integer."""
    return _define(types.void, [types.int64, value], _emit_store)


@_as_intrinsic
def add_lane_sums(_: object, address: Any, *vectors: Any) -> Any:
    """Add the sum of each of 1, 2 or 4 vectors to consecutive numbers at `address`."""

    def emit(builder: ir.IRBuilder, address: ir.Value, values: ir.Value) -> None:
        sums = emit_lane_sums(builder, cgutils.unpack_tuple(builder, values))
        _emit_store(builder, address, builder.fadd(_emit_load(builder, address, sums.type), sums))

    return _define(types.void, [types.int64, types.StarArgTuple.from_types(vectors)], emit)


@_as_intrinsic
def load_integer(_: object, address: Any, index: Any) -> Any:
    """Load element `index` of the 64-bit integers at `address`."""

    def emit(builder: ir.IRBuilder, address: ir.Value, index: ir.Value) -> ir.Value:
        return builder.load(builder.gep(_to_pointer(builder, address, _INT64), [index]))

    return _define(types.int64, [types.int64] * 2, emit)


@_as_intrinsic
def call_instruction(_: object, function: Any, arguments: Any, registers: Any) -> Any:
    """Call the generated function at the address `function`."""

    def emit(builder: ir.IRBuilder, function: ir.Value, *values: ir.Value) -> None:
        function_type = ir.FunctionType(ir.VoidType(), [_INT64] * 2)
        builder.call(_to_pointer(builder, function, function_type), values)

    return _define(types.void, [types.int64] * 3, emit)


@_as_intrinsic
def copy_bytes(_: object, destination: Any, source: Any, byte_count: Any) -> Any:
    """Copy between two regions that do not overlap."""

    def emit(builder: ir.IRBuilder, *values: ir.Value) -> None:
        destination, source = (
            _to_pointer(builder, address, ir.IntType(8)) for address in values[:2]
        )
        cgutils.raw_memcpy(builder, destination, source, values[2], 1)

    return _define(types.void, [types.int64] * 3, emit)


@_as_intrinsic
def zero_bytes(_: object, destination: Any, byte_count: Any) -> Any:
    """Set a region to zero."""

    def emit(builder: ir.IRBuilder, destination: ir.Value, byte_count: ir.Value) -> None:
        cgutils.memset(builder, _to_pointer(builder, destination, ir.IntType(8)), byte_count, 0)

    return _define(types.void, [types.int64] * 2, emit)
