"""The arithmetic of SIMD vectors as LLVM instructions, with an exponential that vectorises."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir
from numba.core import cgutils

_INT32 = ir.IntType(32)
# LLVM may fuse a product and a sum, but may not reorder operations or assume finite values.
_FLAGS = ("contract",)
# The degree of the polynomial for (exp(r) - 1) / r, by bits. `exp` is then accurate to 4 ulp.
_EXP_DEGREES = {32: 4, 64: 9}

Emitter = Callable[..., ir.Value | None]


def _emit_shuffle(
    builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lanes: Sequence[int]
) -> ir.Value:
    mask = ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, second, mask)


def emit_broadcast(builder: ir.IRBuilder, vector_type: ir.Type, scalar: ir.Value) -> ir.Value:
    vector = builder.insert_element(vector_type(None), scalar, _INT32(0))
    return _emit_shuffle(builder, vector, vector, [0] * vector_type.count)


def _make_constant(vector_type: ir.Type, value: float) -> ir.Constant:
    return vector_type([value] * vector_type.count)


def _count_bits(vector_type: ir.Type) -> int:
    return 64 if isinstance(vector_type.element, ir.DoubleType) else 32


def _emit_llvm_call(builder: ir.IRBuilder, name: str, *arguments: ir.Value) -> ir.Value:
    vector_type = arguments[0].type
    function = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(vector_type, [vector_type] * len(arguments)),
        f"llvm.{name}.v{vector_type.count}f{_count_bits(vector_type)}",
    )
    return builder.call(function, arguments)


def _emit_fma(builder: ir.IRBuilder, *arguments: ir.Value) -> ir.Value:
    return _emit_llvm_call(builder, "fmuladd", *arguments)


def _emit_maximum(builder: ir.IRBuilder, values: ir.Value, lower: ir.Value) -> ir.Value:
    """A NaN in `values` propagates, as in NumPy."""
    return builder.select(builder.fcmp_ordered(">", lower, values), lower, values)


def _emit_clip(
    builder: ir.IRBuilder, values: ir.Value, lower: ir.Value, upper: ir.Value
) -> ir.Value:
    values = _emit_maximum(builder, values, lower)
    return builder.select(builder.fcmp_ordered("<", upper, values), upper, values)


def _fit_exp_polynomial(degree: int) -> list[float]:
    """Return the coefficients of (exp(r) - 1) / r for |r| <= log(2) / 2, lowest power first."""
    # Truncating the Chebyshev series of a long Taylor polynomial is close to minimax.
    taylor = np.polynomial.Polynomial([1 / math.factorial(power + 1) for power in range(20)])
    limit = math.log(2) / 2
    series = taylor.convert(domain=[-limit, limit], kind=np.polynomial.Chebyshev)
    return series.cutdeg(degree).convert(kind=np.polynomial.Polynomial).coef.tolist()


def _emit_exp(builder: ir.IRBuilder, values: ir.Value) -> ir.Value:
    """Emit 2^n exp(r), with n = round(values / log 2). Subnormal results become zero."""
    vector_type, bit_count = values.type, _count_bits(values.type)
    limits = np.finfo(f"float{bit_count}")
    bias = limits.maxexp - 1

    def constant(value: float) -> ir.Constant:
        return _make_constant(vector_type, value)

    # At these bounds the exponent field of 2^n is that of zero and of infinity.
    lower, upper = -bias * math.log(2), (bias + 1) * math.log(2)
    values = _emit_clip(builder, values, constant(lower), constant(upper))
    # Adding this rounds to an integer, and leaves n + bias in the low bits of the mantissa.
    shift = constant(1.5 * 2.0**limits.nmant + bias)
    shifted = _emit_fma(builder, values, constant(1 / math.log(2)), shift)
    exponent = builder.fsub(shifted, shift)
    # log 2 in two parts, of which the first has an exact product with n (Cody and Waite 1980).
    remainder = _emit_fma(builder, exponent, constant(-355 / 512), values)
    remainder = _emit_fma(builder, exponent, constant(2.1219444005469058277e-4), remainder)
    # Estrin's scheme has a shorter dependency chain than Horner's.
    terms = [constant(c) for c in (1.0, *_fit_exp_polynomial(_EXP_DEGREES[bit_count]))]
    power = remainder
    while len(terms) > 1:
        terms = [
            _emit_fma(builder, terms[i + 1], power, terms[i]) if i + 1 < len(terms) else terms[i]
            for i in range(0, len(terms), 2)
        ]
        power = builder.fmul(power, power)
    integer_type = ir.VectorType(ir.IntType(bit_count), vector_type.count)
    bits = builder.shl(
        builder.bitcast(shifted, integer_type), _make_constant(integer_type, limits.nmant)
    )
    return builder.fmul(terms[0], builder.bitcast(bits, vector_type), flags=_FLAGS)


def _emit_logistic(builder: ir.IRBuilder, values: ir.Value, scale: float) -> ir.Value:
    """Emit `scale / (1 + exp(-scale * values))`."""
    exponential = _emit_exp(builder, builder.fmul(values, _make_constant(values.type, -scale)))
    denominator = builder.fadd(exponential, _make_constant(values.type, 1.0), flags=_FLAGS)
    return builder.fdiv(_make_constant(values.type, scale), denominator)


def _emit_tanh(builder: ir.IRBuilder, values: ir.Value) -> ir.Value:
    return builder.fsub(_emit_logistic(builder, values, 2.0), _make_constant(values.type, 1.0))


def _emit_equal(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    one, zero = _make_constant(left.type, 1.0), _make_constant(left.type, 0.0)
    return builder.select(builder.fcmp_ordered("==", left, right), one, zero)


def emit_lane_sums(builder: ir.IRBuilder, vectors: Sequence[ir.Value]) -> ir.Value:
    """Emit a vector whose lane i is the sum of the lanes of `vectors[i]`, for 2^k vectors."""
    sum_count, lane_count = len(vectors), vectors[0].type.count
    # Shuffles are cheapest within 128 bits, so adjacent lanes are added within such segments first.
    segment_size = 128 // _count_bits(vectors[0].type)
    evens = [
        source + start + lane
        for start in range(0, lane_count, segment_size)
        for source in (0, lane_count)
        for lane in range(0, segment_size, 2)
    ]
    odds = [lane + 1 for lane in evens]
    for _ in range(segment_size.bit_length() - 1):
        pairs = zip(vectors[::2], vectors[1::2] or vectors, strict=True)
        vectors = [
            builder.fadd(_emit_shuffle(builder, a, b, evens), _emit_shuffle(builder, a, b, odds))
            for a, b in pairs
        ]
    lanes = [i // segment_size * lane_count + i % segment_size for i in range(sum_count)]
    total, *segments = (
        _emit_shuffle(builder, vectors[0], vectors[-1], [lane + start for lane in lanes])
        for start in range(0, lane_count, segment_size)
    )
    for segment in segments:
        total = builder.fadd(total, segment)
    return total


ELEMENTWISE_EMITTERS: dict[str, Emitter] = {
    "add": lambda builder, a, b: builder.fadd(a, b, flags=_FLAGS),
    "subtract": lambda builder, a, b: builder.fsub(a, b, flags=_FLAGS),
    "multiply": lambda builder, a, b: builder.fmul(a, b, flags=_FLAGS),
    "divide": lambda builder, a, b: builder.fdiv(a, b),
    "exp": _emit_exp,
    "log": lambda builder, x: _emit_llvm_call(builder, "log", x),
    "tanh": _emit_tanh,
    "sigmoid": lambda builder, x: _emit_logistic(builder, x, 1.0),
    "relu": lambda builder, x: _emit_maximum(builder, x, _make_constant(x.type, 0.0)),
    "clip": _emit_clip,
    "equal": _emit_equal,
    "maximum": _emit_maximum,
    "fma": _emit_fma,
}
