from dataclasses import replace

import numpy as np
import pytest

from emulators.data.errors import EmulithError
from physics.sensitivity import (
    Budget,
    ShiftedLogNormal,
    estimate,
    preset,
)
from tests.support.sensitivity_cases import (
    DRAW_COUNT,
    make_normal,
)


def test_total_forcing_keeps_its_range_and_correlates_with_f2x():
    sampled = estimate(preset("ar6").budget, DRAW_COUNT)
    forcing = sampled.budget.compute_ratio("tcr", sampled.scores).denominator
    assert np.quantile(forcing, [0.05, 0.5, 0.95]) == pytest.approx([1.53, 2.2, 2.91], abs=0.01)
    correlation = np.corrcoef(forcing, sampled.budget.compute_input("f2x", sampled.scores))[0, 1]
    assert correlation == pytest.approx(1.71 * 0.47 / 3.93 / 0.69, abs=0.01)


def test_invalid_inputs_raise():
    budget = preset("ar6").budget
    with pytest.raises(EmulithError, match="Did you mean 'otto-2013'"):
        preset("otto2013")
    with pytest.raises(EmulithError, match="increasing"):
        ShiftedLogNormal(2, 1, 3)
    with pytest.raises(EmulithError, match="positive warming"):
        replace(budget, warming=make_normal(-1, 0.1))
    with pytest.raises(EmulithError, match="must be wider"):
        Budget.from_total(budget.warming, budget.heat_uptake, budget.f2x, make_normal(2, 0.1), 2)
