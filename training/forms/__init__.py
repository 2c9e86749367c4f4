"""The trainers. `TRAINERS` maps each `form` of a configuration to its trainer class."""

from training.forms.anfis.trainer import AnfisTrainer
from training.forms.auto.trainer import AutoTrainer
from training.forms.gaussian_process.trainer import GaussianProcessTrainer
from training.forms.neural.lstm import LstmTrainer
from training.forms.neural.mlp import MlpTrainer
from training.forms.polynomial.trainer import Ols1Trainer, Ols2iTrainer, Ols2Trainer
from training.forms.scikit_learn import SklearnTrainer
from training.forms.trainer import Trainer

TRAINERS: dict[str, type[Trainer]] = {
    "ols1": Ols1Trainer,
    "ols2": Ols2Trainer,
    "ols2i": Ols2iTrainer,
    "mlp": MlpTrainer,
    "lstm": LstmTrainer,
    "anfis": AnfisTrainer,
    "gp": GaussianProcessTrainer,
    "auto": AutoTrainer,
    "sklearn": SklearnTrainer,
}
