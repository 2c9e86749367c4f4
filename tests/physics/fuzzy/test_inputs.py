"""Validation of the history."""

import pytest

from emulators.data.errors import EmulithError
from physics.fuzzy import read_history


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("emissions = emissions * 3.664", "not in GtC/yr"),
        ("concentration = concentration - 300", "must be positive"),
    ],
)
def test_read_history_rejects_values_in_other_units(expression, message):
    with pytest.raises(EmulithError, match=message):
        read_history(read_history().eval(expression).reset_index())
