"""Sharing a GPU between the threads of a sweep. Importing this module does not import PyTorch."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_DEVICE_LOCK = threading.RLock()
_thread_state = threading.local()


@contextmanager
def lock_device(device: str) -> Iterator[None]:
    """Give this thread exclusive use of a CUDA device, and wait for its kernels on exit.

    PyTorch cannot capture a CUDA graph while another thread captures one or synchronizes.

    Args:
        device: A PyTorch device. Any other than a CUDA device is not locked.
    """
    if not device.startswith("cuda"):
        yield
        return
    import torch

    start_time = time.perf_counter()
    with _DEVICE_LOCK, torch.cuda.device(device):
        _thread_state.wait_seconds = _get_wait_seconds() + time.perf_counter() - start_time
        yield
        torch.cuda.current_stream().synchronize()


def read_work_clock() -> float:
    """Return the seconds on a monotonic clock that stops while this thread waits for a device."""
    return time.perf_counter() - _get_wait_seconds()


def query_device_memory(device: str) -> int | None:
    """Return the total bytes of a CUDA device, or None if `device` is none on this machine."""
    if not device.startswith("cuda"):
        return None
    import torch

    if (torch.device(device).index or 0) >= torch.cuda.device_count():
        return None
    return int(torch.cuda.get_device_properties(device).total_memory)


def _get_wait_seconds() -> float:
    return getattr(_thread_state, "wait_seconds", 0.0)
