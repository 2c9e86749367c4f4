"""The result of constraining by observations, as tables and figures."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from emulators.analysis.display import POSTERIOR_COLOR, PRIOR_COLOR, AnalysisResult, create_panels
from emulators.analysis.projection import Projection
from emulators.analysis.targets import find_target_index, format_axis_label
from emulators.model.outputs import Outputs
from emulators.tables import build_impacts_dataset, build_impacts_frame

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

QUANTILES = {"value": 0.5, "lower": 0.05, "upper": 0.95}
MAX_INPUT_PANELS = 24
MAX_SCENARIO_PANELS = 6
PLOTTED_SAMPLE_COUNT = 5


@dataclass(frozen=True, eq=False, repr=False)
class ConstraintResult(AnalysisResult):
    """Static inputs and projections that are constrained by observations.

    Attributes:
        implausibility: The prior sample, with the columns `implausibility` and `ruled_out`.
        posterior: The equally weighted posterior sample. It is a valid table of drivers.
        fit: Each observation's `observed` value and `std`, the posterior mean `emulated` on the
            same base period, and `base_mean`, the emulator's mean over that period.
        projection: The arrays behind `projections` and `to_xarray`.
        outputs: The projected targets.
        input_units: The unit of each input that varies, or None.
        cutoff: The implausibility above which inputs are ruled out.
        misfit_ratio: The best inputs' root mean square residual, in stated errors.
        notes: A sentence on each assumption.
    """

    implausibility: pd.DataFrame
    posterior: pd.DataFrame
    fit: pd.DataFrame
    projection: Projection
    outputs: Outputs
    input_units: Mapping[str, str | None]
    cutoff: float
    misfit_ratio: float
    notes: tuple[str, ...]

    @cached_property
    def _quantiles(self) -> dict[str, np.ndarray]:
        samples = {"": self.projection.posterior, "prior_": self.projection.prior}
        return {
            prefix + name: array.astype(np.float32)
            for prefix, values in samples.items()
            for name, array in zip(
                QUANTILES, np.quantile(values, [*QUANTILES.values()], axis=2), strict=True
            )
        }

    @cached_property
    def projections(self) -> pd.DataFrame:
        """The median `value` and 90% range of the posterior and of the prior, as a long table."""
        table = build_impacts_frame(
            self.projection.scenarios,
            self.outputs.targets,
            self.projection.years,
            self._quantiles,
            target_coordinates=self.outputs.target_coordinates,
        )
        units = {name: sector.unit for name, sector in self.outputs.sectors.items()}
        return table.assign(unit=table["sector"].map(units)) if any(units.values()) else table

    def to_xarray(self) -> xr.Dataset:
        """Return the posterior trajectories, with a dimension `member` for the sample."""
        scenarios = self.projection.scenarios.rename(columns={"member": "driver_member"})
        values, targets = self.projection.posterior, self.outputs.targets
        dataset = build_impacts_dataset(
            scenarios.merge(self.posterior[["member"]], how="cross"),
            targets,
            self.projection.years,
            {"value": values.reshape(len(targets), -1, values.shape[-1])},
            target_coordinates=self.outputs.target_coordinates,
        )
        units = [self.outputs.sectors[sector].unit or "" for sector in dataset.sector.values]
        return dataset.assign_coords(unit=("sector", units)) if any(units) else dataset

    def describe(self) -> str:
        """Return the numbers of observations and samples, and the fraction that is ruled out."""
        fraction = self.implausibility["ruled_out"].mean()
        return (
            f"{len(self.fit)} observation(s) rule out {fraction:.0%} of the prior; "
            f"{len(self.posterior)} posterior samples"
        )

    def summarize(self) -> pd.DataFrame:
        """Return percentiles of each numeric input, and of each projection's last year."""
        pairs = {
            self._format_input(name): (self.implausibility[name], self.posterior[name])
            for name in self.input_units
            if self.posterior[name].dtype.kind == "f"
        }
        years = self.projection.years
        year = "" if years is None else f" {years[-1]}"
        for index in range(min(len(self.outputs.targets), MAX_SCENARIO_PANELS)):
            for scenario, title in enumerate(self._list_scenario_titles()[:MAX_SCENARIO_PANELS]):
                name = f"{format_axis_label(self.outputs, index)}{year} {title}".strip()
                key = index, scenario, slice(None), -1
                pairs[name] = self.projection.prior[key], self.projection.posterior[key]
        rows = [np.quantile(pair, [0.05, 0.5, 0.95], axis=1).T.ravel() for pair in pairs.values()]
        columns = pd.MultiIndex.from_product([["prior", "posterior"], ["5%", "50%", "95%"]])
        return pd.DataFrame(rows, list(pairs), columns)

    def plot_posterior(self) -> Figure:
        """Plot the prior and the posterior distribution of each input.

        Returns:
            The figure, of up to 24 panels.
        """
        names = list(self.input_units)[:MAX_INPUT_PANELS]
        with create_panels(len(names)) as (figure, panels):
            for axes, name in zip(panels, names, strict=True):
                prior, posterior = self.implausibility[name], self.posterior[name]
                samples = {"Prior": (prior, PRIOR_COLOR), "Posterior": (posterior, POSTERIOR_COLOR)}
                values = pd.concat([prior, posterior])
                levels = np.unique(values)
                for offset, (label, (sample, color)) in enumerate(samples.items()):
                    if values.dtype.kind == "f" and len(levels) > 10:
                        bins = np.histogram_bin_edges(values, 20).tolist()
                        weights = np.full(len(sample), 1 / len(sample))
                        axes.hist(sample, bins, weights=weights, fc=color, alpha=0.7, label=label)
                    else:
                        fractions = sample.value_counts(normalize=True).reindex(
                            levels, fill_value=0
                        )
                        positions = np.arange(len(levels)) + 0.4 * offset - 0.2
                        axes.bar(positions, fractions, 0.4, color=color, alpha=0.7, label=label)
                        labels = list(map(str, levels))
                        rotation = 90 if sum(map(len, labels)) > 24 else 0
                        axes.set_xticks(
                            range(len(levels)), labels, rotation=rotation, parse_math=False
                        )
                axes.set_xlabel(self._format_input(name))
            figure.supylabel("Fraction of the sample", fontsize=10)
            _add_legend(figure, panels[0])
        return figure

    def plot_implausibility(self) -> Figure:
        """Plot the implausibility of the prior sample against each input.

        Returns:
            The figure, of up to 24 panels.
        """
        names = list(self.input_units)[:MAX_INPUT_PANELS]
        layers = {"Ruled out": (True, PRIOR_COLOR), "Not ruled out": (False, POSTERIOR_COLOR)}
        with create_panels(len(names)) as (figure, panels):
            for axes, name in zip(panels, names, strict=True):
                table = self.implausibility.sort_values(name)
                for label, (is_ruled_out, color) in layers.items():
                    rows = table[table["ruled_out"] == is_ruled_out]
                    axes.scatter(rows[name], rows["implausibility"], 4, color, label=label)
                axes.axhline(self.cutoff, color="black", ls="--", lw=1, label="Cutoff")
                axes.set(xlabel=self._format_input(name), ylim=(0, None))
            figure.supylabel("Implausibility (standard deviations)", fontsize=10)
            _add_legend(figure, panels[0])
        return figure

    def plot_projections(self, sector: str | None = None, region: str | None = None) -> Figure:
        """Plot one target's prior and posterior ranges, some trajectories and its observations.

        Args:
            sector: The default is the first observed target, or else the first projected one.
            region: The region.

        Returns:
            The figure, with a panel for each of the first 6 scenarios.

        Raises:
            EmulithError: If the result lacks that target.
        """
        if sector is None and region is None:
            observed = zip(self.fit["sector"], self.fit["region"], strict=True)
            sector, region = next((t for t in observed if t in self.outputs.targets), (None, None))
        index = find_target_index(self.outputs, sector, region)
        sector, region = self.outputs.targets[index]
        fit = self.fit[(self.fit["sector"] == sector) & (self.fit["region"] == region)]
        titles = self._list_scenario_titles()[:MAX_SCENARIO_PANELS]
        with create_panels(len(titles), 3, (4.6, 3.2)) as (figure, panels):
            for scenario, (axes, title) in enumerate(zip(panels, titles, strict=True)):
                if self.projection.posterior.shape[-1] > 1:
                    self._draw_series(axes, index, scenario, fit)
                else:
                    self._draw_histograms(axes, index, scenario, fit)
                axes.set_title(title, fontsize=10)
                if scenario:
                    axes.sharey(panels[0])
            panels[0].autoscale()
            _add_legend(figure, panels[0])
        return figure

    def _draw_series(self, axes: Axes, index: int, scenario: int, fit: pd.DataFrame) -> None:
        years = np.asarray(self.projection.years)
        series = {name: array[index, scenario] for name, array in self._quantiles.items()}
        lower, upper = series["prior_lower"], series["prior_upper"]
        axes.fill_between(years, lower, upper, fc=PRIOR_COLOR, label="Prior, 90%")
        lower, upper = series["lower"], series["upper"]
        axes.fill_between(
            years, lower, upper, fc=POSTERIOR_COLOR, alpha=0.45, label="Posterior, 90%"
        )
        samples = self.projection.posterior[index, scenario, :PLOTTED_SAMPLE_COUNT].T
        axes.plot(years, samples, color="C1", lw=0.4)[0].set_label("Samples")
        axes.plot(years, series["value"], color=POSTERIOR_COLOR, label="Median")
        if len(fit):
            values, size = fit["observed"] + fit["base_mean"], 2 if len(fit) > 30 else 6
            axes.plot(fit["year"], values, "k.", markersize=size, label="Observed")
        axes.set(xlabel="Year", ylabel=format_axis_label(self.outputs, index))

    def _draw_histograms(self, axes: Axes, index: int, scenario: int, fit: pd.DataFrame) -> None:
        arrays = self.projection.prior, self.projection.posterior
        prior, posterior = (array[index, scenario, :, 0] for array in arrays)
        bins = np.histogram_bin_edges([prior, posterior], 40).tolist()
        axes.hist(prior, bins, fc=PRIOR_COLOR, label="Prior")
        axes.hist(posterior, bins, fc=POSTERIOR_COLOR, alpha=0.7, label="Posterior")
        label = format_axis_label(self.outputs, index)
        if self.projection.years is not None:
            label += f" in {self.projection.years[0]}"
        elif len(fit):
            axes.axvline(fit["observed"].item(), color="black", label="Observed")
        axes.set(xlabel=label, ylabel="Samples")

    def _list_scenario_titles(self) -> list[str]:
        return [", ".join(map(str, row)) for row in self.projection.scenarios.to_numpy(object)]

    def _format_input(self, name: str) -> str:
        return name if (unit := self.input_units[name]) in (None, "", "1") else f"{name} ({unit})"


def _add_legend(figure: Figure, axes: Axes) -> None:
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=5, fontsize=9
    )
