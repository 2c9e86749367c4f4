"""The levels, asymmetry and coverage of prediction intervals."""

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats

import emulators
from emulators import EmulithError
from emulators.tables import read_ensemble
from tests.emulators.model.test_serialization import STORED
from tests.support import error_cases
from training import cross_validate, fit
from training.config.sweep import SweepConfig
from training.workflows.sweep.data import read_data

pytestmark = pytest.mark.filterwarnings("ignore::emulators.RangeWarning")
DRIVERS = pd.DataFrame({"year": [2010, 2020, 2030], "warming": [0.5, 1.0, 2.0]})


@pytest.fixture(scope="module")
def skewed_emulator():
    def draw_errors(generator, run_count):
        return generator.exponential(size=(3, run_count, len(error_cases.YEARS))) - 1

    return error_cases.fit_line(*error_cases.build_tables(draw_errors, run_count=60))


@pytest.mark.parametrize("level", [0.5, 0.68, 0.9, 0.95])
def test_interval_ends_are_the_quantiles_of_skewed_errors(skewed_emulator, level):
    table = skewed_emulator.predict(DRIVERS, level=level)
    offsets = [(table[end] - table.value).mean() for end in ("lower", "upper")]
    assert offsets == pytest.approx(np.subtract(stats.expon.interval(level), 1), 0.1, 0.1)
    _, values = skewed_emulator.step(skewed_emulator.start(), {"warming": 2.0})
    expected = table.query("year == 2030")[["lower", "upper"]].T
    np.testing.assert_allclose(skewed_emulator.interval(values, level), expected)


@pytest.mark.parametrize("level", [0, 1.0, 90, "0.9", np.nan])
def test_invalid_level_raises(skewed_emulator, level):
    with pytest.raises(EmulithError, match="`level` must be between 0 and 1"):
        skewed_emulator.predict(DRIVERS, level=level)


def test_other_levels_of_a_version_1_file_are_normal():
    emulator = emulators.load(STORED / "v1-ols2.emu")
    narrow, wide = (emulator.predict(STORED / "drivers.csv", level=p) for p in (0.5, 0.9))
    ratio = stats.norm.ppf(0.75) / stats.norm.ppf(0.95)
    np.testing.assert_allclose(narrow.upper - narrow.value, ratio * (wide.upper - wide.value))


def test_process_intervals_widen_away_from_the_training_runs():
    drivers, impacts = error_cases.build_tables(error_cases.draw_independent_errors, run_count=8)
    warming = impacts.merge(drivers, how="left").warming
    impacts["value"] = np.sin(3 * warming) + 0.02 * (impacts.value - 10 * warming)
    emulator = error_cases.fit_line(drivers, impacts, "gp", sample=80, memory={"means": 3})
    emulator.save("process.emu")
    path = pd.DataFrame({"year": error_cases.YEARS, "warming": np.linspace(0, 5, 40)})
    table = emulators.load("process.emu").predict(path)
    widths = (table.upper - table.lower).groupby(table.year).mean()
    assert widths[2040] > 3 * widths[2005]
    state, values = emulator.step(emulator.start(history=path[:-1]), path.iloc[-1].to_dict())
    expected = table.query("year == 2040")[["lower", "upper"]].T
    np.testing.assert_allclose(emulator.interval(values, state=state), expected, rtol=1e-6)


def test_intervals_from_five_groups_cover_new_groups():
    generator, regions = np.random.default_rng(0), np.arange(300).astype(str)
    slopes = generator.normal(1, 0.3, (len(regions), 45, 1))
    index = pd.MultiIndex.from_product(
        [regions, [f"gcm{i}" for i in range(45)], [1, 2, 3]], names=["region", "gcm", "warming"]
    )
    table = index.to_frame(index=False).assign(value=(slopes * [1, 2, 3]).ravel())
    training_mask = table.gcm.str[3:].astype(int) < 5
    ensemble = read_ensemble(None, table[training_mask])
    emulator = fit(ensemble, "ols1", inputs="warming", cv="gcm")
    assert 0.86 <= emulator.score(None, table[~training_mask]).coverage.mean() <= 0.96


@pytest.mark.parametrize("name", ["fredi_coastal", "fredi_sectors", "glaciermip", "greenland"])
def test_intervals_cover_real_ensembles(shared_data, name):
    directory = shared_data / "ensembles" / name
    config = yaml.safe_load((directory / "sweep.yaml").read_text()) | {"emulators": {"ols2": {}}}
    ensemble = read_data(SweepConfig.parse(config, name), directory)
    del config["data"]
    counts = cross_validate(ensemble, config).tables.coverage
    by_scheme, by_sector = (counts.groupby(key).sum(numeric_only=True) for key in ("cv", "sector"))
    assert (by_scheme.covered / by_scheme["values"]).between(0.85, 0.95).all()
    # One of the five climate models of WindDamage lies far from the others.
    assert (by_sector.covered / by_sector["values"]).drop("WindDamage", errors="ignore").min() > 0.8
