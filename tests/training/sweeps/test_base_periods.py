"""Training and prediction share one rule for base periods. The runs are synthetic."""

import numpy as np
import pandas as pd
import pytest

from emulators import EmulithError
from emulators.tables import read_ensemble
from training.config.sweep import SweepConfig
from training.fitting import fit
from training.sweeps.feature_spec import build_feature_spec

pytestmark = pytest.mark.filterwarnings("ignore::emulators.RangeWarning")
RUNS = pd.MultiIndex.from_product([list("abc"), range(1991, 2051)], names=["run", "year"])
CLIMATE = RUNS.to_frame(index=False)
CLIMATE["temperature"] = 0.03 * (CLIMATE.year - 1991) + np.random.default_rng(0).normal(0, 0.2, 180)
CLIMATE["temperature"] -= CLIMATE.run.map(
    CLIMATE[CLIMATE.year <= 2010].groupby("run").temperature.mean()
)
IMPACTS = CLIMATE[(CLIMATE.year >= 2020) & (CLIMATE.year % 5 == 0)]
IMPACTS = IMPACTS.assign(value=3 * IMPACTS.temperature).drop(columns="temperature")
ABSOLUTE = CLIMATE.assign(temperature=CLIMATE.temperature + 287)
PERIOD = {"relative_to": [1991, 2010]}


def fit_line(drivers, inputs="temperature", **declaration):
    variables = {"temperature": PERIOD | declaration}
    return fit(read_ensemble(drivers, IMPACTS), "ols1", inputs=inputs, variables=variables)


def assert_predicts_impacts(emulator, drivers):
    merged = IMPACTS.merge(emulator.predict(drivers), on=["run", "year"])
    assert len(merged) == len(IMPACTS)
    np.testing.assert_allclose(merged.value_y, merged.value_x, atol=1e-9)


def build_spec(drivers=CLIMATE, **settings):
    config = SweepConfig.parse(settings, "test")
    return build_feature_spec(config.emulator_configs[0], read_ensemble(drivers, IMPACTS), config)


@pytest.mark.parametrize(
    ("first_year", "reason"), [(1992, "only part of"), (2006, "only part of"), (2011, "outside")]
)
def test_uncovered_period_is_refused_in_training_and_prediction(first_year, reason):
    drivers = CLIMATE[CLIMATE.year >= first_year]
    with pytest.raises(EmulithError, match=f"{reason} the base period.*temperature.baseline"):
        fit_line(drivers)
    with pytest.raises(EmulithError, match=f"{reason} the base period.*baseline="):
        fit_line(CLIMATE).predict(drivers)


@pytest.mark.filterwarnings("ignore:.*left out for all scenarios")
def test_one_missing_row_is_refused():
    with pytest.raises(EmulithError, match="1992 to 2050, which covers only part"):
        fit_line(ABSOLUTE.iloc[1:])


@pytest.mark.parametrize(("drivers", "baseline"), [(CLIMATE, 0), (ABSOLUTE, 287)])
def test_declared_baseline_rebases_later_drivers(drivers, baseline):
    assert_predicts_impacts(fit_line(drivers[drivers.year > 2010], baseline=baseline), ABSOLUTE)


def test_baseline_must_agree_with_drivers_that_cover_the_period():
    assert_predicts_impacts(fit_line(CLIMATE, baseline=0), ABSOLUTE)
    with pytest.raises(EmulithError, match="means over it are 287 to 287"):
        fit_line(ABSOLUTE, baseline=0)


def test_regional_baseline_is_matched_by_name():
    late = CLIMATE[CLIMATE.year > 2010]
    drivers = pd.concat([late.assign(region="x", gdp=2.0), late.assign(region="y", gdp=8.0)])
    inputs = [{"variable": "gdp", "regions": "all"}]
    gdp = PERIOD | {"transform": "log_ratio"}
    spec = build_spec(
        drivers, inputs=inputs, variables={"gdp": gdp | {"baseline": {"y": 2, "x": 1}}}
    )
    np.testing.assert_allclose(spec.features[0, 0], np.log([2, 4]))
    with pytest.raises(EmulithError, match="lacks the regions y"):
        build_spec(drivers, inputs=inputs, variables={"gdp": gdp | {"baseline": {"x": 1}}})


@pytest.mark.parametrize("first_year", [1990, 2015])
def test_variables_with_different_years_are_rebased_separately(first_year):
    economy = pd.DataFrame({"year": range(first_year, 2051, 5)}).eval("gdp = year - 1900")
    drivers = [ABSOLUTE, economy]
    emulator = fit_line(drivers, inputs=["temperature", "gdp"])
    assert_predicts_impacts(emulator, drivers)


def test_declarations_merge_field_by_field():
    spec = build_spec(
        variables={"temperature": {"unit": "K"}, "*": PERIOD | {"unit": "degF"}},
        targets={"*": {"sign": "loss"}, "all": {"bounds": [0, 5]}},
    )
    variable, sector = spec.inputs.variables[0], spec.outputs.sectors["all"]
    assert (variable.unit, variable.relative_to) == ("K", (1991, 2010))
    assert (sector.sign, sector.bounds) == ("loss", (0, 5))


def test_transform_and_period_may_come_from_different_declarations():
    variables = {"*": PERIOD, "temperature": {"transform": "log_ratio"}}
    assert build_spec(ABSOLUTE, variables=variables).inputs.variables[0].transform == "log_ratio"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"variables": {"global*": PERIOD}}, "Unknown variable 'global"),
        ({"targets": {"crop*": {"sign": "loss"}}}, "Unknown target 'crop"),
        ({"variables": {"year": PERIOD}}, "year is not re-based"),
        ({"variables": {"temperature": {"baseline": 0}}}, "`baseline` needs `relative_to`"),
    ],
)
def test_declaration_without_effect_is_refused(settings, message):
    with pytest.raises(EmulithError, match=message):
        build_spec(**settings)


@pytest.mark.filterwarnings("error")
def test_absolute_temperatures_without_a_period_warn():
    build_spec(CLIMATE)
    build_spec(ABSOLUTE, variables={"temperature": PERIOD})
    with pytest.warns(UserWarning, match=r"relative_to: \[1991, 2010\]"):
        build_spec(ABSOLUTE)
