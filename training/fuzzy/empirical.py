"""The `paper` and `monotone` methods, which use the paper's inputs and no conservation law."""

from dataclasses import replace

import numpy as np
import pandas as pd

from physics.fuzzy.system import FORM, SET_NAMES, FuzzySystem, compute_validity_bounds
from training.forms.anfis.consequents import Consequents
from training.forms.anfis.learning import HybridLearner
from training.forms.anfis.rules import build_cluster_rules, build_genfis3_rules
from training.fuzzy.constraints import MonotoneConsequents
from training.fuzzy.samples import Scaler, Split

INITIAL_STEP = 0.01  # the default of the toolbox that the paper used
RIDGE = 1e-3  # as for the `anfis` form
INPUTS = {"next growth": ("concentration", "emissions"), "warming": ("temperature", "growth")}


def fit_paper_system(
    samples: pd.DataFrame, split: Split, output: str, epoch_count: int, seed: int
) -> FuzzySystem:
    """Fit one system without constraints, from c-means on unscaled annual samples.

    Args:
        samples: The result of `build_samples`.
        split: The checking rows select the epoch.
        output: A key of `INPUTS`.
        epoch_count: The number of epochs of hybrid learning.
        seed: The seed of the clustering.

    Returns:
        The system, in physical units.

    Raises:
        EmulithError: If an input or the output is constant.
    """
    table = samples[[*INPUTS[output], output]]
    scaler = Scaler.from_table(table)
    scaler = replace(scaler, scale=np.ones_like(scaler.scale))
    rows = scaler.scale_table(table)
    training_rows = rows.take(split.training_indices)
    rules = build_genfis3_rules(training_rows, len(SET_NAMES), seed)
    hybrid = HybridLearner(FORM, Consequents(0.0), epoch_count, INITIAL_STEP)
    parameters = hybrid.learn(rules, training_rows, rows.take(split.checking_indices))
    training_inputs = table.to_numpy()[:, :-1]
    return FuzzySystem(
        output, INPUTS[output], scaler.unscale_parameters(parameters), training_inputs
    )


def fit_monotone_system(
    samples: pd.DataFrame, split: Split, output: str, epoch_count: int, seed: int
) -> FuzzySystem:
    """Fit one system whose output increases with both inputs throughout its validity range.

    The arguments, result and errors are those of `fit_paper_system`.
    """
    table = samples[[*INPUTS[output], output]]
    training_inputs = table.to_numpy()[:, :-1]
    if output == "warming":
        # Annual changes are dominated by regression to the mean, which contradicts the constraint.
        table = table.groupby(samples["block"]).transform("mean")
    scaler = Scaler.from_table(table)
    rows = scaler.scale_table(table)
    training_rows = rows.take(split.training_indices)
    rules = build_cluster_rules(training_rows, len(SET_NAMES), FORM.membership, seed)
    bounds = scaler.scale_inputs(compute_validity_bounds(training_inputs))
    hybrid = HybridLearner(FORM, MonotoneConsequents(RIDGE, bounds), epoch_count, INITIAL_STEP)
    parameters = hybrid.learn(rules, training_rows, rows.take(split.checking_indices))
    return FuzzySystem(
        output, INPUTS[output], scaler.unscale_parameters(parameters), training_inputs
    )
