"""The sensitivities of general circulation models (GCMs), for comparison with energy budgets."""

from typing import NamedTuple

from physics.sensitivity.budget import Quantity


class GcmEnsemble(NamedTuple):
    """The quantiles of equilibrium ECS and of TCR in K, at `QUANTILE_LEVELS`, over GCMs."""

    model_count: int
    quantiles: dict[Quantity, tuple[float, ...]]


GCM_ENSEMBLES = {
    # Computed from a third party's transcription of part of the table of Meehl et al. (2020).
    "CMIP5": GcmEnsemble(
        17, {"ecs": (2.10, 2.37, 3.30, 4.13, 4.62), "tcr": (1.26, 1.40, 1.60, 2.06, 2.42)}
    ),
    # Computed with `TwoLayer` from the two-layer fits of AR6 WG1, chapter 7.
    "CMIP6": GcmEnsemble(
        35, {"ecs": (2.31, 2.73, 3.89, 5.68, 6.06), "tcr": (1.61, 1.74, 2.04, 2.77, 2.95)}
    ),
}
