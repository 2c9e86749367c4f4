"""Synthetic tables in the default formats of other programs."""

from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pandas as pd
import pytest

from emulators.data.errors import EmulithError
from emulators.tables import read_drivers, read_ensemble, read_table


def write_text(text, name="table.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


@pytest.mark.parametrize("separator", [";", "\t"])
@pytest.mark.parametrize("cell", ["1.193", "1,193"])
@pytest.mark.parametrize("leading_row_count", [1, 500])
def test_ambiguous_thousands_are_refused(separator, cell, leading_row_count):
    text = "year;gdp\n" + "2020;762\n" * leading_row_count + f"2021;{cell}\n"
    with pytest.raises(EmulithError, match=r"could be 1\.193 or 1193"):
        read_table(write_text(text.replace(";", separator)))


@pytest.mark.parametrize(
    ("last_cell", "expected"), [("1.200.000", 1193), ("0,5", 1193), ("0.5", 1.193)]
)
def test_any_cell_determines_the_decimal_mark(last_cell, expected):
    text = "year;gdp\n" + "2020;1.193\n" * 500 + f"2021;{last_cell}\n"
    assert read_table(write_text(text))["gdp"][0] == expected


@pytest.mark.parametrize("cells", [("0,5", "1.030"), ("0.5", "1,030")])
def test_other_columns_disambiguate_grouped_thousands(cells):
    table = pd.DataFrame({"year": [2020, 2021], "share": cells[0], "gdp": ["920", cells[1]]})
    table.to_csv("table.csv", sep=";", index=False)
    table.to_excel("table.xlsx", index=False)
    for path in ("table.csv", "table.xlsx"):
        assert read_table(path)["gdp"].tolist() == [920, 1030]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("region", ["Côte d'Ivoire", "€", "°"])
def test_excel_encodings(encoding, region):
    path = write_text(f'"region"\tyear\r\n{region}\t2020\r\n', encoding=encoding)
    assert read_table(path).to_dict("list") == {"region": [region], "year": [2020]}


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("year gdp\n2020 0.0000D+00\n2021 1.5000D+03\n", id="fortran"),
        pytest.param('"year","variable","Val"\n"t2020","gdp",Eps\n"t2021","gdp",1500\n', id="gams"),
        pytest.param('"year" "gdp"\n"1" 2020 0\n"2" 2021 1500\n', id="r"),
        pytest.param("date,gdp,other\n01jul2020,0,.\n01jul2021,1500,2\n", id="stata"),
        pytest.param("case,gdp2020,gdp2021,pop2020,pop2021\na,0,1500,3,4\n", id="stata-wide"),
        pytest.param("variable,2020 [YR2020],2021 [YR2021]\ngdp,0,1500\n", id="databank"),
        pytest.param("variable,unit,2020.5,2021.5\ngdp,bn US$,0,1500\n", id="mid-years"),
        pytest.param(
            "case,variable,2020,2021\n-,-,USD,USD\na,gdp,0,1500\na,x,1,2\n", id="units-row"
        ),
        pytest.param("scenario,2020,2021\nlow,0,1500\n", id="one-variable"),
        pytest.param(
            "variable,quantile,note,2020-01-01 00:00:00,2021-01-01 00:00:00\ngdp,0.5,,0,1500\n",
            id="scmdata",
        ),
        pytest.param(
            "# Output from a model\nyear,run_name,spinup,component,variable,value,units\n"
            "1,a,1,economy,gdp,9,USD\n2020,a,0,economy,gdp,0,USD\n2021,a,0,economy,gdp,1500,USD\n",
            id="hector",
        ),
    ],
)
def test_program_defaults(text):
    drivers = read_drivers(write_text(text, "gdp.csv"), variables=["gdp"])
    assert drivers.years.tolist() == [2020, 2021]
    assert drivers.values.ravel().tolist() == [0, 1500]


def test_model_years_as_headings():
    path = write_text("scenario,variable,1,2\nstep,Surface|Air Warming,1.25,2.5\n")
    drivers = read_drivers(path, columns={"Surface|Air Warming": "warming"}, variables=["warming"])
    assert (drivers.years.tolist(), drivers.values.ravel().tolist()) == ([1, 2], [1.25, 2.5])


def test_world_serves_as_global_beside_regions():
    table = pd.DataFrame({"region": ["East", "World"], "variable": "warming", 2050: [2.4, 2.0]})
    drivers = read_drivers(table)
    assert drivers.values[0, 0, drivers.columns.index(("warming", None))] == 2.0


def test_column_that_describes_the_variable_is_no_label():
    table = pd.DataFrame({"model": ["M", "N"], "ssp": "SSP2", "variable": ["gdp", "population"]})
    table[2050] = [5.0, 7.0]
    assert read_drivers(table).values.tolist() == [[[5, 7]]]


def test_gcam_run_stamp_is_ignored_in_joins(drivers, impacts):
    stamped = impacts.assign(rcp=impacts["rcp"] + ",date=2024-3-2T10:00:00+01:00")
    expected = read_ensemble(drivers, impacts).drivers.values
    assert read_ensemble(drivers, stamped).drivers.values.tolist() == expected.tolist()


def test_regions_as_columns(drivers, impacts):
    wide = impacts.pivot(index=["sector", "gcm", "rcp", "year"], columns="region", values="value")
    wide.to_csv("impacts.csv", sep=";", decimal=",")
    expected = read_ensemble(drivers, impacts).compute_fingerprint()
    assert read_ensemble(drivers, "impacts.csv").compute_fingerprint() == expected


def test_merged_cells(drivers, impacts):
    impacts.set_index(["sector", "region", "year", "gcm", "rcp"]).sort_index().to_excel("i.xlsx")
    expected = read_ensemble(drivers, impacts).compute_fingerprint()
    assert read_ensemble(drivers, "i.xlsx").compute_fingerprint() == expected


def write_formula_workbook(stored_result):
    book = openpyxl.Workbook()
    for row in (["year", "gdp"], [2020, 3], [2021, "=B2*2"]):
        book.active.append(row)
    book.save("draft.xlsx")
    with ZipFile("draft.xlsx") as draft, ZipFile("book.xlsx", "w") as archive:
        for name in draft.namelist():
            head, formula_end, tail = draft.read(name).partition(b"</f>")
            if formula_end:
                tail = f"<v>{stored_result}</v>".encode() + tail[tail.index(b"</c>") :]
            archive.writestr(name, head + formula_end + tail)
    return "book.xlsx"


@pytest.mark.parametrize("stored_result", ["", "0"])
def test_unevaluated_formula_is_refused(stored_result):
    with pytest.raises(EmulithError, match="formula in B3 has no stored result"):
        read_table(write_formula_workbook(stored_result))


def test_evaluated_formula_is_read():
    assert read_table(write_formula_workbook("6"))["gdp"].tolist() == [3, 6]


@pytest.mark.parametrize("separator", [",", ":"])
def test_error_message_is_short_for_a_wide_file(separator):
    headings = separator.join(f"member {index} of run" for index in range(500))
    with pytest.raises(EmulithError) as error:
        read_drivers(
            write_text(f"{headings}\n{separator.join(['1.5'] * 500)}\n"), variables=["gdp"]
        )
    assert len(str(error.value)) < 600
