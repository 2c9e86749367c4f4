"""The training loop, with a scripted back end in place of PyTorch."""

from types import SimpleNamespace

import numpy as np

from training.forms.neural.backend import TrainingBackend
from training.forms.neural.batches import Batches
from training.forms.neural.training_loop import Schedule, train_networks
from training.forms.trainer import FitContext

BATCHES = Batches(np.zeros((1, 1), int), np.ones((1, 1), np.float32), 1)


class ScriptedBackend(TrainingBackend):
    """Reports `errors` [model, epoch]. A model's only parameter is the epoch's index."""

    def __init__(self, errors):
        self.errors = np.array(errors, float)
        self.group_history, self.rate_history = [], []

    def train_epoch(self, batches, learning_rates):
        self.group_history.append(list(batches))
        self.rate_history.append(learning_rates)

    def get_training_errors(self):
        return self.compute_validation_errors() / 2

    def compute_validation_errors(self):
        return self.errors[:, len(self.group_history) - 1]

    def copy_parameters(self, model_mask):
        assert len(model_mask) == len(self.errors)
        return {"epoch": np.full((model_mask.sum(), 1, 1), len(self.group_history) - 1)}

    def retain_models(self, active_mask):
        self.errors = self.errors[active_mask]


def train_scripted(errors, cycle_lengths=None, patience=2):
    """Train one model for each sampler, and return the back end and each model's best epoch."""
    backend, data = ScriptedBackend(errors), np.zeros((1, 1), np.float32)
    sampler = SimpleNamespace(
        inputs=data,
        outputs=data,
        shape=(2, 1),
        validation_batches=BATCHES,
        draw_epoch=lambda: BATCHES,
    )
    model_count, epoch_count = backend.errors.shape
    fitted = train_networks(
        lambda groups: backend,
        [sampler] * model_count,
        [{"epoch": np.zeros((1, 1, 1))}] * model_count,
        Schedule(cycle_lengths or (epoch_count,), patience, peak_learning_rate=1.0),
        FitContext(),
    )
    return backend, [group.parameters["epoch"].item() for group in fitted]


def test_models_stop_independently_and_return_best_parameters():
    backend, best_epochs = train_scripted([[1, 2, 3, 0, 0], [5, 4, 3, 1, 2]])
    assert best_epochs == [0, 3]
    assert backend.group_history == [[0, 1]] * 3 + [[1]] * 2


def test_model_without_finite_error_has_nan_parameters():
    _, best_epochs = train_scripted([[np.nan, 1], [1, np.inf]])
    np.testing.assert_array_equal(best_epochs, [np.nan, 0])


def test_only_improving_models_start_next_cycle():
    converged = [4, 1, 0.95] + [0] * 6
    converges_in_second_cycle = [4, 2, 1, 3, 2, 0.9] + [0] * 3
    improving = [4, 2, 1, 3, 2, 0.4, 3, 2, 0.25]
    errors = [converged, converges_in_second_cycle, improving]
    backend, best_epochs = train_scripted(errors, (3, 3, 3))
    assert best_epochs == [2, 5, 8]
    assert backend.group_history == [[0, 1, 2]] * 3 + [[1, 2]] * 3 + [[2]] * 3
    np.testing.assert_array_equal(backend.rate_history[:3], backend.rate_history[6:])


def test_default_patience_is_half_of_long_cycle():
    backend, _ = train_scripted([range(1, 41)], patience=None)
    assert len(backend.group_history) == 21


def test_learning_rate_warms_up_then_decays_linearly():
    backend, _ = train_scripted([[3, 2, 1]])
    expected = [[0.25, 0.75], [0.875, 0.625], [0.375, 0.125]]
    np.testing.assert_allclose(backend.rate_history, expected)
