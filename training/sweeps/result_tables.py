"""A sweep's tables, each built on first use. Their columns are described in docs/sweeps.md."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from emulators.data.ensemble import Ensemble
from emulators.data.grids import TARGET_DIMENSIONS, compute_area_weights
from emulators.model.inputs import Inputs
from training.forms.loss_curves import average_losses
from training.forms.trainer import ModelChoice
from training.sweeps.explanation import Explanation, list_families
from training.sweeps.plan import SweepPlan
from training.validation.intervals import COVERAGE_COUNTS
from training.validation.metrics import score_year_means

TABLE_NAMES = (
    "metrics",
    "group_metrics",
    "costs",
    "coverage",
    "importance",
    "response",
    "choices",
    "losses",
    "failures",
)


@dataclass(frozen=True, eq=False)
class EmulatorScores:
    """One emulator's results as arrays. The mappings are by scheme name, and then by column.

    Attributes:
        metrics: The results of `compute_scores`, [1 + fold, target].
        costs: The columns of `ResultTables.costs`, [target].
        coverage_counts: `ValidatedIntervals.counts`.
        compute_explanation: Returns the responses of all targets.
        compute_importance: Returns the columns of `ResultTables.importance`, [target, family].
        choices: The candidate models that the trainer selected.
        failed_masks: Whether each target diverged, [target]. The final fit's key is None.
        loss_sums: By scheme, the sum of `sum_losses` over the networks of all folds.
    """

    metrics: Mapping[str, Mapping[str, np.ndarray]]
    costs: Mapping[str, Mapping[str, np.ndarray]]
    coverage_counts: np.ndarray
    compute_explanation: Callable[[], Explanation]
    compute_importance: Callable[[], Mapping[str, np.ndarray]]
    choices: Sequence[ModelChoice]
    failed_masks: Mapping[str | None, np.ndarray]
    loss_sums: Mapping[str, np.ndarray] = field(default_factory=dict)

    @cached_property
    def explanation(self) -> Explanation:
        """The result of `compute_explanation`."""
        return self.compute_explanation()


def build_target_table(ensemble: Ensemble) -> pd.DataFrame:
    """Return each target's `sector` and `region`, or its `sector` and its coordinates."""
    sectors, regions = map(list, zip(*ensemble.targets, strict=True))
    coordinates = ensemble.target_coordinates or {"region": np.array(regions, object)}
    names = [name for name in ("region", *TARGET_DIMENSIONS) if name in coordinates]
    return pd.DataFrame({"sector": sectors, **{name: coordinates[name] for name in names}})


@dataclass(frozen=True, eq=False)
class ResultTables:
    """A sweep's tables. Each has an `emulator` column, and then the columns that it lists.

    TARGET stands for the columns of `build_target_table`.

    Attributes:
        plan: The sweep.
        scores: Each emulator's results, by name.
    """

    plan: SweepPlan
    scores: Mapping[str, EmulatorScores]

    def __repr__(self) -> str:
        return f"<ResultTables: {', '.join(TABLE_NAMES)}>"

    def to_dict(self) -> dict[str, pd.DataFrame]:
        """Return the tables by name."""
        return {name: getattr(self, name) for name in TABLE_NAMES}

    @cached_property
    def targets(self) -> pd.DataFrame:
        """TARGET, with one row for each target."""
        return build_target_table(self.plan.ensemble)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """cv, TARGET, r, rmse, rsr and bias, over the pooled out-of-fold predictions."""
        return _concatenate_tables(
            self._build_table({"emulator": name, "cv": cv}, {k: v[0] for k, v in metrics.items()})
            for name, scores in self.scores.items()
            for cv, metrics in scores.metrics.items()
        )

    @cached_property
    def group_metrics(self) -> pd.DataFrame:
        """cv, group, TARGET, r, rmse, rsr and bias, for each held-out group."""
        return _concatenate_tables(self._generate_group_metrics())

    def _generate_group_metrics(self) -> Iterator[pd.DataFrame]:
        for name, scores in self.scores.items():
            for scheme in self.plan.validation.schemes:
                metrics = scores.metrics[scheme.name]
                folds, targets = np.nonzero(~np.isnan(metrics["rmse"][1:]))
                groups = pd.Series(scheme.fold_names).array.take(folds)
                columns = {key: values[folds + 1, targets] for key, values in metrics.items()}
                keys = {"emulator": name, "cv": scheme.name, "group": groups}
                yield self._build_table(keys, columns, targets)

    @cached_property
    def baseline(self) -> pd.DataFrame:
        """The `metrics` of each year's mean over the training scenarios, without `emulator`."""
        plan = self.plan
        return _concatenate_tables(
            self._build_table(
                {"cv": scheme.name},
                score_year_means(plan.ensemble.values, scheme, plan.run_weights),
            )
            for scheme in plan.validation.schemes
        )

    @cached_property
    def costs(self) -> pd.DataFrame:
        """cv, TARGET, inputs, parameters, bytes, training_seconds and prediction_seconds."""
        return _concatenate_tables(
            self._build_table({"emulator": name, "cv": cv}, costs)
            for name, scores in self.scores.items()
            for cv, costs in scores.costs.items()
        )

    @cached_property
    def coverage(self) -> pd.DataFrame:
        """cv, group, sector, values, covered and, with a time axis, late_values and late_covered.

        A value counts with the weight of its run and the area of its cell.
        """
        plan, ensemble = self.plan, self.plan.ensemble
        codes, sectors = pd.factorize(self.targets["sector"])
        areas = compute_area_weights(ensemble.target_coordinates)
        folds = [(s.name, group) for s in plan.validation.schemes for group in s.fold_names]
        keys = [(name, *fold, s) for name in self.scores for fold in folds for s in sectors]
        table = pd.DataFrame(keys, columns=["emulator", "cv", "group", "sector"])
        for index, column in enumerate(COVERAGE_COUNTS[: 4 if ensemble.has_time_axis else 2]):
            rows = (row for scores in self.scores.values() for row in scores.coverage_counts[index])
            sums = np.hstack([np.bincount(codes, r if areas is None else r * areas) for r in rows])
            table[column] = sums if areas is not None or plan.weights_note else sums.astype(int)
        return table

    @cached_property
    def importance(self) -> pd.DataFrame:
        """TARGET, family, importance and shuffled_with."""
        tables = []
        for name, scores in self.scores.items():
            arrays = scores.compute_importance()
            targets = np.indices(arrays["family"].shape)[0].ravel()
            columns = {key: values.ravel() for key, values in arrays.items()}
            tables.append(self._build_table({"emulator": name}, columns, targets))
        return _concatenate_tables(tables)

    @cached_property
    def response(self) -> pd.DataFrame:
        """TARGET, family, level, value and, if an input is categorical, category."""
        tables = []
        for name, scores in self.scores.items():
            explanation, families = scores.explanation, list_families(self._get_inputs(name))
            targets, points = np.indices(explanation.level.shape).reshape(2, -1)
            names = pd.Series([f.name for f in families for _ in range(f.point_count)])
            columns = {
                "family": names.array.take(points),
                "level": explanation.level.ravel(),
                "value": explanation.response.ravel(),
            }
            if any(family.categories for family in families):
                categories = [c for f in families for c in f.categories or [None] * f.point_count]
                columns["category"] = pd.Series(categories).array.take(points)
            tables.append(self._build_table({"emulator": name}, columns, targets))
        return _concatenate_tables(tables)

    @cached_property
    def choices(self) -> pd.DataFrame:
        """sector, model and weight, for the candidates that `auto` selected."""
        rows = [(name, *astuple(c)) for name, scores in self.scores.items() for c in scores.choices]
        table = pd.DataFrame(rows, columns=["emulator", "sector", "model", "weight"])
        return table.astype({"weight": float})

    @cached_property
    def losses(self) -> pd.DataFrame:
        """cv and the columns of `average_losses`, for the networks of each scheme's folds."""
        tables = [
            pd.DataFrame({"emulator": name, "cv": cv, **average_losses(sums)})
            for name, scores in self.scores.items()
            for cv, sums in scores.loss_sums.items()
        ]
        empty = pd.DataFrame(columns=["emulator", "cv", *average_losses(np.empty((4, 0)))])
        return _concatenate_tables(tables or [empty])

    @cached_property
    def failures(self) -> pd.DataFrame:
        """cv and TARGET, for models that diverged. The final fit's cv is empty."""
        return _concatenate_tables(
            self._build_table({"emulator": name, "cv": cv}, {}, np.flatnonzero(failed_mask))
            for name, scores in self.scores.items()
            for cv, failed_mask in scores.failed_masks.items()
        )

    def _get_inputs(self, name: str) -> Inputs:
        return self.plan.jobs[name].feature_spec.inputs

    def _build_table(
        self,
        keys: Mapping[str, object],
        columns: Mapping[str, object],
        target_indices: np.ndarray | None = None,
    ) -> pd.DataFrame:
        """Return `keys`, TARGET and `columns`, for `target_indices` or else for all targets."""
        targets = self.targets if target_indices is None else self.targets.take(target_indices)
        labels = {name: column.array for name, column in targets.items()}
        return pd.DataFrame({**keys, **labels, **columns}, copy=False)


def _concatenate_tables(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, ignore_index=True)
