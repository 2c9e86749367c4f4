"""The names of the calibration methods. Each selects default priors and a residual model."""

from collections.abc import Mapping

from emulators.data.errors import make_unknown_name_error

# The six structures over a deep ocean, with multidecadal variability and correlated errors.
TWO_LAYER = "two_layer"
# The one-layer structures of Cael et al. 2022, with AR(1) residuals.
CAEL_2022 = "cael2022"
DEFAULT_METHOD = TWO_LAYER


def get_method_defaults[Defaults](defaults: Mapping[str, Defaults], method: str) -> Defaults:
    """Return `defaults[method]`. Raises EmulithError if `method` is unknown."""
    if method not in defaults:
        raise make_unknown_name_error("method", method, defaults)
    return defaults[method]
