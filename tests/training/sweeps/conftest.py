from contextlib import nullcontext

import pytest

from training.sweeps import execution
from training.workflows.sweep import workflow


@pytest.fixture
def untracked(monkeypatch):
    """Disable MLflow logging, which takes seconds to start."""
    monkeypatch.setattr(workflow, "open_sweep_logger", lambda: nullcontext(lambda *_: None))
    monkeypatch.setattr("training.tracking.open_run_writer", nullcontext)


@pytest.fixture
def fitted_keys(monkeypatch):
    """The keys of the tasks that this process was asked to fit."""
    keys, run_locally = [], execution.run_locally

    def record_and_run(plan, tasks):
        keys.extend(task.key for task in tasks)
        return run_locally(plan, tasks)

    monkeypatch.setattr(execution, "run_locally", record_and_run)
    return keys
