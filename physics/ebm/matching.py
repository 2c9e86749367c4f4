"""Parameters and forcing that give an energy-balance model a sampled energy budget."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from emulators.data.errors import EmulithError
from physics import datasets
from physics.ebm.one_layer import OneLayer
from physics.ebm.two_layer import (
    RCP_DOUBLING_FORCING,
    TYPICAL_HEAT_CAPACITIES,
    TwoLayer,
    compute_ramp_response,
)
from physics.sensitivity.series import Periods

SEARCH_BOUNDS = (1e-3, 1e2)  # W m-2 K-1, for a feedback or an exchange
BISECTION_COUNT = 40
# In K. The two-layer model needs a positive feedback parameter, so a higher ECS is reduced to this.
MAX_ECS = 100.0
# The built-in RCP table has no components. Our assumption: an RCP's aerosol forcing has the time
# course of the SSP with the same forcing in 2100.
SSP_BY_RCP = {"rcp26": "ssp126", "rcp45": "ssp245", "rcp60": "ssp460", "rcp85": "ssp585"}
# In W m-2. A smaller aerosol change between the periods cannot absorb the forcing's error.
MIN_AEROSOL_CHANGE = 0.2


def two_layer_matching(
    ecs: ArrayLike,
    tcr: ArrayLike,
    f2x: ArrayLike = RCP_DOUBLING_FORCING,
    doubling_forcing: float = RCP_DOUBLING_FORCING,
) -> TwoLayer:
    """Build two-layer members with typical heat capacities and the requested sensitivities.

    Args:
        ecs: In K; it sets the feedback. Above `MAX_ECS` it is reduced to that, with a warning.
        tcr: In K; it sets the exchange. An unattainable value is replaced by the nearest
            attainable one, with a warning.
        f2x: Each member's forcing by doubled CO2, in W m-2.
        doubling_forcing: The forcing by doubled CO2 in the series that the model will run under.

    Returns:
        A model whose members have the broadcast shape of the arguments.

    Raises:
        EmulithError: If a value is not positive, or `tcr` or `f2x` is infinite.
    """
    ecs = np.asarray(ecs, dtype=float)
    if (clipped_mask := ecs > MAX_ECS).any():
        warnings.warn(
            f"{clipped_mask.sum()} of {ecs.size} samples have an ECS above {MAX_ECS:g} K or an "
            f"unstable feedback. They run with an ECS of {MAX_ECS:g} K.",
            stacklevel=2,
        )
    ecs = _parse_positive("ecs", np.minimum(ecs, MAX_ECS))
    tcr, f2x = _parse_positive("tcr", tcr), _parse_positive("f2x", f2x)
    feedback, scale = f2x / ecs, f2x / doubling_forcing

    def build_model(exchange: np.ndarray) -> TwoLayer:
        return TwoLayer(feedback, *TYPICAL_HEAT_CAPACITIES, exchange, forcing_scale=scale)

    return build_model(_solve_for_tcr(lambda x: build_model(x).compute_tcr(doubling_forcing), tcr))


def one_layer_matching(
    tcr: ArrayLike,
    heat_capacity: float | np.ndarray = TYPICAL_HEAT_CAPACITIES[0],
    doubling_forcing: float = RCP_DOUBLING_FORCING,
) -> OneLayer:
    """Build linear one-layer members with the requested TCR. They cannot also match an ECS.

    Args:
        tcr: In K; it sets the feedback. An unattainable value is replaced by the nearest
            attainable one, with a warning.
        heat_capacity: In W yr m-2 K-1.
        doubling_forcing: The forcing by doubled CO2 in the series that the model will run under.

    Raises:
        EmulithError: If `tcr` is not positive and finite.
    """

    def compute_tcr(feedback: np.ndarray) -> np.ndarray:
        return doubling_forcing / feedback * compute_ramp_response(feedback / heat_capacity)

    return OneLayer(heat_capacity, _solve_for_tcr(compute_tcr, _parse_positive("tcr", tcr)))


def match_rcp_forcing(
    model: OneLayer | TwoLayer, warming: np.ndarray, periods: Periods, years: pd.Index
) -> np.ndarray:
    """Rescale the RCPs' aerosol forcing so that each member has its sample's historical forcing.

    A sample's forcing change is F2x `warming` / TCR. That formula treats history as a 70-year
    ramp, so the change is solved for in the model, which makes the warming exact. Aerosols dominate
    the forcing's error, so the difference from the RCPs follows their time course.

    Args:
        model: Linear members, [member], with the samples' sensitivities.
        warming: The samples' warming between `periods` in K, [member]. It is matched under the
            mean of the RCPs, which diverge after 2005.
        periods: The periods of the energy budget.
        years: The consecutive years of the runs, which start from rest.

    Returns:
        Forcing in W m-2, [member, rcp, year].

    Raises:
        EmulithError: If `years` does not cover `periods`, or the aerosol forcing changes by less
            than `MIN_AEROSOL_CHANGE` between them.
    """
    total = datasets.rcp_forcing().loc[years]
    ssp_names = [SSP_BY_RCP[rcp] for rcp in total]
    aerosol = datasets.ssp_forcing().aerosol.unstack("ssp").loc[years, ssp_names]
    weights = periods.compute_weights(years)
    if abs(aerosol_change := aerosol.mean(axis=1) @ weights) < MIN_AEROSOL_CHANGE:
        raise EmulithError(
            f"Aerosol forcing changes by {aerosol_change:.2f} W/m2 between the periods "
            f"{periods.base} and {periods.final}; matching the samples' forcing needs at least "
            f"{MIN_AEROSOL_CHANGE}. Use an earlier base period, or remove the column `warming`."
        )
    total_warming, aerosol_warming = (model.run(x.mean(axis=1)) @ weights for x in (total, aerosol))
    factors = (warming - total_warming) / aerosol_warming
    return total.to_numpy().T + factors[:, None, None] * aerosol.to_numpy().T


def _parse_positive(name: str, values: ArrayLike) -> np.ndarray:
    array = np.asarray(values, dtype=float)
    if (invalid_mask := ~(np.isfinite(array) & (array > 0))).any():
        raise EmulithError(f"{name} must be positive and finite, not {array[invalid_mask][0]}.")
    return array


def _solve_for_tcr(
    compute_tcr: Callable[[np.ndarray], float | np.ndarray], tcr: np.ndarray
) -> np.ndarray:
    """Return the argument at which the decreasing `compute_tcr` is nearest to `tcr`."""
    low, high = (np.asarray(bound) for bound in SEARCH_BOUNDS)
    for _ in range(BISECTION_COUNT):
        middle = np.sqrt(low * high)
        above_mask = compute_tcr(middle) > tcr
        low, high = np.where(above_mask, middle, low), np.where(above_mask, high, middle)
    if (unmatched_mask := ~np.isclose(compute_tcr(low), tcr)).any():
        warnings.warn(
            f"{unmatched_mask.sum()} of {unmatched_mask.size} samples have a TCR that the model "
            "cannot attain, such as one too close to its ECS. They run with the nearest attainable "
            "TCR.",
            stacklevel=3,
        )
    return low
