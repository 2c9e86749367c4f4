"""Perfect-model trials: constraining by synthetic observations of the two-layer model itself."""

import numpy as np
import pandas as pd

from emulators.analysis import constrain_inputs
from physics import datasets
from physics.ebm.two_layer import TwoLayer
from tests.support.analysis_cases import TWO_LAYER_RANGES

YEARS = np.arange(1850, 2101)
OBSERVATION_STD, STRUCTURAL_STD = 0.05, 0.08
BASE_PERIOD = 1961, 1990


def draw_autoregression(std, time_scale, rng):
    covariance = std**2 * np.exp(-np.abs(YEARS[:, None] - YEARS) / time_scale)
    return np.linalg.cholesky(covariance) @ rng.standard_normal(len(YEARS))


def run_trial(emulator, seed, sample_count, year_step=1):
    """Return whether each 90% range holds its truth, and the posterior's relative width in 2100.

    Both errors persist, for a random number of years that `constrain_inputs` is not told.
    """
    rng = np.random.default_rng(seed)
    truth = {name: rng.uniform(*bounds) for name, bounds in TWO_LAYER_RANGES.items()}
    forcing = datasets.rcp_forcing().loc[YEARS, "rcp45"]
    structural_scale, observation_scale = np.exp(rng.uniform(np.log(0.3), np.log(80), 2))
    reality = TwoLayer(**truth).run(forcing.to_numpy())
    reality = pd.Series(reality + draw_autoregression(STRUCTURAL_STD, structural_scale, rng), YEARS)
    observed = reality + draw_autoregression(OBSERVATION_STD, observation_scale, rng)
    observed -= reality.loc[slice(*BASE_PERIOD)].mean()
    result = constrain_inputs(
        emulator,
        observed.loc[:2020:year_step].rename_axis("year").to_frame("value"),
        pd.DataFrame({"year": YEARS, "forcing": forcing.to_numpy()}),
        ranges=TWO_LAYER_RANGES,
        structural_error=STRUCTURAL_STD,
        observation_error=OBSERVATION_STD,
        base_period=BASE_PERIOD,
        years=[2030, 2100],
        sample_count=sample_count,
        seed=seed,
    )
    ranges = {name: result.posterior[name].quantile([0.05, 0.95]) for name in truth}
    ranges |= {row.year: (row.lower, row.upper) for row in result.projections.itertuples()}
    truth |= reality.to_dict()
    last_row = result.projections.iloc[-1]
    width_ratio = (last_row.upper - last_row.lower) / (last_row.prior_upper - last_row.prior_lower)
    return {
        name: lower <= truth[name] <= upper for name, (lower, upper) in ranges.items()
    }, width_ratio
