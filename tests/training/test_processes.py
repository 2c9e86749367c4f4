"""`map_in_processes`, in a new interpreter, since a test runner's threads would prevent forking."""

import os
import subprocess
import sys

import pytest

from training.processes import map_in_processes

SCRIPT = """
import os, threading
from training.processes import map_in_processes

os.process_cpu_count = lambda: 2
offset = 10
values, pids = zip(*map_in_processes(lambda x: (x + offset, os.getpid()), range(5)))
assert values == (10, 11, 12, 13, 14) and os.getpid() not in pids
try:
    map_in_processes(lambda x: 1 / x, [1, 0])
except ZeroDivisionError:
    print("raised")
threading.Thread(target=threading.Event().wait, daemon=True).start()
assert map_in_processes(lambda _: os.getpid(), range(2)) == [os.getpid()] * 2
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Other platforms do not fork.")
def test_forked_map_keeps_order_and_errors_and_avoids_threaded_parents():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True) == "raised\n"


def test_map_runs_in_process_without_safe_fork(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert map_in_processes(lambda x: (x, os.getpid()), [1, 2]) == [
        (1, os.getpid()),
        (2, os.getpid()),
    ]
