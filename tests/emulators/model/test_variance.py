"""The variance of a fitted emulator. The trainer's tests compare its values with scikit-learn."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import emulators
from emulators.model.forward import ForwardPass
from emulators.model.variance import compute_variance, has_variance
from emulators.ops.numpy_backend import NUMPY
from tests.support import synthetic
from tests.support.emulator_cases import CASES, COMMON, fit_emulator
from training import fit


@cache
def fit_with_memory():
    return fit(synthetic.build_ensemble(), **COMMON, **CASES["gp"], memory={"means": 5})


def draw_features(emulator):
    lower, upper = emulator.training_range.lower, emulator.training_range.upper
    return np.random.default_rng(0).uniform(lower, upper, (4, 3, len(lower)))


def test_variance_grows_away_from_training_range():
    emulator = fit_emulator("gp")
    lower, upper = emulator.training_range.lower, emulator.training_range.upper
    features = lower + np.array([0.4, 2, 4, 8])[:, None] * (upper - lower)
    variances = compute_variance(emulator.forward_pass, features[None])
    assert (np.diff(variances, axis=1) > 0).all()


def test_variance_of_each_step_equals_that_of_complete_runs():
    forward_pass, features = fit_with_memory().forward_pass, draw_features(fit_with_memory())
    expected, states = compute_variance(forward_pass, features), forward_pass.create_states(3)
    for step, rows in enumerate(features[:, None]):
        actual = compute_variance(forward_pass, rows, states=states)
        np.testing.assert_allclose(actual[..., 0], expected[..., step], rtol=1e-7)
        states, _ = forward_pass.step(NUMPY, states, rows)


def test_saved_file_retains_variance():
    emulator = fit_with_memory()
    emulator.save("process.emu")
    actual, expected = (
        compute_variance(model.forward_pass, draw_features(emulator))
        for model in (emulators.load("process.emu"), emulator)
    )
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("transform", ["log", "asinh"])
def test_variance_of_transformed_target_matches_delta_method(transform):
    emulator = fit_with_memory()
    features = draw_features(emulator)

    def build_forward_pass(shift=0.0, **fields):
        stacks = [replace(stack, mean=stack.mean + shift, **fields) for stack in emulator.stacks]
        return ForwardPass(stacks, len(emulator.targets))

    below, above = (
        build_forward_pass(shift, transform=transform).compute_runs(features)
        for shift in (-1e-4, 1e-4)
    )
    expected = ((above - below) / 2e-4) ** 2 * compute_variance(build_forward_pass(), features)
    actual = compute_variance(build_forward_pass(transform=transform), features)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_principal_components_accept_transform_and_zero_at():
    emulator = fit(
        synthetic.build_ensemble(),
        **CASES["gp"],
        inputs="global_temperature",
        memory={"means": 5},
        components_above=1,
        targets={"*": {"transform": "asinh", "zero_at": {"global_temperature": 0}}},
        cv=[{"random": {"folds": 2}}],
    )
    assert np.abs(emulator.forward_pass.compute_runs(np.zeros((3, 1, 1)))).max() < 1e-9
    assert max(score["rsr"] for score in emulator.card["scores"]) < 0.5
    assert (compute_variance(emulator.forward_pass, draw_features(emulator)) > 0).all()


def test_other_forms_have_no_variance():
    emulator = fit_emulator("ols2")
    assert has_variance(fit_emulator("gp").stacks) and not has_variance(emulator.stacks)
    assert not compute_variance(emulator.forward_pass, draw_features(emulator)).any()
