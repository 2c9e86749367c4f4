from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import emulators
from emulators import EmulithError, RangeWarning
from emulators.model.serialization import read_archive
from emulators.tables import read_ensemble
from tests.support import emulator_cases as cases
from tests.support import synthetic
from training.fitting import fit

pytestmark = pytest.mark.filterwarnings("error")
(CLIMATE, ECONOMY), IMPACTS = synthetic.build_tables()
BASELINE = {"global_temperature": 0, "gdp": [100, 200]}
IN_RANGE_STEP = {"year": 2020, "global_temperature": 1.0, "gdp": [150, 300]}


@pytest.fixture
def emulator():
    return cases.fit_emulator("ols2i")


def override_warming(years, warming=8.0):
    return CLIMATE.assign(
        global_temperature=CLIMATE.global_temperature.mask(CLIMATE.year.isin(years), warming)
    )


def test_training_drivers_are_in_range_in_single_precision(emulator):
    single = [CLIMATE.astype({"global_temperature": "f4"}), ECONOMY.astype({"gdp": "f4"})]
    assert emulator.predict(single).in_range.all()


def test_rows_outside_are_flagged_with_one_warning(emulator):
    with pytest.warns(RangeWarning, match="in 2020-2021, 2030: global_temperature") as records:
        table = emulator.predict([override_warming([2020, 2021, 2030]), ECONOMY])
    assert [warning.filename for warning in records] == [__file__]
    assert (table.in_range != table.year.isin([2020, 2021, 2030])).all()


def test_batches_warn_once_and_raise_before_the_first_batch(emulator):
    with pytest.warns(RangeWarning) as records:
        assert len(list(emulator.predict_batches([override_warming([2020]), ECONOMY], rows=1))) == 9
    assert len(records) == 1
    climate = CLIMATE.copy()
    climate.loc[climate.index[-1], "global_temperature"] = 288
    with pytest.raises(EmulithError, match="training ranges outside"):
        next(emulator.predict_batches([climate, ECONOMY], rows=1))


def test_regional_input_flags_only_dependent_targets(emulator):
    with pytest.warns(RangeWarning, match=r"gdp\[south\] as a log ratio to 2001"):
        state, _ = emulator.step(
            emulator.start(baseline=BASELINE), IN_RANGE_STEP | {"gdp": [150, 2000]}
        )
    assert list(state.in_range) == [region == "north" for _, region in emulator.targets]


def test_run_warns_once_and_flags_each_step_and_scenario(emulator):
    state, flags = emulator.start(baseline=BASELINE), []
    with pytest.warns(RangeWarning) as records:
        for warming in [1, 8], [8, 8], [1, 1]:
            state, _ = emulator.step(state, IN_RANGE_STEP | {"global_temperature": warming})
            flags.append(state.in_range.all(axis=1).tolist())
    assert [warning.filename for warning in records] == [__file__]
    assert flags == [[True, False], [False, False], [True, True]]


def test_absolute_temperature_for_an_anomaly_requires_extrapolate(emulator):
    kelvins = IN_RANGE_STEP | {"global_temperature": 288.0}
    with pytest.raises(EmulithError, match=r"global_temperature.* 288 .*extrapolate"):
        emulator.step(emulator.start(baseline=BASELINE), kelvins)
    with pytest.raises(EmulithError, match="training ranges outside"):
        cases.fit_emulator("lstm").start(history=[override_warming([2008], 288), ECONOMY])
    with pytest.warns(RangeWarning):
        state, values = emulator.step(emulator.start(baseline=BASELINE, extrapolate=True), kelvins)
    assert np.isfinite(values).all() and not state.in_range.any()


def test_input_beyond_ten_training_ranges_raises(emulator):
    lower, upper = emulator.training_range.lower[0], emulator.training_range.upper[0]
    state = emulator.start(baseline=BASELINE)
    for edge, direction in (lower, lower - upper), (upper, upper - lower):
        with pytest.warns(RangeWarning):
            emulator.step(state, IN_RANGE_STEP | {"global_temperature": edge + 9.9 * direction})
        with pytest.raises(EmulithError):
            emulator.step(state, IN_RANGE_STEP | {"global_temperature": edge + 10.1 * direction})


def test_year_and_constant_input_are_flagged_without_error():
    ensemble = read_ensemble(CLIMATE.assign(sun=1361.0), IMPACTS)
    emulator = fit(ensemble, "ols2", inputs=["global_temperature", "sun", "year"], cv=["gcm"])
    drivers = pd.DataFrame(
        {"year": [2020, 2021, 3000], "sun": [1361, 5, 1361], "global_temperature": 1}
    )
    with pytest.warns(RangeWarning, match="sun spans.*year spans"):
        table = emulator.predict(drivers)
    assert (table.in_range == (table.year == 2020)).all()


def test_values_and_intervals_are_clipped_to_bounds(emulator):
    with pytest.warns(RangeWarning):
        table = emulator.predict([override_warming([2020], -0.7), ECONOMY])
    assert table.value.min() == table.lower.min() == -0.1
    assert ((table.lower <= table.value) & (table.value <= table.upper)).all()


def collect_step_flags(emulator, drivers, history=None):
    """Return each step's `in_range`, for one global input."""
    state, flags = emulator.start(history=history), []
    for row in drivers.to_dict("records"):
        state, _ = emulator.step(state, row)
        flags.append(state.in_range.all())
    return flags


def fit_on_warming(**settings):
    ensemble = read_ensemble(CLIMATE, IMPACTS)
    return fit(ensemble, inputs="global_temperature", cv=[{"random": {"folds": 2}}], **settings)


@pytest.mark.parametrize("settings", [{"form": "ols1"}, {"form": "lstm", **cases.NETWORK}])
def test_training_drivers_are_in_range_in_the_trained_years(settings):
    ensemble = read_ensemble(CLIMATE, IMPACTS[IMPACTS.year >= 2020])
    memory = {"means": 5, "filters": 5, "lags": 3, "cumulative": True}
    fit(ensemble, inputs="global_temperature", memory=memory, **settings).save("model.emu")
    with pytest.warns(RangeWarning, match="in 2001-2019: "):
        table = emulators.load("model.emu").predict(CLIMATE)
    assert (table.in_range == (table.year >= 2020)).all()


@pytest.mark.parametrize("memory", [{"cumulative": True}, {"means": 10}, {"filters": 10}])
def test_memory_of_valid_inputs_can_leave_the_range(memory):
    fit_on_warming(form="ols1", memory=memory).save("model.emu")
    emulator = emulators.load("model.emu")
    peak = emulator.training_range.upper[0]
    drivers = pd.DataFrame({"year": range(2001, 2031), "global_temperature": peak})
    with pytest.warns(RangeWarning, match=r"(sum|mean10|filter10)\(global_temperature\) spans"):
        table = emulator.predict(drivers)
    assert not table.in_range[table.year == 2030].any()
    with pytest.warns(RangeWarning):
        assert (
            collect_step_flags(emulator, drivers) == table.groupby("year").in_range.all().tolist()
        )
    state = emulator.start(history=drivers[:-1])
    with pytest.warns(RangeWarning, match=r"\(global_temperature\) spans"):
        emulator.derivatives(state, {"year": 2030, "global_temperature": 1.0})


@pytest.mark.parametrize(
    ("settings", "flagged_years"),
    [
        ({"form": "ols1", "memory": {"lags": 2}}, [2020, 2022]),
        ({"form": "lstm", "window": 4, **cases.NETWORK}, range(2020, 2024)),
        ({"form": "lstm", **cases.NETWORK}, range(2020, 2031)),
    ],
)
def test_excursion_is_flagged_throughout_the_lookback(settings, flagged_years):
    emulator, years = fit_on_warming(**settings), np.arange(2001, 2031)
    drivers = pd.DataFrame({"year": years, "global_temperature": np.where(years == 2020, 6, 1)})
    expected = pd.Series(~np.isin(years, flagged_years), years)
    with pytest.warns(RangeWarning):
        flags = emulator.predict(drivers).groupby("year").in_range.all()
    assert flags.loc[2010:].tolist() == expected.loc[2010:].tolist()
    history = drivers[years <= 2020]
    for stride in 1, 2:
        later = drivers[years >= 2020 + stride][::stride]
        with pytest.warns(RangeWarning):
            assert collect_step_flags(emulator, later, history) == expected[later.year].tolist()


def test_untrained_year_is_flagged_when_it_is_no_input():
    emulator = fit_on_warming(form="ols1")
    drivers = pd.DataFrame({"year": [1900, 2020, 2031], "global_temperature": 1.0})
    with pytest.warns(RangeWarning, match="in 1900, 2031: year spans"):
        table = emulator.predict(drivers)
    assert (table.in_range == (table.year == 2020)).all()
    with pytest.warns(RangeWarning, match="year spans"):
        assert collect_step_flags(emulator, drivers) == [False, True, False]


def test_trained_years_are_per_target():
    impacts = IMPACTS[(IMPACTS.sector != "heat") | (IMPACTS.year <= 2020)]
    fit(read_ensemble(CLIMATE, impacts), "ols1", inputs="global_temperature").save("model.emu")
    with pytest.warns(RangeWarning, match="year spans"):
        table = emulators.load("model.emu").predict(
            pd.DataFrame({"year": [2025], "global_temperature": 1.0})
        )
    assert (table.in_range == (table.sector != "heat")).all()


@pytest.mark.parametrize("case", ["memory", "lstm", "window", "auto"])
def test_version_1_file_gets_estimated_ranges(case):
    emulator = emulators.load(Path(__file__).parents[2] / "support" / "stored" / f"v1-{case}.emu")
    assert emulator.predict([CLIMATE, ECONOMY]).in_range.all()
    with pytest.warns(RangeWarning):
        table = emulator.predict([override_warming(range(2015, 2025), 20), ECONOMY])
    assert not table.in_range[table.year == 2025].all()


def test_target_that_lacks_runs_has_a_narrower_range():
    impacts = IMPACTS[(IMPACTS.sector != "heat") | (IMPACTS.rcp != "rcp85")]
    fit(read_ensemble(CLIMATE, impacts), "ols1", inputs="global_temperature").save("model.emu")
    maximum = CLIMATE.global_temperature[CLIMATE.rcp != "rcp85"].max()
    drivers = pd.DataFrame({"year": [2020, 2021], "global_temperature": [maximum, maximum + 0.1]})
    with pytest.warns(RangeWarning, match="in 2021: global_temperature"):
        table = emulators.load("model.emu").predict(drivers)
    assert (table.in_range == ((table.sector != "heat") | (table.year == 2020))).all()


@pytest.mark.parametrize(("case", "version"), [("memory", 1), ("filters", 2)])
def test_of_the_memories_only_filters_need_format_version_2(case, version):
    emulator = cases.fit_emulator(case)
    replace(emulator, outputs=replace(emulator.outputs, intervals=None)).save("model.emu")
    assert read_archive("model.emu")[0]["format_version"] == version
