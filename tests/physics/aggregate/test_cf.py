"""CF conventions, read by both the table reader and `aggregate`, on synthetic files."""

from pathlib import Path
from types import SimpleNamespace

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr

from emulators.data.errors import EmulithError
from emulators.tables import read_drivers, read_table
from emulators.tables.formats import cf
from physics.aggregate import aggregate_grids, step_reader

MONTH_EDGES = np.cumsum([0, *[31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31] * 2])
MONTH_BOUNDS = np.c_[MONTH_EDGES[:-1], MONTH_EDGES[1:]]
YEAR_BOUNDS = np.array([[0, 365], [365, 730]])
DAYS = "days since 2001-01-01"


def write_file(
    times=(182, 547),
    units=DAYS,
    *,
    bounds=None,
    bounds_attributes=None,
    time_attributes=None,
    values=None,
    attributes=None,
    name="tas",
    is_grid=True,
    file_format="NETCDF4",
):
    """Write stored values, by default 280 K in the first half of the steps and then 290 K."""
    values = np.repeat([280.0, 290.0], len(times) // 2) if values is None else np.asarray(values)
    axes = {"time": times} | ({"lat": [-45, 45], "lon": [90, 270]} if is_grid else {})
    attributes = {"units": "K"} if attributes is None else dict(attributes)
    with netCDF4.Dataset("data.nc", "w", format=file_format) as file:
        for axis, coordinates in axes.items():
            file.createDimension(axis, len(coordinates))
            file.createVariable(axis, "f8", axis)[:] = coordinates
        file["time"].setncatts({"units": units, "calendar": "noleap"} | (time_attributes or {}))
        if bounds is not None:
            file.createDimension("side", 2)
            file["time"].bounds = "edges"
            file.createVariable("edges", "f8", ("time", "side"))[:] = bounds
            file["edges"].setncatts(bounds_attributes or {})
        fill_value = attributes.pop("_FillValue", None)
        variable = file.createVariable(name, values.dtype, tuple(axes), fill_value=fill_value)
        variable.set_auto_maskandscale(False)
        variable.setncatts(attributes)
        if is_grid and values.ndim == 1:
            values = values[:, None, None] * np.ones((2, 2), values.dtype)
        variable[:] = values
    return "data.nc"


def assert_global_means(path, expected=(280, 290), **options):
    result = aggregate_grids(path, "global", **options)
    assert list(result.year) == [2001, 2002]
    np.testing.assert_allclose(result.global_temperature, expected, atol=1e-3)


@pytest.mark.parametrize(
    "time",
    [
        {"times": [365, 730], "bounds": YEAR_BOUNDS},
        {"times": [365, 730], "bounds": YEAR_BOUNDS[:, ::-1]},
        {"bounds": YEAR_BOUNDS + 3650, "bounds_attributes": {"units": "days since 1991-01-01"}},
        {"bounds": [[15.5, 349.5], [380.5, 714.5]]},
        {"bounds": [[0, 0], [0, 0]]},
        {"time_attributes": {"bounds": "absent"}},
        {"times": [340, 341], "units": "growing seasons since 1661-01-01 00:00:00"},
        {"times": [1, 2], "units": "years since 2000-1-1", "bounds": [[1, 2], [2, 3]]},
        {"times": [1, 2], "units": "years since 2001-01-01", "bounds": [[0, 1], [1, 2]]},
        {"times": [0.5, 1.5], "units": "Years since 2000-07-01"},
        {"times": [11.9999, 23.9999], "units": "months since 2000-01-01"},
        {"times": [0.6, 12.6], "units": "months since 2000-12-16"},
    ],
)
def test_tables_and_grids_decode_the_same_years(time):
    assert_global_means(write_file(**time))
    drivers = read_drivers(write_file(**time, is_grid=False))
    assert list(drivers.years) == [2001, 2002]
    assert drivers.values.ravel().tolist() == [280, 290]


def test_dataset_in_memory_uses_its_time_bounds():
    dataset = xr.load_dataset(write_file([365, 730], bounds=YEAR_BOUNDS, is_grid=False))
    drivers = read_drivers(dataset)
    assert (list(drivers.years), drivers.values.shape) == ([2001, 2002], (1, 2, 1))


def test_dataset_in_memory_has_default_fill_values_masked():
    path = write_file(values=np.float32([280, netCDF4.default_fillvals["f4"]]), is_grid=False)
    with pytest.raises(EmulithError, match=r"missing .* in 2002"):
        read_drivers(xr.load_dataset(path))


def test_resampled_years_are_starts_but_subset_years_are_ambiguous():
    path = write_file(MONTH_BOUNDS.mean(axis=1), bounds=MONTH_BOUNDS, is_grid=False)
    annual = xr.load_dataset(path)[["tas"]].resample(time="YS").mean()
    annual.time.attrs["bounds"] = "edges"
    with pytest.warns(UserWarning, match="taken as the start"):
        assert list(read_drivers(annual).years) == [2001, 2002]
    subset = xr.load_dataset(write_file([365, 730], bounds=YEAR_BOUNDS, is_grid=False))[["tas"]]
    with pytest.raises(EmulithError, match="bounds 'edges'"):
        read_drivers(subset)


@pytest.mark.parametrize("stamps", [MONTH_EDGES[1:], MONTH_EDGES[:-1], MONTH_BOUNDS.mean(axis=1)])
def test_months_with_absent_bounds_form_complete_years(stamps):
    assert_global_means(write_file(stamps, time_attributes={"bounds": "absent"}))


@pytest.mark.parametrize(
    ("time", "message"),
    [
        ({"times": [365, 730], "time_attributes": {"bounds": "absent"}}, "bounds 'absent'"),
        ({"bounds": YEAR_BOUNDS + 3650}, "outside their bounds"),
        ({"units": "fortnights since 2001-01-01"}, "cannot decode the time units"),
        ({"times": [182, np.nan]}, "missing values"),
    ],
)
def test_ambiguous_times_are_refused(time, message):
    with pytest.raises(EmulithError, match=message):
        aggregate_grids(write_file(**time), "global")
    with pytest.raises(EmulithError, match=message):
        read_drivers(write_file(**time, is_grid=False))


PACKED = {"scale_factor": 0.01, "add_offset": 200.0}
UNSIGNED = {"scale_factor": 0.002, "add_offset": 200.0, "_Unsigned": "true"}


@pytest.mark.filterwarnings("ignore:.*cells with data only")
@pytest.mark.parametrize(
    ("dtype", "valid", "missing", "attributes"),
    [
        ("f4", 280, netCDF4.default_fillvals["f4"], {}),
        ("i4", 280, netCDF4.default_fillvals["i4"], {}),
        ("f4", 280, 1e20, {"missing_value": np.float64(1e20)}),
        ("f4", 280, -9, {"missing_value": np.float32(-9), "_FillValue": -99}),
        ("f4", 280, 340, {"valid_range": np.float32([200, 320])}),
        ("f8", 280, 160, {"valid_min": 200.0}),
        ("i2", 8000, -32767, PACKED),
        ("i2", 8000, 14000, PACKED | {"valid_max": np.int16(12000)}),
        ("i2", 8000, 14000, PACKED | {"valid_range": np.float32([200, 320])}),
        ("i2", 40000 - 2**16, -1, UNSIGNED | {"_FillValue": -1}),
        ("i2", 40000 - 2**16, -2, UNSIGNED | {"valid_range": np.int16([0, -6])}),
    ],
)
def test_tables_and_grids_mask_and_unpack_alike(dtype, valid, missing, attributes):
    attributes = attributes | {"unit": "K"}
    cells = np.array([[[valid, valid], [valid, missing]]] * 2, dtype)
    assert_global_means(write_file(values=cells, attributes=attributes), 280, min_coverage=0.7)
    table = read_table(write_file(values=cells[0, 1], attributes=attributes, is_grid=False))
    np.testing.assert_allclose(table.tas, [280])


@pytest.mark.parametrize("max_copied_bytes", [0, 2**22])
@pytest.mark.parametrize("file_format", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA", "NETCDF4"])
def test_truncated_files_are_refused(file_format, max_copied_bytes, monkeypatch):
    monkeypatch.setattr(cf.files, "_MAX_COPIED_BYTES", max_copied_bytes)
    path = Path(write_file(np.arange(730), file_format=file_format))
    assert_global_means(path)
    content = path.read_bytes()
    for length in (len(content) - 1, len(content) // 2, 200, 20):
        path.write_bytes(content[:length])
        for read in (aggregate_grids, read_table):
            with pytest.raises(EmulithError, match="truncated"):
                read(path)


def test_long_header_is_not_taken_for_truncation():
    attributes = {"units": "K", "history": "x" * 9000}
    assert_global_means(write_file(attributes=attributes, file_format="NETCDF3_CLASSIC"))


def test_pyam_unit_attribute_is_read():
    path = write_file(attributes={"unit": "degF"}, is_grid=False)
    assert read_drivers(path).units == {"tas": "degF"}


def test_single_cell_is_a_series():
    dataset = xr.load_dataset(write_file()).isel(lat=[0], lon=[0])
    assert read_drivers(dataset).values.ravel().tolist() == [280, 290]


def test_unnamed_fair_array_is_the_requested_variable():
    coords = {"timebounds": [2001.0, 2002.0], "scenario": ["low", "high"]}
    xr.DataArray([[1.0, 2.0], [3.0, 4.0]], coords).to_netcdf("fair.nc")
    drivers = read_drivers("fair.nc", variables=["global_temperature"])
    assert list(drivers.years) == [2001, 2002]
    row = drivers.scenarios.scenario.tolist().index("high")
    assert drivers.values[row].ravel().tolist() == [2, 4]


@pytest.mark.parametrize(
    ("times", "monthly_totals"),
    [
        (np.arange(730), np.repeat(2 * np.diff(MONTH_EDGES), np.diff(MONTH_EDGES))),
        (MONTH_BOUNDS.mean(axis=1), 2 * np.diff(MONTH_EDGES)),
        ([182, 547], np.full(2, 2 * 365 / 12)),
    ],
)
def test_rate_per_month_is_independent_of_the_step(times, monthly_totals):
    path = write_file(times, values=1.0 * monthly_totals, name="pr", attributes={"units": "mm/mon"})
    np.testing.assert_allclose(aggregate_grids(path).to_dataarray(), 2)


def test_anomalies_get_no_offset():
    declared = {"units": "degC", "long_name": "Temperature anomaly"}
    assert_global_means(write_file(values=[0.5, 1.0], attributes=declared), [0.5, 1])
    path = write_file(values=[0.5, 1.0], attributes={"units": "degC"})
    with pytest.raises(EmulithError, match="suggests anomalies"):
        aggregate_grids(path, "global")
    assert_global_means(path, [0.5, 1], units={"temperature": "delta_degC"})
    assert_global_means(path, [273.65, 274.15], units={"temperature": "degC"})
    assert_global_means(
        write_file(values=[50.0, 59], attributes={"units": "degF"}), [283.15, 288.15]
    )


@pytest.mark.parametrize(("name", "level"), [("ta", {}), ("air", {"plev": [85000]})])
def test_upper_air_temperature_is_read_only_by_name(name, level):
    path = write_file(name=name, attributes={"units": "K", "standard_name": "air_temperature"})
    xr.load_dataset(path).expand_dims(level).to_netcdf("upper.nc")
    with pytest.raises(EmulithError, match="no near-surface mean temperature"):
        aggregate_grids("upper.nc", "global")
    assert_global_means("upper.nc", variables={"temperature": name})


def test_h5py_opens_with_default_locking_after_netcdf4_closes(monkeypatch):
    xr.load_dataset(write_file()).to_netcdf("zlib.nc", encoding={"tas": {"zlib": True}})
    netcdf_files, hdf5_calls, open_hdf5 = [], [], h5py.File

    def record_netcdf_call(path):
        netcdf_files.append(netCDF4.Dataset(path))
        return netcdf_files[-1]

    def record_hdf5_call(path, **options):
        hdf5_calls.append((options, [file.isopen() for file in netcdf_files]))
        return open_hdf5(path, **options)

    monkeypatch.setattr(step_reader, "netCDF4", SimpleNamespace(Dataset=record_netcdf_call))
    monkeypatch.setattr(h5py, "File", record_hdf5_call)
    assert_global_means("zlib.nc")
    assert hdf5_calls == [({}, [False])]
