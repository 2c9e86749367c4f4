"""Running tasks on a Dask cluster."""

from __future__ import annotations

import logging
import queue
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import TYPE_CHECKING

from emulators.data.errors import EmulithError, import_optional
from training.forms.trainer import FitContext
from training.sweeps.code_digest import compute_class_digest
from training.sweeps.jobs import Job
from training.sweeps.plan import SweepPlan, compute_code_digest
from training.sweeps.runners import TaskResults
from training.sweeps.tasks import Task, TaskResult, run_task

if TYPE_CHECKING:
    from distributed import Client, Future

logger = logging.getLogger(__name__)

CONNECT_TIMEOUT_SECONDS = 15
# After this long without a result, the scheduler is asked whether it has workers.
WORKER_POLL_SECONDS = 5


def run_on_cluster(plan: SweepPlan, tasks: Sequence[Task], scheduler: str) -> TaskResults:
    """Run tasks on a Dask cluster.

    Args:
        plan: The sweep.
        tasks: Some of `plan.tasks`.
        scheduler: The scheduler's address.

    Yields:
        Each task and its result, in order of completion.

    Raises:
        EmulithError: If the scheduler is unreachable or disconnects, or the workers cannot run the
            tasks.
    """
    distributed = import_optional("distributed", "dask")
    try:
        client = distributed.Client(
            scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False
        )
    except (OSError, ValueError) as error:
        raise EmulithError(
            f"Cannot connect to the Dask scheduler at {scheduler}: {error}"
        ) from error
    resume_hint = "The same command resumes from the fits already stored."
    with client:
        try:
            yield from _run_tasks(client, plan, tasks, scheduler)
        except distributed.KilledWorker as error:
            raise EmulithError(
                "A task terminated every Dask worker that ran it. Check the workers' logs, and "
                f"that each has `memory_gb` ({plan.config.memory_gb:g} GB) free. {resume_hint}"
            ) from error
        except Exception as error:
            # Which exception a lost connection raises depends on the call that it interrupts.
            is_disconnect = isinstance(error, CancelledError | distributed.comm.CommClosedError)
            if is_disconnect or client.status != "running":
                raise EmulithError(
                    f"Lost the connection to the Dask scheduler at {scheduler}. {resume_hint}"
                ) from error
            # The scheduler wraps a failure to unpickle the tasks in a RuntimeError.
            if isinstance(error, ImportError) or "during deserialization" in str(error):
                raise EmulithError(
                    f"The Dask cluster at {scheduler} cannot load the tasks. The scheduler and "
                    "every worker need this version of Emulith with the `train` extra, and the "
                    f"module of any custom trainer. Dask reports: {' '.join(str(error).split())}"
                ) from error
            raise


def _run_tasks(
    client: Client, plan: SweepPlan, tasks: Sequence[Task], scheduler: str
) -> TaskResults:
    """Submit the data as part of the graph, so that a dead worker's tasks can be reassigned."""
    jobs = {
        name: client.submit(_distribute_job, job, pure=False) for name, job in plan.jobs.items()
    }
    versions = {name: _compute_job_version(job) for name, job in plan.jobs.items()}
    settings = plan.config.seed, plan.device
    futures = {
        client.submit(
            _run_on_worker, jobs[task.job], task, *settings, versions[task.job], pure=False
        ): task
        for task in tasks
    }
    for future in _wait_for_futures(client, futures, scheduler):
        task = futures.pop(future)
        # If the scheduler cannot load a job, it cancels the job's tasks without giving the cause.
        if jobs[task.job].status == "error":
            jobs[task.job].result()
        yield task, future.result()


def _wait_for_futures(
    client: Client, futures: Collection[Future], scheduler: str
) -> Iterator[Future]:
    """Yield `futures` as they finish. There is no timeout: workers may be in a batch queue."""
    finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
    for future in futures:
        future.add_done_callback(finished.put)
    had_workers, remaining_count = True, len(futures)
    while remaining_count:
        try:
            future = finished.get(timeout=WORKER_POLL_SECONDS)
        except queue.Empty:
            has_workers = bool(client.nthreads())
            if had_workers and not has_workers:
                logger.warning(
                    "The Dask scheduler at %s has no workers. Waiting for one: start it with "
                    "`dask worker %s`, or stop the sweep with Ctrl-C.",
                    scheduler,
                    scheduler,
                )
            had_workers = has_workers
        else:
            remaining_count -= 1
            yield future


def _compute_job_version(job: Job) -> tuple[str, str]:
    # A trainer's global data, such as a cache, may differ between processes with the same code.
    return compute_code_digest(), compute_class_digest(type(job.trainer), include_data=False)


def _distribute_job(job: Job) -> Job:
    """Return `job`, as a node of the graph that Dask copies to each worker once."""
    return job


def _run_on_worker(
    job: Job, task: Task, seed: int, device: str, expected_version: tuple[str, str]
) -> TaskResult:
    if _compute_job_version(job) != expected_version:
        raise EmulithError(
            f"A Dask worker has another version of Emulith, or of the trainer of {job.name}. "
            "Install the same version on all workers, and restart them."
        )
    return run_task(job, task, FitContext(seed, device))
