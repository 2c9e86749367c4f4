"""The baseline forecasts."""

import numpy as np
import pandas as pd

from training.fuzzy.baselines import predict_baselines


def test_baselines_are_exact_for_constant_airborne_fraction_and_log_response():
    emissions = np.random.default_rng(0).uniform(2, 10, 60)
    concentration = 300 + 0.2 * np.cumsum([0, *emissions[:-1]])
    temperature = 3 * np.log(concentration) - 17
    columns = {"emissions": emissions, "concentration": concentration, "temperature": temperature}
    history = pd.DataFrame(columns, range(1940, 2000))
    forecasts = predict_baselines(history.iloc[:45], history.emissions.iloc[45:])
    np.testing.assert_allclose(forecasts["airborne fraction", "concentration"], concentration[45:])
    np.testing.assert_allclose(forecasts["ln CO2 regression", "temperature"], temperature[45:])
