import numpy as np
import pytest

from emulators.data.errors import EmulithError
from physics import damages


def test_weitzman_matches_its_calibration_points():
    assert damages.compute_loss_fraction("weitzman", [2, 6, 12]) == pytest.approx(
        [0.01, 0.5, 0.99], abs=2e-4
    )


def test_dice_loses_2_1_percent_at_3_kelvin():
    assert damages.compute_loss_fraction("dice", 3) == pytest.approx(0.021, abs=5e-4)


@pytest.mark.parametrize("function", damages.DAMAGE_FUNCTIONS)
def test_losses_increase_from_zero_to_at_most_one(function):
    losses = damages.compute_loss_fraction(function, np.linspace(-5, 30, 100))
    assert losses[0] == 0 and 0.99 < losses[-1] <= 1 and (np.diff(losses) >= 0).all()


def test_a_constant_loss_is_a_geometric_series_from_the_present():
    assert pytest.approx({"standard": 0.04255, "patient": 0.02855}) == damages.DISCOUNT_RATES
    years = np.arange(1850, 4000)
    value = damages.compute_present_value(np.full(len(years), 0.01), years, 0.04255)
    assert value == pytest.approx(0.8 / (1 - 1.019 / 1.04255))


def test_a_misspelt_function_gets_a_suggestion():
    with pytest.raises(EmulithError, match="Did you mean 'weitzman'"):
        damages.compute_loss_fraction("weitzmann", 2)
