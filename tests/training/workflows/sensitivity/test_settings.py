from pathlib import Path

import pytest

from emulators.data.errors import EmulithError
from physics.sensitivity import preset
from training.workflows.sensitivity.settings import load_settings


def parse_budget(text):
    Path("budget.yaml").write_text(text)
    return load_settings(None, "budget.yaml").build_budget(Path())


def test_explicit_inputs_match_preset():
    assert (
        preset("ar6").budget.other_forcing
        == parse_budget(
            "{warming: 1, heat_uptake: 0.5, forcing: [1.53, 2.2, 2.91], greenhouse_forcing: 1.71}"
        ).other_forcing
    )
    changed = parse_budget("{preset: lewis-curry-2014, warming: [0.7, 0.8, 0.9]}")
    assert changed.warming.median == 0.8
    assert changed.aerosol_forcing == preset("lewis-curry-2014").budget.aerosol_forcing


def test_series_give_the_change_between_the_periods():
    Path("series.csv").write_text("Time,T,Q\n1900,0,\n1901,0.2,\n2000,1,0.6\n2001,1.2,0.8\n")
    budget = parse_budget("""
        periods: {base: [1900, 1901], final: [2000, 2001]}
        warming: {file: series.csv, year: Time, column: T, error: 0.2}
        heat_uptake: {file: series.csv, year: Time, column: Q, base: 0.1, error: [0.1, 0.3]}
        greenhouse_forcing: 2
        aerosol_forcing: [-1.5, -0.7, -0.2]
        other_forcing: 0.4
    """)
    assert (budget.warming.low, budget.warming.median) == pytest.approx((0.8, 1.0))
    assert (budget.heat_uptake.low, budget.heat_uptake.high) == pytest.approx((0.5, 0.9))


def test_built_in_series_approximate_ar6():
    budget = parse_budget("{preset: ar6, warming: {error: 0.2}, forcing: {error: 0.7}}")
    assert budget.warming.median == pytest.approx(1.03, abs=0.02)
    assert budget.greenhouse_forcing + budget.other_forcing.median == pytest.approx(2.2, abs=0.3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("warming: 1", "also needs heat_uptake, greenhouse_forcing, forcing"),
        ("warmng: 1", "Did you mean 'warming'"),
        ("{preset: ar6, warming: [1, 2]}", "warming: expected a number or"),
        ("{preset: ar6, warming: {}}", "needs `error`"),
        ("{preset: ar6, heat_uptake: {error: 1}}", "give the `file`"),
        ("{preset: ar6, aerosol_forcing: [-2, -1, 0]}", "also needs greenhouse_forcing, other"),
        ("{preset: ar6, forcing: [1, 2, 3], other_forcing: 1}", "or its components"),
        ("{preset: ar6, periods: {base: [1, 2], final: [3, 4]}}", "the preset's periods"),
        ("periods: {base: [1900, 2000], final: [1990, 2010]}", "base ends before"),
    ],
)
def test_invalid_configuration_raises(text, message):
    with pytest.raises(EmulithError, match=message):
        parse_budget(text)
