"""Sequential Monte Carlo with adaptive tempering (Del Moral et al. 2006) in the unit cube.

The prior is uniform. Particles move by differential evolution (ter Braak 2006), so each step is one
batch of the emulator. SciPy has no such sampler.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from emulators.analysis.likelihood import Likelihood
from emulators.data.errors import EmulithError

# Each stage raises the likelihood's exponent until the effective sample is this fraction.
EFFECTIVE_FRACTION = 0.5
MAX_STAGE_COUNT = 80
# A stage ends when each factor's autocorrelation since its start is below this, or at a step limit.
MAX_AUTOCORRELATION, MAX_FINAL_AUTOCORRELATION = 0.7, 0.4
MAX_STEPS_PER_STAGE = 50
# A proposal changes each factor with one of these probabilities (Vrugt et al. 2009).
CROSSOVER_PROBABILITIES = 0.25, 0.5, 1.0
# The fraction of proposals that jump by a whole difference, which can reach another mode.
JUMP_FRACTION = 0.15


@dataclass(eq=False)
class Particles:
    """`points` [particle, factor], with their `residuals` and hypotheses of persistence."""

    points: np.ndarray
    residuals: np.ndarray
    hypothesis_ids: np.ndarray
    log_densities: np.ndarray


def sample_posterior(
    points: np.ndarray,
    compute_residuals: Callable[[np.ndarray], np.ndarray],
    likelihood: Likelihood,
    rng: np.random.Generator,
    report_exponent: Callable[[float], object],
) -> Particles:
    """Move a sample of the prior to the posterior.

    Args:
        points: The prior sample, [particle, factor].
        compute_residuals: Maps points to their residuals [point, compared value].
        likelihood: The density of residuals.
        rng: The source of random numbers.
        report_exponent: Called with the likelihood's exponent after each stage.

    Returns:
        As many equally weighted particles.

    Raises:
        EmulithError: If the exponent does not reach 1 in `MAX_STAGE_COUNT` stages.
    """
    count, residuals = len(points), compute_residuals(points)
    hypothesis_ids = rng.integers(len(likelihood.whiteners), size=count)
    log_densities = likelihood.compute_log_density(residuals, hypothesis_ids)
    particles, exponent = Particles(points, residuals, hypothesis_ids, log_densities), 0.0
    for _ in range(MAX_STAGE_COUNT):
        log_ratios = particles.log_densities - particles.log_densities.max()
        increment = _find_increment(log_ratios, 1 - exponent)
        exponent = 1.0 if increment == 1 - exponent else exponent + increment
        cumulative = np.cumsum(np.exp(increment * log_ratios))
        positions = (rng.random() + rng.permutation(count)) / count
        indices = np.searchsorted(cumulative / cumulative[-1], positions)
        particles = Particles(*(array[indices] for array in vars(particles).values()))
        start_points = particles.points.copy()
        max_autocorrelation = MAX_FINAL_AUTOCORRELATION if exponent == 1 else MAX_AUTOCORRELATION
        for _ in range(MAX_STEPS_PER_STAGE):
            _move_hypotheses(particles, likelihood, exponent, rng)
            _move_points(particles, compute_residuals, likelihood, exponent, rng)
            semivariances = np.mean((particles.points - start_points) ** 2, axis=0) / 2
            if (semivariances >= (1 - max_autocorrelation) * start_points.var(axis=0)).all():
                break
        report_exponent(exponent)
        if exponent == 1:
            return particles
    raise EmulithError(
        f"The posterior was not reached in {MAX_STAGE_COUNT} stages: the stated errors are "
        "negligible beside the residuals. Check the units, or state a `structural_error`."
    )


def _find_increment(log_ratios: np.ndarray, max_increment: float) -> float:
    from scipy.optimize import brentq

    def compute_excess(log_increment: float) -> float:
        weights = np.exp(np.exp(log_increment) * log_ratios)
        return weights.mean() ** 2 / np.mean(weights**2) - EFFECTIVE_FRACTION

    if compute_excess(np.log(max_increment)) >= 0:
        return max_increment
    return float(np.exp(brentq(compute_excess, -750, np.log(max_increment), xtol=1e-2)))


def _move_hypotheses(
    particles: Particles, likelihood: Likelihood, exponent: float, rng: np.random.Generator
) -> None:
    proposals = rng.integers(len(likelihood.whiteners), size=len(particles.points))
    log_densities = likelihood.compute_log_density(particles.residuals, proposals)
    losses = exponent * (particles.log_densities - log_densities)
    mask = losses < rng.exponential(size=len(losses))
    particles.hypothesis_ids[mask] = proposals[mask]
    particles.log_densities[mask] = log_densities[mask]


def _move_points(
    particles: Particles,
    compute_residuals: Callable[[np.ndarray], np.ndarray],
    likelihood: Likelihood,
    exponent: float,
    rng: np.random.Generator,
) -> None:
    """Make one Metropolis step for all particles. Proposals wrap around the cube's faces."""
    points = particles.points
    count, factor_count = points.shape
    change_mask = rng.random(points.shape) < rng.choice(CROSSOVER_PROBABILITIES, (count, 1))
    change_mask[np.arange(count), rng.integers(factor_count, size=count)] = True
    scales = 2.38 / np.sqrt(2 * change_mask.sum(axis=1)) * rng.uniform(0.3, 1.0, count)
    scales[rng.random(count) < JUMP_FRACTION] = 1
    differences = points[rng.permutation(count)] - points[rng.permutation(count)]
    proposals = (points + scales[:, None] * change_mask * differences) % 1
    residuals = compute_residuals(proposals)
    log_densities = likelihood.compute_log_density(residuals, particles.hypothesis_ids)
    mask = exponent * (particles.log_densities - log_densities) < rng.exponential(size=count)
    points[mask], particles.residuals[mask] = proposals[mask], residuals[mask]
    particles.log_densities[mask] = log_densities[mask]
