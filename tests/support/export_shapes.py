"""Synthetic emulators with static and categorical inputs, target dimensions or no time axis.

Their parameters are seeded random numbers, so that every input affects every target.
"""

import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from emulators import Emulator
from emulators.data.ensemble import Target
from emulators.forms.lstm import Lstm
from emulators.forms.polynomial import Polynomial
from emulators.model.input_map import InputMap
from emulators.model.inputs import Inputs, Variable
from emulators.model.memory import Memory
from emulators.model.outputs import Outputs, Sector
from emulators.model.ranges import TrainingRange
from emulators.model.stack import ModelStack

CASES = ["filtered", "recurrent", "no_time_axis", "clipped"]
CATEGORY = '=é"\\ */ $(exit(3)) {{name}} ??/ [x]'
STATIC_VALUES = {"sensitivity": 0.7, "area": {"north": 0.2, "south": 0.9}, "scheme": CATEGORY}
WARMING = {2001: 0.1, 2002: 0.3, 2003: 0.2, 2004: 0.5, 2009: 0.9, 2010: 0.6}
HISTORY_YEARS, PATH_YEARS = list(WARMING)[:3], list(WARMING)[3:]
GRID = {"lat": np.array([-7.5, 2.5, 12.5]), "lon": np.array([100.0, 30.0, 30.0])}
MONTHS = {"region": np.array(["north", "south", "south"]), "month": np.array([2, 2, 10])}


@dataclass(frozen=True)
class ClippedPolynomial(Polynomial):
    """A form that calls `ops.clip`, on more features than there are targets."""

    def compute_terms(self, ops, inputs):
        upper = np.where(np.arange(inputs.shape[-1]) % 2, np.inf, 0.2)
        return ops.clip(inputs, np.full_like(upper, -0.1), upper)


def has_time_axis(case):
    return case in ("filtered", "recurrent")


@cache
def get_emulator(case):
    variables = [
        Variable("sensitivity", is_static=True),
        Variable("area", ("north", "south"), is_static=True),
        Variable("scheme", is_static=True, categories=("linear", CATEGORY, "quadratic")),
    ]
    if has_time_axis(case):
        variables.insert(0, Variable("warming"))
    inputs = Inputs(tuple(variables))
    column_count = len(inputs.columns)
    if case == "recurrent":
        coordinates, regions = MONTHS, ["north month=2", "south month=2", "south month=10"]
    else:
        coordinates, regions = GRID, ["lat=-7.5 lon=100", "lat=2.5 lon=30", "lat=12.5 lon=30"]
    return Emulator(
        inputs,
        (build_stack(case, column_count),),
        Outputs(
            tuple(Target("yield", region) for region in regions),
            {"yield": Sector()},
            target_coordinates=coordinates,
        ),
        TrainingRange(
            inputs,
            np.zeros(column_count),
            np.ones(column_count),
            (2001, 2010) if has_time_axis(case) else (0, 0),
        ),
        # The tests' runs start in 2001, which is later than the first training run of `filtered`.
        first_year={"filtered": 1990, "recurrent": 2001}.get(case, 0),
        latest_start_year=2001 if case == "filtered" else None,
        time_step=1,
        has_time_axis=has_time_axis(case),
    )


def build_stack(case, column_count, target_count=3):
    memory = (Memory("filter", 3),) if case == "filtered" else ()
    input_map = InputMap(np.arange(column_count)[None], memory, int(has_time_axis(case)))
    input_count = input_map.input_count
    if case == "recurrent":
        form = Lstm(layers=1)
        shapes = {"weights_0": (input_count, 8), "recurrent_0": (2, 8), "bias_0": (1, 8)}
        shapes |= {"output_weights": (2, 1), "output_bias": (1, 1)}
    else:
        form = ClippedPolynomial("linear") if case == "clipped" else Polynomial("products")
        shapes = {"coefficients": (form.count_terms(input_count), 1), "intercept": (1, 1)}
    generator = np.random.default_rng(0)
    ones = np.ones((target_count, 1, 1))
    return ModelStack(
        form,
        {name: generator.normal(size=(target_count, *shape)) for name, shape in shapes.items()},
        input_map,
        center=np.full((1, 1, input_count), 0.4),
        scale=np.full((1, 1, input_count), 0.8),
        targets=np.arange(target_count)[:, None],
        mean=ones,
        std=2 * ones,
        weight=ones,
    )


def build_steps(case, years):
    """Return the `drivers` of each of `years`, or of the only step if there is no time axis."""
    if not has_time_axis(case):
        return [STATIC_VALUES] if years is PATH_YEARS else []
    return [{"year": year, "warming": WARMING[year], **STATIC_VALUES} for year in years]


def build_tables(case, years):
    """Return the tables of drivers. Those of static inputs have no column `year`."""
    tables = [
        pd.DataFrame([STATIC_VALUES]).drop(columns="area"),
        pd.DataFrame(STATIC_VALUES["area"].items(), columns=["region", "area"]),
    ]
    if has_time_axis(case):
        tables.append(pd.DataFrame({"year": years, "warming": [WARMING[year] for year in years]}))
    return tables


def assert_matches_predict(values, case):
    """Assert that `values` [path year, target] equal `predict`."""
    emulator = get_emulator(case)
    with warnings.catch_warnings(action="ignore"):
        table = emulator.predict(build_tables(case, list(WARMING)))
    if has_time_axis(case):
        table = table[table.year.isin(PATH_YEARS)]
    targets = pd.DataFrame(emulator.outputs.target_coordinates)
    expected = targets.merge(table).value.to_numpy().reshape(len(targets), -1).T
    np.testing.assert_allclose(values, expected, rtol=0, atol=2e-6, strict=True)
