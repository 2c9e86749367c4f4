import tracemalloc
from pathlib import Path

import iris_sample_data
import numpy as np
import pandas as pd
import pytest
import regionmask
import shapely
import xarray as xr

from emulators.data.ensemble import Column
from emulators.data.errors import EmulithError
from emulators.tables import read_drivers
from emulith.cli import main
from physics.aggregate import aggregate_grids, fields
from physics.aggregate.grid import make_regular_grid
from physics.aggregate.polygons import load_srex
from tests.support.grids import build_climate_grid

IRIS = Path(iris_sample_data.path)
SREX = regionmask.defined_regions.srex


def aggregate_dataset(dataset, *arguments, encoding=None, **options):
    dataset.to_netcdf("grid.nc", encoding=encoding)
    return aggregate_grids("grid.nc", *arguments, **options)


def compute_xarray_means(field, mask=1, monthly=True, quarter=None):
    series = field.astype(float).weighted(mask * np.cos(np.radians(field.lat))).mean(("lat", "lon"))
    if quarter:
        series = series.sel(time=(series.time.dt.month + 2) // 3 == quarter)
    days = series.time.dt.days_in_month ** int(monthly)
    means = (series * days).groupby("time.year").sum() / days.groupby("time.year").sum()
    return means.transpose(..., "year")


def compute_srex_fractions(data):
    """Intersect every cell of a regular grid with each SREX polygon."""
    half_height, half_width = (abs(np.diff(data[name])).mean() / 2 for name in ("lat", "lon"))
    lat, lon = (axis.values for axis in xr.broadcast(data.lat, (data.lon + 180) % 360 - 180))

    def compute_areas(shapes):
        shapes = shapely.segmentize(shapes, 0.5)
        return shapely.area(
            shapely.transform(shapes, lambda xy: np.c_[xy[:, 0], np.sin(np.radians(xy[:, 1]))])
        )

    fractions = np.zeros((26, *lat.shape))
    for shift in (-360, 0, 360):
        west, east = lon + shift - half_width, lon + shift + half_width
        cells = shapely.box(west, lat - half_height, east, lat + half_height).ravel()
        for index, polygon in enumerate(SREX.polygons):
            hits = np.flatnonzero(shapely.intersects(polygon, cells))
            pieces = shapely.intersection(polygon, cells[hits])
            fractions[index].flat[hits] += compute_areas(pieces) / compute_areas(cells[hits])
    return xr.DataArray(fractions, {"region": SREX.numbers, "lat": data.lat, "lon": data.lon})


def assert_close(result, expected, atol=2e-4):
    np.testing.assert_allclose(result, expected, atol=atol, rtol=0)


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
@pytest.mark.parametrize("step", ["D", "MS"])
def test_means_agree_with_xarray(calendar, step, monkeypatch):
    monkeypatch.setattr(fields, "BLOCK_VALUE_COUNT", 50_000)
    data = build_climate_grid(
        end=f"2001-12-{30 if calendar == '360_day' else 31}", step=step, calendar=calendar
    )
    result, mask, monthly = aggregate_dataset(data), compute_srex_fractions(data), step == "MS"
    assert list(result.region) == SREX.abbrevs
    assert_close(result.global_temperature, compute_xarray_means(data.tas, 1, monthly))
    assert_close(result.temperature, compute_xarray_means(data.tas, mask, monthly))
    assert_close(result.temperature_q1, compute_xarray_means(data.tas, mask, monthly, 1))
    assert_close(result.precipitation, 86400 * compute_xarray_means(data.pr, mask, monthly), 1e-5)
    assert_close(
        result.precipitation_q4, 86400 * compute_xarray_means(data.pr, mask, monthly, 4), 1e-5
    )


def test_polygon_fractions_agree_with_regionmask():
    grid = make_regular_grid(4)
    expected = SREX.mask_3D_frac_approx(grid.longitude, grid.latitude).values.reshape(26, -1)
    areas = load_srex().compute_areas(grid).toarray()
    # regionmask samples 10 by 10 points of each cell.
    np.testing.assert_allclose(areas / grid.areas, expected, atol=0.1)
    np.testing.assert_allclose(areas.sum(axis=1), load_srex().compute_total_areas(), rtol=1e-3)


def convert_units(data):
    return data.assign(
        tas=(data.tas - 273.15).assign_attrs(units="degrees Celsius"),
        pr=(data.pr * 86400 * 30).assign_attrs(units="mm/month"),
    )


def convert_time_to_months(data):
    units = {"units": "months since 1999-01-01", "calendar": "standard"}
    return data.assign_coords(time=("time", np.arange(12, 36), units | {"calendar": "360_day"}))


@pytest.mark.parametrize(
    "transform",
    [
        lambda data: data.assign_coords(lon=(data.lon + 180) % 360 - 180),
        lambda data: data.assign_coords(lon=(data.lon + 180) % 360 - 180).sortby("lon"),
        lambda data: xr.concat([data, data.isel(lon=[0]).assign_coords(lon=[364.0])], "lon"),
        lambda data: data.isel(lat=slice(None, None, -1), time=slice(None, None, -1)),
        lambda data: data.expand_dims(height=[2.0]).transpose("lon", "height", "time", "lat"),
        lambda data: data.rename(lat="latitude", lon="longitude", tas="t2m", pr="tp"),
        lambda data: data.assign(tasmax=(data.tas + 9).assign_attrs(units="K")),
        convert_units,
        convert_time_to_months,
    ],
)
def test_equivalent_layouts_give_same_means(transform):
    xr.testing.assert_allclose(
        aggregate_dataset(transform(build_climate_grid())),
        aggregate_dataset(build_climate_grid()),
        rtol=1e-6,
    )


def test_packed_and_chunked_values_are_unpacked():
    packed = {"dtype": "int16", "scale_factor": 0.002, "add_offset": 280, "_FillValue": -32767}
    encoding = {"tas": packed | {"zlib": True, "chunksizes": (7, 10, 10)}}
    assert_close(
        aggregate_dataset(build_climate_grid(), encoding=encoding).temperature,
        aggregate_dataset(build_climate_grid()).temperature,
        1e-3,
    )


@pytest.mark.parametrize(
    "storage",
    [
        {"chunksizes": (1, 30, 36)},
        {"chunksizes": (7, 30, 36), "shuffle": False},
        {"chunksizes": (5, 30, 36), "dtype": "float64"},
        {"chunksizes": (5, 30, 36), "fletcher32": True},
    ],
)
def test_compression_does_not_change_means(storage):
    options = {"regions": "global", "years": (2001, 2001)}
    result = aggregate_dataset(
        build_climate_grid(), encoding={"tas": {"zlib": True} | storage}, **options
    )
    xr.testing.assert_allclose(
        result, aggregate_dataset(build_climate_grid(), **options), rtol=1e-7
    )


def test_corrupt_chunk_raises():
    build_climate_grid()[["tas"]].to_netcdf("grid.nc", encoding={"tas": {"zlib": True}})
    with Path("grid.nc").open("r+b") as file:
        file.seek(30_000)
        file.write(bytes(100))
    with pytest.raises(EmulithError, match=r"grid\.nc is damaged"):
        aggregate_grids("grid.nc")


def test_curvilinear_grid_is_weighted_by_cell_area():
    data = build_climate_grid()[["tas"]]
    lat, lon = (axis.values for axis in xr.broadcast(data.lat, data.lon))
    curvilinear = data.rename(lat="y", lon="x").assign_coords(
        lat=(("y", "x"), lat), lon=(("y", "x"), lon)
    )
    assert_close(
        aggregate_dataset(curvilinear).temperature, aggregate_dataset(data).temperature, 0.02
    )
    with pytest.warns(UserWarning, match="Left out the regions"):
        europe = aggregate_dataset(curvilinear.isel(y=slice(18, 29), x=[34, 35, 0, 1, 2, 3, 4]))
    assert list(europe.region) == ["NEU", "CEU", "MED"]


@pytest.mark.parametrize("fill", [np.nan, 1e20, -999])
def test_missing_cells_are_left_out_of_the_mean(fill):
    data = build_climate_grid()[["tas"]]
    data.tas[:, :, ::3] = np.nan
    data.tas[4, 25, 1] = np.nan
    with pytest.warns(UserWarning, match="cells with data only|no global mean"):
        result = aggregate_dataset(data, encoding={"tas": {"_FillValue": fill}}, min_coverage=0.7)
    assert "global_temperature" not in result
    assert_close(result.temperature, compute_xarray_means(data.tas, compute_srex_fractions(data)))


def test_a_month_without_data_blanks_its_year_and_quarter():
    data = build_climate_grid()[["tas"]]
    data.tas[1] = np.nan
    with pytest.warns(UserWarning, match="left blank for the globe, .* in 2000,"):
        result = aggregate_dataset(data).sel(region="CEU")
    assert np.isnan(
        [result.temperature[0], result.temperature_q1[0], result.global_temperature[0]]
    ).all()
    assert np.isfinite([result.temperature[1], result.temperature_q2[0]]).all()


def test_a_year_that_lacks_one_day_is_left_out():
    data = build_climate_grid(end="2002-12-30", step="D").drop_isel(time=400)
    with pytest.warns(UserWarning, match="incomplete years 2001"):
        assert list(aggregate_dataset(data, "global").year) == [2000, 2002]
    assert list(aggregate_dataset(data, "global", years=(2002, 2100)).year) == [2002]


def test_a_regional_grid_across_the_seam_has_no_global_mean():
    data = build_climate_grid()[["tas"]]
    europe = data.isel(lon=(data.lon < 50) | (data.lon > 340)).sel(lat=slice(20, 85))
    with pytest.warns(UserWarning, match="Left out the regions"):
        result = aggregate_dataset(europe)
    assert "global_temperature" not in result
    assert list(result.region) == ["NEU", "CEU", "MED"]
    assert_close(result.temperature, aggregate_dataset(data).temperature.sel(region=result.region))


def test_numbered_and_fractional_masks_work_on_any_grid():
    data = build_climate_grid()[["tas"]]
    expected = compute_xarray_means(data.tas, SREX.mask_3D(data))
    SREX.mask(data).to_netcdf("numbers.nc")
    SREX.mask_3D(data).to_netcdf("layers.nc")
    for mask in ("numbers.nc", "layers.nc"):
        result = aggregate_dataset(data, mask).temperature
        assert list(result.region) == SREX.abbrevs
        assert_close(result, expected)

    fine = xr.Dataset(coords={"lat": np.arange(89.5, -90, -1), "lon": np.arange(-179.5, 180)})
    fractions = xr.concat(
        [(fine.lat > 0) * (fine.lon < 0), 0.5 + 0 * fine.lat * fine.lon], "region"
    )
    fractions.assign_coords(region=["NW", "half"]).to_dataset(name="fraction").to_netcdf(
        "fractions.nc"
    )
    result = aggregate_dataset(data, "fractions.nc")
    assert_close(result.temperature.sel(region="half"), result.global_temperature)
    north_west = (data.lat > 0) * (
        (data.lon > 180) - 0.1 * (data.lon == 184) + 0.1 * (data.lon == 4)
    )
    assert_close(result.temperature.sel(region="NW"), compute_xarray_means(data.tas, north_west))


@pytest.mark.parametrize("out", ["drivers.csv", "drivers.nc"])
def test_labelled_files_with_a_history_become_drivers(out):
    for seed, gcm in enumerate(("A", "B-2")):
        data = build_climate_grid(end="2002-12-30", seed=seed)
        for name in data:
            data[[name]].isel(time=slice(17)).to_netcdf(f"{name}_{gcm}_historical_1.nc")
            for rcp in ("rcp26", "rcp85"):
                data[[name]].isel(time=slice(17, 30)).to_netcdf(f"{name}_{gcm}_{rcp}_1.nc")
                data[[name]].isel(time=slice(30, None)).to_netcdf(f"{name}_{gcm}_{rcp}_2.nc")
    options = ["--history", "rcp=historical", "--label", "member=r1", "--out", out]
    assert main(["aggregate", "grids", "*_{gcm}_{rcp}_*.nc", *options]) == 0

    drivers = read_drivers(out)
    assert len(drivers.columns) == 1 + 10 * 26
    assert sorted(drivers.scenarios) == ["gcm", "member", "rcp"]
    assert sorted(drivers.scenarios.rcp) == ["rcp26", "rcp26", "rcp85", "rcp85"]
    row = drivers.scenarios.gcm.tolist().index("B-2")
    result = drivers.values[row, :, drivers.columns.index(Column("global_temperature"))]
    assert_close(result, compute_xarray_means(data.tas))
    if out.endswith(".csv"):
        table = pd.read_csv(out)
        assert (table.region.isna() == table.global_temperature.notna()).all()


def test_memory_does_not_grow_with_the_file(monkeypatch):
    monkeypatch.setattr(fields, "BLOCK_VALUE_COUNT", 50_000)
    build_climate_grid(end="2009-12-30", step="D")[["tas"]].to_netcdf("long.nc")
    tracemalloc.start()
    aggregate_grids("long.nc", "global")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Path("long.nc").stat().st_size / 8


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda data: data.assign(pr=data.pr.assign_attrs(units="mm")), "--unit precipitation="),
        (lambda data: data.assign(tas=data.tas.assign_attrs(units="degC")), "expected 150 to 360"),
        (lambda data: data.where(data.lat > 0, -999), "_FillValue"),
        (lambda data: data.rename(tas="a", pr="b"), "--variable temperature=NAME"),
        (
            lambda data: xr.concat([data, build_climate_grid(seed=1)], "plev"),
            "2 values along 'plev'",
        ),
        (lambda data: data.isel(time=slice(None, None, 3)), "time step is 90 days"),
        (lambda data: data.isel(time=0), "no time axis"),
        (lambda data: data.isel(time=slice(3, 20)), "no complete calendar year"),
    ],
)
def test_ambiguous_files_are_refused(corrupt, message):
    with pytest.raises(EmulithError, match=message):
        aggregate_dataset(corrupt(build_climate_grid()), "global")


def test_runs_are_not_mixed_and_inputs_not_replaced(capsys):
    build_climate_grid().to_netcdf("a.nc")
    build_climate_grid(seed=1).to_netcdf("b.nc")
    with pytest.raises(EmulithError, match=r"2000-01-01 is in a\.nc and again in b\.nc"):
        aggregate_grids("*.nc")
    assert main(["aggregate", "grids", "a.nc", "--out", "a.nc"]) == 1
    assert "is an input" in capsys.readouterr().err


def test_canesm2_has_complete_year_only_after_shifting_december(shared_data):
    (path,) = (shared_data / "gridded").glob("*CanESM2*")
    with pytest.raises(EmulithError, match="Incomplete: 2006, 2007"):
        aggregate_grids(path)
    data = xr.load_dataset(path, decode_times=False)
    shift = np.append(365, np.zeros(11))
    data = data.assign_coords(time=data.time.copy(data=data.time.values + shift))
    data.time_bnds.values += shift[:, None]
    result, tas = aggregate_dataset(data), xr.decode_cf(data).tas.sortby("time")
    # Cosines only approximate the areas of a Gaussian grid.
    assert_close(result.global_temperature, compute_xarray_means(tas), 0.01)
    assert_close(
        result.temperature_q3,
        compute_xarray_means(tas, compute_srex_fractions(tas), quarter=3),
        0.01,
    )


def test_hadgem2_360_day_years_match_xarray(shared_data):
    (path,) = (shared_data / "gridded").glob("*HadGEM2*")
    data = xr.load_dataset(path)
    mask = data.drop_dims("time").drop_encoding().assign(mask=(("lat", "lon"), [[1, 1], [2, 2]]))
    mask.to_netcdf("mask.nc")
    with pytest.warns(UserWarning, match="incomplete years 2005, 2030"):
        result = aggregate_grids(path, "mask.nc")
    expected = data.tas.isel(lat=1).astype(float).mean("lon").groupby("time.year").mean()
    assert "global_temperature" not in result
    assert_close(result.temperature.sel(region="2"), expected.sel(year=slice(2006, 2029)))


@pytest.mark.filterwarnings("ignore:Left out")
def test_iris_annual_means_over_north_america():
    with pytest.warns(UserWarning, match="do not start in January"):
        result = aggregate_grids(IRIS / "{scenario}_north_america.nc")
    assert (list(result), list(result.region)) == (["temperature"], ["WNA", "CNA", "ENA"])
    data = xr.load_dataset(IRIS / "E1_north_america.nc").rename(latitude="lat", longitude="lon")
    expected = compute_xarray_means(
        data.air_temperature, compute_srex_fractions(data).sel(region=[3, 4, 5])
    )
    assert_close(result.temperature.sel(scenario="E1"), expected)


@pytest.mark.filterwarnings("ignore:.*(Left out|cells with data)")
def test_iris_sea_surface_temperature_with_its_land_missing():
    path = IRIS / "ostia_monthly.nc"
    with pytest.warns(UserWarning, match="incomplete years 2006, 2010"):
        result = aggregate_grids(
            path, variables={"temperature": "surface_temperature"}, min_coverage=0.2
        )
    data = xr.load_dataset(path).rename(latitude="lat", longitude="lon")
    expected = compute_xarray_means(
        data.surface_temperature, compute_srex_fractions(data).sel(region=24)
    )
    assert_close(result.temperature.sel(region="SEA"), expected.sel(year=slice(2007, 2009)))
