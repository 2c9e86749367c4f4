"""Sweeps on a real scheduler and worker processes, all started here, on loopback."""

import importlib
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from emulators import EmulithError
from tests.support.sweep_cases import NETWORK, POLYNOMIALS, assert_same_results, write_config
from training.forms import TRAINERS
from training.forms.polynomial.trainer import Ols1Trainer
from training.forms.trainer import Trainer
from training.sweeps import cluster as cluster_runner
from training.workflows.sweep.workflow import prepare_sweep, sweep

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.usefixtures("untracked")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its workers run in a separate directory, where the sweep's relative paths do not resolve."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory := tmp_path_factory.mktemp("workers"))
        local_cluster = distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=str(directory),
            silence_logs=50,
        )
    with local_cluster:
        yield local_cluster
    assert not [path for name in ("out", "mlruns") for path in directory.rglob(name)]


def test_killed_worker_does_not_change_results(cluster, fitted_keys):
    config = write_config(emulators={**POLYNOMIALS, "network": NETWORK}, cv=["gcm", "rcp"])
    pids = {nanny.worker_address: nanny.pid for nanny in cluster.workers.values()}

    class Killer(distributed.SchedulerPlugin):
        """Once a fit is done, kills a worker that has further tasks assigned."""

        killed = None

        def transition(self, key, start, finish, *_, **__):
            if finish == "memory" and "distribute_job" not in key and not self.killed:
                busy = [w for w in cluster.scheduler.workers.values() if w.processing]
                self.killed = busy[0].address
                os.kill(pids[self.killed], signal.SIGKILL)

    cluster.scheduler.add_plugin(killer := Killer(), name="killer")
    sweep(config, "out", scheduler=cluster.scheduler_address)
    assert killer.killed and killer.killed not in cluster.scheduler.workers
    # What the cluster fitted is stored here, and serves a local run too.
    sweep(config, "out")
    assert fitted_keys == []
    sweep(config, "local")
    assert_same_results("out", "local", tolerance=1e-5)


def test_workers_with_other_code_are_refused(cluster, monkeypatch):
    plan = prepare_sweep(write_config())
    monkeypatch.setattr(cluster_runner, "compute_code_digest", lambda: "another")
    with pytest.raises(EmulithError, match="another version of Emulith"):
        sweep(plan, "out", scheduler=cluster.scheduler_address)


def test_unreachable_scheduler_is_reported(monkeypatch):
    monkeypatch.setattr(cluster_runner, "CONNECT_TIMEOUT_SECONDS", 0.2)
    # A bound port with no listener.
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}"
        with pytest.raises(
            EmulithError, match=f"Cannot connect to the Dask scheduler at {address}"
        ):
            sweep(write_config(), "out", scheduler=address)


def make_local_trainer():
    """A class that no worker can import, so that it is pickled by value as a script's is."""

    class Line(Trainer):
        def fit(self, training_sets, context):
            return Ols1Trainer().fit(training_sets, context)

    return Line


def test_a_trainer_defined_in_a_script_runs_on_workers(cluster, monkeypatch):
    monkeypatch.setitem(TRAINERS, "line", make_local_trainer())
    config = write_config(emulators={"line": {}, "ols1": {}})
    scores = sweep(config, "out", scheduler=cluster.scheduler_address).ranking["score"]
    assert scores.iloc[0] == pytest.approx(scores.iloc[1])


@pytest.fixture
def empty_scheduler(tmp_path):
    """A scheduler process with no workers, and its address."""
    options = ["--host", "127.0.0.1", "--port", "0", "--dashboard-address", "127.0.0.1:0"]
    command = [sys.executable, "-P", "-m", "dask", "scheduler", "--no-dashboard", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield (
                process,
                next(line for line in process.stderr if "Scheduler at" in line).split()[-1],
            )
        finally:
            process.kill()


def test_no_workers_and_a_lost_scheduler_are_reported(empty_scheduler, monkeypatch):
    process, address = empty_scheduler
    warnings = []

    def kill_scheduler(message, *_):
        warnings.append(message)
        process.kill()

    monkeypatch.setattr(cluster_runner, "WORKER_POLL_SECONDS", 0.2)
    monkeypatch.setattr(cluster_runner, "CONNECT_TIMEOUT_SECONDS", 3)
    monkeypatch.setattr(cluster_runner.logger, "warning", kill_scheduler)
    with pytest.raises(
        EmulithError, match=f"Lost the connection to the Dask scheduler at {address}"
    ):
        sweep(write_config(), "out", scheduler=address)
    assert len(warnings) == 1 and "has no workers" in warnings[0]


def test_a_module_missing_on_the_scheduler_is_named(empty_scheduler, tmp_path, monkeypatch):
    Path("local_trainer.py").write_text(
        "from training.forms.polynomial.trainer import Ols1Trainer\nclass Line(Ols1Trainer): pass"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(TRAINERS, "line", importlib.import_module("local_trainer").Line)
    with pytest.raises(EmulithError, match="The scheduler and every worker need"):
        sweep(write_config(emulators={"line": {}}), "out", scheduler=empty_scheduler[1])
