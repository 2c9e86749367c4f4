"""Alternative priors and likelihoods, for the sensitivity of the structural uncertainty."""

from collections.abc import Container, Mapping
from dataclasses import replace

from physics.ebm.likelihood import Likelihood
from physics.ebm.one_layer import STRUCTURES
from physics.ebm.priors import Prior, Priors

LINEAR_PARAMETERS = ("heat_capacity", "feedback", "exchange", "deep_heat_capacity")


def build_alternatives(
    likelihood: Likelihood, priors: Priors
) -> dict[str, tuple[Likelihood, Priors]]:
    """Return variations of `likelihood` and `priors`, by name. A factor scales a prior's width."""

    def scale_parameters(names: Container[str], factor: float) -> Priors:
        return replace(priors, parameters=_scale_widths(priors.parameters, names, factor))

    residuals = likelihood.residuals
    forcing_scales = _scale_widths(priors.forcing_scales, priors.forcing_scales, 2)
    doubled_residuals = replace(
        residuals,
        variability=2 * residuals.variability,
        multidecadal_variability=2 * residuals.multidecadal_variability,
    )
    independent_residuals = replace(
        residuals,
        autocorrelation=0.0,
        multidecadal_autocorrelation=0.0,
        error_autocorrelation=0.0,
        trend_error=0.0,
    )
    return {
        "nonlinear priors x0.5": (likelihood, scale_parameters(STRUCTURES, 0.5)),
        "nonlinear priors x3": (likelihood, scale_parameters(STRUCTURES, 3)),
        "nonlinear priors x10": (likelihood, scale_parameters(STRUCTURES, 10)),
        "linear priors x2": (likelihood, scale_parameters(LINEAR_PARAMETERS, 2)),
        "forcing priors x2": (likelihood, replace(priors, forcing_scales=forcing_scales)),
        "variability x2": (replace(likelihood, residuals=doubled_residuals), priors),
        "independent residuals": (replace(likelihood, residuals=independent_residuals), priors),
    }


def _scale_widths(
    priors: Mapping[str, Prior], names: Container[str], factor: float
) -> dict[str, Prior]:
    return {name: x.scale_width(factor) if name in names else x for name, x in priors.items()}
