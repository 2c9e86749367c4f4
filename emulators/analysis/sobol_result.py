"""Sobol indices as tables and figures."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from emulators.analysis.display import AnalysisResult, create_panels
from emulators.analysis.targets import find_target_index, format_target
from emulators.data.errors import EmulithError, make_unknown_name_error
from emulators.model.outputs import Outputs
from emulators.tables import build_impacts_dataset, build_impacts_frame

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

INDEX_TITLES = {"first": "First-order index", "total": "Total index"}
MAX_BARS = 15
MAX_LINES = 8
MAX_PANELS = 12


@dataclass(frozen=True, eq=False, repr=False)
class SobolResult(AnalysisResult):
    """Sobol indices by input, target and year.

    Attributes:
        inputs: The inputs that vary. Those that vary together are joined by `+`.
        outputs: The targets.
        years: The years, or None if the emulator has no time axis.
        arrays: The value columns of `indices`, each [target, input, year].
        notes: A sentence on each assumption about the inputs.
    """

    inputs: tuple[str, ...]
    outputs: Outputs
    years: np.ndarray | None
    arrays: Mapping[str, np.ndarray]
    notes: tuple[str, ...]

    @cached_property
    def indices(self) -> pd.DataFrame:
        """`first` and `total` with their intervals, and the target's `std`, as a long table."""
        return build_impacts_frame(
            pd.DataFrame({"input": self.inputs}),
            self.outputs.targets,
            self.years,
            self.arrays,
            target_coordinates=self.outputs.target_coordinates,
        )

    def to_xarray(self) -> xr.Dataset:
        """Return `indices` with the dimensions `input`, `sector`, `region` and `year`."""
        return build_impacts_dataset(
            pd.DataFrame({"input": self.inputs}),
            self.outputs.targets,
            self.years,
            self.arrays,
            target_coordinates=self.outputs.target_coordinates,
        )

    def describe(self) -> str:
        """Return the numbers of inputs and targets, and the years."""
        period = "" if self.years is None else f", {self.years[0]} to {self.years[-1]}"
        return f"{len(self.inputs)} input(s), {len(self.outputs.targets)} target(s){period}"

    def summarize(self) -> pd.DataFrame:
        """Return each input's indices in the last year, averaged over the targets."""
        means = {name: pd.DataFrame(self.arrays[name][..., -1]).mean() for name in INDEX_TITLES}
        table = pd.DataFrame(means).set_axis(list(self.inputs)).round(3)
        title = None if self.years is None else f"in {self.years[-1]}"
        return table.sort_values("total", ascending=False).rename_axis(columns=title)

    def plot_indices(
        self, sector: str | None = None, region: str | None = None, year: int | None = None
    ) -> Figure:
        """Plot the largest indices of one year as bars, with their intervals.

        Args:
            sector: The sector. Without `sector` and `region`, up to 12 evenly spaced targets are
                plotted, and otherwise the first that matches.
            region: The region.
            year: The default is the last.

        Returns:
            The figure.

        Raises:
            EmulithError: If the result lacks that target or year.
        """
        years = [] if self.years is None else self.years.tolist()
        if year is not None and year not in years:
            raise make_unknown_name_error("year", year, years)
        year_index = -1 if year is None else years.index(year)
        target_indices = self._select_panels(sector, region)
        size = 4.6, 1.0 + 0.32 * min(len(self.inputs), MAX_BARS)
        with create_panels(len(target_indices), 3, size) as (figure, panels):
            for axes, index in zip(panels, target_indices, strict=True):
                arrays = {name: array[index, :, year_index] for name, array in self.arrays.items()}
                order = np.argsort(-arrays["total"], kind="stable")[:MAX_BARS]
                positions = np.arange(len(order))
                for offset, (name, title) in zip((-0.2, 0.2), INDEX_TITLES.items(), strict=True):
                    values, lower, upper = (
                        np.nan_to_num(arrays[name + end][order]) for end in ("", "_lower", "_upper")
                    )
                    errors = [values - lower, upper - values]
                    axes.barh(positions + offset, values, 0.4, xerr=errors, label=title)
                names = [self.inputs[i].replace("+", "\n+ ") for i in order]
                axes.set_yticks(positions, names, parse_math=False)
                axes.set(xlim=(0, 1), ylim=(len(order) - 0.5, -0.5), xlabel="Fraction of variance")
                title = format_target(self.outputs.targets[index])
                title += f", {years[year_index]}" if years else ""
                axes.set_title(title if arrays["std"].any() else f"{title}: constant", fontsize=10)
            figure.legend(
                *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2
            )
        return figure

    def plot_series(self, sector: str | None = None, region: str | None = None) -> Figure:
        """Plot the total indices of the most important inputs against the year.

        Args:
            sector: As in `plot_indices`.
            region: As in `plot_indices`.

        Returns:
            The figure.

        Raises:
            EmulithError: If the result lacks that target, or has no time axis.
        """
        if self.years is None:
            raise EmulithError("This result has no time axis. Use `plot_indices`.")
        target_indices = self._select_panels(sector, region)
        importance = np.nansum(self.arrays["total"][target_indices], axis=(0, 2))
        marker = "o" if len(self.years) < 5 else ""
        with create_panels(len(target_indices), 3, (4.6, 3.2)) as (figure, panels):
            for axes, index in zip(panels, target_indices, strict=True):
                for row in np.argsort(-importance, kind="stable")[:MAX_LINES]:
                    values, lower, upper = (
                        self.arrays["total" + end][index, row] for end in ("", "_lower", "_upper")
                    )
                    (line,) = axes.plot(self.years, values, marker=marker, label=self.inputs[row])
                    axes.fill_between(self.years, lower, upper, fc=line.get_color(), alpha=0.25)
                axes.set(ylim=(0, 1.02), xlabel="Year", ylabel=INDEX_TITLES["total"])
                axes.set_title(format_target(self.outputs.targets[index]), fontsize=10)
            figure.legend(
                *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3
            )
        return figure

    def _select_panels(self, sector: str | None, region: str | None) -> list[int]:
        if sector is not None or region is not None:
            return [find_target_index(self.outputs, sector, region)]
        count = len(self.outputs.targets)
        return np.linspace(0, count - 1, min(count, MAX_PANELS)).round().astype(int).tolist()
