"""Synthetic tables in the layouts of simple climate models, read as prediction drivers."""

from pathlib import Path

import pytest

from emulators.tables import read_drivers

TABLES = {
    "scmdata": (
        "Surface Temperature",
        "climate_model,data_id,quantile,region,todo,unit,variable,2020-01-01 00:00:00,2021-01-01\n"
        "M,7,0.5,World,N/A,K,Surface Temperature,1.25,1.5\n"
        "M,8,0.95,World,N/A,K,Surface Temperature,2.25,2.5\n"
        "M,9,0.5,World,N/A,ppm,Concentrations|CO2,412.5,415.5\n",
        "quantile",
    ),
    "hector": (
        "global_tas",
        "# Output from hector\nyear,run_name,spinup,component,variable,value,units\n"
        "1,a,1,temperature,global_tas,0,degC\n2020,a,0,ocean,ph,8.1,(unitless)\n"
        "2020,a,0,temperature,global_tas,1.25,degC\n2021,a,0,temperature,global_tas,1.5,degC\n",
        "run_name",
    ),
    "magicc": (
        "GLOBAL",
        " &THISFILE_SPECIFICATIONS\n THISFILE_FIRSTYEAR = 2020,\n /\n\n"
        "  YEARS  GLOBAL  NHOCEAN  NHLAND  SHOCEAN  SHLAND\n"
        "  2020  0.125E+01  0.1E+01  0.2E+01  0.1E+01  0.2E+01\n"
        "  2021  0.150E+01  0.1E+01  0.2E+01  0.1E+01  0.2E+01\n",
        None,
    ),
}


@pytest.mark.parametrize("layout", TABLES)
def test_renamed_variable_is_read_without_editing(layout):
    variable, text, label = TABLES[layout]
    Path("output.txt").write_text(text)
    drivers = read_drivers("output.txt", variables=["warming"], columns={variable: "warming"})
    assert drivers.years.tolist() == [2020, 2021]
    assert drivers.values[0].tolist() == [[1.25], [1.5]]
    assert label is None or label in drivers.scenarios
