"""The two benchmarks are Jang's (1993). The figures come from an independent implementation."""

import itertools

import numpy as np
import pandas as pd
import pytest

from emulators.forms.anfis import Anfis
from emulators.ops.numpy_backend import NUMPY
from emulators.tables import read_ensemble
from tests.support import synthetic
from training import cross_validate
from training.forms.anfis.consequents import Consequents
from training.forms.anfis.learning import HybridLearner
from training.forms.anfis.rules import build_grid_rules
from training.forms.anfis.samples import SampleStack


def build_samples(inputs, outputs):
    return SampleStack(np.ascontiguousarray(inputs.T)[None], outputs[None])


def train_grid_system(training, checking, epochs, step):
    learner = HybridLearner(Anfis("bell"), Consequents(0.0), epochs, step)
    return learner, learner.learn(build_grid_rules(training, 2, "bell"), training, checking)


def integrate_mackey_glass(end, step=0.1):
    """Return the series at integer times, by Runge-Kutta with a piecewise constant delayed term."""
    delay = round(17 / step)
    series = [0.0] * delay + [1.2]
    for _ in range(round(end / step)):
        now, earlier = series[-1], series[-1 - delay]
        source = 0.2 * earlier / (1 + earlier**10)
        slopes = [source - 0.1 * now]
        for fraction in 0.5, 0.5, 1:
            slopes.append(source - 0.1 * (now + fraction * step * slopes[-1]))
        series.append(now + step * np.dot(slopes, [1, 2, 2, 1]) / 6)
    return np.array(series[delay :: round(1 / step)])


@pytest.mark.parametrize(
    ("epochs", "expected"), [(1, (0.0029, 0.0032)), (10, (0.0024, 0.0028)), (500, (0.0014, 0.0021))]
)
def test_mackey_glass_errors_match_reference(epochs, expected):
    series, times = integrate_mackey_glass(1123), np.arange(118, 1118)
    training, checking = (
        build_samples(series[half[:, None] + [-18, -12, -6, 0]], series[half + 6])
        for half in np.split(times, 2)
    )
    learner, parameters = train_grid_system(training, checking, epochs, 0.01)
    errors = [learner.compute_error(parameters, samples)[0] for samples in (training, checking)]
    assert errors == pytest.approx(expected, abs=2e-4)


def test_three_input_function_errors_match_reference():
    def build_grid_samples(levels):
        x, y, z = (points := np.array(list(itertools.product(levels, repeat=3)))).T
        return build_samples(points, (1 + x**0.5 + 1 / y + z**-1.5) ** 2)

    training, checking = (
        build_grid_samples(np.arange(1.0, 7)),
        build_grid_samples(np.arange(1.5, 6)),
    )
    learner, parameters = train_grid_system(training, training, 200, 0.1)
    errors = []
    for samples in training, checking:
        outputs = learner.form.step(NUMPY, parameters, (), samples.inputs.mT)[1][..., 0]
        errors.append(100 * np.abs(outputs / samples.outputs - 1).mean())
    assert errors[0] < 0.046 and errors[1] == pytest.approx(1.052, rel=0.1)


@pytest.mark.parametrize("membership", ["gaussian", "bell"])
def test_gradient_matches_finite_differences(membership):
    inputs = np.random.default_rng(0).normal(size=(60, 2))
    data, learner = (
        build_samples(inputs, np.sin(inputs.prod(axis=1))),
        HybridLearner(Anfis(membership), Consequents(1e-3), 1, 0.1),
    )
    parameters = learner.learn(build_grid_rules(data, 2, membership), data, data)
    weights = learner.form.compute_rule_weights(NUMPY, parameters, inputs[None]).mT
    for name, gradient in learner.compute_gradient(parameters, weights, data)[1].items():
        perturbation = 1e-6 * np.random.default_rng(1).normal(size=gradient.shape)
        up, down = (
            len(data)
            / 2
            * learner.compute_error(parameters | {name: parameters[name] + n}, data) ** 2
            for n in (perturbation, -perturbation)
        )
        assert (gradient * perturbation).sum() == pytest.approx((up - down)[0] / 2, rel=1e-4)


@pytest.mark.parametrize("settings", [{"partition": "grid"}, {"membership": "bell"}])
def test_grid_and_bell_rules_outperform_ols1(settings):
    emulators = {"anfis": settings, "ols1": {}}
    config = {"inputs": ["global_temperature", "year"], "emulators": emulators, "cv": "gcm"}
    scores = cross_validate(synthetic.build_ensemble(), config).ranking.set_index("emulator").score
    assert scores["anfis"] < 0.8 * scores["ols1"]


@pytest.mark.parametrize("directions", [12, 260])
def test_extrapolation_with_260_inputs_is_finite(directions):
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([list("abcdef"), range(200)], names=["run", "year"])
    common = rng.normal(size=len(index))
    drivers = pd.DataFrame(common[:, None] + rng.normal(size=(len(index), 260)), index)
    drivers = drivers.add_prefix("x").reset_index()
    ensemble = read_ensemble(drivers, pd.Series(common, index, name="value").reset_index())
    emulators = {"anfis": {"directions": directions, "rules": 3, "epochs": 3}}
    result = cross_validate(ensemble, {"emulators": emulators, "cv": {"random": {"folds": 2}}})
    assert result.metrics.rsr[0] < 0.3
    with pytest.warns(UserWarning, match="range"):
        predictions = result.emulators["anfis"].predict(
            drivers.set_index(["run", "year"]).add(40).reset_index()
        )
    assert np.isfinite(predictions.value).all()
