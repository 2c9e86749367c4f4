import numpy as np
import pandas as pd
import pytest
import xarray as xr

from physics.climate import Climate, simulate_climate
from physics.climate.calendar import compute_annual_mean, compute_anomaly
from physics.climate.scaling import compute_forced_warming, load_coefficients
from physics.climate.variability import draw_variability

SAME_NAME_IN_AR6 = ["WNA", "CNA", "ENA", "NEU", "MED", "SAH", "EAS", "SAS", "SEA"]


@pytest.fixture(scope="module")
def climate():
    return simulate_climate()


def compute_late_century_anomaly(series):
    return compute_anomaly(series).sel(year=slice(2081, 2099)).mean("year")


def read_atlas_means(shared_data, gcm, rcp):
    """Annual means, [year, region]."""
    directory = shared_data / "cmip5_atlas_monthly_tas"
    files = [directory / f"CMIP5_{gcm}_r1i1p1_{part}.csv.gz" for part in ("historical", rcp)]
    table = pd.concat(pd.read_csv(file, comment="#", index_col="date") for file in files)
    return table.groupby(table.index.str[:4].astype(int)).mean()[SAME_NAME_IN_AR6]


def test_late_century_warming_is_within_0_4_k_of_every_real_run(climate, shared_data):
    file = xr.load_dataset(shared_data / "cmip5_global_mean" / "cmip5_tas_global_mon.nc")
    runs = file.tas.sel(run="run1", model=climate.global_temperature.gcm.values)
    runs = runs.assign_coords(time=runs.time.dt.year).rename(time="year", model="gcm", scen="rcp")
    expected = compute_late_century_anomaly(
        runs.where(runs.year > 2005, runs.sel(rcp="historical"))
    )
    for simulated in (
        climate.global_temperature,
        compute_forced_warming(load_coefficients()["forcing"].dataset.scale),
    ):
        error = abs(compute_late_century_anomaly(simulated) - expected)
        assert error.count() == 20
        assert error.max() < 0.4


@pytest.mark.parametrize("gcm", ["GFDL-ESM2M", "HadGEM2-ES", "MIROC-ESM-CHEM"])
def test_regions_warm_and_vary_like_the_real_model(climate, shared_data, gcm):
    expected = read_atlas_means(shared_data, gcm, "rcp45")  # The patterns are from RCP8.5.
    simulated = compute_annual_mean(climate.temperature).sel(gcm=gcm, rcp="rcp45")
    simulated = simulated.transpose("year", ...).to_pandas()[SAME_NAME_IN_AR6]
    error = simulated.loc[2081:2099].mean() - (
        expected.loc[2081:2099].mean() - expected.loc[1991:2010].mean()
    )
    assert np.sqrt((error**2).mean()) < 0.5
    ratio = simulated.diff().std() / expected.loc[1991:2100].diff().std()
    assert ratio.between(0.7, 1.4).all()


def test_variability_has_requested_statistics():
    statistics = xr.Dataset(
        {
            "sd": (("gcm", "area", "quarter"), [[[1.0] * 4, [2.0] * 4]]),
            "slow_share": (("gcm", "area"), [[0.5, 0.5]]),
            "persistence": (("gcm", "area"), [[0.6, 0.6]]),
            "correlation": (("gcm", "area", "other_area"), [[[1, -0.7], [-0.7, 1]]]),
        }
    )
    noise = draw_variability(statistics, [str(n) for n in range(200)], np.random.default_rng(0))
    noise = noise.sel(year=slice(2020, None)).squeeze("gcm")
    np.testing.assert_allclose(noise.std(["rcp", "quarter", "year"]), [1, 2], rtol=0.03)
    assert xr.corr(noise[:, 0], noise[:, 1]) == pytest.approx(-0.7, abs=0.02)
    annual = noise[:, 0].mean("quarter")
    lag_one = 0.6 * 0.5 / (0.5 + 0.5 / 4)
    assert xr.corr(annual, annual.shift(year=1)) == pytest.approx(lag_one, abs=0.03)


def test_climate_is_seeded_and_rcps_share_their_history(climate):
    xr.testing.assert_identical(simulate_climate(0).to_drivers(), climate.to_drivers())
    assert not np.allclose(simulate_climate(1).temperature, climate.temperature, atol=0.1)
    rcp_difference = climate.temperature.diff("year").diff("rcp")
    assert abs(rcp_difference.sel(year=slice(None, 2005))).max() < 0.05
    assert rcp_difference.sel(year=2050).std() > 0.5


def test_temperatures_are_anomalies_and_rain_is_positive(climate):
    drivers = climate.to_drivers()
    base = drivers.sel(year=slice(1991, 2010)).mean("year")
    assert abs(base.global_temperature).max() < 1e-12
    assert abs(base.temperature_q3).max() < 1e-12
    assert climate.precipitation.min() > 0
    sahara, monsoon = (base.sel(climate_region=name) for name in ("SAH", "SAS"))
    assert sahara.precipitation.max() < 0.6
    assert (monsoon.precipitation_q3 > 3 * monsoon.precipitation_q1).all()
    xr.testing.assert_allclose(Climate.from_drivers(drivers).to_drivers(), drivers)
