"""The source of the functions that instructions call.

A function has two arguments: the address of its instruction's integers, and that of the registers.
The integers are its sizes, then the region, offset and stride of each operand. The source consists
of fixed text, names from the table of operations and counters, so no content of a file reaches it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partialmethod
from typing import NamedTuple, Self


class Region(IntEnum):
    """A register, which has the address of a region of memory for the current time step.

    The first group of regions contains vectors, and the second single numbers.
    """

    STATIC = 0  # Broadcast constants and parameters, and their adjoints
    FRAME = 1  # Intermediate results
    FRAME_ADJOINT = 2
    INPUT = 3
    INPUT_ADJOINT = 4
    OUTPUT = 5
    OUTPUT_ADJOINT = 6
    STATE = 7
    STATE_ADJOINT = 8
    NEXT_STATE = 9
    NEXT_STATE_ADJOINT = 10

    PARAMETERS = 11
    GRADIENT = 12
    CONSTANTS = 13
    INDICES = 14


# For the weights' gradients, register `STEP_STRIDES + region` has the bytes from one time step of a
# region to the next, and register `STEP_COUNT` the number of time steps to sum over.
STEP_STRIDES = len(Region)
STEP_COUNT = 2 * len(Region)


class Operand(NamedTuple):
    """Feature i is `offset + i * stride` bytes into `region`. A stride of zero broadcasts."""

    region: Region
    offset: int
    stride: int

    def skip(self, feature_count: int) -> Self:
        """Return the operand that starts `feature_count` features later."""
        return self._replace(offset=self.offset + feature_count * self.stride)


class Instruction(NamedTuple):
    """A call of the function `source`, with the integers `arguments`."""

    source: str
    arguments: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Expression:
    """A symbolic vector: an elementwise `operation` on expressions and numbers.

    The operation "load" has one argument, a function that returns an operand. It is called only if
    the value is used.
    """

    operation: str
    arguments: tuple[Expression | float | Callable[[], Operand], ...]

    def _apply(self, operation: str, other: Self | float, reflected: bool = False) -> Expression:
        return Expression(operation, (other, self) if reflected else (self, other))

    def __neg__(self) -> Expression:
        return self._apply("multiply", -1.0)

    __add__ = __radd__ = partialmethod(_apply, "add")
    __mul__ = __rmul__ = partialmethod(_apply, "multiply")
    __sub__ = partialmethod(_apply, "subtract")
    __rsub__ = partialmethod(_apply, "subtract", reflected=True)
    __truediv__ = partialmethod(_apply, "divide")
    __rtruediv__ = partialmethod(_apply, "divide", reflected=True)
    __eq__ = partialmethod(_apply, "equal")  # type: ignore[assignment]


def make_load(operand: Operand) -> Expression:
    """Return the expression for the current feature of `operand`."""
    return Expression("load", (lambda: operand,))


def generate_loop(
    feature_count: int,
    stores: Iterable[tuple[Operand, Expression | float]] = (),
    additions: Iterable[tuple[Operand, Expression]] = (),
) -> Instruction:
    """Generate one loop over features that stores some expressions, and adds others to memory."""
    operands: dict[str, Operand] = {}
    lines: list[str] = []
    names: dict[int, str] = {}
    stores, additions = list(stores), list(additions)

    def format_address(operand: Operand) -> str:
        name = f"operand_{len(operands)}"
        operands[name] = operand
        return f"{name} + i * {name}_stride"

    def evaluate(expression: object) -> str:
        if isinstance(expression, int | float):
            return f"broadcast(VECTOR, {float(expression)})"
        assert isinstance(expression, Expression)
        if id(expression) not in names:
            if callable(get_operand := expression.arguments[0]):
                call = f"load(VECTOR, {format_address(get_operand())})"
            else:
                arguments = ", ".join(map(evaluate, expression.arguments))
                call = f"apply({expression.operation!r}, {arguments})"
            names[id(expression)] = f"value_{len(names)}"
            lines.append(f"{names[id(expression)]} = {call}")
        return names[id(expression)]

    for operand, expression in stores:
        value = evaluate(expression)
        lines.append(f"store({format_address(operand)}, {value})")
    for operand, expression in additions:
        value, address = evaluate(expression), format_address(operand)
        lines.append(f"store({address}, apply('add', load(VECTOR, {address}), {value}))")
    return _build_instruction({"count": feature_count}, operands, _loop("i", "count", lines))


def generate_broadcast(feature_count: int, numbers: Operand, result: Operand) -> Instruction:
    """Generate the conversion of `numbers` to vectors."""
    line = "store(result + i * result_stride, load_broadcast(VECTOR, numbers + i * numbers_stride))"
    operands = {"numbers": numbers, "result": result}
    return _build_instruction({"count": feature_count}, operands, _loop("i", "count", [line]))


def generate_lane_sums(feature_count: int, values: Operand, numbers: Operand) -> Instruction:
    """Generate the adjoint of `generate_broadcast`, which adds to `numbers`."""
    line = "add_lane_sums(numbers + i * numbers_stride, load(VECTOR, values + i * values_stride))"
    operands = {"values": values, "numbers": numbers}
    return _build_instruction({"count": feature_count}, operands, _loop("i", "count", [line]))


def generate_reduction(
    operation: str, feature_count: int, values: Operand, result: Operand
) -> Instruction:
    """Generate the reduction of the features by the binary `operation`."""
    line = f"total = apply({operation!r}, load(VECTOR, values + i * values_stride), total)"
    lines = [
        "total = load(VECTOR, values)",
        *_loop("i", "1, count", [line]),
        "store(result, total)",
    ]
    return _build_instruction({"count": feature_count}, {"values": values, "result": result}, lines)


def generate_take(
    feature_count: int, values: Operand, indices: Operand, result: Operand, is_adjoint: bool = False
) -> Instruction:
    """Generate `result = values[indices]`, or its adjoint, `values[indices] += result`."""
    lines = [
        "source = values + load_integer(indices, i) * values_stride",
        "destination = result + i * result_stride",
        "store(source, apply('add', load(VECTOR, source), load(VECTOR, destination)))"
        if is_adjoint
        else "store(destination, load(VECTOR, source))",
    ]
    operands = {"values": values, "indices": indices, "result": result}
    return _build_instruction({"count": feature_count}, operands, _loop("i", "count", lines))


class Matrix(NamedTuple):
    """Single numbers, with element (i, j) at `rows.skip(i)` plus `j * column_stride` bytes."""

    rows: Operand
    column_stride: int
    row_count: int
    column_count: int

    def transpose(self) -> Matrix:
        rows = self.rows._replace(stride=self.column_stride)
        return Matrix(rows, self.rows.stride, self.column_count, self.row_count)

    def skip(self, row_count: int, column_count: int) -> Operand:
        """Return the rows that start at the element (`row_count`, `column_count`)."""
        rows = self.rows.skip(row_count)
        return rows._replace(offset=rows.offset + column_count * self.column_stride)


def generate_affine(
    inputs: Operand, weights: Matrix, bias: Operand, result: Operand, tile_size: int
) -> list[Instruction]:
    """Generate `result = inputs @ weights + bias`, with `tile_size` outputs in registers."""
    instructions = []
    remainder = weights.column_count % tile_size
    for start, count, size in _split_into_tiles(weights.column_count, tile_size, remainder):
        tile = range(size)
        products = [
            "value = load(VECTOR, inputs + i * inputs_stride)",
            "row = weights + i * weights_stride + j * column_stride",
            *(
                f"sum_{k} = apply('fma', value, "
                f"load_broadcast(VECTOR, row + {k} * column_stride), sum_{k})"
                for k in tile
            ),
        ]
        lines = [
            *(f"sum_{k} = load(VECTOR, bias + (j + {k}) * bias_stride)" for k in tile),
            *_loop("i", "input_count", products),
            *(f"store(result + (j + {k}) * result_stride, sum_{k})" for k in tile),
        ]
        sizes = {
            "input_count": weights.row_count,
            "output_count": count,
            "column_stride": weights.column_stride,
        }
        operands = {
            "inputs": inputs,
            "weights": weights.skip(0, start),
            "bias": bias.skip(start),
            "result": result.skip(start),
        }
        lines = _loop("j", f"0, output_count, {size}", lines)
        instructions.append(_build_instruction(sizes, operands, lines))
    return instructions


def generate_weight_gradient(
    inputs: Operand, adjoint: Operand, gradient: Matrix, has_wide_registers: bool
) -> list[Instruction]:
    """Generate `gradient += inputs.T @ adjoint`, summed over the lanes and several time steps.

    The columns of `gradient` are consecutive. Without `has_wide_registers`, vectors are processed
    in segments of 256 bits, which leaves enough registers for a tile of 2 x 4 sums.
    """
    instructions = []
    tile_height, vector = (4, "VECTOR") if has_wide_registers else (2, "SEGMENT")
    for row_start, row_count, row_size in _split_into_tiles(gradient.row_count, tile_height):
        for column_start, column_count, column_size in _split_into_tiles(gradient.column_count, 4):
            sizes = {
                "input_count": row_count,
                "output_count": column_count,
                "column_stride": gradient.column_stride,
                "inputs_register": STEP_STRIDES + inputs.region,
                "adjoint_register": STEP_STRIDES + adjoint.region,
            }
            operands = {
                "inputs": inputs.skip(row_start),
                "adjoint": adjoint.skip(column_start),
                "gradient": gradient.skip(row_start, column_start),
            }
            lines = _generate_outer_products(range(row_size), range(column_size), vector)
            instructions.append(_build_instruction(sizes, operands, lines))
    return instructions


def _generate_outer_products(rows: range, columns: range, vector: str) -> list[str]:
    products = [
        *(f"x_{r} = load({vector}, x + {r} * inputs_stride + segment)" for r in rows),
        *(f"y_{c} = load({vector}, y + {c} * adjoint_stride + segment)" for c in columns),
        *(f"sum_{r}{c} = apply('fma', x_{r}, y_{c}, sum_{r}{c})" for r in rows for c in columns),
    ]
    time_step = [
        "x = inputs + i * inputs_stride + step * inputs_step",
        "y = adjoint + j * adjoint_stride + step * adjoint_step",
        *_loop("segment", f"0, VECTOR_BYTES, {vector}_BYTES", products),
    ]
    tile = [
        " = ".join(f"sum_{r}{c}" for r in rows for c in columns) + f" = broadcast({vector}, 0.0)",
        *_loop("step", "step_count", time_step),
        *(
            f"add_lane_sums(gradient + (i + {r}) * gradient_stride + j * column_stride, "
            f"{', '.join(f'sum_{r}{c}' for c in columns)})"
            for r in rows
        ),
    ]
    row_tiles = _loop("i", f"0, input_count, {len(rows)}", tile)
    return [
        "inputs_step = load_integer(registers, inputs_register)",
        "adjoint_step = load_integer(registers, adjoint_register)",
        f"step_count = load_integer(registers, {STEP_COUNT})",
        *_loop("j", f"0, output_count, {len(columns)}", row_tiles),
    ]


def _split_into_tiles(
    count: int, tile_size: int, remainder_tile_size: int = 1
) -> list[tuple[int, int, int]]:
    """Return the (start, count, tile size) of the full tiles and of the remainder, if not empty."""
    remainder = count % tile_size
    parts = (0, count - remainder, tile_size), (count - remainder, remainder, remainder_tile_size)
    return [part for part in parts if part[1]]


def _loop(index: str, bounds: str, body: Sequence[str]) -> list[str]:
    return [f"for {index} in range({bounds}):", *(f"    {line}" for line in body)]


def _build_instruction(
    sizes: dict[str, int], operands: dict[str, Operand], body: Sequence[str]
) -> Instruction:
    lines = [f"{name} = load_integer(arguments, {index})" for index, name in enumerate(sizes)]
    arguments = list(sizes.values())
    for name, operand in operands.items():
        region, offset, stride = (
            f"load_integer(arguments, {len(arguments) + index})" for index in range(3)
        )
        lines += [
            f"{name} = load_integer(registers, {region}) + {offset}",
            f"{name}_stride = {stride}",
        ]
        arguments += operand
    source = "".join(f"    {line}\n" for line in [*lines, *body])
    return Instruction(f"def run_instruction(arguments, registers):\n{source}", tuple(arguments))
