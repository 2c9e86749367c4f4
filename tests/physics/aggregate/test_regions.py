"""Region weights, further dimensions, overlapping files and seasons, on synthetic grids."""

import json
from pathlib import Path

import numpy as np
import pyproj
import pytest
import shapely
import xarray as xr

from emulators.data.errors import EmulithError
from emulith.cli import main
from physics.aggregate import aggregate_grids
from physics.aggregate.grid import make_regular_grid
from physics.aggregate.polygons import PolygonRegions
from tests.support.grids import build_climate_grid

COARSE = {"lat": [-45.0, 45.0], "lon": [45.0, 135.0, 225.0, 315.0]}
FINE = {"lat": np.arange(-85.0, 90, 10), "lon": np.arange(-175.0, 180, 10)}


def make_grid(start="2001-01-01", month_count=12):
    """Return 280, 290, 300 and 310 K by longitude."""
    time = xr.date_range(start, periods=month_count, freq="MS", calendar="noleap")
    values = np.broadcast_to([280.0, 290, 300, 310], (month_count, 2, 4)).copy()
    return xr.DataArray(values, {"time": time, **COARSE}, name="tas", attrs={"units": "K"})


def save_array(array, path="grid.nc"):
    array.to_netcdf(path)
    return path


def make_fine_map(values_by_longitude):
    values = [values_by_longitude.get(lon, np.nan) for lon in FINE["lon"]]
    return xr.DataArray(np.tile(values, (18, 1)), FINE)


def test_finer_mask_gives_fractions_of_cells():
    mask = make_fine_map({75: 1, 85: 1, 95: 1, -5: 2}).to_dataset(name="mask")
    mask["cell_size"] = xr.ones_like(mask["mask"])
    result = aggregate_grids(save_array(make_grid()), save_array(mask, "mask.nc"))
    np.testing.assert_allclose(result.temperature[:, 0], [(2 * 280 + 290) / 3, 310])
    result = aggregate_grids("grid.nc", "mask.nc", variables={"mask": "cell_size"})
    np.testing.assert_allclose(result.temperature, 295)


def test_polygons_give_fractions_of_cells():
    def make_feature(name, west, east):
        ring = [[west, 10], [east, 10], [east, 20], [west, 20], [west, 10]]
        geometry = {"type": "Polygon", "coordinates": [ring]}
        return {"type": "Feature", "properties": {"name": name}, "geometry": geometry}

    boxes = [("wide", 70, 90), ("seam", -10, 30), ("wide", 100, 110), ("tiny", -100.01, -100)]
    collection = {"type": "FeatureCollection", "features": [make_feature(*box) for box in boxes]}
    Path("regions.geojson").write_text(json.dumps(collection))
    result = aggregate_grids(save_array(make_grid()), "regions.geojson")
    assert list(result.region) == ["wide", "seam", "tiny"]
    np.testing.assert_allclose(result.temperature[:, 0], [850 / 3, (310 + 3 * 280) / 4, 300])


def test_polygon_with_a_hole_has_its_closed_form_area():
    shell, hole = shapely.box(-33, -7, 21, 48), shapely.box(-12, 3, 4, 26)
    regions = PolygonRegions(["ring"], [shell - hole])
    sines = np.sin(np.radians([48, -7, 26, 3]))
    expected = np.radians(54 * (sines[0] - sines[1]) - 16 * (sines[2] - sines[3]))
    areas = regions.compute_areas(make_regular_grid(5)).toarray().reshape(36, 72)
    np.testing.assert_allclose([areas.sum(), *regions.compute_total_areas()], expected)
    assert not areas[19:23, 34:36].any()


def test_population_weights_regions_but_not_the_globe():
    save_array(make_fine_map({85: 1, 95: 1}).rename("mask"), "mask.nc")
    # The people at 5 degrees share a data cell with the region, but live outside it.
    save_array(make_fine_map({5: 1000, 85: 1, 95: 3}).rename("count"), "people.nc")
    result = aggregate_grids(save_array(make_grid()), "mask.nc", population="people.nc")
    np.testing.assert_allclose(
        [result.temperature.item(), *result.global_temperature], [287.5, 295]
    )


@pytest.mark.parametrize(("unit", "is_density"), [("persons", False), ("people km-2", True)])
def test_population_is_a_count_or_a_density(unit, is_density):
    data = build_climate_grid()[["tas"]]
    ones = xr.ones_like(data.tas[0], int).drop_vars("time").drop_attrs()
    save_array(ones.rename("population").assign_attrs(units=unit), "people.nc")
    result = aggregate_grids(
        save_array(data), save_array(ones.rename("mask"), "m.nc"), population="people.nc"
    )
    expected = result.global_temperature if is_density else data.tas.groupby("time.year").mean(...)
    np.testing.assert_allclose(result.temperature[0], expected, atol=1e-3)


def test_seasons_take_december_from_the_previous_year():
    data = make_grid(month_count=24) * 0 + xr.DataArray(270.0 + np.arange(24), dims="time")
    path = save_array(data.rename("tas").assign_attrs(units="K"))
    with pytest.warns(UserWarning, match="no complete DJF ends in 2001"):
        result = aggregate_grids(path, seasons=True).sel(region="CEU")
    winter = np.average([281, 282, 283], weights=[31, 31, 28])
    np.testing.assert_allclose(result.temperature_djf, [np.nan, winter])
    np.testing.assert_allclose(result.temperature_mam, [273, 285])
    np.testing.assert_allclose(result.temperature_q3[0], (276 * 31 + 277 * 31 + 278 * 30) / 92)
    result = aggregate_grids(path, seasons=True, years=(2002, 2002))
    np.testing.assert_allclose(result.temperature_djf, winter)


def test_further_dimension_is_selected_split_or_merged():
    data = make_grid()
    members = xr.concat([data, data + 2], "member").assign_coords(member=["r1", "r2"])
    path = save_array(members)
    assert aggregate_grids(path, "global", select={"member": "r2"}).global_temperature == 297
    command = ["aggregate", "grids", path, "--select", "member=all", "--out", "out.nc"]
    assert main(command) == 0
    np.testing.assert_allclose(xr.load_dataset("out.nc").global_temperature, [[295], [297]])
    for select, message in [({"member": "r3"}, "r1, r2"), ({"run": "r1"}, "dimension in select")]:
        with pytest.raises(EmulithError, match=message):
            aggregate_grids(path, "global", select=select)

    is_early = data.time.dt.month < 7
    path = save_array(xr.concat([data.where(is_early), data.where(~is_early)], "expver"))
    np.testing.assert_allclose(aggregate_grids(path, "global").global_temperature, 295)


def test_overlaps_are_resolved():
    def compute_means(files, **options):
        return aggregate_grids(files, "global", **options).global_temperature.values.ravel()

    files = [save_array(make_grid(month_count=24), "tas_historical.nc"), "tas_high.nc"]
    save_array(make_grid("2002-01-01", 24), "tas_high.nc")
    np.testing.assert_allclose(compute_means(files), [295, 295, 295])

    save_array(make_grid("2002-01-01", 24) + 1, "tas_high.nc")
    with pytest.raises(EmulithError, match="different values"):
        compute_means(files)
    np.testing.assert_allclose(compute_means(files, years=(2001, 2001)), [295])
    np.testing.assert_allclose(compute_means(files, overlap="earlier"), [295, 295, 296])
    np.testing.assert_allclose(compute_means(files, overlap="later"), [295, 296, 296])
    means = compute_means("tas_{rcp}.nc", history={"rcp": "historical"})
    np.testing.assert_allclose(means, [295, 296, 296])


def test_unfilled_bounds_and_missing_coordinates_are_ignored():
    data = make_grid().to_dataset().assign(edges=(("lat", "side"), np.zeros((2, 2))))
    data.lat.attrs["bounds"] = "edges"
    np.testing.assert_allclose(aggregate_grids(save_array(data), "global").global_temperature, 295)

    lat, lon = np.meshgrid(np.arange(-75.0, 90, 30), np.arange(15.0, 360, 30), indexing="ij")
    lat[0, 0] = lon[0, 0] = np.nan
    coords = {"time": data.time, "lat": (("y", "x"), lat), "lon": (("y", "x"), lon)}
    curvilinear = xr.Dataset({"tas": (("time", "y", "x"), np.full((12, 6, 12), 285.0))}, coords)
    result = aggregate_grids(save_array(curvilinear), units={"temperature": "K"})
    np.testing.assert_allclose(result.temperature, np.full((26, 1), 285))


@pytest.mark.filterwarnings("ignore:Left out the regions")
def test_rotated_axes_named_lat_are_not_geographic():
    pole = {"grid_north_pole_latitude": 39.25, "grid_north_pole_longitude": -162.0}
    pole["grid_mapping_name"] = "rotated_latitude_longitude"
    axes = {"lat": np.arange(-24.0, 26, 3), "lon": np.arange(-30.0, 31, 3)}
    transformer = pyproj.Transformer.from_crs(pyproj.CRS.from_cf(pole), 4326, always_xy=True)
    longitude, latitude = transformer.transform(*np.meshgrid(axes["lon"], axes["lat"]))
    values = np.broadcast_to(230 + latitude + longitude / 10, (12, *latitude.shape))
    attributes = {"units": "K", "grid_mapping": "rotated_pole"}
    data = xr.DataArray(values, {"time": make_grid().time, **axes}, attrs=attributes)
    data = data.to_dataset(name="tas")
    with pytest.raises(EmulithError, match="rotated or projected grid"):
        aggregate_grids(save_array(data))

    result = aggregate_grids(save_array(data.assign(rotated_pole=((), 0, pole))))
    geographic = {"latitude": (("lat", "lon"), latitude), "longitude": (("lat", "lon"), longitude)}
    xr.testing.assert_allclose(result, aggregate_grids(save_array(data.assign_coords(geographic))))
    assert 280 < result.temperature.sel(region="CEU") < 286  # Centred near 51 N, 22 E.
