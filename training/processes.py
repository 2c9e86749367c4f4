"""Mapping a function that holds the GIL over all cores."""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from threadpoolctl import threadpool_limits

MAX_PROCESSES = 8

# Set in each child process. Inherited by forking, the function and its items need no pickling.
_call_with_index: Callable[[int], Any]


def map_in_processes[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Call `function` on each item, in forked processes where that is safe, and else in this one.

    Forking is safe on Linux, in a process with one Python thread. A spawned process would spend
    longer on its imports than the commands' calls take.

    Args:
        function: A function whose results can be pickled. Its side effects may be lost.
        items: Its arguments.

    Returns:
        The results, in the order of `items`.
    """
    process_count = min(len(items), os.process_cpu_count() or 1, MAX_PROCESSES)
    can_fork = (
        sys.platform == "linux"
        and threading.active_count() == 1
        and not multiprocessing.current_process().daemon
    )
    if process_count < 2 or not can_fork:
        return [function(item) for item in items]
    context, arguments = multiprocessing.get_context("fork"), (lambda i: function(items[i]),)
    # Any native threads are the idle pools of BLAS, OpenMP or Arrow. A child that used OpenMP's
    # would deadlock, so the children inherit a limit of one thread.
    with (
        threadpool_limits(1),
        warnings.catch_warnings(),
        ProcessPoolExecutor(process_count, context, _initialize_child, arguments) as pool,
    ):
        warnings.filterwarnings("ignore", ".*is multi-threaded", DeprecationWarning)
        return list(pool.map(_run_item, range(len(items))))


def _initialize_child(call_with_index: Callable[[int], Any]) -> None:
    global _call_with_index
    _call_with_index = call_with_index
    # The parent reports an interrupt, and cancels the remaining items.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Without this, a child of a killed process would wait for its next item forever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_item(index: int) -> Any:
    return _call_with_index(index)
