import numpy as np
import pytest
import xarray as xr

from emulators.data.errors import EmulithError
from emulators.tables import read_ensemble
from physics.impacts import SECTORS, simulate
from physics.impacts.calibration import compute_published_total, fit_world_curve

ECONOMY = ["population", "gdp"]


@pytest.fixture(scope="module")
def reference():
    return simulate()


@pytest.fixture
def user_case(reference):
    """Two built-in scenarios as a user's drivers, and their impacts."""
    selection = {"ssp": ["ssp2"], "gcm": ["HadGEM2-ES"], "rcp": ["rcp45", "rcp85"]}
    drivers, impacts = (dataset.sel(selection).copy(deep=True) for dataset in reference)
    return drivers.drop_vars([*ECONOMY, "gdp_per_capita", "region_map"]), drivers[ECONOMY], impacts


def test_ensemble_has_labels_units_and_source(reference):
    drivers, impacts = reference
    value = impacts.value
    assert value.dims == ("ssp", "rcp", "gcm", "sector", "region", "year")
    assert value.shape == (5, 4, 5, 10, 17, 95)
    assert np.isfinite(value).all()
    assert value.units == "% of GDP"
    np.testing.assert_allclose(
        value.sel(sector="total"), value.sel(sector=list(SECTORS)).sum("sector"), atol=1e-12
    )
    assert drivers.temperature_q1.dims == ("gcm", "rcp", "climate_region", "year")
    assert all(variable.units for variable in drivers.values())
    assert all("not AIM/Hub" in dataset.source for dataset in reference)


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_world_total_is_within_a_quarter_of_the_published_fits(seed):
    drivers, impacts = simulate(seed)
    warming = xr.DataArray([2.0, 4.0], dims="warming")
    np.testing.assert_allclose(
        compute_published_total(warming).sel(ssp="ssp3"), [0.90, 4.30], atol=0.005
    )
    curves = fit_world_curve(impacts.value, drivers.gdp, drivers.global_temperature, warming)
    assert abs(curves.sel(sector="total") / compute_published_total(warming) - 1).max() < 0.25
    leading = curves.sel(sector=["heat_mortality", "occupational_health"])
    others = curves.drop_sel(sector=["total", *leading.sector.values])
    assert (leading.min("sector") > others.max("sector")).all()
    assert (leading.sum("sector") > others.sum("sector")).all()


def test_floods_hardly_depend_on_the_ssp(reference):
    value = reference[1].value
    variance_fraction = value.var("ssp").sum(["rcp", "gcm", "region", "year"]) / (
        value.var(["ssp", "rcp", "gcm", "year"]).sum("region") * 20 * 95
    )
    assert (
        variance_fraction.loc["river_flooding"]
        < 0.001
        < 0.02
        < variance_fraction.loc["occupational_health"]
    )


def test_saved_drivers_reproduce_impacts(user_case):
    climate, economy, expected = user_case
    xr.merge([climate, economy]).to_netcdf("drivers.nc")
    _, impacts = simulate(climate="drivers.nc", socioeconomics="drivers.nc")
    xr.testing.assert_allclose(impacts, expected)


def test_absolute_temperatures_and_other_units_change_nothing(user_case):
    climate, economy, expected = user_case
    for name in climate:
        if "temperature" in name:
            climate[name] = (climate[name] * 1.8 + 60).assign_attrs(units="degF")
        else:
            climate[name] = (climate[name] / 86400).assign_attrs(units="kg m-2 s-1")
    economy["population"] = (economy.population * 1000).assign_attrs(units="thousand")
    drivers, impacts = simulate(climate=climate, socioeconomics=economy)
    xr.testing.assert_allclose(impacts, expected)
    assert abs(drivers.global_temperature.sel(year=slice(1991, 2010)).mean()) < 1e-9


def test_shuffled_tables_with_custom_labels_reproduce_impacts(user_case):
    climate, economy, expected = user_case
    climate = climate.drop_dims(["ssp", "region"], errors="ignore").squeeze("gcm", drop=True)
    climate.rename(rcp="pathway").to_dataframe().sample(frac=1, random_state=0).to_csv("c.csv")
    economy.squeeze("ssp", drop=True).sel(year=range(2010, 2081, 10)).to_dataframe().to_csv("e.csv")
    value = simulate(climate="c.csv", socioeconomics="e.csv")[1].value
    assert value.dims == ("pathway", "sector", "region", "year")
    assert list(value.year[[0, -1]]) == [2006, 2080]
    compared_years = {
        "year": slice(2020, 2060)
    }  # Before 2020 GDP is extended; hydropower looks ahead.
    np.testing.assert_allclose(
        value.sel(pathway="rcp85").sel(compared_years),
        expected.value.sel(rcp="rcp85").sel(compared_years).squeeze(),
    )


def test_an_unbalanced_climate_gives_an_ensemble_without_the_absent_run(reference, user_case):
    climate = reference[0][list(user_case[0])].sel(rcp=["rcp26", "rcp85"]).isel(gcm=[0, 1])
    table = climate.to_dataframe().drop(("GFDL-ESM2M", "rcp26")).reset_index()
    drivers, impacts = simulate(climate=table, socioeconomics=user_case[1])
    assert impacts.value.sel(gcm="GFDL-ESM2M", rcp="rcp26").isnull().all()
    ensemble = read_ensemble(drivers, impacts)
    assert len(ensemble.scenarios) == 3
    assert set(ensemble.regions["XOC"]) == {"NAU", "SAU"}


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda climate: climate.sel(year=slice(2006, None)), "lacks 1991, 1992"),
        (lambda climate: climate.drop_sel(year=2050), "lacks 2050"),
        (lambda climate: climate.drop_sel(climate_region="MED"), "missing for MED"),
        (lambda climate: climate.drop_vars("temperature_q3"), "temperature_q3"),
        (
            lambda climate: climate.assign(precipitation_q1=climate.precipitation_q1 - 1),
            "above zero",
        ),
        (lambda climate: (climate / 86400).drop_attrs(), "Mean precipitation"),
        (
            lambda climate: climate.drop_dims("ssp", errors="ignore").expand_dims(ssp=["ssp245"]),
            "ssp245",
        ),
    ],
)
def test_invalid_climate_raises(user_case, corrupt, message):
    with pytest.raises(EmulithError, match=message):
        simulate(climate=corrupt(user_case[0]))


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda economy: economy.sel(year=slice(2020, None)), "start by 2010"),
        (lambda economy: economy.drop_sel(region="JPN"), "missing for JPN"),
        (
            lambda economy: economy.assign(population=(economy.population * 1e6).drop_attrs()),
            "World population",
        ),
        (
            lambda economy: economy.assign(gdp=(economy.gdp / 1e3).drop_attrs()),
            "World GDP per head",
        ),
        (
            lambda economy: economy.assign(
                gdp=economy.gdp.assign_attrs(units="billion US$2017/yr")
            ),
            "2017",
        ),
    ],
)
def test_invalid_socioeconomics_raise(user_case, corrupt, message):
    with pytest.raises(EmulithError, match=message):
        simulate(socioeconomics=corrupt(user_case[1]))
