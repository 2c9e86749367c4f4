from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from emulators.data.errors import EmulithError
from emulith.cli import main
from physics.ebm.ensembles import simulate_sampled_ensemble
from physics.ebm.one_layer import STRUCTURES, OneLayer
from physics.ebm.two_layer import gcm_warming
from training.workflows.simulate import simulated

SAMPLES = {"ecs": [2.0, 3.0, 5.0], "tcr": [1.4, 1.8, 2.3], "f2x": [3.5, 3.9, 4.1]}


def test_the_command_writes_five_gcms_under_four_rcps():
    assert main(["simulate", "ebm", "--out", "out"]) == 0
    drivers, impacts = xr.load_dataset("out/drivers.nc"), xr.load_dataset("out/impacts.nc")
    assert impacts.sizes == {"sector": 1, "region": 1, "gcm": 5, "rcp": 4, "year": 251}
    expected = gcm_warming("NorESM1-M", drivers["forcing"].sel(rcp="rcp45"))
    np.testing.assert_allclose(impacts["value"].sel(gcm="NorESM1-M", rcp="rcp45")[0, 0], expected)
    assert "Synthetic" in drivers.source and "Synthetic" in impacts.source
    assert list(Path("mlruns").rglob("impacts.nc"))


def test_the_drivers_determine_each_sampled_run():
    drivers, impacts = simulated("ebm", members="3", seed="1")
    assert drivers["structure"].values.tolist() == list(STRUCTURES)
    for structure in STRUCTURES:
        labels = {"structure": structure, "member": "m2", "rcp": "rcp85"}
        run_drivers = drivers.sel(labels)
        parameters = {
            name: float(run_drivers[name][0]) for name in run_drivers if name != "forcing"
        }
        assert {name for name in STRUCTURES[1:] if parameters[name]} == {structure} - {"linear"}
        expected = OneLayer(**parameters).run(run_drivers["forcing"])
        np.testing.assert_allclose(impacts["value"].sel(labels)[0, 0], expected)
    assert impacts.equals(simulated("ebm", members=3, seed=1)[1])
    assert not impacts.equals(simulated("ebm", members=3, seed=2)[1])


def test_sensitivity_samples_parameterize_both_models():
    pd.DataFrame(SAMPLES).to_csv("samples.csv", index=False)
    drivers, _ = simulated("ebm", sensitivity="samples.csv", members=3)
    assert drivers.equals(simulate_sampled_ensemble(members=3, sensitivity=SAMPLES)[0])
    for name in ("ecs", "tcr"):
        assert sorted(drivers[name][:, 0]) == pytest.approx(SAMPLES[name])
    drivers, _ = simulated("ebm", sensitivity="samples.csv", members=3, structures="linear")
    energy_budget = 3.71 / np.array(SAMPLES["tcr"][::-1])
    assert sorted(drivers["feedback"][0, :, 0]) == pytest.approx(energy_budget, rel=0.15)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("emb", {}, "Unknown simulator"),
        ("ebm", {"member": "3"}, "Did you mean 'members'"),
        ("ebm", {"members": "0"}, "members: .* greater than 0"),
        ("ebm", {"structures": ["two-layer"]}, "Did you mean 'two_layer'"),
        ("ebm", {"structures": "two_layer"}, "needs sensitivity samples"),
        ("ebm", {"sensitivity": "samples.csv"}, "3 samples, too few for 10"),
        ("ebm", {"sensitivity": "samples.csv", "members": 2}, "finite numbers in sample 2"),
    ],
)
def test_invalid_options_raise(model, options, message):
    pd.DataFrame(SAMPLES | {"ecs": [2, -3, 5]}).to_csv("samples.csv", index=False)
    with pytest.raises(EmulithError, match=message):
        simulated(model, **options)
