import numpy as np
import pandas as pd
import pytest

from physics import datasets

LOADERS = [
    datasets.rcp_forcing,
    datasets.ssp_forcing,
    datasets.ar5_forcing,
    datasets.historical_co2,
    datasets.rcp_co2,
    datasets.hadcrut5,
    datasets.ssp_socioeconomics,
]


@pytest.mark.parametrize("load", LOADERS)
def test_loaders_return_complete_independent_copies(load):
    table = load()
    assert table.index.is_unique and table.index.is_monotonic_increasing
    table.iloc[:] = np.nan
    assert np.isfinite(load().to_numpy()).all()


def test_tables_match_published_figures():
    assert datasets.rcp_forcing().loc[2100].tolist() == pytest.approx([2.6, 4.5, 6, 8.5], rel=0.1)
    assert datasets.ssp_forcing().loc["ssp370", 2019].sum() == pytest.approx(2.50, abs=0.01)
    anthropogenic = datasets.ar5_forcing().loc[2011].drop(["solar", "volcanic"]).sum()
    assert anthropogenic == pytest.approx(2.29, abs=0.01)
    assert datasets.rcp_co2().loc["rcp85", 2100]["concentration"] == pytest.approx(936, abs=0.5)
    world = datasets.ssp_socioeconomics().loc["ssp2"].groupby("year").sum()
    assert world.loc[2010, "population"] == pytest.approx(6900, rel=0.01)
    assert datasets.hadcrut5().loc[1961:1990, "temperature"].mean() == pytest.approx(0, abs=0.02)


def test_emissions_agree_with_the_global_carbon_budget(shared_data):
    budget = pd.read_csv(shared_data / "carbon_budget" / "gcp_2024.csv", index_col=0)
    emissions = datasets.historical_co2().loc[1960:2014, "fossil"]
    np.testing.assert_allclose(emissions, budget.loc[1960:2014, "FFI"], rtol=0.1)
