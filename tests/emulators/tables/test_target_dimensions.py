"""Targets along `lat`, `lon` and `month`."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from emulators.data.errors import EmulithError
from emulators.data.grids import compute_area_weights
from emulators.tables import build_impacts_dataset, build_impacts_frame, read_ensemble, write_table


@pytest.fixture
def grid():
    """A synthetic field with one masked cell. Its coordinates sort differently as text."""
    values = np.random.default_rng(0).normal(size=(2, 3, 2, 3))
    values[:, 1, 0] = np.nan
    coords = {"gcm": ["A", "B"], "lat": [-12.5, -2.5, 12.5], "lon": [30.0, 100], "year": [1, 2, 3]}
    return xr.DataArray(values, coords, list(coords), "value")


@pytest.mark.parametrize("layout", ["netcdf", "csv"])
def test_grid_round_trip(grid, layout):
    source = grid[:, ::-1].rename(lat="Latitude", lon="Longitude")
    source.to_netcdf("grid.nc")
    source.to_dataframe().dropna().sample(frac=1, random_state=0).to_csv("grid.csv")
    ensemble = read_ensemble(None, "grid.nc" if layout == "netcdf" else "grid.csv")
    assert ensemble.targets[0].region == "lat=-12.5 lon=30"
    assert ensemble.target_coordinates["lon"].tolist() == [30, 100, 100, 30, 100]
    arguments = ensemble.scenarios, ensemble.targets, ensemble.years, {"value": ensemble.values}
    dataset = build_impacts_dataset(*arguments, target_coordinates=ensemble.target_coordinates)
    xr.testing.assert_allclose(dataset["value"].squeeze("sector", drop=True), grid)


def test_grid_without_years_is_written_as_netcdf(grid):
    ensemble = read_ensemble(None, grid.isel(year=0, drop=True))
    frame = build_impacts_frame(
        ensemble.scenarios,
        ensemble.targets,
        None,
        {"value": ensemble.values},
        target_coordinates=ensemble.target_coordinates,
    )
    assert list(frame) == ["gcm", "sector", "lat", "lon", "value"]
    write_table(frame, "out.nc")
    np.testing.assert_array_equal(xr.load_dataset("out.nc")["value"][:, 0], grid[..., 0])


@pytest.mark.parametrize("layout", ["names", "dates", "dataset"])
def test_months_are_in_calendar_order_and_use_their_regions_drivers(layout):
    dates = pd.date_range("2020", periods=24, freq="MS")
    table = pd.DataFrame({"time": dates, "region": "USA", "value": np.arange(24.0)})
    source = {
        "names": table.assign(time=dates.year, month=dates.month_name()),
        "dates": table.assign(time=dates.strftime("%Y-%m")),
        "dataset": table.set_index(["time", "region"]).to_xarray(),
    }[layout]
    drivers = pd.DataFrame({"region": ["usa", "EU"], "variable": "gdp", 2020: [1, 2], 2021: 3})
    ensemble = read_ensemble(drivers, source)
    assert ensemble.target_coordinates["month"].tolist() == list(range(1, 13))
    np.testing.assert_array_equal(ensemble.values[:, 0].T.ravel(), table["value"])
    assert ensemble.regions["USA month=7"] == ("USA",)


def test_coordinates_of_named_regions_are_target_attributes():
    cities = {"region": ["Oslo", "Rome"], "lat": [59.9, 41.9], "lon": [10.8, 12.5]}
    ensemble = read_ensemble(None, pd.DataFrame(cities).assign(year=2020, value=1.0))
    assert [target.region for target in ensemble.targets] == ["Oslo", "Rome"]
    assert not ensemble.target_coordinates


def test_coordinate_out_of_range_is_refused(grid):
    with pytest.raises(EmulithError, match="lat is '120'; expected a number from -90 to 90"):
        read_ensemble(None, grid.assign_coords(lat=[0, 60, 120]))


def test_area_weights_are_proportional_to_cosine_across_masked_rows():
    latitudes = np.array([-85.0, -75, -65, 5, 15, 85])
    expected = np.cos(np.radians(latitudes))
    np.testing.assert_allclose(compute_area_weights({"lat": latitudes}), expected / expected.mean())
    assert compute_area_weights({"month": np.arange(1, 13)}) is None


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [0, 3, 1, 2]])
def test_dataset_cells_match_their_labels_in_any_scenario_order(order):
    scenarios = pd.DataFrame({"gcm": list("AABB"), "rcp": list("xyxy")}).iloc[order]
    targets = [(sector, region) for sector in "st" for region in "uvw"]
    values = np.arange(48, dtype=np.float32).reshape(6, 4, 2)
    arguments = scenarios, targets, np.array([2020, 2030]), {"value": values}
    array = build_impacts_dataset(*arguments)["value"]
    assert array.dtype == np.float32
    expected = build_impacts_frame(*arguments).set_index(list(array.dims))["value"].to_xarray()
    np.testing.assert_array_equal(array, expected)


def test_parameter_is_a_coordinate_along_its_label():
    scenarios = pd.DataFrame({"run": list("bbaa"), "ecs": [4.5, 4.5, 2.5, 2.5], "tax": [0, 9] * 2})
    values = np.arange(4.0).reshape(1, 4, 1)
    array = build_impacts_dataset(scenarios, [("s", "r")], None, {"value": values})["value"]
    assert array.dims == ("run", "tax", "sector", "region")
    assert (array.sel(run="a", tax=9).item(), array["ecs"].sel(run="a").item()) == (3, 2.5)
