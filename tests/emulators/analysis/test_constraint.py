from functools import cache

import numpy as np
import pandas as pd
import pytest

from emulators import EmulithError
from emulators.analysis import constrain_inputs, design_first_runs
from emulators.tables import read_ensemble
from tests.support.analysis_cases import (
    BY_MEMBER,
    FORCING,
    YEARS,
    fit_linear_emulator,
    fit_mixed_emulator,
    fit_static_emulator,
    fit_two_layer_emulator,
)
from tests.support.two_layer_truths import run_trial
from training import fit


def observe_region(region, values, **columns):
    return pd.DataFrame({"year": YEARS, "region": region, "value": values, "std": 0.01, **columns})


@cache
def constrain_by_persistent_error():
    observations = observe_region("west", 1.5, std=1e-3)[:11]
    return constrain_inputs(
        fit_mixed_emulator(), observations, FORCING, structural_error="0.3:40", sample_count=3000
    )


def test_90_percent_ranges_hold_two_layer_truths_85_to_95_percent_of_the_time():
    emulator, _ = fit_two_layer_emulator()
    trials = [run_trial(emulator, seed, 100, year_step=4) for seed in range(40)]
    covered, width_ratios = zip(*trials, strict=True)
    assert 0.85 <= pd.DataFrame(covered).to_numpy().mean() <= 0.95
    assert np.median(width_ratios) < 0.6


def test_posterior_and_implausibility_match_closed_form():
    observations = pd.DataFrame({"value": [1.5], "std": [0.06]})
    result = constrain_inputs(
        fit_linear_emulator(), observations, structural_error=0.08, sample_count=3000
    )
    posterior, prior = result.posterior, result.implausibility
    assert (posterior.a + 2 * posterior.b).mean() == pytest.approx(1.5, abs=0.01)
    assert (posterior.a + 2 * posterior.b).std() == pytest.approx(0.1, rel=0.06)
    expected = np.abs(prior.a + 2 * prior.b - 1.5) / 0.1
    np.testing.assert_allclose(prior.implausibility, expected, atol=1e-2)
    assert (prior.ruled_out == (prior.implausibility > 3)).all()
    # Reality is known to the observation's error, which is less than that of the simulator.
    assert result.to_xarray().value.std() == pytest.approx(0.06, rel=0.06)


def test_persistent_error_is_not_counted_once_for_each_year():
    covariance = 0.3**2 * np.exp(-np.abs(YEARS[:11, None] - YEARS[:11]) / 40)
    expected_std = np.linalg.inv(covariance).sum() ** -0.5
    assert expected_std > 3 * 0.3 / np.sqrt(11)
    assert constrain_by_persistent_error().posterior.gain.std() == pytest.approx(
        expected_std, rel=0.06
    )


def test_projected_error_grows_from_last_observation():
    result = constrain_by_persistent_error()
    stds = result.to_xarray().value.sel(region="west", scenario="low").std("member").squeeze()
    decay = np.exp(-10 / 40)
    expected = np.sqrt(0.3**2 * (1 - decay**2) + (1 - decay) ** 2 * result.posterior.gain.var())
    assert stds.sel(year=2010) < 2e-3
    assert stds.sel(year=2020) == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize(
    ("time_scale", "min_std", "max_std"), [(1e-3, 0.015, 0.055), (100, 0.07, 0.11)]
)
def test_unstated_persistence_is_inferred_from_residuals(time_scale, min_std, max_std):
    covariance = 0.1**2 * np.exp(-np.abs(YEARS[:, None] - YEARS) / time_scale)
    noise = np.random.default_rng(0).multivariate_normal(np.zeros(len(YEARS)), covariance)
    result = constrain_inputs(
        fit_mixed_emulator(), observe_region("west", 1.5 + noise, std=0.1), FORCING
    )
    assert min_std < result.posterior.gain.std() < max_std


def test_emulator_error_widens_posterior():
    emulator = fit_static_emulator(
        lambda runs: runs.a + np.random.default_rng(0).normal(0, 0.05, 300),
        {"a": (0, 1)},
        300,
        "ols1",
    )
    result = constrain_inputs(emulator, pd.DataFrame({"value": [0.5]}), observation_error=0)
    assert result.posterior.a.std() == pytest.approx(0.05, rel=0.2)


def test_category_is_identified_with_converted_units_and_labelled_scenario():
    east = observe_region("East", 100 * (0.3 * (YEARS - 2000) + 2.2), std=1)
    table = pd.concat([east, observe_region("west", 120.0, std=1)]).assign(
        unit="cm", scenario="high"
    )
    result = constrain_inputs(fit_mixed_emulator(), table, FORCING, sample_count=200)
    assert set(result.posterior.kind) == {"B"}
    assert result.posterior.gain.mean() == pytest.approx(1.2, abs=0.01)
    low = result.projections.query("scenario == 'low' and region == 'east' and year == 2020")
    assert low.value.item() == pytest.approx(4.2, abs=0.02)
    with pytest.raises(EmulithError, match="All inputs are ruled out"):
        constrain_inputs(
            fit_mixed_emulator(), table.assign(scenario="low"), FORCING, sample_count=200
        )


@pytest.mark.parametrize("first_year", [2000, 2010])
def test_base_period_removes_constant_offset(first_year):
    table = observe_region("east", 0.1 * (YEARS - 2002)).query(f"year >= {first_year}")
    result = constrain_inputs(fit_mixed_emulator(), table, FORCING, base_period=(2000, 2004))
    assert result.posterior.gain.std() == pytest.approx(3 / np.sqrt(12), rel=0.12)
    np.testing.assert_allclose(result.fit.emulated, result.fit.observed, atol=1e-3)


def test_interval_columns_equal_standard_deviation():
    table = pd.DataFrame({"anomaly": [1.5], "lower": [1.304], "upper": [1.696], "source": ["x"]})
    result = constrain_inputs(fit_linear_emulator(), table, columns={"anomaly": "value"})
    assert result.fit["std"].item() == pytest.approx(0.1, rel=1e-3)
    assert "Ignored columns of the observations: source." in result.notes


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.drop(columns="std"), {}, "exactly one way"),
        (lambda t: t, {"observation_error": 0.1}, "exactly one way"),
        (lambda t: t.assign(std=-1), {}, "expected 0 or more"),
        (lambda t: t.drop(columns="region"), {}, "need a column `region`"),
        (lambda t: t.drop(columns="year"), {}, "need a column `year`"),
        (lambda t: t.assign(region="wset"), {}, "Did you mean 'west'"),
        (lambda t: t.assign(year=2000), {}, "several observations in 2000"),
        (lambda t: t.assign(year=t.year - 100), {}, "No observation has a value within"),
        (lambda t: t.assign(unit="K"), {}, "cannot be converted"),
        (lambda t: t.assign(scenario="middle"), {}, "Unknown scenario"),
        (lambda t: t.assign(value=50), {}, "All inputs are ruled out"),
        (lambda t: t, {"base_period": (1961, 1990)}, "not a period within"),
        (lambda t: t, {"structural_error": "much"}, "A structural error must be"),
        (lambda t: t, {"structural_error": "ice=1"}, "Unknown sector"),
        (lambda t: t, {"drivers": None}, "needs `drivers` with the paths of forcing"),
        (lambda t: t, {"ranges": {"gain": 1, "kind": "A"}}, "nothing to constrain"),
        (lambda t: t, {"samples": 10}, "Unknown option 'samples'"),
    ],
)
def test_invalid_argument_is_refused(change, options, message):
    options = {"drivers": FORCING, "sample_count": 100} | options
    with pytest.raises(EmulithError, match=message):
        constrain_inputs(fit_mixed_emulator(), change(observe_region("west", 1.5)), **options)


def test_result_has_short_repr_html_and_labelled_figures():
    result = constrain_by_persistent_error()
    assert len(repr(result)) < 100
    assert "level, west (m) 2020 high" in result._repr_html_()
    assert [axes.get_xlabel() for axes in result.plot_posterior().axes] == ["gain", "kind"]
    assert len(result.plot_implausibility().axes) == 2
    panels = result.plot_projections().axes
    assert [axes.get_title() for axes in panels] == ["low", "high"]
    assert panels[0].get_ylabel() == "level, west (m)"


def test_trajectories_keep_bounds_and_totals():
    runs = design_first_runs({"a": (0, 1), "b": (0, 1)}, 40).runs
    parts = {"first": runs.a**2, "second": runs.b**2}
    sectors = parts | {"total": sum(parts.values())}
    impacts = pd.concat(runs[["member"]].assign(sector=k, value=v) for k, v in sectors.items())
    targets = {"first": {"bounds": [0, None]}, "total": {"sum_of": list(parts)}}
    emulator = fit(read_ensemble(runs, impacts), "ols1", targets=targets, cv=BY_MEMBER)
    observations = pd.DataFrame({"sector": ["total"], "value": [0.3], "std": [0.05]})
    samples = constrain_inputs(emulator, observations, sample_count=300).to_xarray().value
    assert samples.sel(sector="first").min() == 0
    total = samples.sel(sector="total")
    np.testing.assert_allclose(samples.sel(sector=list(parts)).sum("sector"), total, atol=1e-6)
    assert total.mean() == pytest.approx(0.3, abs=0.03)
