"""Sweeps on a GPU. Their planning runs anywhere, and the rest skips without a CUDA device."""

import numpy as np
import pytest
import torch

from emulators import EmulithError
from tests.support import synthetic
from tests.support.devices import requires_cuda
from training import cross_validate, fit
from training.config.sweep import SweepConfig
from training.forms.trainer import FitContext
from training.sweeps import device_stacks
from training.sweeps.plan import batch_tasks, plan_sweep
from training.sweeps.tasks import run_task, run_tasks

ENSEMBLE = synthetic.build_ensemble()
CONFIG = {"emulators": {"ols2": {}, "mlp": {"epochs": 2}}, "cv": ["gcm", "rcp"]}


def plan_on_gpu(monkeypatch, device_bytes, **settings):
    monkeypatch.setattr(
        device_stacks, "query_device_memory", lambda d: device_bytes if d == "cuda" else None
    )
    return plan_sweep(SweepConfig.parse(CONFIG | settings, "test"), ENSEMBLE, "cuda")


def select_batches(plan, job):
    return [batch for batch, _ in batch_tasks(plan, plan.tasks) if batch[0].job == job]


def test_all_schemes_of_a_network_share_one_batch(monkeypatch):
    plan = plan_on_gpu(monkeypatch, 80e9)
    [batch] = select_batches(plan, "mlp")
    assert [task.scheme for task in batch] == ["gcm", "rcp", None]
    assert {len(batch) for batch in select_batches(plan, "ols2")} == {1}


@pytest.mark.parametrize(("device_bytes", "settings"), [(4e7, {}), (80e9, {"memory_gb": 0.02})])
def test_batches_fit_in_the_device_and_in_memory_gb(monkeypatch, device_bytes, settings):
    plan = plan_on_gpu(monkeypatch, device_bytes, **settings)
    assert plan.memory_budget_bytes == 2e7
    assert len(select_batches(plan, "mlp")) > 1
    batches = batch_tasks(plan, plan.tasks)
    assert max(demand.memory for _, demand in batches) <= 2e7 / 4
    assert sorted(task.key for batch, _ in batches for task in batch) == sorted(
        task.key for task in plan.tasks
    )


def test_batch_gives_the_results_of_its_separate_tasks(monkeypatch):
    plan = plan_on_gpu(monkeypatch, 80e9)
    [batch], job = select_batches(plan, "mlp"), plan.jobs["mlp"]
    *actual, actual_final = run_tasks(job, batch, FitContext())
    *expected, expected_final = (run_task(job, task, FitContext()) for task in batch)
    for actual_result, expected_result in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_result.predictions, expected_result.predictions)
    np.testing.assert_allclose(
        actual_final.explanation.response, expected_final.explanation.response
    )


@requires_cuda
def test_gpu_scores_match_the_cpu():
    emulators = {"mlp": {}, "lstm": {}, "window": {"form": "lstm", "window": 5}, "auto": {}}
    config = {"emulators": emulators, "cv": ["gcm", "rcp"]}
    expected, actual = (
        cross_validate(ENSEMBLE, config, device=device).metrics.groupby("emulator").rsr.mean()
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(actual, expected, rtol=0.1)


@requires_cuda
@pytest.mark.parametrize(("form", "device"), [("mlp", "auto"), ("auto", "cuda:0")])
def test_fit_allocates_on_the_gpu(form, device):
    allocation_count = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
    fit(ENSEMBLE, form, device=device)
    assert torch.cuda.memory_stats()["allocation.all.allocated"] > allocation_count


@requires_cuda
def test_device_index_beyond_the_last_gpu_is_refused():
    with pytest.raises(EmulithError, match="finds only"):
        fit(ENSEMBLE, device=f"cuda:{torch.cuda.device_count()}")
