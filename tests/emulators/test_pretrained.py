import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import emulators
from emulators import pretrained
from emulith.cli import main
from physics.datasets import ssp_forcing
from physics.ebm.two_layer import GCMS, gcm_warming
from physics.impacts import simulate
from tests.support import emulator_cases as cases

pytestmark = pytest.mark.filterwarnings("ignore::emulators.RangeWarning")
SCRIPT = Path(__file__).parents[2] / "scripts" / "build_pretrained.py"
NAMES = ["damages-network", "damages-polynomial", "degree-days", "temperature"]


def test_pretrained_files_are_small_and_listed(capsys):
    assert sum(path.stat().st_size for path in pretrained.list_files().values()) < 10e6
    assert main(["info"]) == 0
    assert set(NAMES) <= set(capsys.readouterr().out.splitlines())


@pytest.mark.parametrize(
    ("name", "origin"),
    list(zip(NAMES, ["not AIM/Hub", "not AIM/Hub", "Niazi", "Synthetic"], strict=True)),
)
def test_card_has_source_range_and_scores(name, origin, capsys):
    assert main(["info", name]) == 0
    card, emulator = " ".join(capsys.readouterr().out.split()), emulators.load(name)
    assert origin in card and "left out: gcm rcp" in card
    assert f"to {emulator.training_range.upper[0]:.4g}" in card
    scores = pd.DataFrame(emulator.card["scores"]).astype({"rsr": float})
    sector = emulator.targets[0].sector
    gcm, rcp = scores[scores.sector == sector].groupby("cv").rsr.median()
    assert f"{sector} {gcm:.3f} {rcp:.3f}" in card


def test_info_describes_a_saved_file():
    cases.fit_emulator("window").save("model.emu")
    assert "the drivers of the last 3 years" in emulators.info("model.emu")


def test_damages_match_the_simulator_with_a_new_seed():
    drivers, impacts = simulate(seed=11)
    drivers = drivers[["global_temperature", "population", "gdp"]]
    for name in NAMES[:2]:
        predicted = emulators.load(name).predict(drivers)
        assert predicted["value"].sizes["sector"] == 10 and predicted["value"].sizes["region"] == 17
        emulated, simulated = (d["value"].sel(sector="total") for d in xr.align(predicted, impacts))
        assert np.sqrt(((emulated - simulated) ** 2).mean()) < 0.25 * simulated.std()


def test_temperature_matches_the_gcm_mean_in_an_unseen_scenario():
    forcing = ssp_forcing().loc["ssp370"].loc[1850:2100].sum(axis=1)
    expected = np.mean([gcm_warming(gcm, forcing) for gcm in GCMS], axis=0)
    table = emulators.load("temperature").predict(forcing.rename("forcing").reset_index())
    np.testing.assert_allclose(table.value[100:], expected[100:], atol=0.15)


def test_temperature_starts_from_rest_under_an_abrupt_forcing():
    drivers = pd.DataFrame({"year": range(1850, 2101), "forcing": 7.4})
    expected = np.mean([gcm_warming(gcm, drivers.forcing) for gcm in GCMS], axis=0)
    np.testing.assert_allclose(expected[[0, 20]], [0.40, 4.01], atol=0.005)
    np.testing.assert_allclose(
        emulators.load("temperature").predict(drivers).value, expected, atol=0.1
    )


def test_in_unit_converts_the_errors_on_the_card():
    percent = emulators.load("damages-polynomial")
    converted = pd.DataFrame(percent.in_unit("fraction of GDP").card["scores"])
    original = pd.DataFrame(percent.card["scores"])
    pd.testing.assert_frame_equal(
        converted, original.assign(rmse=original.rmse / 100, bias=original.bias / 100), atol=0
    )


def test_degree_days_is_reproducible_and_covers_gcam(shared_data):
    rebuilt = runpy.run_path(str(SCRIPT))["build_emulator"]("degree-days", shared_data)
    shipped = emulators.load("degree-days")
    assert rebuilt.card["fingerprint"] == shipped.card["fingerprint"]
    table = shipped.predict(shared_data / "gcam" / "drivers.csv")
    keys = ["gcm", "rcp", "sector", "region", "year"]
    merged = table.merge(pd.read_csv(shared_data / "gcam" / "impacts.csv"), on=keys)
    assert 0.85 < merged.value_y.between(merged.lower, merged.upper).mean() < 0.99
    assert table.lower.min() >= 0
