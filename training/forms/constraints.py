"""The declarations of a target that enter its fit, resolved to the inputs of a training set."""

from dataclasses import dataclass

import numpy as np

from emulators.model.input_map import FixedInputs, InputMap
from emulators.model.target_transforms import TargetTransform


@dataclass(frozen=True, eq=False)
class Constraints:
    """The declarations that all targets of a training set share. It is falsy if there is none.

    Indices refer to the columns of the training set's input map, before any memory features.

    Attributes:
        transform: The scale on which the targets are fitted.
        zero_at: The inputs and their values at which the targets are zero.
        increasing: The inputs with which the targets never decrease.
        input_range: The bounds [2, column] within which `increasing` holds. They are those of the
            complete ensemble in every fold. The default is the training set's range.
        history_range: The same, including the earlier years that memory reads.
    """

    transform: TargetTransform | None = None
    zero_at: FixedInputs = ()
    increasing: tuple[int, ...] = ()
    input_range: np.ndarray | None = None
    history_range: np.ndarray | None = None

    def __bool__(self) -> bool:
        return bool(self.transform or self.zero_at or self.increasing)

    @property
    def has_free_increasing_input(self) -> bool:
        """Whether an increasing input also varies on the reference path of `zero_at`.

        A difference of two increasing functions need not increase with such an input.
        """
        return bool(self.zero_at) and not set(self.increasing) <= dict(self.zero_at).keys()

    def build_increasing_mask(self, input_map: InputMap) -> np.ndarray:
        """Return the mask [input] of the increasing inputs and their memory features.

        Each memory feature increases with every year's value of its input, so a function that
        increases with all of these does too.
        """
        return np.isin(input_map.source_indices, self.increasing)


NO_CONSTRAINTS = Constraints()
