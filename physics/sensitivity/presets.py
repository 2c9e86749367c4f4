"""Published energy budgets, and what the IPCC's AR6 (WG1, chapter 7) assesses."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from emulators.data.errors import make_unknown_name_error
from physics.sensitivity.budget import Budget
from physics.sensitivity.distributions import Z_SCORE_95, ShiftedLogNormal
from physics.sensitivity.series import Periods


class Assessment(NamedTuple):
    """An assessed best estimate within its very likely range, and the likely range, in K."""

    very_likely: ShiftedLogNormal
    likely: tuple[float, float]


# From all lines of evidence. This ECS is the equilibrium one.
AR6_ASSESSED = {
    "ecs": Assessment(ShiftedLogNormal(2.0, 3.0, 5.0), (2.5, 4.0)),
    "tcr": Assessment(ShiftedLogNormal(1.2, 1.8, 2.4), (1.4, 2.2)),
}

# Feedback weakening in W/m2/K (AR6 7.5.2.1): as assessed, and in coupled models' own histories.
PATTERN_EFFECTS = {
    "ar6": ShiftedLogNormal.from_half_width(0.5, 0.5),
    "coupled-models": ShiftedLogNormal.from_half_width(0.1, 0.3),
}


@dataclass(frozen=True)
class Preset:
    """A study's budget and its periods."""

    budget: Budget
    periods: Periods


# AR6 7.5.2.1. It correlates F2x with the forcing but gives no coefficient. We scale CO2's part,
# which is 1.71 W/m2 between these periods in AR6's own series.
_AR6 = Budget.from_total(
    warming=ShiftedLogNormal.from_half_width(1.03, 0.20),
    heat_uptake=ShiftedLogNormal.from_half_width(0.59, 0.35),
    f2x=ShiftedLogNormal.from_half_width(3.93, 0.47),
    forcing=ShiftedLogNormal(1.53, 2.20, 2.91),
    greenhouse_forcing=1.71,
)

# Otto et al. (2013). That the well-mixed gases scale with F2x is our assumption; their change is
# the 2.47 W/m2 of AR6's series, rescaled from its F2x to this one.
_OTTO = Budget.from_total(
    warming=ShiftedLogNormal.from_half_width(0.75, 0.20),
    heat_uptake=ShiftedLogNormal.from_half_width(0.65, 0.27),
    f2x=ShiftedLogNormal.from_half_width(3.44, 0.344),
    forcing=ShiftedLogNormal.from_half_width(1.95, 0.58),
    greenhouse_forcing=2.47 * 3.44 / 3.93,
)

# Aerosol forcing: AR5's for 1750-2011, and Stevens's (2015), read as the change over 1850-2005.
_AR5_AEROSOL = ShiftedLogNormal(-1.9, -0.9, -0.1)
_STEVENS_AEROSOL = ShiftedLogNormal(-1.0, -0.5, -0.3).rescale(1.228)
# The fraction of AR5's 1750-2011 aerosol forcing that arose between Lewis and Curry's periods.
_AEROSOL_FRACTION = 0.772

# Lewis and Curry (2014), recomputed from their data. One normal error, of standard deviation
# 0.2 W/m2, represents those of the minor forcings.
_LEWIS_CURRY = Budget(
    warming=ShiftedLogNormal.from_half_width(0.716, 0.090 * Z_SCORE_95),
    heat_uptake=ShiftedLogNormal.from_half_width(0.363, 0.131 * Z_SCORE_95),
    f2x=ShiftedLogNormal.from_half_width(3.71, 3.71 * 0.1224 * Z_SCORE_95),
    greenhouse_forcing=2.302,
    aerosol_forcing=_AR5_AEROSOL.rescale(_AEROSOL_FRACTION),
    other_forcing=ShiftedLogNormal.from_half_width(0.373, 0.2 * Z_SCORE_95),
)
_STEVENS = replace(_LEWIS_CURRY, aerosol_forcing=_STEVENS_AEROSOL.rescale(_AEROSOL_FRACTION))

PRESETS = {
    "ar6": Preset(_AR6, Periods((1850, 1900), (2006, 2019))),
    "lewis-curry-2014": Preset(_LEWIS_CURRY, Periods((1859, 1882), (1995, 2011))),
    "lewis-curry-2014-stevens": Preset(_STEVENS, Periods((1859, 1882), (1995, 2011))),
    "otto-2013": Preset(_OTTO, Periods((1860, 1879), (2000, 2009))),
}


def preset(name: str) -> Preset:
    """Look up a published energy budget.

    Args:
        name: A key of `PRESETS`, such as `ar6`.

    Returns:
        The preset.

    Raises:
        EmulithError: If `name` is unknown.
    """
    if name not in PRESETS:
        raise make_unknown_name_error("preset", name, PRESETS)
    return PRESETS[name]
