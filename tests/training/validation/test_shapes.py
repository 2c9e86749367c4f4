"""Validation and results of gridded, ragged, timeless and perturbed-parameter ensembles."""

from dataclasses import replace

import numpy as np
import pytest

from emulators.tables import read_ensemble
from tests.support import shaped_ensembles
from tests.support.correlated_runs import build_ensemble, draw_noise
from training import cross_validate
from training.sweeps.prediction_dataset import build_prediction_dataset
from training.sweeps.summary import describe_plan, describe_result
from training.validation.folds import build_default_schemes
from training.validation.groups import detect_groups
from training.validation.outliers import screen_ensemble

CONFIG = {"emulators": {"ols1": {}}, "cv": ["gcm"]}


def test_grid_ranking_weights_cells_by_area():
    result = cross_validate(shaped_ensembles.build_grid_ensemble(latitudes=(0, 70, 80, 90)), CONFIG)
    equatorial_rsr = result.metrics.query("lat == 0")["rsr"]
    # The three equatorial cells have most of the area, and the twelve polar ones most of the noise.
    assert result.ranking["score"][0] < 3 * equatorial_rsr.max() < result.metrics["rsr"].median()
    assert "weighted by area" in describe_result(result)


def test_grid_results_have_coordinates():
    ensemble = shaped_ensembles.build_grid_ensemble(months=(1, 2, 10))
    result = cross_validate(ensemble, CONFIG)
    for name in "metrics", "group_metrics", "costs", "importance", "response", "failures":
        assert {"lat", "lon", "month"} < set(getattr(result.tables, name))
    dataset = build_prediction_dataset(result.tables, result.predictions)
    assert dataset["simulated"].dims == ("sector", "lat", "lon", "month", "scenario", "year")
    assert dataset["month"].values.tolist() == [1, 2, 10]
    assert dataset["emulated"].sel(lat=0, lon=90).isnull().all()
    cell = dataset.sel(lat=40, lon=270, month=10)
    rmse = np.sqrt(((cell["emulated"] - cell["simulated"]) ** 2).mean())
    row = result.metrics.query("lat == 40 and lon == 270 and month == 10")
    assert row["rmse"].item() == pytest.approx(float(rmse), rel=1e-4)


def test_results_without_time_axis_have_no_year():
    result = cross_validate(
        shaped_ensembles.build_timeless_ensemble(), CONFIG | {"inputs": "degrees"}
    )
    assert "year" not in build_prediction_dataset(result.tables, result.predictions).coords
    assert "late_values" not in result.tables.coverage
    assert "no time axis" in describe_plan(result.plan)
    assert (result.tables.importance["importance"] > 0.5).all()


def test_static_and_categorical_inputs_are_explained():
    result = cross_validate(
        shaped_ensembles.build_parameter_ensemble(), {"emulators": {"ols1": {}}}
    )
    assert [scheme.name for scheme in result.plan.validation.schemes] == ["member", "rcp"]
    assert "solver (categorical input)" in describe_plan(result.plan)
    importance = result.tables.importance.set_index("family")["importance"]
    assert importance["inert"] < 0.01 and importance[["melt", "solver"]].min() > 0.3
    response = result.tables.response.query("family == 'solver'").set_index("category")["value"]
    np.testing.assert_allclose(response - response["explicit"], [0, 1, 3], atol=0.01)


def test_scheme_that_leaves_out_categories_is_reported():
    ensemble = read_ensemble(*shaped_ensembles.build_member_tables((1, 1, 1)))
    result = cross_validate(ensemble, CONFIG | {"inputs": ["warming", "gcm"], "cv": ["gcm", "rcp"]})
    [warning] = result.emulators["ols1"].card["warnings"]
    assert warning.startswith("`gcm` leaves out values of the categorical input gcm: 9 of 9 runs")
    assert warning in describe_plan(result.plan)


def test_default_schemes_skip_duplicates_and_numeric_attributes():
    drivers, impacts = shaped_ensembles.build_member_tables((1,) * 6)
    number = impacts["gcm"].str[-1].astype(int)
    impacts = impacts.assign(
        institute="institute of " + impacts["gcm"],
        family=(number // 2).map({0: "a", 1: "b", 2: "c"}),
        resolution=number % 3 + 0.5,
    )
    schemes = build_default_schemes(read_ensemble(drivers, impacts), np.arange(18), 0)
    names = [scheme.name for scheme in schemes]
    assert names[0] in ("gcm", "institute") and names[1:] == ["rcp", "family"]


def test_single_numeric_label_is_input_and_scheme():
    _, impacts = shaped_ensembles.build_member_tables((1,))
    impacts["co2"] = impacts.pop("rcp").map({"rcp26": 420, "rcp45": 540, "rcp85": 1120})
    ensemble = read_ensemble(None, impacts.drop(columns=["gcm", "member"]))
    result = cross_validate(ensemble, {"emulators": {"ols1": {}}})
    assert [scheme.name for scheme in result.plan.validation.schemes] == ["co2"]
    assert np.isfinite(result.ranking["score"]).all()


def mask_randomly(ensemble):
    """Give each run its own first and last year, and remove a twentieth of the other values."""
    generator, values = np.random.default_rng(0), ensemble.values.copy()
    for run in values[0]:
        run[: generator.integers(20)] = run[-generator.integers(1, 20) :] = np.nan
    values[generator.random(values.shape) < 0.05] = np.nan
    return replace(ensemble, values=values)


@pytest.mark.parametrize(("shared_fraction", "group_count"), [(0, 30), (0.95, 10)])
def test_correlated_runs_are_detected_with_ragged_years(shared_fraction, group_count):
    noise = draw_noise(10, 4, 100)
    values = 500 + shared_fraction * noise[:, :1] + (1 - shared_fraction) * noise[:, 1:]
    ensemble = mask_randomly(build_ensemble(values))
    assert len(np.unique(detect_groups(ensemble, []).ids)) == group_count


def test_ragged_years_are_neither_outliers_nor_scored():
    warming = np.linspace(0, 1, 100) * np.linspace(1, 3, 30).reshape(10, 3, 1)
    ensemble = mask_randomly(
        build_ensemble(500 + warming + 0.1 * draw_noise(10, 3, 100), x=warming)
    )
    assert screen_ensemble(ensemble)[1] == []
    result = cross_validate(ensemble, CONFIG)
    assert result.metrics["rmse"].item() == pytest.approx(0.1, rel=0.1)
    totals = result.tables.coverage[["values", "covered"]].sum()
    assert totals["values"] == np.isfinite(ensemble.values).sum()
    assert totals["covered"] / totals["values"] == pytest.approx(0.9, abs=0.02)
    ensemble.values[0, 4] += 10
    assert "lie far outside" in screen_ensemble(ensemble)[1][0]
