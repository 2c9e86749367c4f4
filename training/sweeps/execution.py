"""Executing a sweep's plan."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing

from training.sweeps.cluster import run_on_cluster
from training.sweeps.plan import SweepPlan
from training.sweeps.results import SweepResult
from training.sweeps.runners import TaskResults, run_locally
from training.sweeps.scoring import ScoredEmulator, collect_results, score_emulator
from training.sweeps.store import TaskStore
from training.sweeps.tasks import Task, TaskResult

logger = logging.getLogger(__name__)


def execute_plan(
    plan: SweepPlan,
    store: TaskStore | None = None,
    scheduler: str | None = None,
    on_task_done: Callable[[Task], None] = lambda _: None,
) -> SweepResult:
    """Run a plan's tasks, and score each emulator.

    Args:
        plan: The result of `plan_sweep`.
        store: Supplies the results that it has, and receives the others.
        scheduler: The address of a Dask scheduler. By default, tasks run on this machine.
        on_task_done: Called with each task once its result is read or computed.

    Returns:
        The scores, out-of-fold predictions and final fits.

    Raises:
        EmulithError: If `store` cannot be written, or the cluster cannot run the tasks.
    """
    start_time = time.perf_counter()
    configs = {config.name: config for config in plan.config.emulator_configs}
    task_counts = Counter(task.job for task in plan.tasks)
    unscored: dict[str, dict[Task, TaskResult]] = {name: {} for name in configs}
    scored: dict[str, ScoredEmulator] = {}
    with closing(_generate_results(plan, store, scheduler)) as results:
        for task, result in results:
            unscored[task.job][task] = result
            on_task_done(task)
            if len(unscored[task.job]) == task_counts[task.job]:
                scored[task.job] = score_emulator(plan, configs[task.job], unscored.pop(task.job))
                plan.jobs[task.job].feature_spec.release_features()
                logger.info("Scored the emulator %s", task.job)
    return collect_results(plan, scored, time.perf_counter() - start_time)


def _generate_results(
    plan: SweepPlan, store: TaskStore | None, scheduler: str | None
) -> TaskResults:
    """Yield the stored results, and then run, store and yield the others."""
    pending = []
    for task in plan.tasks:
        if store and (result := store.read_result(task)):
            yield task, result
        else:
            pending.append(task)
    logger.info("Running %d of %d tasks", len(pending), len(plan.tasks))
    if not pending:
        return
    results = run_on_cluster(plan, pending, scheduler) if scheduler else run_locally(plan, pending)
    with closing(results):
        for number, (task, result) in enumerate(results, start=1):
            if store:
                store.write_result(task, result)
            stage = task.scheme or "final fit"
            logger.info("Finished task %d of %d: %s, %s", number, len(pending), task.job, stage)
            yield task, result
