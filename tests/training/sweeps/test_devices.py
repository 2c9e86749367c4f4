"""Device names, and the progress bar's estimate."""

from pathlib import Path

import pytest

from emulators import EmulithError
from emulators.tables import read_ensemble
from tests.support import synthetic
from training import cross_validate, fit
from training.config.sweep import SweepConfig
from training.sweeps import progress
from training.sweeps.estimates import describe_estimate
from training.sweeps.plan import plan_sweep
from training.sweeps.runners import choose_device
from training.sweeps.store import TaskStore

ENSEMBLE = read_ensemble(*synthetic.build_tables())


@pytest.mark.parametrize("device", ["gpu", "cpu:3", "cuda:", "cuda:x", "cuda:-1", "auto:0"])
@pytest.mark.parametrize("function", [fit, cross_validate])
def test_invalid_device_name_is_refused(function, device):
    with pytest.raises(EmulithError, match="must be cpu, cuda, cuda:N or auto"):
        function(ENSEMBLE, device=device)


def test_device_index_must_exist(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    assert choose_device("cuda:1") == "cuda:1"
    with pytest.raises(EmulithError, match="finds only 2 CUDA"):
        fit(ENSEMBLE, device="cuda:7")


def test_progress_bar_starts_at_the_estimate_of_the_plan(monkeypatch, capsys):
    monkeypatch.setattr(progress, "estimate_fitting_seconds", lambda *_: 100.0)
    monkeypatch.setattr(progress, "estimate_output_seconds", lambda *_: 25.0)
    plan = plan_sweep(SweepConfig.parse({"emulators": {"ols1": {}}}, "test"), ENSEMBLE)
    with progress.ProgressBar(plan, plan.tasks, disable=False) as progress_bar:
        assert "00:00<02:05" in capsys.readouterr().err
        for task in plan.tasks:
            progress_bar.complete_task(task)
        progress_bar.start_output()
        assert " 80%" in capsys.readouterr().err
        progress_bar.complete_output()
    assert "100%" in capsys.readouterr().err


def test_command_estimate_includes_reading_and_output():
    plan = plan_sweep(SweepConfig.parse({"emulators": {"ols1": {}}}, "test"), ENSEMBLE)
    assert "about 31 s in all" in describe_estimate(plan, TaskStore(Path("tasks")), 30.0)


@pytest.mark.parametrize(
    ("elapsed", "fraction", "expected"), [(10, 1e-4, 130), (60, 0.5, 60), (400, 1, 0)]
)
def test_remaining_time_blends_the_plan_with_the_measured_rate(elapsed, fraction, expected):
    seconds = progress.estimate_remaining_seconds(120, elapsed, fraction)
    assert seconds == pytest.approx(expected, abs=0.1)
