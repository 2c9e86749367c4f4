"""Detection of correlated runs in synthetic ensembles whose true groups are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from tests.support.correlated_runs import build_ensemble, draw_noise
from training.forms.groups import count_groups
from training.validation.groups import detect_groups

SEEDS = range(5)


def detect_group_ids(values, **drivers):
    return detect_groups(build_ensemble(values, **drivers), drivers).ids.reshape(values.shape[:2])


def assert_grouped_by_gcm(group_ids):
    assert (group_ids == group_ids[:, :1]).all() and count_groups(group_ids) == len(group_ids)


def assert_independent(group_ids):
    assert count_groups(group_ids) == group_ids.size


def draw_trends(gcm_count, ssp_count, year_count, seed=0):
    generator = np.random.default_rng(seed)
    scale, power = generator.uniform(1, 3, (2, gcm_count, ssp_count, 1))
    return 3 * scale * np.linspace(0, 1, year_count) ** power


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("year_count", "private_std"), [(12, 0.3), (40, 0.7), (100, 1.0)])
def test_shared_noise_is_detected_under_private_noise(year_count, private_std, seed):
    noise = draw_noise(8, 1, year_count, seed=seed)
    noise = noise + private_std * draw_noise(8, 5, year_count, seed=seed)
    assert_grouped_by_gcm(detect_group_ids(draw_trends(8, 5, year_count) + noise))


def test_accumulated_and_interpolated_noise_is_detected():
    trends = draw_trends(6, 3, 96)
    assert_grouped_by_gcm(detect_group_ids(trends + draw_noise(6, 1, 96).cumsum(axis=-1)))
    weights = np.maximum(1 - np.abs(np.arange(96) / 5 - np.arange(20)[:, None]), 0)
    assert_grouped_by_gcm(detect_group_ids(trends + draw_noise(6, 1, 20) @ weights))


@pytest.mark.parametrize("history_length", [15, 100])
def test_shared_history_is_detected(history_length):
    values = draw_trends(6, 4, 150) + draw_noise(6, 4, 150)
    values[..., :history_length] = values[:, :1, :history_length]
    assert_grouped_by_gcm(detect_group_ids(values))


def test_groups_are_detected_without_labels_among_thousands_of_runs():
    noise = draw_noise(1000, 1, 80) + 0.2 * draw_noise(1000, 3, 80)
    ensemble = build_ensemble(draw_trends(1000, 3, 80) + noise)
    drivers = replace(ensemble.drivers, scenarios=pd.DataFrame({"run": range(3000)}))
    group_ids = detect_groups(replace(ensemble, drivers=drivers), ()).ids
    assert_grouped_by_gcm(group_ids.reshape(1000, 3))


@pytest.mark.parametrize("year_count", [1, 4, 40])
def test_duplicates_are_grouped_at_any_length(year_count):
    assert_grouped_by_gcm(
        detect_group_ids(draw_noise(6, 1, year_count) + 1e-4 * np.arange(3)[:, None])
    )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("year_count", [1, 2, 3, 5, 8, 10, 15, 30, 100])
@pytest.mark.parametrize("shape", [(3, 2), (6, 4), (200, 3)])
def test_independent_noise_is_not_grouped(shape, year_count, seed):
    noise = draw_noise(*shape, year_count, seed=seed)
    assert_independent(detect_group_ids(draw_trends(*shape, year_count) + noise))
    assert_independent(detect_group_ids(draw_trends(*shape, year_count) + noise.cumsum(axis=-1)))


@pytest.mark.parametrize("year_count", [5, 10, 20, 100])
def test_smooth_runs_are_not_grouped(year_count):
    trends = draw_trends(200, 3, year_count)
    step = np.arange(year_count) > np.array([2, 4, 5])[:, None]
    for values in trends, trends.round(2), trends + step, np.minimum(trends, 2):
        assert_independent(detect_group_ids(values))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("noise_std", [0, 0.05, 0.5])
@pytest.mark.parametrize("is_driver", [True, False])
def test_volcanic_forcing_is_not_noise(is_driver, noise_std, seed):
    generator = np.random.default_rng(seed)
    forcing = -10 * generator.exponential(size=150) * (generator.random(150) < 0.15)
    decays = generator.uniform(0.3, 0.9, 30)
    response = np.array([lfilter([1 - decay], [1, -decay], forcing) for decay in decays])
    values = response[:, None] + draw_trends(30, 3, 150) + noise_std * draw_noise(30, 3, 150)
    assert_independent(detect_group_ids(values, **({"x": forcing} if is_driver else {})))


def test_response_to_a_shared_input_is_not_noise():
    weather = draw_noise(1, 3, 80) + np.linspace(0, 3, 80)
    sensitivity = np.linspace(1, 3, 40)[:, None, None]
    values = sensitivity * weather + 0.2 * weather**2 + 0.1 * draw_noise(40, 3, 80)
    assert_independent(detect_group_ids(values, x=weather))
    assert_grouped_by_gcm(detect_group_ids(values).T)
