"""Keeping a total in the same task as its parts, so that each task can evaluate its targets."""

import numpy as np
import pandas as pd

from training.forms.trainer import Demand
from training.sweeps.jobs import Job

type TargetBatch = tuple[np.ndarray, Demand]


def regroup_by_region(job: Job, batches: list[TargetBatch]) -> list[TargetBatch]:
    """Divide the targets into at most as many batches of complete regions, if there are totals.

    Args:
        job: The trainer and the data.
        batches: The sets of targets to fit separately, with their demand in one fold.

    Returns:
        Batches in which each total is accompanied by its parts.
    """
    outputs = job.feature_spec.outputs
    if not outputs.totals or job.trainer.couples_targets:
        return batches
    region_codes, regions = pd.factorize(np.array([region for _, region in outputs.targets]))
    batch_indices = region_codes * min(len(batches), len(regions)) // len(regions)
    regrouped = []
    for index in range(batch_indices.max() + 1):
        targets, shapes = np.flatnonzero(batch_indices == index), []
        for group in job.group_targets(targets):
            row_mask = job.get_row_mask(targets[group[0]])
            row_count = int(row_mask.any(axis=0).sum() * row_mask.any(axis=1).sum())
            input_count = job.feature_spec.input_maps[targets[group[0]]].input_count
            shapes.append((row_count, input_count, len(group)))
        regrouped.append((targets, job.trainer.estimate_joint_demand(shapes)))
    return regrouped
