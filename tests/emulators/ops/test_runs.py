"""The choice between kernels and NumPy for complete runs, and their agreement."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from emulators import EmulithError
from emulators.forms.form import Form
from emulators.model.forward import ForwardPass
from emulators.ops import kernels
from emulators.ops.kernels import runs
from tests.support import export_cases as cases


def draw_features(emulator, scenario_count):
    lower, upper = emulator.training_range.lower, emulator.training_range.upper
    return np.random.default_rng(0).uniform(lower, upper, (7, scenario_count, len(lower)))


@pytest.mark.parametrize("scenario_count", [1, 37])
@pytest.mark.parametrize("case", cases.CASES)
def test_kernels_match_numpy(case, scenario_count, monkeypatch):
    emulator = cases.get_emulator(case)
    features = draw_features(emulator, scenario_count)
    expected = emulator.forward_pass.compute_runs(features)
    monkeypatch.setenv(kernels.MODE_VARIABLE, "always")
    monkeypatch.setattr(runs, "TASK_BYTES", 1)
    actual = emulator.forward_pass.compute_runs(features)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12 * np.abs(expected).max())


@pytest.mark.parametrize("mode", ["always", "never"])
@pytest.mark.parametrize("case", ["ols2i", "lstm", "blend"])
def test_float32_is_close_to_float64(case, mode, monkeypatch):
    emulator = cases.get_emulator(case)
    features = draw_features(emulator, 20)
    expected = emulator.forward_pass.compute_runs(features)
    monkeypatch.setenv(kernels.MODE_VARIABLE, mode)
    actual = emulator.forward_pass.compute_runs(features, dtype="float32")
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-5 * np.abs(expected).max())


def test_float32_keeps_the_digits_of_an_input_far_from_zero(monkeypatch):
    emulator = cases.get_emulator("mlp")
    features = draw_features(emulator, 20)
    expected = emulator.forward_pass.compute_runs(features)
    stacks = [replace(stack, center=stack.center + 1e7) for stack in emulator.stacks]
    monkeypatch.setenv(kernels.MODE_VARIABLE, "always")
    forward_pass = ForwardPass(stacks, len(emulator.targets), emulator.outputs.bounds)
    actual = forward_pass.compute_runs(features + 1e7, dtype="float32")
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-5 * np.abs(expected).max())


def test_float32_keeps_the_digits_of_a_polynomial_whose_terms_cancel(monkeypatch):
    emulator = cases.get_emulator("ols2")
    stack = emulator.stacks[0].select_models(slice(1))
    coefficients = np.zeros_like(stack.parameters["coefficients"])
    coefficients[:, :2] = [[1e7 + 1], [-1e7]]
    stack = replace(
        stack,
        parameters=stack.parameters | {"coefficients": coefficients},
        input_map=replace(stack.input_map, columns=0 * stack.input_map.columns),
        center=0 * stack.center,
        scale=np.ones_like(stack.scale),
    )
    forward_pass, features = ForwardPass([stack], len(emulator.targets)), draw_features(emulator, 9)
    expected = forward_pass.compute_runs(features)
    monkeypatch.setenv(kernels.MODE_VARIABLE, "always")
    actual = forward_pass.compute_runs(features, dtype="float32")
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-6 * np.abs(expected).max())


def test_nan_parameters_give_nan(monkeypatch):
    """Cross-validation detects a fit that diverged by its values."""
    emulator = cases.get_emulator("relu")
    stack = emulator.stacks[0]
    parameters = stack.parameters | {"bias_0": stack.parameters["bias_0"] * np.nan}
    monkeypatch.setenv(kernels.MODE_VARIABLE, "always")
    forward_pass = ForwardPass([replace(stack, parameters=parameters)], len(emulator.targets))
    assert np.isnan(forward_pass.compute_runs(draw_features(emulator, 3))[stack.targets]).all()


class UntraceableForm(Form):
    def step(self, ops, parameters, state, inputs):
        return state, np.sin(inputs[..., :1]) * parameters["intercept"]


def test_form_that_calls_numpy_directly_predicts_at_any_size(monkeypatch):
    emulator = cases.get_emulator("ols2")
    stacks = [replace(stack, form=UntraceableForm()) for stack in emulator.stacks]
    forward_pass, features = ForwardPass(stacks, len(emulator.targets)), draw_features(emulator, 3)
    expected = forward_pass.compute_runs(features)
    monkeypatch.setenv(kernels.MODE_VARIABLE, "always")
    np.testing.assert_array_equal(forward_pass.compute_runs(features), expected)


def test_prefer_kernels_lowers_the_threshold_within_its_block():
    work = kernels.MIN_PREFERRED_KERNEL_WORK
    with kernels.prefer_kernels():
        assert kernels.should_use_kernels(work)
        assert not kernels.should_use_kernels(work - 1)
    assert not kernels.should_use_kernels(work)


def test_unknown_mode_raises(monkeypatch):
    monkeypatch.setenv(kernels.MODE_VARIABLE, "yes")
    with pytest.raises(EmulithError, match="expected auto, always or never"):
        kernels.should_use_kernels(0)


PREDICTION_SCRIPT = """
import sys
import numpy as np
if sys.argv[1] == "light":
    sys.modules["numba"] = None
import emulators
emulator = emulators.load("network.emu")
for scenario_count in 1, int(sys.argv[2]):
    features = np.tile(emulator.training_range.lower, (10, scenario_count, 1))
    assert np.isfinite(emulator.forward_pass.compute_runs(features)).all()
    print(sys.modules.get("numba") is not None)
"""


@pytest.mark.parametrize(("install", "expected"), [("fast", "True"), ("light", "False")])
def test_only_a_large_job_imports_numba_and_only_if_installed(install, expected):
    emulator = cases.get_emulator("relu")
    emulator.save("network.emu")
    stack = emulator.stacks[0]
    work = 10 * len(stack.targets) * sum(sum(a.shape[1:]) for a in stack.parameters.values())
    scenario_count = kernels.MIN_KERNEL_WORK // work + 1
    command = [sys.executable, "-c", PREDICTION_SCRIPT, install, str(scenario_count)]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
    output = subprocess.check_output(command, env=environment, text=True)
    assert output.split() == ["False", expected]
