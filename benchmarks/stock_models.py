"""scikit-learn regressors that need no tuning, as the peers of `benchmarks.accuracy`."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy import optimize
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.linear_model import Ridge

HYPERPARAMETER_ROW_COUNT, INDUCING_ROW_COUNT, MAX_LIKELIHOOD_EVALUATIONS = 200, 700, 30
RELATIVE_JITTER = 1e-9


class SparseGaussianProcess(RegressorMixin, BaseEstimator):
    """A Matern 5/2 process with a length scale for each input, on random inducing rows."""

    def fit(
        self, inputs: np.ndarray, outputs: np.ndarray, sample_weight: np.ndarray | None = None
    ) -> SparseGaussianProcess:
        """Learn the kernel on a sample of the standardised rows, and the weights on all."""
        sample = np.random.default_rng(0).permutation(len(inputs))[:HYPERPARAMETER_ROW_COUNT]
        lengths = np.full(inputs.shape[1], inputs.shape[1] ** 0.5)
        kernel = ConstantKernel() * Matern(lengths, (0.05, 1e3), nu=2.5) + WhiteKernel(0.1)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            process = GaussianProcessRegressor(kernel, optimizer=_minimize_loss)
            kernel = process.fit(inputs[sample], outputs[sample]).kernel_
        self.correlation_ = kernel.k1
        self.centers_ = np.random.default_rng(1).permutation(inputs)[:INDUCING_ROW_COUNT]
        matrix = self.correlation_(self.centers_)
        matrix += RELATIVE_JITTER * np.diag(matrix.diagonal())
        self.whitening_ = np.linalg.inv(np.linalg.cholesky(matrix)).T
        self.ridge_ = Ridge(kernel.k2.noise_level)
        self.ridge_.fit(self._compute_features(inputs), outputs, sample_weight)
        return self

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """Return the posterior mean of each row."""
        return self.ridge_.predict(self._compute_features(inputs))

    def _compute_features(self, inputs: np.ndarray) -> np.ndarray:
        return self.correlation_(inputs, self.centers_) @ self.whitening_


def _minimize_loss(
    compute_loss: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    bounds: np.ndarray,
) -> tuple[np.ndarray, float]:
    options = {"maxfun": MAX_LIKELIHOOD_EVALUATIONS}
    result = optimize.minimize(compute_loss, start, jac=True, bounds=bounds, options=options)
    return result.x, result.fun


STOCK_MODELS: dict[str, BaseEstimator] = {
    "boosted trees": HistGradientBoostingRegressor(early_stopping=False, random_state=0),
    "extra trees": ExtraTreesRegressor(40, min_samples_leaf=3, n_jobs=-1, random_state=0),
    "Gaussian process": SparseGaussianProcess(),
}
