"""The physical constraints of the default method."""

import numpy as np
import pandas as pd
import pytest

from physics import datasets
from physics.fuzzy import read_history
from physics.fuzzy.inputs import read_pathways
from training.fuzzy import fit
from training.fuzzy.projections import project_pathways

HISTORY = read_history()
FIT_ARGUMENTS = {
    "default": {},
    "bootstrap": {"seed": 1, "bootstrap": True},
    "cooling period": {"history": HISTORY.loc[:1919]},
    "constant CO2 period": {"history": HISTORY.loc[:1949]},
    "inverted temperature": {"history": HISTORY.assign(temperature=-HISTORY.temperature)},
}


@pytest.fixture(scope="module", params=FIT_ARGUMENTS)
def model(request):
    return fit(**FIT_ARGUMENTS[request.param])


def test_carbon_system_conserves_mass_with_increasing_sink(model):
    concentration = np.linspace(200, 2000, 5000)
    sink = -model.carbon(concentration, 0)
    assert (np.diff(sink) > 0).all()
    np.testing.assert_allclose(model.carbon(concentration, 21.24), 10 - sink, atol=1e-8)


def test_climate_system_relaxes_to_increasing_equilibrium(model):
    log_concentration = np.linspace(-0.3, 2, 5000)
    warming_at_zero = model.climate(log_concentration, 0)
    relaxation_rate = warming_at_zero - model.climate(log_concentration, 1)
    assert (np.diff(warming_at_zero) > 0).all()
    assert np.ptp(relaxation_rate) < 1e-8
    assert 0.1 - 1e-8 < relaxation_rate[0] < 1 + 1e-8


def test_fit_recovers_synthetic_linear_model():
    def simulate(emissions):
        rows = [(290.0, 0.0)]
        for annual_emissions in emissions[:-1]:
            concentration, temperature = rows[-1]
            growth = annual_emissions / 2.124 - 0.015 * (concentration - 280)
            warming = (4 * np.log(concentration / 280) - temperature) / 5
            rows.append((concentration + growth, temperature + warming))
        return pd.DataFrame(rows, columns=["concentration", "temperature"])

    years = np.arange(1900, 2015)
    emissions = np.exp((years - 1900) / 50) + 0.5 * np.sin(years)
    expected = simulate(emissions).set_axis(years)
    model = fit(expected.assign(emissions=emissions).loc[:1999])
    values = model.run(model.start(), years[-15:], emissions[-15:])
    np.testing.assert_allclose(values.T, expected.loc[2000:], rtol=1e-4, atol=0.005)


def test_rcp_concentration_difference_matches_rcp_table():
    projections = project_pathways(fit(), read_pathways(), 2029, extrapolate=False)
    values = projections.query("year == 2029 and sector == 'concentration'").set_index("rcp").value
    expected = datasets.rcp_co2().concentration.xs(2029, level="year")
    assert values["rcp85"] - values["rcp26"] == pytest.approx(
        expected["rcp85"] - expected["rcp26"], rel=0.25
    )
