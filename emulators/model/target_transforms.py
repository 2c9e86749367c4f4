"""The scales on which a skewed target can be fitted, and their inverses."""

from typing import Literal

import numpy as np

from emulators.ops.interface import Array, Operations

TargetTransform = Literal["log", "asinh"]


def apply_transform(transform: TargetTransform, values: np.ndarray) -> np.ndarray:
    """Return the natural logarithm or the inverse hyperbolic sine of `values`."""
    return np.log(values) if transform == "log" else np.arcsinh(values)


def invert_transform(ops: Operations, transform: TargetTransform | None, values: Array) -> Array:
    """Return the inverse of `transform`, which is increasing, on any back end."""
    if transform is None:
        return values
    if transform == "log":
        return ops.exp(values)
    return 0.5 * (ops.exp(values) - ops.exp(-values))
