"""Files as people save them give the clean result, or a message that names the cause."""

import csv
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from emulators.data.errors import EmulithError
from emulators.tables import limits, read_drivers, read_ensemble, read_table


def write_file(text, name="table.csv"):
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return name


def save_untidily(table, name, random):
    """One seeded mixture of harmless habits."""

    def draw_flag():
        return random.random() < 0.4

    table = table.sample(frac=1, random_state=random)
    if "value" in table and draw_flag():
        index = [column for column in table if column not in ("year", "value")]
        table = table.pivot(index=index, columns="year", values="value").reset_index()
    elif draw_flag():
        spelling = random.choice(["{}.0", "{}-07-01", "31.12.{}", "1/1/{}", "{}.5"])
        table["year"] = table["year"].map(str(spelling).format)
    table = table.iloc[:, random.permutation(table.shape[1])]
    if draw_flag():
        table.columns = [f" {str(column).upper()} " for column in table]
    suffix = random.choice([".csv", ".csv", ".csv", ".csv.gz", ".xlsx", ".parquet"])
    path = Path(name + suffix)
    if suffix == ".parquet":
        table.rename(columns=str).to_parquet(path)
    elif suffix == ".xlsx":
        table.to_excel(path, index=draw_flag(), startrow=2 * draw_flag(), startcol=int(draw_flag()))
    else:
        separator, decimal = [(",", "."), (";", ","), (";", "."), ("\t", ","), (",", ",")][
            random.integers(5)
        ]
        quoting = csv.QUOTE_ALL if draw_flag() else csv.QUOTE_MINIMAL
        text = table.to_csv(sep=separator, decimal=decimal, index=draw_flag(), quoting=quoting)
        lines = text.splitlines()
        for line in ("", separator * 3, "# checked", lines[0]):
            if draw_flag():
                lines.insert(random.integers(2, len(lines)), line)
        above = [
            line for line in ("Results, final", "# run 3; 2024", "", "Date: 2024") if draw_flag()
        ]
        lines = above + lines + ["", "Source: our model"] * draw_flag()
        content = str(random.choice(["\n", "\r\n", "\r"])).join(lines)
        content = content.encode("utf-8-sig" if draw_flag() else "utf-8")
        path.write_bytes(gzip.compress(content) if suffix == ".csv.gz" else content)
    return path


@pytest.mark.parametrize("seed", range(50))
def test_formatting_variants_give_the_same_ensemble(drivers, impacts, seed):
    random = np.random.default_rng(seed)
    files = save_untidily(drivers, "d", random), save_untidily(impacts, "i", random)
    ensemble = read_ensemble(*files, variables=["gdp", "temperature"])
    np.testing.assert_allclose(ensemble.values.ravel(), impacts["value"], rtol=1e-14)
    assert ensemble.compute_fingerprint() == read_ensemble(drivers, impacts).compute_fingerprint()


@pytest.mark.filterwarnings("ignore:.*left out for all")
@pytest.mark.parametrize("seed", range(2))
def test_damaged_file_is_read_or_refused_but_never_crashes(drivers, impacts, seed):
    random = np.random.default_rng(seed)
    refused_count = 0
    for _ in range(30):
        path = save_untidily(impacts, "i", random)
        content = bytearray(path.read_bytes())
        index = random.integers(len(content) if random.random() < 0.5 else 60)
        damage = random.choice([b'"', b",", b"\n", b";;", b"\xff", b"9"])
        content[index : index + random.choice([0, 1, 30, len(content)])] = damage
        path.write_bytes(content)
        try:
            read_ensemble(drivers, path)
        except EmulithError:
            refused_count += 1
    assert refused_count > 10


@pytest.mark.parametrize(
    "text",
    [
        'year,gdp\n2020,"1,234.5"\n2021,"2,000"\n',
        "year;gdp\n2020;1.234,5\n2021;2.000\n",
        "year;gdp\n2020;1\u202f234,5\n2021;2000\n",
        "sep=;\nyear;gdp\n2020;1234,5\n2021;2E3\n",
        "# year gdp\n  2020   1234.5\n  2021   2000\n",
        "year, gdp\n,US$\n2020, 1234.5\n2021, 2000\n",
        ",gdp\n2020,1234.5\n2021,2000\n",
        "Author,Smith\nDate,2024-01-01\n\nyear,gdp,\n2020,1234.5,\n2021,2000,\n",
    ],
)
def test_notations_and_layouts(text):
    assert read_table(write_file(text)).to_dict("list") == {
        "year": [2020, 2021],
        "gdp": [1234.5, 2000],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('year,gdp\n2020,"1,234"\n2021,"2,000"\n', "line 2: '1,234' under gdp could be 1.234 or"),
        ("year;x;gdp\n2020;0,5;1.234\n", "line 2: '1.234' under gdp could be"),
        ("year,gdp\n2020,1\n2021,1,5\n2022,2\n", "line 3: '5' is in column 3, which has no"),
        ("year,gdp\n" + "2020,1\n" * 500 + "2021,1,5\n", "line 502 has 3 cells"),
        ("Title\nyear,gdp\n2020,1\n\n2021,1.5x\n2022,3\n", "line 5: '1.5x' under gdp is not a"),
        ("year,gdp\n01/02/20,1\n", "line 2: '01/02/20' is not a year"),
        ("year,gdp\n2020-01,1\n2020-02,2\n", "line 3: duplicate row .* one value a year"),
        ("year,gdp,Year\n2020,1,2020\n", "more than one column for year"),
        ("jahr,gdp\n2020,1\n", "no column 'year'"),
        ("2020,1.5\n2021,2.5\n", "no header row"),
        ("year,gdp\n", "no rows"),
        ("", "is empty"),
        (b"year,r\x81gion\n", "not UTF-8"),
    ],
)
def test_invalid_or_ambiguous_files_are_refused_with_the_cause(text, message):
    with pytest.raises(EmulithError, match=f"table.csv.*{message}"):
        read_drivers(write_file(text), require_complete=True)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.nc", "a.csv.gz"])
def test_content_that_mismatches_the_suffix_is_refused(name):
    with pytest.raises(EmulithError, match=f"{name} is damaged"):
        read_table(write_file("year,gdp\n2020,1\n", name))


def test_names_stay_text_and_blanks_are_nan():
    table = read_table(write_file("region,tag,x\nNA,#1,NA\n01, None ,2\n02,#3,***\n03,x,4\n"))
    assert table["region"].tolist() == ["NA", "01", "02", "03"]
    assert table["tag"].tolist() == ["#1", "None", "#3", "x"]
    np.testing.assert_array_equal(table["x"], [np.nan, 2, np.nan, 4])


def test_numeric_labels_keep_their_spelling():
    drivers = read_drivers(write_file("run,year,x\n01,2020,1\n2.50,2020,2\n"), labels=["run"])
    assert drivers.scenarios["run"].tolist() == ["01", "2.50"]


def test_workbook_with_two_tables_needs_a_sheet(drivers, impacts):
    with pd.ExcelWriter("book.xlsx") as book:
        drivers.to_excel(book, sheet_name="Climate", index=False)
        impacts.to_excel(book, sheet_name="Losses", index=False)
    with pytest.raises(EmulithError, match="several sheets: Climate, Losses"):
        read_table("book.xlsx")
    ensemble = read_ensemble("book.xlsx#Climate", "book.xlsx#Losses")
    assert ensemble.compute_fingerprint() == read_ensemble(drivers, impacts).compute_fingerprint()


def test_large_file_is_refused_unopened(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 3)
    with pytest.raises(EmulithError, match="the limit is"):
        read_table(write_file(b"\xff\xff\xff\xff"))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("temperature_obs/GLB.Ts+dSST.csv", {"skiprows": 1, "na_values": "***"}),
        ("temperature_obs/HadCRUT.5.0.2.0.analysis.ensemble_series.global.annual.csv", {}),
        ("temperature_obs/AR6_OHC_ensemble_FGDprelim.csv", {"skiprows": 1}),
        ("co2/co2_annmean_mlo.csv", {"comment": "#"}),
        ("forcing_ar6/ERF_rcp26_1750-2500.csv.gz", {}),
        ("cmip5_atlas_monthly_tas/CMIP5_HadGEM2-ES_r1i1p1_rcp26.csv.gz", {"comment": "#"}),
    ],
)
def test_published_files_match_a_reader_configured_for_each(shared_data, name, options):
    expected = pd.read_csv(shared_data / name, **options)
    pd.testing.assert_frame_equal(read_table(shared_data / name), expected)


@pytest.mark.filterwarnings("ignore:Workbook contains no default style")
def test_ssp_workbook_as_drivers(shared_data):
    path = shared_data / "ssp" / "ssp2.0-gdp.xlsx"
    table = pd.read_excel(path).iloc[:-2]
    assert len(read_table(path)) == len(table)
    impacts = pd.DataFrame({"ssp": ["ssp2"], "year": [2050], "value": [1.0]})
    select = {"model": ["OECD Env-Growth"]}
    drivers = read_ensemble(path, impacts, columns={"Scenario": "ssp"}, select=select).drivers
    row = table.query("Model == 'OECD Env-Growth' and Scenario == 'SSP2' and Region == 'NAM'")
    series = drivers.values[0, :, drivers.columns.index(("GDP|PPP", "NAM"))]
    np.testing.assert_array_equal(series, row[list(drivers.years)].to_numpy()[0])
    assert drivers.units == {"GDP|PPP": "billion US$2005/yr"}
