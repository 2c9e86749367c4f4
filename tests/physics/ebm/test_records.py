from pathlib import Path

import pytest

from emulators.data.errors import EmulithError
from physics.ebm.records import read_forcing, read_model_runs, read_observations, select_history


def write_csv(text):
    Path("table.csv").write_text(text.replace(" ", "\n"))
    return "table.csv"


def test_bounds_become_a_standard_error_in_any_order_of_rows():
    table = read_observations(write_csv("year,temperature,lower,upper 2001,2,1,4.92 2000,1,1,1"))
    assert table.index.tolist() == [2000, 2001]
    assert table["standard_error"].tolist() == pytest.approx([0, 1])


def test_blank_outside_period_is_ignored():
    table = read_observations(write_csv("year,temperature 2000,1 2001,2 2002,"), (2000, 2001))
    assert table["temperature"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("year,anomaly 2000,1 2001,2", "It has year, anomaly"),
        ("year,temperature,lower 2000,1,0 2001,2,1", "both lower and upper"),
        ("year,temperature 2000,1 2002,2", "2000 is followed by 2002"),
        ("year,temperature 2000,1 2000,2", "2000 is followed by 2000"),
        ("year,temperature 2000,1 2001,", "temperature is missing .* 2001"),
        ("year,temperature,standard_error 2000,1,0 2001,2,-1", "negative uncertainty in 2001"),
    ],
)
def test_bad_observations_are_refused(text, message):
    with pytest.raises(EmulithError, match=message):
        read_observations(write_csv(text))


def test_a_period_beyond_the_record_is_refused():
    with pytest.raises(EmulithError, match="HadCRUT5 has only 1850-2022"):
        read_observations(period=(1850, 2030))


def test_history_is_required_when_scenarios_differ():
    forcing = read_forcing(write_csv("scenario,year,total a,2000,1 a,2001,2 b,2000,1 b,2001,3"))
    assert select_history(forcing, 2000, None)["total"].tolist() == [1]
    assert select_history(forcing, 2001, "b")["total"].tolist() == [1, 3]
    with pytest.raises(EmulithError, match="Set history"):
        select_history(forcing, 2001, None)


def test_historical_rows_precede_each_scenario_of_their_model():
    rows = "a,historical,2000,1 a,historical,2001,9 a,low,2001,2 a,high,2002,3 b,low,1,4 b,low,2,5"
    runs = read_model_runs(write_csv(f"model,scenario,year,temperature {rows}"))
    assert {key: series.to_dict() for key, series in runs.items()} == {
        ("a", "low"): {2000: 1, 2001: 2},
        ("a", "high"): {2000: 1, 2001: 9, 2002: 3},
        ("b", "low"): {1: 4, 2: 5},
    }


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,historical,2000,1 a,low,2002,2", "model a, scenario low .* 2000 is followed by 2002"),
        ("a,historical,2000,1 a,historical,2001,2", "model a has no scenario other than"),
        ("a,low,2000,1 ,low,2001,2", "each with a model"),
    ],
)
def test_invalid_model_runs_are_refused(rows, message):
    with pytest.raises(EmulithError, match=message):
        read_model_runs(write_csv(f"model,scenario,year,temperature {rows}"))
