from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from physics.ebm import summaries
from physics.ebm.likelihood import Likelihood
from physics.ebm.members import build_model, get_forcing_scales
from physics.ebm.posterior import DegenerateSampleError, sample_posterior
from physics.ebm.priors import Prior, Priors
from physics.ebm.records import read_forcing, read_observations
from physics.ebm.residuals import RESIDUAL_MODELS
from physics.ebm.self_check import compute_ranks, summarize_ranks

FORCING, OBSERVATIONS = read_forcing()["ssp245"], read_observations()
YEARS = OBSERVATIONS.index.to_numpy()
LIKELIHOOD = Likelihood(FORCING, OBSERVATIONS)
OFFSET_VARIANCE = 1e4  # a broad prior on the constant


def build_expected_covariance(method):
    lags, error = np.abs(YEARS - YEARS[:, None]), OBSERVATIONS["standard_error"].to_numpy()
    if method == "cael2022":
        return 0.5**lags * np.outer(np.hypot(0.1, error), np.hypot(0.1, error))
    trend = 0.048 * (YEARS - YEARS.mean()) / 100
    error_covariance = np.outer(error, error) * (0.33 * 0.97**lags + 0.67 * (lags == 0))
    return 0.11**2 * 0.5**lags + 0.07**2 * 0.978**lags + error_covariance + np.outer(trend, trend)


def compute_responses(members):
    forcing = FORCING.loc[:2020].to_numpy() @ get_forcing_scales(members, FORCING.columns)
    return build_model(members).run(forcing.T)[:, 100:]


@pytest.mark.parametrize("method", RESIDUAL_MODELS)
def test_likelihood_matches_dense_multivariate_normal(method):
    likelihood = replace(LIKELIHOOD, residuals=RESIDUAL_MODELS[method])
    covariance = build_expected_covariance(method)
    np.testing.assert_allclose(likelihood.compute_covariance(), covariance, atol=1e-15)
    members = Priors(method=method).draw(450, np.random.default_rng(0), tuple(FORCING))
    normal = stats.multivariate_normal(OBSERVATIONS["temperature"], covariance + OFFSET_VARIANCE)
    actual, expected = likelihood(members), normal.logpdf(compute_responses(members))
    np.testing.assert_allclose(actual, expected + (actual - expected)[actual.argmax()], rtol=2e-5)


def test_error_of_observed_warming_is_near_ar6():
    """AR6 WG1 7.5.2.1 gives +-0.20 K (5-95%) from 1850-1900 to 2006-2019, with variability."""
    contrast = ((YEARS >= 2006) & (YEARS <= 2019)) / 14 - (YEARS <= 1900) / 51
    error = np.sqrt(contrast @ LIKELIHOOD.compute_covariance() @ contrast)
    assert error == pytest.approx(0.20 / 1.645, rel=0.1)


def test_single_precision_resolves_a_precise_record_with_a_large_offset():
    forcing = FORCING.assign(solar=FORCING["solar"] + 5)
    members = Priors().draw(1, np.random.default_rng(0), tuple(FORCING))
    total_forcing = forcing.loc[:2020].to_numpy() @ get_forcing_scales(members, forcing.columns)
    record = build_model(members).run(total_forcing.T)[0, 100:]
    observations = OBSERVATIONS.assign(temperature=record, standard_error=0.0)
    residuals = replace(RESIDUAL_MODELS["cael2022"], variability=0.001)
    assert Likelihood(forcing, observations, residuals)(members) == pytest.approx([0], abs=0.01)


def test_likelihood_ignores_base_period():
    members = Priors().draw(10, np.random.default_rng(0), tuple(FORCING))
    absolute = replace(LIKELIHOOD, observations=OBSERVATIONS + np.array([287.0, 0]))
    np.testing.assert_allclose(absolute(members), LIKELIHOOD(members), rtol=1e-5)


def test_linear_gaussian_posterior_matches_closed_form():
    parameters = {"heat_capacity": Prior("normal", 8, 0), "feedback": Prior("normal", 2, 0)}
    scales = dict.fromkeys(FORCING, Prior("normal", 1, 0)) | {"aerosol": Prior("normal", 1, 0.3)}
    priors = Priors(("linear",), parameters, scales, "cael2022")
    members = priors.draw(2, np.random.default_rng(0), tuple(FORCING)).assign(aerosol_scale=[0, 1])
    intercept, total = compute_responses(members)
    covariance = build_expected_covariance("two_layer") + OFFSET_VARIANCE
    weights = np.linalg.solve(covariance, total - intercept)
    precision = weights @ (total - intercept) + 1 / 0.3**2
    mean = (weights @ (OBSERVATIONS["temperature"] - intercept) + 1 / 0.3**2) / precision

    posterior = sample_posterior(LIKELIHOOD, priors, effective_size=5000, min_draws=200_000)
    assert posterior.effective_size >= 5000 and len(posterior.members) == 10_000
    table = summaries.compute_quantiles(posterior.members, posterior.members[["aerosol_scale"]])
    expected = stats.norm.ppf(list(summaries.QUANTILES.values()), mean, precision**-0.5)
    np.testing.assert_allclose(table.loc["all"].iloc[0], expected, atol=0.1 * precision**-0.5)
    assert posterior.draw(5000)["aerosol_scale"].std() == pytest.approx(precision**-0.5, rel=0.05)


def test_simulation_based_calibration_rejects_only_a_misspecified_likelihood():
    likelihood = Likelihood(FORCING.loc[1950:], OBSERVATIONS.loc[1970:])
    correct = summarize_ranks(compute_ranks(likelihood, Priors(), 100))
    assert correct["replicates"].min() >= 95
    assert correct["p_value"].min() > 0.01 / len(correct)
    independent, correlated = (
        replace(likelihood, residuals=replace(RESIDUAL_MODELS["cael2022"], autocorrelation=value))
        for value in (0.0, 0.9)
    )
    ranks = compute_ranks(independent, Priors(), 40, true_likelihood=correlated)
    assert summarize_ranks(ranks)["p_value"].min() < 0.01 / len(correct)


def test_degenerate_sample_is_refused_early():
    tenfold = replace(LIKELIHOOD, observations=OBSERVATIONS * np.array([10, 1]))
    with pytest.raises(DegenerateSampleError, match="100,000 draws have an effective size of"):
        sample_posterior(tenfold, max_draws=1_000_000)


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        (Prior("normal", 1, 2), stats.norm(1, 6)),
        (Prior("lognormal", 2, 0.1), stats.lognorm(0.3, scale=2)),
        (Prior("uniform", 1, 3), stats.uniform(-1, 6)),
        (Prior("loguniform", 10, 1000), stats.loguniform(0.1, 1e5)),
    ],
)
def test_scaled_prior_matches_scipy(prior, expected):
    values = prior.scale_width(3).draw(5000, np.random.default_rng(0))
    assert stats.kstest(values, expected.cdf).pvalue > 0.01
