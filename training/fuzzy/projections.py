"""Projections under emission pathways, with intervals from out-of-sample forecast errors."""

import warnings
from statistics import NormalDist

import numpy as np
import pandas as pd

from emulators.data.ensemble import Drivers
from emulators.data.errors import EmulithError
from emulators.tables import build_impacts_frame
from physics.fuzzy import HORIZON_YEARS, FuzzyClimateModel, ValidityRangeError

INTERVAL_LEVEL = 0.9


def project_pathways(
    model: FuzzyClimateModel, pathways: Drivers, until: int | None, extrapolate: bool
) -> pd.DataFrame:
    """Project every year after the history, with emissions interpolated linearly.

    Args:
        model: The fitted model.
        pathways: The result of `read_pathways`.
        until: The last year. By default the projections end after `HORIZON_YEARS` or, with a
            warning, in the last year in which every pathway is within the validity range.
        extrapolate: Whether to continue beyond the horizon and the validity range.

    Returns:
        A table in the impacts layout.

    Raises:
        ValidityRangeError: If `until`, or the first projected year, is not valid.
        EmulithError: If `until` is not between the end of the history and that of `pathways`.
    """
    state = model.start(extrapolate=extrapolate)
    pathway_end = pathways.years[-1]
    end_year = min(pathway_end, state.year + HORIZON_YEARS) if until is None else until
    if not state.year < end_year <= pathway_end:
        raise EmulithError(
            f"Cannot project until {end_year}: `history` ends in {state.year}, and `emissions` in "
            f"{pathway_end}."
        )
    years = np.arange(state.year, end_year) + 1
    future_mask = pathways.years > state.year
    known_years = [state.year, *pathways.years[future_mask]]
    emissions = np.array(
        [
            np.interp(years, known_years, [state.emissions, *pathway[future_mask, 0]])
            for pathway in pathways.values
        ]
    )
    try:
        values = model.run(state, years, emissions)
    except ValidityRangeError as error:
        if until is not None or error.year == years[0]:
            raise
        warnings.warn(f"The projections stop in {error.year - 1}. {error}", stacklevel=3)
        return project_pathways(model, pathways, error.year - 1, extrapolate)
    return build_impacts_frame(pathways.scenarios, model.targets, years, {"value": values})


def add_intervals(projections: pd.DataFrame, forecasts: pd.DataFrame) -> pd.DataFrame:
    """Add a normal `INTERVAL_LEVEL` interval, sized by the forecasts' RMSE at each lead time.

    Args:
        projections: The result of `project_pathways`.
        forecasts: The result of `run_rolling_forecasts`, for the same method.

    Returns:
        `projections` with `lower` and `upper`, which are NaN at lead times that no forecast has.
    """
    errors = forecasts[forecasts["predictor"] == "fuzzy"]
    forecast_lead = errors["year"] - errors["start_year"]
    rmse = (errors["error"] ** 2).groupby([errors["sector"], forecast_lead]).mean() ** 0.5
    lead = projections["year"] - projections["year"].min()
    row_rmse = rmse.reindex(pd.MultiIndex.from_arrays([projections["sector"], lead])).to_numpy()
    half_width = NormalDist().inv_cdf((1 + INTERVAL_LEVEL) / 2) * row_rmse
    values = projections["value"]
    return projections.assign(lower=values - half_width, upper=values + half_width)
