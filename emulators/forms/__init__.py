"""Each form's forward pass, and the names under which files store them."""

from emulators.forms.anfis import Anfis
from emulators.forms.form import Form
from emulators.forms.gaussian_process import GaussianProcess
from emulators.forms.lstm import Lstm
from emulators.forms.mlp import Mlp
from emulators.forms.polynomial import Polynomial
from emulators.forms.saturated_mlp import SaturatedMlp

FORMS: dict[str, type[Form]] = {
    "polynomial": Polynomial,
    "mlp": Mlp,
    "saturated_mlp": SaturatedMlp,
    "lstm": Lstm,
    "anfis": Anfis,
    "gp": GaussianProcess,
}
