from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

from physics.climate.calendar import YEARS
from physics.impacts import SECTORS
from physics.impacts.conditions import Conditions
from physics.impacts.sectors import (
    coastal_inundation,
    heat_mortality,
    hydropower,
    occupational_health,
)
from physics.impacts.weather import compute_mean_excess, compute_zone_std
from physics.regions import load_zones
from physics.socioeconomics import ssp_pathways

YEAR = xr.DataArray(YEARS, {"year": YEARS})
SCORES = np.linspace(-8, 8, 16001)
DENSITY = np.exp(-(SCORES**2) / 2) / np.exp(-(SCORES**2) / 2).sum()


def build_conditions(warming=0.0, zone_mask=True, year_mask=YEAR > 2010):
    """SSP2, without weather, and with a step of warming in some zones and years."""
    economy = ssp_pathways().sel(ssp="ssp2")
    ones = xr.ones_like(load_zones().temperature) * xr.ones_like(YEAR)
    local = ones * warming * year_mask * zone_mask
    return Conditions(warming * year_mask, local, ones, economy.gdp, economy.gdp_per_capita)


def compute_final_loss(sector, conditions):
    return SECTORS[sector](conditions).sel(year=2100)


@pytest.mark.parametrize("sector", SECTORS)
def test_loss_is_zero_without_warming_and_positive_with_it(sector):
    assert abs(SECTORS[sector](build_conditions())).max() < 1e-12
    assert compute_final_loss(sector, build_conditions(4.0)).sel(region="IND") > 1e-6


@pytest.mark.parametrize("mean", [-6.0, 0.0, 3.0])
def test_closed_forms_equal_a_sum_over_days(mean):
    excess = np.maximum(mean + 2.5 * SCORES, 0)
    assert compute_mean_excess(mean, 2.5) == pytest.approx(DENSITY @ excess, rel=1e-5)
    fraction = DENSITY @ (1 - np.exp(-heat_mortality.CURVATURE * excess**2))
    assert heat_mortality.compute_attributable_fraction(mean, 2.5) == pytest.approx(
        fraction, rel=1e-5
    )


def test_time_lost_is_close_to_iso_7243_day_by_day():
    cell = {"zone": int(np.argmax(load_zones().region.values == "IND")), "quarter": 3}
    dry, wet = occupational_health.HUMIDITY
    rain = float(load_zones().precipitation.sel(cell))
    humidity = wet - (wet - dry) * np.exp(-rain / occupational_health.HUMIDITY_RAIN_SCALE)
    days = float(load_zones().temperature.sel(cell)) + float(compute_zone_std().sel(cell)) * SCORES
    rest, heavy = 34.9 - 117 / 46, 34.9 - 400 / 46
    expected = DENSITY @ np.clip(
        (occupational_health.compute_wbgt(days, humidity) - heavy) / (rest - heavy), 0, 1
    )
    actual = occupational_health.compute_lost_time(
        load_zones().temperature, 400, wbgt_offset=0
    ).sel(cell)
    assert actual == pytest.approx(expected, rel=0.03)


def test_heat_mortality_peaks_in_local_summer():
    first, third = (
        compute_final_loss(
            "heat_mortality", build_conditions(3.0, zone_mask=load_zones().quarter == quarter)
        )
        for quarter in (1, 3)
    )
    assert third.loc["USA"] > 20 * first.loc["USA"]
    assert first.loc["XOC"] > 20 * third.loc["XOC"]


@pytest.mark.parametrize("sector", ["undernourishment", "heat_mortality", "occupational_health"])
def test_loss_falls_with_income(sector):
    conditions = build_conditions(3.0)
    poor, rich = (replace(conditions, income=conditions.income * 0 + level) for level in (5e3, 8e4))
    assert (
        compute_final_loss(sector, poor).loc["XAF"]
        > 1.2 * compute_final_loss(sector, rich).loc["XAF"]
    )


def test_foreign_yield_loss_benefits_exporters_and_costs_importers():
    conditions = build_conditions(4.0, zone_mask=load_zones().region == "IND")
    farming = compute_final_loss("agricultural_productivity", conditions)
    assert farming.loc["XOC"] < 0 < farming.loc["JPN"]
    assert compute_final_loss("undernourishment", conditions).loc["XAF"] > 0


def test_impulse_response_spans_sector_memory():
    def find_affected_years(sector):
        loss = SECTORS[sector](build_conditions(2.0, year_mask=YEAR == 2040)).sel(region="IND")
        years = YEARS[abs(loss.values) > 1e-12]
        return years[0], years[-1]

    assert find_affected_years("heat_mortality") == (2040, 2040)
    assert find_affected_years("agricultural_productivity") == (2040, 2049)
    assert find_affected_years("hydropower") == (2021, 2060)
    assert find_affected_years("coastal_inundation") == (2040, 2100)


def test_block_interpolation_preserves_linear_trend():
    inside = slice(2001, 2095)
    np.testing.assert_allclose(
        hydropower.interpolate_block_means(YEAR).loc[inside], YEAR.loc[inside]
    )


def test_sea_level_step_response_matches_published_rates():
    step = coastal_inundation.compute_sea_level(
        1.0 * (YEAR > 2010)
    ) - coastal_inundation.compute_sea_level(0 * YEAR)
    assert step.loc[2100] == pytest.approx((0.56 * 90 - 4.9) / 100)
