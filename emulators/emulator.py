"""`Emulator`: the public methods of a fitted emulator. Each delegates to a lower layer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, DTypeLike

from emulators import exports
from emulators.data.display import format_html_summary
from emulators.exports.coefficients import build_coefficient_table
from emulators.exports.selection import Names, select_targets
from emulators.inference import derivatives, prediction, sampling, scoring, stepping
from emulators.inference.features import DriverSource
from emulators.inference.stepping import State
from emulators.model.baseline import Baseline
from emulators.model.description import list_model_facts
from emulators.model.emulator_model import EmulatorModel
from emulators.model.error_model import COVERAGE
from emulators.model.inputs import StepDrivers
from emulators.model.serialization import save_model
from emulators.model.unit_conversion import convert_output_unit

if TYPE_CHECKING:
    from pyomo.environ import Block


class Emulator(EmulatorModel):
    """A fitted emulator. A sweep or `training.fit` creates one, and `emulators.load` opens one.

    It is immutable. Its attributes, such as `targets`, `regions` and `card`, are those of
    `EmulatorModel`.
    """

    def _repr_html_(self) -> str:
        return format_html_summary(f"Emulator {self.card.get('name', '')}", list_model_facts(self))

    def predict(
        self,
        drivers: DriverSource,
        *,
        baseline: Baseline = None,
        units: Mapping[str, str] | None = None,
        extrapolate: bool = False,
        columns: Mapping[str, str] | None = None,
        dtype: DTypeLike = "float64",
        level: float = COVERAGE,
    ) -> prediction.PredictionTable:
        """Predict every target in each scenario and year of `drivers`.

        Each scenario is predicted in its own years. Inputs outside the training range emit a
        `RangeWarning`.

        Args:
            drivers: A DataFrame or Dataset in the drivers layout, a path, or a list of these.
                A table without `year` holds static and categorical inputs.
            baseline: The mean of each input over its base period, by variable, where `drivers`
                does not cover that period. A number serves if only one variable needs it.
            units: The unit of each variable for which `drivers` states none.
            extrapolate: Whether to accept inputs far outside the training range.
            columns: A mapping from your column names, or values of `variable`, to the emulator's.
            dtype: The precision of the results, "float64" or "float32".
            level: The fraction of simulated values that an interval should contain.

        Returns:
            `value`, `in_range`, and the interval from `lower` to `upper` if the emulator has one.
            The result is a Dataset if the first table is one, and otherwise a DataFrame.

        Raises:
            EmulithError: If an input, its history or its base period is missing, a unit is
                incompatible, or an input is far outside the training range.
        """
        return prediction.predict_table(
            self,
            drivers,
            baseline=baseline,
            units=units,
            extrapolate=extrapolate,
            columns=columns,
            dtype=dtype,
            level=level,
        )

    def predict_batches(
        self,
        drivers: DriverSource,
        *,
        baseline: Baseline = None,
        units: Mapping[str, str] | None = None,
        extrapolate: bool = False,
        columns: Mapping[str, str] | None = None,
        dtype: DTypeLike = "float64",
        level: float = COVERAGE,
        rows: int = prediction.DEFAULT_BATCH_ROW_COUNT,
    ) -> Iterator[prediction.PredictionTable]:
        """Predict in batches of complete scenarios, which bounds the memory.

        Args:
            drivers: As in `predict`.
            baseline: As in `predict`.
            units: As in `predict`.
            extrapolate: As in `predict`.
            columns: As in `predict`.
            dtype: As in `predict`.
            level: As in `predict`.
            rows: The approximate number of rows in a batch. A batch has at least one scenario.

        Returns:
            An iterator over tables like that of `predict`.

        Raises:
            EmulithError: As in `predict`, when the first batch is requested.
        """
        return prediction.predict_batches(
            self,
            drivers,
            rows,
            baseline=baseline,
            units=units,
            extrapolate=extrapolate,
            columns=columns,
            dtype=dtype,
            level=level,
        )

    def sample(
        self,
        drivers: DriverSource,
        sample_count: int = 100,
        *,
        seed: int = 0,
        baseline: Baseline = None,
        units: Mapping[str, str] | None = None,
        extrapolate: bool = False,
        columns: Mapping[str, str] | None = None,
        dtype: DTypeLike = "float64",
    ) -> prediction.PredictionTable:
        """Draw trajectories that add the emulator's error to its prediction.

        The errors are correlated across years and targets as the out-of-fold errors were, and are
        independent between scenarios. Samples obey the targets' bounds and totals.

        Args:
            drivers: As in `predict`.
            sample_count: The number of trajectories for each scenario.
            seed: Seeds the draws.
            baseline: As in `predict`.
            units: As in `predict`.
            extrapolate: As in `predict`.
            columns: As in `predict`.
            dtype: As in `predict`.

        Returns:
            A table like that of `predict`, with the further label `sample`, numbered from 0, and
            without `lower` and `upper`. `value` is NaN for a target that was never validated.

        Raises:
            EmulithError: As in `predict`, if `sample_count` or `seed` is invalid, or if the
                emulator was not cross-validated by a version that stores the errors' correlation.
        """
        return sampling.sample_table(
            self,
            drivers,
            sample_count,
            seed,
            baseline=baseline,
            units=units,
            extrapolate=extrapolate,
            columns=columns,
            dtype=dtype,
        )

    def score(
        self,
        drivers: DriverSource | None,
        impacts: DriverSource,
        *,
        level: float = COVERAGE,
        missing_rows: str | None = None,
        baseline: Baseline = None,
        units: Mapping[str, str] | None = None,
        extrapolate: bool = False,
        columns: Mapping[str, str] | None = None,
    ) -> pd.DataFrame:
        """Compare predictions with new simulations. Each run counts equally.

        Args:
            drivers: As in `predict`, or None if `impacts` has all inputs.
            impacts: The simulated values, in the impacts layout. A stated unit is converted to the
                emulator's. Targets and years that the emulator lacks are omitted with a warning.
            level: As in `predict`.
            missing_rows: As in `read_ensemble`.
            baseline: As in `predict`.
            units: As in `predict`.
            extrapolate: As in `predict`.
            columns: As in `predict`, for the impacts too.

        Returns:
            One row for each target of `impacts`, with `r`, `rmse`, `rsr` and `bias`, the fractions
            of its values within the interval (`coverage`) and within the training range
            (`in_range`), and their number (`values`).

        Raises:
            EmulithError: As in `predict`, or if `impacts` is invalid, has an incompatible unit, or
                has none of the emulator's targets.
        """
        return scoring.score_runs(
            self,
            drivers,
            impacts,
            missing_rows,
            level=level,
            baseline=baseline,
            units=units,
            extrapolate=extrapolate,
            columns=columns,
        )

    def start(
        self,
        *,
        history: DriverSource | None = None,
        baseline: Baseline = None,
        units: Mapping[str, str] | None = None,
        extrapolate: bool = False,
    ) -> State:
        """Create the state before the first `step`.

        Args:
            history: Drivers of earlier years, which fill the memory and may cover the base period.
            baseline: As in `predict`.
            units: The unit of each variable in `history` and in the steps.
            extrapolate: As in `predict`.

        Returns:
            The initial state.

        Raises:
            EmulithError: If `history` is invalid, a base period's mean is missing, or a unit is
                incompatible.
        """
        return stepping.create_state(self, history, baseline, units, extrapolate)

    def step(self, state: State, drivers: StepDrivers) -> tuple[State, np.ndarray]:
        """Advance to the year `drivers["year"]`.

        Args:
            state: The result of `start` or of an earlier step. It is not modified.
            drivers: The value of each input, by name. A regional input is a mapping by region, or
                an array in the order of `regions`. A categorical input is a category's name. A
                leading axis of scenarios makes a batch.

        Returns:
            The next state, and the values in the order of `targets`: [target], or
            [scenario, target] for a batch.

        Raises:
            EmulithError: If an input is missing, not finite or far outside the training range, or
                if the emulator has memory and `year` does not continue the state's history.
        """
        return stepping.advance_state(self, state, drivers)

    def derivatives(
        self,
        state: State,
        drivers: StepDrivers,
        *,
        inputs: Names = None,
        sectors: Names = None,
        regions: Names = None,
    ) -> dict[str, np.ndarray]:
        """Differentiate the values of `step` with respect to its inputs, in the caller's units.

        Args:
            state: As in `step`.
            drivers: As in `step`.
            inputs: The inputs to differentiate with respect to. The default is all numeric ones.
            sectors: The sector or sectors to differentiate. The default is all.
            regions: The region or regions to differentiate. The default is all. The selected
                targets are in the order of `targets`.

        Returns:
            For each numeric input, an array with the shape of the values. That of a regional input
            has a further last axis, in the order of `regions`.

        Raises:
            EmulithError: As in `step`.
        """
        return derivatives.compute_step_jacobian(
            self, state, drivers, inputs=inputs, sectors=sectors, regions=regions
        )

    def run_derivatives(
        self,
        state: State,
        path: Iterable[StepDrivers],
        weights: ArrayLike | None = None,
        *,
        inputs: Names = None,
        sectors: Names = None,
        regions: Names = None,
    ) -> dict[str, np.ndarray]:
        """Differentiate the values of several steps with respect to the inputs of all of them.

        Args:
            state: The state before the first step.
            path: The `drivers` of each step.
            weights: Factors [step] or [step, target], such as discount factors. The result is then
                the weighted sum over the values' steps, which takes one backward pass.
            inputs: As in `derivatives`.
            sectors: As in `derivatives`.
            regions: As in `derivatives`.

        Returns:
            As `derivatives`, with the leading axes [value's step, input's step], or with only the
            second if there are `weights`.

        Raises:
            EmulithError: As in `step`, or if `path` is empty or `weights` has the wrong shape.
        """
        return derivatives.compute_run_jacobian(
            self, state, path, weights, inputs=inputs, sectors=sectors, regions=regions
        )

    def interval(
        self, values: np.ndarray, level: float = COVERAGE, *, state: State | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute the prediction interval of a step.

        Args:
            values: The values that `step` returned.
            level: As in `predict`.
            state: The state that `step` returned with `values`. With it, the intervals of a
                Gaussian process widen away from the training runs, as those of `predict` do.
                Without it, they use the process's mean variance on held-out runs.

        Returns:
            The lower and upper ends, with the shape of `values`. They are NaN for a target that
            was never validated.

        Raises:
            EmulithError: If the emulator has no intervals, `level` is not between 0 and 1, or
                `values` has the wrong shape.
        """
        return stepping.compute_interval(self, values, level, state)

    def in_unit(self, unit: str) -> Self:
        """Convert all outputs to another unit.

        Args:
            unit: The new unit, such as "fraction of GDP".

        Returns:
            An emulator whose values, bounds, intervals and card's `rmse` and `bias` are in `unit`.

        Raises:
            EmulithError: If a sector states no unit, or one that cannot be converted to `unit`.
        """
        return convert_output_unit(self, unit)

    def coefficients(self) -> pd.DataFrame:
        """List the coefficients of a polynomial emulator, for unscaled inputs and outputs.

        Returns:
            A table with the columns `sector`, `region`, `term` and `coefficient`.

        Raises:
            EmulithError: If the emulator is not a polynomial.
        """
        return build_coefficient_table(self)

    def export(
        self,
        path: str | Path,
        to: str | None = None,
        *,
        sectors: Names = None,
        regions: Names = None,
        force: bool = False,
    ) -> None:
        """Write the emulator as source code or as a table of coefficients.

        Args:
            path: The output file.
            to: "c", "julia", "pyomo" or "csv". The default follows the suffix of `path`.
            sectors: The sector or sectors to export. The default is all.
            regions: The region or regions to export. The default is all.
            force: Whether to replace a file that Emulith did not write.

        Raises:
            EmulithError: If a name is unknown, the format cannot represent the emulator, or `path`
                may not be replaced.
        """
        exports.export(select_targets(self, sectors, regions), Path(path), to, force=force)

    def to_pyomo(
        self,
        years: Iterable[int] | None,
        inputs: Mapping[str, Any],
        *,
        sectors: Names = None,
        regions: Names = None,
        history: DriverSource | None = None,
        baseline: Baseline = None,
        units: Mapping[str, str] | None = None,
        within_range: bool | str | Iterable[str] | None = None,
        extrapolate: bool = False,
    ) -> Block:
        """Build a smooth Pyomo block that computes the targets from `inputs`.

        Args:
            years: The years of the block, in increasing order. It is None for an emulator with no
                time axis, whose block has `value[sector, region]`.
            inputs: For each input, Pyomo variables, parameters, expressions or numbers by
                `[year]`. Those of a regional input are by `[region, year]` or `[region][year]`.
                A static input is one entry without a year index, and a categorical input is the
                name of a category.
            sectors: As in `export`.
            regions: As in `export`.
            history: As in `start`.
            baseline: As in `start`.
            units: As in `start`.
            within_range: The inputs whose free variables are bounded by the training range: True
                for all, False for none, or their names. The default is all but the log ratios.
            extrapolate: As in `start`.

        Returns:
            A block with `value[sector, region, year]`. After a solve, its `check_range()` lists
            the bounds that are active or exceeded.

        Raises:
            EmulithError: If Pyomo is not installed, the emulator is not smooth, or an input or its
                history is missing.
        """
        selection = select_targets(self, sectors, regions)
        state = stepping.create_state(selection.emulator, history, baseline, units, extrapolate)
        return exports.pyomo.build_block(selection, state, years, inputs, within_range)

    def save(self, path: str | Path) -> None:
        """Write the emulator atomically to a `.emu` file.

        Args:
            path: The output file. An existing file is replaced.
        """
        save_model(self, path)
