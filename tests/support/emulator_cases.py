"""Small emulators on synthetic data.

`fit_emulator` has one for each form and each option that changes its structure. `build_shape_case`
has a linear one with known coefficients for each shape of ensemble.
"""

from functools import cache

import numpy as np
import pandas as pd

from emulators import Emulator
from emulators.data.ensemble import Target
from emulators.forms.polynomial import Polynomial
from emulators.model.error_model import Intervals
from emulators.model.input_map import InputMap
from emulators.model.inputs import Inputs, Variable
from emulators.model.memory import Memory
from emulators.model.outputs import Outputs, Sector
from emulators.model.ranges import TrainingRange
from emulators.model.stack import ModelStack
from tests.support import synthetic
from training.fitting import fit

NETWORK = {"hidden": [6, 5], "epochs": 4}
CASES = {
    "ols1": {"form": "ols1"},
    "ols2": {"form": "ols2"},
    "ols2i": {"form": "ols2i"},
    "memory": {
        "form": "ols2",
        "ridge": 1e-4,
        "memory": {"means": 5, "lags": 2, "cumulative": True},
    },
    "filters": {"form": "ols2", "ridge": 1e-4, "memory": {"filters": [3, 20]}},
    "stepwise": {"form": "ols2i", "stepwise": True},
    "mlp": {"form": "mlp", **NETWORK},
    "shared": {"form": "mlp", "shared": True, "seeds": 2, "activation": "tanh", **NETWORK},
    "lstm": {"form": "lstm", **NETWORK},
    "window": {"form": "lstm", "window": 4, **NETWORK},
    "anfis": {"form": "anfis"},
    "gp": {"form": "gp", "inducing": 16, "sample": 60},
    "auto": {"form": "auto"},
}
COMMON = {
    "inputs": ["global_temperature", "gdp", "year"],
    "variables": {
        "global_temperature": {"unit": "K", "relative_to": [2001, 2005]},
        "gdp": {"unit": "billion US$2005", "transform": "log_ratio", "relative_to": 2001},
    },
    "targets": {"*": {"unit": "% of GDP", "sign": "loss", "bounds": [-0.1, None]}},
    "cv": [{"random": {"folds": 2}}],
}


@cache
def fit_emulator(case):
    return fit(synthetic.build_ensemble(), **COMMON, **CASES[case])


def build_baseline(steps):
    """Return the base-period means of the result of `synthetic.iterate_steps`."""
    warming = sum(step["global_temperature"] for step in steps[:5]) / 5
    return {"global_temperature": warming, "gdp": steps[0]["gdp"]}


SHAPE_CASES = "static", "no_time_axis", "grid", "monthly"
WARMING = Variable("warming")
STATIC_VARIABLES = (
    Variable("sensitivity", is_static=True),
    Variable("gcm", is_static=True, categories=("cool", "hot")),
)


def build_linear_emulator(variables, coefficients, memory=(), coordinates=None, **fields):
    """Return an emulator whose target i is (i + 1) times `coefficients` @ inputs.

    `memory` applies to the first input. The training range is 0 to 10, in 2000-2050.
    """
    inputs, coordinates = Inputs(tuple(variables)), coordinates or {}
    regions = [
        " ".join(value if name == "region" else f"{name}={value:g}" for name, value in row.items())
        for row in pd.DataFrame(coordinates).to_dict("records")
    ] or ["north", "south"]
    target_count, column_count = len(regions), len(inputs.columns)
    ones = np.ones((1, 1, target_count))
    slopes = np.outer(coefficients, np.arange(1.0, target_count + 1))[None]
    stack = ModelStack(
        Polynomial("linear"),
        {"coefficients": slopes, "intercept": 0 * ones},
        InputMap(np.arange(column_count)[None], tuple(memory), 1 if memory else 0),
        center=np.zeros((1, 1, len(coefficients))),
        scale=np.ones((1, 1, len(coefficients))),
        targets=np.arange(target_count)[None],
        mean=0 * ones,
        std=ones,
        weight=ones,
    )
    outputs = Outputs(
        tuple(Target("loss", region) for region in regions),
        {"loss": Sector("% of GDP")},
        Intervals(*np.outer([0, 0.5, 0], np.ones(target_count))),
        coordinates,
    )
    bounds = np.zeros(column_count), np.full(column_count, 10.0)
    training_range = TrainingRange(inputs, *bounds, (2000, 2050))
    return Emulator(inputs, (stack,), outputs, training_range, 2000, 1, **fields)


def build_shape_case(case):
    """Return the emulator of one of `SHAPE_CASES`, its driver tables, and target 0's values."""
    runs = pd.DataFrame({"run": ["a", "b"], "sensitivity": [2.0, 4.0], "gcm": ["hot", "cool"]})
    climate = pd.DataFrame(
        {"run": list("aabb"), "year": [2000, 2001] * 2, "warming": [1.0, 2.0, 3.0, 5.0]}
    )
    if case == "static":
        variables = WARMING, *STATIC_VARIABLES
        emulator = build_linear_emulator(variables, [1, 10, 100, 200, 0.5], [Memory("sum")])
        return emulator, [climate, runs], [221.5, 223.5, 144.5, 149]
    if case == "no_time_axis":
        emulator = build_linear_emulator(STATIC_VARIABLES, [10, 100, 200], has_time_axis=False)
        return emulator, [runs], [220, 140]
    coordinates = {
        # The cell at lat=60 lon=5 is masked.
        "grid": {"lat": np.array([-7.5, -7.5, 60]), "lon": np.array([5.0, 100, 100])},
        "monthly": {
            "region": np.array(["north", "north", "south", "south"], object),
            "month": np.array([2, 10, 2, 10]),
        },
    }[case]
    return build_linear_emulator([WARMING], [2], coordinates=coordinates), [climate], [2, 4, 6, 10]
