"""The validated options of `emulith fuzzy`."""

import pydantic

from training.settings import Settings

# The first years of the paper's validations.
PAPER_HINDCAST_YEARS = (1961, 1998)
PAPER_FORECAST_YEAR = 2000


class FuzzySettings(Settings):
    """The arguments of `fuzzy` that are not files. They are logged as the run's parameters."""

    method: str
    until: int | None
    extrapolate: bool
    hindcasts: tuple[int, ...]
    forecast: int
    seed: pydantic.NonNegativeInt
