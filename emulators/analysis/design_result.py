"""A design of runs as a table and figures."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from emulators.analysis.display import POSTERIOR_COLOR, PRIOR_COLOR, AnalysisResult, create_panels
from emulators.data.errors import EmulithError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The label that names a row of static inputs.
MEMBER = "member"
MAX_PANELS = 12


@dataclass(frozen=True, eq=False, repr=False)
class DesignResult(AnalysisResult):
    """The runs to simulate.

    Attributes:
        runs: One row for each run. With static inputs, it is a valid table of drivers.
        existing_runs: The static inputs of the earlier runs, or None for a first design.
        remaining_variance: The expected fraction of the error variance that remains after each
            run, or None for a first design.
        notes: A sentence on each assumption.
    """

    runs: pd.DataFrame
    existing_runs: pd.DataFrame | None
    remaining_variance: np.ndarray | None
    notes: tuple[str, ...]

    def describe(self) -> str:
        """Return the kind of design and its size."""
        kind = "first" if self.remaining_variance is None else "next"
        return f"{len(self.runs)} {kind} run(s)"

    def summarize(self) -> pd.DataFrame:
        """Return the runs."""
        return self.runs

    def plot_runs(self) -> Figure:
        """Plot each input against the next one, with any existing runs in grey.

        Returns:
            The figure, of up to 12 panels.
        """
        runs = self.runs.reset_index(names="order of selection")
        names = [name for name in self.runs if name != MEMBER and self.runs[name].nunique() > 1]
        names = names if len(names) > 1 else [runs.columns[0], (names or list(self.runs))[-1]]
        pairs = list(zip(names, [*names[1:], names[0]], strict=True))
        pairs = pairs[: MAX_PANELS if len(names) > 2 else 1]
        layers = {"Existing": (self.existing_runs, PRIOR_COLOR), "New": (runs, POSTERIOR_COLOR)}
        with create_panels(len(pairs), panel_size=(3.0, 2.8)) as (figure, panels):
            for axes, (x_name, y_name) in zip(panels, pairs, strict=True):
                for label, (table, color) in layers.items():
                    if table is not None and len(table) and {x_name, y_name} <= set(table):
                        axes.scatter(table[x_name], table[y_name], 14, color, label=f"{label} runs")
                axes.set(xlabel=x_name, ylabel=y_name)
            figure.legend(
                *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2
            )
        return figure

    def plot_variance(self) -> Figure:
        """Plot the expected error variance against the number of added runs.

        Returns:
            The figure.

        Raises:
            EmulithError: If this is a first design.
        """
        if self.remaining_variance is None:
            raise EmulithError("A first design has no emulator, and so no error variance.")
        with create_panels(1, panel_size=(6.4, 3.2)) as (figure, (axes,)):
            axes.plot([1, *self.remaining_variance], marker=".")
            axes.set(
                xlabel="Added runs", ylabel="Expected error variance, relative", ylim=(0, 1.03)
            )
            axes.locator_params("x", integer=True)
        return figure
