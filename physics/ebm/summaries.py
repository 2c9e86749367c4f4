"""Weighted summaries of posterior members: probabilities, quantiles and structural uncertainty.

`members` is always `Posterior.members`. Monte Carlo errors are standard errors, estimated from
`BATCH_COUNT` disjoint batches of the sample.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from physics.ebm.posterior import compute_effective_size

BATCH_COUNT = 20
QUANTILES = {"q05": 0.05, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q95": 0.95}
ALL_STRUCTURES = "all"
MIN_STRUCTURE_SIZE = 100  # a structure with a smaller effective size has no summary of its own
# Our assumption. It is far above Monte Carlo error, so the seed does not decide a near tie.
MIN_PREFERRED_ODDS = 1.5


def compute_structure_probabilities(members: pd.DataFrame) -> pd.DataFrame:
    """Return each structure's `probability`, its `error`, and its members' `effective_size`."""
    batch_ids = np.arange(len(members)) % BATCH_COUNT
    mass = members.groupby([batch_ids, "structure"], observed=False)["weight"].sum().unstack()
    by_structure = members.groupby("structure", observed=False)["weight"]
    return pd.DataFrame(
        {
            "probability": by_structure.sum(),
            "error": mass.div(mass.sum(axis=1), axis=0).sem(),
            "effective_size": by_structure.agg(lambda x: compute_effective_size(x.to_numpy())),
        }
    ).fillna(0.0)


def find_preferred_structure(members: pd.DataFrame) -> str | None:
    """Return the structure at least `MIN_PREFERRED_ODDS` times as probable as any other, if any."""
    probability = members.groupby("structure", observed=True)["weight"].sum()
    contenders = probability.index[MIN_PREFERRED_ODDS * probability > probability.max()]
    return contenders[0] if len(contenders) == 1 else None


def compute_quantiles(members: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    """Return `QUANTILES` of each column of `values` [member, column], by structure and overall."""
    weights, array = members["weight"].to_numpy(), values.to_numpy()
    tables = {
        name: pd.DataFrame(
            _compute_weighted_quantiles(array[rows], weights[rows], list(QUANTILES.values())).T,
            index=values.columns,
            columns=list(QUANTILES),
        )
        for name, rows in _iterate_groups(members)
    }
    return pd.concat(tables, names=["structure"])


def compute_structural_variance(members: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    """Split the variance of each column of `values` [member, quantity] by structure.

    Returns:
        By quantity: `variance_fraction`, the variance of the structures' means over the total
        variance, and its jackknife `error`. Unlike u, it needs no reference structure.
    """
    weights, array = members["weight"].to_numpy(), values.to_numpy()
    codes = members["structure"].cat.codes.to_numpy()
    indicators = codes == np.unique(codes)[:, None]
    batch_ids = np.arange(len(members)) % BATCH_COUNT

    def compute_fraction(weights: np.ndarray) -> np.ndarray:
        anomalies = array - np.average(array, axis=0, weights=weights)
        structure_weights = indicators[indicators @ weights > 0] * weights
        between = (1 / structure_weights.sum(axis=1)) @ (structure_weights @ anomalies) ** 2
        with np.errstate(invalid="ignore"):  # NaN for a constant quantity
            return between / (weights @ anomalies**2)

    estimates = [compute_fraction(weights * (batch_ids != batch)) for batch in range(BATCH_COUNT)]
    error = np.std(estimates, axis=0) * np.sqrt(BATCH_COUNT - 1)
    columns = {"variance_fraction": compute_fraction(weights), "error": error}
    return pd.DataFrame(columns, index=values.columns)


def compute_structural_uncertainty(members: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    """Compute u = IQR of all members / IQR of one structure's - 1 (Cael et al. 2022, eq. 2).

    Args:
        members: The weighted sample.
        values: [member, quantity].

    Returns:
        By `reference` structure and quantity: `u`, its `error`, and whether the reference is
        `preferred` (see `find_preferred_structure`), as the paper's is.
    """
    weights, array = members["weight"].to_numpy(), values.to_numpy()

    def compute_iqrs(rows: np.ndarray) -> np.ndarray:
        """Return the interquartile ranges [1 + batch, quantity] of `rows`, then of each batch."""
        subsets = [rows, *(rows[rows % BATCH_COUNT == batch] for batch in range(BATCH_COUNT))]
        quartiles = np.array(
            [_compute_weighted_quantiles(array[x], weights[x], [0.25, 0.75]) for x in subsets]
        )
        return quartiles[:, 1] - quartiles[:, 0]

    iqrs = {name: compute_iqrs(rows) for name, rows in _iterate_groups(members)}
    total_iqr, preferred, tables = iqrs.pop(ALL_STRUCTURES), find_preferred_structure(members), {}
    for name, iqr in iqrs.items():
        # The ratio's first-order error, which needs no division by a small batch's range.
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = total_iqr[0] / iqr[0]
            batch_std = np.std(total_iqr[1:] - ratio * iqr[1:], axis=0, ddof=1) / iqr[0]
        error = batch_std / np.sqrt(BATCH_COUNT)
        columns = {"preferred": name == preferred, "u": ratio - 1, "error": error}
        tables[name] = pd.DataFrame(columns, index=values.columns)
    return pd.concat(tables, names=["reference"])


def _iterate_groups(members: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the row indices of all members, and of each structure of `MIN_STRUCTURE_SIZE`."""
    yield ALL_STRUCTURES, np.arange(len(members))
    for name in members["structure"].cat.categories:
        rows = np.flatnonzero(members["structure"] == name)
        if compute_effective_size(members["weight"].to_numpy()[rows]) >= MIN_STRUCTURE_SIZE:
            yield name, rows


def _compute_weighted_quantiles(
    values: np.ndarray, weights: np.ndarray, levels: list[float]
) -> np.ndarray:
    """Return the quantiles [level, column] of `values` [member, column]; NaN if it is empty."""
    if not len(values):
        return np.full((len(levels), values.shape[1]), np.nan)
    return np.quantile(values, levels, axis=0, weights=weights, method="inverted_cdf")
