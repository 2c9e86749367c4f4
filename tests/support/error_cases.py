"""Synthetic ensembles whose errors have a known distribution."""

import numpy as np
import pandas as pd

from emulators.tables import read_ensemble
from training import fit

YEARS = np.arange(2001, 2041)
REGIONS = ["east", "north", "west"]
PERSISTENCE = 0.95
COMMON_FRACTION = 0.6


def draw_persistent_errors(generator, run_count):
    """Return unit-variance errors [region, run, year], correlated in time and between regions."""
    series = generator.normal(size=(1 + len(REGIONS), run_count, len(YEARS)))
    for index in range(1, len(YEARS)):
        series[..., index] *= np.sqrt(1 - PERSISTENCE**2)
        series[..., index] += PERSISTENCE * series[..., index - 1]
    return np.sqrt(COMMON_FRACTION) * series[0] + np.sqrt(1 - COMMON_FRACTION) * series[1:]


def draw_independent_errors(generator, run_count):
    return generator.normal(size=(len(REGIONS), run_count, len(YEARS)))


def build_tables(draw_errors, seed=0, run_count=200):
    """Return drivers and impacts. The impact is 10 times the warming, plus `draw_errors`."""
    generator = np.random.default_rng(seed)
    runs = [f"run{index:03}" for index in range(run_count)]
    warming = np.outer(generator.uniform(0.5, 1, run_count), np.linspace(0, 3, len(YEARS)))
    drivers = pd.MultiIndex.from_product([runs, YEARS], names=["run", "year"]).to_frame(index=False)
    index = pd.MultiIndex.from_product([REGIONS, runs, YEARS], names=["region", "run", "year"])
    values = 10 * warming + draw_errors(generator, run_count)
    impacts = index.to_frame(index=False).assign(sector="loss", value=values.ravel())
    return drivers.assign(warming=warming.ravel()), impacts


def fit_line(drivers, impacts, form="ols1", **settings):
    ensemble = read_ensemble(drivers, impacts)
    return fit(ensemble, form, inputs="warming", cv=[{"random": {"folds": 3}}], **settings)
