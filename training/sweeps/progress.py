"""A sweep's progress bar."""

from collections.abc import Sequence
from typing import Any

from tqdm import tqdm

from training.sweeps.estimates import estimate_fitting_seconds, estimate_output_seconds
from training.sweeps.plan import SweepPlan
from training.sweeps.tasks import Task


def estimate_remaining_seconds(planned_seconds: float, elapsed: float, fraction: float) -> float:
    """Blend the plan's estimate with the measured rate, which dominates as the sweep proceeds.

    The rate alone is unbounded at the start, since tasks in progress count as no work.

    Args:
        planned_seconds: The plan's estimate of the total wall time.
        elapsed: The wall time so far, in seconds.
        fraction: The fraction of the planned work that is complete.

    Returns:
        The remaining wall time in seconds.
    """
    return (1 - fraction) * (elapsed + (1 - fraction) * planned_seconds)


class ProgressBar(tqdm):
    """The progress of fitting `tasks`, which are those not yet stored, and of writing results."""

    def __init__(self, plan: SweepPlan, tasks: Sequence[Task], *, disable: bool) -> None:
        fitting_seconds = estimate_fitting_seconds(plan, tasks)
        total_demand = sum(task.demand.seconds for task in tasks) or 1.0
        self._task_seconds = {
            task: fitting_seconds * task.demand.seconds / total_demand for task in tasks
        }
        self._planned_seconds = fitting_seconds + estimate_output_seconds(plan)
        super().__init__(
            total=self._planned_seconds,
            desc=plan.config.name,
            bar_format="{l_bar}{bar}| {elapsed}<{estimate}{postfix}",
            miniters=0,
            disable=disable or not tasks,
        )

    @property
    def format_dict(self) -> dict[str, Any]:
        """The fields of `bar_format`."""
        fields = super().format_dict
        fraction = self.n / self.total if self.total else 1.0
        seconds = estimate_remaining_seconds(self._planned_seconds, fields["elapsed"], fraction)
        return {**fields, "estimate": self.format_interval(round(seconds))}

    def complete_task(self, task: Task) -> None:
        """Advance by the estimated work of `task`, unless its result was already stored."""
        if task in self._task_seconds:
            self.set_postfix_str(task.job, refresh=False)
            self.update(self._task_seconds[task])

    def start_output(self) -> None:
        """Show that the results are being written."""
        self.set_postfix_str("writing")

    def complete_output(self) -> None:
        """Advance to the end."""
        self.set_postfix_str("", refresh=False)
        self.n = self._planned_seconds
