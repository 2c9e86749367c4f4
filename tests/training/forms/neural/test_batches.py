from dataclasses import replace

import numpy as np
import pytest

from tests.support.training_sets import build_training_set
from training.forms.neural.batches import RowSampler, SequenceSampler

RNG = np.random.default_rng(0)
SERIES, VALUES = RNG.normal(size=(12, 8, 2)), RNG.normal(size=(12, 8, 1))
WEIGHTS = np.arange(8.0) * (RNG.random((12, 8)) > 0.3)


@pytest.mark.parametrize(
    "create_sampler",
    [
        lambda training_set: RowSampler(training_set, 0.3, 0, 32),
        lambda training_set: SequenceSampler(training_set, 0.3, 0, 12, None),
        lambda training_set: SequenceSampler(training_set, 0.3, 0, 12, 1),
    ],
)
def test_expected_loss_weights_equal_row_weights(create_sampler):
    training_set = build_training_set(SERIES, VALUES, row_weights=WEIGHTS)
    sampler, validation_mask = (
        create_sampler(training_set),
        training_set.draw_validation_mask(0.3, 0),
    )
    epochs = [sampler.draw_epoch() for _ in range(200)]
    for batches, mask in (
        (epochs, ~validation_mask),
        ([sampler.validation_batches], validation_mask),
    ):
        totals = sum(np.bincount(b.row_indices.ravel(), b.weights.ravel(), 96) for b in batches)
        expected = (WEIGHTS * mask).ravel()
        np.testing.assert_allclose(totals / totals.sum(), expected / expected.sum(), rtol=0.1)


@pytest.mark.parametrize("window", [None, 4])
def test_sequences_begin_at_start_indices(window):
    aligned = build_training_set(SERIES, VALUES, row_weights=WEIGHTS)
    start_indices = np.arange(8) % 3
    rows = np.arange(12)[:, None] + start_indices, np.arange(8)
    series, values, weights = np.full((14, 8, 2), 9.0), np.full((14, 8, 1), 9.0), np.zeros((14, 8))
    series[rows], values[rows], weights[rows] = SERIES, VALUES, WEIGHTS
    ragged = replace(
        build_training_set(series, values), row_weights=weights, start_indices=start_indices
    )
    actual, expected = (SequenceSampler(item, 0.3, 0, 24, window) for item in (ragged, aligned))
    np.testing.assert_allclose(
        actual.inputs[:, 0].reshape(12, 8)[:, 1:],
        expected.inputs[:, 0].reshape(12, 8)[:, 1:],
        atol=1e-6,
    )
    np.testing.assert_allclose(actual.outputs, expected.outputs, atol=1e-6)
    np.testing.assert_array_equal(actual.draw_epoch().weights, expected.draw_epoch().weights)
