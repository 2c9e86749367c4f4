"""The reference simulator's climate: quarterly temperature and precipitation by SREX region."""

from physics.climate.scaling import simulate_climate
from physics.climate.variables import Climate

__all__ = ["Climate", "simulate_climate"]
