"""Running the fuzzy climate model."""

import numpy as np
import pandas as pd
import pytest

from emulators.data.errors import EmulithError
from physics.fuzzy import ValidityRangeError, read_history

YEARS = np.arange(2015, 2030)


def test_step_run_and_predict_agree(model):
    pathways = np.linspace(model.initial_state.emissions, [10.0, 13.0], 16)[1:].T
    expected = model.run(model.start(), YEARS, pathways)
    state = model.start()
    for index in 4, 9, 14:
        state, values = model.step(state, {"year": YEARS[index], "emissions": pathways[1, index]})
        np.testing.assert_allclose(values, expected[:, 1, index])
    table = model.predict(pd.DataFrame({"year": YEARS, "emissions": pathways[0]}))
    np.testing.assert_allclose(table.value, expected[:, 0].ravel())


@pytest.mark.parametrize(
    ("year", "emissions", "message"),
    [(2030, 11, "valid for 15 years"), (2016, 40, "outside the validity range")],
)
def test_step_outside_validity_range_requires_extrapolate(model, year, emissions, message):
    drivers = {"year": year, "emissions": emissions}
    with pytest.raises(ValidityRangeError, match=message):
        model.step(model.start(), drivers)
    assert np.isfinite(model.step(model.start(extrapolate=True), drivers)[1]).all()


def test_step_rejects_emissions_that_remove_all_co2(model):
    with pytest.raises(EmulithError, match="has no logarithm"):
        model.step(model.start(extrapolate=True), {"year": 2020, "emissions": -5000})


def test_absolute_temperature_history_shifts_output_by_offset(model):
    history = read_history()
    absolute_history = history.assign(temperature=history.temperature + 14).reset_index()
    anomalies = model.run(model.start(), YEARS, [11] * 15)
    absolute = model.run(model.start(history=absolute_history), YEARS, [11] * 15)
    np.testing.assert_allclose(absolute - anomalies, [[0] * 15, [14] * 15], atol=1e-9)
