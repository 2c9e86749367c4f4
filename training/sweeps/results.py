"""A sweep's results, and their summaries over targets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from emulators import Emulator
from emulators.data.errors import EmulithError
from emulators.data.grids import compute_area_weights
from emulators.data.quantiles import compute_weighted_quantiles
from training.sweeps.comparison import Comparison
from training.sweeps.display import format_result_html, format_result_text
from training.sweeps.plan import SweepPlan
from training.sweeps.prediction_dataset import build_result_dataset
from training.sweeps.result_tables import ResultTables
from training.sweeps.series_selection import SeriesSelection

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class SweepResult:
    """The scores, predictions and emulators of a sweep.

    Attributes:
        plan: The configuration, the data and the validation schemes.
        tables: The scores, costs and explanations.
        predictions: Out-of-fold values [target, scenario, year], by (emulator, cv).
        emulators: The fits on all scenarios, by name, without comparison forms or failed targets.
        seconds: The wall-clock time of fitting and scoring.
    """

    plan: SweepPlan
    tables: ResultTables
    predictions: dict[tuple[str, str], np.ndarray]
    emulators: dict[str, Emulator]
    seconds: float

    def __repr__(self) -> str:
        return format_result_text(self.plan, self.ranking)

    def _repr_html_(self) -> str:
        return format_result_html(self.plan, self.ranking)

    @property
    def best(self) -> Emulator:
        """The first emulator of `ranking` that was saved. Raises EmulithError if none was."""
        names = [name for name in self.ranking["emulator"] if name in self.emulators]
        if not names:
            raise EmulithError("No emulator was saved: each diverged, or is for comparison only.")
        return self.emulators[names[0]]

    def to_xarray(self) -> xr.Dataset:
        """Return the out-of-fold predictions and the scores as one labelled dataset.

        Returns:
            `simulated` [sector, region, scenario, year]. `emulated`, and the `lower` and `upper`
            ends of the saved emulator's 90% interval around it, also along `emulator` and `cv`.
            `r`, `rmse`, `rsr` and `bias` [emulator, cv, sector, region]. `score`, `score_lower` and
            `score_upper` [emulator]. The coordinate `unit` has each sector's unit. The targets of
            a grid have its dimensions.
        """
        return build_result_dataset(self.tables, self.predictions, self.emulators, self.ranking)

    def plot_skill(self) -> Figure:
        """Plot each emulator's score with its interval, its RSR in each scheme, and the baseline.

        Returns:
            A Matplotlib figure.
        """
        # Imported here, since Matplotlib is slow to import.
        from training.sweeps.result_plots import plot_skill

        return plot_skill(self.plan, self.ranking)

    def plot_series(
        self,
        sector: str,
        region: str | None = None,
        *,
        emulator: str | None = None,
        cv: str | None = None,
        **labels: object,
    ) -> Figure:
        """Plot one target's simulated and out-of-fold values, with the 90% interval.

        Args:
            sector: The target's sector.
            region: Its region, unless the sector has only one.
            emulator: The emulator's name. Defaults to the first of `ranking`.
            cv: The scheme's name. Defaults to that emulator's hardest.
            **labels: Values that select scenarios, as in `rcp="rcp85"`. On a grid, `lat`, `lon`
                and `month` select the nearest target.

        Returns:
            A Matplotlib figure with a panel for each scenario, or for 12 evenly spaced ones.
            Without a time axis, it is a scatter plot of all scenarios.

        Raises:
            EmulithError: If a name is unknown, or the arguments match several targets.
        """
        from training.sweeps.result_plots import plot_series

        selection = SeriesSelection(sector, region, emulator, cv, labels)
        return plot_series(self.tables, self.predictions, self.emulators, self.ranking, selection)

    @property
    def metrics(self) -> pd.DataFrame:
        """The r, RMSE, RSR and bias of each emulator, scheme and target."""
        return self.tables.metrics

    @property
    def baseline(self) -> pd.DataFrame:
        """The `metrics` of predicting each year's mean over the training scenarios."""
        return self.tables.baseline

    @cached_property
    def area_weights(self) -> np.ndarray | None:
        """The relative area of each target's grid cell, or None if targets have no latitude."""
        return compute_area_weights(self.plan.ensemble.target_coordinates)

    def compute_quantiles(
        self, table: pd.DataFrame, keys: list[str], column: str, levels: Sequence[float]
    ) -> pd.DataFrame:
        """Compute quantiles over targets. Grid cells count by their area.

        Args:
            table: Rows of a result table that has a row for each target.
            keys: The columns to group by.
            column: The column to summarize.
            levels: The quantiles' levels, from 0 to 1.

        Returns:
            One row for each combination of `keys`, and one column for each of `levels`.
        """
        grouped = table.groupby(keys)[column]
        if self.area_weights is None:
            return grouped.quantile(np.array(levels)).unstack()
        latitudes, first_indices = np.unique(self.tables.targets["lat"], return_index=True)
        weights = self.area_weights[first_indices][np.searchsorted(latitudes, table["lat"])]
        values, rows_by_key, index = table[column].to_numpy(), grouped.indices, grouped.size().index
        quantiles = [
            compute_weighted_quantiles(values[rows], weights[rows], levels)
            for rows in map(rows_by_key.__getitem__, index)
        ]
        return pd.DataFrame(quantiles, index, list(levels))

    def compute_medians(
        self, table: pd.DataFrame, keys: list[str], column: str = "rsr"
    ) -> pd.Series:
        """Compute medians over targets, with grid cells weighted by area.

        Args:
            table: One of `tables`, with a row for each target.
            keys: The columns to group by.
            column: The column to summarise.

        Returns:
            The medians, indexed by `keys`.
        """
        if self.area_weights is None:
            return table.groupby(keys)[column].median()
        return self.compute_quantiles(table, keys, column, [0.5])[0.5].rename(column)

    def format_targets(self, table: pd.DataFrame) -> list[str]:
        """Name the distinct targets of a table.

        Args:
            table: One of `tables`, or some of its rows.

        Returns:
            Names such as `heat/USA` or `heat/lat=5 lon=30`.
        """
        targets = table[list(self.tables.targets)].drop_duplicates().to_dict("records")
        return [
            f"{target.pop('sector')}/"
            + " ".join(v if k == "region" else f"{k}={v:g}" for k, v in target.items())
            for target in targets
        ]

    def find_worst_targets(self, emulator: str, count: int = 5) -> pd.DataFrame:
        """Find the targets with the highest RSR in any scheme.

        Args:
            emulator: The emulator's name.
            count: The maximum number of targets.

        Returns:
            For each, its row of `metrics` in that scheme, in descending order of RSR.
        """
        metrics = self.metrics[self.metrics["emulator"] == emulator].dropna(subset="rsr")
        metrics = metrics.sort_values("rsr", ascending=False, kind="stable")
        return metrics.drop_duplicates(list(self.tables.targets)).head(count)

    def find_unskilled_sectors(self, emulator: str) -> list[str]:
        """Find the sectors in which an emulator fails the test of the ranking's `has_skill`.

        Args:
            emulator: The emulator's name.

        Returns:
            The sectors' names.
        """
        metrics = self.metrics[self.metrics["emulator"] == emulator]
        medians = self.compute_medians(metrics, ["sector", "cv"]).unstack().dropna(how="all")
        schemes = dict(zip(medians.index, medians.fillna(-1).idxmax(axis=1), strict=True))
        return list(self._comparison.find_unskilled_sectors(emulator, schemes))

    @cached_property
    def _comparison(self) -> Comparison:
        return Comparison(self.plan, self.predictions)

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """One row for each emulator, sorted by the number of failed targets and then by `score`.

        `rsr_SCHEME` is the median RSR over targets, and `score` is the highest of those medians.
        `year_only` is the median RSR of `baseline` in the same scheme as `score`. In each median,
        grid cells count by their area.

        `score_lower` and `score_upper` are the score's 95% bootstrap interval over held-out groups.
        `gap_lower` and `gap_upper` are that of its difference from the first emulator's score, and
        `tied` is whether that interval includes zero. `has_skill` is whether the emulator is
        clearly better than every baseline that uses the year alone.
        """
        validation, tables = self.plan.validation, self.tables
        names = list(self.plan.jobs)
        medians = self.compute_medians(tables.metrics, ["emulator", "cv"]).unstack()
        medians = medians.loc[names, [scheme.name for scheme in validation.schemes]]
        year_only = self.compute_medians(self.baseline, ["cv"])
        hardest_schemes = medians.fillna(-1).idxmax(axis=1)
        failures = tables.failures.drop_duplicates(["emulator", *tables.targets])
        ranking = pd.DataFrame(
            {
                "form": [config.form for config in self.plan.config.emulator_configs],
                "score": medians.max(axis=1),
                **{f"rsr_{name}": medians[name] for name in medians},
                "year_only": hardest_schemes.map(year_only),
                "parameters": tables.costs.groupby("emulator")["parameters"].median()[names],
                "failed": failures["emulator"].value_counts().reindex(names, fill_value=0),
            },
            index=pd.Index(names, name="emulator"),
        )
        ranking = ranking.sort_values(["failed", "score"], kind="stable")
        ranking = ranking.join(self._comparison.compare_scores(medians.loc[ranking.index]))
        ranking["tied"] &= ranking["failed"] == ranking["failed"].iloc[0]
        return ranking.reset_index()
