import numpy as np
import pytest
import torch

from tests.support import synthetic
from training import cross_validate, fit
from training.forms.neural.lstm import LstmTrainer
from training.forms.neural.torch_forward import run_form_step, run_fused_lstm

CLIMATE, ECONOMY = synthetic.build_tables()[0]


def test_fused_kernel_matches_form_step_and_gradients():
    rng, trainer = np.random.default_rng(0), LstmTrainer(hidden=(5, 4))
    shapes = {name: a.shape for name, a in trainer.initialize_hidden_layers(3, rng).items()}
    shapes |= {"output_weights": (4, 1), "output_bias": (1, 1)}
    parameters = {
        name: torch.tensor(rng.normal(size=(2, *shape)), requires_grad=True)
        for name, shape in shapes.items()
    }
    inputs = torch.tensor(rng.normal(size=(1, 7 * 6, 3)))
    results = []
    for run in run_fused_lstm, run_form_step:
        outputs = run(trainer.form, parameters, inputs, 6)
        results.append([outputs, *torch.autograd.grad(outputs.sum(), list(parameters.values()))])
    torch.testing.assert_close(*results)


def test_lstm_outperforms_mlp_on_target_with_memory():
    emulators = {"mlp": {}, "lstm": {}}
    config = {"inputs": "global_temperature", "emulators": emulators, "cv": "gcm"}
    metrics = cross_validate(synthetic.build_ensemble(), config).metrics
    sea = metrics[metrics.sector == "sea"].groupby("emulator").rsr.mean()
    assert sea["lstm"] < 0.6 * sea["mlp"]


def test_input_affects_exactly_window_years():
    emulator = fit(
        synthetic.build_ensemble(), "lstm", inputs="global_temperature", window=4, epochs=2
    )
    perturbed = CLIMATE.global_temperature.where(CLIMATE.year != 2010, 1.0)
    before, after = (
        emulator.predict(table) for table in (CLIMATE, CLIMATE.assign(global_temperature=perturbed))
    )
    assert set(before.year[before.value != after.value]) == {2010, 2011, 2012, 2013}


def test_shared_network_extrapolates_linearly_with_bypass():
    settings = {"inputs": "global_temperature", "shared": True, "activation": "tanh", "epochs": 3}
    distant_drivers = CLIMATE.query("gcm == 'hot' and rcp == 'rcp85' and year > 2028")
    distant_drivers = distant_drivers.assign(global_temperature=[30.0, 31.0])
    slopes = []
    for bypass in None, False:
        emulator = fit(synthetic.build_ensemble(), "mlp", bypass=bypass, **settings)
        with pytest.warns(UserWarning, match="global_temperature"):
            slopes.append(np.diff(emulator.predict(distant_drivers).value[:2])[0])
    assert slopes[0] > 0.3 and abs(slopes[1]) < 0.01


def test_validation_mask_does_not_split_groups():
    result = cross_validate(synthetic.build_ensemble(), {"emulators": {"ols1": {}}})
    job = result.plan.jobs["ols1"]
    job.group_ids[:] = np.arange(9) // 3
    training_set = next(job.build_training_sets(np.array([0]), np.ones((1, 9), bool)))
    for seed in range(5):
        validation_mask = training_set.draw_validation_mask(0.15, seed).reshape(3, 3)
        assert sorted(validation_mask.sum(axis=1)) == [0, 0, 3]
