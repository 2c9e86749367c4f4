import numpy as np
import pandas as pd
import pytest

from emulators import EmulithError
from tests.support import emulator_cases as cases
from tests.support import synthetic

pytestmark = pytest.mark.filterwarnings("ignore::emulators.RangeWarning")
(CLIMATE, ECONOMY), _ = synthetic.build_tables()
MEANS = CLIMATE[CLIMATE.year <= 2005].groupby(["gcm", "rcp"], sort=False).global_temperature.mean()
LATE_CLIMATE = CLIMATE[CLIMATE.year >= 2010]


@pytest.fixture
def emulator():
    return cases.fit_emulator("ols2i")


def assert_matches_full_prediction(emulator, table):
    expected = emulator.predict([CLIMATE, ECONOMY])
    merged = table.merge(expected, on=["gcm", "rcp", "sector", "region", "year"])
    assert len(merged) == len(table) > 0
    np.testing.assert_allclose(merged.value_x, merged.value_y, atol=1e-9)


@pytest.mark.parametrize("shift", [0.79, 287.0])
def test_series_that_covers_the_period_is_rebased(emulator, shift):
    shifted = CLIMATE.assign(global_temperature=CLIMATE.global_temperature + shift)
    assert_matches_full_prediction(
        emulator, emulator.predict([shifted, ECONOMY.assign(gdp=ECONOMY.gdp * 7)])
    )


@pytest.mark.parametrize("first_year", [2002, 2010])
def test_uncovered_period_raises(emulator, first_year):
    with pytest.raises(
        EmulithError, match=r"global_temperature relative to 2001-2005\. .*baseline="
    ):
        emulator.predict([CLIMATE[CLIMATE.year >= first_year], ECONOMY])


def test_start_requires_every_base_period(emulator):
    with pytest.raises(EmulithError, match="2001-2005, gdp as a log ratio to 2001"):
        emulator.start()
    with pytest.raises(EmulithError, match="takes gdp as a log ratio to 2001"):
        emulator.start(baseline=0.79)


def test_baseline_per_scenario(emulator):
    assert_matches_full_prediction(
        emulator, emulator.predict([LATE_CLIMATE, ECONOMY], baseline=MEANS.to_numpy())
    )


def test_rebasing_uses_all_years_of_each_variable(emulator):
    """The common years, 2001, 2006 and so on, have a different mean temperature."""
    economy = ECONOMY[ECONOMY.year % 5 == 1].iloc[::-1]
    economy = economy.assign(rcp=economy.rcp.str.upper())
    assert_matches_full_prediction(
        emulator,
        emulator.predict([CLIMATE, economy]).assign(rcp=lambda table: table.rcp.str.lower()),
    )


def test_explicit_baseline_overrides_the_series(emulator):
    shifted = CLIMATE.assign(global_temperature=CLIMATE.global_temperature + 1)
    actual = emulator.predict([shifted, ECONOMY], baseline=1.0)
    np.testing.assert_allclose(actual.value, emulator.predict([CLIMATE, ECONOMY], baseline=0).value)
    assert not np.allclose(actual.value, emulator.predict([shifted, ECONOMY]).value)


def test_coarse_series_is_averaged_over_every_year_of_the_period(emulator):
    climate = pd.DataFrame({"year": [2000, 2010], "global_temperature": [0.0, 1.0]})
    economy = pd.DataFrame(
        {"year": [2000, 2010] * 2, "gdp": 100, "region": np.repeat(["north", "south"], 2)}
    )
    expected = emulator.predict([climate, economy], baseline=0.3)
    np.testing.assert_allclose(emulator.predict([climate, economy]).value, expected.value)


def test_large_gap_in_the_period_raises(emulator):
    with pytest.raises(EmulithError, match="relative to 2001-2005"):
        emulator.predict([CLIMATE[CLIMATE.year.isin([2001, 2020])], ECONOMY])


@pytest.mark.parametrize(
    ("baseline", "message"),
    [
        ([0.1, 0.2], "one for each of 9 scenario"),
        (np.nan, "baseline of global_temperature must be finite"),
        ((1991, 2010), "one for each of 9 scenario"),
        ({"global_temperatur": 0}, "Did you mean 'global_temperature'"),
        ({"global_temperature": 0, "gdp": [0, 0]}, "baseline of gdp.* must be positive"),
    ],
)
def test_invalid_baseline_raises(emulator, baseline, message):
    with pytest.raises(EmulithError, match=message):
        emulator.predict([LATE_CLIMATE, ECONOMY], baseline=baseline)


def test_several_baselines_for_one_scenario_raise(emulator):
    single_scenario = [
        table[(table.gcm == "hot") & (table.rcp == "rcp85")] for table in (LATE_CLIMATE, ECONOMY)
    ]
    with pytest.raises(EmulithError, match="each of 1 scenario"):
        emulator.predict(single_scenario, baseline=[0.1, 0.2])
