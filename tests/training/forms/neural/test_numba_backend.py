"""The Numba back end, with the PyTorch back end as the reference."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support import synthetic
from training.config.sweep import SweepConfig
from training.forms.neural.backend import ModelGroup, OptimizerSettings
from training.forms.neural.lstm import LstmTrainer
from training.forms.neural.mlp import MlpTrainer
from training.forms.neural.numba_backend import NumbaBackend
from training.forms.neural.torch_backend import TorchBackend
from training.forms.trainer import FitContext
from training.sweeps.plan import plan_sweep

TRAINERS = {
    "mlp": MlpTrainer(hidden=(9, 5), batch_size=21),
    "mlp_shared": MlpTrainer(hidden=(6,), shared=True, activation="tanh"),
    "mlp_bypass": MlpTrainer(hidden=(4, 4, 3), bypass=True, sparsity=0),
    "lstm": LstmTrainer(hidden=(5, 3), batch_size=100),
    "lstm_window_shared": LstmTrainer(hidden=(4,), window=4, shared=True, batch_size=64),
}


@pytest.fixture(scope="module")
def training_set():
    config = SweepConfig.parse({"emulators": {"ols1": {}}}, "the configuration")
    job = plan_sweep(config, synthetic.build_ensemble()).jobs["ols1"]
    targets = np.arange(len(job.feature_spec.ensemble.targets))
    sets = job.build_training_sets(targets, np.ones((1, 9), bool))
    return max(sets, key=lambda candidate: len(candidate.targets))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("trainer", TRAINERS.values(), ids=TRAINERS)
def test_epochs_match_pytorch(training_set, trainer, is_weighted):
    rng = np.random.default_rng(0)
    if is_weighted:
        weights = rng.uniform(0.2, 2, training_set.values.shape[:2])
        weights[-7:, 2] = 0
        training_set = replace(training_set, row_weights=weights)
    samplers = [trainer.create_sampler(training_set, seed) for seed in range(2)]
    groups = []
    for sampler in samplers:
        initial = trainer._initialize_parameters(sampler, FitContext())
        initial = {name: a + rng.normal(0, 0.2, a.shape) for name, a in initial.items()}
        groups.append(
            ModelGroup(initial, sampler.inputs, sampler.outputs, sampler.validation_batches)
        )
    settings = OptimizerSettings(0.1, 0.05 if trainer.sparsity is None else trainer.sparsity)
    actual = NumbaBackend(trainer.training_form, settings, groups)
    expected = TorchBackend(trainer.training_form, settings, "cpu", groups)
    model_count = 2 * groups[0].model_count
    for _ in range(2):
        # The second epoch runs without the first model, which for a shared network is a group.
        first_group = int(model_count == 1)
        batches = {index: samplers[index].draw_epoch() for index in range(first_group, 2)}
        rates = np.linspace(0.002, 0.01, samplers[0].shape[0])
        results = []
        for backend in actual, expected:
            backend.train_epoch(batches, rates)
            errors = backend.compute_validation_errors()
            results.append(backend.copy_parameters(np.ones(model_count, bool)) | {"errors": errors})
            if model_count > 1:
                backend.retain_models(np.arange(model_count) > 0)
        assert results[0].keys() == results[1].keys()
        for name, array in results[1].items():
            np.testing.assert_allclose(results[0][name], array, rtol=1e-4, atol=2e-5, err_msg=name)
        model_count -= 1


def test_lower_bounds_hold_after_training(training_set):
    class BoundedTrainer(MlpTrainer):
        def get_lower_bounds(self, training_set, initial_parameters):
            return {"weights_1": np.where(np.eye(4, dtype=bool), -np.inf, 0)[None]}

    [[stack]] = BoundedTrainer(hidden=(4, 4), epochs=2).fit([training_set], FitContext())
    weights = stack.parameters["weights_1"]
    assert weights[:, ~np.eye(4, dtype=bool)].min() == 0
    assert weights[:, np.eye(4, dtype=bool)].min() < 0
