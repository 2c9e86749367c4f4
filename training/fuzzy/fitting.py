"""Fitting both systems to a history, by the same hybrid learning as the `anfis` form."""

from collections.abc import Callable
from functools import partial

import pandas as pd

from emulators.data.errors import EmulithError, make_unknown_name_error
from physics.fuzzy import FuzzyClimateModel, FuzzyState, FuzzySystem, read_history
from training.fuzzy.empirical import fit_monotone_system, fit_paper_system
from training.fuzzy.physical import fit_physical_system
from training.fuzzy.samples import build_samples, split_samples

METHODS = ("physical", "monotone", "paper")
DEFAULT_METHOD = "physical"
MIN_TRAINING_YEARS = 40
EPOCH_COUNTS = {"next growth": 10, "warming": 50}  # the paper's, by output


def fit(
    history: pd.DataFrame | None = None,
    method: str = DEFAULT_METHOD,
    seed: int = 0,
    *,
    bootstrap: bool = False,
    train_memberships: bool = True,
) -> FuzzyClimateModel:
    """Fit the fuzzy climate model.

    Args:
        history: A table from `read_history`; by default the built-in one.
        method: `physical` conserves carbon, and relaxes temperature towards an increasing function
            of ln CO2. `monotone` makes each system increase with both of the paper's inputs.
            `paper` is unconstrained.
        seed: The seed of the bootstrap, and of the clustering in `monotone` and `paper`.
        bootstrap: Whether to resample the training and the checking blocks with replacement.
        train_memberships: If false, keep the initial fuzzy sets and fit only the consequents.

    Returns:
        The model, which starts from the last year of `history`.

    Raises:
        EmulithError: If `method` is unknown, or `history` has a constant variable or fewer than
            `MIN_TRAINING_YEARS` years.
    """
    history = read_history() if history is None else history
    if method not in METHODS:
        raise make_unknown_name_error("method", method, METHODS)
    if len(history) < MIN_TRAINING_YEARS:
        raise EmulithError(
            f"`history` needs at least {MIN_TRAINING_YEARS} years; got {len(history)}."
        )
    samples = build_samples(history)
    split = split_samples(samples, seed, bootstrap)
    fit_functions: dict[str, Callable[..., FuzzySystem]] = {
        "physical": fit_physical_system,
        "monotone": partial(fit_monotone_system, seed=seed),
        "paper": partial(fit_paper_system, seed=seed),
    }
    # The first epoch fits the consequents before any set has moved.
    carbon, climate = (
        fit_functions[method](samples, split, output, epoch_count if train_memberships else 1)
        for output, epoch_count in EPOCH_COUNTS.items()
    )
    return FuzzyClimateModel(
        carbon, climate, FuzzyState.from_history(history), history["temperature"].to_numpy()
    )
