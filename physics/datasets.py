"""The built-in tables of real data. docs/data-provenance.md gives their credit and terms.

Each file is read once, and each call returns a new copy.
"""

from functools import cache
from importlib.resources import files

import pandas as pd


def rcp_forcing() -> pd.DataFrame:
    """Total radiative forcing in W m-2, volcanoes included (Meinshausen et al. 2011).

    Index `year`, 1765-2500. Columns `rcp26`, `rcp45`, `rcp60`, `rcp85`.
    """
    return _read_table("rcp_forcing", "year").copy()


def ssp_forcing() -> pd.DataFrame:
    """Effective radiative forcing in W m-2, from RCMIP 5.1.0 (Nicholls et al. 2020).

    Index (`ssp`, `year`): `ssp119` to `ssp585`, 1750-2500, the same up to 2014. The columns add up
    to the total: `greenhouse_gases`, `aerosol`, `other_anthropogenic`, `solar`, `volcanic`.
    """
    return _read_table("ssp_forcing", "ssp", "year").copy()


def ar5_forcing() -> pd.DataFrame:
    """Effective radiative forcing in W m-2 since 1750, from IPCC AR5 WG1, Annex II.

    Index `year`, 1750-2011. The columns add up to the total: `co2`, `other_greenhouse_gases`,
    `tropospheric_ozone`, `stratospheric_ozone`, `aerosol`, `land_use`, `stratospheric_water`,
    `black_carbon_on_snow`, `contrails`, `solar`, `volcanic`.
    """
    return _read_table("ar5_forcing", "year").copy()


def historical_co2() -> pd.DataFrame:
    """CO2 emissions and concentration, from RCMIP 5.1.0 (Nicholls et al. 2020).

    Index `year`, 1750-2014. Columns `fossil` and `land_use` (GtC/yr), `concentration` (ppm).
    """
    return _read_table("historical_co2", "year").copy()


def rcp_co2() -> pd.DataFrame:
    """The RCPs' CO2 emissions and concentration (Meinshausen et al. 2011).

    Index (`rcp`, `year`), 1765-2300; the pathways diverge after 2005. Columns as `historical_co2`.
    """
    return _read_table("rcp_co2", "rcp", "year").copy()


def hadcrut5() -> pd.DataFrame:
    """Observed global temperature in K above 1961-1990: HadCRUT.5.0.1.0 (Morice et al. 2021).

    Index `year`, 1850-2022. Columns `temperature`, and `lower` and `upper`, its 95% bounds.
    """
    return _read_table("hadcrut5", "year").copy()


def ssp_socioeconomics() -> pd.DataFrame:
    """The IMAGE model's SSP baselines for its 26 regions (Riahi et al. 2017).

    Index (`ssp`, `region`, `year`): `ssp1` to `ssp5`, by decade over 2010-2100. Columns
    `population` (million) and `gdp` (billion 2005 US$ a year, at purchasing power parity).
    """
    return _read_table("ssp_socioeconomics", "ssp", "region", "year").copy()


@cache
def _read_table(name: str, *index: str) -> pd.DataFrame:
    with (files("physics") / "data" / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file, index_col=list(index))
