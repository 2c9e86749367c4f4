"""The joint noninformative prior for ECS and ocean diffusivity, after Lewis (2013, 2015).

The model is a mixed layer over a semi-infinite diffusive ocean. Its parameters, ECS and the square
root of the diffusivity Kv, map to the observed warming and heat uptake. The noninformative
(Jeffreys) prior is the Jacobian determinant of that map.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.polynomial.hermite_e import hermegauss
from scipy.interpolate import RectBivariateSpline
from scipy.special import erfcx

from emulators.data.errors import EmulithError
from physics.sensitivity.budget import ZERO, Budget, draw_scores
from physics.sensitivity.series import Periods

# Our assumptions: about 75 m of sea water, of 4.1 MJ m-3 K-1, over 71% of the Earth.
OCEAN_HEAT_CAPACITY = 0.71 * 0.13  # W yr m-3 K-1, per unit of the Earth's area
MIXED_LAYER_HEAT_CAPACITY = 75 * OCEAN_HEAT_CAPACITY  # W yr m-2 K-1
DIFFUSIVITY_UNIT = 3155.76  # m2 yr-1 in 1 cm2 s-1

# The cell edges of the parameter grid, in K and cm s-1/2. They also bound the uniform prior.
ECS_EDGES = np.linspace(0.4, 10, 97)
ROOT_DIFFUSIVITY_EDGES = np.linspace(0, 3, 41)
_F2X_NODE_COUNT, _FORCING_BIN_COUNT, _FORCING_DRAW_COUNT = 5, 60, 2**15


class JointPosterior(NamedTuple):
    """Functions on a grid, [ecs, root_diffusivity].

    Attributes:
        ecs: The cell centres in K.
        root_diffusivity: The cell centres of the square root of Kv, in cm s-1/2.
        prior: The noninformative prior, relative to its maximum.
        probabilities: Each cell's posterior probability, under the priors `noninformative` and
            `uniform` (in both parameters).
    """

    ecs: np.ndarray
    root_diffusivity: np.ndarray
    prior: np.ndarray
    probabilities: dict[str, np.ndarray]


def compute_step_response(
    feedback: np.ndarray, root_diffusivity: np.ndarray, time: np.ndarray
) -> np.ndarray:
    """Return the warming in K after a step of 1 W m-2. The arguments broadcast.

    With heat capacity C and ocean coupling b, the Laplace transform of the response is
    1 / (s (C s + b sqrt(s) + feedback)), which is inverted by partial fractions in sqrt(s).

    Args:
        feedback: In W m-2 K-1.
        root_diffusivity: The square root of Kv, in cm s-1/2.
        time: Years since the step.
    """
    coupling = OCEAN_HEAT_CAPACITY * np.sqrt(DIFFUSIVITY_UNIT) * root_diffusivity
    root_discriminant = np.sqrt(coupling**2 - 4 * MIXED_LAYER_HEAT_CAPACITY * feedback + 0j)

    def invert_term(signed_root: np.ndarray) -> np.ndarray:
        rate = (coupling + signed_root) / (2 * MIXED_LAYER_HEAT_CAPACITY)
        return (1 - erfcx(rate * np.sqrt(time))) / rate

    difference = invert_term(-root_discriminant) - invert_term(root_discriminant)
    return (difference / root_discriminant).real


def compute_joint_posterior(budget: Budget, periods: Periods, forcing: pd.Series) -> JointPosterior:
    """Compute the joint prior and posterior of ECS and diffusivity, integrating over the forcing.

    Args:
        budget: The observations, with no pattern effect.
        periods: The budget's periods.
        forcing: Annual forcing by consecutive year, from rest. It is scaled to each value of the
            budget's forcing change, so only its shape matters.

    Raises:
        EmulithError: If `budget` has a pattern effect or an exact warming or heat uptake, or
            `forcing` does not cover `periods`.
    """
    has_errors = budget.warming.half_width and budget.heat_uptake.half_width
    if budget.pattern_effect != ZERO or not has_errors:
        raise EmulithError(
            "The diffusive model needs ranges for warming and heat_uptake, and no pattern_effect."
        )
    ecs, root_diffusivity = map(_compute_centers, (ECS_EDGES, ROOT_DIFFUSIVITY_EDGES))
    f2x_scores, f2x_weights = hermegauss(_F2X_NODE_COUNT)
    f2x_values = budget.f2x.transform_scores(f2x_scores)
    feedback_nodes = np.geomspace(f2x_values[0] / ecs[-1], f2x_values[-1] / ecs[0], 16)
    spline = _fit_response_spline(feedback_nodes, periods, forcing)

    scores = draw_scores(_FORCING_DRAW_COUNT)
    remainder = sum(budget.compute_input(x, scores) for x in ("aerosol_forcing", "other_forcing"))
    remainder_counts, remainder_edges = np.histogram(remainder, _FORCING_BIN_COUNT)

    prior, uniform, noninformative = np.zeros((3, ecs.size, root_diffusivity.size))
    for f2x, f2x_weight in zip(f2x_values, f2x_weights, strict=True):
        feedback = (f2x / ecs)[:, None]
        response = spline.ev(np.log(feedback), root_diffusivity)
        slope = spline.ev(np.log(feedback), root_diffusivity, dy=1)
        # The warming is dF r and the heat uptake dF (1 - feedback r), for the response r. So the
        # Jacobian is dF^2 r |dr/d sqrt(Kv)| |d feedback/d ECS|.
        jacobian = response * np.abs(slope) * feedback / ecs[:, None]
        greenhouse_forcing = budget.greenhouse_forcing * f2x / budget.f2x.median
        forcing_change = greenhouse_forcing + _compute_centers(remainder_edges)
        warming = response[..., None] * forcing_change
        likelihood = budget.warming.compute_density(warming)
        heat_uptake = forcing_change - feedback[..., None] * warming
        likelihood *= budget.heat_uptake.compute_density(heat_uptake)
        prior += f2x_weight * jacobian
        uniform += f2x_weight * (likelihood @ remainder_counts)
        noninformative += (
            f2x_weight * jacobian * (likelihood @ (remainder_counts * forcing_change**2))
        )
    probabilities = {
        "noninformative": noninformative / noninformative.sum(),
        "uniform": uniform / uniform.sum(),
    }
    return JointPosterior(ecs, root_diffusivity, prior / prior.max(), probabilities)


def _fit_response_spline(
    feedback: np.ndarray, periods: Periods, forcing: pd.Series
) -> RectBivariateSpline:
    """Interpolate the warming per unit of forcing change, in log `feedback` and sqrt(Kv)."""
    year_weights = periods.compute_weights(forcing.index)
    # The warming between the periods is linear in the step response at each lag.
    forcing_steps = np.diff(forcing.to_numpy(), prepend=0)
    lag_weights = np.correlate(year_weights, forcing_steps, "full")[len(forcing) - 1 :]
    root_diffusivity = ROOT_DIFFUSIVITY_EDGES[::2]
    step_response = compute_step_response(
        feedback[:, None, None], root_diffusivity[:, None], np.arange(len(forcing)) + 0.5
    )
    response = step_response @ lag_weights / (forcing @ year_weights)
    return RectBivariateSpline(np.log(feedback), root_diffusivity, response)


def _compute_centers(edges: np.ndarray) -> np.ndarray:
    return (edges[1:] + edges[:-1]) / 2
