"""The losses of networks by epoch, as sums that can be added over folds and tasks."""

import numpy as np


def sum_losses(losses: np.ndarray) -> np.ndarray:
    """Sum the loss curves of some networks.

    A network that has stopped keeps its last losses, so every epoch sums the same networks. One
    whose last loss is not finite is omitted.

    Args:
        losses: The training and stopping losses, [network, 2, epoch]. NaN after a network stops.

    Returns:
        [4, epoch]: the two sums, the number of networks that trained in each epoch, and the number
        that had their lowest stopping loss in it.
    """
    epochs, active_mask = np.arange(losses.shape[2]), ~np.isnan(losses[:, 1])
    last_epochs = np.maximum.accumulate(active_mask * epochs, axis=1)
    filled = np.take_along_axis(losses, last_epochs[:, None], axis=2)
    finite_mask = np.isfinite(filled).all(axis=(1, 2))
    filled = filled[finite_mask]
    best_counts = np.bincount(filled[:, 1].argmin(axis=1), minlength=len(epochs))
    return np.vstack([filled.sum(axis=0), active_mask[finite_mask].sum(axis=0), best_counts])


def average_losses(loss_sums: np.ndarray) -> dict[str, np.ndarray]:
    """Convert a sum of results of `sum_losses` to columns, up to the last epoch that ran.

    Returns:
        `epoch`, counted from 1; the means `training_loss` and `stopping_loss`; and the counts
        `active_networks` and `best_networks`.
    """
    training, stopping, active_counts, best_counts = loss_sums[:, loss_sums[2] > 0]
    return {
        "epoch": np.arange(1, len(training) + 1),
        "training_loss": training / best_counts.sum(),
        "stopping_loss": stopping / best_counts.sum(),
        "active_networks": active_counts.astype(int),
        "best_networks": best_counts.astype(int),
    }
