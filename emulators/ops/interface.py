"""The array operations that every forward pass is written in, each declared once.

Arrays have three axes, [model, row, feature], and an axis of length one broadcasts. Rows are
year-major: all scenarios of one year, then all of the next. Besides the methods of `Operations`, a
forward pass may use only `+`, `-`, `*`, `/` and slices of the last axis.

A decorated method is a primitive, and its decorator enters it in `PRIMITIVES` with its adjoint.
Tracing, differentiation and the generated kernels read that table. Each back end implements the
abstract methods.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from emulators.ops import adjoints

# A NumPy array, a PyTorch tensor or a traced array, depending on the back end.
Array = Any
Arrays = tuple[Array, ...]
ScanFunction = Callable[[Arrays, Array], tuple[Arrays, Array]]


@dataclass(frozen=True)
class Primitive:
    """An entry of the table of operations.

    Attributes:
        compute_adjoints: Maps the result's adjoint, the result and the arguments to the adjoints
            of the leading arguments. Later arguments are constants.
        is_elementwise: Whether each element of the result depends on that element of the arguments
            alone. `compute_adjoints` then uses only arithmetic and `==`, so it also applies to the
            symbolic values from which kernels are generated.
    """

    compute_adjoints: Callable[..., Iterable[Array]]
    is_elementwise: bool


PRIMITIVES: dict[str, Primitive] = {}


def _declare[Method: Callable[..., Array]](
    compute_adjoints: Callable[..., Iterable[Array]], *, elementwise: bool = False
) -> Callable[[Method], Method]:
    def register_method(method: Method) -> Method:
        PRIMITIVES[method.__name__] = Primitive(compute_adjoints, elementwise)
        return method

    return register_method


class Operations(ABC):
    """The interface of a back end. In the adjoints, `y` is the result and `dy` its adjoint."""

    @_declare(lambda dy, y, a, b: (dy, dy), elementwise=True)
    def add(self, left: Array, right: Array) -> Array:
        """Return `left + right`."""
        return left + right

    @_declare(lambda dy, y, a, b: (dy, -dy), elementwise=True)
    def subtract(self, left: Array, right: Array) -> Array:
        """Return `left - right`."""
        return left - right

    @_declare(lambda dy, y, a, b: (dy * b, dy * a), elementwise=True)
    def multiply(self, left: Array, right: Array) -> Array:
        """Return `left * right`."""
        return left * right

    @_declare(lambda dy, y, a, b: (dy / b, dy * (-y / b)), elementwise=True)
    def divide(self, left: Array, right: Array) -> Array:
        """Return `left / right`."""
        return left / right

    @_declare(lambda dy, y, x: (dy * y,), elementwise=True)
    @abstractmethod
    def exp(self, values: Array) -> Array:
        """Return the exponential."""

    @_declare(lambda dy, y, x: (dy / x,), elementwise=True)
    @abstractmethod
    def log(self, values: Array) -> Array:
        """Return the natural logarithm."""

    @_declare(lambda dy, y, x: (dy * (1 - y * y),), elementwise=True)
    @abstractmethod
    def tanh(self, values: Array) -> Array:
        """Return the hyperbolic tangent."""

    @_declare(lambda dy, y, x: (dy * (y * (1 - y)),), elementwise=True)
    @abstractmethod
    def sigmoid(self, values: Array) -> Array:
        """Return `1 / (1 + exp(-values))`."""

    def silu(self, values: Array) -> Array:
        """Return `values * sigmoid(values)`."""
        return values * self.sigmoid(values)

    @_declare(lambda dy, y, x: (dy * (y == x),), elementwise=True)
    @abstractmethod
    def relu(self, values: Array) -> Array:
        """Return `max(values, 0)`. It is not smooth, so the Pyomo export refuses it."""

    @_declare(lambda dy, y, x, lower, upper: (dy * (y == x),), elementwise=True)
    @abstractmethod
    def clip(self, values: Array, lower: np.ndarray, upper: np.ndarray) -> Array:
        """Limit `values` to the constant bounds `lower` and `upper`, which may be infinite."""

    @_declare(adjoints.backpropagate_affine)
    @abstractmethod
    def affine(self, inputs: Array, weights: Array, bias: Array) -> Array:
        """Return `inputs @ weights + bias`, for `weights` [model, feature, output]."""

    @_declare(adjoints.backpropagate_softmax)
    @abstractmethod
    def softmax(self, values: Array) -> Array:
        """Return the exponentials, normalised to a sum of one over the features."""

    @_declare(adjoints.backpropagate_sum)
    @abstractmethod
    def sum(self, values: Array) -> Array:
        """Return the sum over the features, [model, row, 1]."""

    @_declare(adjoints.backpropagate_concatenate)
    @abstractmethod
    def concatenate(self, parts: Sequence[Array]) -> Array:
        """Join the features of `parts`, whose model and row axes are equal."""

    @_declare(adjoints.backpropagate_take)
    @abstractmethod
    def take(self, values: Array, features: np.ndarray) -> Array:
        """Select the same feature indices, `features` [feature], from every model."""

    @_declare(adjoints.backpropagate_take)
    @abstractmethod
    def gather(self, values: Array, features: np.ndarray) -> Array:
        """Select each model's `features` [model, feature] from `values` [1, row, feature]."""

    @_declare(adjoints.backpropagate_scatter_add)
    @abstractmethod
    def scatter_add(self, total: Array, values: Array, indices: np.ndarray) -> Array:
        """Add `values` [model, row, output] to `total` [1, row, feature], and return the sum.

        `indices` [model, output] are distinct features. `total` may be overwritten.
        """

    @abstractmethod
    def scan(self, cell: ScanFunction, state: Arrays, inputs: Array) -> tuple[Arrays, Array]:
        """Apply `cell` to each year of `inputs` in turn, and return the last state and all outputs.

        `cell` maps a state and one year's rows to the next state and that year's output. Each
        array of the state has one row for each scenario.
        """


# A forward pass with its parameters bound: from a state and inputs to the next state and outputs.
StackStep = Callable[[Operations, Arrays, Array], tuple[Arrays, Array]]

# `values[..., start:stop]` has no method. A trace records it with the arguments `values, start`.
PRIMITIVES["slice"] = Primitive(adjoints.backpropagate_slice, is_elementwise=False)
