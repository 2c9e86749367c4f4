"""Simple forecasts against which the fuzzy climate model is scored."""

import numpy as np
import pandas as pd

from physics.fuzzy.model import compute_log_concentration

BASELINE_WINDOW_YEARS = 30


def predict_baselines(
    past: pd.DataFrame, emissions: pd.Series
) -> dict[tuple[str, str], np.ndarray]:
    """Forecast concentration and temperature from the information that the fuzzy model has.

    `persistence` repeats the last year, and `trend` extends the linear trend of the last
    `BASELINE_WINDOW_YEARS`. `airborne fraction` keeps that window's ratio of CO2 growth to
    emissions. `ln CO2 regression` is fitted to all of `past`, and applied to that CO2 forecast.

    Args:
        past: The history before the first forecast year.
        emissions: In GtC/yr, indexed by the consecutive forecast years.

    Returns:
        The values [year] for each (predictor, sector).
    """
    years = emissions.index.to_numpy()
    window = past.iloc[-BASELINE_WINDOW_YEARS:]
    forecasts = {}
    for sector in "concentration", "temperature":
        forecasts["persistence", sector] = np.full(len(years), window[sector].iloc[-1])
        forecasts["trend", sector] = np.polyval(np.polyfit(window.index, window[sector], 1), years)

    # As in the fuzzy model, one year's emissions determine the next year's growth.
    first_concentration, last_concentration = window["concentration"].iloc[[0, -1]]
    ppm_per_gtc = (last_concentration - first_concentration) / window["emissions"].iloc[:-1].sum()
    cumulative_emissions = np.cumsum([window["emissions"].iloc[-1], *emissions.iloc[:-1]])
    concentration = last_concentration + ppm_per_gtc * cumulative_emissions
    forecasts["airborne fraction", "concentration"] = concentration

    line = np.polyfit(compute_log_concentration(past["concentration"]), past["temperature"], 1)
    temperature = np.polyval(line, compute_log_concentration(concentration))
    forecasts["ln CO2 regression", "temperature"] = temperature
    return forecasts
