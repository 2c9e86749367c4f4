import numpy as np
import pytest

from physics.ebm.priors import Prior, Priors
from physics.ebm.projection import posterior_warming, project
from physics.ebm.records import read_forcing, read_observations

FORCING = read_forcing()["ssp245"]
UNIT_SCALES = dict.fromkeys(FORCING, Prior("normal", 1, 0))
LINEAR = {"heat_capacity": Prior("normal", 8, 0), "feedback": Prior("normal", 2, 0)}


def test_runaway_members_stay_in_projection():
    nonlinear = {"feedback_by_temperature": Prior("uniform", -0.1, 0.1)}
    priors = Priors(("feedback_by_temperature",), LINEAR | nonlinear, UNIT_SCALES, "cael2022")
    members = priors.draw(700, np.random.default_rng(0), tuple(FORCING))
    warming = project(members, "ssp585")
    nu = members["feedback_by_temperature"].to_numpy()
    assert warming["ran_away"][nu < -0.06].all() and not warming["ran_away"][nu > -0.03].any()
    assert np.isfinite(warming).all() and warming.sel(year=2300).quantile(0.95) > 29


def test_stochastic_forcing_gives_ornstein_uhlenbeck_variance():
    priors = Priors(("linear",), LINEAR, UNIT_SCALES, "cael2022")
    members = priors.draw(2000, np.random.default_rng(0), ("solar",))
    warming = project(members, FORCING[["solar"]] * 0, forcing_noise=0.5, baseline=(1750, 2300))
    instantaneous = 0.5**2 / (2 * 8 * 2)
    annual_mean = instantaneous * 2 * (0.25 + np.expm1(-0.25)) / 0.25**2
    assert float(warming.var()) == pytest.approx(annual_mean, rel=0.06)


def test_posterior_warming_matches_record_on_any_baseline():
    warming = posterior_warming("ssp245", 200, baseline=(1991, 2010))
    observed = read_observations()["temperature"]
    expected = observed.loc[1991:2010].mean() - observed.loc[1850:1900].mean()
    assert warming.sizes == {"member": 200, "year": 351}
    assert -float(warming.sel(year=slice(1850, 1900)).mean()) == pytest.approx(expected, abs=0.08)


def test_default_projection_is_near_ar6_and_warms_after_2100():
    warming = posterior_warming("ssp245", last_year=2300)
    quantiles = warming.sel(year=slice(2081, 2100)).mean("year").quantile([0.05, 0.5, 0.95])
    np.testing.assert_allclose(quantiles, [2.1, 2.7, 3.5], rtol=0.12)
    assert warming.sel(year=2300).median() > warming.sel(year=2100).median()
