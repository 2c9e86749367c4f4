"""A multi-layer perceptron whose inputs saturate smoothly outside their training range."""

from dataclasses import dataclass

from emulators.forms.form import Parameters
from emulators.forms.mlp import Mlp
from emulators.ops.interface import Array, Arrays, Operations

# The saturation is u / (1 + u^POWER)^(1 / POWER), where POWER is 2 to this exponent.
SQUARING_COUNT = 4
# u is first limited to this magnitude, so that u^POWER is finite in float32.
MAX_MAGNITUDE = 100.0


@dataclass(frozen=True)
class SaturatedMlp(Mlp):
    """An `Mlp` of inputs that increase smoothly towards `midpoints` +- `half_ranges`.

    Both parameters are [model, 1, input]. An input changes by less than 0.2% of its half range
    within 0.8 half ranges of its midpoint.
    """

    def step(
        self, ops: Operations, parameters: Parameters, state: Arrays, inputs: Array
    ) -> tuple[Arrays, Array]:
        midpoints, half_ranges = parameters["midpoints"], parameters["half_ranges"]
        offsets = MAX_MAGNITUDE * ops.tanh((inputs - midpoints) / (MAX_MAGNITUDE * half_ranges))
        powers = offsets
        for _ in range(SQUARING_COUNT):
            powers = powers * powers
        saturated = offsets * ops.exp(-(0.5**SQUARING_COUNT) * ops.log(1.0 + powers))
        return super().step(ops, parameters, state, midpoints + half_ranges * saturated)
