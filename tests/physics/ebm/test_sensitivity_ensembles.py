import numpy as np
import pytest

from emulators.data.errors import EmulithError
from physics import datasets
from physics.ebm.ensembles import simulate_sampled_ensemble
from physics.ebm.matching import MAX_ECS, two_layer_matching
from physics.ebm.two_layer import TYPICAL_HEAT_CAPACITIES, TwoLayer
from physics.sensitivity import PATTERN_EFFECTS, estimate, preset
from physics.sensitivity.series import PERIOD_COLUMNS

pytestmark = pytest.mark.filterwarnings("ignore:.*samples have")


def draw_samples(name="ar6", correction=None, sample_count=1000):
    sampled = estimate(preset(name).budget, 2**14)
    if correction:
        sampled = sampled.corrected(PATTERN_EFFECTS[correction])
    return sampled.select_samples(sample_count, preset(name).periods)


def compute_change(series, periods):
    base, final = (series.sel(rcp="rcp45", year=slice(*x)).mean("year") for x in periods)
    return (final - base).squeeze()


@pytest.mark.parametrize("structures", [(), ["linear"]])
@pytest.mark.parametrize(
    ("name", "correction"), [("ar6", None), ("ar6", "ar6"), ("lewis-curry-2014", None)]
)
def test_members_reproduce_observed_warming(name, correction, structures):
    _, impacts = simulate_sampled_ensemble(structures, 990, draw_samples(name, correction))
    warming = compute_change(impacts["value"], preset(name).periods)
    observed = preset(name).budget.warming
    outside_fraction = float(((warming < observed.low) | (warming > observed.high)).mean())
    assert outside_fraction == pytest.approx(0.1, abs=0.025)


def test_members_have_sampled_forcing_and_drivers_determine_runs():
    samples = draw_samples(sample_count=100).sort_values("ecs")
    drivers, impacts = simulate_sampled_ensemble(members=100, sensitivity=samples)
    forcing = compute_change(drivers.forcing * drivers.forcing_scale, preset("ar6").periods)
    np.testing.assert_allclose(forcing.sortby(drivers.ecs[:, 0]), samples.forcing, rtol=0.1)
    member = drivers.sel(member="m007", rcp="rcp85")
    feedback, exchange, scale = (
        float(member[x][0]) for x in ("feedback", "exchange", "forcing_scale")
    )
    model = TwoLayer(feedback, *TYPICAL_HEAT_CAPACITIES, exchange, forcing_scale=scale)
    actual = impacts["value"].sel(member="m007", rcp="rcp85").squeeze()
    np.testing.assert_allclose(actual, model.run(member.forcing))


def test_samples_without_periods_warn_and_use_rcp_forcing():
    samples = draw_samples().drop(columns=list(PERIOD_COLUMNS))
    with pytest.warns(UserWarning, match="Set `periods`"):
        drivers, _ = simulate_sampled_ensemble(sensitivity=samples)
    np.testing.assert_array_equal(drivers.forcing.T, datasets.rcp_forcing().loc[1850:2100])


def test_samples_with_negative_forcing_are_counted_and_skipped():
    samples = draw_samples(sample_count=4)
    samples.loc[1, ["ecs", "tcr", "forcing"]] = np.inf, np.inf, -0.1
    with pytest.warns(UserWarning, match="1 of 4 samples have a `warming` or `forcing`"):
        drivers, _ = simulate_sampled_ensemble(members=3, sensitivity=samples)
    assert sorted(drivers.ecs[:, 0]) == pytest.approx(sorted(samples.ecs.drop(1)))


def test_infinite_ecs_is_clipped_and_keeps_tcr():
    with pytest.warns(UserWarning, match="1 of 2 samples have an ECS above"):
        model = two_layer_matching([3, np.inf], [1.8, 2.5])
    assert model.compute_ecs() == pytest.approx([3, MAX_ECS])
    assert model.compute_tcr() == pytest.approx([1.8, 2.5])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"base_start": 1750}, "within the model's years, 1850-2100"),
        ({"base_start": 1965, "base_end": 1975}, "Aerosol forcing changes by"),
        ({"warming": "unknown"}, "finite numbers in sample 1"),
        ({"ecs": np.nan}, "finite numbers in sample 1"),
    ],
)
def test_invalid_samples_raise(columns, message):
    with pytest.raises(EmulithError, match=message):
        simulate_sampled_ensemble(sensitivity=draw_samples().assign(**columns))
