"""Running tasks on this machine's cores."""

import os
import re
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits

from emulators.data.errors import EmulithError
from training.forms.trainer import FitContext
from training.sweeps.plan import SweepPlan, batch_tasks
from training.sweeps.tasks import Task, TaskResult, run_tasks

TaskResults = Generator[tuple[Task, TaskResult]]
# More threads than this contend for the GIL. Further cores go to the BLAS and PyTorch thread pools.
MAX_THREADS = 6


def choose_device(device: str) -> str:
    """Resolve the name of a PyTorch device.

    Args:
        device: `cpu`, `cuda`, `cuda:N` or `auto`.

    Returns:
        `device`, or for `auto`, `cuda` if it is available and otherwise `cpu`.

    Raises:
        EmulithError: If `device` is invalid or unavailable.
    """
    check_device_name(device)
    if device == "cpu":
        return device
    import torch

    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if not torch.cuda.is_available():
        raise EmulithError(
            f"The device is {device!r}, but PyTorch finds no CUDA device. Use `--device cpu`."
        )
    if int(device.partition(":")[2] or 0) >= (device_count := torch.cuda.device_count()):
        raise EmulithError(
            f"The device is {device!r}, but PyTorch finds only {device_count} CUDA device(s), "
            "numbered from 0."
        )
    return device


def check_device_name(device: str) -> None:
    """Raise EmulithError unless `device` is `cpu`, `cuda`, `cuda:N` or `auto`."""
    if not re.fullmatch(r"cpu|auto|cuda(:(0|[1-9][0-9]*))?", device):
        raise EmulithError(f"The device must be cpu, cuda, cuda:N or auto, but got {device!r}.")


def count_cores() -> int:
    """Return the number of CPU cores that this process may use."""
    return os.process_cpu_count() or 1


def count_workers(plan: SweepPlan, tasks: Sequence[Task]) -> int:
    """Return how many `tasks` run concurrently: one per core, within the memory budget."""
    memory_demands = [demand.memory for _, demand in batch_tasks(plan, tasks)]
    memory_limited_count = int(plan.memory_budget_bytes // max(1, *memory_demands))
    return max(1, min(count_cores(), MAX_THREADS, len(memory_demands), memory_limited_count))


def estimate_seconds(plan: SweepPlan, tasks: Sequence[Task]) -> float:
    """Estimate the wall time of `tasks` on this machine: at least that of the longest."""
    durations = [task.demand.seconds for task in tasks]
    return max(sum(durations) / count_workers(plan, tasks), *durations) if tasks else 0.0


def run_locally(plan: SweepPlan, tasks: Sequence[Task]) -> TaskResults:
    """Run tasks in a thread pool, one per core, since small matrix products parallelize poorly.

    Args:
        plan: The sweep.
        tasks: Some of `plan.tasks`.

    Yields:
        Each task and its result, in order of completion. Closing the generator cancels the rest.
    """
    context, worker_count = FitContext(plan.config.seed, plan.device), count_workers(plan, tasks)
    uses_torch = any(plan.jobs[task.job].trainer.needs_torch(plan.device) for task in tasks)
    with (
        _limit_library_threads(count_cores() // worker_count, uses_torch),
        ThreadPoolExecutor(worker_count) as pool,
    ):
        futures = {
            pool.submit(run_tasks, plan.jobs[batch[0].job], batch, context): batch
            for batch, _ in batch_tasks(plan, tasks)
        }
        try:
            for future in as_completed(futures):
                yield from zip(futures.pop(future), future.result(), strict=True)
        finally:
            context.cancelled.set()
            pool.shutdown(cancel_futures=True)


@contextmanager
def _limit_library_threads(thread_count: int, uses_torch: bool) -> Iterator[None]:
    with ExitStack() as exit_stack:
        if uses_torch:
            import torch

            exit_stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(thread_count)
        exit_stack.enter_context(threadpool_limits(thread_count))
        yield
