"""Reading a table of members: a row per draw, with `structure`, parameters and forcing scales."""

from collections.abc import Iterable
from dataclasses import fields

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from physics.ebm.nonlinear_two_layer import NonlinearTwoLayer
from physics.ebm.one_layer import STRUCTURES, OneLayer


def build_model(members: pd.DataFrame, dtype: DTypeLike = float) -> OneLayer:
    """Return the model with the parameters in `members`: two layers if it has `exchange`."""
    model_class = NonlinearTwoLayer if "exchange" in members else OneLayer
    return model_class(**{x.name: members[x.name].to_numpy(dtype) for x in fields(model_class)})


def get_forcing_scales(
    members: pd.DataFrame, components: Iterable[str], dtype: DTypeLike = float
) -> np.ndarray:
    """Return the scale factors of `members` for the forcing's `components`, [component, member]."""
    return np.array([members[f"{name}_scale"].to_numpy() for name in components], dtype)


def get_parameter_structure(parameter: str) -> str | None:
    """Return the only structure that uses `parameter`, or None if all structures use it."""
    if parameter == "memory_time":
        return "slow_feedback"
    return parameter if parameter in STRUCTURES else None
