import numpy as np
import pytest

from emulators.data.errors import EmulithError
from physics.ebm.nonlinear_two_layer import NonlinearTwoLayer
from physics.ebm.one_layer import OneLayer
from physics.ebm.two_layer import GCMS, TwoLayer

YEARS = np.arange(2000, 2041)
FORCING = np.random.default_rng(0).normal(3, 1, (3, len(YEARS)))
MODELS = [
    GCMS["NorESM1-M"],
    TwoLayer(np.array([0.8, 1.0, 1.5]), 8, 100, 0.7),
    OneLayer(8, 2, slow_feedback=-0.5),
    OneLayer(8, 2, feedback_by_temperature=np.array([-0.05, 0, 0.05])),
    NonlinearTwoLayer(8, 1, slow_feedback=-0.3, exchange=0.7, deep_heat_capacity=100),
]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("forcing", [FORCING, FORCING[0]], ids=["batch", "one"])
@pytest.mark.parametrize("gap", [1, 5, 10])
def test_steps_equal_a_full_run_on_interpolated_forcing(model, forcing, gap):
    years, coarse = YEARS[::gap], forcing[..., ::gap]
    annual = np.apply_along_axis(lambda series: np.interp(YEARS, years, series), -1, coarse)
    state, stepped = model.start(), []
    for year, value in zip(years, coarse.T, strict=True):
        state, temperature = model.step(state, {"year": year, "forcing": value})
        stepped.append(temperature)
    np.testing.assert_allclose(np.transpose(stepped), model.run(annual)[..., ::gap], atol=1e-12)


@pytest.mark.parametrize("model", MODELS)
def test_a_batch_can_branch_from_one_history(model):
    state = model.start({"year": YEARS[:-1], "forcing": FORCING[0, :-1]})
    full = np.column_stack([np.tile(FORCING[0, :-1], (3, 1)), FORCING[:, -1]])
    for _ in range(2):
        _, temperature = model.step(state, {"year": YEARS[-1], "forcing": FORCING[:, -1]})
        np.testing.assert_allclose(temperature, model.run(full)[:, -1])
    with pytest.raises(ValueError, match="read-only"):
        state.layers[...] = 0


@pytest.mark.parametrize(
    ("drivers", "message"),
    [
        ({"year": 2000, "forcing": 1}, "already at 2000"),
        ({"year": 2000.5, "forcing": 1}, "a single integer"),
        ({"year": 2001}, "lack 'forcing'"),
        ({"year": 2001, "forcing": np.nan}, "must be finite"),
        ({"year": 2001, "forcing": [1, 2]}, "do not broadcast"),
    ],
)
def test_invalid_steps_are_refused(drivers, message):
    state = MODELS[1].start({"year": [2000], "forcing": [1]})
    with pytest.raises(EmulithError, match=message):
        MODELS[1].step(state, drivers)
