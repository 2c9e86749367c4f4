from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from emulators.data.errors import EmulithError
from emulators.tables import read_drivers
from emulith.cli import main
from physics.aggregate import aggregate_countries
from physics.regions import AIM_REGIONS

IAMC = """Model,Scenario,Region,Variable,Unit,2010,2012
M,SSP1,NOR,Population,million,1,4
M,SSP1,SWE,Population,million,3,3
M,SSP1,NAM,Population,million,0,2
M,SSP1,NOR,GDP|PPP,billion US$2005/yr,10,40
M,SSP1,SWE,GDP|PPP,billion US$2005/yr,70,70
M,SSP1,NAM,GDP|PPP,billion US$2005/yr,0,8
"""
MAPPING = "country,region\nNOR,North\nSWE,North\nNAM,South\n"
pytestmark = pytest.mark.filterwarnings("ignore:Some scenarios")


def aggregate_table(table=IAMC, mapping=MAPPING, mapping_name="mapping.csv", **options):
    Path("countries.csv").write_text(table)
    Path(mapping_name).write_text(mapping)
    return aggregate_countries("countries.csv", mapping_name, **options)


def test_countries_are_interpolated_geometrically_and_summed():
    result = aggregate_table().sel(ssp="SSP1")
    assert list(result.year) == [2010, 2011, 2012]
    np.testing.assert_allclose(result.population, [[4, 5, 7], [0, 1, 2]])
    np.testing.assert_allclose(result.gdp_per_capita[0], [80e3 / 4, 90e3 / 5, 110e3 / 7])
    assert result.gdp_per_capita.units == "US$2005/yr"


@pytest.mark.parametrize(
    ("name", "mapping"),
    [
        ("mapping.csv", "Country,Region\nNorway,North\nsweden,North\nNA,South\n"),
        (
            "mapping.yaml",
            "- A:\n  - North: {countries: [NO, Sweden]}\n  - South: {countries: Namibia}",
        ),
    ],
)
def test_countries_match_by_name_or_code(name, mapping):
    xr.testing.assert_identical(aggregate_table(IAMC, mapping, name), aggregate_table())


def test_tidy_table_takes_constant_label():
    table = "country,year,pop,gdp\nNOR,2010,1,10\nSWE,2010,3,70\nNAM,2010,2,8\n"
    result = aggregate_table(table, labels={"ssp": "ssp2"})
    assert result.gdp_per_capita.sel(ssp="ssp2", year=2010).values.tolist() == [20, 4]
    assert aggregate_table(table).gdp.dims == ("region", "year")


def test_extra_columns_are_labels_only_if_they_distinguish_rows():
    rows = ["NOR,Europe,low,2010,1", "NOR,Europe,high,2010,2"]
    rows += ["NAM,Africa,low,2010,3", "NAM,Africa,high,2010,4"]
    result = aggregate_table("\n".join(["country,continent,variant,year,pop", *rows]))
    assert result.population.dims == ("variant", "region", "year")
    assert result.population.sel(variant="high", year=2010).values.tolist() == [2, 4]


def test_unmapped_countries_are_refused_or_collected():
    mapping = "country,region\nNOR,North\n"
    with pytest.raises(EmulithError, match="no region for NAM, SWE"):
        aggregate_table(IAMC, mapping)
    with pytest.warns(UserWarning, match="Collected in Rest: NAM, SWE"):
        result = aggregate_table(IAMC, mapping, unmapped="Rest")
    assert result.population.sel(region="Rest", year=2012).item() == 5


def test_people_without_a_gdp_do_not_lower_gdp_per_capita():
    with pytest.warns(UserWarning, match="Only one of population and gdp is given for SWE"):
        result = aggregate_table(IAMC.replace("M,SSP1,SWE,GDP|PPP,billion US$2005/yr,70,70\n", ""))
    north = result.sel(region="North", year=2010)
    assert (north.population.item(), north.gdp_per_capita.item()) == (4, 10_000)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("N,SSP1,NOR,Population,million,1,4", "several models: M, N. Choose with --model"),
        ("M,SSP1,NOR,GDP|MER,billion US$2005/yr,1,4", "several variables"),
        ("M,SSP1,,Population,million,1,4", "values with nothing under 'region'"),
        ("M,SSP1,DNK,Population,thousand,1,4", "several units"),
        ("M,SSP1,NOR,Population,million,1,4", "is duplicated"),
        ("M,SSP1,Norway,Population,million,1,4", "several names: NOR, Norway"),
        ("M,SSP1,DNK,Population,million,1,", "2010 to 2012, but not for DNK"),
        ("M,SSP1,DNK,Population,million,-999,1", "not a number of 0 or more"),
        ("M,SSP2,NOR,Population,million,1,4", "Only some scenarios have population for NAM, SWE"),
    ],
)
def test_ambiguous_tables_are_refused(row, message):
    with pytest.raises(EmulithError, match=message):
        aggregate_table(IAMC + row)


@pytest.mark.filterwarnings("ignore:Workbook contains no default style")
def test_ssp_database_sums_over_aim_regions(shared_data, capsys):
    regions, out = shared_data / "regions", "drivers.csv"
    command = ["aggregate", "countries", shared_data / "ssp" / "*.xlsx", "--out", out]
    command += ["--mapping", regions / "AIM_3.0_countries.yaml"]
    command += ["--mapping", regions / "mapping_AIM_3.0.yaml"]
    command += ["--model", "population=IIASA-WiC POP", "--model", "gdp=OECD Env-Growth"]
    assert main(list(map(str, command))) == 0
    assert "PRK" in capsys.readouterr().err

    assert read_drivers(out).values.shape == (5, 91, 3 * 17)
    result = pd.read_csv(out)
    assert set(result.region) == set(AIM_REGIONS)
    expected = pd.read_excel(shared_data / "ssp" / "ssp2.0-gdp.xlsx").query(
        "Model == 'OECD Env-Growth'"
    )
    result = result[result.year == 2050]
    np.testing.assert_allclose(
        result.groupby("ssp").gdp.sum(), expected.groupby("Scenario")[2050].sum()
    )
    oceania = expected[expected.Region.isin(["AUS", "NZL"])].groupby("Scenario")[2050].sum()
    np.testing.assert_allclose(result[result.region == "XOC"].gdp, oceania)


WORLD_BANK = """"Data Source","Synthetic indicators",

"Country Name","Country Code","Indicator Name","Indicator Code","2009","2010","2011",
"Norway","NOR","Population, total","SP.POP.TOTL","","50","51",
"Sweden","SWE","Population, total","SP.POP.TOTL","89","90","92",
"World","WLD","Population, total","SP.POP.TOTL","198","200","204",
"High income","HIC","Population, total","SP.POP.TOTL","198","200","204",
"Finland","FIN","Population, total","SP.POP.TOTL","59","60","61",
"""
DATABANK = """Series Name,Series Code,Country Name,Country Code,2010 [YR2010],2011 [YR2011]
"Population, total",SP.POP.TOTL,Norway,NOR,50,51
"Population, total",SP.POP.TOTL,Sweden,SWE,90,92
"Population, total",SP.POP.TOTL,Finland,FIN,60,61
"Population, total",SP.POP.TOTL,Euro area,EMU,60,61
"Population, total",SP.POP.TOTL,Gibraltar,GIB,..,..
,,,,,
Data from database: Synthetic indicators,,,,,
"""
UNITED_NATIONS = "LocID,ISO3_code,Location,Variant,Time,PopMale,PopTotal\n" + "".join(
    f"{location},Medium,{year},{value / 2},{value}\n"
    for location, values in {
        "578,NOR,Norway": (50, 51),
        "752,SWE,Sweden": (90, 92),
        "246,FIN,Finland": (60, 61),
        "924,,Northern Europe": (200, 204),
    }.items()
    for year, value in zip((2010, 2011), values, strict=True)
)


@pytest.mark.filterwarnings("ignore:Collected in|.*blank in every year|Left out the regions")
@pytest.mark.parametrize(
    ("table", "unit"), [(WORLD_BANK, "people"), (DATABANK, "people"), (UNITED_NATIONS, "thousand")]
)
def test_downloads_are_read_without_their_totals(table, unit):
    with pytest.warns(UserWarning, match="Left out the totals of countries"):
        result = aggregate_table(table, unmapped="Rest", years=(2010, 2011))
    assert result.population.values.tolist() == [[140, 143], [60, 61]]
    assert result.population.units == unit


@pytest.mark.filterwarnings("ignore:Left out the regions")
def test_unknown_name_among_countries_is_not_collected():
    table = "Nation,year,pop\nNOR,2010,1\nSWE,2010,3\n"
    assert aggregate_table(table, columns={"Nation": "country"}).population.item() == 4
    with pytest.raises(EmulithError, match="ISO 3166 has no Nordics"):
        aggregate_table(table + "Nordics,2010,4\n", columns={"Nation": "country"}, unmapped="Rest")


@pytest.mark.filterwarnings("ignore:Left out")
def test_un_variants_are_labels_and_uncoded_locations_are_totals():
    table = """LocID,ISO3_code,Location,VarID,Variant,Time,TPopulation1July
583,FSM,Micronesia (Fed. States of),2,Medium,2030,100.5
583,FSM,Micronesia (Fed. States of),3,High,2030,110.5
954,,Micronesia,2,Medium,2030,500.5
955,,Micronesia,2,Medium,2030,500.5
"""
    result = aggregate_table(table, "country,region\nFSM,Pacific\n")
    assert result.population.sel(variant=["Medium", "High"]).values.ravel().tolist() == [
        100.5,
        110.5,
    ]
