"""The configurations in training/configs/ run unmodified."""

import pytest

from training.sweeps.execution import execute_plan
from training.workflows.sweep.workflow import prepare_sweep

FORMS = {"ols1", "ols2", "ols2i", "mlp", "lstm", "anfis"}


@pytest.mark.parametrize("name", ["ebm", "ebm-structures", "fuzzy"])
def test_the_climate_models_are_swept_with_all_six_forms(name):
    result = execute_plan(prepare_sweep(name))
    assert result.emulators.keys() == FORMS and result.tables.failures.empty
    assert result.ranking["score"].min() < result.ranking["year_only"][0]


@pytest.mark.parametrize(
    ("name", "target_count"), [("study/validation", 17), ("study/comparisons", 170)]
)
def test_the_study_is_planned_on_all_scenarios(name, target_count):
    plan = prepare_sweep(name)
    assert plan.ensemble.values.shape == (target_count, 100, 95)
    assert plan.jobs["lstm-95"].feature_spec.input_maps[0].input_count == 26 * 8 + 17 * 3
