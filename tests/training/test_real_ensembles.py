"""Sweeps of published model output: GCAM (Niazi et al. 2024), OGGM's glaciers and CMIP6."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.accuracy import join_reference, measure_ensemble
from emulators.tables import read_ensemble
from scripts.compare_on_gcam import compare_climate_inputs
from training import cross_validate

INPUTS = ["global_temperature", "year"]
# Median RSR over regions, with a GCM and an RCP left out, from independent fits.
REFERENCE = {
    "ols1": [[0.296, 0.281], [0.338, 0.345], [0.828, 0.964], [0.657, 0.748]],
    "ols2": [[0.292, 0.282], [0.319, 0.302], [0.816, 0.836], [0.632, 0.740]],
    "ols2 with year": [[0.282, 0.297], [0.298, 0.305], [0.279, 0.274], [0.347, 0.434]],
}
AUTOEMULATE = [[0.290, 0.327], [0.307, 0.312], [0.268, 0.269], [0.375, 0.421]]
DATA_SETS = "gcam", "glaciers"


def read_shared_ensemble(directory):
    return read_ensemble(directory / "drivers.csv", directory / "impacts.csv")


def compute_median_rsr(results, name):
    """[sector, scheme], for cooling, heating, hydropower and glaciers."""
    tables = [result.metrics[result.metrics.emulator == name] for result in results]
    return np.vstack([t.groupby(["sector", "cv"]).rsr.median().unstack() for t in tables])


@pytest.fixture(scope="module")
def results(shared_data):
    emulators = {
        "ols1": {"inputs": INPUTS[:1]},
        "ols2": {"inputs": INPUTS[:1]},
        "ols2 with year": {"form": "ols2"},
        "auto": {},
    }
    config = {"inputs": INPUTS, "emulators": emulators, "cv": ["gcm", "rcp"]}
    return [cross_validate(read_shared_ensemble(shared_data / name), config) for name in DATA_SETS]


@pytest.mark.parametrize("name", REFERENCE)
def test_polynomials_give_the_reference_scores(results, name):
    np.testing.assert_allclose(compute_median_rsr(results, name), REFERENCE[name], atol=6e-4)


def test_auto_beats_the_best_of_autoemulate(results):
    ratios = compute_median_rsr(results, "auto") / AUTOEMULATE
    assert np.exp(np.log(ratios).mean()) <= 0.95 and ratios.max() <= 1.1


def test_auto_matches_best_stock_model_for_new_gcms_and_new_ssps(shared_data):
    rows = measure_ensemble(shared_data, "cmip6_global", ["boosted trees"])
    table = join_reference(shared_data, pd.DataFrame(rows))
    assert table.cv.tolist() == ["random_together", "ssp"] and (table.ratio <= 1.1).all()
    assert table["boosted trees"].between(0.9 * table.best_stock, 0.35).all()


def test_intervals_hold_with_a_gcm_left_out(results):
    for result in results:
        counts = result.tables.coverage.query("emulator == 'auto' and cv == 'gcm'")
        counts = counts.sum(numeric_only=True)
        assert 0.85 <= counts.covered / counts["values"] <= 0.95
        assert counts.late_covered / counts.late_values >= 0.8


@pytest.mark.parametrize("name", DATA_SETS)
def test_all_six_forms_run_under_three_schemes(shared_data, name):
    ensemble = read_shared_ensemble(shared_data / name)
    forms = {form: {} for form in ("ols1", "ols2", "ols2i", "mlp", "lstm", "anfis")}
    config = {"inputs": INPUTS, "emulators": forms, "cv": ["random", "gcm", "rcp"]}
    result = cross_validate(ensemble.select_targets(np.array([1, 2])), config)
    assert result.emulators.keys() == forms.keys() and result.tables.failures.empty
    assert (result.ranking.score < result.ranking.year_only).all()


def test_global_and_regional_climate_are_compared(shared_data):
    r = compare_climate_inputs(shared_data / "gcam")["r"].filter(like="degree_days")
    assert r.shape == (8, 2) and r.min(axis=None) > 0.9 and r.stack().is_unique
