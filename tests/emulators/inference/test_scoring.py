"""Scores on new runs."""

import numpy as np
import pandas as pd
import pytest

from emulators import EmulithError
from emulith.cli import main
from emulith.commands import score as command
from tests.support import emulator_cases, error_cases, synthetic

pytestmark = pytest.mark.filterwarnings("ignore::emulators.RangeWarning")
DRIVERS, IMPACTS = error_cases.build_tables(error_cases.draw_independent_errors, 1, 30)


@pytest.fixture(scope="module")
def emulator():
    tables = error_cases.build_tables(error_cases.draw_independent_errors, run_count=30)
    return error_cases.fit_line(*tables, targets={"loss": {"unit": "% of GDP"}})


def compute_expected_scores(predictions, impacts, keys):
    table = predictions.merge(impacts, on=keys, suffixes=("", "_simulated"))
    emulated, simulated = table.value, table.value_simulated
    rmse = np.sqrt(np.mean((emulated - simulated) ** 2))
    return {
        "r": emulated.corr(simulated),
        "rmse": rmse,
        "rsr": rmse / simulated.std(ddof=0),
        "bias": (emulated - simulated).mean(),
        "coverage": simulated.between(table.lower, table.upper).mean(),
        "in_range": table.in_range.mean(),
        "values": len(table),
    }


def test_scores_follow_their_definitions(emulator):
    scores = emulator.score(DRIVERS, IMPACTS.sample(frac=1, random_state=0), level=0.5)
    predictions = emulator.predict(DRIVERS, level=0.5).query("region == 'north'")
    expected = compute_expected_scores(predictions, IMPACTS, ["run", "region", "year"])
    assert scores.region.tolist() == error_cases.REGIONS
    assert scores.iloc[1, 2:].to_dict() == pytest.approx(expected)
    assert scores.coverage.mean() == pytest.approx(0.5, abs=0.04)


def test_base_period_and_memory_use_drivers_before_the_impacts():
    emulator, (drivers, impacts) = emulator_cases.fit_emulator("memory"), synthetic.build_tables()
    sector, region = emulator.targets[1]
    impacts = impacts[
        (impacts.year > 2020) & (impacts.sector == sector) & (impacts.region == region)
    ]
    keys = ["gcm", "rcp", "sector", "region", "year"]
    expected = compute_expected_scores(emulator.predict(drivers), impacts, keys)
    assert emulator.score(drivers, impacts).iloc[0, 2:].to_dict() == pytest.approx(expected)


def test_impacts_may_hold_the_drivers_and_use_other_units_and_spellings(emulator):
    table = IMPACTS.merge(DRIVERS).assign(unit="fraction of GDP")
    table = table.assign(value=table.value / 100, region=table.region.str.upper())
    with pytest.warns(UserWarning, match="Treated as global"):
        scores = emulator.score(None, table)
    pd.testing.assert_frame_equal(scores, emulator.score(DRIVERS, IMPACTS))


@pytest.mark.filterwarnings("error::emulators.RangeWarning")
def test_years_without_impacts_are_not_range_checked(emulator):
    drivers = DRIVERS.assign(warming=DRIVERS.warming.where(DRIVERS.year > 2001, -1))
    scores = emulator.score(drivers, IMPACTS.query("2010 <= year < 2020"))
    assert scores["values"].tolist() == [300] * 3 and (scores.in_range == 1).all()


def test_unknown_targets_are_reported(emulator):
    with pytest.warns(UserWarning, match="not scored: loss/south"):
        scores = emulator.score(DRIVERS, IMPACTS.replace({"east": "south"}))
    assert scores.region.tolist() == ["north", "west"]
    with pytest.raises(EmulithError, match="none of the impacts' targets"):
        emulator.score(DRIVERS, IMPACTS.assign(sector="crops"))


@pytest.mark.parametrize("has_mlflow", [True, False])
def test_command_prints_writes_and_logs_the_scores(emulator, monkeypatch, capsys, has_mlflow):
    logged_runs = []
    monkeypatch.setattr(command, "find_spec", lambda name: has_mlflow)
    monkeypatch.setattr("training.tracking.log_command", lambda *run: logged_runs.append(run))
    emulator.save("line.emu")
    DRIVERS.to_csv("drivers.csv", index=False)
    IMPACTS.to_csv("impacts.csv", index=False)
    assert main(["score", "line.emu", "drivers.csv", "impacts.csv", "--out", "scores.csv"]) == 0
    expected = emulator.score(DRIVERS, IMPACTS)
    pd.testing.assert_frame_equal(pd.read_csv("scores.csv"), expected)
    assert f"{expected.rsr.median():.3g}" in capsys.readouterr().out
    logged_coverages = [run[2]["coverage"] for run in logged_runs]
    assert logged_coverages == pytest.approx([expected.coverage.mean()] if has_mlflow else [])
