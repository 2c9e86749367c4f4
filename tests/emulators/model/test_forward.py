from dataclasses import dataclass, replace

import numpy as np
import pytest

from emulators.model.forward import ForwardPass
from emulators.ops.numpy_backend import NUMPY
from tests.support import emulator_cases as cases

FEATURES = np.arange(6.0).reshape(3, 2, 1)
BOUNDS = np.array([-np.inf, 1.0]), np.array([np.inf, 8.0])


@dataclass
class LinearModel:
    """A fit that, like a scikit-learn regressor, has only `accumulate_predictions`."""

    target: int
    slope: float

    def accumulate_predictions(self, features, total):
        total[self.target] += self.slope * features[..., 0].T


def test_models_are_summed_before_clipping():
    models = [LinearModel(0, -1), LinearModel(1, 5), LinearModel(1, -3)]
    forward_pass = ForwardPass(models, 2, BOUNDS)
    expected = [[[0, -2, -4], [-1, -3, -5]], [[1, 4, 8], [2, 6, 8]]]
    np.testing.assert_array_equal(forward_pass.compute_runs(FEATURES), expected)
    subset = forward_pass.compute_runs(
        FEATURES, target_indices=np.array([1]), step_indices=np.array([0, 2])
    )
    np.testing.assert_array_equal(subset, [[[1, 8], [2, 8]]])


@pytest.mark.parametrize(("preserve_nonfinite", "expected"), [(False, 8), (True, np.inf)])
def test_infinity_is_clipped_unless_preserved(preserve_nonfinite, expected):
    forward_pass = ForwardPass([LinearModel(1, np.inf)], 2, BOUNDS)
    values = forward_pass.compute_runs(FEATURES + 1, preserve_nonfinite=preserve_nonfinite)
    assert (values[1] == expected).all()


def test_step_equals_compute_runs():
    forward_pass = cases.fit_emulator("memory").forward_pass
    features = np.random.default_rng(0).normal(size=(5, 3, 4))
    _, values = forward_pass.step(NUMPY, forward_pass.create_states(3), features.reshape(1, 15, 4))
    np.testing.assert_allclose(values.reshape(5, 3, -1).T, forward_pass.compute_runs(features))


def test_replace_rebuilds_the_range_checks():
    emulator = cases.fit_emulator("memory")
    upper = emulator.training_range.upper + 1
    widened = replace(emulator, training_range=replace(emulator.training_range, upper=upper))
    np.testing.assert_array_equal(widened.range_checks.bounds[1, : len(upper)], upper)
