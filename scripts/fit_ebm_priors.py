"""Derive the default priors and residual model of `emulith calibrate` from the validation data.

Usage: python scripts/fit_ebm_priors.py DATA

It prints the values in physics/ebm/priors.py and physics/ebm/residuals.py before rounding. It reads
no scenario run, so the perfect-model test has no influence on them.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import linalg, optimize, stats

from physics.ebm.records import DEFAULT_PERIOD

MAX_LAG = 40  # years
# Warming from 1850-1900 to 2011-2020 is 0.95-1.20 K, 5-95% (IPCC AR6 WG1 SPM A.1.2).
AR6_WARMING_ERROR = (1.20 - 0.95) / (2 * stats.norm.ppf(0.95))


def fit_two_layer_priors(data_directory: Path) -> pd.DataFrame:
    """Return the `median` and `log_std` of each parameter over the CMIP6 two-layer fits."""
    path = data_directory / "model_parameters" / "cmip6_twolayer_tuning_params.csv"
    fits = pd.read_csv(path, index_col=0).drop(["Mean", "StDev"])
    parameters = {
        "feedback": -fits["lamg"],
        "exchange": fits["gamma_2l"] * fits["eff"],
        "deep_heat_capacity": fits["cdeep"] * fits["eff"],
    }
    logarithms = np.log(pd.DataFrame(parameters))
    return pd.DataFrame({"median": np.exp(logarithms.mean()), "log_std": logarithms.std()})


def fit_variability(data_directory: Path) -> dict[str, float]:
    """Fit two AR(1) processes to the control runs, by restricted maximum likelihood."""
    paths = sorted((data_directory / "cmip5_oscar_annual_tas_pr").glob("*.ctrl_global.csv.gz"))
    runs = np.column_stack([pd.read_csv(path)["tas"] for path in paths])
    lags = linalg.toeplitz(np.arange(len(runs)))
    contrasts = linalg.null_space(np.ones((1, len(runs)))).T  # removes each run's mean

    def compute_cost(parameters: np.ndarray) -> float:
        covariance = sum(std**2 * rho**lags for std, rho in parameters.reshape(2, 2))
        factor = np.linalg.cholesky(contrasts @ covariance @ contrasts.T)
        whitened = linalg.solve_triangular(factor, contrasts @ runs, lower=True)
        return (whitened**2).sum() / 2 + len(paths) * np.log(np.diag(factor)).sum()

    bounds = [(0.01, 1), (0, 0.8), (0, 1), (0.8, 0.999)]
    result = optimize.minimize(compute_cost, [0.1, 0.4, 0.05, 0.95], bounds=bounds)
    names = ["variability", "autocorrelation"]
    return dict(zip([*names, *(f"multidecadal_{x}" for x in names)], result.x, strict=True))


def fit_observational_error(data_directory: Path) -> dict[str, float]:
    """Fit the autocovariance of HadCRUT5's realizations, and size the trend error from AR6."""
    (path,) = (data_directory / "temperature_obs").glob("HadCRUT*ensemble_series*.csv")
    table = pd.read_csv(path, index_col="Time").loc[slice(*DEFAULT_PERIOD)]
    realizations = table.filter(like="Realization").to_numpy()
    errors = realizations - realizations.mean(axis=1, keepdims=True)
    std = np.hypot(errors.std(axis=1), table["Coverage uncertainty (1 sigma)"].to_numpy())
    standardized, lags = errors / std[:, None], np.arange(1, MAX_LAG + 1)
    autocovariance = [np.mean(standardized[lag:] * standardized[:-lag]) for lag in lags]
    slope, intercept = np.polyfit(lags, np.log(autocovariance), 1)
    fraction, autocorrelation = np.exp(intercept), np.exp(slope)

    years = table.index.to_numpy()
    contrast = (years >= 2011) / 10 - (years <= 1900) / 51
    correlation = fraction * autocorrelation ** np.abs(years - years[:, None])
    np.fill_diagonal(correlation, 1)
    missing_variance = AR6_WARMING_ERROR**2 - (contrast * std) @ correlation @ (contrast * std)
    return {
        "correlated_error_fraction": fraction,
        "error_autocorrelation": autocorrelation,
        "trend_error": np.sqrt(missing_variance) / (contrast @ years / 100),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    data_directory = parser.parse_args().data_directory
    print(fit_two_layer_priors(data_directory).round(3))
    residuals = fit_variability(data_directory) | fit_observational_error(data_directory)
    print(pd.Series(residuals).round(4).to_string())


if __name__ == "__main__":
    main()
