"""Properties of the three fitting methods."""

import numpy as np
import pytest

from emulators.data.errors import EmulithError
from physics.fuzzy import read_history
from training.fuzzy import fit

YEARS = np.arange(2015, 2030)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("method", ["physical", "monotone"])
def test_lower_emissions_never_increase_co2_or_temperature(method, seed):
    model, rng = fit(method=method, seed=seed), np.random.default_rng(seed)
    high_emissions = rng.uniform(9, 14, (200, len(YEARS)))
    low_emissions = high_emissions - rng.uniform(0, 1, high_emissions.shape)
    high_values = model.run(model.start(), YEARS, high_emissions)
    low_values = model.run(model.start(), YEARS, low_emissions)
    assert (high_values >= low_values).all() and (high_values > low_values)[..., -1].all()


def test_paper_method_reproduces_negative_emissions_response():
    model = fit(method="paper")
    emissions = np.array([[10.0], [12.0]]).repeat(3, axis=1)
    concentration = model.run(model.start(extrapolate=True), YEARS[:3], emissions)[0, :, -1]
    assert concentration[0] > concentration[1]


@pytest.mark.parametrize(
    ("method", "expected"), [("monotone", [435.44672, 1.1240742]), ("paper", [463.6978, -4.136337])]
)
def test_empirical_methods_match_release_aff3e08(method, expected):
    model = fit(method=method)
    values = model.run(model.start(extrapolate=True), YEARS, [11.0] * 15)
    np.testing.assert_allclose(values[:, -1], expected, rtol=1e-4)


@pytest.mark.parametrize("method", ["physical", "monotone", "paper"])
def test_fit_rejects_constant_variable(method):
    with pytest.raises(EmulithError, match="constant temperature"):
        fit(read_history().assign(temperature=14.0), method)
