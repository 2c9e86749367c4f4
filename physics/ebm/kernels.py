"""The Numba kernels of the energy-balance models.

Numba invalidates a cached kernel only when the kernel's own file changes. Every function and
constant that a kernel inlines is therefore defined here, and this module imports nothing from
Emulith. Runs lie along the last axis of each array, so that the compiler vectorises over them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np

# Limits that keep a run finite where its equation has no solution. Both are our assumptions.
RUNAWAY_TEMPERATURE = 30.0  # K, in either direction
MIN_CAPACITY_FRACTION = 0.01  # of `heat_capacity`

COEFFICIENT_COUNT = 10  # see `OneLayer.compute_coefficients`
PROCESS_COUNT = 5  # AR(1) processes in the residuals: see `ResidualModel.build_filter`
BLOCK_SIZE = 192  # runs whose working values fit in the first-level cache

type Real = np.floating  # of the precision of a kernel's arrays


def _compile_kernel(function: Callable[..., Any], inline: bool = False) -> Callable[..., Any]:
    """Compile `function` on its first call, with a disk cache if a directory is writable."""
    # LLVM vectorises only without checks for a zero divisor or NaN.
    compile_function = partial(
        numba.njit,
        function,
        nogil=True,
        forceinline=inline,
        error_model="numpy",
        fastmath={"contract", "nnan", "nsz"},
    )
    try:
        return compile_function(cache=True)
    except RuntimeError:  # Numba's error for no writable cache directory
        return compile_function()


@partial(_compile_kernel, inline=True)
def _advance_year(
    coefficients: np.ndarray, run: int, start: Real, memory: Real, deep: Real, forcing: Real
) -> tuple[Real, Real, Real, Real]:
    """Advance one run of a nonlinear model by one year, with the implicit midpoint rule.

    The rule stays stable as the heat capacity vanishes, and two fixed-point iterations make it
    second order. Returns the mean surface temperature, and then the surface temperature, the
    memory and the deep-ocean temperature at the end of the year.
    """
    slow_coupling, memory_rate = coefficients[6, run], coefficients[7, run]
    deep_coupling, deep_rate = coefficients[8, run], coefficients[9, run]
    base_inertia = coefficients[0, run] + coefficients[3, run] * forcing
    base_damping = coefficients[1, run] + coefficients[5, run] * forcing
    # Single-precision constants leave the arithmetic in the precision of the arguments.
    min_inertia = np.float32(MIN_CAPACITY_FRACTION) * coefficients[0, run]
    limit = np.float32(RUNAWAY_TEMPERATURE)
    heating = forcing - slow_coupling * memory + deep_coupling * deep

    mean = start
    for _ in range(2):
        inertia = max(base_inertia + coefficients[2, run] * mean, min_inertia)
        damping = base_damping + coefficients[4, run] * mean
        # A divisor that is not positive means unbounded growth within the year.
        mean = (inertia * start + heating) / max(inertia + damping, np.float32(1e-9))
    end = min(max(mean + mean - start, -limit), limit)
    mean = (start + end) * np.float32(0.5)
    return mean, end, memory + memory_rate * (mean - memory), deep + deep_rate * (mean - deep)


@_compile_kernel
def integrate_nonlinear(coefficients: np.ndarray, layers: np.ndarray, series: np.ndarray) -> None:
    """Advance `layers` [3, run]; replace the forcing in `series` [year, run] by temperature."""
    surface, memory, deep = layers[0], layers[1], layers[2]
    for year in range(len(series)):
        values = series[year]
        for run in range(len(values)):
            values[run], surface[run], memory[run], deep[run] = _advance_year(
                coefficients, run, surface[run], memory[run], deep[run], values[run]
            )


@_compile_kernel
def integrate_modes(coefficients: np.ndarray, layers: np.ndarray, series: np.ndarray) -> None:
    """As `integrate_nonlinear`, for a linear model whose `layers` [2, run] are its two modes."""
    fast, slow = layers[0], layers[1]
    fast_decay, fast_gain = coefficients[0], coefficients[1]
    slow_decay, slow_gain = coefficients[2], coefficients[3]
    for year in range(len(series)):
        values = series[year]
        for run in range(len(values)):
            start = fast[run] + slow[run]
            fast[run] = fast_decay[run] * fast[run] + fast_gain[run] * values[run]
            slow[run] = slow_decay[run] * slow[run] + slow_gain[run] * values[run]
            values[run] = (start + fast[run] + slow[run]) / 2


@_compile_kernel
def compute_log_likelihood(
    columns: tuple[np.ndarray, ...],
    components: np.ndarray,
    observed: np.ndarray,
    residual_filter: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
) -> np.ndarray:
    """Integrate each run from rest, and return minus half its chi-squared.

    `columns`, each [run], are the model's coefficients and then the forcing's scale factors.
    `components` is the forcing [year, component], and `observed` the temperature in its last
    years. `residual_filter` has the fields of a `KalmanFilter`. All are in single precision, which
    halves the time; its rounding error in a weight is far below the Monte Carlo error.
    """
    autocorrelation, loadings, gains, inverse_std = residual_filter
    # The compiler vectorises only if it can prove that these rows do not overlap (one array of a
    # fixed width) and knows their number (the length of a tuple).
    column_count = len(columns)
    value, surface, memory = column_count, column_count + 1, column_count + 2
    deep, chi_squared, first_process = column_count + 3, column_count + 4, column_count + 5
    work = np.ones((first_process + PROCESS_COUNT, BLOCK_SIZE), np.float32)
    spin_up_years = len(components) - len(observed)
    log_likelihood = np.empty(len(columns[0]))
    for first_run in range(0, len(log_likelihood), BLOCK_SIZE):
        run_count = min(BLOCK_SIZE, len(log_likelihood) - first_run)
        for row, column in enumerate(columns):
            for run in range(run_count):
                work[row, run] = column[first_run + run]
        work[column_count:] = 0
        for year in range(len(components)):
            for run in range(BLOCK_SIZE):
                forcing = np.float32(0)
                for row in range(COEFFICIENT_COUNT, column_count):
                    forcing += components[year, row - COEFFICIENT_COUNT] * work[row, run]
                work[value, run] = forcing
            for run in range(BLOCK_SIZE):
                state = work[surface, run], work[memory, run], work[deep, run]
                work[value, run], work[surface, run], work[memory, run], work[deep, run] = (
                    _advance_year(work, run, *state, work[value, run])
                )
            index = year - spin_up_years
            if index < 0:
                continue
            for run in range(BLOCK_SIZE):
                innovation = observed[index] - work[value, run]
                for process in range(PROCESS_COUNT):
                    innovation -= loadings[index, process] * work[first_process + process, run]
                for process in range(PROCESS_COUNT):
                    work[first_process + process, run] = (
                        autocorrelation[process] * work[first_process + process, run]
                        + gains[index, process] * innovation
                    )
                whitened = innovation * inverse_std[index]
                work[chi_squared, run] += whitened * whitened
        for run in range(run_count):
            log_likelihood[first_run + run] = -work[chi_squared, run] / 2
    return log_likelihood
