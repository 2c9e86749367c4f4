"""Estimating the time and memory of `auto`, before its trials have shown what it will fit.

The times are those of a typical search, measured on one core.
"""

from collections.abc import Sequence

from training.forms.auto.candidates import MAX_TERMS, MIN_NETWORK_ROWS
from training.forms.auto.search import MAX_CHEAP_ROWS, MAX_CHEAP_TARGETS, TIME_SCALES
from training.forms.auto.trials import (
    MAX_BATCH_VALUES,
    MAX_FITTED_ROWS,
    MAX_SAMPLED_SETS,
    MAX_SCORED_ROWS,
)
from training.forms.polynomial.trainer import Ols1Trainer
from training.forms.trainer import Demand

# Trials sample each sector's targets. This many are assumed to be sampled from one set at most.
MAX_TRIAL_TARGETS = 500
# Each fold of a trial holds a copy of the inputs, in several layouts.
TRIAL_BYTES_PER_INPUT = 80
# The errors of up to 130 variants in two schemes.
TRIAL_BYTES_PER_ERROR = 1_100
FINAL_BYTES_PER_VALUE = 56


def estimate_demand(shapes: Sequence[tuple[int, int, int]]) -> Demand:
    """Estimate the cost of one emulator.

    Args:
        shapes: The (row_count, input_count, target_count) of each training set.

    Returns:
        The cost of the trials on a sample of the sets, and of the final fits on all.
    """
    sampled_count = min(len(shapes), MAX_SAMPLED_SETS)
    is_process_cheap = sum(shape[2] for shape in shapes) <= MAX_CHEAP_TARGETS
    trials = [_estimate_trials(*shape, is_process_cheap) for shape in shapes]
    finals = [_estimate_final_fit(*shape) for shape in shapes]
    # A sample of several sets rarely reaches the last candidates.
    trial_seconds = sampled_count**0.4 * sum(trial.seconds for trial in trials) / len(trials)
    memory = Ols1Trainer().estimate_joint_demand(shapes).memory + max(
        max(trial.memory for trial in trials),
        max(final.memory for final in finals),
    )
    # The trials' time includes the sampled sets' networks. More sectors select more networks.
    network_seconds = sum(
        0.09 * min(target_count, 10)
        for row_count, _, target_count in shapes[sampled_count:]
        if row_count >= MIN_NETWORK_ROWS
    )
    return Demand(trial_seconds + network_seconds + sum(final.seconds for final in finals), memory)


def _count_inputs_with_means(input_count: int) -> int:
    return max(input_count, min(input_count * (1 + len(TIME_SCALES[-1])), MAX_TERMS["linear"]))


def _estimate_trials(
    row_count: int, input_count: int, target_count: int, is_process_cheap: bool
) -> Demand:
    row_fraction = min(row_count / MAX_FITTED_ROWS, 1)
    seconds = 1.25 if row_count >= MIN_NETWORK_ROWS else 0.45
    seconds += row_fraction * (0.6 * (input_count / 12) ** 1.2 + 0.3 * is_process_cheap)
    if MIN_NETWORK_ROWS <= row_count <= MAX_CHEAP_ROWS and not is_process_cheap:
        seconds += 0.55  # Gaussian processes for several components, if there are enough runs
    error_count = min(row_count, MAX_SCORED_ROWS) * min(target_count, MAX_TRIAL_TARGETS)
    input_bytes = TRIAL_BYTES_PER_INPUT * (
        MAX_BATCH_VALUES + row_count * _count_inputs_with_means(input_count)
    )
    return Demand(seconds, input_bytes + TRIAL_BYTES_PER_ERROR * error_count)


def _estimate_final_fit(row_count: int, input_count: int, target_count: int) -> Demand:
    seconds = 0.05 * (1 + input_count / 25) if row_count >= MIN_NETWORK_ROWS else 0.01
    # On a grid, principal components of the targets take most of the time.
    seconds_per_value = 4e-7 if target_count > MAX_TRIAL_TARGETS else 1e-7
    seconds += seconds_per_value * row_count * (input_count + target_count)
    batch_size = 1 + MAX_BATCH_VALUES // (row_count * input_count)
    value_count = row_count * (batch_size * _count_inputs_with_means(input_count) + target_count)
    return Demand(seconds, FINAL_BYTES_PER_VALUE * value_count)
