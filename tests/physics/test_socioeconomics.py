import numpy as np
import pandas as pd
import pytest
import xarray as xr

from physics.datasets import ssp_socioeconomics
from physics.regions import (
    AIM_REGIONS,
    build_region_map,
    climate_regions,
    compute_population_fractions,
    load_zones,
)
from physics.socioeconomics import interpolate_years, ssp_pathways


@pytest.mark.parametrize("variable", ["population", "gdp"])
def test_the_17_regions_add_up_to_images_world(variable):
    world = ssp_socioeconomics()[variable].groupby(["ssp", "year"]).sum().unstack()
    actual = ssp_pathways()[variable].sum("region").sel(year=world.columns.values)
    np.testing.assert_allclose(actual, world)


@pytest.mark.filterwarnings("ignore:Workbook contains no default style")
def test_population_agrees_with_the_ssp_database(shared_data):
    table = pd.read_excel(shared_data / "ssp" / "ssp2.0-pop.xlsx").rename(columns=str)
    expected = table.query("Model == 'IIASA-WiC POP' and Scenario == 'SSP3'").set_index("Region")
    actual = ssp_pathways().population.sel(ssp="ssp3", year=2055)
    for region, country in {"IND": "IND", "BRA": "BRA", "JPN": "JPN", "CAN": "CAN"}.items():
        assert actual.loc[region] == pytest.approx(expected.loc[country, "2055"], rel=0.02)


def test_ssps_have_identical_history():
    history = ssp_pathways().sel(year=slice(1991, 2010))
    assert (history.gdp.std("ssp") / history.gdp.mean("ssp")).max() < 1e-3
    assert history.population.sel(ssp="ssp2", year=2005).sum() == pytest.approx(6500, rel=0.03)


def test_geometric_growth_is_interpolated_and_extrapolated_exactly():
    known_years, years = np.array([2010, 2015, 2030]), np.arange(2000, 2031)
    series = xr.DataArray(1.03 ** (known_years - 2000), {"year": known_years})
    np.testing.assert_allclose(interpolate_years(series, years), 1.03 ** (years - 2000))


def test_zones_match_known_geography():
    np.testing.assert_allclose(compute_population_fractions().sum("zone"), 1, rtol=1e-5)
    assert list(climate_regions()) == list(AIM_REGIONS)
    assert climate_regions()["USA"] == ("WNA", "CNA", "ENA")
    assert build_region_map().sel(region="IND").to_series().pipe(
        lambda s: list(s.index[s > 0])
    ) == ["SAS"]
    temperature = xr.dot(load_zones().temperature, compute_population_fractions(), dim="zone")
    assert temperature.sel(region="CAN", quarter=1) < 0 < temperature.sel(region="CAN", quarter=3)
    assert temperature.sel(region="XOC").idxmax() == 1
