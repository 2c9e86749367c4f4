"""Complete runs of a stack of models on kernels, in parallel threads.

`step` captures its parameters. Each array of `state` is [model or 1, scenario or 1, feature].
"""

import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import numpy.typing as npt

from emulators.ops.interface import Arrays, StackStep
from emulators.ops.kernels.kernel import Kernel

# The bytes of one task's results, which then stay in the processor's cache until they are stored.
TASK_BYTES = 2**19
MIN_TASKS_PER_THREAD = 8


def accumulate_runs(
    step: StackStep,
    state: Arrays,
    features: np.ndarray,
    targets: np.ndarray,
    total: np.ndarray,
    dtype: npt.DTypeLike,
) -> None:
    """Add the outputs for `features` [step, scenario, column] to `total` [target, scenario, step].

    `targets` [model, output] has distinct indices, and `dtype` is the precision of the arithmetic.
    """
    runs = _BlockedRuns(step, state, features, dtype)

    def run_task(models: range, scenarios: slice, inputs: np.ndarray) -> None:
        blocks = runs.kernel.evaluate(models, inputs, state=runs.get_state(models, scenarios))
        total[targets[models], scenarios] += runs.from_blocks(blocks, scenarios)

    runs.run_tasks(run_task, *targets.shape)


def differentiate_runs(
    step: StackStep, state: Arrays, features: np.ndarray, seeds: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Do the same as `autodiff.differentiate_runs`."""
    runs = _BlockedRuns(step, state, features, np.float64, input_gradients=True)
    sum_count, model_count, scenario_count, step_count = seeds.shape
    result = np.empty((sum_count, model_count, len(columns), scenario_count, step_count))

    def run_task(models: range, scenarios: slice, inputs: np.ndarray) -> None:
        initial, selected = runs.get_state(models, scenarios), slice(models.start, models.stop)
        for index in range(sum_count):
            adjoints = runs.to_blocks(seeds[index, selected, scenarios, :, None], is_adjoint=True)
            _, blocks = runs.kernel.differentiate(models, inputs, adjoints, None, initial, columns)
            result[index, selected, :, scenarios] = runs.from_blocks(blocks, scenarios)

    runs.run_tasks(run_task, model_count, len(columns))
    return result


class _BlockedRuns:
    """A kernel, and the layout of its rows.

    With a state, the lanes are scenarios. Without one, they are consecutive rows.
    """

    def __init__(
        self,
        step: StackStep,
        state: Arrays,
        features: np.ndarray,
        dtype: npt.DTypeLike,
        input_gradients: bool = False,
    ) -> None:
        self.state, self.features = state, features
        self.step_count, self.scenario_count, column_count = features.shape
        has_few_scenarios = bool(state) and self.scenario_count * np.dtype(dtype).itemsize <= 32
        self.kernel = Kernel(
            lambda ops, _, state, inputs: step(ops, state, inputs),
            {},
            state,
            column_count,
            dtype=dtype,
            vector_bytes=32 if has_few_scenarios else 64,
            input_gradients=input_gradients,
        )
        self.has_initial_state = any(array.any() for array in state)

    def to_blocks(self, values: np.ndarray, is_adjoint: bool = False) -> np.ndarray:
        """Convert [..., scenario, step, feature] to the kernel's layout."""
        if self.state:
            return self.kernel.to_blocks(values.swapaxes(-2, -3), is_adjoint=is_adjoint)
        *leading, _, _, feature_count = values.shape
        rows = values.reshape(*leading, 1, -1, feature_count)
        return self.kernel.to_blocks(rows, is_adjoint=is_adjoint)

    def from_blocks(self, blocks: np.ndarray, scenarios: slice) -> np.ndarray:
        """Convert the kernel's results to [model, feature, scenario, step]."""
        model_count, _, _, feature_count, _ = blocks.shape
        count = scenarios.stop - scenarios.start
        by_feature = blocks.transpose(0, 3, 1, 4, 2).reshape(model_count, feature_count, -1)
        rows = by_feature[..., : count * self.step_count]
        return rows.reshape(model_count, feature_count, count, self.step_count)

    def get_state(self, models: range, scenarios: slice) -> np.ndarray | None:
        if not self.has_initial_state:
            return None
        shape = len(models), scenarios.stop - scenarios.start
        parts = []
        for array in self.state:
            array = array[models.start : models.stop] if len(array) > 1 else array
            array = array[:, scenarios] if array.shape[1] > 1 else array
            parts.append(np.broadcast_to(array, (*shape, array.shape[-1])))
        return self.kernel.to_blocks(np.concatenate(parts, axis=-1)[:, None])[:, :, 0]

    def run_tasks(
        self, run_task: Callable[[range, slice, np.ndarray], None], model_count: int, width: int
    ) -> None:
        """Call `run_task` on parts of the models and scenarios, with their blocked features.

        `width` is the number of results for each model and row.
        """
        thread_count, lane_count = _get_thread_count(), self.kernel.lane_count
        step_bytes = self.step_count * self.kernel.dtype.itemsize
        group_count = TASK_BYTES // (step_bytes * max(width, self.kernel.input_count) * lane_count)
        batch_size = min(self.scenario_count, max(1, group_count) * lane_count)
        starts = range(0, self.scenario_count, batch_size)
        # A task converts its features once, so it takes as many models as the balance allows.
        part_count = max(1, math.ceil(MIN_TASKS_PER_THREAD * (thread_count - 1) / len(starts)))
        part_size = math.ceil(model_count / part_count)
        block_size = max(1, TASK_BYTES // (step_bytes * batch_size * max(width, 1)))

        def run_part(task: tuple[int, int]) -> None:
            start, first_model = task
            scenarios = slice(start, min(start + batch_size, self.scenario_count))
            inputs = self.to_blocks(self.features[:, scenarios].swapaxes(0, 1))
            models = range(model_count)[first_model : first_model + part_size]
            for offset in range(0, len(models), block_size):
                run_task(models[offset : offset + block_size], scenarios, inputs)

        tasks = [(start, model) for start in starts for model in range(0, model_count, part_size)]
        if thread_count == 1:
            for task in tasks:
                run_part(task)
            return
        with ThreadPoolExecutor(thread_count) as pool:
            list(pool.map(run_part, tasks))


def _get_thread_count() -> int:
    """Use all cores, unless the caller is itself one of several threads, as in a sweep."""
    if threading.current_thread() is not threading.main_thread():
        return 1
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
