"""Schemes, rankings, intervals and inner splits on synthetic ensembles with known noise."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from emulators import EmulithError, load
from emulators.cards import info
from emulators.tables import read_ensemble
from physics import impacts
from tests.support import synthetic
from tests.support.correlated_runs import build_ensemble, draw_noise
from training import cross_validate
from training.config.sweep import SweepConfig
from training.estimator import EmulatorRegressor
from training.forms.auto.schemes import build_inner_schemes
from training.forms.auto.search import OLS1
from training.forms.auto.trials import Race
from training.forms.trainer import FitContext
from training.forms.training_set import TrainingSet
from training.report import write_report
from training.sweeps.plan import plan_sweep
from training.sweeps.summary import describe_plan, describe_result
from training.sweeps.validation_plan import plan_validation
from training.workflows.sweep.workflow import prepare_sweep

NEAREST = {"form": "sklearn", "regressor": "KNeighborsRegressor", "parameters": {"n_neighbors": 1}}
LINEAR = {"emulators": {"ols1": {}}}


def build_shared_weather(gcm_count=8):
    """The SSPs of a GCM share 80% of the variance as noise. Their drivers differ by 0.001."""
    weather = draw_noise(gcm_count, 1, 40, seed=1) + 1e-3 * np.arange(5)[:, None]
    values = 0.5 * weather + draw_noise(gcm_count, 1, 40) + 0.05 * draw_noise(gcm_count, 5, 40)
    return build_ensemble(values, x=weather, z=draw_noise(gcm_count, 1, 40, seed=2))


def build_validation_plan(ensemble, **settings):
    return plan_validation(SweepConfig.parse(settings, "test"), ensemble)


def build_training_set(plan):
    job = next(iter(plan.jobs.values()))
    training_mask = np.ones((1, len(plan.ensemble.scenarios)), bool)
    return next(job.build_training_sets(np.array([0]), training_mask))


@pytest.mark.parametrize("cv", ["random", "ssp", {"random": {"together": ["ssp"]}}])
def test_memorised_noise_does_not_win_the_ranking(cv):
    config = {"inputs": ["x", "z"], "emulators": {"nearest": NEAREST, "ols1": {}}, "cv": [cv]}
    result = cross_validate(build_shared_weather(), config)
    ranking, validation = result.ranking.set_index("emulator"), result.plan.validation
    assert ranking[f"rsr_{validation.schemes[0].name}"]["nearest"] < 0.6
    assert ranking.index[0] == "ols1" and ranking.score.min() > 0.85
    assert "differ in ssp share their noise" in validation.leaks[0]


def test_groups_override_detection():
    ensemble = build_shared_weather()
    assert build_validation_plan(ensemble, cv="ssp", groups=[]).leaks == ()
    assert build_validation_plan(ensemble, groups="ssp").trusted == ("ssp",)
    with pytest.raises(EmulithError, match="label in `groups` 'model'"):
        build_validation_plan(ensemble, groups="model")


def test_hardest_scheme_sets_score_and_intervals_even_if_it_leaks():
    level = np.broadcast_to(np.array([0.0, 1, 2, 3, 8])[:, None], (6, 5, 30))
    ensemble = build_ensemble(level**2 + draw_noise(6, 1, 30), x=level)
    result = cross_validate(ensemble, {"inputs": "x", **LINEAR})
    [row] = result.ranking.itertuples()
    assert result.plan.validation.trusted == ("gcm",)
    assert row.score == row.rsr_ssp > 2 * row.rsr_gcm
    ends = result.emulators["ols1"].outputs.compute_interval(result.predictions["ols1", "ssp"])
    assert ((ends["lower"] <= ensemble.values) & (ensemble.values <= ends["upper"])).mean() >= 0.89


def test_inner_splits_keep_correlated_runs_together():
    plan = plan_sweep(SweepConfig.parse({}, "test"), build_shared_weather())
    training_set, gcm = build_training_set(plan), plan.ensemble.scenarios.gcm.to_numpy()
    stopping_mask = training_set.draw_validation_mask(0.25, seed=0)
    assert stopping_mask.any() and not set(gcm[stopping_mask]) & set(gcm[~stopping_mask])
    schemes = build_inner_schemes(training_set)
    assert [pd.Series(f).groupby(gcm).nunique().max() for f in schemes] == [1, 5]


@pytest.mark.parametrize("is_harder", [False, True])
def test_leaking_inner_scheme_counts_only_if_harder(is_harder):
    level = np.broadcast_to(np.array([0.0, 1, 8])[:, None], (3, 3, 12))
    values = is_harder * level**2 + draw_noise(3, 1, 12)
    config = SweepConfig.parse({"inputs": "x", "groups": "gcm"}, "test")
    ensemble = build_ensemble(values, x=is_harder * level + 0.1 * draw_noise(3, 1, 12, seed=1))
    training_set = build_training_set(plan_sweep(config, ensemble))
    relative_errors = []
    for labels in training_set.labels, training_set.labels[:1]:
        race = Race([replace(training_set, labels=labels, scheme_folds=None)], OLS1, FitContext())
        race.run_trials(OLS1)
        relative_errors.append(race.compute_error_products(race.sectors[0], [OLS1])[1].diagonal())
    assert np.allclose(*relative_errors, rtol=1e-3) != is_harder


def test_estimator_early_stopping_does_not_split_groups(monkeypatch):
    ensemble, masks = build_shared_weather(), []
    draw_validation_mask = TrainingSet.draw_validation_mask

    def record_mask(*arguments, **options):
        masks.append(draw_validation_mask(*arguments, **options))
        return masks[-1]

    monkeypatch.setattr(TrainingSet, "draw_validation_mask", record_mask)
    rows = ensemble.drivers.values.reshape(-1, 2)
    EmulatorRegressor("mlp", run_length=40, epochs=2).fit(rows, ensemble.values.ravel())
    assert set(masks[0].reshape(8, 5).sum(axis=1)) == {0, 5}


def test_default_scheme_has_at_most_ten_folds():
    validation = build_validation_plan(build_shared_weather(37))
    scheme = validation.schemes[0]
    assert (scheme.name, len(set(scheme.fold_names))) == ("gcm", 10) and validation.trusted == (
        "gcm",
    )
    assert set(np.bincount(scheme.fold_indices)) == {15, 20}
    assert (
        len(build_validation_plan(build_shared_weather(37), cv="gcm").schemes[0].fold_names) == 37
    )


def test_summary_names_unvalidated_and_worst_targets(tmp_path):
    drivers, table = synthetic.build_tables()
    table = table[(table.sector == "sea") | (table.gcm == "hot")]
    result = cross_validate(read_ensemble(drivers, table), {**LINEAR, "cv": "gcm"})
    result.emulators["ols1"].save(tmp_path / "ols1.emu")
    emulator = load(tmp_path / "ols1.emu")
    write_report(result, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for text in describe_plan(result.plan), info(emulator), page:
        assert "Never validated: heat/north, heat/south." in text
    assert np.isnan(emulator.outputs.intervals.floor).tolist() == [True, True, False, False]
    worst = result.metrics.loc[result.metrics.rsr.idxmax()]
    assert f"ols1: sea/{worst.region} {worst.rsr:.3f} (gcm)" in describe_result(result)


def test_floods_are_detected_by_their_outputs_alone():
    ensemble = read_ensemble(*impacts.simulate(), select={"sector": ["river_flooding"]})
    validation = build_validation_plan(ensemble, inputs="year", cv="random")
    assert "river_flooding" in validation.leaks[0] and validation.trusted == ("random_together",)
    folds = pd.Series(validation.schemes[-1].fold_indices)
    assert (folds.groupby([ensemble.scenarios.gcm, ensemble.scenarios.rcp]).nunique() == 1).all()


def test_main_sweep_reports_leaking_scheme():
    validation = prepare_sweep("main").validation
    assert "random" not in validation.trusted and "river_flooding" in validation.leaks[0]


def test_independent_runs_have_no_leaks_or_warnings():
    validation = build_validation_plan(synthetic.build_ensemble(), cv="random")
    assert validation.leaks == validation.warnings == () and len(validation.schemes) == 1
