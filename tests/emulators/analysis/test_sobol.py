import numpy as np
import pandas as pd
import pytest
from scipy import stats

from emulators import EmulithError, RangeWarning, load
from emulators.analysis import compute_sobol_indices
from tests.support.analysis_cases import (
    FORCING,
    fit_linear_emulator,
    fit_mixed_emulator,
    fit_static_emulator,
    fit_two_layer_emulator,
)


def test_ishigami_indices_match_analytic_values_from_300_runs():
    def compute_ishigami(runs):
        return np.sin(runs.x1) * (1 + 0.1 * runs.x3**4) + 7 * np.sin(runs.x2) ** 2

    ranges = dict.fromkeys(["x1", "x2", "x3"], (-np.pi, np.pi))
    emulator = fit_static_emulator(compute_ishigami, ranges, 300, "gp")
    indices = compute_sobol_indices(emulator).indices
    first, second = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8
    interaction = 0.01 * np.pi**8 * 8 / 225
    variance = first + second + interaction
    assert indices["input"].tolist() == list(ranges)
    assert "year" not in indices
    np.testing.assert_allclose(indices["first"], np.array([first, second, 0]) / variance, atol=0.02)
    expected = np.array([first + interaction, second, interaction]) / variance
    np.testing.assert_allclose(indices["total"], expected, atol=0.02)


def test_intervals_cover_exact_indices_at_nominal_rate():
    ranges, covered = {"a": (0.1, 0.9), "b": (0.1, 0.9)}, []
    for seed in range(40):
        result = compute_sobol_indices(
            fit_linear_emulator(), ranges=ranges, sample_count=512, seed=seed
        )
        for name in "first", "total":
            lower, upper = result.indices[f"{name}_lower"], result.indices[f"{name}_upper"]
            covered += [*((lower <= [0.2, 0.8]) & (upper >= [0.2, 0.8]))]
    assert 0.78 < np.mean(covered) < 0.98


def test_stated_distributions_replace_training_ranges():
    ranges = {"A": stats.norm(0.5, 0.1), "b": stats.norm(0.5, 0.05)}
    indices = compute_sobol_indices(fit_linear_emulator(), ranges=ranges).indices
    np.testing.assert_allclose(indices["first"], 0.5, atol=0.01)
    np.testing.assert_allclose(indices["std"], np.sqrt(0.02), rtol=0.01)


def test_paths_categories_and_static_inputs_have_exact_indices_by_target_and_year():
    result = compute_sobol_indices(fit_mixed_emulator(), FORCING, ranges={"gain": (0.5, 2.5)})
    total = result.to_xarray()["total"].sel(sector="level")
    for year, forcing_variance in {2000: 0, 2010: 1, 2020: 4}.items():
        variances = np.array([forcing_variance, 1 / 3, 1 / 4])
        actual = total.sel(region="east", year=year, input=["forcing", "gain", "kind"])
        np.testing.assert_allclose(actual, variances / variances.sum(), atol=0.01)
    np.testing.assert_allclose(total.sel(region="west", input="gain"), 1, atol=0.01)


def test_constant_target_has_no_index():
    result = compute_sobol_indices(fit_mixed_emulator(), FORCING, ranges={"gain": 1, "kind": "A"})
    indices = result.indices.set_index(["region", "year"])
    assert result.inputs == ("forcing",)
    assert indices.loc[("east", 2000), ["first", "total"]].isna().all()
    assert indices.loc[("east", 2020), "total"] == pytest.approx(1, abs=0.01)
    assert result.plot_indices(year=2000).axes[0].get_title().endswith("constant")


@pytest.mark.parametrize("is_crossed", [True, False])
def test_series_share_a_factor_unless_all_combinations_occur(is_crossed):
    rows = [
        (f"s{i}{j}", year, 1 + i * (year - 2000) / 10, 1 + j * (year - 2000) / 20)
        for i, j in ([(0, 0), (0, 1), (1, 0), (1, 1)] if is_crossed else [(0, 0), (1, 1)])
        for year in range(2000, 2011)
    ]
    drivers = pd.DataFrame(rows, columns=["scenario", "year", "forcing", "gain"]).assign(kind="A")
    result = compute_sobol_indices(fit_mixed_emulator(), drivers, sample_count=512)
    assert result.inputs == (("forcing", "gain") if is_crossed else ("forcing+gain",))


def test_selection_of_years_does_not_change_indices_with_memory():
    emulator, drivers = fit_two_layer_emulator()
    full = compute_sobol_indices(emulator, drivers, sample_count=512).indices
    selected = compute_sobol_indices(emulator, drivers, sample_count=512, years=[2050]).indices
    pd.testing.assert_frame_equal(selected, full[full.year == 2050].reset_index(drop=True))


def test_series_without_drivers_is_sampled_over_its_training_range():
    result = compute_sobol_indices(fit_mixed_emulator(), regions="east", years=[2010])
    assert result.summarize().loc["forcing", "first"] == pytest.approx(3 / 3.96, abs=0.02)
    assert "Without drivers" in str(result)


def test_version_1_emulator_with_memory_is_analysed():
    with pytest.warns(RangeWarning):
        result = compute_sobol_indices(load("temperature"), sample_count=512, years=[2100])
    assert result.indices["total"].item() == pytest.approx(1, abs=0.02)


def test_ranges_beyond_training_warn_and_distant_ones_are_refused():
    with pytest.warns(RangeWarning, match="outside the training range.*: a"):
        compute_sobol_indices(fit_linear_emulator(), ranges={"a": (0, 2)})
    with pytest.raises(EmulithError, match="training ranges outside"):
        compute_sobol_indices(fit_linear_emulator(), ranges={"a": (0, 100)})


def test_correlated_static_drivers_warn():
    values = np.linspace(0.1, 0.9, 30)
    drivers = pd.DataFrame({"member": [f"m{i}" for i in range(30)], "a": values, "b": values})
    with pytest.warns(UserWarning, match="a and b have a correlation of 1.00"):
        compute_sobol_indices(fit_linear_emulator(), drivers, sample_count=512)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ranges": {"gian": (0, 1)}}, "Did you mean 'gain'"),
        ({"ranges": {"kind": (0, 1)}}, "kind is categorical"),
        ({"ranges": {"kind": ["A", "C"]}}, "Unknown category of kind 'C'"),
        ({"ranges": {"gain": ["A", "B"]}}, "gain is numeric"),
        ({"ranges": {"gain": 1, "kind": "A", "forcing": 1}}, "No input varies"),
        ({"years": [1990]}, "but has 1990"),
        ({"regions": "north"}, "Unknown region"),
        ({"sample_count": 10}, "`sample_count`"),
        ({"seed": -1}, "`seed`"),
        ({"drivers": FORCING.rename(columns={"forcing": "other"})}, "forcing"),
    ],
)
def test_invalid_argument_is_refused(options, message):
    with pytest.raises(EmulithError, match=message):
        compute_sobol_indices(fit_mixed_emulator(), **options)


def test_result_has_short_repr_html_and_labelled_figures():
    result = compute_sobol_indices(fit_mixed_emulator(), FORCING, sample_count=512)
    assert repr(result) == "<SobolResult: 3 input(s), 2 target(s), 2000 to 2020>"
    assert "<th>forcing</th>" in result._repr_html_()
    titles = [axes.get_title() for axes in result.plot_indices().axes]
    assert titles == ["level, east, 2020", "level, west, 2020"]
    (axes,) = result.plot_series(region="west").axes
    assert axes.lines[0].get_label() == "gain"
