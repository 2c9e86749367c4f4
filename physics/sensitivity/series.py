"""The two periods of an energy budget, and the means of annual series over them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from emulators.data.errors import EmulithError, format_list
from physics import datasets

# The columns in which a table of samples records its periods.
PERIOD_COLUMNS = ("base_start", "base_end", "final_start", "final_end")


class Periods(NamedTuple):
    """The first and last years of the `base` and `final` periods."""

    base: tuple[int, int]
    final: tuple[int, int]

    def to_columns(self) -> dict[str, int]:
        """Return the four years by their names in `PERIOD_COLUMNS`."""
        return dict(zip(PERIOD_COLUMNS, (*self.base, *self.final), strict=True))

    def compute_weights(self, years: pd.Index) -> np.ndarray:
        """Return the weights of consecutive `years` that give the final minus the base mean.

        Raises EmulithError if a period is empty or extends beyond `years`.
        """
        if not all(years[0] <= first <= last <= years[-1] for first, last in self):
            raise EmulithError(
                f"The periods {self.base} and {self.final} must each be (first year, last year) "
                f"within the model's years, {years[0]}-{years[-1]}."
            )
        base_mask, final_mask = ((years >= first) & (years <= last) for first, last in self)
        return final_mask / final_mask.sum() - base_mask / base_mask.sum()


def load_built_in_series() -> dict[str, pd.Series]:
    """Return HadCRUT5's warming and RCMIP's forcing (SSP2-4.5 after 2014), by input name."""
    forcing = datasets.ssp_forcing().loc["ssp245"]
    return {
        "warming": datasets.hadcrut5().temperature,
        "forcing": forcing.sum(axis=1),
        "greenhouse_forcing": forcing.greenhouse_gases,
        "aerosol_forcing": forcing.aerosol,
        "other_forcing": forcing.drop(columns=["greenhouse_gases", "aerosol"]).sum(axis=1),
    }


def compute_period_mean(series: pd.Series, period: tuple[int, int], name: str) -> float:
    """Return the mean of an annual series over a period.

    Args:
        series: Indexed by year. A fractional year is rounded down.
        period: The first and last years, both included.
        name: The name of the series in error messages.

    Raises:
        EmulithError: If a year of `period` has no finite value, or several rows.
    """
    first_year, last_year = period
    years = np.floor(pd.to_numeric(series.index, errors="coerce"))
    values = pd.to_numeric(series.set_axis(years), errors="coerce")
    values = values[(years >= first_year) & (years <= last_year)]
    if values.index.has_duplicates:
        year = values.index[values.index.duplicated()][0]
        raise EmulithError(f"{name} has several rows for {year:.0f}; expected one per year.")
    valid_years = set(values.index[np.isfinite(values)])
    if missing_years := sorted(set(range(first_year, last_year + 1)) - valid_years):
        raise EmulithError(
            f"{name} has no number for {format_list(missing_years)}, in the period "
            f"{first_year}-{last_year}."
        )
    return float(values.mean())
