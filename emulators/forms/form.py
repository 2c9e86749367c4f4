"""The base class of the forms."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from emulators.ops.interface import Array, Arrays, Operations

Parameters = Mapping[str, Array]


@dataclass(frozen=True)
class Form(ABC):
    """A family of functions. Its fields are its structure, and are saved as JSON.

    Parameters are stored separately, as arrays with three axes, the first over stacked models.

    Attributes:
        by_output: The parameters whose last axis is the output, if a model can have several.
        input_weights: The parameters [model, input, unit] that multiply the inputs, if the form
            reads the inputs in no other way.
        supports_float32: Whether `step` is accurate in float32. It is not if large terms cancel,
            as those of a least-squares fit can. A float32 result is then rounded from float64.
    """

    by_output: ClassVar[tuple[str, ...]] = ()
    input_weights: ClassVar[tuple[str, ...]] = ()
    supports_float32: ClassVar[bool] = False

    @abstractmethod
    def step(
        self, ops: Operations, parameters: Parameters, state: Arrays, inputs: Array
    ) -> tuple[Arrays, Array]:
        """Compute the forward pass. The function is pure.

        Args:
            ops: The back end. Apart from arithmetic and slices of the last axis, arrays that depend
                on `state` or `inputs` may be passed only to its methods.
            parameters: The fitted arrays by name, each with the models on its first axis.
            state: The arrays [model, scenario, feature] that the previous call returned.
            inputs: Standardised inputs [model, row, input]. The rows are one year or several.

        Returns:
            The next state, and standardised outputs [model, row, output].
        """

    def get_state_widths(self, parameters: Parameters) -> tuple[int, ...]:
        """Describe the state that `step` carries between time steps, which starts at zero.

        Args:
            parameters: The fitted arrays, by name.

        Returns:
            The feature count of each array. The default is no state.
        """
        return ()

    @property
    def lookback_steps(self) -> float:
        """The number of earlier time steps that an output depends on, which may be infinite."""
        return 0
