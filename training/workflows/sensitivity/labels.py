"""Display names for the console and the plots of `emulith sensitivity`."""

from physics.sensitivity import Quantity

NO_CORRECTION = "none"
QUANTITY_LABELS: dict[Quantity, str] = {
    "ecs": "Effective climate sensitivity",
    "tcr": "Transient climate response",
}
METHOD_LABELS = {
    "noninformative": "Noninformative prior",
    "uniform": "Uniform prior",
    "expert": "Expert prior",
    "profile": "Profile likelihood",
}
CORRECTION_LABELS = {
    NO_CORRECTION: "None (effective)",
    "coupled-models": "Coupled models",
    "ar6": "AR6's assessment",
    "own": "Your configuration",
}
PRESET_LABELS = {
    "ar6": "AR6 energy budget",
    "lewis-curry-2014": "Lewis and Curry 2014",
    "lewis-curry-2014-stevens": "Lewis and Curry, Stevens's aerosol",
    "otto-2013": "Otto et al. 2013",
}


def get_quantity_labels(correction: str) -> dict[Quantity, str]:
    """Return the quantities' names under the pattern-effect `correction`."""
    if correction == NO_CORRECTION:
        return QUANTITY_LABELS
    return QUANTITY_LABELS | {"ecs": "Equilibrium climate sensitivity"}
