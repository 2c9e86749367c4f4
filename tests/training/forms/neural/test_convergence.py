"""The default length of training, restarts, and failed simulations."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from emulators.model.input_map import InputMap
from emulators.ops.numpy_backend import NUMPY
from emulators.tables import read_ensemble
from training.config.sweep import SweepConfig
from training.forms.failed_runs import find_failed_runs
from training.forms.neural.divergence import replace_diverged_seeds
from training.forms.neural.mlp import MlpTrainer
from training.forms.neural.training_loop import TrainedGroup
from training.forms.trainer import FitContext
from training.forms.training_set import TrainingSet
from training.sweeps.plan import plan_sweep
from training.sweeps.plan_warnings import list_warnings


def build_training_set(series, values):
    year_count, scenario_count, input_count = series.shape
    target_count = values.shape[-1]
    return TrainingSet(
        input_map=InputMap(np.arange(input_count)[None], (), input_count),
        series=series,
        observed_indices=np.arange(year_count),
        values=values,
        labels=np.arange(scenario_count)[None],
        group_ids=np.arange(scenario_count),
        targets=np.arange(target_count),
        sectors=np.full(target_count, "sector"),
        bounds=np.tile([[-np.inf], [np.inf]], target_count),
        time_step=1,
        fold=0,
    )


def compute_rsr(trainer, series, values, expected=None):
    """Fit `values`, and return each target's RSR against `expected` on the same inputs."""
    expected = values if expected is None else expected
    [stacks] = trainer.fit([build_training_set(series, values)], FitContext())
    predictions = np.zeros(expected.shape).reshape(-1, expected.shape[-1])
    for stack in stacks:
        inputs = (series.reshape(1, len(predictions), -1) - stack.center) / stack.scale
        outputs = stack.form.step(NUMPY, stack.parameters, (), inputs)[1]
        outputs = stack.weight * (stack.mean + stack.std * outputs)
        predictions[:, stack.targets.ravel()] += np.hstack(outputs)
    errors = predictions.reshape(expected.shape) - expected
    return np.sqrt(np.mean(errors**2, axis=(0, 1))) / expected.std(axis=(0, 1))


@pytest.fixture
def series():
    return np.random.default_rng(0).uniform(-1, 1, (20, 60, 2))


def test_default_trains_longer_on_hard_target(series):
    values = np.sin(4 * series[..., :1]) * np.cos(2 * series[..., 1:])
    one_cycle, default = (compute_rsr(MlpTrainer(epochs=e), series, values) for e in (15, None))
    assert default < 0.5 * one_cycle


@pytest.mark.parametrize("bypass", [False, True])
def test_input_gain_is_folded_into_weights(bypass):
    series = np.random.default_rng(0).normal(size=(20, 60, 40))
    assert compute_rsr(MlpTrainer(bypass=bypass), series, series[..., :1] - series[..., 1:2]) < 0.05


def test_diverged_model_restarts_at_lower_rate(series):
    assert compute_rsr(MlpTrainer(learning_rate=50, epochs=5), series, series[..., :1] ** 2) < 0.5


def test_diverged_seed_is_replaced_by_best_seed():
    errors = np.array([[0.2, np.inf, 500], [0.1, 0.3, np.inf], [40, 0.2, 200]])
    seeds = [
        TrainedGroup({"seed": np.full((3, 1, 1), float(seed))}, row, np.isinf(row), None)
        for seed, row in enumerate(errors)
    ]
    sources = [parameters["seed"].ravel() for parameters in replace_diverged_seeds(seeds)]
    np.testing.assert_array_equal(sources, [[0, 2, np.nan], [1, 1, np.nan], [1, 2, np.nan]])


@pytest.mark.parametrize("shared", [False, True])
def test_failed_run_does_not_affect_other_runs(series, shared):
    expected = np.maximum(series, 0) ** 2
    values = expected.copy()
    values[10:, 7, 0] = -20
    assert (compute_rsr(MlpTrainer(shared=shared), series, values, expected) < 0.1).all()


def test_skewed_and_sparse_targets_have_no_failed_runs():
    rng = np.random.default_rng(0)
    skewed = rng.lognormal(size=(200, 60, 1)) * np.linspace(0, 1, 5)
    sparse = np.zeros((1, 60, 5))
    sparse[0, 3] = 1
    assert not find_failed_runs(np.concatenate([skewed, sparse])).any()
    skewed[5, 9, -1], skewed[5, 20] = -100, np.nan
    assert np.argwhere(find_failed_runs(skewed)).tolist() == [[5, 9]]


def test_default_penalties_follow_data_size():
    def get_settings(trainer, scenario_count, input_count):
        inputs = np.zeros((1, scenario_count, input_count))
        return trainer.get_optimizer_settings(build_training_set(inputs, inputs[..., :1]))

    few_runs, many_runs = (get_settings(MlpTrainer(), count, 4) for count in (20, 1024))
    assert many_runs == replace(few_runs, weight_decay=0.025, sparsity=0.00125)
    explicit = get_settings(MlpTrainer(weight_decay=0.3, sparsity=0.02), 1024, 4)
    assert (explicit.weight_decay, explicit.sparsity) == (0.3, 0.02)


def test_cpu_sweep_does_not_import_torch():
    script = (
        "import sys, training; from tests.support.synthetic import build_ensemble\n"
        "training.fit(build_ensemble(), 'mlp', epochs=1, cv='gcm')\n"
        "assert 'numba' in sys.modules and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(("form", "is_reported"), [("mlp", True), ("ols1", False)])
def test_sweep_reports_failed_run_if_excluded(form, is_reported):
    runs = pd.DataFrame({"member": [f"m{i}" for i in range(60)], "x": np.linspace(-1, 1, 60)})
    impacts = runs[["member"]].assign(sector="ice", region="World", value=runs.x.clip(0))
    impacts.loc[7, "value"] = -3
    config = SweepConfig.parse({"emulators": {form: {}}, "cv": ["random"]}, "the configuration")
    plan = plan_sweep(config, read_ensemble(runs, impacts))
    warnings = [text for text in list_warnings(plan, plan.jobs) if "have failed" in text]
    assert ["member=m7" in text for text in warnings] == ([True] if is_reported else [])
