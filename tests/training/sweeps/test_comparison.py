"""Ties, skill and out-of-fold importance, on synthetic ensembles."""

import numpy as np
import pandas as pd
import pytest

from emulators.tables import read_ensemble
from tests.support import error_cases
from training import cross_validate
from training.config.sweep import SweepConfig
from training.report.overview import build_summary
from training.report.scope import Scope
from training.sweeps.plan import plan_sweep
from training.sweeps.summary import describe_result
from training.validation.bootstrap import Resamples, compute_score_interval

DRIVERS, IMPACTS = error_cases.build_tables(error_cases.draw_persistent_errors, run_count=30)
CV = [{"random": {"folds": 3}}]


def test_ranking_ties_equivalent_emulators_and_separates_a_worse_one():
    emulators = {"ols1": {}, "ols2": {}, "trend": {"form": "ols1", "inputs": "year"}}
    config = {"inputs": "warming", "emulators": emulators, "cv": CV}
    result = cross_validate(read_ensemble(DRIVERS, IMPACTS), config)
    ranking = result.ranking.set_index("emulator")
    assert ranking.tied.to_dict() == {"ols1": True, "ols2": True, "trend": False}
    assert ranking.has_skill.to_dict() == {"ols1": True, "ols2": True, "trend": False}
    assert ranking.score.between(ranking.score_lower, ranking.score_upper).all()
    widths = ranking.gap_upper - ranking.gap_lower, ranking.score_upper - ranking.score_lower
    assert widths[0].iloc[1] < 0.3 * widths[1].iloc[1]
    assert "Tied for first: ols" in describe_result(result)
    assert "Tied for first: ols" in build_summary(Scope(result)).verdict


def test_bootstrap_interval_usually_contains_the_true_rmse_of_grouped_errors():
    generator, group_ids, hits = np.random.default_rng(0), np.arange(12).repeat(5), []
    for _ in range(200):
        errors = generator.normal(size=12)[None, group_ids, None]
        simulated = generator.normal(size=errors.shape)
        resamples = Resamples.draw(group_ids, np.ones(60), generator)
        rmse = resamples.compute_rsr(simulated, simulated + errors)[:, 0] * simulated.std()
        lower, upper = compute_score_interval(rmse[0], rmse[1:], 12)
        hits.append(lower < 1 < upper)
    assert 0.88 <= np.mean(hits) <= 0.99


def test_smoothing_the_noise_of_the_year_means_is_no_skill():
    drivers, impacts = error_cases.build_tables(error_cases.draw_independent_errors, run_count=4)
    noise = np.random.default_rng(1).normal(size=len(impacts))
    config = {"inputs": "warming", "emulators": {"ols1": {}}}
    result = cross_validate(read_ensemble(drivers, impacts.assign(value=noise)), config)
    [row] = result.ranking.itertuples()
    assert row.score < 0.9 * row.year_only and not row.has_skill
    assert "No skill shown: ols1" in describe_result(result)
    verdict = build_summary(Scope(result)).verdict
    assert "No skill shown" in verdict and "best emulator" not in verdict


def test_sector_without_skill_is_named():
    noise = np.random.default_rng(1).normal(size=len(IMPACTS))
    sectors = [IMPACTS, IMPACTS.assign(sector="heat"), IMPACTS.assign(sector="rain", value=noise)]
    config = {"inputs": "warming", "emulators": {"ols1": {}}, "cv": CV}
    result = cross_validate(read_ensemble(DRIVERS, pd.concat(sectors)), config)
    assert "In rain, ols1 is not clearly better" in describe_result(result)


def test_memorised_noise_inputs_have_no_importance():
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.normal(size=(60, 7)), columns=list("abcdefg"))
    table["run"] = [f"run{index}" for index in range(60)]
    impacts = table[["run"]].assign(value=table.a + 0.5 * generator.normal(size=60))
    config = {"inputs": list("abcdefg"), "emulators": {"ols2i": {"ridge": 0.1}}, "cv": CV}
    importance = cross_validate(read_ensemble(table, impacts), config).tables.importance
    values = importance.set_index("family").importance
    assert values["a"] > 0.4 and abs(values.drop("a").mean()) < 0.04


def test_correlated_inputs_are_shuffled_together():
    generator = np.random.default_rng(0)
    noise = generator.normal(size=(2, len(DRIVERS)))
    drivers = DRIVERS.assign(copy=DRIVERS.warming + 1e-3 * noise[0], idle=noise[1])
    config = {"inputs": ["warming", "idle", "copy"], "emulators": {"ols1": {}}, "cv": CV}
    importance = cross_validate(read_ensemble(drivers, IMPACTS), config).tables.importance
    rows = importance.query("region == 'east'").set_index("family")
    assert rows.shuffled_with.dropna().to_dict() == {"warming": "copy", "copy": "warming"}
    # Shuffling the only signal gives an error of twice its variance.
    assert rows.importance["warming"] == rows.importance["copy"] == pytest.approx(1.27, abs=0.2)
    assert abs(rows.importance["idle"]) < 0.005


def test_default_schemes_omit_a_categorical_input_of_every_emulator():
    def add_labels(table):
        numbers = table.run.str[3:].astype(int)
        labels = {"gcm": "g" + (numbers % 6).astype(str), "ice": "i" + (numbers // 6).astype(str)}
        return table.assign(**labels).drop(columns="run")

    ensemble = read_ensemble(add_labels(DRIVERS), add_labels(IMPACTS))
    for inputs, expected in (["warming", "ice"], ["gcm"]), (["warming"], ["gcm", "ice"]):
        emulators = {"ols1": {"inputs": inputs}, "ols2": {"inputs": ["warming", "ice"]}}
        config = SweepConfig.parse({"emulators": emulators}, "test")
        validation = plan_sweep(config, ensemble).validation
        assert [scheme.name for scheme in validation.schemes] == expected
        is_reported = any("No default scheme leaves out ice" in w for w in validation.warnings)
        assert is_reported == ("ice" not in expected)
