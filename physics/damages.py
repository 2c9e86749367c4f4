"""Aggregate damage functions, and the present value of the losses that they give."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from emulators.data.errors import make_unknown_name_error

# Growth of consumption per year and the elasticity of its marginal utility (Cael et al. 2022).
GROWTH = 0.019
ELASTICITY = 1.45
# Ramsey's rule, with a pure time preference of 1.5% and 0.1%. The paper prints 2.955% for the
# second, which its own ingredients do not give.
DISCOUNT_RATES = {"standard": 0.015 + ELASTICITY * GROWTH, "patient": 0.001 + ELASTICITY * GROWTH}
# Our assumptions: trillion US$ a year in the present year, with a constant population after it.
PRESENT_YEAR = 2020
CONSUMPTION = 80.0


def _compute_weitzman_loss(warming: np.ndarray) -> np.ndarray:
    return 1 - 1 / (1 + (warming / 20.46) ** 2 + (warming / 6.081) ** 6.754)


def _compute_quadratic_loss(coefficient: float, warming: np.ndarray) -> np.ndarray:
    return np.minimum(coefficient * warming**2, 1.0)


DAMAGE_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "weitzman": _compute_weitzman_loss,  # Weitzman 2012
    "dice": partial(_compute_quadratic_loss, 0.00236),  # DICE-2016R
    # Howard and Sterner 2017: without catastrophes, with them, and with productivity as well.
    "howard_sterner": partial(_compute_quadratic_loss, 0.007438),
    "howard_sterner_catastrophic": partial(_compute_quadratic_loss, 0.010038),
    "howard_sterner_productivity": partial(_compute_quadratic_loss, 0.01145),
}


def compute_loss_fraction(function: str, warming: ArrayLike) -> np.ndarray:
    """Evaluate a damage function.

    Args:
        function: A key of `DAMAGE_FUNCTIONS`.
        warming: K above pre-industrial. Cooling causes no loss.

    Returns:
        The fraction of output lost, from 0 to 1, with the shape of `warming`.

    Raises:
        EmulithError: If `function` is unknown.
    """
    if function not in DAMAGE_FUNCTIONS:
        raise make_unknown_name_error("damage function", function, DAMAGE_FUNCTIONS)
    return DAMAGE_FUNCTIONS[function](np.maximum(warming, 0.0))


def compute_present_value(losses: np.ndarray, years: ArrayLike, discount_rate: float) -> np.ndarray:
    """Discount the losses of consumption from `PRESENT_YEAR` on.

    Args:
        losses: The fraction lost in each year, [..., year].
        years: The calendar years, [year].
        discount_rate: Per year.

    Returns:
        The present value in trillion US$, [...].
    """
    elapsed_years = np.asarray(years) - PRESENT_YEAR
    discounted_consumption = CONSUMPTION * ((1 + GROWTH) / (1 + discount_rate)) ** elapsed_years
    return losses @ np.where(elapsed_years >= 0, discounted_consumption, 0.0)
