"""The losses that networks record by epoch."""

import numpy as np
import pytest

from tests.support import synthetic
from training import cross_validate
from training.forms.loss_curves import average_losses, sum_losses
from training.forms.neural.trainer import NetworkTrainer


def test_stopped_network_keeps_its_last_losses_and_diverged_one_is_omitted():
    losses = [
        [[4, 2, np.nan, np.nan], [1, 3, np.nan, np.nan]],
        [[8, 6, 4, np.nan], [7, 5, 3, np.nan]],
        [[1, 9, np.nan, np.nan], [1, np.inf, np.nan, np.nan]],
    ]
    columns = average_losses(sum_losses(np.array(losses)))
    assert {name: values.tolist() for name, values in columns.items()} == {
        "epoch": [1, 2, 3],
        "training_loss": [6, 4, 3],
        "stopping_loss": [4, 4, 3],
        "active_networks": [2, 2, 1],
        "best_networks": [1, 0, 1],
    }


@pytest.mark.parametrize("uses_torch", [False, True])
def test_losses_of_untrained_network_equal_the_standardized_variance(monkeypatch, uses_torch):
    monkeypatch.setattr(NetworkTrainer, "needs_torch", lambda *_: uses_torch)
    emulators = {
        "frozen": {"form": "mlp", "epochs": 3, "learning_rate": 1e-9},
        "trained": {"form": "mlp", "epochs": 3},
        "ols1": {},
    }
    result = cross_validate(synthetic.build_ensemble(), {"emulators": emulators, "cv": ["gcm"]})
    losses = result.tables.losses.query("cv == 'gcm'").set_index(["emulator", "epoch"])
    assert losses.index.unique("emulator").tolist() == ["frozen", "trained"]
    # The output layer starts at zero, and the targets have a variance of 1.
    np.testing.assert_allclose(losses.loc["frozen", "training_loss"], 1, rtol=0.25)
    assert (losses.loc[("trained", 3), ["training_loss", "stopping_loss"]] < 0.3).all()
    # Four targets in each of three folds.
    assert losses.loc["trained", "best_networks"].sum() == 12
