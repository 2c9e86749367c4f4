from dataclasses import dataclass

import numpy as np
import pytest
import torch

from emulators.forms.mlp import Mlp
from emulators.ops.numpy_backend import NUMPY
from training import EmulatorRegressor
from training.forms import TRAINERS
from training.forms.neural.mlp import MlpTrainer
from training.forms.neural.torch_operations import TORCH

VALUES = np.random.default_rng(0).normal(size=(2, 5, 3))
OPERATIONS = {
    "clip": lambda ops, x: ops.clip(x, np.array([-np.inf, 0, -0.5]), np.array([0, np.inf, 0.5])),
    "gather": lambda ops, x: ops.gather(x[:1], np.array([[2, 0], [1, 2], [0, 0]])),
    "scatter_add": lambda ops, x: ops.scatter_add(
        np.ones((1, 5, 7)), x, np.array([[6, 0, 2], [1, 5, 3]])
    ),
}


@dataclass(frozen=True)
class NonNegativeMlp(Mlp):
    def step(self, ops, parameters, state, inputs):
        clipped_inputs = ops.clip(inputs, np.zeros(1), np.full(1, np.inf))
        state, outputs = super().step(ops, parameters, state, clipped_inputs)
        return state, ops.clip(outputs, np.full(1, -10.0), np.full(1, 10.0))


class NonNegativeMlpTrainer(MlpTrainer):
    @property
    def form(self):
        return NonNegativeMlp(len(self.hidden), self.activation)


@pytest.mark.parametrize("name", OPERATIONS)
def test_operation_matches_numpy_and_finite_differences(name):
    operation, tensor = OPERATIONS[name], torch.tensor(VALUES, requires_grad=True)
    np.testing.assert_allclose(operation(TORCH, tensor).detach(), operation(NUMPY, VALUES))
    assert torch.autograd.gradcheck(lambda values: operation(TORCH, values), tensor)


def test_form_with_clip_trains(monkeypatch):
    monkeypatch.setitem(TRAINERS, "clipped", NonNegativeMlpTrainer)
    inputs = np.random.default_rng(0).normal(size=(300, 1))
    values = np.maximum(inputs[:, 0] - inputs.mean(), 0)
    regressor = EmulatorRegressor("clipped", run_length=10, hidden=(8,)).fit(inputs, values)
    assert regressor.score(inputs, values) > 0.99
    assert np.ptp(regressor.predict([[-1.0], [-2.0]])) == 0
