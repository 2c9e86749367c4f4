"""The initial fuzzy sets: one rule for each cluster, or for each grid cell."""

from dataclasses import dataclass

import numpy as np

from emulators.forms.anfis import Membership
from training.forms.anfis.samples import SampleStack

# A Gaussian falls to one half at this many of its widths, and a bell at one.
HALF_MAXIMUM_WIDTH = np.sqrt(2 * np.log(2))
INITIAL_STEEPNESS = 2.0


@dataclass(frozen=True, eq=False)
class Rules:
    """The initial fuzzy sets of a stack of systems.

    Attributes:
        premises: The membership parameters, each [model, input, rule].
        ties: A mask [input, rule, rule] of the rules that share a fuzzy set, or None if none do.
    """

    premises: dict[str, np.ndarray]
    ties: np.ndarray | None = None


def build_grid_rules(samples: SampleStack, set_count: int, membership: Membership) -> Rules:
    """Build a rule for each combination of evenly spaced fuzzy sets, which cross at one half.

    Args:
        samples: The rows whose range the sets cover.
        set_count: The number of sets for each input.
        membership: The shape of the sets.

    Returns:
        `set_count` to the power of the input count rules for each system.
    """
    model_count, input_count = len(samples.outputs), samples.inputs.shape[1]
    cells = np.indices([set_count] * input_count).reshape(input_count, -1)
    minimum = samples.inputs.min(axis=-1, keepdims=True)
    spacing = (samples.inputs.max(axis=-1, keepdims=True) - minimum) / (set_count - 1)
    centers = np.broadcast_to(minimum + spacing * cells, (model_count, *cells.shape))
    widths = np.broadcast_to(spacing / 2 / HALF_MAXIMUM_WIDTH, centers.shape)
    return Rules(_build_premises(centers, widths, membership), cells[:, :, None] == cells[:, None])


def build_cluster_rules(
    samples: SampleStack, rule_count: int, membership: Membership, seed: int
) -> Rules:
    """Build a rule for each fuzzy c-means cluster of the inputs and the output together.

    The output has the weight of all inputs combined. Otherwise many inputs would dominate it, and
    all clusters would converge to the mean.

    Args:
        samples: The standardised rows to cluster.
        rule_count: The number of clusters.
        membership: The shape of the sets.
        seed: The seed of the initial partition.

    Returns:
        The rules of each system.
    """
    inputs = np.broadcast_to(samples.inputs, (len(samples.outputs), *samples.inputs.shape[1:]))
    clusters = [
        _cluster_samples(*arrays, rule_count, seed)
        for arrays in zip(inputs, samples.outputs, strict=True)
    ]
    centers, widths = (np.stack(arrays) for arrays in zip(*clusters, strict=True))
    return Rules(_build_premises(centers, widths, membership))


def build_genfis3_rules(samples: SampleStack, rule_count: int, seed: int) -> Rules:
    """Build Gaussian rules by the published description of MATLAB's genfis3.

    Nothing is scaled, so the variable with the largest variance determines the clusters.

    Args:
        samples: The rows of one system.
        rule_count: The number of clusters.
        seed: The seed of the initial partition.

    Returns:
        The rules of that system.
    """
    from skfuzzy.cluster import cmeans

    points = np.vstack([samples.inputs[0], samples.outputs])
    initial_degrees = np.random.default_rng(seed).random((rule_count, len(samples)))
    means, degrees, *_ = cmeans(points, rule_count, 2, 1e-5, 100, init=initial_degrees)
    centers = means[:, :-1].T
    widths = _estimate_widths(samples.inputs[0], centers, degrees.clip(max=1 - 1e-12))
    return Rules(_build_premises(centers[None], widths[None], "gaussian"))


def _cluster_samples(
    inputs: np.ndarray, outputs: np.ndarray, rule_count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres and Gaussian widths [input, rule] of one system."""
    # scikit-fuzzy takes a second to import, which a sweep of other forms should not pay.
    from skfuzzy.cluster import cmeans

    points = np.vstack([inputs, np.sqrt(len(inputs)) * outputs])
    quantile_bins = outputs.argsort(kind="stable").argsort() * rule_count // len(outputs)
    noise = np.random.default_rng(seed).random((rule_count, len(outputs)))
    initial_degrees = (quantile_bins == np.arange(rule_count)[:, None]) + 0.1 * noise
    means, degrees, *_ = cmeans(points, rule_count, 2, 1e-2, 20, init=initial_degrees)
    centers = means[:, :-1].T
    # A rule multiplies one Gaussian for each input, so each must be wider.
    return centers, _estimate_widths(inputs, centers, degrees.clip(max=0.99)) * np.sqrt(len(inputs))


def _estimate_widths(inputs: np.ndarray, centers: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Return the mean over points of the width at which a Gaussian equals the point's degree."""
    z_scores = np.sqrt(-2 * np.log(degrees.clip(1e-300)))
    return (np.abs(inputs[:, None] - centers[..., None]) / z_scores).mean(axis=-1)


def _build_premises(
    centers: np.ndarray, widths: np.ndarray, membership: Membership
) -> dict[str, np.ndarray]:
    # A constant input gets the same set in every rule, which then has no effect on their weights.
    widths = np.where(widths > 1e-9, widths, 1.0)
    if membership == "gaussian":
        return {"centers": centers, "widths": widths}
    steepness = np.full(widths.shape, INITIAL_STEEPNESS)
    return {"centers": centers, "widths": HALF_MAXIMUM_WIDTH * widths, "steepness": steepness}
