"""Historical rows begin every scenario that shares their other labels."""

import numpy as np
import pandas as pd
import pytest

from emulators.data.errors import EmulithError
from emulators.tables import read_drivers, read_ensemble


def make_runs(column, marker="historical", history_years=(2000, 2001), future_years=(2002, 2003)):
    """Synthetic runs whose values encode the GCM (hundreds), the SSP (tens) and the year."""
    periods = [(marker, history_years), ("ssp126", future_years), ("ssp585", future_years)]
    rows = [
        (gcm, ssp, year, 100 * gcm_index + 10 * ssp_index + year - 2000)
        for gcm_index, gcm in enumerate("AB")
        for ssp_index, (ssp, years) in enumerate(periods)
        for year in years
    ]
    return pd.DataFrame(rows, columns=["gcm", "ssp", "year", column])


EXPECTED = [[0, 1, 12, 13], [0, 1, 22, 23], [100, 101, 112, 113], [100, 101, 122, 123]]


@pytest.mark.parametrize("marker", ["historical", "Historical Reference"])
def test_history_is_prepended_to_drivers_and_impacts(marker):
    ensemble = read_ensemble(make_runs("warming", marker), make_runs("value", marker))
    assert ensemble.scenarios["ssp"].tolist() == ["ssp126", "ssp585"] * 2
    assert ensemble.drivers.values[..., 0].tolist() == ensemble.values[0].tolist() == EXPECTED
    assert any(f"ssp={marker}" in note for note in ensemble.notes)


def test_history_is_prepended_to_prediction_drivers_in_any_layout():
    long = make_runs("value").assign(variable="warming")
    wide = long.pivot(index=["gcm", "ssp", "variable"], columns="year", values="value")
    separate = [run for _, run in long.groupby("ssp")]
    for source in (long, wide, separate):
        assert sorted(read_drivers(source).values[..., 0].tolist()) == EXPECTED


def test_scenario_values_take_precedence_over_history():
    drivers = read_drivers(make_runs("warming", history_years=(2000, 2001, 2002)))
    assert drivers.values[..., 0].tolist() == EXPECTED


def test_select_keeps_history():
    ensemble = read_ensemble(make_runs("warming"), make_runs("value"), select={"ssp": ["ssp585"]})
    assert ensemble.values[0].tolist() == EXPECTED[1::2]


def test_historical_run_alone_is_a_scenario():
    ensemble = read_ensemble(make_runs("warming"), make_runs("value").query("year < 2002"))
    assert ensemble.drivers.values[..., 0].tolist() == [[0, 1], [100, 101]]


def test_counterfactual_named_historical_is_a_scenario():
    tables = [make_runs(name, history_years=(2002, 2003)) for name in ("warming", "value")]
    assert len(read_ensemble(*tables).scenarios) == 6
    selected = read_ensemble(*tables, select={"ssp": ["ssp126"]})
    assert selected.scenarios["ssp"].tolist() == ["ssp126"] * 2


def test_history_option_overrides_default():
    drivers, impacts = make_runs("warming", "past"), make_runs("value").query("year > 2001")
    ensemble = read_ensemble(drivers, impacts, history={"ssp": "past"})
    assert ensemble.drivers.values[..., 0].tolist() == EXPECTED
    assert read_ensemble(make_runs("warming"), impacts, history={}).drivers.years[0] == 2002
    with pytest.raises(EmulithError, match="Unknown ssp in history 'pats'"):
        read_ensemble(drivers, impacts, history={"ssp": "pats"})


def test_history_without_scenarios_is_reported():
    drivers = make_runs("warming").query("gcm == 'A' or year < 2002")
    with pytest.warns(UserWarning, match="gcm=B, ssp=historical"):
        assert read_drivers(drivers).values[..., 0].tolist() == EXPECTED[:2]


def test_annual_history_keeps_to_the_scenarios_step():
    drivers = make_runs("warming", history_years=range(1998, 2008), future_years=(2010, 2015))
    ensemble = read_ensemble(drivers, make_runs("value", future_years=[2015]).query("year > 2001"))
    np.testing.assert_array_equal(ensemble.drivers.years, [2000, 2005, 2010, 2015])
