"""The input space of an analysis: independent factors, and the emulator's values at its points."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from emulators.analysis.distributions import (
    Distribution,
    Levels,
    PiecewiseUniform,
    RangeSource,
    read_ranges,
)
from emulators.analysis.driver_factors import (
    DriverOptions,
    build_driver_factors,
    list_value_columns,
    read_available_features,
)
from emulators.analysis.factors import Factor, PathFactor, ValueFactor
from emulators.data.errors import (
    EmulithError,
    format_list,
    import_optional,
    make_unknown_name_error,
)
from emulators.data.labels import normalize_label
from emulators.inference.features import DriverSource, Features
from emulators.model.emulator_model import EmulatorModel
from emulators.model.inputs import YEAR, Variable
from emulators.model.range_checks import warn_caller
from emulators.model.ranges import RangeWarning
from emulators.model.timeline import interpolate

# Points are evaluated in batches of about this many inputs or outputs, which bounds the memory.
BATCH_SIZE = 2**23
RANGE_CHECK_POINT_COUNT = 256
# A warning is emitted if more than this fraction of the inputs is outside the training range.
MAX_OUT_OF_RANGE_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class InputSpace:
    """Maps points [point, factor] of the unit cube to runs of `model`.

    Attributes:
        model: The emulator.
        factors: Those that vary, one for each axis of the cube.
        constants: Those that have a single value or path.
        step_years: The time steps of a run. `[0]` if there is no time axis.
        years: The time steps that have enough history to be predicted.
        undriven_names: The time series for which the drivers have no path.
        notes: A sentence on each assumption.
    """

    model: EmulatorModel
    factors: tuple[Factor, ...]
    constants: tuple[Factor, ...]
    step_years: np.ndarray
    years: np.ndarray
    undriven_names: tuple[str, ...]
    notes: tuple[str, ...]

    def sample_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return the first `count` points of a scrambled Sobol' sequence."""
        return sample_unit_cube(count, len(self.factors), rng)

    def build_features(self, points: np.ndarray, steps: np.ndarray | None = None) -> np.ndarray:
        """Return the transformed inputs [time step, point, column] in `steps`, or in all steps."""
        inputs, step_count = self.model.inputs, len(self.step_years)
        steps = np.arange(step_count) if steps is None else steps
        features = np.empty((len(steps), len(points), len(inputs.columns)))
        if YEAR in inputs.column_slices:
            features[..., inputs.column_slices[YEAR]] = self.step_years[steps, None, None]
        pairs = [(factor, np.array([0.5])) for factor in self.constants]
        for factor, probabilities in (*pairs, *zip(self.factors, points.T, strict=True)):
            values = factor.compute_features(probabilities, step_count)
            features[..., factor.columns] = values if len(values) == 1 else values[steps]
        return features

    def split_points(self, points: np.ndarray) -> list[np.ndarray]:
        """Split `points` into batches whose inputs and outputs fit in memory."""
        width = max(len(self.model.inputs.columns), len(self.model.outputs.targets))
        size = max(1, BATCH_SIZE // (width * len(self.step_years)))
        return [points[start : start + size] for start in range(0, len(points), size)]

    def compute_values(
        self, points: np.ndarray, target_indices: np.ndarray, years: np.ndarray
    ) -> np.ndarray:
        """Return the emulator's values [target, point, year] in `years`, a subset of its own."""
        step_indices = np.searchsorted(self.step_years, years)
        batches = []
        for batch in self.split_points(points):
            if self.model.timeline.lookback_steps:
                features = self.build_features(batch, np.arange(step_indices[-1] + 1))
                values = self.model.forward_pass.compute_runs(features, step_indices=step_indices)
            else:
                values = self.model.forward_pass.compute_runs(
                    self.build_features(batch, step_indices)
                )
            batches.append(values[target_indices])
        return np.concatenate(batches, axis=1)

    def tabulate_points(self, points: np.ndarray) -> pd.DataFrame:
        """Return the value of each `ValueFactor` at `points`, the constant ones included."""
        probabilities = [*points.T, *np.full((len(self.constants), len(points)), 0.5)]
        pairs = zip((*self.factors, *self.constants), probabilities, strict=True)
        return pd.DataFrame(
            {
                factor.name: factor.compute_values(column)
                for factor, column in pairs
                if isinstance(factor, ValueFactor)
            },
            index=range(len(points)),
        )

    def select_years(self, years: Iterable[int] | None) -> np.ndarray:
        """Return the sorted `years`, or all if None. Raises EmulithError for an unknown one."""
        if years is None:
            return self.years
        if not self.model.has_time_axis:
            raise EmulithError("This emulator has no time axis, so `years` does not apply.")
        requested_years = np.unique(np.array(list(years)))
        unknown_years = np.setdiff1d(requested_years, self.years)
        if len(unknown_years) or not len(requested_years):
            raise EmulithError(
                f"`years` must be among the time steps {format_list(self.years[:3])} to "
                f"{self.years[-1]}, but has {format_list(unknown_years) or 'no entry'}."
            )
        return requested_years.astype(int)


def sample_unit_cube(count: int, dimension_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the first `count` points [point, dimension] of a scrambled Sobol' sequence."""
    qmc = import_optional("scipy.stats.qmc", "analysis")
    return qmc.Sobol(dimension_count, rng=rng).random_base2((count - 1).bit_length())[:count]


def create_generator(seed: int, *keys: int) -> np.random.Generator:
    """Return a random generator. Raises EmulithError if `seed` is negative."""
    if seed < 0:
        raise EmulithError(f"`seed` must be 0 or more, but is {seed}.")
    return np.random.default_rng([seed, *keys])


def build_input_space(
    model: EmulatorModel,
    drivers: DriverSource | None,
    ranges: RangeSource | None,
    options: DriverOptions,
    *,
    merge_paths: bool = False,
) -> InputSpace:
    """Give each input the distribution in `ranges`, else that in `drivers`, else a uniform one.

    Args:
        model: The emulator.
        drivers: Scenarios of some or all inputs.
        ranges: Distributions of some or all inputs, as for `read_ranges`.
        options: How `drivers` are read.
        merge_paths: Whether all time series in `drivers` are one factor, even if independent.

    Returns:
        The space.

    Raises:
        EmulithError: If `ranges` or `drivers` is invalid, or no input varies.
    """
    if unknown_names := sorted(options.keys() - DriverOptions.__optional_keys__):
        raise make_unknown_name_error("option", unknown_names[0], DriverOptions.__optional_keys__)
    variables = [variable for variable in model.inputs.variables if variable.name != YEAR]
    distributions = _match_ranges(model, {} if ranges is None else read_ranges(ranges))
    factors: list[Factor] = []
    constant_names = []
    if drivers is None or (isinstance(drivers, list | tuple) and not drivers):
        step_years, years = _list_years(model, None)
    else:
        inputs, features = read_available_features(model, drivers, options)
        step_years, years = _list_years(model, features)
        values = features.values[[0] * len(step_years)]
        if features.has_time_axis:
            values = interpolate(features.years, features.values, step_years)
        series = {name: values[..., columns] for name, columns in inputs.column_slices.items()}
        constant_names = [name for name in series if not np.ptp(series[name], axis=0).any()]
        series = {name: array for name, array in series.items() if name not in distributions}
        factors = build_driver_factors(model, series, features.scenarios, merge_paths)
        factors = [factor for factor in factors if factor.name not in distributions]
    covered_columns = {column for factor in factors for column in factor.columns.tolist()}
    default_names, level_names = [], []
    for variable in variables:
        for name, columns in list_value_columns(model.inputs, variable):
            distribution = distributions.get(name, distributions.get(variable.name))
            if columns[0] in covered_columns:
                if distribution is not None:
                    raise EmulithError(f"{name} is both in `ranges` and part of a drivers' path.")
                continue
            if distribution is None:
                default_names.append(variable.name)
            factor = _build_value_factor(model, variable, name, columns, distribution)
            if is_time_series(model, variable) and variable.name not in constant_names:
                level_names.append(variable.name)
                if model.timeline.lookback_steps:
                    bounds = model.training_range.lower, model.training_range.upper
                    start = np.clip(0, *(bound[columns[0]] for bound in bounds))
                    factor = replace(factor, ramp_start=float(start))
            factors.append(factor)
    factors.sort(key=lambda factor: factor.columns.min())
    space = InputSpace(
        model,
        tuple(factor for factor in factors if not factor.is_constant),
        tuple(factor for factor in factors if factor.is_constant),
        step_years,
        years,
        tuple(dict.fromkeys(level_names)),
        _describe_assumptions(model, factors, default_names, level_names),
    )
    if not space.factors:
        raise EmulithError(
            f"No input varies: {format_list(factor.name for factor in factors)} each have one "
            "value or path. Give `ranges`, or drivers with several scenarios."
        )
    _check_range(space, options.get("extrapolate", False))
    return space


def is_time_series(model: EmulatorModel, variable: Variable) -> bool:
    """Return whether `variable` could change from year to year in training."""
    return model.has_time_axis and not (variable.is_static or variable.categories)


def _match_ranges(
    model: EmulatorModel, distributions: Mapping[str, Distribution]
) -> dict[str, Distribution]:
    """Return `distributions` under the emulator's spelling of each name."""
    variables = [variable for variable in model.inputs.variables if variable.name != YEAR]
    names = [variable.name for variable in variables]
    names += [str(column) for v in variables if v.regions for column in v.columns]
    spellings = {normalize_label(name): name for name in names} | {name: name for name in names}
    matched = {}
    for name, distribution in distributions.items():
        if (spelling := spellings.get(name, spellings.get(normalize_label(name)))) is None:
            raise make_unknown_name_error("input in `ranges`", name, names)
        matched[spelling] = distribution
    return matched


def _build_value_factor(
    model: EmulatorModel,
    variable: Variable,
    name: str,
    columns: np.ndarray,
    distribution: Distribution | None,
) -> ValueFactor:
    bounds = np.array([model.training_range.lower, model.training_range.upper])[:, columns[0]]
    if distribution is None:
        categories = np.array(variable.categories, object)
        distribution = Distribution(
            Levels(categories) if len(categories) else PiecewiseUniform(bounds)
        )
    factor = ValueFactor(name, variable, columns, distribution)
    if variable.categories:
        if not isinstance(distribution.function, Levels):
            raise EmulithError(f"{name} is categorical, so `ranges` must list its `values`.")
        variable.encode_categories(distribution.function.values)
        return factor
    if distribution.compute_quantiles(np.array([0.5])).dtype.kind == "O":
        raise EmulithError(f"{name} is numeric, but its `values` in `ranges` are not all numbers.")
    if distribution.unit and variable.unit:
        factor = replace(factor, unit_factor=variable.get_unit_factor(distribution.unit))
    return factor


def _list_years(model: EmulatorModel, features: Features | None) -> tuple[np.ndarray, np.ndarray]:
    """Return a space's `step_years` and `years`, within the years that all scenarios have."""
    if not model.has_time_axis:
        return np.array([0]), np.array([0])
    timeline, year_bounds = model.timeline, model.range_checks.year_bounds
    first_year, last_year = model.card.get("years") or (year_bounds.min(), year_bounds.max())
    if features is None or not features.has_time_axis:
        if not np.isfinite(last_year):
            raise EmulithError("This emulator does not record its years, so it needs `drivers`.")
        years = np.arange(model.first_year, int(last_year) + 1, model.time_step)
    else:
        years = features.years
        if features.year_mask is not None:
            spans = [years[mask][[0, -1]] for mask in features.year_mask]
            start, end = max(span[0] for span in spans), min(span[1] for span in spans)
            years = years[(start <= years) & (years <= end)]
            warn_caller(f"Only {start} to {end} is analysed, which all scenarios cover.")
    step_years = timeline.list_step_years(years) if len(years) else years
    if not timeline.lookback_steps:
        step_years = years
    predictable_years = [
        year
        for year in np.intersect1d(years, step_years).tolist()
        if year >= first_year
        and (not timeline.lookback_steps or timeline.has_history(year, step_years[0]))
    ]
    if not predictable_years:
        raise EmulithError(
            f"The drivers have no year that this emulator can predict: it starts in {first_year}"
            + (f", and needs history from {model.first_year}." if timeline.lookback_steps else ".")
        )
    return step_years, np.array(predictable_years)


def _describe_assumptions(
    model: EmulatorModel, factors: list[Factor], default_names: list[str], level_names: list[str]
) -> tuple[str, ...]:
    notes = [
        f"{factor.name} follows one of {len(factor.labels)} equally probable paths of the drivers."
        for factor in factors
        if isinstance(factor, PathFactor) and not factor.is_constant
    ]
    if default_names:
        notes.append(
            f"Uniform over the training range: {format_list(dict.fromkeys(default_names))}."
        )
    if level_names:
        shape = "a ramp to the drawn level" if model.timeline.lookback_steps else "the drawn level"
        notes.append(f"Without drivers, set to {shape}: {format_list(dict.fromkeys(level_names))}.")
    return tuple(notes)


def _check_range(space: InputSpace, extrapolate: bool) -> None:
    """Raise for inputs far outside the training range, and warn if many are outside it."""
    points = space.sample_points(RANGE_CHECK_POINT_COUNT, create_generator(0))
    features, checks = space.build_features(space.split_points(points)[0]), space.model.range_checks
    year_mask = np.isin(space.step_years, space.years)
    if not extrapolate:
        space.model.training_range.check_extrapolation(features[year_mask])
    violations = checks.find_violations(checks.compute_values(features), space.step_years)[0]
    violations = violations[year_mask]
    if (fraction := violations.any(axis=2).mean()) > MAX_OUT_OF_RANGE_FRACTION:
        indices = np.argsort(-violations.mean(axis=(0, 1)))[: violations.any(axis=(0, 1)).sum()]
        names = (space.model.inputs.columns[checks.checks[i].column].variable for i in indices)
        warn_caller(
            f"{fraction:.0%} of the sampled inputs are outside the training range, where the "
            f"emulator is not validated: {format_list(dict.fromkeys(names))}.",
            RangeWarning,
        )
