import numpy as np
import pandas as pd
import pytest

from emulators.tables import read_ensemble
from training.fitting import fit


@pytest.mark.filterwarnings("ignore::emulators.RangeWarning")
@pytest.mark.parametrize("time_step", [1, 5])
def test_filter_recovers_a_first_order_step_response(time_step):
    years = np.arange(2000, 2100, time_step)
    drivers = pd.merge(
        pd.DataFrame({"run": list("abc"), "forcing": [1.0, 2.0, 4.0]}),
        pd.DataFrame({"year": years}),
        how="cross",
    )
    response = -np.expm1(-(drivers.year - 2000 + time_step) / 30)
    impacts = drivers[["run", "year"]].assign(value=0.8 * drivers.forcing * response)
    emulator = fit(
        read_ensemble(drivers, impacts), "ols1", inputs="forcing", memory={"filters": 30}
    )
    coefficients = emulator.coefficients().set_index("term").coefficient.to_dict()
    expected = {"intercept": 0, "forcing": 0, "filter30(forcing)": 0.8}
    assert coefficients == pytest.approx(expected, abs=1e-9)
