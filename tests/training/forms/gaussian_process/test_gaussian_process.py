"""`gp` on synthetic data, against scikit-learn and closed forms."""

from concurrent.futures import CancelledError
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal, qmc
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct, RationalQuadratic

from emulators.forms.gaussian_process import Covariance
from emulators.model.forward import ForwardPass
from emulators.model.variance import compute_variance
from emulators.ops.triangular import invert_lower_triangular, multiply_lower_triangular
from tests.support.training_sets import build_training_set, fit_and_predict
from training.forms.gaussian_process import components
from training.forms.gaussian_process import trainer as trainer_module
from training.forms.gaussian_process.inducing import select_basis
from training.forms.gaussian_process.likelihood import Hyperparameters, MarginalLikelihood, Rows
from training.forms.gaussian_process.trainer import GaussianProcessTrainer
from training.forms.trainer import FitContext

LENGTH, SHAPE, LINEAR_VARIANCE, NOISE_VARIANCE, SIGNAL_VARIANCE = 0.6, 1.5, 0.2, 0.03, 1.7
PRIOR = Hyperparameters(
    Covariance(np.full(3, 1 / (2 * SHAPE * LENGTH**2)), -SHAPE, LINEAR_VARIANCE),
    NOISE_VARIANCE,
    np.array([SIGNAL_VARIANCE]),
)
KERNEL = RationalQuadratic(LENGTH, SHAPE) + LINEAR_VARIANCE * DotProduct(LINEAR_VARIANCE**-0.5)
RNG = np.random.default_rng(0)
SERIES, NEW_SERIES = RNG.normal(size=(1, 60, 3)), 2 * RNG.normal(size=(1, 25, 3))
VALUES = 5 + 3 * np.sin(SERIES[..., :1]) * SERIES[..., 1:2] + RNG.normal(0, 0.3, (1, 60, 1))


@pytest.fixture
def fixed_hyperparameters(monkeypatch):
    monkeypatch.setattr(trainer_module, "learn_hyperparameters", lambda *_: PRIOR)


def fit_reference(training_set, row_mask=None):
    inputs, outputs, weights = training_set.get_observed_rows(row_mask)
    noise_variances = NOISE_VARIANCE / (1 if weights is None else weights)
    regressor = GaussianProcessRegressor(
        SIGNAL_VARIANCE * KERNEL, alpha=SIGNAL_VARIANCE * noise_variances, optimizer=None
    )
    return regressor.fit(inputs, outputs)


def compute_relative_error(actual, expected):
    return np.sqrt(np.mean((actual - expected) ** 2)) / expected.std()


def compute_design_error(function, input_count, run_count, noise_std=0.0, **settings):
    """Return the relative error on new points of a fit to a Latin hypercube in the unit cube."""
    rng = np.random.default_rng(1)
    design, points = (
        qmc.LatinHypercube(input_count, rng=1).random(run_count),
        rng.random((500, input_count)),
    )
    values = function(design.T) + rng.normal(0, noise_std, run_count)
    training_set = build_training_set(design[None], values[None, :, None])
    actual = fit_and_predict(GaussianProcessTrainer(**settings), training_set, points[None])
    return compute_relative_error(actual.ravel(), function(points.T))


def compute_ishigami(unit_inputs):
    x = (2 * unit_inputs - 1) * np.pi
    return np.sin(x[0]) * (1 + 0.1 * x[2] ** 4) + 7 * np.sin(x[1]) ** 2


@pytest.mark.usefixtures("fixed_hyperparameters")
@pytest.mark.parametrize("weights", [None, RNG.uniform(0.2, 3, (1, 60)) * (np.arange(60) % 7 > 0)])
def test_mean_and_variance_match_scikit_learn(weights):
    training_set = build_training_set(SERIES, VALUES, row_weights=weights)
    [models] = GaussianProcessTrainer().fit([training_set], FitContext())
    forward_pass, inputs = ForwardPass(models, 1), training_set.scale_inputs(NEW_SERIES[0])
    mean, std = fit_reference(training_set).predict(inputs, return_std=True)
    actual = forward_pass.compute_runs(NEW_SERIES).ravel()
    np.testing.assert_allclose(actual, training_set.unscale_outputs(mean), rtol=1e-6)
    for include_noise in False, True:
        actual = compute_variance(forward_pass, NEW_SERIES, include_noise=include_noise).ravel()
        expected = std**2 + include_noise * SIGNAL_VARIANCE * NOISE_VARIANCE
        np.testing.assert_allclose(actual, expected * training_set.output_std**2, rtol=1e-6)


@pytest.mark.usefixtures("fixed_hyperparameters")
def test_variance_with_added_runs_matches_scikit_learn():
    training_set = build_training_set(SERIES, VALUES)
    [models] = GaussianProcessTrainer().fit([training_set], FitContext())
    actual = compute_variance(
        ForwardPass(models, 1), NEW_SERIES, include_noise=False, added_features=NEW_SERIES[:, :5]
    )
    inputs = training_set.scale_inputs(np.vstack([SERIES[0], NEW_SERIES[0]]))
    reference = fit_reference(training_set).fit(inputs[:65], np.zeros(65))
    std = reference.predict(inputs[60:], return_std=True)[1] * training_set.output_std
    np.testing.assert_allclose(actual.ravel(), std**2, rtol=1e-6)


@pytest.mark.usefixtures("fixed_hyperparameters")
def test_held_out_predictions_match_scikit_learn_refits():
    training_set, folds = build_training_set(SERIES, VALUES), np.arange(60) % 3 * 2
    fit = GaussianProcessTrainer().fit_and_validate(training_set, [folds], FitContext())
    for mask in folds == np.unique(folds)[:, None]:
        expected = fit_reference(training_set, ~mask).predict(training_set.inputs[0, mask])
        np.testing.assert_allclose(fit.predictions[0, 0, mask, 0], expected, atol=1e-6)


def test_likelihood_matches_scipy_and_its_gradient_matches_finite_differences():
    inputs, weights, group_ids = SERIES[0], np.linspace(0.5, 2, 60), np.arange(60) % 9
    outputs = np.hstack([VALUES[0] - 5, inputs[:, :1] ** 2])
    lengths, (noise, group_scale, group_linear) = np.array([0.7, 1.5, 4]), (0.05, 0.1, 0.2)
    point = np.log([*lengths, SHAPE, 3 * LINEAR_VARIANCE, noise, group_scale, group_linear])
    likelihood = MarginalLikelihood(Rows(inputs, outputs, weights, group_ids))
    loss, gradient, variances = likelihood.evaluate(point)

    correlations, products = RationalQuadratic(1, SHAPE)(inputs / lengths), inputs @ inputs.T
    group_terms = group_scale * correlations + group_linear * (1 + products / 3) / 2
    matrix = correlations + LINEAR_VARIANCE * products + 1 + np.diag(noise / weights)
    matrix += (group_ids[:, None] == group_ids) * group_terms
    log_densities = [
        multivariate_normal(cov=variance * matrix).logpdf(column)
        for variance, column in zip(variances, outputs.T, strict=True)
    ]
    expected = -np.average(log_densities, weights=(outputs**2).sum(axis=0))
    assert loss + 30 * np.log(2 * np.pi * np.e) == pytest.approx(expected)
    differences = approx_fprime(point, lambda x: likelihood.evaluate(x)[0], 1e-6)
    np.testing.assert_allclose(gradient, differences, atol=1e-4)


@pytest.mark.parametrize(
    ("function", "input_count", "run_count", "max_error"),
    [
        (compute_ishigami, 3, 300, 0.04),
        (lambda x: x[0] - 2 * x[2], 3, 45, 1e-6),
        (lambda x: (x[0] + 2 * x[1] - 3 * x[2]) ** 2 + x[3], 6, 45, 0.005),
        (lambda x: np.sin(40 * x[0]), 2, 200, 0.005),
    ],
    ids=["ishigami", "linear", "quadratic", "rapid"],
)
def test_smooth_deterministic_function_is_recovered(function, input_count, run_count, max_error):
    assert compute_design_error(function, input_count, run_count) < max_error


def test_noise_and_irrelevant_inputs_are_learnt():
    rng = np.random.default_rng(2)
    series = rng.normal(size=(1, 250, 4))
    values = np.sin(2 * series[..., :1]) + rng.normal(0, 0.2, (1, 250, 1))
    [[stack]] = GaussianProcessTrainer().fit([build_training_set(series, values)], FitContext())
    parameters = stack.parameters
    noise_std = np.sqrt(parameters["noise_variance"] * parameters["signal_variances"]) * stack.std
    assert noise_std.item() == pytest.approx(0.2, rel=0.15)
    relevant, *irrelevant = parameters["curvatures"].ravel()
    assert relevant > 100 * max(irrelevant)


def test_inducing_rows_use_all_training_rows():
    # 100 rows of this noise would leave an error of about 0.2.
    error = compute_design_error(
        lambda x: np.sin(5 * x[0]) + x[1], 2, 8_000, noise_std=0.5, inducing=30, sample=100
    )
    assert error < 0.06


def test_basis_reproduces_covariance_within_tolerance():
    inputs = np.random.default_rng(3).normal(size=(400, 2))
    covariance = Covariance(np.array([0.05, 0.02]), -3.0, 0.1)
    basis = select_basis(covariance, inputs.repeat(2, axis=0), 800, 1e-6, seed=0)
    features = basis.compute_features(inputs)
    assert len(basis.centers) < 150
    assert np.abs(features @ features.T - covariance.compute_matrix(inputs, inputs)).max() < 1.1e-6


def test_errors_that_groups_share_are_fitted_only_for_new_runs():
    rng = np.random.default_rng(4)
    group_ids = np.arange(12).repeat(4)
    warming, parameter = rng.normal(size=(5, 48, 1)), rng.normal(size=(12, 1))[group_ids]
    series = np.concatenate([warming, np.broadcast_to(parameter, warming.shape)], axis=-1)
    values = np.sin(warming) + rng.normal(0, 0.3, (12, 1))[group_ids]
    values += rng.normal(0, 0.02, values.shape)
    training_set = build_training_set(series, values, group_ids=group_ids)
    for_groups, for_runs = (
        fit_and_predict(GaussianProcessTrainer(tune_for=name), training_set, series)
        for name in ("new_groups", "new_runs")
    )
    assert np.std(for_runs - values) < 0.05
    assert np.std(for_groups - np.sin(warming)) < 0.6 * np.std(values - np.sin(warming))


@pytest.mark.parametrize(("target_count", "max_components"), [(30, 256), (90, 256), (90, 20)])
def test_principal_components_recover_many_targets(target_count, max_components, monkeypatch):
    monkeypatch.setattr(components, "MAX_COMPONENTS", max_components)
    rng = np.random.default_rng(5)
    series, frequencies = rng.uniform(-1, 1, (1, 140, 2)), rng.normal(size=(2, target_count))
    values = (7 + np.sin(series @ frequencies)) * np.arange(1, target_count + 1)
    sectors = np.where(np.arange(target_count) == 3, "sea", "heat")
    training_set = build_training_set(series[:, :80], values[:, :80], sectors=sectors)
    fit = GaussianProcessTrainer().fit_and_validate(training_set, [np.arange(80) % 8], FitContext())
    assert sum(len(stack.targets) for stack in fit.stacks) == 1 + len(components.BLOCK_STARTS)
    actual = ForwardPass(fit.stacks, target_count).compute_runs(series[:, 80:]).T
    assert np.std((actual - values[:, 80:]) / training_set.output_std) < 0.02
    assert np.std(fit.predictions[0] - training_set.outputs) < 0.05


@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (30, 1)], ids=["one row", "two rows", "one run"])
def test_minimal_training_set_gives_finite_fit(shape):
    series = np.arange(np.prod(shape), dtype=float).reshape(*shape, 1)
    actual = fit_and_predict(GaussianProcessTrainer(), build_training_set(series, series), series)
    np.testing.assert_allclose(actual, series, atol=0.5)


def test_constant_input_has_no_effect():
    series = np.concatenate([SERIES, np.full((1, 60, 1), 4.0)], axis=-1)
    series = np.hstack([series, series + np.array([0, 0, 0, 9])])
    training_set = build_training_set(series[:, :60], VALUES)
    actual = fit_and_predict(GaussianProcessTrainer(), training_set, series)
    np.testing.assert_allclose(actual[:, 60:], actual[:, :60], atol=1e-9)


def test_variance_scales_with_squared_weight():
    [[stack]] = GaussianProcessTrainer().fit([build_training_set(SERIES, VALUES)], FitContext())
    full, half = (
        compute_variance(ForwardPass([replace(stack, weight=weight * stack.weight)], 1), NEW_SERIES)
        for weight in (1, 0.5)
    )
    np.testing.assert_allclose(half, full / 4)


def test_cancelled_fit_raises():
    context = FitContext()
    context.cancelled.set()
    with pytest.raises(CancelledError):
        GaussianProcessTrainer().fit([build_training_set(SERIES, VALUES)], context)


@pytest.mark.parametrize("size", [1, 33, 300])
def test_triangular_operations_match_general_ones(size):
    rng = np.random.default_rng(6)
    matrix, columns = np.tril(rng.random((size, size))) + 9 * np.eye(size), rng.random((size, 3))
    np.testing.assert_allclose(invert_lower_triangular(matrix), np.linalg.inv(matrix), atol=1e-13)
    np.testing.assert_allclose(multiply_lower_triangular(matrix, columns), matrix @ columns)
