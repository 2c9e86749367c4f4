"""How much of a sweep the figures show, so that the report's size is bounded."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from training.sweeps.colors import assign_colors
from training.sweeps.display import format_scheme
from training.sweeps.results import SweepResult

MAX_EMULATORS = 40
MAX_SECTORS = 16
# More boxes than this side by side cannot be distinguished.
MAX_BOXES = 8


@dataclass(frozen=True, eq=False)
class Scope:
    """The emulators, sectors and schemes of `result` that the figures show."""

    result: SweepResult

    @cached_property
    def emulators(self) -> list[str]:
        """The names of the emulators, best first."""
        return list(self.result.ranking["emulator"][:MAX_EMULATORS])

    @cached_property
    def colors(self) -> dict[str, str]:
        """The colour of each emulator, in every chart."""
        return assign_colors(self.result.ranking["emulator"])

    @cached_property
    def box_plot_emulators(self) -> tuple[str, ...]:
        """The best `MAX_BOXES` emulators, in the configuration's order."""
        return tuple(name for name in self.result.plan.jobs if name in self.emulators[:MAX_BOXES])

    @cached_property
    def schemes(self) -> list[str]:
        """The names of the schemes, by descending RSR of the best emulator."""
        best = self.result.ranking.iloc[0].fillna(-1)
        names = (scheme.name for scheme in self.result.plan.validation.schemes)
        return sorted(names, key=lambda cv: -best[f"rsr_{cv}"])

    @property
    def has_series(self) -> bool:
        """Whether a run has more than one year to draw."""
        return len(self.result.plan.ensemble.years) > 1

    @property
    def baseline_name(self) -> str:
        """The display name of `SweepResult.baseline`."""
        return "Year only" if self.result.plan.ensemble.has_time_axis else "Mean only"

    @property
    def target_noun(self) -> str:
        """What a sector's medians and quantiles are taken over."""
        return "regions" if self.result.area_weights is None else "grid cells, weighted by area"

    @cached_property
    def sector_targets(self) -> dict[str, np.ndarray]:
        """The indices of each sector's targets."""
        sectors = self.result.tables.targets["sector"]
        indices = sectors.groupby(sectors).indices
        return {sector: indices[sector] for sector in sectors.unique()}

    @cached_property
    def all_sectors(self) -> list[str]:
        return sorted(self.sector_targets, key=lambda sector: sector != "total")

    @cached_property
    def sectors(self) -> list[str]:
        return self.all_sectors[:MAX_SECTORS]

    @cached_property
    def worst_rsr(self) -> np.ndarray:
        """The best emulator's highest RSR in any scheme, [target]."""
        metrics = self.result.tables.scores[self.emulators[0]].metrics
        return np.fmax.reduce([metrics[cv]["rsr"][0] for cv in self.schemes])

    @cached_property
    def medians(self) -> pd.DataFrame:
        """`r` and `rsr` over regions, by cv, emulator and sector."""
        result, keys = self.result, ["cv", "emulator", "sector"]
        return pd.DataFrame(
            {m: result.compute_medians(result.metrics, keys, m) for m in ("r", "rsr")}
        )

    @cached_property
    def sector_coverage(self) -> pd.Series:
        """The fraction of values inside the intervals, by cv, emulator and sector."""
        grouped = self.result.tables.coverage.groupby(["cv", "emulator", "sector"])
        return grouped["covered"].sum() / grouped["values"].sum()

    def select_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of the emulators and sectors that are shown."""
        return table[table["emulator"].isin(self.emulators) & table["sector"].isin(self.sectors)]

    def build_legend(self, names: Iterable[str]) -> list[tuple[str, str]]:
        """Return the name and colour of each of the emulators `names`."""
        return [(name, self.colors[name]) for name in names]

    def format_scheme(self, cv: str) -> str:
        """Return a scheme's display name."""
        return format_scheme(self.result.plan, cv)
