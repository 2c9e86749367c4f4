import numpy as np
import pandas as pd
import pytest

from emulators.data.errors import EmulithError
from emulators.tables import read_drivers


def build_pathway(**columns):
    return pd.DataFrame({"year": [2020, 2025, 2040], "warming": [1.0, 1.2, 1.9], **columns})


def test_one_unlabelled_scenario_with_uneven_years():
    drivers = read_drivers(
        build_pathway(other=[1, None, 3])[::-1].set_index("year"), variables=["warming"]
    )
    assert drivers.scenarios.shape == (1, 0)
    assert drivers.years.tolist() == [2020, 2025, 2040]
    assert drivers.values.ravel().tolist() == [1.0, 1.2, 1.9]


def test_labels_keep_their_spelling_type_and_order():
    table = pd.concat(
        [
            build_pathway(case="RCP8.5", member=9, cost=[1, 2, 3]),
            build_pathway(case="RCP8.5", member=2),
        ]
    )
    expected = pd.DataFrame({"case": "RCP8.5", "member": [9, 2]})
    pd.testing.assert_frame_equal(read_drivers(table, variables=["warming"]).scenarios, expected)
    table["case"] = table["case"].astype("category")
    assert read_drivers(table, variables=["warming"]).scenarios["case"].dtype == "category"
    assert list(read_drivers(build_pathway(member=1), labels=["member", "gcm"]).scenarios) == [
        "member"
    ]


def test_duplicate_rows_are_refused_despite_an_unused_column():
    table = pd.concat([build_pathway(), build_pathway()]).assign(cost=np.arange(6.0))
    with pytest.raises(EmulithError, match="duplicate row for year=2020"):
        read_drivers(table, variables=["warming"])


def test_sources_join_on_shared_labels_and_multiply_over_others(drivers):
    people = pd.DataFrame({"ssp": ["SSP2", "SSP1"], "variable": "people", 2020: [2, 1]})
    joined = read_drivers([people, drivers])
    expected = drivers.query("year == 2020").merge(people, how="cross")
    assert joined.scenarios.to_dict("list") == expected[["gcm", "rcp", "ssp"]].to_dict("list")
    np.testing.assert_array_equal(joined.values[:, 0], expected[["gdp", 2020, "temperature"]])
    with pytest.raises(EmulithError, match="no drivers for rcp=rcp85"):
        read_drivers([drivers, people.assign(rcp="RCP2.6")])


def test_incomplete_series_are_refused(drivers):
    with pytest.raises(EmulithError, match=r"rcp=rcp26 in 2016. All scenarios need"):
        read_drivers(drivers[1:], require_complete=True)
    with pytest.raises(EmulithError, match="missing or not finite for case=b"):
        read_drivers(pd.concat([build_pathway(case="a"), build_pathway(case="b", warming=np.nan)]))
    for table in (
        incomplete_table := build_pathway(warming=[1, 2, None]),
        incomplete_table.set_index("year").to_xarray(),
    ):
        with pytest.raises(EmulithError, match=r"warming is missing .* in 2040"):
            read_drivers(table)


def test_repeated_variable_serves_as_global_or_regional():
    drivers = read_drivers(pd.concat([build_pathway(region="A"), build_pathway(region="B")]))
    assert [*map(str, drivers.columns)] == ["warming", "warming[A]", "warming[B]"]


def test_variables_take_the_callers_spelling():
    table = build_pathway(TEMPERATURE_Q1=1, **{"Global Temperature": 2})
    drivers = read_drivers(table, variables=["global_temperature", "temperature_*"])
    assert [*map(str, drivers.columns)] == ["global_temperature", "temperature_Q1"]
