"""Saving and loading `model.json`."""

from pathlib import Path

import numpy as np
import pytest

from emulators.data.errors import EmulithError
from physics.fuzzy import load, save

YEARS, EMISSIONS = np.arange(2015, 2020), [11.0] * 5


def test_round_trip_preserves_predictions_and_rules(model):
    save(model, "model.json")
    loaded = load("model.json")
    expected = model.run(model.start(), YEARS, EMISSIONS)
    np.testing.assert_array_equal(loaded.run(loaded.start(), YEARS, EMISSIONS), expected)
    assert loaded.describe_rules() == model.describe_rules()


def test_version_1_file_gives_released_predictions():
    # Release aff3e08 fitted this model to 1975-2014, and computed the expected values.
    model = load(Path(__file__).parent / "stored" / "v1-model.json")
    values = model.run(model.start(), YEARS, EMISSIONS)[:, -1]
    np.testing.assert_allclose(values, [408.84267989545157, 0.8023602998169825], rtol=1e-10)


def test_load_rejects_unknown_format():
    Path("model.json").write_text('{"format": "emulith fuzzy climate model 3"}', encoding="utf-8")
    with pytest.raises(EmulithError, match="its format is 'emulith fuzzy climate model 3'"):
        load("model.json")
