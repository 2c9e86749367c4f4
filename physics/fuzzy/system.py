"""One Sugeno system of two named inputs, in physical units."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from emulators.forms.anfis import Anfis
from emulators.ops.numpy_backend import NUMPY

FORM = Anfis("gaussian")
SET_NAMES = ("low", "medium", "high")
# The maximum distance of an input from a training sample, as a fraction of its training range. The
# paper's limits of 440 ppm, 15 GtC/yr and 15 C lie about this far beyond its last year.
VALIDITY_MARGIN = 0.5


@dataclass(frozen=True, eq=False)
class FuzzySystem:
    """A first-order Sugeno system with one rule for each of `SET_NAMES`.

    Attributes:
        output: The name of the output.
        inputs: The names of the two inputs, which are attributes of `FuzzyState`.
        parameters: The parameters of one `Anfis` model.
        training_inputs: The history's inputs [year, input], which define the validity range.
    """

    output: str
    inputs: tuple[str, ...]
    parameters: Mapping[str, np.ndarray]
    training_inputs: np.ndarray

    def __call__(self, first_input: np.ndarray, second_input: np.ndarray) -> np.ndarray:
        """Return the output, with the broadcast shape of `first_input` and `second_input`."""
        points = np.stack(np.broadcast_arrays(first_input, second_input), axis=-1)
        outputs = FORM.step(NUMPY, self.parameters, (), points.reshape(1, -1, 2))[1]
        return outputs.reshape(points.shape[:-1])

    @property
    def premise_indices(self) -> np.ndarray:
        """The inputs that weight the rules. A set that all rules share cancels in the weights."""
        sets = np.hstack([self.parameters["centers"][0], self.parameters["widths"][0]])
        return np.flatnonzero(np.ptp(sets.reshape(len(self.inputs), 2, -1), axis=-1).any(axis=-1))

    def is_valid_at(self, first_input: np.ndarray, second_input: np.ndarray) -> np.ndarray:
        """Return a mask of the points with both inputs within `VALIDITY_MARGIN` of one sample."""
        margins = VALIDITY_MARGIN * np.ptp(self.training_inputs, axis=0)
        first_mask, second_mask = (
            np.abs(np.asarray(values)[..., None] - self.training_inputs[:, index]) <= margins[index]
            for index, values in enumerate((first_input, second_input))
        )
        return (first_mask & second_mask).any(axis=-1)

    def describe_rules(self) -> list[str]:
        """Return one sentence for each rule, sorted by the centre of its first input's set."""
        centers, widths, coefficients, [intercepts] = (
            self.parameters[name][0] for name in ("centers", "widths", "coefficients", "intercepts")
        )
        ranks = centers.argsort().argsort()
        sentences = []
        for rule_index in centers[0].argsort():
            premise = " and ".join(
                f"{self.inputs[index]} is {SET_NAMES[ranks[index, rule_index]]} "
                f"({centers[index, rule_index]:.4g} +- {widths[index, rule_index]:.3g})"
                for index in self.premise_indices
            )
            terms = [
                f"{coefficient:.4g} {name}"
                for coefficient, name in zip(coefficients[:, rule_index], self.inputs, strict=True)
            ]
            consequent = " + ".join([*terms, f"{intercepts[rule_index]:.4g}"]).replace("+ -", "- ")
            sentences.append(f"If {premise}, then {self.output} = {consequent}")
        return sentences


def compute_validity_bounds(training_inputs: np.ndarray) -> np.ndarray:
    """Return the bounding box [2, input] of the validity range of `training_inputs`."""
    margins = VALIDITY_MARGIN * np.ptp(training_inputs, axis=0)
    return np.array([training_inputs.min(axis=0) - margins, training_inputs.max(axis=0) + margins])
