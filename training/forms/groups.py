"""Operations on groupings of scenarios, for inner and outer cross-validation."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import sparse


def count_groups(group_ids: np.ndarray) -> int:
    """Count the groups of a grouping.

    Args:
        group_ids: The group of each scenario.

    Returns:
        The number of distinct ids.
    """
    return len(np.unique(group_ids))


def group_by_columns(columns: Iterable[np.ndarray], scenario_count: int) -> np.ndarray:
    """Group the scenarios that are equal in every column, faster than pandas' `groupby`.

    Args:
        columns: Arrays [scenario]. Without any, all scenarios form one group.
        scenario_count: The number of scenarios.

    Returns:
        The group of each scenario, numbered in the sorted order of its values.
    """
    ids = np.zeros(scenario_count, int)
    for column in columns:
        codes, values = pd.factorize(column, sort=True, use_na_sentinel=False)
        ids = np.unique(ids * len(values) + codes, return_inverse=True)[1]
    return ids


def splits_groups(folds: np.ndarray, group_ids: np.ndarray) -> bool:
    """Check whether a validation scheme puts correlated runs in different folds.

    Args:
        folds: The fold of each scenario.
        group_ids: The group of each scenario.

    Returns:
        True if two scenarios with equal `group_ids` have different `folds`.
    """
    return len(set(zip(group_ids, folds, strict=True))) > count_groups(group_ids)


def merge_groups(first_ids: np.ndarray, second_ids: np.ndarray) -> np.ndarray:
    """Compute the finest grouping that splits no group of either argument.

    Args:
        first_ids: The group of each scenario in one grouping.
        second_ids: The group of each scenario in another.

    Returns:
        The merged group of each scenario, numbered from zero.
    """
    scenarios = np.arange(len(first_ids))
    representatives = []
    for ids in (first_ids, second_ids):
        _, first_indices, codes = np.unique(ids, return_index=True, return_inverse=True)
        representatives.append(first_indices[codes])
    edges = np.tile(scenarios, 2), np.concatenate(representatives)
    graph = sparse.coo_array((np.ones(len(edges[0])), edges), (len(scenarios),) * 2)
    return sparse.csgraph.connected_components(graph, directed=False)[1].astype(int)
