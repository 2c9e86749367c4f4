"""Constraining an emulator's static inputs, and its projections, by observations."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd

from emulators.analysis.comparison import Comparison, build_comparison
from emulators.analysis.constraint_result import ConstraintResult
from emulators.analysis.design_result import MEMBER
from emulators.analysis.display import create_progress_bar
from emulators.analysis.distributions import RangeSource
from emulators.analysis.driver_factors import DriverOptions
from emulators.analysis.error_terms import (
    StructuralErrors,
    compute_emulator_stds,
    get_emulator_correlation,
    parse_structural_errors,
)
from emulators.analysis.factors import PathFactor, ValueFactor
from emulators.analysis.likelihood import ErrorBudget, Likelihood
from emulators.analysis.observations import ObservationSource, read_observations
from emulators.analysis.projection import check_projection_size, project_samples
from emulators.analysis.sampler import Particles, sample_posterior
from emulators.analysis.space import InputSpace, build_input_space, create_generator
from emulators.analysis.targets import select_outputs, select_target_indices
from emulators.data.errors import (
    EmulithError,
    format_list,
    import_optional,
    make_unknown_name_error,
)
from emulators.data.labels import normalize_label_value
from emulators.exports.selection import Names
from emulators.inference.features import DriverSource
from emulators.model.emulator_model import EmulatorModel
from emulators.model.range_checks import warn_caller
from emulators.ops.kernels import prefer_kernels

DEFAULT_SAMPLE_COUNT = 1000
MIN_SAMPLE_COUNT, MAX_SAMPLE_COUNT = 100, 100_000
# The sizes of errors that depend on the value are those of this best fraction of the prior sample.
REFERENCE_FRACTION = 0.05
# A Gaussian process's variance at each point is used up to this many rows, and else its mean.
MAX_VARIANCE_ROWS = 20_000
# Residuals that are less probable than the first give a warning. If they are less probable than
# the second, and also this many times their stated errors, there is no posterior.
MISFIT_WARNING_PROBABILITY, MISFIT_ERROR_PROBABILITY, MAX_MISFIT_RATIO = 1e-3, 1e-6, 1.5


def constrain_inputs(
    emulator: EmulatorModel,
    observations: ObservationSource,
    drivers: DriverSource | None = None,
    *,
    ranges: RangeSource | None = None,
    structural_error: StructuralErrors = (),
    observation_error: float | None = None,
    interval_level: float = 0.95,
    base_period: tuple[int, int] | None = None,
    sectors: Names = None,
    regions: Names = None,
    years: Iterable[int] | None = None,
    sample_count: int = DEFAULT_SAMPLE_COUNT,
    seed: int = 0,
    progress: bool = False,
    **options: Unpack[DriverOptions],
) -> ConstraintResult:
    """Match an emulator to observations, sample its static inputs' posterior, and project it.

    Args:
        emulator: An emulator with static or categorical inputs, and cross-validated errors.
        observations: A table or its path, with `year`, `sector`, `region`, `value`, and either
            `std`, or `lower` and `upper`.
        drivers: The time series, through the observed and the projected years. Each distinct path
            is projected. The prior of a static input that it has is that of its values.
        ranges: The priors, as in `compute_sobol_indices`.
        structural_error: The standard deviation of the simulator's difference from reality, as a
            number, or as one or more terms `[SECTOR=]STD[%][:YEARS]`. YEARS is the term's time
            scale, which by default is inferred from the residuals.
        observation_error: The observations' standard deviation, if the table does not state it.
        interval_level: The probability of the observations' interval from `lower` to `upper`.
        base_period: The first and last year of the period that the observations are relative to.
        sectors: The sector or sectors to project. The default is all.
        regions: The region or regions to project. The default is all.
        years: The years to project. The default is all.
        sample_count: The size of the prior and posterior samples.
        seed: The seed of all draws.
        progress: Whether to show a progress bar.
        **options: `baseline`, `units`, `columns` and `extrapolate`, as in `Emulator.predict`.
            `columns` also renames those of the observations.

    Returns:
        The implausibility of the prior sample, the posterior sample, and the projections.

    Raises:
        EmulithError: If an argument is invalid, no static input varies, or no inputs match the
            observations within the stated errors.
    """
    import_optional("scipy", "analysis")
    if not MIN_SAMPLE_COUNT <= sample_count <= MAX_SAMPLE_COUNT:
        raise EmulithError(
            f"`sample_count` (--samples) must be from {MIN_SAMPLE_COUNT} to {MAX_SAMPLE_COUNT}, "
            f"but is {sample_count}."
        )
    rng = create_generator(seed)
    space = build_input_space(emulator, drivers, ranges, options, merge_paths=True)
    _check_factors(space)
    target_indices = select_target_indices(emulator, sectors, regions)
    projected_years = space.select_years(years)
    check_projection_size(space, len(target_indices), len(projected_years), sample_count)
    records = read_observations(
        emulator,
        observations,
        space.years,
        base_period=None if base_period is None else (base_period[0], base_period[1]),
        default_std=observation_error,
        interval_level=interval_level,
        columns=options.get("columns"),
    )
    comparison = build_comparison(records, space.years)
    structural_errors = parse_structural_errors(emulator, structural_error, records.target_indices)
    budget = ErrorBudget(comparison, get_emulator_correlation(emulator), structural_errors)
    evaluator = _NodeEvaluator(_select_observed_paths(space, records.labels), comparison)
    with create_progress_bar("constrain", 100, progress) as bar, prefer_kernels():
        prior_points = evaluator.space.sample_points(sample_count, rng)
        implausibility, likelihood = _match_history(evaluator, budget, prior_points)
        particles = sample_posterior(
            prior_points,
            lambda points: comparison.compute_residuals(evaluator.compute_values(points)),
            likelihood,
            rng,
            lambda exponent: bar.update(round(90 * exponent**0.25) - bar.n),
        )
        posterior_values = evaluator.compute_values(particles.points)
        misfit_ratio = _check_misfit(likelihood, particles, posterior_values)
        projection = project_samples(
            space, likelihood, prior_points, particles, target_indices, projected_years, rng
        )
        bar.update(100 - bar.n)
    members = {MEMBER: [f"s{index + 1:0{len(str(sample_count))}}" for index in range(sample_count)]}
    prior, posterior = (
        space.tabulate_points(points) for points in (prior_points, particles.points)
    )
    cutoff = budget.implausibility_cutoff
    notes = [*evaluator.space.notes, *records.notes]
    if not structural_errors:
        notes.append("No structural error is stated, so the simulator is taken to be perfect.")
    return ConstraintResult(
        prior.assign(implausibility=implausibility, ruled_out=implausibility > cutoff),
        pd.concat([pd.DataFrame(members), posterior], axis=1),
        _tabulate_fit(emulator, comparison, posterior_values),
        projection,
        select_outputs(emulator.outputs, target_indices),
        {f.name: f.variable.unit for f in space.factors if isinstance(f, ValueFactor)},
        cutoff,
        misfit_ratio,
        tuple(notes),
    )


class _NodeEvaluator:
    """Evaluates the emulator at the nodes of a comparison."""

    def __init__(self, space: InputSpace, comparison: Comparison) -> None:
        self.space = space
        self._targets, self._rows = np.unique(comparison.node_targets, return_inverse=True)
        self._years, self._columns = np.unique(comparison.node_years, return_inverse=True)

    def compute_values(self, points: np.ndarray) -> np.ndarray:
        """Return the values [point, node]."""
        values = self.space.compute_values(points, self._targets, self._years)
        return values[self._rows, :, self._columns].T

    def compute_stds(self, points: np.ndarray) -> np.ndarray:
        """Return the standard deviations of the emulator's error, [point, node]."""
        space, variances = self.space, None
        step_indices = np.searchsorted(space.step_years, self._years)
        row_count = len(points) * (step_indices[-1] + 1) * len(space.model.outputs.targets)
        if row_count <= MAX_VARIANCE_ROWS and (relative := space.model.relative_variance):
            features = space.build_features(points, np.arange(step_indices[-1] + 1))
            variances = relative.compute_runs(features)[self._targets][..., step_indices]
        values = space.compute_values(points, self._targets, self._years)
        stds = compute_emulator_stds(space.model, self._targets, self._years, values, variances)
        return stds[self._rows, :, self._columns].T


def _check_factors(space: InputSpace) -> None:
    if space.undriven_names:
        raise EmulithError(
            f"Matching observations needs `drivers` with the paths of "
            f"{format_list(space.undriven_names)}."
        )
    if not any(isinstance(factor, ValueFactor) for factor in space.factors):
        raise EmulithError(
            "No static or categorical input varies independently of the drivers' paths, so there "
            "is nothing to constrain. State the inputs' priors in `ranges`."
        )


def _select_observed_paths(space: InputSpace, labels: Mapping[str, object]) -> InputSpace:
    """Keep the paths that have the observations' `labels`. Any of them may be the true one."""
    factors, unused_names, notes = [], set(labels), []
    for factor in (*space.factors, *space.constants):
        if isinstance(factor, PathFactor):
            notes += [note for note in space.notes if note.startswith(f"{factor.name} follows")]
            for name in unused_names & set(factor.labels):
                keys = [normalize_label_value(name, value) for value in factor.labels[name]]
                mask = np.array(keys) == normalize_label_value(name, labels[name])
                if not mask.any():
                    raise make_unknown_name_error(name, labels[name], factor.labels[name].unique())
                factor = replace(factor, paths=factor.paths[:, mask], labels=factor.labels[mask])
            unused_names -= set(factor.labels)
        factors.append(factor)
    kept_notes = [note for note in space.notes if note not in notes]
    if any(isinstance(factor, PathFactor) and not factor.is_constant for factor in factors):
        kept_notes.append("In the observed years, any of the drivers' paths may be the true one.")
    if unused_names:
        kept_notes.append(f"Ignored labels of the observations: {format_list(unused_names)}.")
    return replace(space, factors=tuple(factors[: len(space.factors)]), notes=tuple(kept_notes))


def _match_history(
    evaluator: _NodeEvaluator, budget: ErrorBudget, points: np.ndarray
) -> tuple[np.ndarray, Likelihood]:
    """Return the implausibility of `points`, and a likelihood with the best points' errors."""
    values, stds = evaluator.compute_values(points), evaluator.compute_stds(points)

    def compute_rms(array: np.ndarray) -> np.ndarray:
        return np.sqrt(np.mean(array**2, axis=0))

    # The ranking uses one error size, or else points with a large error would seem the best.
    mean_stds = np.broadcast_to(compute_rms(stds), stds.shape)
    ranking = budget.compute_implausibility(values, mean_stds, compute_rms(values)).argsort()
    best_indices = ranking[: round(REFERENCE_FRACTION * len(points))]
    reference_values = compute_rms(values[best_indices])
    likelihood = Likelihood(budget, reference_values, compute_rms(stds[best_indices]))
    return budget.compute_implausibility(values, stds, reference_values), likelihood


def _check_misfit(likelihood: Likelihood, particles: Particles, values: np.ndarray) -> float:
    """Return the best residuals' size in stated errors. Warn or raise if it is improbable."""
    from scipy.stats import chi2

    chi_square = likelihood.compute_chi_squares(particles.residuals, particles.hypothesis_ids).min()
    value_count, comparison = particles.residuals.shape[1], likelihood.budget.comparison
    ratio, probability = np.sqrt(chi_square / value_count), chi2.sf(chi_square, value_count)
    if probability < MISFIT_WARNING_PROBABILITY:
        residuals = comparison.observations.values - comparison.row_map @ values.mean(axis=0)
        message = (
            f"The best inputs miss the observations by {ratio:.1f} times the stated errors (the "
            f"root mean square residual is {np.sqrt(np.mean(residuals**2)):.2g}). Check the unit, "
            "`base_period` and `ranges`, or state a larger `structural_error` (--structural-error) "
            "for what the simulator omits, such as weather."
        )
        if probability < MISFIT_ERROR_PROBABILITY and ratio > MAX_MISFIT_RATIO:
            raise EmulithError(f"All inputs are ruled out. {message}")
        warn_caller(f"The posterior is probably too narrow. {message}")
    return float(ratio)


def _tabulate_fit(model: EmulatorModel, comparison: Comparison, values: np.ndarray) -> pd.DataFrame:
    """Return each observation beside the posterior mean of the emulated `values` [point, node]."""
    records, means = comparison.observations, values.mean(axis=0)
    table = pd.DataFrame([model.outputs.targets[index] for index in records.target_indices])
    if model.has_time_axis:
        table["year"] = records.years
    return table.assign(
        observed=records.values,
        std=records.stds,
        emulated=comparison.row_map @ means,
        base_mean=comparison.base_map @ means,
    )
