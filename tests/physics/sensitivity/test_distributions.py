import numpy as np
from scipy import stats

from physics.sensitivity import (
    ShiftedLogNormal,
)


def test_skewed_range_is_shifted_log_normal():
    aerosol, reflected = ShiftedLogNormal(-1.9, -0.9, -0.1), stats.lognorm(0.13566, scale=4.0)
    scores = np.linspace(-3, 3, 13)
    values = aerosol.transform_scores(scores)
    np.testing.assert_allclose(values, 3.1 - reflected.isf(stats.norm.cdf(scores)), atol=1e-3)
    np.testing.assert_allclose(
        aerosol.compute_density(values), reflected.pdf(3.1 - values), rtol=1e-3
    )
    assert aerosol.compute_density(np.array([5.0])) == 0
