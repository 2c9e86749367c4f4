import copy

import numpy as np
import pytest

from emulators import EmulithError
from emulators.model import stack
from tests.support import emulator_cases, synthetic
from tests.support import export_cases as cases
from training.fitting import fit

pytestmark = pytest.mark.filterwarnings("ignore::emulators.RangeWarning")


def create_state(emulator, **options):
    return emulator.start(
        history=cases.build_tables(cases.HISTORY), baseline=cases.BASELINE, **options
    )


def run_steps(emulator, state, path):
    values = []
    for drivers in path:
        state, step = emulator.step(state, drivers)
        values.append(step)
    return np.array(values)


def compute_differences(emulator, state, path, step, name, region=None):
    """Return the central differences of all steps, [step, target]."""
    step_size, ends = 1e-3 if region else 1e-5, []
    for change in (step_size, -step_size):
        perturbed = copy.deepcopy(path)
        (perturbed[step][name] if region else perturbed[step])[region or name] += change
        ends.append(run_steps(emulator, state, perturbed))
    return (ends[0] - ends[1]) / (2 * step_size)


@pytest.mark.parametrize("case", cases.CASES)
def test_run_derivatives_match_finite_differences(case):
    emulator, path = cases.get_emulator(case), cases.build_path(case)
    state = create_state(emulator)
    actual = emulator.run_derivatives(state, path)
    assert np.abs(actual["global_temperature"]).max() > 1e-3
    for step in range(len(path)):
        expected = compute_differences(emulator, state, path, step, "global_temperature")
        assert actual["global_temperature"][:, step] == pytest.approx(expected, rel=1e-5, abs=1e-8)
        for index, region in enumerate(emulator.regions["gdp"]):
            expected = compute_differences(emulator, state, path, step, "gdp", region)
            assert actual["gdp"][:, step, :, index] == pytest.approx(expected, rel=1e-5, abs=1e-9)


@pytest.mark.parametrize("case", ["ols2i", "lstm"])
def test_five_year_step_is_differentiated_in_the_callers_units(case):
    emulator = cases.get_emulator(case)
    state = create_state(emulator, units={"global_temperature": "degF"})
    path = [cases.STEPS[7]]
    actual = emulator.derivatives(state, path[0])
    expected = compute_differences(emulator, state, path, 0, "global_temperature")[0]
    assert actual["global_temperature"] == pytest.approx(expected, rel=1e-5, abs=1e-9)
    assert {name: array.shape for name, array in actual.items()} == {
        "global_temperature": (4,),
        "gdp": (4, 2),
        "year": (4,),
    }


@pytest.mark.parametrize("case", ["ols2", "blend", "lstm"])
def test_batch_equals_individual_scenarios(case, monkeypatch):
    emulator = cases.get_emulator(case)
    state, drivers, warmings = create_state(emulator), cases.STEPS[7], [0.5, 1.0, 1.5]
    individual = [
        emulator.derivatives(state, drivers | {"global_temperature": t}) for t in warmings
    ]
    monkeypatch.setattr(stack, "BLOCK_SIZE", 1)
    batch = emulator.derivatives(state, drivers | {"global_temperature": warmings})
    for name, array in batch.items():
        assert array == pytest.approx(np.array([single[name] for single in individual]))


def test_weights_sum_over_the_years_of_the_values():
    emulator = cases.get_emulator("lstm")
    state, discount = create_state(emulator), 0.9 ** np.arange(len(cases.PATH))
    jacobian = emulator.run_derivatives(state, cases.PATH)["gdp"]
    summed = emulator.run_derivatives(state, cases.PATH, discount)["gdp"]
    assert summed == pytest.approx(np.tensordot(discount, jacobian, 1))
    by_target = emulator.run_derivatives(state, cases.PATH, np.outer(discount, [1, 2, 3, 4]))
    assert by_target["gdp"] == pytest.approx(summed * np.array([1, 2, 3, 4])[:, None])


def build_batch_path(case, scenario_count):
    """The first step has one scenario, which the later ones branch from."""
    first, *others = cases.build_path(case)
    scales = np.linspace(0.5, 1.5, scenario_count)
    return [first, *(s | {"global_temperature": s["global_temperature"] * scales} for s in others)]


@pytest.mark.parametrize("has_weights", [False, True])
@pytest.mark.parametrize("case", cases.CASES)
def test_kernels_match_numpy(case, has_weights, monkeypatch):
    emulator, path = cases.get_emulator(case), build_batch_path(case, 11)
    state, weights = create_state(emulator), 0.9 ** np.arange(len(path)) if has_weights else None
    expected = emulator.run_derivatives(state, path, weights)
    monkeypatch.setenv("EMULITH_KERNELS", "always")
    for name, actual in emulator.run_derivatives(state, path, weights).items():
        np.testing.assert_allclose(actual, expected[name], rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("case", ["ols2i", "shared", "lstm", "blend"])
def test_selection_equals_that_part_of_all_derivatives(case):
    emulator, path = cases.get_emulator(case), build_batch_path(case, 3)
    state, weights = create_state(emulator), np.outer(0.9 ** np.arange(len(path)), [1, 2, 3, 4])
    mask = np.array([region == "south" for _, region in emulator.targets])
    expected = emulator.run_derivatives(state, path, weights)["gdp"][:, :, mask]
    actual = emulator.run_derivatives(
        state, path, weights[:, mask], inputs="gdp", regions=["south"]
    )
    assert list(actual) == ["gdp"]
    assert expected.any()
    np.testing.assert_allclose(actual["gdp"], expected, rtol=1e-12, atol=1e-16)


@pytest.mark.parametrize("form", ["ols2i", "mlp"])
def test_forward_mode_for_many_outputs_matches_finite_differences(form, monkeypatch):
    options = {"shared": True, **emulator_cases.NETWORK} if form == "mlp" else {}
    inputs = ["global_temperature", {"variable": "gdp", "regions": "all"}]
    emulator = fit(
        synthetic.build_ensemble(), form, **emulator_cases.COMMON | {"inputs": inputs}, **options
    )
    monkeypatch.delattr(stack.ModelStack, "differentiate_runs")
    state, path = create_state(emulator), cases.PATH
    actual = emulator.run_derivatives(state, path, inputs="global_temperature")
    for step in range(len(path)):
        expected = compute_differences(emulator, state, path, step, "global_temperature")
        assert actual["global_temperature"][:, step] == pytest.approx(expected, rel=1e-5, abs=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["gpd"]}, "gpd"),
        ({"inputs": []}, "no numeric input"),
        ({"sectors": "energy"}, "energy"),
        ({"regions": []}, "no target"),
    ],
)
def test_invalid_selection_raises(options, message):
    emulator = cases.get_emulator("ols2")
    with pytest.raises(EmulithError, match=message):
        emulator.derivatives(create_state(emulator), cases.PATH[0], **options)


def test_clipped_value_has_zero_derivative():
    emulator = cases.get_emulator("ols2")
    state = emulator.start(baseline=cases.BASELINE)
    drivers = cases.STEPS[0] | {"gdp": cases.STEPS[-1]["gdp"]}
    clipped_mask = emulator.step(state, drivers)[1] == -0.1
    assert clipped_mask.any()
    assert not emulator.derivatives(state, drivers)["global_temperature"][clipped_mask].any()


def test_invalid_arguments_raise():
    emulator = cases.get_emulator("lstm")
    with pytest.raises(EmulithError, match="no steps"):
        emulator.run_derivatives(create_state(emulator), [])
    with pytest.raises(EmulithError, match="each of the 5 steps"):
        emulator.run_derivatives(create_state(emulator), cases.PATH, [1, 2])
    with pytest.raises(EmulithError, match="history"):
        emulator.derivatives(emulator.start(baseline=cases.BASELINE), cases.STEPS[9])
