"""Uneven years, runs with different years, and the `missing_rows` option."""

import numpy as np
import pandas as pd
import pytest

from emulators.data.errors import EmulithError
from emulators.tables import read_drivers, read_ensemble


def test_short_run_does_not_shorten_other_runs(drivers, impacts):
    ensemble = read_ensemble(drivers[2:], impacts)
    assert ensemble.drivers.years.tolist() == list(range(2016, 2026))
    expected = drivers["gdp"].mask(drivers.index < 2)
    np.testing.assert_array_equal(ensemble.drivers.values[..., 0].ravel(), expected)


def test_gaps_in_impacts_stay_missing(drivers, impacts):
    ensemble = read_ensemble(drivers, impacts.drop(index=4))
    expected = impacts["value"].mask(impacts.index == 4)
    np.testing.assert_array_equal(ensemble.values.ravel(), expected)
    assert "crops/007 for gcm=GFDL-ESM2M, rcp=rcp85 in 2022" in ensemble.notes[0]


def test_coarse_driver_keeps_the_years_that_bracket_the_impacts(drivers, impacts):
    population = pd.DataFrame({"year": [2015, 2025], "population": [1.0, 2.0]})
    ensemble = read_ensemble([drivers, population], impacts)
    assert ensemble.drivers.years.tolist() == list(range(2015, 2026))
    np.testing.assert_array_equal(ensemble.drivers.values[0, :, 1], [1, *[np.nan] * 9, 2])
    assert "interpolated linearly to some years of the impacts: population" in ensemble.notes[0]
    with pytest.raises(EmulithError, match=r"population is missing .* 10 years at most"):
        read_ensemble([drivers, population.assign(year=[2014, 2025])], impacts)


def test_uneven_years_are_kept():
    table = pd.DataFrame({"year": [2040, 2045, 2050, 2060], "value": [1.0, 2, 3, 5]})
    ensemble = read_ensemble(table.rename(columns={"value": "warming"}), table)
    assert ensemble.drivers.years.tolist() == [2040, 2045, 2050, 2060]


def test_prediction_scenarios_keep_their_own_years():
    wide = pd.DataFrame({"model": ["a", "b"], "variable": "t", 2020: 1.0, 2025: [2, None], 2030: 3})
    long = wide.melt(["model", "variable"], var_name="year").dropna()
    for table in (wide, long, long.set_index(["model", "variable", "year"]).to_xarray()):
        np.testing.assert_array_equal(
            read_drivers(table).values[..., 0], [[1, 2, 3], [1, np.nan, 3]]
        )


def build_threshold_damages():
    """Return synthetic drivers, and damages that are zero below a threshold for each region."""
    axes = {"gcm": range(12), "year": range(2000, 2100, 5)}
    drivers = pd.MultiIndex.from_product(axes.values(), names=axes).to_frame(index=False)
    drivers["warming"] = (drivers["year"] - 1995) * (1 + drivers["gcm"] / 7) / 50
    impacts = drivers.merge(pd.DataFrame({"region": list("abc"), "limit": [0, 0.5, 1]}), "cross")
    impacts["value"] = (impacts.pop("warming") - impacts.pop("limit")).clip(0)
    return drivers, impacts


def test_omitted_zeros_are_refused_by_default_and_restored_on_request():
    drivers, impacts = build_threshold_damages()
    sparse = impacts.query("value > 0")
    with pytest.raises(EmulithError, match="`missing_rows: zero`"):
        read_ensemble(drivers, sparse)
    restored = read_ensemble(drivers, sparse, missing_rows="zero")
    np.testing.assert_array_equal(restored.values, read_ensemble(drivers, impacts).values)
    skipped = read_ensemble(drivers, sparse, missing_rows="skip")
    assert np.isfinite(skipped.values).sum() == len(sparse)


@pytest.mark.parametrize("seed", range(3))
def test_random_gaps_are_accepted_by_default(seed):
    drivers, impacts = build_threshold_damages()
    sparse = impacts.assign(value=impacts["value"] + 1).sample(frac=0.7, random_state=seed)
    assert np.isfinite(read_ensemble(drivers, sparse).values).sum() == len(sparse)


def test_incomplete_gams_table_needs_the_option():
    drivers = pd.DataFrame({"case": ["a", "b"], "variable": "t", 2020: 1, 2030: 2, 2040: [3, None]})
    drivers[2025] = 1.5
    impacts = pd.DataFrame({"case": ["a", "b"], "year": [2040, 2030], "Val": [5.0, 7.0]})
    with pytest.raises(EmulithError, match="GAMS"):
        read_ensemble(drivers, impacts)
    ensemble = read_ensemble(drivers, impacts, missing_rows="zero")
    assert ensemble.years.tolist() == [2020, 2030, 2040]
    np.testing.assert_array_equal(ensemble.values[0], [[0, 0, 5], [0, 7, np.nan]])


def test_blank_value_is_not_taken_as_zero(drivers, impacts):
    impacts.loc[3, "value"] = np.nan
    with pytest.raises(EmulithError, match="row 3: value is blank"):
        read_ensemble(drivers, impacts, missing_rows="zero")
