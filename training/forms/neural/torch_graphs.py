"""Replaying a function's kernels from a CUDA graph, which avoids launching each from Python."""

from collections.abc import Callable
from functools import cache

import torch

from training.forms.devices import lock_device


class GraphRunner:
    """Runs one function repeatedly: directly at first, and then from a CUDA graph.

    A graph replays the same kernels on the same addresses. The function must therefore read its
    arguments from tensors that are updated in place, write its results to such tensors, and copy
    nothing from or to the host.

    Args:
        device: The device of the tensors. Unless it is a CUDA device, each call is direct.
    """

    def __init__(self, device: str) -> None:
        self._device, self._is_warm = device, False
        self._graph: torch.cuda.CUDAGraph | None = None

    def run(self, function: Callable[[], None]) -> None:
        """Run `function`, the same in each call. The caller must hold `lock_device`."""
        if not self._device.startswith("cuda"):
            function()
            return
        stream = _get_capture_stream(torch.cuda.current_device())
        if not self._is_warm:
            # Libraries allocate a stream's workspaces on first use, which a capture must not do.
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                function()
            torch.cuda.current_stream().wait_stream(stream)
            self._is_warm = True
            return
        if self._graph is None:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                function()
            self._graph = graph
        self._graph.replay()

    def __del__(self) -> None:
        # Destroying a graph changes state that another thread's capture uses.
        if self._graph is not None:
            with lock_device(self._device):
                self._graph = None


@cache
def _get_capture_stream(device_index: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(device_index)
