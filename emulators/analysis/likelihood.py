"""The Gaussian likelihood of residuals, and their implausibility (Craig et al. 1997)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from statistics import NormalDist

import numpy as np

from emulators.analysis.comparison import Comparison
from emulators.analysis.error_terms import (
    PERSISTENCE_PRIOR,
    Correlation,
    Persistence,
    StructuralError,
)

# The three-sigma rule (Pukelsheim 1994). With many means, the cutoff rises so that the true inputs
# are ruled out with at most this probability.
MIN_IMPLAUSIBILITY_CUTOFF = 3.0
FALSE_REJECTION_PROBABILITY = 0.05
# The relative variance that is added to a covariance's diagonal, to keep it positive definite.
JITTER = 1e-8


@dataclass(frozen=True, eq=False)
class ErrorBudget:
    """The errors of the compared values.

    Attributes:
        comparison: The compared values.
        emulator_correlation: That of the emulator's error.
        structural_errors: The stated terms.
    """

    comparison: Comparison
    emulator_correlation: Correlation
    structural_errors: Sequence[StructuralError]

    @cached_property
    def hypotheses(self) -> list[tuple[Persistence, Persistence]]:
        """The possible persistences of the observational and of the unstated structural errors."""
        has_lags = np.ptp(self.comparison.node_years) > 0
        candidates = PERSISTENCE_PRIOR if has_lags else PERSISTENCE_PRIOR[:1]
        is_inferred = any(error.persistence is None for error in self.structural_errors)
        return list(product(candidates, candidates if is_inferred else candidates[:1]))

    def compute_observation_covariance(self, persistence: Persistence) -> np.ndarray:
        """Return the observational error's covariance [compared value, compared value]."""
        observations = self.comparison.observations
        weights = self.comparison.observation_map * observations.stds
        matrix = persistence.compute_matrix(observations.target_indices, observations.years)
        return weights @ matrix @ weights.T

    def compute_node_covariance(self, correlation: Correlation, stds: np.ndarray) -> np.ndarray:
        """Return the compared values' covariance under an error with `stds` [node]."""
        comparison = self.comparison
        weights = comparison.emulator_map * stds
        matrix = correlation.compute_matrix(comparison.node_targets, comparison.node_years)
        return weights @ matrix @ weights.T

    def generate_covariances(self, values: np.ndarray) -> Iterator[np.ndarray]:
        """Yield each hypothesis's covariance at `values` [node], without the emulator's error."""
        observational, structural = (
            dict.fromkeys(column) for column in zip(*self.hypotheses, strict=True)
        )
        structural_covariances = [
            sum(
                self.compute_node_covariance(
                    error.persistence or persistence,
                    error.compute_stds(self.comparison.node_targets, values),
                )
                for error in self.structural_errors
            )
            for persistence in structural
        ]
        for covariance in map(self.compute_observation_covariance, observational):
            yield from (covariance + other for other in structural_covariances)

    @property
    def implausibility_cutoff(self) -> float:
        probability = FALSE_REJECTION_PROBABILITY / len(self.comparison.period_map)
        return max(MIN_IMPLAUSIBILITY_CUTOFF, -NormalDist().inv_cdf(probability / 2))

    def compute_implausibility(
        self, values: np.ndarray, emulator_stds: np.ndarray, reference_values: np.ndarray
    ) -> np.ndarray:
        """Return each point's largest standardised residual among the means over periods.

        Each mean has its largest variance under any hypothesis.

        Args:
            values: The emulated values, [point, node].
            emulator_stds: Their errors' standard deviations, [point, node].
            reference_values: The values [node] of which a relative structural error is a fraction.
        """
        comparison, period_map = self.comparison, self.comparison.period_map
        covariances = self.generate_covariances(reference_values)
        variances = np.max([np.vecdot(period_map @ c, period_map) for c in covariances], axis=0)
        variances = np.tile(variances, (len(values), 1))
        for index, weights in enumerate(period_map @ comparison.emulator_map):
            nodes = np.flatnonzero(weights)
            matrix = self.emulator_correlation.compute_matrix(
                comparison.node_targets[nodes], comparison.node_years[nodes]
            )
            scaled_weights = emulator_stds[:, nodes] * weights[nodes]
            variances[:, index] += np.vecdot(scaled_weights @ matrix, scaled_weights)
        residuals = np.abs(comparison.compute_residuals(values) @ period_map.T)
        return (residuals / np.sqrt(np.maximum(variances, np.finfo(float).tiny))).max(axis=1)


class Likelihood:
    """The density of residuals under each hypothesis, with errors of fixed sizes.

    Attributes:
        budget: The error terms.
        reference_values: The values [node] of which a relative structural error is a fraction.
        emulator_stds: The standard deviations of the emulator's error, [node].
        whiteners: The inverse Cholesky factor of each hypothesis's covariance.
    """

    def __init__(
        self, budget: ErrorBudget, reference_values: np.ndarray, emulator_stds: np.ndarray
    ) -> None:
        self.budget, self.reference_values = budget, reference_values
        self.emulator_stds = emulator_stds
        emulator_part = budget.compute_node_covariance(budget.emulator_correlation, emulator_stds)
        self.whiteners = []
        for covariance in budget.generate_covariances(reference_values):
            total = covariance + emulator_part
            total += np.diag(JITTER * (total.diagonal() + JITTER * total.max()) + 1e-300)
            self.whiteners.append(np.linalg.inv(np.linalg.cholesky(total)))
        self._log_normalizers = np.array([np.log(w.diagonal()).sum() for w in self.whiteners])

    def compute_chi_squares(self, residuals: np.ndarray, hypothesis_ids: np.ndarray) -> np.ndarray:
        """Return the squared Mahalanobis norm of each row of `residuals` under its hypothesis."""
        chi_squares = np.empty(len(residuals))
        for index in np.unique(hypothesis_ids):
            mask = hypothesis_ids == index
            whitened = residuals[mask] @ self.whiteners[index].T
            chi_squares[mask] = np.vecdot(whitened, whitened)
        return chi_squares

    def compute_log_density(self, residuals: np.ndarray, hypothesis_ids: np.ndarray) -> np.ndarray:
        """Return the log density of each row of `residuals`, up to one constant."""
        chi_squares = self.compute_chi_squares(residuals, hypothesis_ids)
        return self._log_normalizers[hypothesis_ids] - chi_squares / 2
