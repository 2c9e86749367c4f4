from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import emulators
from emulators import EmulithError, RangeWarning, RegionMap
from tests.support import emulator_cases as cases
from tests.support import synthetic
from training.fitting import fit

DRIVERS, _ = synthetic.build_tables()
REGIONS = {"World": ["north", "south"], "Coast": {"north": 0.25, "south": 1}, "Isle": "north"}
KEYS = ["gcm", "rcp", "sector", "year"]


def compute_weighted_mean(emulator, fractions):
    table = emulator.predict(DRIVERS).merge(DRIVERS[1])
    table["weight"] = table.gdp * table.region.map(fractions)
    sums = table.assign(loss=table.value * table.weight).groupby(KEYS)[["loss", "weight"]].sum()
    return sums.loss / sums.weight


@pytest.mark.parametrize("uses_gdp", [True, False])
def test_prediction_is_weighted_by_annual_gdp(uses_gdp):
    emulator = cases.fit_emulator("memory")
    if not uses_gdp:
        emulator = fit(
            synthetic.build_ensemble(), "ols2", inputs=["global_temperature"], cv=["gcm"]
        )
    table = RegionMap(emulator, REGIONS).predict(DRIVERS).set_index(["region", *KEYS]).sort_index()
    for region, (north, south) in {"World": (1, 1), "Coast": (0.25, 1), "Isle": (1, 0)}.items():
        expected = compute_weighted_mean(emulator, {"north": north, "south": south})
        np.testing.assert_allclose(table.value[region], expected, atol=1e-12)


def test_apply_batches_and_region_file_match_predict():
    emulator, steps = cases.fit_emulator("ols2i"), synthetic.iterate_steps(DRIVERS)
    Path("regions.csv").write_text(
        "Region,Emulator region,share\nWorld,North,1\nWorld,south,1\n"
        "Coast,north,0.25\nCoast,south,1\nIsle,north,1\n"
    )
    region_map = RegionMap(emulator, "regions.csv")
    table = RegionMap(emulator, REGIONS).predict(DRIVERS)
    pd.testing.assert_frame_equal(
        pd.concat(region_map.predict_batches(DRIVERS, rows=1), ignore_index=True), table
    )
    _, values = emulator.step(emulator.start(baseline=cases.build_baseline(steps)), steps[20])
    rows = table.query("gcm == 'mild' and rcp == 'rcp45' and year == 2021")
    assert list(zip(rows.sector, rows.region, strict=True)) == region_map.targets
    np.testing.assert_allclose(region_map.apply(values, steps[20]["gdp"]), rows.value)
    batch = region_map.apply(np.stack([values, 2 * values]), steps[20]["gdp"])
    np.testing.assert_allclose(batch, [rows.value, 2 * rows.value])


def test_region_is_in_range_only_if_all_members_are():
    climate, economy = DRIVERS
    high_gdp = economy.assign(
        gdp=economy.gdp.mask((economy.region == "south") & (economy.year == 2030), 5e3)
    )
    with pytest.warns(RangeWarning):
        table = RegionMap(cases.fit_emulator("ols2i"), REGIONS).predict([climate, high_gdp])
    assert (table.in_range == ((table.region == "Isle") | (table.year < 2030))).all()


@pytest.mark.parametrize(
    ("regions", "message"),
    [
        ({"World": ["north", "soth"]}, "Did you mean 'south'"),
        ({"World": {"north": 25}}, "must be 0 to 1"),
        ({"World": []}, "has none"),
        ({}, "empty"),
    ],
)
def test_invalid_mapping_raises(regions, message):
    with pytest.raises(EmulithError, match=message):
        RegionMap(cases.fit_emulator("ols2i"), regions)


def test_output_that_is_no_gdp_fraction_raises():
    with pytest.raises(EmulithError, match="Only fractions of GDP"):
        RegionMap(emulators.load("temperature"), {"World": "all"})
