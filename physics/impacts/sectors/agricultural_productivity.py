"""Lost harvests, and the higher food price that importers pay for and exporters gain from."""

import numpy as np
import xarray as xr

from physics.impacts.conditions import Conditions
from physics.impacts.food import compute_food_market


def compute_loss(conditions: Conditions) -> xr.DataArray:
    """Return the first-order welfare change. For sources, see `physics.impacts.food`."""
    market = compute_food_market(conditions)
    net_imports = market.spending - market.output
    return net_imports * np.expm1(market.price) - market.output * np.expm1(market.yields)
