"""The PyTorch back end and prediction on each device. The CUDA cases skip without a GPU."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

from emulators.forms.mlp import Mlp
from emulators.model.memory import Memory
from tests.support import synthetic
from tests.support.devices import DEVICES, requires_cuda
from training.config.sweep import SweepConfig
from training.forms.devices import lock_device
from training.forms.neural import torch_backend, torch_prediction
from training.forms.neural.backend import ModelGroup, OptimizerSettings
from training.forms.neural.lstm import LstmTrainer
from training.forms.neural.mlp import MlpTrainer
from training.forms.neural.torch_backend import TorchBackend
from training.forms.neural.torch_forward import run_form_step, run_fused_cells
from training.forms.neural.torch_graphs import GraphRunner
from training.forms.trainer import FitContext
from training.sweeps.plan import plan_sweep


@dataclass(frozen=True)
class ClippedMlp(Mlp):
    def step(self, ops, parameters, state, inputs):
        return super().step(ops, parameters, state, ops.clip(inputs, -np.ones(1), np.ones(1)))


class ClippedMlpTrainer(MlpTrainer):
    @property
    def form(self):
        return ClippedMlp(len(self.hidden), self.activation)


TRAINERS = {
    "mlp": MlpTrainer(hidden=(9, 5), batch_size=64),
    "mlp_shared": MlpTrainer(hidden=(6,), shared=True, activation="tanh", batch_size=64),
    "mlp_clipped": ClippedMlpTrainer(hidden=(4,), batch_size=64),
    "lstm": LstmTrainer(hidden=(5, 3), batch_size=100),
    "lstm_window": LstmTrainer(hidden=(4,), window=4, bypass=True, batch_size=76),
}
SETTINGS = OptimizerSettings(weight_decay=0.1, sparsity=0.05)


@pytest.fixture(scope="module")
def training_set():
    config = SweepConfig.parse({"emulators": {"ols1": {}}}, "the configuration")
    job = plan_sweep(config, synthetic.build_ensemble()).jobs["ols1"]
    targets = np.arange(len(job.feature_spec.ensemble.targets))
    sets = job.build_training_sets(targets, np.ones((1, 9), bool))
    return max(sets, key=lambda candidate: len(candidate.targets))


def draw_parameters(trainer, sampler):
    rng, initial = np.random.default_rng(0), trainer._initialize_parameters(sampler, FitContext())
    return {name: array + rng.normal(0, 0.2, array.shape) for name, array in initial.items()}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("trainer", TRAINERS.values(), ids=TRAINERS)
def test_stack_of_unequal_folds_matches_separate_cpu_fits(
    training_set, trainer, device, monkeypatch
):
    monkeypatch.setattr(torch_backend, "count_block_rows", lambda *_: 1000)
    samplers = [
        trainer.model_copy(update={"stopping_share": fraction}).create_sampler(
            training_set.select_scenarios(np.arange(scenario_count)), seed=0
        )
        for scenario_count, fraction in [(8, 0.15), (9, 0.4), (7, 0.15), (9, 0.15)]
    ]
    groups = [
        ModelGroup(draw_parameters(trainer, s), s.inputs, s.outputs, s.validation_batches)
        for s in samplers
    ]
    bounds = np.zeros((1, *groups[2].initial_parameters["weights_0"].shape[1:]))
    bounds[:, 1:] = -np.inf
    groups[2] = replace(groups[2], lower_bounds={"weights_0": bounds})
    stack = TorchBackend(trainer.training_form, SETTINGS, device, groups)
    separate = {
        index: TorchBackend(trainer.training_form, SETTINGS, "cpu", [group])
        for index, group in enumerate(groups)
    }
    model_count = groups[0].model_count
    # On a GPU, the first removal keeps the graphs, and the second captures new ones.
    for epoch, removed_index in enumerate([None, None, 1, 0, None]):
        batches = {index: samplers[index].draw_epoch() for index in separate}
        rates = np.linspace(0.001, 0.002 * (epoch + 1), samplers[0].shape[0])
        stack.train_epoch(batches, rates)
        for index, backend in separate.items():
            backend.train_epoch({0: batches[index]}, rates)
        expected_errors = [backend.compute_validation_errors() for backend in separate.values()]
        np.testing.assert_allclose(
            stack.compute_validation_errors(), np.concatenate(expected_errors), rtol=1e-3
        )
        expected_errors = [backend.get_training_errors() for backend in separate.values()]
        np.testing.assert_allclose(
            stack.get_training_errors(), np.concatenate(expected_errors), rtol=1e-3
        )
        expected = [b.copy_parameters(np.ones(model_count, bool)) for b in separate.values()]
        for name, array in stack.copy_parameters(
            np.ones(len(separate) * model_count, bool)
        ).items():
            expected_array = np.concatenate([parameters[name] for parameters in expected])
            np.testing.assert_allclose(array, expected_array, atol=2e-4, err_msg=name)
        if removed_index is not None:
            stack.retain_models(np.repeat(list(separate), model_count) != removed_index)
            del separate[removed_index]
    input_weights = stack.copy_parameters(np.ones(2 * model_count, bool))["weights_0"]
    assert input_weights[:model_count, 0].min() >= 0 > input_weights[:model_count, 1:].min()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("memory", [(), (Memory("lag", 2), Memory("mean", 3))], ids=["", "memory"])
@pytest.mark.parametrize("name", ["mlp", "mlp_shared", "lstm", "lstm_window"])
def test_device_prediction_matches_numpy(training_set, name, memory, device, monkeypatch):
    trainer, training_set = TRAINERS[name], training_set.add_memory(memory)
    parameters = draw_parameters(trainer, trainer.create_sampler(training_set, 0))
    stack = training_set.member(trainer.form, parameters, 0.5)
    stack = replace(stack, targets=stack.targets[::-1].copy())
    features = np.random.default_rng(0).normal(size=(12, 5, stack.input_map.columns.max() + 1))
    monkeypatch.setattr(torch_prediction, "count_block_rows", lambda *_: 36 * len(stack.targets))
    expected, actual = np.ones((2, stack.targets.max() + 1, 5, 12))
    stack.accumulate_predictions(features, expected)
    torch_prediction.DeviceStack(stack, device).accumulate_predictions(features, actual)
    np.testing.assert_allclose(actual, expected, rtol=1e-9)


@requires_cuda
@pytest.mark.parametrize("input_model_count", [1, 2])
def test_fused_cells_match_form_step_and_gradients(input_model_count):
    rng, trainer = np.random.default_rng(0), LstmTrainer(hidden=(5, 4))
    shapes = {name: a.shape for name, a in trainer.initialize_hidden_layers(3, rng).items()}
    shapes |= {"output_weights": (4, 1), "output_bias": (1, 1)}
    parameters = {
        name: torch.tensor(rng.normal(size=(2, *shape)), requires_grad=True, device="cuda")
        for name, shape in shapes.items()
    }
    inputs = torch.tensor(rng.normal(size=(input_model_count, 7 * 6, 3)), device="cuda")
    results = []
    for run in run_fused_cells, run_form_step:
        outputs = run(trainer.form, parameters, inputs, 6)
        results.append([outputs, *torch.autograd.grad(outputs.sum(), list(parameters.values()))])
    torch.testing.assert_close(*results)


@requires_cuda
def test_graph_runner_replays_without_calling_the_function():
    counter, runner, calls = torch.zeros((), device="cuda"), GraphRunner("cuda"), []

    def increment_counter():
        calls.append(counter.add_(1))

    with lock_device("cuda"):
        for _ in range(10):
            runner.run(increment_counter)
    assert (counter.item(), len(calls)) == (10, 2)
