"""Validating a sweep, and dividing it into tasks within a time limit and the memory budget."""

import hashlib
import logging
import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

import emulators
from emulators.data.display import format_html_summary, format_text_summary
from emulators.data.ensemble import Ensemble
from emulators.data.errors import EmulithError, format_list
from training.config.emulators import EmulatorConfig, MemorySettings
from training.config.sweep import SweepConfig
from training.forms.trainer import Demand
from training.sweeps.code_digest import compute_class_digest
from training.sweeps.device_stacks import compute_memory_budget, is_stacked_on_device
from training.sweeps.feature_spec import FeatureSpec, build_feature_spec
from training.sweeps.jobs import Job
from training.sweeps.target_constraints import describe_inconsistent_totals
from training.sweeps.tasks import Task
from training.sweeps.total_batches import regroup_by_region
from training.sweeps.validation_plan import ValidationPlan, plan_validation
from training.validation.weights import compute_run_weights

logger = logging.getLogger(__name__)

# A task's duration on one CPU core: long enough to batch models, short enough to repeat cheaply
# after an interruption. On a GPU, only memory limits a stack of networks.
TASK_SECONDS = 6.0
# A task's demand is near this fraction of the memory budget at most, so that several run at once.
TASK_MEMORY_FRACTION = 0.25
# The measured cost of copying, standardising and predicting one value in one fit, which dominates
# when many targets share one factorization.
SECONDS_PER_VALUE = 5e-8
# Targets are split into smaller groups than this only to fit in the memory budget.
MIN_TARGETS_PER_TASK = 8
# An upgrade of one of these libraries can change a fit.
FITTING_LIBRARIES = "numba", "numpy", "scikit-learn", "scipy", "torch"


@dataclass(frozen=True, eq=False)
class SweepPlan:
    """A validated sweep, divided into tasks.

    Attributes:
        config: The configuration.
        ensemble: The data to fit, without fill values.
        fingerprint: A digest of `ensemble`.
        validation: The schemes, the groups of correlated runs, and warnings.
        jobs: Each emulator's trainer and data, by name.
        tasks: Every fit of every emulator.
        device: The PyTorch device.
        key: A digest of the data, the settings and the code.
        run_weights: Each scenario's weight in fits and scores, with a mean of 1, [scenario].
        weights_note: A sentence that describes `run_weights`, or None if they are all equal.
        notes: A sentence on each assumption that the fits make about the data.
        input_paths: The files or patterns that the sweep reads, and therefore never replaces.
    """

    config: SweepConfig
    ensemble: Ensemble
    fingerprint: str
    validation: ValidationPlan
    jobs: dict[str, Job]
    tasks: tuple[Task, ...]
    device: str
    key: str
    run_weights: np.ndarray
    weights_note: str | None = None
    notes: tuple[str, ...] = ()
    input_paths: tuple[Path, ...] = ()

    def __repr__(self) -> str:
        return format_text_summary(f"SweepPlan {self.config.name}", self._list_facts())

    def _repr_html_(self) -> str:
        return format_html_summary(f"SweepPlan {self.config.name}", self._list_facts())

    def _list_facts(self) -> dict[str, str]:
        return self.ensemble.list_facts() | {
            "Emulators": format_list(self.jobs),
            "Validation": format_list(scheme.name for scheme in self.validation.schemes),
            "Tasks": f"{len(self.tasks):,} on {self.device}",
        }

    @cached_property
    def units(self) -> dict[str, str]:
        """The unit of each sector for which the configuration or the data states one."""
        sectors = next(iter(self.jobs.values())).feature_spec.outputs.sectors
        return {name: sector.unit for name, sector in sectors.items() if sector.unit}

    @property
    def memory_budget_bytes(self) -> float:
        """The limit on the summed memory demand of concurrent tasks."""
        return compute_memory_budget(self.config, self.device)


def plan_sweep(
    config: SweepConfig,
    ensemble: Ensemble,
    device: str = "cpu",
    *,
    defer_explanations: bool = False,
) -> SweepPlan:
    """Validate a configuration against an ensemble and divide it into tasks, without fitting.

    Args:
        config: The configuration. Its `data` is not read.
        ensemble: The training data.
        device: `cpu`, `cuda` or `cuda:N`.
        defer_explanations: Whether importances and response curves are computed only on first use.
            The results of such a plan cannot be written to a `TaskStore`.

    Returns:
        The plan, for `execute_plan`.

    Raises:
        EmulithError: If the configuration does not match the data, or a fit exceeds a limit.
    """
    validation = plan_validation(config, ensemble)
    ensemble = validation.ensemble
    training_masks: dict[str | None, np.ndarray] = {
        scheme.name: scheme.training_mask for scheme in validation.schemes
    }
    training_masks[None] = np.ones((1, len(ensemble.scenarios)), bool)
    fingerprint = ensemble.compute_fingerprint()
    versions = compute_code_digest(), _list_library_versions()
    run_weights, weights_note = compute_run_weights(
        config.weights.model_dump(exclude_none=True) if config.weights else None, ensemble
    )
    unequal_weights = run_weights if np.ptp(run_weights) else None
    data_digest = _compute_digest(
        fingerprint, validation.group_ids.tobytes(), run_weights.tobytes()
    )
    jobs, tasks, notes = {}, [], list[str]()
    for emulator_config in config.emulator_configs:
        is_stacked = is_stacked_on_device(emulator_config.trainer, device)
        budget_bytes = compute_memory_budget(config, device if is_stacked else "cpu")
        limit = Demand(
            math.inf if is_stacked else TASK_SECONDS, TASK_MEMORY_FRACTION * budget_bytes
        )
        scheme_folds = None
        if emulator_config.trainer.uses_schemes:
            scheme_folds = np.array([scheme.fold_indices for scheme in validation.schemes])
        try:
            spec = build_feature_spec(emulator_config, ensemble, config, unequal_weights)
            job = jobs[emulator_config.name] = Job(
                emulator_config.name,
                emulator_config.trainer,
                spec,
                validation.group_ids,
                defer_explanations and emulator_config.trainer.savable,
                scheme_folds=scheme_folds,
            )
            parts = regroup_by_region(job, list(_split_targets(job, limit, budget_bytes)))
            _check_memory(job, max(demand.memory for _, demand in parts), budget_bytes)
        except EmulithError as error:
            raise EmulithError(f"emulators.{emulator_config.name}: {error}") from error
        notes += _describe_assumptions(emulator_config, spec)
        identity = (
            emulator_config.to_dict(),
            spec.inputs.variables,
            spec.outputs.sectors,
            spec.baseline,
        )
        trainer_digest = compute_class_digest(type(emulator_config.trainer))
        fold_bytes = None if scheme_folds is None else scheme_folds.tobytes()
        job_digest = _compute_digest(
            versions, trainer_digest, data_digest, fold_bytes, identity, config.seed, device
        )
        for scheme, training_mask in training_masks.items():
            for folds, targets, demand in _pack_tasks(parts, training_mask, limit):
                key = _compute_digest(job_digest, folds.tobytes(), targets.tolist())
                tasks.append(Task(job.name, scheme, folds, targets, demand, key))
    description = config.name, config.source, ensemble.source, config.comparisons
    key = _compute_digest(description, [(task.job, task.scheme, task.key) for task in tasks])
    logger.info("Planned %d tasks for %d emulators", len(tasks), len(jobs))
    return SweepPlan(
        config,
        ensemble,
        fingerprint,
        validation,
        jobs,
        tuple(tasks),
        device,
        key,
        run_weights,
        weights_note,
        tuple(dict.fromkeys(notes)),
    )


def batch_tasks(plan: SweepPlan, tasks: Sequence[Task]) -> list[tuple[list[Task], Demand]]:
    """Group the tasks that one call of a trainer should fit.

    Args:
        plan: The sweep.
        tasks: Some of `plan.tasks`.

    Returns:
        Each batch, for `run_tasks`, and its demand. On a GPU, a batch has as many of a network's
        schemes and final fit as its memory allows. Any other task is alone in its batch.
    """
    groups: dict[object, list[tuple[Task, Demand]]] = {}
    for task in tasks:
        is_stacked = is_stacked_on_device(plan.jobs[task.job].trainer, plan.device)
        key = (task.job, task.targets.tobytes()) if is_stacked else task
        groups.setdefault(key, []).append((task, task.demand))
    limit = Demand(math.inf, TASK_MEMORY_FRACTION * plan.memory_budget_bytes)
    return [batch for group in groups.values() for batch in _pack_items(group, limit)]


def _describe_assumptions(emulator_config: EmulatorConfig, spec: FeatureSpec) -> Iterator[str]:
    """Yield a sentence on each assumption of one emulator's fits, and each unused setting."""
    name = emulator_config.name
    yield from spec.grid.describe_assumptions(emulator_config.may_have_memory)
    yield from describe_inconsistent_totals(spec.outputs, spec.ensemble)
    if emulator_config.may_have_memory and not spec.grid.supports_memory:
        yield f"`{name}` gets no memory, since the drivers have a gap too long to interpolate."
    if spec.run_weights is not None and not emulator_config.trainer.supports_weights:
        yield f"`{name}` does not support weights, so its runs count equally in its fits."
    if emulator_config.memory != MemorySettings() and not spec.input_maps[0].memory:
        yield f"`{name}` has no input that varies in time, so its `memory` has no effect."


@cache
def compute_code_digest() -> str:
    """Hash the source that fits and runs emulators, so that an edit invalidates stored fits."""
    directories = Path(emulators.__file__).parent, Path(__file__).parents[1]
    paths = [path for directory in directories for path in sorted(directory.rglob("*.py"))]
    # Text mode gives a Windows checkout the same digest as a Linux worker's.
    return _compute_digest([path.read_text(encoding="utf-8") for path in paths])


@cache
def _list_library_versions() -> list[str]:
    return [version(library) for library in FITTING_LIBRARIES]


def _compute_digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _split_targets(
    job: Job, limit: Demand, budget_bytes: float
) -> Iterator[tuple[np.ndarray, Demand]]:
    """Yield the smallest sets of targets to fit separately, with their demand in one fold.

    A set's demand is near `limit`. It exceeds `budget_bytes` only if the set cannot be split.
    """
    all_targets = np.arange(len(job.feature_spec.input_maps))
    coupled_shapes = []
    for group in job.group_targets(all_targets):
        row_mask = job.get_row_mask(group[0])
        row_count = int(row_mask.any(axis=0).sum() * row_mask.any(axis=1).sum())
        input_count = job.feature_spec.input_maps[group[0]].input_count
        if job.trainer.couples_targets:
            coupled_shapes.append((row_count, input_count, len(group)))
            continue
        estimate_demand = partial(job.trainer.demand, row_count, input_count)
        for part in np.array_split(
            group, _count_parts(estimate_demand, len(group), limit, budget_bytes)
        ):
            demand = estimate_demand(len(part))
            evaluation_seconds = SECONDS_PER_VALUE * row_count * len(part)
            yield part, replace(demand, seconds=demand.seconds + evaluation_seconds)
    if coupled_shapes:
        yield all_targets, job.trainer.estimate_joint_demand(coupled_shapes)


def _count_parts(
    estimate_demand: Callable[[int], Demand], target_count: int, limit: Demand, budget_bytes: float
) -> int:
    """Return the number of parts for `target_count` targets that have the same inputs."""
    # Each part repeats the fixed cost, such as a factorization.
    total, fixed = estimate_demand(target_count), estimate_demand(0)
    ideal_count = max(
        1,
        (total.seconds - fixed.seconds) / max(limit.seconds, 10 * fixed.seconds),
        (total.memory - fixed.memory) / max(limit.memory - fixed.memory, fixed.memory),
    )
    part_count = min(math.ceil(ideal_count), math.ceil(target_count / MIN_TARGETS_PER_TASK))
    max_part_size = bisect_right(
        range(1, target_count + 1), budget_bytes, key=lambda size: estimate_demand(size).memory
    )
    return max(part_count, math.ceil(target_count / max(1, max_part_size)))


def _check_memory(job: Job, required_bytes: float, budget_bytes: float) -> None:
    if required_bytes > budget_bytes:
        scope = "all targets together" if job.trainer.couples_targets else "one target"
        raise EmulithError(
            f"Fitting {scope} needs about {math.ceil(required_bytes / 1e7) / 100:g} GB of memory, "
            f"but `memory_gb` is {budget_bytes / 1e9:g}. Raise `memory_gb`, or use a smaller "
            "model or less data."
        )


def _pack_tasks(
    parts: Sequence[tuple[np.ndarray, Demand]], training_mask: np.ndarray, limit: Demand
) -> Iterator[tuple[np.ndarray, np.ndarray, Demand]]:
    """Yield the training mask [fold, scenario], the targets and the demand of each task."""
    if math.isfinite(limit.seconds):
        # Even a short scheme is divided into at least two tasks, to use a second core.
        seconds = len(training_mask) * sum(demand.seconds for _, demand in parts)
        limit = Demand(min(limit.seconds, max(0.05, 0.6 * seconds)), limit.memory)
    for items, demand in _pack_items(parts, limit):
        for folds, total in _pack_items([(mask, demand) for mask in training_mask], limit):
            yield np.array(folds), np.concatenate(items), total


def _pack_items[Item](
    items: Sequence[tuple[Item, Demand]], limit: Demand
) -> Iterator[tuple[list[Item], Demand]]:
    """Batch consecutive `items` while their summed demand is within `limit`."""
    packed: list[Item] = []
    total = Demand(0, 0)
    for item, demand in items:
        new_total = Demand(total.seconds + demand.seconds, total.memory + demand.memory)
        if packed and (new_total.seconds > limit.seconds or new_total.memory > limit.memory):
            yield packed, total
            packed, new_total = [], demand
        packed.append(item)
        total = new_total
    yield packed, total
