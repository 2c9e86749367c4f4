"""The logging process, as scripts and commands use it."""

import os
import socket
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import psutil
import pytest

from emulators import EmulithError
from tests.support import stores
from training.tracking import log_command, writer

# Has no `__main__` guard.
SCRIPT = """
import sys
from pathlib import Path
from training.tracking import log_command

assert not {"mlflow", "pandas", "numpy"} & set(sys.modules)
file = Path("out", sys.argv[1], "a.csv")
file.parent.mkdir(parents=True)
file.write_text("1")
print(log_command("shared", {"who|": sys.argv[1]}, {"x": 1.5}, Path("out"), [file]))
assert "mlflow" not in sys.modules
"""
# Loaded by every process of the test. It records and refuses each attempt to reach the network.
NETWORK_AUDIT_HOOK = """
import os, sys

def audit_event(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        open("contacted", "a").write(repr(arguments))
        raise OSError("no network")
    if event == "open" and "MLFLOW_TRACKING_URI" in os.environ and "a.csv" in str(arguments[0]):
        client = sys.modules["mlflow.telemetry"].get_telemetry_client()
        os.makedirs(f"telemetry-{client is not None}", exist_ok=True)

sys.addaudithook(audit_event)
"""


def test_two_scripts_create_and_share_a_store_with_telemetry_off(tmp_path):
    Path("script.py").write_text(SCRIPT)
    Path("sitecustomize.py").write_text(NETWORK_AUDIT_HOOK)
    Path("mlruns").mkdir()
    Path("mlruns/.0123abcd.mlflow.db").write_text("left by a kill")
    # Without the variables of pytest and CI, under which MLflow disables telemetry anyway.
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "PYTHONPATH": os.pathsep.join([str(tmp_path), *filter(None, sys.path)]),
    }
    scripts = [
        subprocess.Popen(
            [sys.executable, "script.py", script_name], env=environment, stdout=subprocess.PIPE
        )
        for script_name in "ab"
    ]
    run_ids = {script.communicate()[0].decode().strip() for script in scripts}
    assert [script.returncode for script in scripts] == [0, 0]
    runs, _ = stores.list_runs(stores.build_store_uri("."), "shared")
    assert {run.info.run_id for run in runs} == run_ids
    for run in runs:
        assert run.data.metrics == {"x": 1.5}
        artifact_directory = Path(
            "mlruns/artifacts", run.info.run_id, "artifacts", run.data.params["who_"]
        )
        assert (artifact_directory / "a.csv").read_text() == "1"
    assert [path.name for path in Path().glob("telemetry-*")] == ["telemetry-False"]
    assert not Path("contacted").exists()
    assert not list(Path("mlruns").glob(".*"))


def test_logging_process_exits_with_its_parent(monkeypatch):
    # Nothing is logged, so no store is created or contacted.
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "https://tracking.invalid")
    code = "import training.tracking.writer as w\nwith w.open_run_writer():\n print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-u", "-c", code], **pipes) as parent:
        parent.stdout.readline()
        (worker,) = psutil.Process(parent.pid).children()
        parent.kill()
    with pytest.raises(psutil.NoSuchProcess):
        for _ in range(600):
            if worker.status() == psutil.STATUS_ZOMBIE:
                raise psutil.NoSuchProcess(worker.pid)
            time.sleep(0.1)


def test_an_unreachable_server_is_named_without_credentials(monkeypatch, capfd):
    # A port that the test binds, at which nothing listens.
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused_socket.getsockname()[1]}"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://ann:s3cret@{address}")
        with pytest.raises(EmulithError) as caught:
            log_command("simulate", {}, {}, Path("out"), [])
    assert str(caught.value) == (
        f"Cannot log to MLflow at http://{address}: Connection refused.\n"
        "The results are safe in out. Run the same command again to log them."
    )
    assert capfd.readouterr() == ("", "")


def test_corrupt_store_is_reported_and_not_modified():
    Path("mlruns").mkdir()
    Path("mlruns/mlflow.db").write_text("contents " * 100)
    with pytest.raises(EmulithError, match="not a database"):
        log_command("simulate", {}, {}, Path(), [])
    assert Path("mlruns/mlflow.db").read_text() == "contents " * 100


# Loaded by both processes: a user ID with no account, and an import that fails if another thread
# could be reading standard input, which on Windows would block it.
RESTRICTED_MACHINE = """
import pwd, sys, threading

def raise_key_error(user_id):
    raise KeyError(user_id)

def check_import(event, arguments):
    if event == "import" and arguments[0] == "numpy":
        assert threading.active_count() == 1

pwd.getpwuid = raise_key_error
sys.addaudithook(check_import)
"""


def test_logging_needs_no_home_user_name_or_reader_thread(tmp_path):
    Path("script.py").write_text(SCRIPT)
    Path("sitecustomize.py").write_text(RESTRICTED_MACHINE)
    variables = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *filter(None, sys.path)])}
    subprocess.run([sys.executable, "script.py", "a"], env=variables, check=True)
    [run], _ = stores.list_runs(stores.build_store_uri("."), "shared")
    assert (run.info.status, run.info.user_id) == ("FINISHED", "unknown")


def test_missing_mlflow_is_reported_before_the_work_starts(monkeypatch):
    monkeypatch.setattr(writer, "version", lambda name: version(f"uninstalled-{name}"))
    with pytest.raises(EmulithError, match=r"needs mlflow.*\[train\]"), writer.open_run_writer():
        pytest.fail("The context was entered.")


def test_a_failed_start_of_the_logging_process_is_explained(tmp_path, monkeypatch):
    Path("mlflow.py").write_text("raise ImportError('broken installation')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(EmulithError, match="exited with ImportError: broken installation"):
        log_command("simulate", {}, {}, Path(), [])


def test_nested_writers_share_one_process():
    existing_children = set(psutil.Process().children())
    with writer.open_run_writer() as outer_writer, writer.open_run_writer() as inner_writer:
        assert inner_writer is outer_writer
        assert len(set(psutil.Process().children()) - existing_children) == 1
    assert set(psutil.Process().children()) <= existing_children
