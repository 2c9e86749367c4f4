"""Fit the fraction of Europe's population and GDP that lies outside AIM's EU region.

Usage: python scripts/fit_europe_split.py VALIDATION_DATA
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from geography import read_regional_ssp

from physics.socioeconomics import EUROPE_FILE


def fit_linear_trends(data_directory: Path) -> pd.DataFrame:
    rows = []
    for variable in ("population", "gdp"):
        totals = read_regional_ssp(data_directory, variable)
        fractions = totals.loc["XER"] / (totals.loc["XER"] + totals.loc["XE25"])
        for ssp, fraction in fractions.iterrows():
            # All SSPs are equal in 2010, so the line is constrained to that value.
            elapsed, change = (
                fraction.index.to_numpy(float) - 2010,
                fraction.values - fraction[2010],
            )
            rows.append((variable, ssp, fraction[2010], elapsed @ change / np.sum(elapsed**2)))
    return pd.DataFrame(rows, columns=["variable", "ssp", "share_2010", "change_per_year"])


if __name__ == "__main__":
    fit_linear_trends(Path(sys.argv[1])).to_csv(EUROPE_FILE, index=False, float_format="%.3g")
