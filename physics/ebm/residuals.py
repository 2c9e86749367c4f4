"""The statistical model of observed temperature minus the forced response."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from emulators.data.errors import EmulithError
from physics.ebm.methods import CAEL_2022, TWO_LAYER

OFFSET_STD = 1000.0  # K: a practically flat prior on the constant in the residuals


class KalmanFilter(NamedTuple):
    """The coefficients that whiten a residual series. They do not depend on the residuals.

    With x the predicted processes, a year's innovation is e = residual - `loadings` @ x, and the
    next prediction is `autocorrelation` x + `gains` e. The values `inverse_std` e are independent
    standard normals. The last process is an unknown constant, so no base period matters.
    """

    autocorrelation: np.ndarray  # [process]
    loadings: np.ndarray  # [year, process]
    gains: np.ndarray  # [year, process]
    inverse_std: np.ndarray  # [year]


@dataclass(frozen=True)
class ResidualModel:
    """A sum of independent Gaussian processes. `scripts/fit_ebm_priors.py` derives the defaults.

    Attributes:
        variability: Standard deviation of interannual internal variability, in K.
        autocorrelation: Its lag-one autocorrelation.
        multidecadal_variability: Standard deviation of a second, slow AR(1) process, in K.
        multidecadal_autocorrelation: Its lag-one autocorrelation.
        correlated_error_fraction: The fraction of each year's observational error variance that
            is AR(1). The remainder is white.
        error_autocorrelation: Its lag-one autocorrelation. If None, the observational error and
            the interannual variability are one AR(1) process, with the sum of their variances.
        trend_error: Standard deviation of a spurious linear trend in the record, in K per century.
    """

    # Restricted maximum likelihood on five CMIP5 control runs of 251 years.
    variability: float = 0.11
    autocorrelation: float = 0.5
    multidecadal_variability: float = 0.07
    multidecadal_autocorrelation: float = 0.978
    # The autocovariance of HadCRUT5's 200 realizations (Morice et al. 2021).
    correlated_error_fraction: float = 0.33
    error_autocorrelation: float | None = 0.97
    # Raises the error of warming to 2011-2020 to AR6's assessment across data sets, whose 5-95%
    # range is 0.95-1.20 K (WG1 SPM A.1.2).
    trend_error: float = 0.048

    def __post_init__(self) -> None:
        for name in ("autocorrelation", "multidecadal_autocorrelation", "error_autocorrelation"):
            if (value := getattr(self, name)) is not None and not -1 < value < 1:
                raise EmulithError(f"{name} must lie within -1 and 1, not {value}.")
        if not 0 < self.variability < np.inf:
            raise EmulithError(f"variability must be positive, not {self.variability}.")
        for name in ("multidecadal_variability", "trend_error"):
            if not 0 <= (value := getattr(self, name)) < np.inf:
                raise EmulithError(f"{name} must be zero or positive, not {value}.")
        if not 0 <= (fraction := self.correlated_error_fraction) <= 1:
            raise EmulithError(f"correlated_error_fraction must be from 0 to 1, not {fraction}.")

    def compute_covariance(self, standard_error: np.ndarray) -> np.ndarray:
        """Return the covariance [year, year] in K2, given each year's `standard_error` in K."""
        autocorrelation, loadings, white_variance = self._build_processes(standard_error)
        years = np.arange(len(standard_error))
        correlation = autocorrelation ** np.abs(years - years[:, None])[..., None]
        return np.einsum("ip,jp,ijp->ij", loadings, loadings, correlation) + np.diag(white_variance)

    def build_filter(self, standard_error: np.ndarray) -> KalmanFilter:
        """Return the filter for consecutive years with this `standard_error` [year], in K.

        It gives the exact Gaussian likelihood in time linear in the number of years.
        """
        autocorrelation, loadings, white_variance = self._build_processes(standard_error)
        autocorrelation = np.append(autocorrelation, 1.0)
        loadings = np.column_stack([loadings, np.full(len(loadings), OFFSET_STD)])
        decay, noise = np.outer(autocorrelation, autocorrelation), np.diag(1 - autocorrelation**2)
        covariance = np.eye(len(autocorrelation))
        gains, variance = np.empty_like(loadings), np.empty(len(loadings))
        for year, loading in enumerate(loadings):
            cross_covariance = covariance @ loading
            variance[year] = loading @ cross_covariance + white_variance[year]
            gain = cross_covariance / variance[year]
            covariance = decay * (covariance - np.outer(gain, cross_covariance)) + noise
            gains[year] = autocorrelation * gain
        return KalmanFilter(autocorrelation, loadings, gains, variance**-0.5)

    def _build_processes(
        self, standard_error: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the unit-variance AR(1) processes' autocorrelations [process] and loadings
        [year, process], and the variance of the white noise [year]."""
        interannual_std = np.full(len(standard_error), self.variability)
        if self.error_autocorrelation is None:
            interannual_std = np.hypot(interannual_std, standard_error)
            standard_error = np.zeros_like(standard_error)
        centuries = np.arange(len(standard_error)) / 100
        # Interannual variability, multidecadal variability, observational error, trend error.
        autocorrelation = [
            self.autocorrelation,
            self.multidecadal_autocorrelation,
            self.error_autocorrelation or 0.0,
            1.0,
        ]
        loadings = [
            interannual_std,
            np.full_like(centuries, self.multidecadal_variability),
            np.sqrt(self.correlated_error_fraction) * standard_error,
            self.trend_error * (centuries - centuries.mean()),
        ]
        white_variance = (1 - self.correlated_error_fraction) * standard_error**2
        return np.array(autocorrelation), np.column_stack(loadings), white_variance


RESIDUAL_MODELS = {
    TWO_LAYER: ResidualModel(),
    # Our assumptions: we did not find the likelihood of Cael et al.
    CAEL_2022: ResidualModel(
        variability=0.1, multidecadal_variability=0.0, error_autocorrelation=None, trend_error=0.0
    ),
}
