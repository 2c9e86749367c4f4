"""The back end that records a forward pass, for derivatives, exports and kernels.

A trace covers one time step of each call, so its rows are scenarios. A result that depends on no
traced array is evaluated at once, and enters the trace as a constant.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partialmethod
from types import EllipsisType

import numpy as np

from emulators.ops.interface import PRIMITIVES, Array, Arrays, Operations, ScanFunction
from emulators.ops.numpy_backend import NUMPY


@dataclass(frozen=True, eq=False)
class TracedArray:
    """A node of a trace.

    Attributes:
        value: The array, [model, row, feature].
        operation: The key in `PRIMITIVES` of the operation that computed it, or "input" for a leaf.
        arguments: The operation's arguments, which are traced arrays or constants.
        creation_index: Increases with each node, so it orders a trace topologically.
    """

    value: np.ndarray
    operation: str = "input"
    arguments: Arrays = ()
    creation_index: int = field(default_factory=itertools.count().__next__)

    # NumPy then delegates `array * traced` to the reflected methods below.
    __array_ufunc__ = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    def __getitem__(self, key: tuple[EllipsisType, slice]) -> TracedArray:
        if not (isinstance(key, tuple) and len(key) == 2 and key[0] is ...):
            raise TypeError(f"A traced array supports only `[..., start:stop]`; got {key!r}.")
        start, _, stride = key[1].indices(self.shape[-1])
        if stride != 1:
            return TRACER.take(self, np.arange(self.shape[-1])[key[1]])
        return TracedArray(self.value[key], "slice", (self, start))

    def __neg__(self) -> TracedArray:
        return -1.0 * self

    def _record_binary(self, operation: str, other: Array, reflected: bool = False) -> TracedArray:
        operands = (other, self) if reflected else (self, other)
        return getattr(TRACER, operation)(*operands)

    __add__ = __radd__ = partialmethod(_record_binary, "add")
    __mul__ = __rmul__ = partialmethod(_record_binary, "multiply")
    __sub__ = partialmethod(_record_binary, "subtract")
    __rsub__ = partialmethod(_record_binary, "subtract", reflected=True)
    __truediv__ = partialmethod(_record_binary, "divide")
    __rtruediv__ = partialmethod(_record_binary, "divide", reflected=True)


def get_value(array: Array) -> Array:
    """Return the value of a traced array, or a constant unchanged."""
    return array.value if isinstance(array, TracedArray) else array


def sort_topologically(results: Iterable[Array]) -> list[TracedArray]:
    """Return the traced `results` and all nodes that they depend on, arguments before results."""
    visited: set[TracedArray] = set()
    pending = list(results)
    while pending:
        if isinstance(array := pending.pop(), TracedArray) and array not in visited:
            visited.add(array)
            pending += array.arguments
    return sorted(visited, key=lambda array: array.creation_index)


def record_operation(operation: str, evaluate: Callable[..., Array], *arguments: Array) -> Array:
    """Apply `evaluate` to the arguments' values, and return a node if any argument is traced."""
    value = evaluate(*map(get_value, arguments))
    is_traced = any(isinstance(argument, TracedArray) for argument in arguments)
    return TracedArray(value, operation, arguments) if is_traced else value


class _TracerBase(Operations):
    """The operations that are not recorded by applying NumPy's method to their arguments."""

    def concatenate(self, parts: Sequence[Array]) -> Array:
        return record_operation("concatenate", lambda *values: NUMPY.concatenate(values), *parts)

    def scatter_add(self, total: Array, values: Array, indices: np.ndarray) -> Array:
        def add_to_copy(initial: np.ndarray, *arguments: np.ndarray) -> np.ndarray:
            return NUMPY.scatter_add(initial.copy(), *arguments)

        return record_operation("scatter_add", add_to_copy, total, values, indices)

    def scan(self, cell: ScanFunction, state: Arrays, inputs: Array) -> tuple[Arrays, Array]:
        return cell(state, inputs)


def _make_recording_method(operation: str) -> Callable[..., Array]:
    evaluate = getattr(NUMPY, operation)
    return lambda _, *arguments: record_operation(operation, evaluate, *arguments)


Tracer = type(
    "Tracer",
    (_TracerBase,),
    {
        operation: _make_recording_method(operation)
        for operation in PRIMITIVES
        if operation in vars(Operations) and operation not in vars(_TracerBase)
    },
)
TRACER: Operations = Tracer()
