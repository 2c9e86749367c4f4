"""A sweep's estimated time, by stage, and memory. The rates are those of one AMD EPYC core."""

from collections.abc import Sequence

from training.sweeps.plan import SweepPlan
from training.sweeps.runners import count_workers, estimate_seconds
from training.sweeps.store import TaskStore
from training.sweeps.tasks import Task

# Scoring and writing each cost about this much for an out-of-fold prediction, and for a target's
# scores under one emulator and scheme.
SECONDS_PER_PREDICTION = 5e-8
SECONDS_PER_TARGET_SCORE = 4e-5
# The report, and the parent run in MLflow.
FIXED_OUTPUT_SECONDS = 0.7
SECONDS_PER_LOGGED_RUN = 0.08
# Importing MLflow and opening its store, which overlaps reading and fitting.
MLFLOW_START_SECONDS = 2.5
# The memory of the interpreter with PyTorch and MLflow loaded.
LIBRARY_MEMORY_BYTES = 0.5e9


def estimate_fitting_seconds(plan: SweepPlan, tasks: Sequence[Task]) -> float:
    """Return the time to run `tasks`, and to score all emulators of `plan`."""
    return estimate_seconds(plan, tasks) + _estimate_pass_seconds(plan)


def estimate_output_seconds(plan: SweepPlan) -> float:
    """Return the time to write the results and the report, and to log them."""
    logging_seconds = SECONDS_PER_LOGGED_RUN * len(plan.jobs) * len(plan.validation.schemes)
    return FIXED_OUTPUT_SECONDS + _estimate_pass_seconds(plan) + logging_seconds


def estimate_command_seconds(
    plan: SweepPlan, tasks: Sequence[Task], preparation_seconds: float
) -> float:
    """Estimate the time of `emulith sweep`, from its start to its exit.

    Args:
        plan: The sweep.
        tasks: The tasks whose results are not stored.
        preparation_seconds: The measured time of imports, reading and planning.

    Returns:
        The wall time in seconds.
    """
    fitting_end = preparation_seconds + estimate_fitting_seconds(plan, tasks)
    return max(fitting_end, MLFLOW_START_SECONDS) + estimate_output_seconds(plan)


def describe_estimate(plan: SweepPlan, store: TaskStore, preparation_seconds: float) -> str:
    """Return the estimated time and memory of the command, which fits the tasks not in `store`.

    `preparation_seconds` is the time that imports, reading and planning took.
    """
    pending = [task for task in plan.tasks if task.key not in store]
    if not pending:
        return "Every fit is already stored."
    worker_count, ensemble = count_workers(plan, pending), plan.ensemble
    seconds = estimate_command_seconds(plan, pending, preparation_seconds)
    result_bytes = ensemble.values.nbytes * (4 + len(plan.jobs) * len(plan.validation.schemes))
    task_bytes = worker_count * max(task.demand.memory for task in pending)
    total_bytes = (
        LIBRARY_MEMORY_BYTES + 3 * ensemble.drivers.values.nbytes + result_bytes + task_bytes
    )
    duration = f"{max(1, seconds):.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
    return (
        f"Estimate: {len(pending)} of {len(plan.tasks)} tasks to fit, about {duration} in all on "
        f"{worker_count} CPU core(s), and about {total_bytes / 1e9:.1f} GB of memory."
    )


def _estimate_pass_seconds(plan: SweepPlan) -> float:
    """Return the time of one pass, to score or to write, over all out-of-fold predictions."""
    ensemble = plan.ensemble
    scheme_seconds = SECONDS_PER_PREDICTION * ensemble.values.size + SECONDS_PER_TARGET_SCORE * len(
        ensemble.targets
    )
    return len(plan.jobs) * len(plan.validation.schemes) * scheme_seconds
