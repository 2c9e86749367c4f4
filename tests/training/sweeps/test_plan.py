"""Planning: the memory budget, custom trainers, and the keys of stored fits."""

import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from emulators import EmulithError
from tests.support.sweep_cases import assert_same_results, write_config
from training.forms import TRAINERS
from training.forms.polynomial.trainer import Ols1Trainer
from training.forms.trainer import Demand, Trainer
from training.sweeps.target_subset import TargetSubset
from training.workflows.sweep.workflow import prepare_sweep, sweep

CUSTOM_MODULES = {
    "custom_trainer": """
import functools
import numpy as np
from custom_form import Saturating
from training.forms.trainer import Trainer

RIDGE = 0.1
WEIGHTS = np.array([1.0, 2.0])

@functools.cache
def get_scale(power=2):
    return RIDGE**power if power in {"a", "b", 2} else 0

class Base(Trainer):
    @property
    def offset(self):
        return 3

class CustomTrainer(Base):
    def fit(self, training_sets, context):
        from custom_solver import solve
        return [solve(Saturating(), get_scale() * WEIGHTS + self.offset) for _ in training_sets]
""",
    "custom_form": """
from dataclasses import dataclass
from emulators.forms.form import Form

@dataclass(frozen=True)
class Saturating(Form):
    def step(self, ops, parameters, state, inputs):
        return state, ops.tanh(inputs)
""",
    "custom_solver": "def solve(form, weights):\n    return weights - 1\n",
}


def compute_task_keys(monkeypatch, old="", new=""):
    """Plan a sweep with freshly imported custom modules, in which `old` is replaced by `new`."""
    with monkeypatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", True)
        for name, source in CUSTOM_MODULES.items():
            Path(f"{name}.py").write_text(source.replace(old, new))
        patch.syspath_prepend(Path.cwd())
        patch.setitem(TRAINERS, "custom", importlib.import_module("custom_trainer").CustomTrainer)
        plan = prepare_sweep(write_config(emulators={"custom": {}}))
    for name in CUSTOM_MODULES:
        sys.modules.pop(name, None)
    return {task.key for task in plan.tasks}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("+ self.offset", "- self.offset"),
        ("return 3", "return 4"),
        ("RIDGE = 0.1", "RIDGE = 0.2"),
        ("2.0]", "2.5]"),
        ("power=2", "power=3"),
        ("ops.tanh", "ops.exp"),
        ("weights - 1", "weights - 2"),
    ],
)
def test_edit_to_custom_code_invalidates_stored_fits(old, new, monkeypatch):
    assert not compute_task_keys(monkeypatch) & compute_task_keys(monkeypatch, old, new)


def test_comment_in_custom_code_keeps_stored_fits(monkeypatch):
    commented = compute_task_keys(monkeypatch, "RIDGE = ", "# A comment.\nRIDGE = ")
    assert commented == compute_task_keys(monkeypatch)


def test_digest_of_a_trainer_without_a_file_is_equal_across_processes():
    for name, source in CUSTOM_MODULES.items():
        Path(f"{name}.py").write_text(source)
    code = CUSTOM_MODULES["custom_trainer"] + (
        "from training.sweeps.code_digest import compute_class_digest\n"
        "print(compute_class_digest(CustomTrainer))"
    )
    digests = [subprocess.check_output([sys.executable, "-c", code]) for _ in range(2)]
    assert digests[0] == digests[1]


@pytest.mark.usefixtures("untracked")
@pytest.mark.parametrize("demand", [None, Demand(1, 1e6), Demand(0, 0)])
def test_default_or_constant_demand_gives_the_same_scores(demand, monkeypatch):
    class Line(Trainer):
        def fit(self, training_sets, context):
            return Ols1Trainer().fit(training_sets, context)

    if demand:
        monkeypatch.setattr(Line, "demand", lambda *_: demand)
    monkeypatch.setitem(TRAINERS, "line", Line)
    scores = sweep(write_config(emulators={"line": {}, "ols1": {}}), "out").ranking["score"]
    assert scores.iloc[0] == pytest.approx(scores.iloc[1])


def test_fit_beyond_the_memory_budget_is_refused():
    emulators = {"mlp": {"hidden": [2048] * 4, "seeds": 10}}
    with pytest.raises(
        EmulithError, match=r"emulators\.mlp: .* GB of memory, but `memory_gb` is 2"
    ):
        prepare_sweep(write_config(emulators=emulators))
    assert prepare_sweep(write_config(emulators=emulators, memory_gb=100)).tasks


def test_targets_are_split_until_they_fit_in_the_memory_budget(monkeypatch):
    monkeypatch.setattr(
        Ols1Trainer,
        "demand",
        lambda _, row_count, input_count, target_count: Demand(1, target_count * 1.5e9),
    )
    plan = prepare_sweep(write_config(emulators={"ols1": {}}))
    assert max(task.demand.memory for task in plan.tasks) == 1.5e9
    final_targets = np.concatenate([task.targets for task in plan.tasks if task.scheme is None])
    assert sorted(final_targets) == list(range(len(plan.ensemble.targets)))


@pytest.mark.usefixtures("untracked")
def test_single_target_tasks_match_joint_tasks(monkeypatch):
    config = write_config(inputs=["gdp", "global_temperature"], emulators={"ols1": {}})
    sweep(config, "joint")
    monkeypatch.setattr(Ols1Trainer, "demand", lambda *arguments: Demand(1, arguments[-1] * 1.5e9))
    plan = sweep(config, "split").plan
    for task in plan.tasks:
        subset = TargetSubset(plan.jobs["ols1"].feature_spec, task.targets)
        assert (len(subset.outputs.targets), subset.features.shape[-1]) == (1, 2)
    assert_same_results("split", "joint", tolerance=1e-6)
