"""The `physical` method: mass balance for CO2, and relaxation for temperature.

Both systems have the form `output = f(first input) + coefficient * second input`. The first input
measures CO2 and weights the three rules of `f`. All rules share `coefficient`:

    next growth = -sink(concentration) + emissions / GTC_PER_PPM
    warming = (equilibrium(log_concentration) - temperature) / relaxation time
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from physics.fuzzy.model import GTC_PER_PPM
from physics.fuzzy.system import FORM, SET_NAMES, FuzzySystem, compute_validity_bounds
from training.forms.anfis.learning import HybridLearner, Parameters
from training.forms.anfis.rules import build_grid_rules
from training.forms.anfis.samples import SampleStack
from training.fuzzy.constraints import SlopeBoundedConsequents
from training.fuzzy.empirical import INITIAL_STEP, RIDGE
from training.fuzzy.samples import Scaler, Split

# Uptake is nearly linear in CO2, and warming in ln CO2, so the local slope of `f` stays within this
# fraction of the slope of the whole history. Our assumption: it is the relative width of AR6's very
# likely range of the transient climate response, 1.2-2.4 K around 1.8 K.
MAX_SLOPE_DEVIATION = 1 / 3
# Our assumption. Less than a year would overshoot in an annual step, and the mixed layers of CMIP5
# models adjust within a decade (Geoffroy et al. 2013).
MIN_RELAXATION_YEARS, MAX_RELAXATION_YEARS = 1.0, 10.0


@dataclass(frozen=True)
class PhysicalLimits:
    """A system's `inputs`, and the ranges of the mean slope of `f` and of `coefficient`."""

    inputs: tuple[str, str]
    slope_range: tuple[float, float]
    coefficient_range: tuple[float, float]


# The slope ranges only enforce the sign, and a stable annual step.
LIMITS = {
    "next growth": PhysicalLimits(
        ("concentration", "emissions"), (-0.5, -0.001), (1 / GTC_PER_PPM, 1 / GTC_PER_PPM)
    ),
    "warming": PhysicalLimits(
        ("log_concentration", "temperature"),
        (0.01, np.inf),
        (-1 / MIN_RELAXATION_YEARS, -1 / MAX_RELAXATION_YEARS),
    ),
}


class SharedWidthHybrid(HybridLearner):
    """Hybrid learning in which all sets keep one common width.

    With unequal widths, the widest rule would replace the outermost one far from the data.
    """

    def compute_gradient(
        self, parameters: Parameters, weights: np.ndarray, rows: SampleStack
    ) -> tuple[np.ndarray, Parameters]:
        error, gradient = super().compute_gradient(parameters, weights, rows)
        widths = gradient["widths"]
        mean_gradient = np.broadcast_to(widths.mean(axis=-1, keepdims=True), widths.shape)
        return error, gradient | {"widths": mean_gradient}


def fit_physical_system(
    samples: pd.DataFrame, split: Split, output: str, epoch_count: int
) -> FuzzySystem:
    """Fit one system within its `LIMITS`.

    Args:
        samples: The result of `build_samples`.
        split: The checking rows select the epoch. The consequents are then refitted to all rows.
        output: A key of `LIMITS`.
        epoch_count: The number of epochs of hybrid learning.

    Returns:
        The system, in physical units.

    Raises:
        EmulithError: If an input or the output is constant.
    """
    limits = LIMITS[output]
    premise_input, linear_input = limits.inputs
    table = samples[[*limits.inputs, output]]
    table_scaler = Scaler.from_table(table)
    slope, coefficient = _fit_linear_model(table.to_numpy()[split.all_indices], limits)

    remainder = table[[premise_input]].assign(f=table[output] - coefficient * table[linear_input])
    mean = remainder.mean().to_numpy()[:, None]
    scaler = Scaler(mean, table_scaler.scale[[0, -1]])
    rows = scaler.scale_table(remainder)
    scaled_slope = slope * scaler.scale[0, 0] / scaler.scale[1, 0]
    deviation = MAX_SLOPE_DEVIATION * abs(scaled_slope)
    bounds = compute_validity_bounds(rows.inputs[0].T)
    consequents = SlopeBoundedConsequents(
        RIDGE, bounds, scaled_slope - deviation, scaled_slope + deviation
    )
    hybrid = SharedWidthHybrid(FORM, consequents, epoch_count, INITIAL_STEP)
    parameters = hybrid.learn(
        build_grid_rules(rows, len(SET_NAMES), FORM.membership),
        rows.take(split.training_indices),
        rows.take(split.checking_indices),
    )
    parameters = scaler.unscale_parameters(hybrid.refit(parameters, rows.take(split.all_indices)))

    # The second input has the same set in every rule, so it does not affect the rules' weights.
    linear_parameters = {
        "centers": table_scaler.mean[1, 0],
        "widths": table_scaler.scale[1, 0],
        "coefficients": coefficient,
    }
    for name, value in linear_parameters.items():
        parameters[name] = np.insert(parameters[name], 1, value, axis=1)
    return FuzzySystem(output, limits.inputs, parameters, table.to_numpy()[:, :-1])


def _fit_linear_model(values: np.ndarray, limits: PhysicalLimits) -> tuple[float, float]:
    """Regress the last column of `values` on the first two, and clip both slopes to `limits`."""
    anomalies = values - values.mean(axis=0)
    premise_input, linear_input, output = anomalies.T
    unconstrained = np.linalg.lstsq(anomalies[:, :2], output)[0]
    coefficient = np.clip(unconstrained[1], *limits.coefficient_range)
    slope = premise_input @ (output - coefficient * linear_input) / (premise_input @ premise_input)
    return np.clip(slope, *limits.slope_range), coefficient
