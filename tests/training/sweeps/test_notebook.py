"""A sweep of data in memory, and its result's dataset, figures and reprs."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from matplotlib.colors import to_hex

import emulith
from emulators import EmulithError
from tests.support import hostile, shaped_ensembles, stores, synthetic
from training.report.scope import Scope

CONFIG = {
    "name": "memory",
    "inputs": ["global_temperature", "gdp"],
    "emulators": {"ols1": {}, "ols2": {}},
    "cv": ["gcm", "rcp"],
    "targets": {"heat": {"unit": "$ in 2020 $"}, "sea": {"unit": "m"}},
}


@pytest.fixture(scope="module")
def impacts():
    return synthetic.build_tables()[1]


@pytest.fixture(scope="module")
def ensemble(impacts):
    return emulith.read_ensemble(synthetic.build_tables()[0], impacts)


@pytest.fixture(scope="module")
def result(ensemble):
    return emulith.cross_validate(ensemble, CONFIG)


def test_sweep_of_ensemble_writes_report_and_runs(ensemble, result):
    swept = emulith.sweep(CONFIG, ensemble=ensemble)
    np.testing.assert_allclose(swept.ranking["score"], result.ranking["score"])
    assert Path("runs/memory/report.html").is_file()
    assert len(stores.list_runs(stores.build_store_uri("."), "memory")[1]) == len(swept.predictions)
    assert swept.best is swept.emulators[swept.ranking["emulator"][0]]


def test_sweep_refuses_conflicting_or_invalid_data(ensemble, impacts, result):
    with pytest.raises(EmulithError, match="cannot have `data`"):
        emulith.sweep({"data": {"impacts": "impacts.csv"}}, ensemble=ensemble)
    with pytest.raises(EmulithError, match="omit `ensemble`"):
        emulith.sweep(result.plan, ensemble=ensemble)
    with pytest.raises(EmulithError, match="is a DataFrame"):
        emulith.sweep(CONFIG, ensemble=impacts)


def test_dataset_has_labels_units_and_intervals(result, impacts):
    dataset = result.to_xarray()
    target = dataset.sel(emulator="ols2", cv="gcm", sector="sea", region="south")
    expected = impacts.query("sector == 'sea' and region == 'south' and gcm == 'hot'")
    simulated = target["simulated"].sel(gcm="hot").mean("scenario")
    np.testing.assert_allclose(simulated, expected.groupby("year")["value"].mean())
    assert target["unit"] == "m"
    errors = target["emulated"] - target["simulated"]
    np.testing.assert_allclose(np.sqrt((errors**2).mean()), target["rmse"], rtol=1e-4)
    is_covered = (target["lower"] <= target["simulated"]) & (target["simulated"] <= target["upper"])
    assert 0.85 < is_covered.mean() < 0.99
    assert target["score"] == result.ranking.set_index("emulator")["score"]["ols2"]
    dataset.to_netcdf("result.nc")
    xr.testing.assert_equal(
        xr.load_dataset("result.nc")["upper"].variable, dataset["upper"].variable
    )


def test_skill_figure_has_scores_in_the_report_colors(result):
    axes = result.plot_skill().axes[0]
    np.testing.assert_allclose([bar.get_width() for bar in axes.patches], result.ranking["score"])
    names = [label.get_text() for label in axes.get_yticklabels()]
    colors = [to_hex(bar.get_facecolor()) for bar in axes.patches]
    assert dict(zip(names, colors, strict=True)) == Scope(result).colors


def test_series_figure_has_the_selected_scenarios(result):
    figure = result.plot_series("heat", "north", emulator="ols1", cv="rcp", gcm="hot")
    expected = result.to_xarray().sel(emulator="ols1", cv="rcp", sector="heat", region="north")
    for index, name in enumerate(["simulated", "emulated"]):
        drawn = [axes.lines[index].get_ydata() for axes in figure.axes]
        np.testing.assert_allclose(drawn, expected[name].sel(gcm="hot"))
    assert figure.get_supylabel() == "heat ($ in 2020 $)"
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sector": "het"}, "heat"),
        ({"region": None}, "pass region"),
        ({"region": "west"}, "north"),
        ({"emulator": "mlp"}, "ols1"),
        ({"cv": "ssp"}, "gcm"),
        ({"model": "hot"}, "gcm"),
        ({"gcm": "absent"}, "hot"),
    ],
)
def test_series_figure_names_the_valid_choices(result, arguments, message):
    with pytest.raises(EmulithError, match=message):
        result.plot_series(**{"sector": "heat", "region": "north", **arguments})


def test_grid_and_timeless_results_have_datasets_and_figures():
    config = {"emulators": {"ols1": {}}}
    grid = emulith.cross_validate(shaped_ensembles.build_grid_ensemble(), config)
    cell = grid.to_xarray()["simulated"].sel(lat=40, lon=0).isel(sector=0, scenario=0)
    sector = cell["sector"].item()
    figure = grid.plot_series(sector, lat=35, lon=350)
    np.testing.assert_allclose(figure.axes[0].lines[0].get_ydata(), cell)
    with pytest.raises(EmulithError, match=r"pass (lat, lon|lon, lat)"):
        grid.plot_series(sector)

    ensemble = shaped_ensembles.build_timeless_ensemble()
    timeless = emulith.cross_validate(ensemble, config | {"inputs": ["degrees"]})
    assert "year" not in timeless.to_xarray().dims
    points = timeless.plot_series(*ensemble.targets[0]).axes[0].lines[0]
    np.testing.assert_allclose(points.get_xdata(), ensemble.values[0, :, 0])


def test_reprs_are_short_and_escape_names():
    result = hostile.run_hostile_sweep()
    assert len(repr(result.tables)) < 200
    for value in result, result.plan, result.plan.ensemble, result.best:
        assert len(repr(value)) < 1000
        html = value._repr_html_()
        assert "heat &amp; &lt;img" in html
        assert "<img" not in html
        assert "<script" not in html
