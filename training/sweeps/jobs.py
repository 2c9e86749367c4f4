"""One emulator's trainer and data, and the training sets built from them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np
import pandas as pd

from emulators.model.input_map import InputMap
from training.forms.trainer import Trainer
from training.forms.training_set import TrainingSet
from training.sweeps.feature_spec import FeatureSpec
from training.sweeps.target_subset import TargetSubset


@dataclass(frozen=True, eq=False)
class Job:
    """What all tasks of one emulator have in common.

    Attributes:
        name: The emulator's name.
        trainer: Its form's trainer, with the configured settings.
        feature_spec: Its ensemble, inputs and outputs.
        group_ids: Equal for correlated runs, [scenario].
        defers_explanation: Whether the final fit omits its explanation, which is then computed from
            the saved models on first use.
        scheme_folds: Each scenario's fold in each validation scheme, [scheme, scenario], or None.
    """

    name: str
    trainer: Trainer
    feature_spec: FeatureSpec
    group_ids: np.ndarray
    defers_explanation: bool = False
    scheme_folds: np.ndarray | None = None

    @cached_property
    def _label_codes(self) -> np.ndarray:
        scenarios = self.feature_spec.ensemble.scenarios
        codes = [pd.factorize(scenarios[label], sort=True)[0] for label in scenarios]
        return np.array(codes, int).reshape(-1, len(scenarios))

    def group_targets(self, targets: np.ndarray) -> list[np.ndarray]:
        """Group targets that have the same inputs, rows and constraints. Totals are omitted.

        Args:
            targets: Indices of the ensemble's targets.

        Returns:
            For each group, indices into `targets`.
        """
        spec = self.feature_spec
        groups: dict[object, list[int]] = {}
        for index, target in enumerate(targets.tolist()):
            sector = spec.outputs.sectors[spec.outputs.targets[target].sector]
            if not sector.sum_of:
                constraints = sector.transform, sector.zero_at, sector.increasing_in
                signature = spec.input_maps[target], spec.row_patterns.indices[target], constraints
                groups.setdefault(signature, []).append(index)
        return [np.array(group) for group in groups.values()]

    def get_row_mask(self, target: int) -> np.ndarray:
        """Return the rows that `target` is fitted on, [impact year, scenario]."""
        patterns = self.feature_spec.row_patterns
        return patterns.masks[patterns.indices[target]]

    def build_training_sets(
        self, targets: np.ndarray, training_mask: np.ndarray
    ) -> Iterator[TrainingSet]:
        """Build a training set for each group of `targets` in each fold.

        The sets number their targets and columns as `TargetSubset(feature_spec, targets)` does,
        so that the cost of running their models does not grow with the other targets.

        Args:
            targets: Indices of the ensemble's targets.
            training_mask: Whether each fold trains on each scenario, [fold, scenario].

        Yields:
            The training sets. A fold with no scenario of a group's targets has none for it.
        """
        spec = self.feature_spec
        subset = TargetSubset(spec, targets)
        compute_series = lru_cache(maxsize=1)(partial(_compute_series, spec))
        for group in self.group_targets(targets):
            ensemble_indices = targets[group]
            input_map = spec.input_maps[ensemble_indices[0]]
            subset_map = replace(input_map, columns=subset.find_columns(input_map.columns))
            row_mask = self.get_row_mask(ensemble_indices[0])
            year_mask = row_mask.any(axis=1)
            values = np.ascontiguousarray(spec.ensemble.values[ensemble_indices].T[year_mask])
            row_mask = row_mask[year_mask]
            values[~row_mask] = 0
            weights = row_mask * (1.0 if spec.run_weights is None else spec.run_weights)
            series, start_indices = compute_series(input_map), spec.grid.start_indices
            sectors = np.array([subset.outputs.targets[i].sector for i in group])
            bounds = np.array([bound[group] for bound in subset.outputs.bounds])
            constraints = spec.build_constraints(ensemble_indices[0])
            for fold, mask in enumerate(training_mask & row_mask.any(axis=0)):
                if not mask.any():
                    continue
                row_weights = weights.compress(mask, axis=1)
                yield TrainingSet(
                    input_map=subset_map,
                    series=series.compress(mask, axis=1),
                    observed_indices=spec.year_indices[year_mask],
                    values=values.compress(mask, axis=1),
                    labels=self._label_codes[:, mask],
                    group_ids=self.group_ids[mask],
                    targets=group,
                    sectors=sectors,
                    bounds=bounds,
                    time_step=spec.time_step,
                    fold=fold,
                    resolution=spec.get_resolution(input_map),
                    row_weights=row_weights if np.ptp(row_weights) else None,
                    start_indices=None if start_indices is None else start_indices[mask],
                    constraints=constraints,
                    scheme_folds=self._select_scheme_folds(training_mask[fold], mask),
                )

    def _select_scheme_folds(self, fold_mask: np.ndarray, mask: np.ndarray) -> np.ndarray | None:
        """Return the scenarios `mask` of the schemes that have a fold training on `fold_mask`."""
        if (folds := self.scheme_folds) is None:
            return None
        if not fold_mask.all():
            folds = folds[((folds != folds[:, [fold_mask.argmin()]]) == fold_mask).all(axis=1)]
        return folds[:, mask]


def _compute_series(spec: FeatureSpec, input_map: InputMap) -> np.ndarray:
    """Return the inputs of `input_map` with their memory features, [year, scenario, input]."""
    features = spec.features.take(input_map.columns[0], axis=-1)
    if not input_map.memory:
        return features
    local_map = input_map.renumber_columns()
    return np.ascontiguousarray(spec.grid.apply_from_start(local_map.compute_inputs, features))
