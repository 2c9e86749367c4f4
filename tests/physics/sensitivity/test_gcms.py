import numpy as np
import pandas as pd
import pytest

from physics.ebm.two_layer import TwoLayer
from physics.sensitivity.estimates import QUANTILE_LEVELS
from physics.sensitivity.gcms import GCM_ENSEMBLES


def test_cmip6_quantiles_match_ar6_fits(shared_data):
    path = shared_data / "model_parameters" / "cmip6_twolayer_tuning_params.csv"
    fits = pd.read_csv(path, index_col=0).drop(["Mean", "StDev"])
    model = TwoLayer(*np.array([-fits.lamg, fits.cmix, fits.cdeep, fits.gamma_2l, fits.eff]))
    values = {"ecs": model.compute_ecs(fits.q4x / 2), "tcr": model.compute_tcr(fits.q4x / 2)}
    assert GCM_ENSEMBLES["CMIP6"].model_count == len(fits)
    for quantity, actual in GCM_ENSEMBLES["CMIP6"].quantiles.items():
        assert actual == pytest.approx(np.quantile(values[quantity], QUANTILE_LEVELS), abs=0.005)
