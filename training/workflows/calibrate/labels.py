"""Plot labels, with units, for the names in a calibration's tables."""

import re

from physics.ebm.summaries import ALL_STRUCTURES

STRUCTURE_LABELS = {
    ALL_STRUCTURES: "All structures",
    "linear": "Linear",
    "capacity_by_temperature": "Capacity depends on T",
    "capacity_by_forcing": "Capacity depends on F",
    "feedback_by_temperature": "Feedback depends on T",
    "feedback_by_forcing": "Feedback depends on F",
    "slow_feedback": "Slow feedback",
}
PARAMETER_LABELS = {
    "structure": "Structure",
    "log_likelihood": "Log-likelihood",
    "heat_capacity": "Surface heat capacity c\n(W yr m⁻² K⁻¹)",
    "feedback": "Feedback λ\n(W m⁻² K⁻¹)",
    "exchange": "Deep-ocean exchange κ\n(W m⁻² K⁻¹)",
    "deep_heat_capacity": "Deep heat capacity C\n(W yr m⁻² K⁻¹)",
    "capacity_by_temperature": "Capacity's dependence on T, a\n(K⁻¹)",
    "capacity_by_forcing": "Capacity's dependence on F, b\n(m² W⁻¹)",
    "feedback_by_temperature": "Feedback's dependence on T, p\n(K⁻¹)",
    "feedback_by_forcing": "Feedback's dependence on F, q\n(m² W⁻¹)",
    "slow_feedback": "Slow feedback λs\n(W m⁻² K⁻¹)",
    "memory_time": "Memory time τ\n(years)",
}
DAMAGE_LABELS = {
    "weitzman": "Weitzman",
    "dice": "DICE-2016R",
    "howard_sterner": "Howard-Sterner",
    "howard_sterner_catastrophic": "Howard-Sterner, catastrophes",
    "howard_sterner_productivity": "Howard-Sterner, productivity",
}


def format_parameter(name: str) -> str:
    """Return the label of a column of `members.csv`."""
    if name in PARAMETER_LABELS:
        return PARAMETER_LABELS[name]
    return f"Factor on forcing by\n{name.removesuffix('_scale').replace('_', ' ')}"


def format_quantity(name: str) -> str:
    """Return the label of a `quantity` of `outcomes.csv`."""
    prefix, suffix = name.rsplit("_", 1)
    if prefix == "temperature":
        return f"Warming in {suffix}"
    return f"{DAMAGE_LABELS[prefix]} ({suffix} rate)"


def format_scenario(name: str) -> str:
    """Return an SSP's or RCP's usual spelling, or else `name` with its math signs escaped."""
    name = re.sub(r"^ssp(\d)(\d)(\d)\b", r"SSP\1-\2.\3", name)
    return re.sub(r"^rcp(\d)(\d)$", r"RCP\1.\2", name).replace("$", r"\$")
