"""Out-of-sample forecasts."""

import numpy as np
import pandas as pd
import pytest

from physics.fuzzy import read_history
from training.fuzzy import fit, validation

HISTORY = read_history()


def test_forecast_does_not_use_later_observations():
    perturbed_history = HISTORY.copy()
    perturbed_history.loc[2000:, ["temperature", "concentration"]] += 5
    pd.testing.assert_frame_equal(
        validation.run_forecast(perturbed_history, 2000, "physical", 0),
        validation.run_forecast(HISTORY, 2000, "physical", 0),
    )


@pytest.mark.parametrize(("first_year", "expected"), [(1958, [1998, 1999, 2000]), (1970, [2010])])
def test_rolling_forecasts_adapt_to_short_history(first_year, expected):
    forecasts = validation.run_rolling_forecasts(HISTORY.loc[first_year:], "physical", 0)
    assert forecasts.start_year.unique().tolist() == expected


def test_training_reduces_checking_error():
    initial_model = fit(method="monotone", train_memberships=False)
    table = validation.compare_training(initial_model, fit(method="monotone"), HISTORY)
    checking = table[table.checking]
    errors = checking[["initial", "trained"]].sub(checking.observed, axis="index") ** 2
    errors = errors.groupby(checking.output).mean()
    assert (errors.trained <= errors.initial).all() and (errors.trained < errors.initial).any()


def test_forecast_beats_persistence_after_built_in_history(shared_data):
    def read_table(path, year_column):
        return pd.read_csv(shared_data / path, index_col=year_column).loc[2015:2023]

    emissions = read_table("carbon_budget/gcp_2024.csv", "year").sum(axis="columns")
    concentration = read_table("co2/ghg_concentrations.csv", "timebound_lower")["CO2"]
    temperature_path = "temperature_obs/HadCRUT.5.0.2.0.analysis.summary_series.global.annual.csv"
    observed = np.array([concentration, read_table(temperature_path, "Time")["Anomaly (deg C)"]])
    model = fit()
    errors = model.run(model.start(), emissions.index, emissions) - observed
    persistence_errors = (
        HISTORY[["concentration", "temperature"]].to_numpy()[-1, :, None] - observed
    )
    assert ((errors**2).mean(axis=1) < (persistence_errors**2).mean(axis=1)).all()
