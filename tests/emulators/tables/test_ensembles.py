from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from emulators.data.errors import EmulithError
from emulators.tables import normalize_label, read_ensemble

AXES = ["sector", "region", "gcm", "rcp", "year"]


def has_same_fingerprint(one, other):
    return one.compute_fingerprint() == other.compute_fingerprint()


def test_values_are_indexed_by_their_labels(drivers, impacts):
    ensemble = read_ensemble(drivers[::-1], impacts.sample(frac=1, random_state=0))
    assert ensemble.targets[:2] == (("crops", "007"), ("crops", "NA"))
    assert ensemble.scenarios.iloc[1].tolist() == ["GFDL-ESM2M", "rcp85"]
    assert ensemble.year_indices.tolist() == [4, 6, 8]
    np.testing.assert_array_equal(ensemble.values.ravel(), impacts["value"])
    expected = drivers[["gdp", "temperature"]]
    np.testing.assert_array_equal(ensemble.drivers.values.reshape(-1, 2), expected)


@pytest.mark.parametrize(
    "spellings",
    [
        ("RCP8.5", "rcp85", "rcp_8p5", " RCP 8.5"),
        ("rcp6", "RCP6.0", "rcp60"),
        ("SSP5-8.5", "ssp585"),
        ("bcc-csm1-1", "BCC_CSM1.1"),
        ("1", "1.0", 1, 1.0, "01"),
        ("Côte d'Ivoire", "co\u0302te d\u2019ivoire"),
    ],
)
def test_label_spellings_normalize_to_one_key(spellings):
    assert len(set(map(normalize_label, spellings))) == 1


def test_different_numbers_are_different_labels():
    labels = ["1.5", "15", "-1.5", "tax2.5", "tax25", "dT_-1", "dT_1", "dT+1", "r1_11", "r11_1"]
    assert len(set(map(normalize_label, labels))) == len(labels)


def test_other_spellings_join_and_stay_one_scenario(drivers, impacts):
    clean = read_ensemble(drivers, impacts)
    impacts.loc[3, ["rcp", "region"]] = ["RCP8.5", " 007"]
    drivers["rcp"] = drivers["rcp"].map({"rcp26": 2.6, "rcp85": 8.5})
    assert has_same_fingerprint(read_ensemble(drivers, impacts), clean)
    twice = pd.concat([impacts, impacts[:1].assign(rcp="RCP2.6")])
    with pytest.raises(EmulithError, match="only in spelling"):
        read_ensemble(drivers, twice)


def test_select_and_columns(drivers, impacts):
    expected = impacts.query("rcp == 'rcp26' and region == 'NO' and year > 2020")
    renamed_tables = [t.rename(columns={"year": "Jahr", "rcp": "Pfad"}) for t in (drivers, impacts)]
    select = {"path": ["2.6"], "region": ["NO"], "year": ["2021", "2024"]}
    ensemble = read_ensemble(
        *renamed_tables, columns={"jahr": "year", "Pfad": "path"}, select=select
    )
    np.testing.assert_array_equal(ensemble.values.ravel(), expected["value"])
    assert ensemble.drivers.years.tolist() == list(range(2016, 2025))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"select": {"rcp": ["rcp86"]}}, "Unknown rcp in select 'rcp86'. Did you mean 'rcp85'"),
        ({"select": {"rpc": ["rcp85"]}}, "Unknown label in select 'rpc'"),
        ({"select": {"year": [2020]}}, r"\[first, last\]"),
        ({"select": {"year": [1900, 1950]}}, "runs from 2020 to 2024"),
        ({"variables": ["temprature"]}, "Did you mean 'temperature'"),
    ],
)
def test_invalid_options_are_refused(drivers, impacts, options, message):
    with pytest.raises(EmulithError, match=message):
        read_ensemble(drivers, impacts, **options)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda t: t.assign(value=t["value"].mask(t.index == 2, np.inf)), "not finite .* 2024"),
        (lambda t: pd.concat([t, t[:1]]), "line 110: duplicate row .*line 2"),
        (lambda t: t.assign(gcm=t["gcm"].mask(t.index == 5)), "line 7: gcm is blank"),
        (
            lambda t: t.assign(source=t["value"].map("x{}".format)),
            "'source' counts as a scenario label",
        ),
        (lambda t: t.assign(unit=["%", "USD"] * 54), "both"),
        (lambda t: t.rename(columns={"value": "loss"}), "no column 'value'"),
    ],
)
def test_invalid_impacts_are_refused(drivers, impacts, corrupt, message):
    corrupt(impacts).to_csv("losses.csv", index=False)
    with pytest.raises(EmulithError, match=f"losses.csv.*{message}"):
        read_ensemble(drivers, "losses.csv")


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda t: t.drop(index=range(5)), "gcm=GFDL-ESM2M, rcp=rcp26 in 2020. The impacts need"),
        (lambda t: t.assign(gdp=t["gdp"].mask(t.index == 0, np.inf)), "not finite .* in 2016"),
        (lambda t: t[t["year"] < 2024], "in 2024. The impacts need drivers there"),
        (lambda t: t[10:], "no drivers for gcm=GFDL-ESM2M, rcp=rcp26"),
        (lambda t: t.rename(columns={"gcm": "model"}), "The impacts have no label model"),
    ],
)
def test_invalid_drivers_are_refused(drivers, impacts, corrupt, message):
    corrupt(drivers).to_csv("climate.csv", index=False)
    with pytest.raises(EmulithError, match=f"climate.csv.*{message}"):
        read_ensemble("climate.csv", impacts)


def test_gaps_in_unused_drivers_are_ignored(drivers, impacts):
    drivers.loc[:7, "gdp"] = np.nan
    assert read_ensemble(drivers, impacts, variables=["temp*", "year"]).drivers.values.shape[2] == 1
    assert read_ensemble(drivers, impacts, select={"rcp": ["rcp85"]}).values.shape == (6, 3, 3)
    assert read_ensemble(drivers, impacts, variables=["year"]).drivers.values.shape == (6, 10, 0)
    select = {"rcp": ["rcp85"], "year": [2020, 2100]}
    late = read_ensemble(drivers.query("year != 2017"), impacts, select=select)
    assert late.drivers.years[0] == 2018


def test_absent_scenarios_and_sectors_with_other_years(drivers, impacts):
    absent = (impacts.index < 3) | ((impacts["sector"] == "heat") & (impacts["year"] == 2020))
    ensemble = read_ensemble(drivers, impacts[~absent])
    np.testing.assert_array_equal(ensemble.values.ravel(), impacts["value"].mask(absent))


def test_drivers_from_files_with_different_labels(drivers, impacts):
    economy = pd.DataFrame({"rcp": ["RCP8.5", "RCP2.6"], "variable": "people", "unit": "million"})
    economy[[2018, 2020, 2022, 2024]] = [[1, 2, 3, 4], [5, 6, 7, 8]]
    joined = read_ensemble([drivers, economy], impacts).drivers
    assert joined.years.tolist() == [2018, 2020, 2022, 2024]
    assert joined.values[:, 1, 1].tolist() == [6, 2] * 3
    assert joined.units == {"people": "million"}
    with pytest.raises(EmulithError, match="gdp is in both drivers table 1 and drivers table 2"):
        read_ensemble([drivers, economy.assign(variable="gdp")], impacts)
    with pytest.raises(EmulithError, match="gdp is given twice"):
        read_ensemble([drivers, drivers], impacts)


def test_path_patterns_supply_labels(drivers, impacts):
    Path("runs").mkdir()
    for (gcm, rcp), run in impacts.groupby(["gcm", "rcp"]):
        run.drop(columns=["gcm", "rcp"]).to_csv(f"runs/{gcm}_{rcp}.csv", index=False)
    assert has_same_fingerprint(
        read_ensemble(drivers, "runs/{gcm}_{rcp}.csv"), read_ensemble(drivers, impacts)
    )
    with pytest.raises(EmulithError, match="name the label in a pattern"):
        read_ensemble(drivers, "runs/*.csv")
    with pytest.raises(EmulithError, match="No file matches"):
        read_ensemble(drivers, "runs/{gcm}.nc")
    Path("runs/a_b_rcp26.csv").touch()
    with pytest.raises(EmulithError, match="in two ways"):
        read_ensemble(drivers, "runs/{gcm}_{rcp}.csv")


def regional_drivers():
    """Warming is repeated for each region, oil is the World's, and only North has ice."""
    rows = [
        (region, year, year - 2000, value if region != "World" else None, ice, oil)
        for year in (2020, 2022, 2024)
        for region, value, ice, oil in (("North", 1, 7, None), ("na", 2, None, None))
    ]
    rows += [("World", year, None, None, None, 80) for year in (2020, 2022, 2024)]
    return pd.DataFrame(rows, columns=["region", "year", "warming", "gdp", "ice", "oil"])


def test_regional_and_global_drivers(impacts):
    drivers = read_ensemble(regional_drivers(), impacts).drivers
    names = ["gdp[NA]", "gdp[North]", "ice[North]", "oil", "warming"]
    assert [*map(str, drivers.columns)] == names
    assert drivers.values[0, 0].tolist() == [2, 1, 7, 80, 20]


@pytest.mark.parametrize("text", ["a,b\nNO,north\nNO,NA\n", "North;NO\nNA;NO\n"])
def test_region_mappings(impacts, text):
    Path("map.csv").write_text(text)
    ensemble = read_ensemble(regional_drivers(), impacts, regions="map.csv")
    assert ensemble.regions == {"NO": ("NA", "North")}
    with pytest.raises(EmulithError, match="Did you mean 'North'"):
        read_ensemble(regional_drivers(), impacts, regions={"NO": "Nort"})


def test_netcdf_equals_tables(drivers, impacts):
    impacts = impacts.query("gcm != 'NorESM1-M' or rcp != 'rcp26'").assign(unit="days")
    dataset = impacts.set_index(AXES)[["value"]].to_xarray().transpose("year", "rcp", ...)
    dataset["value"].attrs["units"] = "days"
    dataset.to_netcdf("impacts.nc")
    climate = drivers.set_index(AXES[2:]).to_xarray().rename(year="time")
    dates = xr.date_range("2016", periods=10, freq="YS", calendar="360_day", use_cftime=True)
    climate.assign_coords(time=dates).to_netcdf("calendar.nc")
    counted = ("time", np.arange(355, 365), {"units": "years since 1661-1-1"})
    climate.assign_coords(time=counted).to_netcdf("counted.nc")
    expected = read_ensemble(drivers, impacts)
    assert has_same_fingerprint(read_ensemble("calendar.nc", "impacts.nc"), expected)
    assert has_same_fingerprint(
        read_ensemble("counted.nc", dataset.stack(run=["gcm", "rcp"])), expected
    )


def test_netcdf_regions_units_and_source(impacts):
    dataset = xr.Dataset(
        {
            "heat": (("rcp", "climate_region", "year"), np.arange(12.0).reshape(2, 2, 3)),
            "gdp": (("year", "region"), [[1, 2]] * 3, {"units": "USD"}),
            "sensitivity": ("rcp", [2.0, 3.0]),
            "region_map": (("region", "climate_region"), [[1, 1], [0, 1]]),
        },
        {
            "rcp": ["rcp26", "rcp85"],
            "region": ["NA", "NO"],
            "climate_region": ["A", "B"],
            "year": [2020, 2022, 2024],
        },
        {"source": "synthetic"},
    )
    ensemble = read_ensemble(dataset, impacts)
    assert ensemble.drivers.values[1, 2].tolist() == [1, 2, 8, 11]
    assert ensemble.drivers.static["sensitivity", None].tolist() == [2, 3] * 3
    assert ensemble.regions == {"NA": ("A", "B"), "NO": ("B",)}
    assert (ensemble.drivers.units, ensemble.source) == ({"gdp": "USD"}, "synthetic")


def test_sparse_table_is_refused_before_its_array_is_allocated(drivers):
    count = np.arange(3000)
    impacts = pd.DataFrame({"run": count // 3, "region": count % 2999, "year": count, "value": 1.0})
    with pytest.raises(EmulithError, match="8,997,000,000 values, and the limit is 500,000,000"):
        read_ensemble(drivers, impacts)


@pytest.mark.parametrize("name", ["gcam", "glaciers"])
def test_real_ensembles_equal_a_pivot(shared_data, name):
    files = shared_data / name / "drivers.csv", shared_data / name / "impacts.csv"
    expected = pd.read_csv(files[1]).pivot(index=AXES[:4], columns="year", values="value")
    np.testing.assert_array_equal(read_ensemble(*files).values.ravel(), expected.to_numpy().ravel())
