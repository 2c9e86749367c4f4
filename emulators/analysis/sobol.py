"""Variance-based sensitivity indices (Sobol' 2001), by the estimators of Saltelli et al. (2010)."""

from collections.abc import Iterable
from itertools import batched
from typing import Unpack

import numpy as np

from emulators.analysis.display import create_progress_bar
from emulators.analysis.distributions import RangeSource
from emulators.analysis.driver_factors import DriverOptions
from emulators.analysis.sobol_result import SobolResult
from emulators.analysis.space import (
    InputSpace,
    build_input_space,
    create_generator,
    sample_unit_cube,
)
from emulators.analysis.targets import select_outputs, select_target_indices
from emulators.data.errors import EmulithError, import_optional
from emulators.exports.selection import Names
from emulators.inference.features import DriverSource
from emulators.model.emulator_model import EmulatorModel
from emulators.ops.kernels import prefer_kernels

# Independently scrambled sequences, whose spread gives the intervals. A bootstrap would treat the
# points as independent, and overstate the error of a Sobol' sequence several times.
REPLICATE_COUNT = 8
CONFIDENCE_LEVEL = 0.9
DEFAULT_SAMPLE_COUNT = 8192
MIN_SAMPLE_COUNT, MAX_SAMPLE_COUNT = 512, 2**22
# The largest number of values [target, point, year] in one array, and of indices in a result.
MAX_BLOCK_SIZE = 2**24
MAX_INDEX_COUNT = 5_000_000
# A target whose standard deviation is below this fraction of its magnitude is constant.
CONSTANT_RTOL = 1e-10


def compute_sobol_indices(
    emulator: EmulatorModel,
    drivers: DriverSource | None = None,
    *,
    ranges: RangeSource | None = None,
    sectors: Names = None,
    regions: Names = None,
    years: Iterable[int] | None = None,
    sample_count: int = DEFAULT_SAMPLE_COUNT,
    seed: int = 0,
    progress: bool = False,
    **options: Unpack[DriverOptions],
) -> SobolResult:
    """Compute each input's first-order and total Sobol index, for each target and year.

    Args:
        emulator: The emulator.
        drivers: Scenarios of some or all inputs. A time series follows one of their paths.
        ranges: Distributions of some or all inputs, as a table, a path or a mapping. An input that
            is in neither `ranges` nor `drivers` is uniform over its training range.
        sectors: The sector or sectors to analyse. The default is all.
        regions: The region or regions to analyse. The default is all.
        years: The years to analyse. The default is all.
        sample_count: The number of base points, rounded up to a power of 2. The emulator runs that
            many times for each input, and twice more.
        seed: The seed of the points.
        progress: Whether to show a progress bar.
        **options: `baseline`, `units`, `columns` and `extrapolate`, as in `Emulator.predict`.

    Returns:
        The indices, with 90% intervals of their sampling error.

    Raises:
        EmulithError: If an argument is invalid, no input varies, or the result would be too large.
    """
    if not MIN_SAMPLE_COUNT <= sample_count <= MAX_SAMPLE_COUNT:
        raise EmulithError(
            f"`sample_count` (--samples) must be from {MIN_SAMPLE_COUNT} to {MAX_SAMPLE_COUNT}, "
            f"but is {sample_count}."
        )
    stats, rng = import_optional("scipy.stats", "analysis"), create_generator(seed)
    space = build_input_space(emulator, drivers, ranges, options)
    target_indices = select_target_indices(emulator, sectors, regions)
    selected_years, factor_count = space.select_years(years), len(space.factors)
    shape = len(target_indices), factor_count, len(selected_years)
    if np.prod(shape) > MAX_INDEX_COUNT:
        raise EmulithError(
            f"{shape[0]} targets, {shape[1]} inputs and {shape[2]} years exceed the limit of "
            f"{MAX_INDEX_COUNT:,} indices. Select some with `sectors`, `regions` or `years`."
        )
    point_count = (1 << (sample_count - 1).bit_length()) // REPLICATE_COUNT
    block_size = max(1, MAX_BLOCK_SIZE // (point_count * len(selected_years)))
    blocks = [np.array(block) for block in batched(target_indices, block_size, strict=False)]
    replicates = []
    with (
        create_progress_bar("sobol", REPLICATE_COUNT * len(blocks), progress) as bar,
        prefer_kernels(),
    ):
        for _ in range(REPLICATE_COUNT):
            points, parts = sample_unit_cube(point_count, 2 * factor_count, rng), []
            for block in blocks:
                parts.append(_estimate_indices(space, points, block, selected_years))
                bar.update()
            replicates.append(np.concatenate(parts, axis=1))
    first, total, variances = np.stack(replicates, axis=1)
    critical_value = stats.t.ppf((1 + CONFIDENCE_LEVEL) / 2, REPLICATE_COUNT - 1)
    arrays = {}
    for name, estimates in {"first": first, "total": total}.items():
        mean = estimates.mean(axis=0)
        half_width = critical_value * estimates.std(axis=0, ddof=1) / np.sqrt(REPLICATE_COUNT)
        for suffix, sign in {"": 0, "_lower": -1, "_upper": 1}.items():
            arrays[name + suffix] = np.clip(mean + sign * half_width, 0, 1)
    arrays["std"] = np.sqrt(variances.mean(axis=0))
    for name in arrays.keys() - {"std"}:
        arrays[name][arrays["std"] == 0] = np.nan
    return SobolResult(
        tuple(factor.name for factor in space.factors),
        select_outputs(emulator.outputs, target_indices),
        selected_years if emulator.has_time_axis else None,
        arrays,
        space.notes,
    )


def _estimate_indices(
    space: InputSpace, points: np.ndarray, target_indices: np.ndarray, years: np.ndarray
) -> np.ndarray:
    """Return the first-order indices, total indices and variances, [3, target, factor, year].

    `points` has two columns for each factor, which are the matrices A and B.
    """
    stats = import_optional("scipy.stats", "analysis")

    def compute_rows(matrix: np.ndarray) -> np.ndarray:
        values = space.compute_values(matrix, target_indices, years)
        rows = values.swapaxes(1, 2).reshape(-1, len(points))
        # SciPy 1.18 fails for one factor and one output, so a single row is repeated.
        return rows if len(rows) > 1 else rows.repeat(2, axis=0)

    points_a, points_b = np.hsplit(points, 2)
    values_a, values_b = compute_rows(points_a), compute_rows(points_b)
    variances = np.var([values_a, values_b], axis=(0, 2))
    variances[variances <= (CONSTANT_RTOL * values_a[:, 0]) ** 2] = 0
    estimates = np.zeros((3, len(space.factors), len(variances)))
    estimates[2] = variances
    for index in range(len(space.factors)):
        mixed_points = points_a.copy()
        mixed_points[:, index] = points_b[:, index]
        arrays = {"f_A": values_a, "f_B": values_b, "f_AB": compute_rows(mixed_points)[None]}
        with np.errstate(divide="ignore", invalid="ignore"):
            result = stats.sobol_indices(func=arrays, n=len(points))
        estimates[0, index], estimates[1, index] = result.first_order, result.total_order
    estimates = estimates[..., : len(target_indices) * len(years)]
    return estimates.reshape(3, -1, len(target_indices), len(years)).swapaxes(1, 2)
