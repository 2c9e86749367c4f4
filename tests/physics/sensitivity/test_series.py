import numpy as np
import pandas as pd
import pytest

from emulators.data.errors import EmulithError
from physics.sensitivity.series import compute_period_mean


def test_period_mean_requires_each_year_once():
    series = pd.Series([1.0, 3.0, np.nan, 5.0, 6.0], [1850.5, 1851.5, 1852.5, 1853.1, 1853.6])
    assert compute_period_mean(series, (1850, 1851), "warming") == 2
    with pytest.raises(EmulithError, match="no number for 1849, 1852"):
        compute_period_mean(series, (1849, 1852), "warming")
    with pytest.raises(EmulithError, match="several rows for 1853"):
        compute_period_mean(series, (1853, 1853), "warming")
