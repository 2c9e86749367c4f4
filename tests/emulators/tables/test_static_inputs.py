"""Static and categorical inputs, column roles, and ensembles without a time axis."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from emulators.data.ensemble import Column
from emulators.data.errors import EmulithError
from emulators.tables import read_drivers, read_ensemble


@pytest.fixture
def parameters():
    gcms = ["NorESM1-M", "GFDL-ESM2M", "Météo 1"]
    return pd.DataFrame({"gcm": gcms, "ecs": [2.9, 2.4, 3.3], "ocean": ["Slab", "deep", "slab"]})


@pytest.mark.parametrize("layout", ["table", "two files", "dataset"])
def test_static_table_gives_one_value_per_run(drivers, impacts, parameters, layout):
    parameters["ocean"] = parameters["ocean"].str.lower()
    sources = {
        "table": [parameters],
        "two files": [parameters[:1], parameters[1:]],
        "dataset": [parameters.set_index("gcm").to_xarray()],
    }[layout]
    ensemble = read_ensemble([*sources, drivers], impacts)
    assert ensemble.drivers.static[Column("ecs")].tolist() == [2.4, 2.4, 3.3, 3.3, 2.9, 2.9]
    assert ensemble.drivers.static[Column("ocean")].tolist() == ["deep"] * 2 + ["slab"] * 4
    assert ensemble.drivers.values.shape == (6, 10, 2)
    assert ensemble.default_inputs == ("gdp", "temperature", "ecs", "ocean")
    assert ensemble.column_roles["ocean"] == "categorical input"


def test_category_spellings_are_merged(impacts, parameters):
    assert len(set(read_ensemble(parameters, impacts).drivers.static[Column("ocean")])) == 2


def test_regional_static_input(impacts):
    area = pd.DataFrame({"region": ["no", "NA", "007"], "area": [1.0, 2.0, 3.0]})
    static = read_ensemble(area, impacts).drivers.static
    assert static[Column("area", "NO")].tolist() == [1] * 6


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda t: t[:2], "no drivers for gcm=Météo 1"),
        (lambda t: t.assign(ecs=[1, None, 2]), "ecs is missing or not finite for gcm=GFDL-ESM2M."),
        (lambda t: t.assign(ocean=["a", None, "b"]), "ocean is missing"),
        (lambda t: t.assign(ecs=["1", "2", "3x"]), "'3x' under ecs is not a number"),
        (lambda t: pd.concat([t, t[:1]]), "duplicate row .* no column 'year'"),
    ],
)
def test_invalid_static_table_is_refused(impacts, parameters, corrupt, message):
    with pytest.raises(EmulithError, match=message):
        read_ensemble(corrupt(parameters), impacts)


def test_further_columns_are_classified_by_what_determines_them(drivers, impacts, parameters):
    described = impacts.merge(parameters[["gcm", "ecs"]]).assign(
        iso=lambda t: t["region"] + "x", error=lambda t: t["value"].abs() / 7, paper="Smith"
    )
    ensemble = read_ensemble(drivers, described, ignore_columns=["Paper"])
    assert ensemble.column_roles == {
        **dict.fromkeys(["gcm", "rcp"], "label"),
        **dict.fromkeys(["gdp", "temperature"], "driver"),
        **dict.fromkeys(["error", "Paper"], "ignored"),
        "ecs": "run attribute",
        "iso": "target attribute",
    }
    assert ensemble.default_inputs == ("gdp", "temperature", "ecs")
    order = ensemble.scenarios.sort_values(["gcm", "rcp"]).index
    np.testing.assert_array_equal(ensemble.values[:, order].ravel(), impacts["value"])
    assert ensemble.drivers.static[Column("ecs")][order].tolist() == [2.4, 2.4, 3.3, 3.3, 2.9, 2.9]
    with pytest.raises(EmulithError, match="Unknown column in ignore_columns 'papr'"):
        read_ensemble(drivers, described, ignore_columns=["papr"])


def test_requested_column_of_the_impacts_is_a_driver(drivers, impacts):
    table = impacts.merge(drivers).sample(frac=1, random_state=0)
    expected = read_ensemble(
        drivers.query("year in (2020, 2022, 2024)"), impacts, variables=["gdp"]
    )
    ensemble = read_ensemble(None, table, variables=["gdp"])
    assert ensemble.compute_fingerprint() == expected.compute_fingerprint()
    assert (ensemble.column_roles["gdp"], ensemble.column_roles["temperature"]) == (
        "driver",
        "ignored",
    )
    assert read_ensemble(None, table).default_inputs == ()
    with pytest.raises(EmulithError, match="'gdp' varies within a run"):
        read_ensemble(None, table, weight_column="gdp")


def test_parameters_identify_runs_without_an_identifier():
    design = pd.DataFrame({"ecs": [2.5, 3.5, 4.5], "depth": [50, 70, 90]})
    table = design.merge(pd.DataFrame({"year": [2020, 2030]}), "cross").assign(value=range(6))
    table = table.assign(lower=table["value"] - 0.5, upper=table["value"] + 0.5)
    ensemble = read_ensemble(None, table)
    assert ensemble.values.tolist() == [[[0, 1], [2, 3], [4, 5]]]
    assert ensemble.default_inputs == ("depth", "ecs")


def test_leftmost_of_equivalent_columns_is_the_label(impacts):
    roles = read_ensemble(None, impacts.assign(institute=impacts["gcm"] + "x")).column_roles
    assert (roles["gcm"], roles["institute"]) == ("label", "run attribute")


def test_target_attribute_is_found_across_files(drivers, impacts):
    tables = [table.assign(iso=f"x{region}") for region, table in impacts.groupby("region")]
    expected = read_ensemble(drivers, impacts).compute_fingerprint()
    assert read_ensemble(drivers, tables).compute_fingerprint() == expected


def test_label_that_drivers_need_is_no_target_attribute(drivers, impacts):
    subset = impacts.query("(sector == 'crops') == (rcp == 'rcp26')")
    assert read_ensemble(drivers, subset).values.shape == (6, 6, 3)


def test_run_numbers_and_driver_selectors_are_not_default_inputs():
    axes = {"member": [1, 2], "rcp": [2.6, 8.5], "tax": [0, 50], "year": [2020, 2030]}
    table = pd.MultiIndex.from_product(axes.values(), names=axes).to_frame(index=False)
    forcing = table[["rcp", "year"]].drop_duplicates().assign(forcing=[1, 2, 3, 4])
    assert read_ensemble(forcing, table.assign(value=1.0)).default_inputs == ("forcing", "tax")


def test_impacts_without_time_axis(drivers):
    table = pd.DataFrame({"gcm": list("AABB"), "warming": [1, 2] * 2, "value": [3.0, 4, 5, 6]})
    dataset = table.set_index(["gcm", "warming"]).to_xarray()
    for source in (table, dataset):
        ensemble = read_ensemble(None, source, variables=["warming", "gcm"])
        assert not ensemble.has_time_axis
        assert ensemble.values.tolist() == [[[3], [4], [5], [6]]]
        assert ensemble.drivers.get_static_values(Column("warming")).tolist() == [1, 2, 1, 2]
    with pytest.raises(EmulithError, match=r"no column 'year', but .* has years"):
        read_ensemble(drivers.query("rcp == 'rcp26'"), table)


def test_netcdf_parameters_describe_runs():
    dataset = xr.Dataset(
        {"loss": (("run", "year"), [[1.0, 2], [3, 4]]), "ecs": ("run", [2.5, 4.5])},
        {"year": [2020, 2030]},
    )
    ensemble = read_ensemble(None, dataset)
    assert ensemble.targets == (("loss", "all"),)
    assert ensemble.drivers.static[Column("ecs")].tolist() == [2.5, 4.5]


def test_weight_column_is_no_input(drivers, impacts, parameters):
    for sources, table in (
        ([drivers, parameters], impacts),
        ([drivers], impacts.merge(parameters[["gcm", "ecs"]])),
    ):
        ensemble = read_ensemble(sources, table, variables=["gdp"], weight_column="ecs")
        expected = ensemble.scenarios["gcm"].map(parameters.set_index("gcm")["ecs"])
        assert ensemble.run_weights.tolist() == expected.tolist()
        assert (ensemble.default_inputs, ensemble.drivers.static) == (("gdp",), {})
    with pytest.raises(EmulithError, match="'ecs' is -1 for gcm=Nor"):
        read_ensemble(parameters.assign(ecs=[-1, 1, 1]), impacts, weight_column="ecs")


def test_exclude_drops_matching_runs(drivers, impacts):
    ensemble = read_ensemble(drivers, impacts, exclude=[{"gcm": "noresm1m", "rcp": "8.5"}])
    expected = impacts.query("gcm != 'NorESM1-M' or rcp != 'rcp85'")
    np.testing.assert_array_equal(ensemble.values.ravel(), expected["value"])
    with pytest.raises(EmulithError, match="Unknown rcp in exclude 'rcp86'"):
        read_ensemble(drivers, impacts, exclude=[{"rcp": "rcp86"}])
    with pytest.raises(EmulithError, match="Unknown label in exclude 'member'"):
        read_ensemble(drivers, impacts, exclude=[{"member": "m1"}])


def test_prediction_joins_static_inputs(drivers, parameters):
    joined = read_drivers([parameters, drivers], variables=["gdp", "ecs", "ocean", "rcp"])
    assert joined.get_static_values(Column("ecs")).tolist() == [2.4, 2.4, 3.3, 3.3, 2.9, 2.9]
    assert joined.get_static_values(Column("ocean"))[0] == "deep"
    assert joined.get_static_values(Column("rcp"))[:2].tolist() == ["rcp26", "rcp85"]


def test_unlabelled_parameter_rows_are_numbered(parameters):
    years = pd.DataFrame({"year": [2020, 2030]})
    joined = read_drivers([parameters[["ecs"]], years], variables=["ecs"])
    assert joined.scenarios.to_dict("list") == {"row": [1, 2, 3]}
    assert joined.static[Column("ecs")].tolist() == [2.9, 2.4, 3.3]
    assert joined.years.tolist() == [2020, 2030]
    assert not read_drivers(parameters).has_time_axis
