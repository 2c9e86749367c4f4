"""From the trace of one time step to the instructions of its forward and reverse passes."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from emulators.ops.interface import PRIMITIVES, Array, Arrays, Operations
from emulators.ops.kernels import source
from emulators.ops.kernels.source import Expression, Instruction, Matrix, Operand, Region, make_load
from emulators.ops.tracing import TracedArray, Tracer, record_operation, sort_topologically

# The signature of `Form.step`.
StepFunction = Callable[[Operations, Mapping[str, Array], Arrays, Array], tuple[Arrays, Array]]

# Bounds the compilation time and the register pressure of one function.
MAX_FUSED_OPERATIONS = 10
# A matrix product keeps this many registers of sums, which hides the latency of a multiply-add.
ACCUMULATOR_COUNT = 8


class UnsupportedStepError(ValueError):
    """The step function does something that a kernel cannot."""


class _KernelTracer(Tracer):
    """Expands `softmax`, so that its exponential is fused and its adjoint follows."""

    def softmax(self, values: Array) -> Array:
        maximum = record_operation("maximum", partial(np.max, axis=-1, keepdims=True), values)
        weights = self.exp(values - maximum)
        return weights / self.sum(weights)


@dataclass
class Sections:
    """The instructions, by when they run."""

    setup: list[Instruction] = field(default_factory=list)  # Once for each model
    forward: list[Instruction] = field(default_factory=list)  # For each time step
    backward: list[Instruction] = field(default_factory=list)  # For each time step, in reverse
    weight_gradients: list[Instruction] = field(default_factory=list)  # For several time steps
    bias_gradients: list[Instruction] = field(default_factory=list)  # Once for each model


class Lowering:
    """Traces `step`, and generates its instructions. Most arguments are those of `Kernel`.

    `number_bytes` is the size of the dtype, and `register_bytes` that of a SIMD register.

    Attributes:
        sections: The instructions.
        sizes: The bytes that each region needs, for one model and one time step.
        constants: The arrays [model or 1, number] of the region `CONSTANTS`, in order.
        indices: The same for the region `INDICES`.
        output_count: The feature count of the step's output.
    """

    def __init__(
        self,
        step: StepFunction,
        parameters: Mapping[str, np.ndarray],
        state: Sequence[np.ndarray],
        input_count: int,
        number_bytes: int,
        lane_count: int,
        register_bytes: int,
        parameter_gradients: bool,
        input_gradients: bool,
    ) -> None:
        self.sections = Sections()
        self.sizes: Counter[Region] = Counter()
        self.constants: list[np.ndarray] = []
        self.indices: list[np.ndarray] = []
        self._number_bytes, self._vector_bytes = number_bytes, number_bytes * lane_count
        self._register_bytes = min(register_bytes, self._vector_bytes)
        self._has_wide_registers = register_bytes >= 64
        self._values: dict[object, Operand] = {}
        self._adjoints: dict[TracedArray, Operand] = {}
        self._matrices: dict[object, Matrix] = {}

        traced_parameters = {name: TracedArray(array[:1]) for name, array in parameters.items()}
        traced_state = tuple(TracedArray(array[:, :1]) for array in state)
        inputs = TracedArray(np.ones((1, 1, input_count)))
        with np.errstate(all="ignore"):  # Only the shapes of the traced values matter.
            next_state, outputs = step(_KernelTracer(), traced_parameters, traced_state, inputs)
        self.output_count = outputs.shape[-1]
        # Constants are keyed by identity, so the trace stays referenced while it is lowered.
        self._nodes = sort_topologically([outputs, *next_state])

        for leaf in traced_parameters.values():
            self._matrices[leaf] = self._allocate_matrix(Region.PARAMETERS, *leaf.shape[1:])
        self._bind_leaf(inputs, Region.INPUT, Region.INPUT_ADJOINT)
        for leaf in traced_state:
            self._bind_leaf(leaf, Region.STATE, Region.STATE_ADJOINT)
        self._differentiated = self._find_dependents(
            [
                *(traced_parameters.values() if parameter_gradients else ()),
                *([inputs] if input_gradients else ()),
                *(traced_state if parameter_gradients or input_gradients else ()),
            ]
        )

        # Nodes are lowered last first. A node then has a buffer only if a consumer requested one.
        self._lower_result(outputs, self.output_count, Region.OUTPUT, Region.OUTPUT_ADJOINT)
        for array, leaf in zip(next_state, traced_state, strict=True):
            self._lower_result(array, leaf.shape[-1], Region.NEXT_STATE, Region.NEXT_STATE_ADJOINT)
        for group in reversed(_fuse_nodes(self._nodes)):
            if _is_elementwise(group[0]):
                self._lower_elementwise(group)
            else:
                self._lower_node(group[0])
        self.sections.forward.reverse()

    def _find_dependents(self, leaves: Iterable[TracedArray]) -> set[TracedArray]:
        dependents = set(leaves)
        for node in self._nodes:
            # The maximum cancels out of a softmax, so it needs no adjoint.
            if node.operation != "maximum" and dependents.intersection(_get_traced_arguments(node)):
                dependents.add(node)
        return dependents

    def _is_differentiated(self, array: Array) -> bool:
        return isinstance(array, TracedArray) and array in self._differentiated

    def _allocate(self, region: Region, count: int, element_bytes: int = 0) -> Operand:
        """Reserve `count` elements, which are vectors by default."""
        element_bytes = element_bytes or self._vector_bytes
        offset = self.sizes[region]
        self.sizes[region] += count * element_bytes
        return Operand(region, offset, element_bytes if count > 1 else 0)

    def _allocate_matrix(self, region: Region, row_count: int, column_count: int) -> Matrix:
        rows = self._allocate(region, row_count, column_count * self._number_bytes)
        return Matrix(rows, self._number_bytes, row_count, column_count)

    def _bind_leaf(self, leaf: TracedArray, region: Region, adjoint_region: Region) -> None:
        self._values[leaf] = self._allocate(region, leaf.shape[-1])
        self._adjoints[leaf] = self._allocate(adjoint_region, leaf.shape[-1])

    def _get_matrix(self, array: Array) -> Matrix:
        """Return the numbers of a parameter or a constant."""
        if (key := _get_key(array)) in self._matrices:
            return self._matrices[key]
        if isinstance(array, TracedArray):
            raise UnsupportedStepError(
                f"The weights of `affine` are the result of `{array.operation}`; "
                "expected a parameter or a constant."
            )
        # Transposed, the weights of each output are consecutive, as the forward pass reads them.
        transposed = np.array(array, copy=None, ndmin=3).mT
        self.constants.append(transposed.reshape(len(transposed), -1))
        matrix = self._allocate_matrix(Region.CONSTANTS, *transposed.shape[1:]).transpose()
        self._matrices[key] = matrix
        return matrix

    def _get_row(self, array: Array) -> tuple[int, Operand]:
        """Return the feature count and the numbers of a parameter or constant with one row."""
        matrix = self._get_matrix(array).transpose()
        if matrix.column_count != 1:
            raise UnsupportedStepError(
                f"An operand has {matrix.column_count} rows; expected 1, except for weights."
            )
        return matrix.row_count, matrix.rows

    def _get_value(self, array: Array) -> Operand:
        if (key := _get_key(array)) not in self._values:
            if not isinstance(array, TracedArray) or not array.arguments:
                count, numbers = self._get_row(array)
                self._values[key] = operand = self._allocate(Region.STATIC, count)
                self.sections.setup.append(source.generate_broadcast(count, numbers, operand))
            elif array.operation == "slice":
                self._values[key] = _slice_operand(self._get_value(array.arguments[0]), array)
            else:
                self._values[key] = self._allocate(Region.FRAME, array.shape[-1])
        return self._values[key]

    def _get_adjoint(self, node: TracedArray) -> Operand:
        if node not in self._adjoints:
            if not node.arguments:
                count, numbers = self._get_row(node)
                self._adjoints[node] = operand = self._allocate(Region.STATIC, count)
                gradient = numbers._replace(region=Region.GRADIENT)
                self.sections.setup.append(source.generate_loop(count, [(operand, 0.0)]))
                self.sections.bias_gradients.append(
                    source.generate_lane_sums(count, operand, gradient)
                )
            elif node.operation == "slice":
                self._adjoints[node] = _slice_operand(self._get_adjoint(node.arguments[0]), node)
            else:
                self._adjoints[node] = self._allocate(Region.FRAME_ADJOINT, node.shape[-1])
        return self._adjoints[node]

    def _copy(self, array: Array, count: int, destination: Operand) -> None:
        stores = [(destination, make_load(self._get_value(array)))]
        self.sections.forward.append(source.generate_loop(count, stores))

    def _add_to_adjoint(self, array: Array, count: int, contribution: Operand) -> None:
        if self._is_differentiated(array):
            additions = [(self._get_adjoint(array), make_load(contribution))]
            self.sections.backward.append(source.generate_loop(count, additions=additions))

    def _lower_result(self, array: Array, count: int, region: Region, adjoint: Region) -> None:
        if np.shape(array.value if isinstance(array, TracedArray) else array)[-1] != count:
            raise UnsupportedStepError(f"The next state has a shape other than [..., {count}].")
        self._copy(array, count, self._allocate(region, count))
        self._add_to_adjoint(array, count, self._allocate(adjoint, count))

    def _lower_elementwise(self, group: Sequence[TracedArray]) -> None:
        count = group[0].shape[-1]
        loads: dict[object, Expression] = {}

        def get_load(array: Array) -> Expression:
            load = Expression("load", (partial(self._get_value, array),))
            return loads.setdefault(_get_key(array), load)

        adjoints = {
            node: make_load(self._adjoints[node]) for node in group if node in self._adjoints
        }
        for node in reversed(group):
            if node not in adjoints:
                continue
            contributions = PRIMITIVES[node.operation].compute_adjoints(
                adjoints.pop(node), get_load(node), *map(get_load, node.arguments)
            )
            for argument, term in zip(node.arguments, contributions, strict=False):
                if self._is_differentiated(argument):
                    adjoints[argument] = adjoints[argument] + term if argument in adjoints else term
        if adjoints:
            additions = [(self._get_adjoint(node), term) for node, term in adjoints.items()]
            self.sections.backward.append(source.generate_loop(count, additions=additions))

        for node in group:
            loads[node] = Expression(node.operation, tuple(map(get_load, node.arguments)))
        stores = [(self._values[node], loads[node]) for node in group if node in self._values]
        self.sections.forward.append(source.generate_loop(count, stores))

    def _lower_node(self, node: TracedArray) -> None:
        first, *others = node.arguments
        result, adjoint = self._get_value(node), self._adjoints.get(node)
        match node.operation:
            case "affine":
                self._lower_affine(result, adjoint, first, *others)
            case "take" | "gather":
                self._lower_take(result, adjoint, first, *others)
            case "concatenate":
                start = 0
                for part in node.arguments:
                    self._copy(part, part.shape[-1], result.skip(start))
                    if adjoint:
                        self._add_to_adjoint(part, part.shape[-1], adjoint.skip(start))
                    start += part.shape[-1]
            case "sum" | "maximum":
                operation = "add" if node.operation == "sum" else "maximum"
                self.sections.forward.append(
                    source.generate_reduction(
                        operation, first.shape[-1], self._get_value(first), result
                    )
                )
                if adjoint:
                    self._add_to_adjoint(first, first.shape[-1], adjoint)
            case operation:
                raise UnsupportedStepError(
                    f"`{operation}` combines several models, and a kernel runs one at a time."
                )

    def _lower_affine(
        self, result: Operand, adjoint: Operand | None, inputs: Array, weights: Array, bias: Array
    ) -> None:
        matrix, values = self._get_matrix(weights), self._get_value(inputs)
        tile_size = ACCUMULATOR_COUNT * self._register_bytes // self._vector_bytes
        generate = partial(source.generate_affine, tile_size=tile_size)
        self.sections.forward += generate(values, matrix, self._get_value(bias), result)
        if not adjoint:
            return
        self._add_to_adjoint(bias, matrix.column_count, adjoint)
        if self._is_differentiated(inputs):
            total = self._get_adjoint(inputs)
            self.sections.backward += generate(adjoint, matrix.transpose(), total, total)
        if self._is_differentiated(weights):
            gradient = matrix._replace(rows=matrix.rows._replace(region=Region.GRADIENT))
            self.sections.weight_gradients += source.generate_weight_gradient(
                values, adjoint, gradient, self._has_wide_registers
            )

    def _lower_take(
        self, result: Operand, adjoint: Operand | None, values: Array, features: np.ndarray
    ) -> None:
        # Indexing checks the bounds, and resolves negative indices.
        table = np.arange(values.shape[-1])[np.atleast_2d(features)]
        self.indices.append(table)
        count = table.shape[1]
        indices = self._allocate(Region.INDICES, count, element_bytes=8)
        self.sections.forward.append(
            source.generate_take(count, self._get_value(values), indices, result)
        )
        if adjoint:
            self.sections.backward.append(
                source.generate_take(
                    count, self._get_adjoint(values), indices, adjoint, is_adjoint=True
                )
            )


def _get_key(array: Array) -> object:
    return array if isinstance(array, TracedArray) else id(array)


def _get_traced_arguments(node: TracedArray) -> list[TracedArray]:
    return [argument for argument in node.arguments if isinstance(argument, TracedArray)]


def _is_elementwise(node: TracedArray) -> bool:
    return node.operation in PRIMITIVES and PRIMITIVES[node.operation].is_elementwise


def _slice_operand(operand: Operand, node: TracedArray) -> Operand:
    operand = operand.skip(node.arguments[1])
    return operand if node.shape[-1] > 1 else operand._replace(stride=0)


def _fuse_nodes(nodes: Iterable[TracedArray]) -> list[list[TracedArray]]:
    """Group consecutive elementwise nodes of one width. Leaves and slices need no instruction."""
    groups: list[list[TracedArray]] = []
    is_open = False
    for node in nodes:
        if node.operation == "slice":
            # A slice reads other features than the current one, so its argument must be complete.
            is_open = is_open and node.arguments[0] not in groups[-1]
        elif node.arguments:
            is_elementwise = _is_elementwise(node)
            if is_open and is_elementwise and node.shape[-1] == groups[-1][0].shape[-1]:
                groups[-1].append(node)
            else:
                groups.append([node])
            is_open = is_elementwise and len(groups[-1]) < MAX_FUSED_OPERATIONS
    return groups
