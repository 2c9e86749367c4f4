"""Run weights, and their effect on scores, the baseline, intervals and coverage."""

from dataclasses import replace

import numpy as np
import pytest

from emulators import EmulithError
from emulators.data.quantiles import compute_weighted_quantiles
from emulators.tables import read_ensemble
from tests.support.shaped_ensembles import build_member_tables, build_parameter_ensemble
from training import cross_validate
from training.sweeps.summary import describe_plan
from training.validation.weights import compute_run_weights

CONFIG = {"emulators": {"ols1": {}}, "inputs": ["warming"], "cv": ["rcp"], "groups": []}


@pytest.fixture(scope="module")
def result():
    return cross_validate(read_ensemble(*build_member_tables()), CONFIG)


@pytest.mark.parametrize("member_label", ["member", "variant_label", "sample"])
def test_gcms_count_equally_if_member_counts_differ(member_label):
    ensemble = read_ensemble(*build_member_tables(member_label=member_label))
    weights, note = compute_run_weights(None, ensemble)
    totals = ensemble.scenarios.assign(weight=weights).groupby("gcm")["weight"].sum()
    np.testing.assert_allclose(totals, 12)
    assert "Each gcm counts equally" in note and "from 1 to 10" in note
    assert compute_run_weights({}, ensemble)[1] is None


def test_unbalanced_scenarios_and_parameter_samples_are_unweighted():
    tables = (t.query("gcm != 'gcm0' or rcp == 'rcp85'") for t in build_member_tables((2, 2, 2)))
    for ensemble in read_ensemble(*tables), build_parameter_ensemble():
        weights, note = compute_run_weights(None, ensemble)
        assert (weights == 1).all() and note is None


def test_invalid_weights_are_refused(result):
    ensemble = result.plan.ensemble
    with pytest.raises(EmulithError, match="Did you mean 'gcm'"):
        compute_run_weights({"equal": "gmc"}, ensemble)
    with pytest.raises(EmulithError, match="non-negative"):
        compute_run_weights({"column": "w"}, replace(ensemble, run_weights=np.arange(36.0) - 1))


def test_weights_are_reported(result):
    assert "Weights: Each gcm counts equally" in describe_plan(result.plan)
    assert result.plan.weights_note in result.emulators["ols1"].card["warnings"]


def test_scores_and_baseline_equal_weighted_definitions(result):
    ensemble, weights = result.plan.ensemble, result.plan.run_weights
    simulated, rcps = ensemble.values[0], ensemble.scenarios["rcp"].to_numpy()
    year_means = np.array([np.average(simulated, 0, weights * (rcps != rcp)) for rcp in rcps])
    row_weights = np.repeat(weights, simulated.shape[1])
    for table, emulated in (
        (result.metrics, result.predictions["ols1", "rcp"][0]),
        (result.baseline, year_means),
    ):
        covariance = np.cov(simulated.ravel(), emulated.ravel(), aweights=row_weights, bias=True)
        errors = (emulated - simulated).ravel()
        expected = [
            covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]),
            np.sqrt(np.average(errors**2, weights=row_weights) / covariance[0, 0]),
            np.average(errors, weights=row_weights),
        ]
        np.testing.assert_allclose(table[["r", "rsr", "bias"]].iloc[0], expected, atol=1e-5)


def test_intervals_cover_nine_tenths_of_the_weight():
    drivers, impacts = build_member_tables((30, 1))
    # Only the single run's GCM is noisy, and it has 3% of the runs but half of the weight.
    noise = np.random.default_rng(1).normal(size=len(impacts))
    impacts["value"] = drivers["warming"] + noise * np.where(impacts["gcm"] == "gcm1", 1, 0.01)
    ensemble = read_ensemble(drivers, impacts)
    result = cross_validate(ensemble, CONFIG)
    emulated = result.predictions["ols1", "rcp"].astype(float)
    ends = result.emulators["ols1"].outputs.compute_interval(emulated)
    covered = ((ends["lower"] <= ensemble.values) & (ensemble.values <= ends["upper"]))[0].mean(1)
    assert 0.9 <= np.average(covered, weights=result.plan.run_weights) < 0.96
    assert result.tables.coverage["values"].sum() == pytest.approx(ensemble.values.size)


def test_weighted_quantiles_ignore_nan_and_follow_weights():
    values = np.array([4.0, np.nan, 1.0, 9.0, 2.0])
    assert compute_weighted_quantiles(values, np.ones(5), [0, 0.5, 1]).tolist() == [1, 3, 9]
    assert compute_weighted_quantiles(values, np.array([1, 9, 1, 1, 2.0]), [0.4]).tolist() == [2]


def test_weight_column_sets_weights_and_is_no_scheme():
    drivers, impacts = build_member_tables((1, 1, 1))
    impacts["skill"] = impacts["gcm"].map({"gcm0": 0, "gcm1": 2, "gcm2": 4})
    ensemble = read_ensemble(drivers, impacts, weight_column="skill")
    result = cross_validate(ensemble, {"emulators": {"ols1": {}}, "weights": {"column": "skill"}})
    assert result.plan.run_weights.tolist() == [0] * 3 + [1] * 3 + [2] * 3
    assert result.metrics["cv"].tolist() == ["gcm", "rcp"]
    assert "3 skill" not in describe_plan(result.plan)
