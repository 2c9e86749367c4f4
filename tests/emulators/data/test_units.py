import subprocess
import sys

import numpy as np
import pytest

from emulators import EmulithError
from emulators.data.units import (
    DAYS_PER_MONTH,
    get_conversion,
    get_conversion_factor,
    is_fraction_unit,
    split_multiplier,
)
from tests.support import emulator_cases as cases
from tests.support import synthetic
from training.fitting import fit

pytestmark = pytest.mark.filterwarnings("ignore::emulators.RangeWarning")
(CLIMATE, ECONOMY), _ = synthetic.build_tables()
FAHRENHEIT = CLIMATE.assign(global_temperature=57 + 1.8 * CLIMATE.global_temperature)


@pytest.mark.parametrize(
    ("source_unit", "target_unit", "factor"),
    [
        ("W m⁻²", "W/m^2", 1),
        ("W m**-2", "W/m2", 1),
        ("kg m-2 s-1", "mm/day", 86400),
        ("Mt CO2/yr", "GtC/yr", 1 / 3664),
        ("ppb", "ppm", 1e-3),
        ("thousands of people", "million", 1e-3),
        ("trillion USD_2005/yr", "billion US$2005/yr", 1000),
        ("bn US$2005", "billion US$2005/yr", 1),
        ("US$2005 million", "billion US$2005", 1e-3),
        ("billion 2005 US$ PPP", "billion US$ (PPP, 2005)", 1),
        ("% of GDP", "fraction of GDP", 0.01),
        ("EJ/yr", "EJ/yr", 1),
        ("℃", "degC", 1),
        ("degK", "K", 1),
        ("degrees_Kelvin", "K", 1),
        ("delta_degC", "K", 1),
        ("delta_degF", "degC", 5 / 9),
        ("degC/decade", "K/yr", 0.1),
        ("ppmv CO2", "ppm", 1),
        ("µmol mol-1", "PPM", 1),
        ("PgC year-1", "GtC/yr", 1),
        ("gtc", "Gt C yr-1", 1),
        ("kt CO2/yr", "Mt CO₂/yr", 1e-3),
        ("million tonnes of CO2 per year", "MtCO2/yr", 1),
        ("Gt CO2-equiv/yr", "MtCO2e/yr", 1000),
        ("kt N2O/yr", "MtN2O/yr", 1e-3),
        ("Tg CH4 yr-1", "Mt CH4/yr", 1),
        ("MW", "mW", 1e9),
        ("million m3", "km³", 1e-3),
        ("TWh/yr", "EJ/yr", 0.0036),
        ("Mha", "km2", 1e4),
        ("wm-2", "W/m2", 1),
        ("kgm-2s-1", "mm d-1", 86400),
        ("kg.m-2.s-1", "MM/DAY", 86400),
        ("kg/(m2 s)", "mm/a", 86400 * 365.25),
        ("kg m^{-2} s^(-1)", "m/day", 86.4),
        ("mm/day", "kg/m2/s", 1 / 86400),
        ("kg m-2", "t/ha", 10),
        ("MUS$2005", "billion US$2005", 1e-3),
        ("10^9 US$2005", "US$2005", 1e9),
        ("10⁹ USD2005", "$2005bn", 1),
        ("1000 US$2005 per capita", "constant 2005 US$/person", 1000),
        ("US$2010/t CO2", "US$2010/tC", 44.009 / 12.011),
        ("deaths per 100,000 people", "Deaths/million people", 10),
        ("1000 persons", "Millions", 1e-3),
        ("percent", "1", 0.01),
    ],
)
def test_conversions(source_unit, target_unit, factor):
    assert get_conversion_factor("x", source_unit, target_unit) == pytest.approx(factor, rel=1e-4)


@pytest.mark.parametrize(
    ("source_unit", "target_unit"),
    [
        ("billion US$2010", "billion US$2005"),
        ("billion EUR2005", "billion US$2005"),
        ("billion US$2005 MER", "billion US$2005 PPP"),
        ("US$2005 per capita", "US$2005"),
        ("USD05", "USD"),
        ("HK$2005", "US$2005"),
        ("MT CO2/yr", "Mt CO2/yr"),
        ("mt CO2/yr", "Mt CO2/yr"),
        ("million tons", "Mt"),
        ("Mt CH4/yr", "Mt CO2/yr"),
        ("ppm CO2-eq", "ppm"),
        ("ppm", "%"),
        ("million", "% of GDP"),
        ("% of consumption", "% of GDP"),
        ("t/ha", "mm"),
        ("mm", "mm/day"),
        ("", "million"),
        ("m?", "m"),
        ("m - s", "m"),
        ("(m", "m"),
        ("m/", "m"),
        ("0 m", "m"),
        ("9**9**9**9 m", "m"),
        ("Mt CO2-equiv/yr", "GtC/yr"),
        ("mm/day", "K"),
        ("degC", "K"),
        ("degF", "degC"),
    ],
)
def test_incompatible_units_are_refused(source_unit, target_unit):
    with pytest.raises(EmulithError, match="x is in"):
        get_conversion_factor("x", source_unit, target_unit)


def test_log_ratio_cancels_price_basis_but_not_inflation():
    assert (
        get_conversion_factor("x", "constant 2017 international $", "billion US$2005", "log_ratio")
        == 1e-9
    )
    with pytest.raises(EmulithError, match="cannot be converted"):
        get_conversion_factor("x", "current US$", "billion US$2005", "log_ratio")


@pytest.mark.parametrize(
    ("source_unit", "target_unit", "expected"),
    [
        ("degrees Celsius", "K", (1, 273.15, False)),
        ("C", "degK", (1, 273.15, False)),
        ("°F", "degC", (5 / 9, -160 / 9, False)),
        ("delta_degC", "K", (1, 0, False)),
        ("mm/month", "mm/day", (1 / DAYS_PER_MONTH, 0, True)),
        ("kg m-2 mon-1", "mm/day", (1 / DAYS_PER_MONTH, 0, True)),
        ("mm/hr", "mm/day", (24, 0, False)),
    ],
)
def test_absolute_conversions(source_unit, target_unit, expected):
    assert get_conversion("x", source_unit, target_unit) == pytest.approx(expected)


def test_fractions_and_multipliers():
    assert all(map(is_fraction_unit, ["% of GDP", "%GDP", "Percent", "fraction_of_GDP", "1"]))
    assert not any(map(is_fraction_unit, ["ppm", "million", "% of yield"]))
    assert split_multiplier("billion US$2005/yr") == (1e9, "US$2005/yr")
    assert split_multiplier("deaths per million") == (1, "deaths per million")


def test_equal_units_do_not_import_pint():
    code = "import sys, emulators.data.units as u; u.get_conversion_factor('x', 'K', 'K')"
    code += "; print(*sys.modules)"
    assert "pint" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_anomaly_converts_from_any_temperature_scale():
    emulator = cases.fit_emulator("ols2i")
    expected = emulator.predict([CLIMATE, ECONOMY]).value
    in_table = FAHRENHEIT.assign(unit="°F")
    np.testing.assert_allclose(emulator.predict([in_table, ECONOMY]).value, expected, atol=1e-9)
    stated = emulator.predict([FAHRENHEIT, ECONOMY], units={"global_temperature": "degF"})
    np.testing.assert_allclose(stated.value, expected, atol=1e-9)


def test_steps_and_their_baseline_are_in_the_callers_units():
    emulator = cases.fit_emulator("ols2i")
    native_state = emulator.start(baseline={"global_temperature": 0, "gdp": [100, 200]})
    converted_state = emulator.start(
        baseline={"global_temperature": 57, "gdp": [0.1, 0.2]},
        units={"global_temperature": "degF", "gdp": "trillion EUR2020"},
    )
    _, expected = emulator.step(
        native_state, {"year": 2020, "global_temperature": 2, "gdp": [150, 300]}
    )
    _, values = emulator.step(
        converted_state, {"year": 2020, "global_temperature": 60.6, "gdp": [0.15, 0.3]}
    )
    np.testing.assert_allclose(values, expected)


@pytest.mark.parametrize(
    ("units", "message"),
    [
        ({"gdp": "US$2005 per capita"}, "cannot be converted"),
        ({"global_temperature": "W/m2"}, "cannot be converted"),
        ({"temperature": "K"}, "Did you mean 'global_temperature'"),
    ],
)
def test_wrong_units_are_refused(units, message):
    with pytest.raises(EmulithError, match=message):
        cases.fit_emulator("ols2i").predict([CLIMATE, ECONOMY], units=units)


def test_unit_is_not_ignored_by_an_emulator_that_states_none():
    emulator = fit(synthetic.build_ensemble(), "ols1", inputs=["global_temperature"], cv=["gcm"])
    with pytest.raises(EmulithError, match="states no unit for global_temperature"):
        emulator.predict(FAHRENHEIT, units={"global_temperature": "degF"})


@pytest.mark.parametrize("case", ["ols2i", "lstm"])
def test_output_as_a_fraction_scales_values_bounds_and_intervals(case):
    emulator, numbers = cases.fit_emulator(case), ["value", "lower", "upper"]
    percent = emulator.predict([CLIMATE, ECONOMY])
    fraction = emulator.in_unit("fraction of GDP").predict([CLIMATE, ECONOMY])
    np.testing.assert_allclose(100 * fraction[numbers], percent[numbers], atol=1e-12)
    assert (set(percent.unit), set(fraction.unit)) == ({"% of GDP"}, {"fraction of GDP"})
    with pytest.raises(EmulithError, match="cannot be converted to 'K'"):
        emulator.in_unit("K")


@pytest.mark.parametrize("target_unit", ["mm3", "km3"])
def test_ambiguous_cubic_megametre_is_refused(target_unit):
    with pytest.raises(EmulithError, match="Mm3"):
        get_conversion_factor("water", "Mm3", target_unit)
