"""The lock that threads share a GPU by, with PyTorch's CUDA calls mocked."""

import threading
import time
from unittest.mock import MagicMock

from training.forms.devices import lock_device, query_device_memory, read_work_clock


def test_work_clock_excludes_the_wait_for_the_device(monkeypatch):
    monkeypatch.setattr("torch.cuda.device", MagicMock())
    monkeypatch.setattr("torch.cuda.current_stream", MagicMock())
    is_locked = threading.Event()

    def hold_lock():
        with lock_device("cuda"):
            is_locked.set()
            time.sleep(0.5)

    thread = threading.Thread(target=hold_lock)
    thread.start()
    is_locked.wait()
    start_offset = time.perf_counter() - read_work_clock()
    with lock_device("cuda"):
        wait_seconds = time.perf_counter() - read_work_clock() - start_offset
    thread.join()
    assert wait_seconds > 0.1


def test_cpu_and_absent_gpu_have_no_device_memory():
    assert query_device_memory("cpu") is None
    assert query_device_memory("cuda:99") is None
