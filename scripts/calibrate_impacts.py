"""Scale the two leading sectors, so that the world's total loss follows the published fits.

Usage: python scripts/calibrate_impacts.py
"""

import json

import xarray as xr
from scipy.optimize import minimize_scalar

from physics.climate import simulate_climate
from physics.impacts.calibration import FACTORS_FILE, compute_published_total, fit_world_curve
from physics.impacts.conditions import Conditions
from physics.impacts.simulator import compute_sector_losses
from physics.socioeconomics import ssp_pathways

SCALED_SECTORS = ["heat_mortality", "occupational_health"]
WARMING = xr.DataArray([2.0, 4.0], dims="warming")


def fit_scale_factors() -> dict[str, float]:
    """Fit one factor that minimises the largest relative error, over the SSPs at 2 K and 4 K.

    The total does not identify a factor for each sector: one of the two would be zero.
    """
    climate, economy = simulate_climate(), ssp_pathways()
    losses = compute_sector_losses(Conditions.from_drivers(climate, economy)).to_dataarray("sector")
    curves = fit_world_curve(losses, economy.gdp, climate.global_temperature, WARMING)
    scaled_loss = curves.sel(sector=SCALED_SECTORS).sum("sector")
    other_loss = curves.sum("sector") - scaled_loss

    def compute_max_error(factor: float) -> float:
        return float(
            abs((factor * scaled_loss + other_loss) / compute_published_total(WARMING) - 1).max()
        )

    return dict.fromkeys(
        SCALED_SECTORS, round(float(minimize_scalar(compute_max_error, bounds=(0, 5)).x), 3)
    )


if __name__ == "__main__":
    FACTORS_FILE.write_text(json.dumps(fit_scale_factors(), indent=2) + "\n", encoding="utf-8")
