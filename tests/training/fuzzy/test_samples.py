"""The split into training and checking years."""

import pytest

from physics.fuzzy import read_history
from training.fuzzy.samples import build_samples, split_samples


@pytest.mark.parametrize("bootstrap", [False, True])
def test_training_and_checking_blocks_are_disjoint(bootstrap):
    samples = build_samples(read_history())
    split = split_samples(samples, 0, bootstrap)
    training, checking = samples.iloc[split.training_indices], samples.iloc[split.checking_indices]
    assert set(training.block).isdisjoint(checking.block)
    assert len(checking) / len(samples) == pytest.approx(0.25, abs=0.04)
