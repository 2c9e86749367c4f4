import numpy as np
import pytest
import xarray as xr
from scipy.integrate import solve_ivp

from emulators.data.errors import EmulithError
from physics import datasets
from physics.ebm.matching import one_layer_matching, two_layer_matching
from physics.ebm.two_layer import GCMS, TwoLayer, gcm_warming

RAMP = 3.71 * (np.arange(71) + 0.5) / 70


def test_the_solution_is_exact():
    def compute_tendencies(_, y):
        flow = 0.7 * (y[0] - y[1])
        return [(0.9 * 4 - 1.2 * y[0] - 1.3 * flow) / 8, flow / 100]

    expected = solve_ivp(
        compute_tendencies, (0, 200), [0, 0], t_eval=range(201), rtol=1e-11, atol=1e-12
    ).y[0]
    actual = TwoLayer(1.2, 8, 100, 0.7, efficacy=1.3, forcing_scale=0.9).run(np.full(200, 4))
    np.testing.assert_allclose(actual, (expected[1:] + expected[:-1]) / 2, atol=1e-8)


def test_the_fits_have_their_models_sensitivities():
    ecs, tcr = zip(*((fit.compute_ecs(), fit.compute_tcr()) for fit in GCMS.values()), strict=True)
    assert ecs == pytest.approx([2.44, 4.60, 4.13, 4.65, 2.87], abs=0.1)
    assert tcr == pytest.approx([1.53, 2.44, 2.28, 2.2, 1.61], abs=0.005)


def test_a_forcing_scale_replaces_the_default():
    scaled = gcm_warming("HadGEM2-ES", RAMP, forcing_scale=1.0) * 5.9 / 7.42
    np.testing.assert_allclose(gcm_warming("HadGEM2-ES", RAMP), scaled)
    with pytest.raises(EmulithError, match="Did you mean 'HadGEM2-ES'"):
        gcm_warming("HadGEM2", RAMP)


def test_late_century_warming_is_near_the_real_models(shared_data):
    cmip5 = xr.load_dataset(shared_data / "cmip5_global_mean" / "cmip5_tas_global_mon.nc")
    cmip5 = cmip5["tas"].sel(run="run1").groupby("time.year").mean()
    forcing = datasets.rcp_forcing().loc[1850:2099]
    for gcm in GCMS:
        runs = cmip5.sel(model=gcm)
        base = runs.sel(scen="historical", year=slice(1861, 1900)).mean()
        expected = runs.sel(scen=list(forcing), year=slice(2080, 2099)).mean("year") - base
        actual = gcm_warming(gcm, forcing.T)
        actual = actual[:, -20:].mean(axis=1) - actual[:, 11:51].mean(axis=1)
        np.testing.assert_allclose(actual, expected, atol=0.85)


def test_matched_models_show_their_sensitivities_when_run():
    ecs, tcr = np.array([1.6, 3.0, 6.0]), np.array([1.3, 1.8, 2.4])
    model = two_layer_matching(ecs, tcr, f2x=[3.4, 3.9, 4.2])
    np.testing.assert_allclose(model.run(np.full(20_000, 3.71))[:, -1], ecs, rtol=1e-6)
    for matched in (model, one_layer_matching(tcr)):
        np.testing.assert_allclose(matched.run(RAMP)[:, 69:].mean(axis=1), tcr, atol=0.002)


def test_an_unreachable_tcr_is_counted_and_kept():
    with pytest.warns(UserWarning, match="1 of 2 samples"):
        model = two_layer_matching([2.0, 3.0], [2.1, 1.8])
    assert model.compute_tcr() == pytest.approx([1.89, 1.8], abs=0.01)
    with pytest.raises(EmulithError, match="ecs must be positive"):
        two_layer_matching(-1.0, 2)
