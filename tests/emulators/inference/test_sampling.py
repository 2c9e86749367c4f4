"""Sampled trajectories, against synthetic errors of known correlation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import emulators
from emulators import EmulithError, RegionMap
from emulators.inference import sampling
from emulators.tables import read_ensemble
from emulith.cli import main
from tests.emulators.model.test_serialization import STORED
from tests.support import emulator_cases, error_cases
from tests.support.error_cases import COMMON_FRACTION, PERSISTENCE, REGIONS, YEARS
from training import cross_validate

DRIVERS = pd.DataFrame({"year": YEARS, "warming": np.linspace(0, 2, len(YEARS))})
TWO_RUNS = pd.concat([DRIVERS.assign(run="a"), DRIVERS.assign(run="b")])


@pytest.fixture(scope="module")
def emulator():
    tables = error_cases.build_tables(error_cases.draw_persistent_errors)
    return error_cases.fit_line(*tables, targets={"loss": {"unit": "% of GDP"}})


def draw_errors(emulator, drivers=DRIVERS, sample_count=2000):
    """Return [sample, region, year]."""
    samples = emulator.sample(drivers, sample_count).value.to_numpy().reshape(sample_count, -1)
    return (samples - emulator.predict(drivers).value.to_numpy()).reshape(sample_count, 3, -1)


def test_samples_have_the_correlation_of_the_errors(emulator):
    errors = draw_errors(emulator)
    assert errors.std() == pytest.approx(1, rel=0.1) and abs(errors.mean()) < 0.1
    correlations = np.corrcoef([errors[:, 0, 10], errors[:, 0, 20], errors[:, 1, 10]])[0, 1:]
    assert correlations == pytest.approx([PERSISTENCE**10, COMMON_FRACTION], abs=0.1)
    stored = emulator.outputs.intervals.correlation.compute_matrix(
        np.r_[0, 0, 1], YEARS[[10, 20, 10]]
    )
    assert stored[0] == pytest.approx([1, *correlations], abs=0.05)


def test_correlation_follows_the_years_of_coarse_drivers(emulator):
    errors = draw_errors(emulator, DRIVERS[::10])
    correlation = np.corrcoef(errors[:, 0, 1], errors[:, 0, 2])[0, 1]
    assert correlation == pytest.approx(PERSISTENCE**10, abs=0.1)


def test_independent_errors_average_out():
    tables = error_cases.build_tables(error_cases.draw_independent_errors)
    means = draw_errors(error_cases.fit_line(*tables)).mean(axis=(1, 2))
    assert means.std() == pytest.approx((3 * len(YEARS)) ** -0.5, rel=0.25)


@pytest.mark.parametrize("name", ["glaciers", "gcam"])
def test_spread_of_a_long_regional_mean_matches_real_errors(shared_data, name):
    paths = shared_data / name / "drivers.csv", shared_data / name / "impacts.csv"
    ensemble = read_ensemble(*paths)
    config = {"inputs": ["global_temperature", "year"], "emulators": {"ols2": {}}, "cv": "gcm"}
    result = cross_validate(ensemble, config)
    late_mask, outputs = ensemble.years > 2050, result.emulators["ols2"].outputs
    values = result.predictions["ols2", "gcm"].astype(float)
    repeated = values.repeat(20, axis=1)
    sampled = outputs.draw_samples(repeated, ensemble.years, np.random.default_rng(0)) - repeated
    for sector in outputs.sectors:
        target_mask = np.array([target.sector == sector for target in ensemble.targets])
        actual, expected = (
            errors[target_mask][..., late_mask].mean(axis=(0, 2)).std()
            for errors in (sampled, ensemble.values - values)
        )
        assert actual == pytest.approx(expected, rel=0.25)


def test_samples_obey_bounds_and_totals():
    drivers, impacts = error_cases.build_tables(error_cases.draw_persistent_errors, run_count=20)
    loss = impacts.assign(value=impacts.value.clip(lower=0))
    gain = impacts.assign(sector="gain", value=-0.5 * impacts.value)
    total = impacts.assign(sector="total", value=loss.value + gain.value)
    targets = {"loss": {"bounds": [0, None]}, "total": {"sum_of": ["loss", "gain"]}}
    emulator = error_cases.fit_line(drivers, pd.concat([loss, gain, total]), targets=targets)
    table = emulator.sample(DRIVERS, 50)
    values = table.pivot(index=["sample", "region", "year"], columns="sector", values="value")
    assert values.loss.min() == 0 and values.gain.min() < 0
    np.testing.assert_allclose(values.total, values.loss + values.gain, atol=1e-12)


def test_samples_depend_on_the_seed_and_not_on_the_batch_size(emulator, monkeypatch):
    table = emulator.sample(TWO_RUNS, 7, seed=3)
    assert not np.allclose(table.value[table.run == "a"], table.value[table.run == "b"])
    assert not np.allclose(table.value, emulator.sample(TWO_RUNS, 7, seed=4).value)
    monkeypatch.setattr(sampling, "BATCH_VALUE_COUNT", 1)
    pd.testing.assert_frame_equal(emulator.sample(TWO_RUNS, 7, seed=3), table, atol=1e-5)


@pytest.mark.parametrize("suffix", [".csv", ".nc"])
def test_command_writes_the_samples_of_the_method(emulator, suffix):
    emulator.save("line.emu")
    TWO_RUNS[TWO_RUNS.run.eq("a") | TWO_RUNS.year.lt(2020)].to_csv("drivers.csv", index=False)
    arguments = ["line.emu", "drivers.csv", "--samples", "12", "--seed", "5", "--out", "s" + suffix]
    assert main(["predict", *arguments]) == 0
    if suffix == ".csv":
        table = pd.read_csv("s.csv")
    else:
        table = xr.load_dataset("s.nc").to_dataframe().dropna(subset="value").reset_index()
    expected, keys = emulator.sample("drivers.csv", 12, seed=5), ["run", "sample", "region", "year"]
    assert len(table) == 12 * 3 * (40 + 19) and table["sample"].max() == 11
    np.testing.assert_allclose(table.sort_values(keys).value, expected.sort_values(keys).value)


def test_samples_follow_units_and_region_maps(emulator):
    table = emulator.sample(DRIVERS, 5)
    converted = emulator.in_unit("fraction of GDP").sample(DRIVERS, 5)
    np.testing.assert_allclose(100 * converted.value, table.value)
    gdp = pd.DataFrame({"region": REGIONS, "gdp": 1.0}).merge(DRIVERS.year, how="cross")
    world = RegionMap(emulator, {"world": REGIONS}).sample([DRIVERS, gdp], 5)
    np.testing.assert_allclose(world.value, table.groupby(["sample", "year"]).value.mean())


@pytest.mark.parametrize("case", emulator_cases.SHAPE_CASES)
def test_samples_have_the_layout_of_predictions(emulator, case):
    model, tables, _ = emulator_cases.build_shape_case(case)
    intervals = emulator.outputs.intervals.select_targets(np.zeros(len(model.targets), int))
    model = replace(model, outputs=replace(model.outputs, intervals=intervals))
    samples = model.sample(tables, 2).query("sample == 1").reset_index(drop=True)
    expected = model.predict(tables).drop(columns=["value", "lower", "upper"])
    pd.testing.assert_frame_equal(samples.drop(columns=["sample", "value"]), expected)


def test_invalid_requests_raise(emulator):
    for count in 0, 2.5:
        with pytest.raises(EmulithError, match="`sample_count` must be an integer from 1"):
            emulator.sample(DRIVERS, count)
    with pytest.raises(EmulithError, match="have a label `sample`"):
        emulator.sample(TWO_RUNS.rename(columns={"run": "sample"}))
    with pytest.raises(EmulithError, match="Fit it again"):
        emulators.load(STORED / "v1-ols2.emu").sample(STORED / "drivers.csv")
