"""Projections and their intervals."""

import numpy as np
import pandas as pd
import pytest

from physics.fuzzy.inputs import read_pathways
from training.fuzzy import fit
from training.fuzzy.projections import add_intervals, project_pathways


def test_interval_uses_fuzzy_rmse_at_same_lead_time():
    forecasts = pd.DataFrame(
        {
            "predictor": ["fuzzy"] * 4 + ["trend"],
            "sector": "temperature",
            "start_year": [1990, 1990, 1991, 1991, 1991],
            "year": [1990, 1991, 1991, 1992, 1992],
            "error": [1, 2, -1, -2, 50],
        }
    )
    projections = pd.DataFrame({"sector": "temperature", "year": [2015, 2016, 2017], "value": 1.0})
    table = add_intervals(projections, forecasts)
    half_width = 1.644854 * np.array([1, 2, np.nan])
    np.testing.assert_allclose([table.lower, table.upper], [1 - half_width, 1 + half_width], 1e-5)


def test_projections_stop_at_end_of_validity_range():
    pathways = read_pathways(pd.DataFrame({"year": [2020, 2030], "emissions": [11.0, 30.0]}))
    with pytest.warns(UserWarning, match="stop in 2022"):
        projections = project_pathways(fit(), pathways, None, extrapolate=False)
    assert projections.year.max() == 2022
