"""Synthetic ensembles from arrays [gcm, ssp, year]."""

import numpy as np
import pandas as pd

from emulators.data.ensemble import Column, Drivers, Ensemble, Target


def draw_noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def build_ensemble(values, **drivers):
    """One target with `values`. Each of `drivers` is broadcast to their shape."""
    gcm_count, ssp_count, year_count = values.shape
    labels = [[f"m{index:04}" for index in range(count)] for count in (gcm_count, ssp_count)]
    scenarios = pd.MultiIndex.from_product(labels, names=["gcm", "ssp"]).to_frame(index=False)
    years = 2001 + np.arange(year_count)
    drivers = drivers or {"x": np.linspace(0, 1, year_count)}
    series = np.stack([np.broadcast_to(array, values.shape) for array in drivers.values()], axis=-1)
    series = series.reshape(len(scenarios), year_count, -1).astype(float)
    return Ensemble(
        Drivers(scenarios, years, tuple(map(Column, drivers)), series),
        (Target("loss", "world"),),
        years,
        values.reshape(1, -1, year_count).astype(float),
    )
