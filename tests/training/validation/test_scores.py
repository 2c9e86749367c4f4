"""Folds, metrics, intervals and explanations."""

import numpy as np
import pandas as pd
import pytest

from emulators import RangeWarning
from emulators.tables import read_ensemble
from tests.support import synthetic
from training import cross_validate

LINE = {"inputs": "warming", "emulators": {"ols1": {}}}


def build_noisy_line(seed, run_count=12):
    """Noise that grows with the signal, and an input that does nothing."""
    generator = np.random.default_rng(seed)
    index = pd.MultiIndex.from_product([range(run_count), range(2001, 2101)], names=["run", "year"])
    table = index.to_frame(index=False)
    warming = (table.year - 2001) / 25 * generator.uniform(0.6, 1, run_count).repeat(100)
    drivers = table.assign(warming=warming, idle=generator.normal(size=len(table)))
    return drivers, table.assign(value=generator.normal(2 * warming, 0.05 + 0.2 * warming))


def test_metrics_follow_their_definitions():
    ensemble = synthetic.build_ensemble()
    result = cross_validate(ensemble, {"emulators": {"ols1": {}}, "cv": "rcp"})
    simulated, emulated = ensemble.values[3], result.predictions["ols1", "rcp"][3]
    for table, rows in (
        (result.metrics, slice(None)),
        (result.tables.group_metrics.query("group == 'rcp85'"), ensemble.scenarios.rcp == "rcp85"),
    ):
        error = (emulated - simulated)[rows]
        rmse = np.sqrt(np.mean(error**2))
        r = np.corrcoef(simulated[rows].ravel(), emulated[rows].ravel())[0, 1]
        expected = [r, rmse, rmse / simulated.std(), error.mean()]
        assert list(table[["r", "rmse", "rsr", "bias"]].iloc[3]) == pytest.approx(
            expected, abs=1e-6
        )


def test_by_default_each_label_with_three_values_is_left_out():
    tables = synthetic.build_tables()
    for select, expected in ({}, {"gcm", "rcp"}), ({"gcm": ["cool", "hot"]}, {"rcp"}):
        result = cross_validate(read_ensemble(*tables, select=select), {"emulators": {"ols1": {}}})
        assert set(result.metrics.cv) == expected


def test_intervals_widen_and_cover_nine_tenths_of_new_runs_early_and_late():
    result = cross_validate(read_ensemble(*build_noisy_line(0)), LINE)
    drivers, impacts = build_noisy_line(1, run_count=100)
    with pytest.warns(RangeWarning):
        table = result.emulators["ols1"].predict(drivers)
    table = table.astype({"run": int}).merge(impacts, on=["run", "year"], suffixes=("", "_true"))
    late = table.year > 2050
    covered = table.value_true.between(table.lower, table.upper).groupby(late).mean()
    assert list(covered) == pytest.approx([0.9, 0.9], abs=0.035)
    widths = (table.upper - table.lower).groupby(late).mean()
    assert widths[True] > 2 * widths[False]


def test_coverage_of_a_group_uses_intervals_from_other_groups():
    drivers, impacts = build_noisy_line(0, run_count=5)
    impacts.loc[impacts.run == 0, "value"] += np.tile([10, -10], 50)
    coverage = cross_validate(read_ensemble(drivers, impacts), LINE).tables.coverage
    fractions = (coverage.covered / coverage["values"]).set_axis(coverage.group)
    assert fractions["0"] == 0 and fractions.drop("0").min() > 0.95


def test_importance_and_response_find_the_input_that_matters():
    config = LINE | {"inputs": ["warming", "idle"]}
    tables = cross_validate(read_ensemble(*build_noisy_line(0)), config).tables
    importance = tables.importance.set_index("family").importance
    assert importance["warming"] > 20 * importance["idle"]
    curve = tables.response.query("family == 'warming'")
    assert np.polyfit(curve.level, curve.value, 1)[0] == pytest.approx(2, rel=0.03)


def test_scores_use_clipped_predictions():
    ensemble = read_ensemble(*build_noisy_line(0))
    result = cross_validate(ensemble, LINE | {"targets": {"*": {"bounds": [1, 3]}}})
    emulated = result.predictions["ols1", "run"]
    assert (emulated.min(), emulated.max()) == (1, 3)
    assert result.metrics.bias[0] == pytest.approx((emulated - ensemble.values).mean())
