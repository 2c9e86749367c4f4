"""Joins of labelled arrays on their shared scenario labels."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from emulators.data.errors import EmulithError, format_list
from emulators.tables.categorical import (
    CategoricalColumn,
    concatenate_columns,
    describe_row,
    factorize_rows,
)
from emulators.tables.labeled_array import LabeledArray
from emulators.tables.limits import check_size

# An array, with its scenario for each scenario of the result.
JoinedArray = tuple[LabeledArray, np.ndarray]


def encode_shared_labels(
    labels: Mapping[str, CategoricalColumn], scenario_count: int, labeled_array: LabeledArray
) -> list[np.ndarray]:
    """Encode the scenarios of both sides of a join by their shared labels.

    Args:
        labels: The labels of the left side.
        scenario_count: Its number of scenarios.
        labeled_array: The right side.

    Returns:
        The codes of each side, equal where scenarios match.
    """
    shared = [
        concatenate_columns(name, [labels[name], labeled_array.labels[name]])
        for name in labels
        if name in labeled_array.labels
    ]
    return np.split(
        factorize_rows(shared, scenario_count + labeled_array.values.shape[1])[0], [scenario_count]
    )


def make_unmatched_scenario_error(
    labels: Mapping[str, CategoricalColumn], scenario: int, labeled_array: LabeledArray
) -> EmulithError:
    """Build the error for a scenario without drivers.

    Args:
        labels: The labels of all scenarios.
        scenario: The index of the unmatched one.
        labeled_array: The drivers that lack it.

    Returns:
        An error that lists the available label values.
    """
    shared = {
        name: categorical for name, categorical in labels.items() if name in labeled_array.labels
    }
    available_values = "; ".join(
        f"{name}: {format_list(sorted(labeled_array.labels[name].format_categories()))}"
        for name in shared
    )
    return EmulithError(
        f"{labeled_array.name} has no drivers for {describe_row(shared, scenario)} "
        f"({available_values})."
    )


def join_arrays(
    labeled_arrays: Sequence[LabeledArray],
) -> tuple[dict[str, CategoricalColumn], list[JoinedArray]]:
    """Join arrays on their shared labels, and take the product over the others.

    Args:
        labeled_arrays: The drivers of a prediction.

    Returns:
        The labels of the joined scenarios, and each array with its index for each of them.

    Raises:
        EmulithError: If there is no array, a scenario is unmatched, or the result is too large.
    """
    if not labeled_arrays:
        raise EmulithError("The drivers have no values.")
    labels, scenario_count = dict(labeled_arrays[0].labels), labeled_arrays[0].values.shape[1]
    joined = [(labeled_arrays[0], np.arange(scenario_count))]
    for labeled_array in labeled_arrays[1:]:
        left_codes, right_codes = encode_shared_labels(labels, scenario_count, labeled_array)
        if not (match_mask := np.isin(left_codes, right_codes)).all():
            required_mask = ~match_mask
            if not labeled_array.has_time_axis:
                # A list of runs may omit combinations that the join formed, but no source's rows.
                required_mask &= np.any([~np.isin(i, i[match_mask]) for _, i in joined], axis=0)
            if required_mask.any():
                scenario = int(required_mask.argmax())
                raise make_unmatched_scenario_error(labels, scenario, labeled_array)
        unmatched_indices = np.flatnonzero(~np.isin(right_codes, left_codes))
        if len(unmatched_indices) and not set(labeled_array.labels) <= set(labels):
            other = next(
                other for other, _ in joined if set(other.labels) & set(labeled_array.labels)
            )
            raise make_unmatched_scenario_error(labeled_array.labels, unmatched_indices[0], other)
        check_size(
            int(np.bincount(right_codes)[left_codes[match_mask]].sum()) * len(labeled_array.years),
            "The joined drivers",
        )
        sides = (pd.DataFrame({"code": codes}).reset_index() for codes in (left_codes, right_codes))
        left, right = pd.merge(*sides, how="inner", on="code")[["index_x", "index_y"]].to_numpy().T
        labels = {name: categorical.take(left) for name, categorical in labels.items()}
        labels |= {
            name: categorical.take(right)
            for name, categorical in labeled_array.labels.items()
            if name not in labels
        }
        joined = [
            *((other, scenario_indices[left]) for other, scenario_indices in joined),
            (labeled_array, right),
        ]
        scenario_count = len(left)
    return labels, joined


def match_drivers(
    labels: Mapping[str, CategoricalColumn], scenario_count: int, labeled_array: LabeledArray
) -> JoinedArray:
    """Find the drivers of each scenario of the impacts.

    Args:
        labels: The labels of the impacts.
        scenario_count: Their number of scenarios.
        labeled_array: The drivers.

    Returns:
        The array, with its scenario index for each scenario of the impacts.

    Raises:
        EmulithError: If a scenario has no match, or several.
    """
    impact_codes, driver_codes = encode_shared_labels(labels, scenario_count, labeled_array)
    match_counts = np.bincount(driver_codes, minlength=impact_codes.max() + 1)[impact_codes]
    if not match_counts.all():
        raise make_unmatched_scenario_error(labels, int(match_counts.argmin()), labeled_array)
    if match_counts.max() > 1:
        matching_indices = np.flatnonzero(driver_codes == impact_codes[match_counts.argmax()])
        extra_labels = {
            name: categorical
            for name, categorical in labeled_array.labels.items()
            if name not in labels
        }
        raise EmulithError(
            f"{labeled_array.name} has several drivers for "
            f"{describe_row(labels, int(match_counts.argmax()))}: "
            f"{'; '.join(describe_row(extra_labels, row) for row in matching_indices[:4])}. The "
            f"impacts have no label "
            f"{format_list(extra_labels)}. Select one value, or rename the label with `columns`."
        )
    index_by_code = np.empty(driver_codes.max() + 1, np.intp)
    index_by_code[driver_codes] = np.arange(len(driver_codes))
    return labeled_array, index_by_code[impact_codes]
