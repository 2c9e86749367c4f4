"""The inner schemes, networks, search and blend of `auto`, on synthetic arrays."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from emulators.model.forward import ForwardPass
from tests.support.training_sets import build_training_set, fit_and_predict
from training.forms.auto import search, trials
from training.forms.auto.blending import compute_blend
from training.forms.auto.networks import MAX_OUTPUT_COUNT, FixedLengthMlpTrainer, saturate_inputs
from training.forms.auto.schemes import build_inner_schemes
from training.forms.auto.trainer import AutoTrainer
from training.forms.neural.torch_backend import TorchBackend
from training.forms.trainer import FitContext

# 48 runs: every combination of 4 GCMs, 3 RCPs and 4 SSPs.
GCM, RCP, SSP = LABELS = np.indices((4, 3, 4)).reshape(3, -1)
SERIES = np.random.default_rng(0).uniform(-1, 1, (10, 48, 2))
NOISE = np.random.default_rng(1).normal(size=(10, 48, 1))


def build_labeled_set(values=NOISE, **fields):
    return build_training_set(SERIES, values, labels=LABELS, **fields)


def run_search(values):
    race = trials.Race([build_training_set(SERIES, values)], search.OLS1, FitContext())
    search.run_search(race)
    return {candidate for candidate in search.CANDIDATES if np.isfinite(race.get_rmse(candidate))}


def is_constant_within(folds, units):
    return all(np.ptp(folds[units == unit]) == 0 for unit in np.unique(units))


@pytest.mark.parametrize("units", [GCM, SSP, 3 * GCM + RCP], ids=["gcm", "ssp", "gcm and rcp"])
def test_inner_scheme_holds_out_units_of_outer_scheme(units):
    outer_folds = np.random.default_rng(0).permutation(units.max() + 1)[units] % 4
    training_set = build_labeled_set(scheme_folds=outer_folds[None])
    [folds] = build_inner_schemes(training_set.select_scenarios(outer_folds > 0))
    assert folds.max() >= 2 and is_constant_within(folds, units[outer_folds > 0])


def test_inner_schemes_use_labels_if_outer_scheme_has_too_few_units():
    training_set = build_labeled_set(scheme_folds=RCP[None]).select_scenarios(RCP > 0)
    np.testing.assert_array_equal(build_inner_schemes(training_set), training_set.labels[[0, 2]])


def test_final_fit_keeps_hardest_schemes():
    values = 0.1 * NOISE + (3 * np.sin(2 * SSP) + RCP % 2)[:, None]
    training_set = build_labeled_set(values, scheme_folds=LABELS)
    schemes = trials._select_schemes(training_set, search.OLS1, FitContext())
    np.testing.assert_array_equal(schemes, [SSP, RCP])


def test_saturation_preserves_training_range_and_bounds_extrapolation():
    training_set = build_training_set(SERIES, SERIES[..., :1] + SERIES[..., 1:] ** 2)
    [[stack]] = FixedLengthMlpTrainer(steps=400).fit([training_set], FitContext())
    inputs = np.array([[[x, 0.0] for x in (-0.7, 0, 0.7, 3, 1e3, 1e30)]])
    plain, saturated = (
        ForwardPass([model], 1).compute_runs(inputs).ravel()
        for model in (stack, saturate_inputs(stack, training_set))
    )
    np.testing.assert_allclose(saturated[:3], plain[:3], atol=1e-3)
    np.testing.assert_allclose(saturated[3:], 1.1, atol=0.1)
    assert plain[3] > 2


def test_network_fits_many_targets_through_components():
    patterns = np.random.default_rng(2).normal(size=(2, 3 * MAX_OUTPUT_COUNT))
    values = 5 + np.sin(2 * SERIES) @ patterns
    training_set = build_training_set(
        SERIES, values + np.random.default_rng(3).normal(0, 0.01, values.shape)
    )
    predictions = fit_and_predict(FixedLengthMlpTrainer(steps=800, seeds=2), training_set, SERIES)
    assert ((predictions - values).std(axis=(0, 1)) < 0.1 * values.std(axis=(0, 1)) + 0.01).all()
    np.testing.assert_allclose(predictions.mean(axis=(0, 1)), values.mean(axis=(0, 1)), atol=0.05)


def test_search_stops_after_exact_polynomial():
    assert run_search(SERIES[..., :1] * SERIES[..., 1:]) == {search.MEAN, *search.POLYNOMIALS[()]}


def test_search_trains_longer_only_on_nonlinear_signal():
    networks = set(search.MEDIUM_NETWORKS.values())
    assert not run_search(SERIES[..., :1] + NOISE) & networks
    assert run_search(np.sin(4 * SERIES[..., :1]) + 0.05 * NOISE) & networks


def test_trials_sample_large_grid_and_final_fit_covers_it():
    slopes = np.linspace(1, 2, 3_000)
    training_set = build_training_set(SERIES[:3], SERIES[:3, :, :1] * slopes)
    [sample] = trials.Race([training_set], search.OLS1, FitContext()).training_sets
    assert len(sample.targets) == trials.MAX_SAMPLED_TARGETS
    predictions = fit_and_predict(AutoTrainer(), training_set, SERIES[:3])
    np.testing.assert_allclose(predictions, training_set.values, atol=1e-6)


def test_set_with_one_run_and_constant_sector_are_fitted():
    full_set = build_training_set(SERIES, SERIES[..., :1] ** 2)
    one_run = replace(full_set.select_scenarios(GCM + RCP + SSP == 0), targets=np.array([1]))
    constant = replace(
        full_set, values=0 * NOISE + 3, targets=np.array([2]), sectors=np.array(["constant"])
    )
    fits = AutoTrainer().fit([full_set, one_run, constant], FitContext())
    values = ForwardPass([model for models in fits for model in models], 3).compute_runs(SERIES).T
    expected = np.concatenate([full_set.values, full_set.values, constant.values], axis=-1)
    np.testing.assert_allclose(values, expected, atol=1e-6)


@pytest.mark.parametrize("spiked_target_count", [1, 60])
def test_failed_run_is_removed_but_not_every_extreme_of_a_grid(spiked_target_count):
    series = np.tile(np.linspace(0, 1, 5)[:, None, None], (1, 60, 1))
    values = np.tile(series, 60)
    values[-1, range(spiked_target_count), range(spiked_target_count)] = 61
    predictions = fit_and_predict(AutoTrainer(), build_training_set(series, values), series)
    expected = values[:, 1:].mean() if spiked_target_count == 1 else values.mean()
    assert predictions.mean() == pytest.approx(
        expected, rel=1e-4 if spiked_target_count == 1 else 0.1
    )


def test_networks_train_on_requested_device(monkeypatch):
    devices = set()

    def select_cpu_backend(self, settings, context):
        devices.add(context.device)
        return partial(TorchBackend, self.training_form, settings, "cpu")

    monkeypatch.setattr(FixedLengthMlpTrainer, "select_backend", select_cpu_backend)
    training_set = build_training_set(SERIES, np.sin(2 * SERIES[..., :1]))
    race = trials.Race([training_set], search.OLS1, FitContext(device="cuda"))
    race.run_trials(search.SHORT_NETWORKS[()])
    assert devices == {"cuda"} and race.get_rmse() < 0.1


def test_blend_averages_independent_errors_and_skips_diverged_variant():
    counts = {search.MEAN: 1, search.OLS1: 2}
    blend = compute_blend(counts, np.diag([1.0, np.nan, 1.0]))
    assert blend[search.MEAN] == 0.5 and blend[search.OLS1].tolist() == [0, 0.5]


def test_blend_excludes_poor_variant_whose_errors_cancel():
    errors = np.array([-2.0, 1.0])
    blend = compute_blend({search.MEAN: 1, search.PROCESSES[()]: 1}, np.outer(errors, errors))
    assert list(blend) == [search.PROCESSES[()]]


@pytest.mark.parametrize(("saturated_error", "expected"), [(0.99, [1, 0]), (0.9, [0, 1])])
def test_blend_saturates_only_for_clear_gain(saturated_error, expected):
    network, errors = search.SHORT_NETWORKS[()], np.array([1, saturated_error])
    assert compute_blend({network: 2}, np.outer(errors, errors))[network].tolist() == expected
