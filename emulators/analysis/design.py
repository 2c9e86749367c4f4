"""Designs of simulation runs: a space-filling first one, and the next runs for an emulator."""

import math
from collections.abc import Sequence
from typing import Unpack

import numpy as np
import pandas as pd

from emulators.analysis.design_result import MEMBER, DesignResult
from emulators.analysis.design_selection import fit_length_scales, select_candidates
from emulators.analysis.display import create_progress_bar
from emulators.analysis.distributions import RangeSource, read_ranges
from emulators.analysis.driver_factors import DriverOptions
from emulators.analysis.existing_runs import read_existing_runs
from emulators.analysis.factors import Factor, PathFactor, ValueFactor
from emulators.analysis.space import (
    InputSpace,
    build_input_space,
    create_generator,
    is_time_series,
)
from emulators.analysis.targets import select_target_indices
from emulators.data.errors import EmulithError, import_optional
from emulators.exports.selection import Names
from emulators.inference.features import DriverSource
from emulators.model.emulator_model import EmulatorModel

MAX_FIRST_RUN_COUNT = 100_000
# A larger Latin hypercube is not optimised: that takes minutes, and changes little.
MAX_OPTIMIZED_RUN_COUNT = 1_000
MAX_NEXT_RUN_COUNT = 1_000
MAX_FACTOR_COUNT = 200
CANDIDATE_COUNT = 2048
REFERENCE_COUNT = 1024
# The length scales are fitted to this many points, and this many principal components.
FITTED_POINT_COUNT = 192
COMPONENT_COUNT = 4
# The response is measured for this many targets, years, and draws of the other factors.
PROBE_TARGET_COUNT, PROBE_YEAR_COUNT, PROBE_DRAW_COUNT = 30, 8, 3
# Candidates for an unbounded distribution stay within this probability of its ends.
CANDIDATE_TAIL_PROBABILITY = 0.002


def design_first_runs(ranges: RangeSource, run_count: int, *, seed: int = 0) -> DesignResult:
    """Create a Latin hypercube whose centred discrepancy is minimised.

    Args:
        ranges: Each input's distribution, as a table, a path or a mapping.
        run_count: The number of runs.
        seed: The seed of the design.

    Returns:
        The runs, with a column for each input in the unit of `ranges`.

    Raises:
        EmulithError: If `ranges` or `run_count` is invalid.
    """
    _check_run_count(run_count, MAX_FIRST_RUN_COUNT)
    qmc, distributions = import_optional("scipy.stats.qmc", "analysis"), read_ranges(ranges)
    if not distributions or MEMBER in distributions:
        raise EmulithError(f"`ranges` needs at least one input, and none named {MEMBER!r}.")
    optimization = "random-cd" if 2 < run_count <= MAX_OPTIMIZED_RUN_COUNT else None
    sampler = qmc.LatinHypercube(
        len(distributions), optimization=optimization, rng=create_generator(seed)
    )
    columns = zip(distributions.items(), sampler.random(run_count).T, strict=True)
    table = pd.DataFrame({name: item.compute_quantiles(column) for (name, item), column in columns})
    table.insert(0, MEMBER, _name_members(run_count, ()))
    return DesignResult(table, None, None, ())


def design_next_runs(
    emulator: EmulatorModel,
    run_count: int,
    drivers: DriverSource | None = None,
    *,
    existing: DriverSource | None = None,
    ranges: RangeSource | None = None,
    sectors: Names = None,
    regions: Names = None,
    seed: int = 0,
    progress: bool = False,
    **options: Unpack[DriverOptions],
) -> DesignResult:
    """Select the runs that should most reduce an emulator's mean squared error.

    The static and categorical inputs are selected. If none varies, scenarios of `drivers` are.

    Args:
        emulator: An emulator of any form.
        run_count: The number of runs.
        drivers: As in `compute_sobol_indices`.
        existing: The inputs of the runs so far. A Gaussian process records those of static inputs.
        ranges: As in `compute_sobol_indices`. The error is averaged over these distributions.
        sectors: The sector or sectors whose error counts. The default is all.
        regions: The region or regions whose error counts. The default is all.
        seed: The seed of the candidates.
        progress: Whether to show a progress bar.
        **options: `baseline`, `units`, `columns` and `extrapolate`, as in `Emulator.predict`.

    Returns:
        The runs in order of selection, with the inputs in the emulator's units.

    Raises:
        EmulithError: If an argument is invalid, or there are too few distinct runs to select from.
    """
    _check_run_count(run_count, MAX_NEXT_RUN_COUNT)
    # The count of training runs gives each round of a sequential design its own candidates.
    rng = create_generator(seed, emulator.card.get("scenarios", 0))
    space = build_input_space(emulator, drivers, ranges, options, merge_paths=True)
    factor_mask = np.array([_is_static(emulator, factor) for factor in space.factors])
    factor_mask |= ~factor_mask.any()
    factors = [space.factors[index] for index in np.flatnonzero(factor_mask)]
    if len(factors) > MAX_FACTOR_COUNT:
        raise EmulithError(
            f"{len(factors)} inputs vary; a design takes {MAX_FACTOR_COUNT} at most."
        )
    with create_progress_bar("design", 2 * run_count, progress) as bar:
        references = space.sample_points(REFERENCE_COUNT, rng)
        embedding = _Embedding(space, factors, references)
        targets = select_target_indices(emulator, sectors, regions)
        fitted_points = references[:FITTED_POINT_COUNT]
        responses = _compute_responses(space, factor_mask, fitted_points, targets, rng)
        length_scales = fit_length_scales(embedding.embed_points(fitted_points), responses)
        bar.update(run_count)

        def scale_coordinates(parts: Sequence[np.ndarray]) -> np.ndarray:
            return np.hstack([x / scale for x, scale in zip(parts, length_scales, strict=True)])

        existing_runs = read_existing_runs(space, factors, existing, options)
        existing_coordinates = scale_coordinates(embedding.embed_features(existing_runs.features))
        existing_coordinates = np.unique(existing_coordinates.round(5), axis=0)
        candidates = _sample_candidates(space, rng)
        coordinates = scale_coordinates(embedding.embed_points(candidates))
        new_indices = _find_new_rows(existing_coordinates, coordinates.round(5))
        if len(new_indices) < run_count:
            raise EmulithError(
                f"`run_count` (--runs) is {run_count}, but only {len(new_indices)} distinct runs "
                "remain to select from."
            )
        indices, remaining_fractions = select_candidates(
            coordinates[new_indices],
            existing_coordinates,
            scale_coordinates(embedding.embed_points(references)),
            run_count,
            bar.update,
        )
    table = _tabulate_runs(space, factor_mask, candidates[new_indices[indices]])
    if MEMBER not in table and any(isinstance(factor, ValueFactor) for factor in factors):
        used_names = [*emulator.card.get("labels", {}).get(MEMBER, ()), *existing_runs.members]
        table.insert(0, MEMBER, _name_members(run_count, used_names))
    notes = (*space.notes, existing_runs.note)
    return DesignResult(table, existing_runs.table, remaining_fractions, notes)


class _Embedding:
    """Maps runs to coordinates in which each of `factors` spans about a unit range."""

    def __init__(self, space: InputSpace, factors: Sequence[Factor], references: np.ndarray):
        self._space, self._factors = space, factors
        self._step_indices = _select_evenly(np.arange(len(space.step_years)), PROBE_YEAR_COUNT)
        features = space.build_features(references, self._step_indices)
        self._spans = np.ptp(features, axis=(0, 1))
        self._spans[self._spans == 0] = 1

    def _embed_steps(self, features: np.ndarray) -> list[np.ndarray]:
        parts = []
        for factor in self._factors:
            part = features[..., factor.columns] / self._spans[factor.columns]
            part = part if isinstance(factor, PathFactor) else part[-1:]
            width = len(part) * len(factor.columns)
            parts.append(part.swapaxes(0, 1).reshape(part.shape[1], width) / math.sqrt(width))
        return parts

    def embed_points(self, points: np.ndarray) -> list[np.ndarray]:
        """Return each factor's coordinates [point, dimension] for points of the unit cube."""
        return self._embed_steps(self._space.build_features(points, self._step_indices))

    def embed_features(self, features: np.ndarray) -> list[np.ndarray]:
        """Return each factor's coordinates for transformed inputs [time step, run, column]."""
        return self._embed_steps(features[self._step_indices])


def _check_run_count(run_count: int, max_run_count: int) -> None:
    if not 1 <= run_count <= max_run_count:
        raise EmulithError(
            f"`run_count` (--runs) must be from 1 to {max_run_count:,}, but is {run_count}."
        )


def _is_static(model: EmulatorModel, factor: Factor) -> bool:
    return isinstance(factor, ValueFactor) and not is_time_series(model, factor.variable)


def _select_evenly(values: np.ndarray, count: int) -> np.ndarray:
    """Return at most `count` evenly spaced `values`, the last one included."""
    return values[np.unique(np.linspace(len(values) - 1, 0, count).round().astype(int))]


def _compute_responses(
    space: InputSpace,
    factor_mask: np.ndarray,
    points: np.ndarray,
    target_indices: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the principal components [point, component] of the response to the masked factors."""
    target_indices = _select_evenly(target_indices, PROBE_TARGET_COUNT)
    years = _select_evenly(space.years, PROBE_YEAR_COUNT)
    draws = space.sample_points(1 if factor_mask.all() else PROBE_DRAW_COUNT, rng)
    runs = (np.where(factor_mask, points, draw) for draw in draws)
    responses = np.dstack([space.compute_values(run, target_indices, years) for run in runs])
    responses -= responses.mean(axis=1, keepdims=True)
    stds = responses.std(axis=(1, 2), keepdims=True)
    if not stds.any():
        raise EmulithError("The selected targets do not depend on the inputs that vary.")
    stds[stds == 0] = 1
    rows = np.hstack(list(responses / stds))
    vectors, singular_values, _ = np.linalg.svd(rows, full_matrices=False)
    return (vectors * singular_values)[:, :COMPONENT_COUNT]


def _sample_candidates(space: InputSpace, rng: np.random.Generator) -> np.ndarray:
    """Return points that are denser near the faces of the cube, where errors are largest."""
    points = (1 - np.cos(np.pi * space.sample_points(CANDIDATE_COUNT, rng))) / 2
    return np.clip(points, CANDIDATE_TAIL_PROBABILITY, 1 - CANDIDATE_TAIL_PROBABILITY)


def _find_new_rows(existing_rows: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the indices of the distinct `rows` that are not among `existing_rows`."""
    first_indices = np.unique(np.vstack([existing_rows, rows]), axis=0, return_index=True)[1]
    return np.sort(first_indices[first_indices >= len(existing_rows)]) - len(existing_rows)


def _tabulate_runs(space: InputSpace, factor_mask: np.ndarray, points: np.ndarray) -> pd.DataFrame:
    """Return the labels of any selected paths, the selected values, and the static constants."""
    tables, omitted_names = [], []
    for factor, is_selected, column in zip(space.factors, factor_mask, points.T, strict=True):
        if isinstance(factor, PathFactor) and is_selected:
            tables.append(factor.labels.iloc[factor.compute_values(column)].reset_index(drop=True))
        elif not is_selected:
            omitted_names.append(factor.name)
    values = space.tabulate_points(points).drop(columns=omitted_names, errors="ignore")
    return pd.concat([*tables, values], axis=1)


def _name_members(count: int, used_names: Sequence[str]) -> list[str]:
    """Return `count` names such as `m007`, which continue after `used_names`."""
    numbers = [name.lower().lstrip("m") for name in used_names]
    start = max([len(set(used_names)), *(int(text) for text in numbers if text.isdecimal())]) + 1
    return [f"m{number:03}" for number in range(start, start + count)]
