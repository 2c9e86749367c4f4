import pandas as pd
import pytest

from physics.sensitivity import (
    estimate,
    preset,
)
from tests.support.sensitivity_cases import DRAW_COUNT, select_quantiles


@pytest.mark.parametrize(
    ("name", "quantity", "low", "median", "high", "tolerance"),
    [
        ("lewis-curry-2014", "ecs", 1.05, 1.64, 4.05, 0.05),
        ("lewis-curry-2014", "tcr", 0.90, 1.33, 2.50, 0.05),
        ("lewis-curry-2014-stevens", "ecs", None, 1.45, 2.2, 0.05),
        ("lewis-curry-2014-stevens", "tcr", None, 1.21, 1.65, 0.05),
        ("otto-2013", "ecs", 1.2, 2.0, 3.9, 0.1),
        ("otto-2013", "tcr", 0.9, 1.3, 2.0, 0.1),
        ("ar6", "ecs", 1.6, 2.5, 4.8, 0.1),
        ("ar6", "tcr", 1.3, 1.9, 2.7, 0.1),
    ],
)
def test_preset_matches_published_quantiles(name, quantity, low, median, high, tolerance):
    actual = select_quantiles(estimate(preset(name).budget, DRAW_COUNT).quantiles(), quantity)
    assert actual[0.5] == pytest.approx(median, abs=tolerance)
    assert actual[0.95] == pytest.approx(high, abs=0.25)
    assert low is None or actual[0.05] == pytest.approx(low, abs=tolerance)


def test_ar6_preset_matches_ar6_forcing_series(shared_data):
    forcing = pd.read_csv(shared_data / "forcing_ar6" / "AR6_ERF_1750-2019.csv", index_col=0)
    change = forcing.loc[2006:2019].mean() - forcing.loc[1850:1900].mean()
    budget = preset("ar6").budget
    assert budget.greenhouse_forcing == pytest.approx(change.co2, abs=0.005)
    assert budget.other_forcing.median == pytest.approx(change.total - change.co2, abs=0.01)
