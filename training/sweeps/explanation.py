"""The families of an emulator's inputs, and its response curve for each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emulators.model.forward import FittedModel
from emulators.model.inputs import Inputs
from training.sweeps.feature_spec import FeatureSpec
from training.sweeps.target_subset import TargetSubset

# The numbers of scenarios sampled for importances and for responses. A run has only one value of a
# static input, and may lack years or targets, so such ensembles need the larger sample.
SAMPLE_SIZES = 8, 2
LARGE_SAMPLE_SIZES = 64, 8
NO_TIME_AXIS_SAMPLE_SIZES = 512, 32
# The quantiles of the inputs at which a response curve is evaluated.
LEVELS = np.array([0.02, 0.15, 0.35, 0.5, 0.65, 0.85, 0.98])
MAX_FAMILIES = 12


@dataclass(frozen=True, eq=False)
class InputFamily:
    """Feature columns that are permuted and fixed together.

    Attributes:
        name: The `family` of the result tables.
        columns: Indices into `Inputs.columns`.
        is_static: Whether the columns have one value for each run.
        categories: The category of each column, if the family is a categorical input.
    """

    name: str
    columns: np.ndarray
    is_static: bool = False
    categories: tuple[str, ...] = ()

    @property
    def point_count(self) -> int:
        """The number of points in the family's response curve."""
        return len(self.categories or LEVELS)


@dataclass(frozen=True, eq=False)
class Explanation:
    """How the targets depend on each family of inputs.

    The `point` axis has each family's `LEVELS` or categories, one family after another.

    Attributes:
        response: The mean prediction when the family is fixed at a point, [target, point].
        level: The point's quantile, averaged over the target's columns, [target, point]. It is NaN
            for a category.
    """

    response: np.ndarray
    level: np.ndarray


def list_families(inputs: Inputs) -> list[InputFamily]:
    """Group the columns of `inputs` into families.

    A static or categorical input is one family, and so is a driver with its regions and quarters.
    Above `MAX_FAMILIES`, drivers are grouped by their first word, and any that remain as `other`.
    """
    static = {variable.name: variable for variable in inputs.variables if variable.is_static}
    names = {v.name: re.sub(r"_q[1-4]$", "", v.name) for v in inputs.variables if not v.is_static}
    if len(set(names.values())) > MAX_FAMILIES:
        names = {name: name.split("_")[0] for name in names}
    leading_names = list(dict.fromkeys(names.values()))[:MAX_FAMILIES]
    names = {key: name if name in leading_names else "other" for key, name in names.items()}
    columns: dict[tuple[str, bool], list[int]] = {}
    for index, (variable, _) in enumerate(inputs.columns):
        columns.setdefault((names.get(variable, variable), variable in static), []).append(index)
    return [
        InputFamily(
            name, np.array(indices), is_static, static[name].categories if is_static else ()
        )
        for (name, is_static), indices in columns.items()
    ]


def explain_fit(subset: TargetSubset, models: Sequence[FittedModel], seed: int) -> Explanation:
    """Measure the response curves on a sample of the training scenarios.

    Args:
        subset: The targets to explain, and their features.
        models: The models that were fitted on `subset`.
        seed: Seeds the sample.

    Returns:
        The explanation, with the families of `list_families`.
    """
    spec, families = subset.spec, list_families(subset.spec.inputs)
    generator = np.random.default_rng(seed)
    sample_size, response_size = select_sample_sizes(spec)
    sample = generator.permutation(subset.features.shape[1])
    if spec.run_weights is not None:
        sample = sample[spec.run_weights[sample] > 0]
    sample = sample[:sample_size]
    features, driver_mask = subset.features[:, sample], spec.driver_mask[:, sample]
    run_weights = np.ones(len(sample)) if spec.run_weights is None else spec.run_weights[sample]
    family_columns = [np.flatnonzero(np.isin(subset.column_indices, f.columns)) for f in families]
    scored_mask = driver_mask[spec.year_indices]
    quantiles = np.quantile(features[spec.year_indices][scored_mask], LEVELS, axis=0)
    weights = (scored_mask * run_weights).T[:response_size].ravel()
    usage_mask, response, level = _find_used_columns(subset), [], []
    for family, columns in zip(families, family_columns, strict=True):
        points = np.eye(len(columns)) if family.categories else quantiles[:, columns]
        fixed = np.stack([features[:, :response_size]] * len(points), axis=1)
        fixed[..., columns] = points[:, None]
        scenarios = np.tile(sample[:response_size], len(points))
        values = subset.predict(models, fixed.reshape(len(fixed), len(scenarios), -1), scenarios)
        values = values.reshape(len(values), len(points), -1)
        response.append(values @ (weights / weights.sum()))
        family_mask = usage_mask[:, columns]
        means = family_mask @ points.T / np.maximum(family_mask.sum(axis=1, keepdims=True), 1)
        level.append(np.full_like(means, np.nan) if family.categories else means)
    return Explanation(np.hstack(response), np.hstack(level))


def select_sample_sizes(spec: FeatureSpec) -> tuple[int, int]:
    """Return the numbers of runs to sample: for importances and quantiles, and for responses."""
    if not spec.ensemble.has_time_axis:
        return NO_TIME_AXIS_SAMPLE_SIZES
    if any(variable.is_static for variable in spec.inputs.variables) or not spec.driver_mask.all():
        return LARGE_SAMPLE_SIZES
    return SAMPLE_SIZES


def _find_used_columns(subset: TargetSubset) -> np.ndarray:
    """Whether each target uses each column of `subset.features`, [target, column]."""
    input_maps = [subset.spec.input_maps[target] for target in subset.target_indices.tolist()]
    masks = {m: np.isin(subset.column_indices, m.columns) for m in set(input_maps)}
    return np.array([masks[input_map] for input_map in input_maps])
