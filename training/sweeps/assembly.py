"""Assembling the final fit into an emulator, with its model card."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np

from emulators import Emulator
from emulators.data.grids import compute_area_weights
from emulators.model.error_model import Intervals
from emulators.model.outputs import Outputs
from emulators.model.stack import ModelStack, merge_stacks
from training.config.emulators import EmulatorConfig
from training.sweeps.feature_spec import FeatureSpec
from training.sweeps.plan import SweepPlan
from training.sweeps.plan_warnings import list_warnings
from training.sweeps.result_tables import EmulatorScores


def assemble_emulator(
    spec: FeatureSpec,
    stacks: Sequence[ModelStack],
    failed_mask: np.ndarray,
    intervals: Intervals,
    card: Mapping[str, Any],
) -> Emulator | None:
    """Build the emulator of the targets that did not fail.

    Args:
        spec: The inputs and outputs of all targets.
        stacks: The models of the final fit.
        failed_mask: Whether each target diverged in any fit, [target].
        intervals: The prediction intervals of all targets.
        card: The result of `build_card`.

    Returns:
        The emulator, or None if `stacks` is empty or every target failed.
    """
    if not stacks or failed_mask.all():
        return None
    new_indices = np.cumsum(~failed_mask) - 1
    valid_stacks = (
        stack_part for stack in stacks for stack_part in stack.drop_targets(failed_mask)
    )
    renumbered = [
        replace(stack_part, targets=new_indices[stack_part.targets]) for stack_part in valid_stacks
    ]
    targets = tuple(
        target
        for target, has_failed in zip(spec.outputs.targets, failed_mask, strict=True)
        if not has_failed
    )
    outputs = Outputs(
        targets,
        {sector: spec.outputs.sectors[sector] for sector, _ in targets},
        intervals.select_targets(~failed_mask),
        {name: values[~failed_mask] for name, values in spec.ensemble.target_coordinates.items()},
    )
    return Emulator(
        spec.inputs,
        merge_stacks(renumbered),
        outputs,
        spec.measure_range(stacks),
        int(spec.years[0]),
        spec.time_step,
        card,
        has_time_axis=spec.ensemble.has_time_axis,
        history_labels=spec.ensemble.history_labels,
        latest_start_year=spec.latest_start_year,
    )


def build_card(
    plan: SweepPlan, emulator_config: EmulatorConfig, scores: EmulatorScores
) -> dict[str, Any]:
    """Record an emulator's training data, settings and scores.

    Args:
        plan: The sweep.
        emulator_config: One of the sweep's emulators.
        scores: That emulator's results.

    Returns:
        JSON-serializable data, with the keys that docs/file-format.md describes.
    """
    ensemble, data = plan.ensemble, plan.config.data
    scenarios = ensemble.scenarios
    # File names only: a directory path can disclose private information.
    file_names = [
        name.replace("\\", "/").rpartition("/")[2] for name in (data.impacts if data else ())
    ]
    notes = [plan.weights_note, *plan.notes] if plan.weights_note else plan.notes
    return {
        "name": emulator_config.name,
        "sweep": plan.config.name,
        "emulith": _get_version(),
        "source": plan.config.source or ensemble.source or ", ".join(file_names),
        "fingerprint": plan.fingerprint,
        "labels": {label: sorted(map(str, scenarios[label].unique())) for label in scenarios},
        "scenarios": len(scenarios),
        "years": ensemble.years[[0, -1]].tolist() if ensemble.has_time_axis else None,
        "settings": emulator_config.to_dict() | {"seed": plan.config.seed},
        "trusted": list(plan.validation.trusted),
        "leaks": list(plan.validation.leaks),
        "warnings": [*notes, *list_warnings(plan, [emulator_config.name])],
        "coverage": _compute_pooled_coverage(plan, scores),
        "scores": list(_generate_score_records(plan, scores)),
        "choices": [asdict(choice) for choice in scores.choices],
        "failures": [
            {"cv": cv, **ensemble.targets[index]._asdict()}
            for cv, failed_mask in scores.failed_masks.items()
            for index in np.flatnonzero(failed_mask)
        ],
    }


@cache
def _get_version() -> str:
    return version("emulith")


def _compute_pooled_coverage(plan: SweepPlan, scores: EmulatorScores) -> dict[str, float | None]:
    areas = compute_area_weights(plan.ensemble.target_coordinates)
    counts = np.average(scores.coverage_counts[:2], axis=2, weights=areas)
    coverage, start = {}, 0
    for scheme in plan.validation.schemes:
        end = start + len(scheme.fold_names)
        value_count, covered_count = counts[:, start:end].sum(axis=1).tolist()
        coverage[scheme.name] = round(covered_count / value_count, 10) if value_count else None
        start = end
    return coverage


def _generate_score_records(plan: SweepPlan, scores: EmulatorScores) -> Iterator[dict[str, Any]]:
    for cv, metrics in scores.metrics.items():
        keys = "cv", "sector", "region", *metrics
        rows = np.array([values[0] for values in metrics.values()]).T.tolist()
        for target, row in zip(plan.ensemble.targets, rows, strict=True):
            values = (value if math.isfinite(value) else None for value in row)
            yield dict(zip(keys, (cv, *target, *values), strict=True))
