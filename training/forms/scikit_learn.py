"""Any scikit-learn regressor as a baseline. It is cross-validated, but cannot be saved."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pydantic

from emulators.data.errors import EmulithError, make_unknown_name_error
from training.forms.trainer import Demand, FitContext, Trainer
from training.forms.training_set import TrainingSet
from training.settings import parse_scalars

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

# A kernel method stores a [row, row] matrix: 3.2 GB at this limit.
MAX_KERNEL_ROWS = 20_000


@cache
def _list_regressors() -> dict[str, type[BaseEstimator]]:
    from sklearn.utils import all_estimators

    return dict(all_estimators("regressor"))


def _project_inputs(training_set: TrainingSet, inputs: np.ndarray) -> np.ndarray:
    """Return scaled `inputs` as [row, input], without the directions that are rounding error."""
    rows = inputs.reshape(-1, inputs.shape[-1])
    return rows if training_set.projector is None else rows @ training_set.projector


@dataclass(frozen=True, eq=False)
class FittedRegressors:
    """One fitted regressor for each target of `training_set`."""

    training_set: TrainingSet
    regressors: Sequence[BaseEstimator]

    def accumulate_predictions(self, features: np.ndarray, total: np.ndarray) -> None:
        inputs = self.training_set.scale_inputs(
            self.training_set.input_map.compute_inputs(features)
        )
        rows = _project_inputs(self.training_set, inputs)
        outputs = np.stack([regressor.predict(rows) for regressor in self.regressors], axis=-1)
        total[self.training_set.targets] += (
            self.training_set.unscale_outputs(outputs).reshape(*inputs.shape[:2], -1).T
        )


class SklearnTrainer(Trainer):
    """Fits one scikit-learn regressor for each target.

    Attributes:
        regressor: A class name, such as `RandomForestRegressor`.
        parameters: The keyword arguments of its constructor.
    """

    savable: ClassVar[bool] = False
    regressor: str
    parameters: dict[str, Any] = pydantic.Field(default_factory=dict)

    @pydantic.model_validator(mode="after")
    def _check_regressor(self) -> Self:
        self._build_regressor(0)
        return self

    @property
    def supports_weights(self) -> bool:  # type: ignore[override]
        """Whether the regressor's `fit` accepts `sample_weight`."""
        from sklearn.utils.validation import has_fit_parameter

        return bool(has_fit_parameter(self._build_regressor(0), "sample_weight"))

    def _build_regressor(self, seed: int) -> BaseEstimator:
        regressor_classes = _list_regressors()
        name = self.regressor.rpartition(".")[2]
        if name not in regressor_classes:
            raise make_unknown_name_error("scikit-learn regressor", name, regressor_classes)
        try:
            regressor = regressor_classes[name](**parse_scalars(self.parameters))
        except TypeError as error:
            raise EmulithError(str(error)) from error
        if regressor.get_params().get("random_state", 0) is None:
            regressor.set_params(random_state=seed)
        return regressor

    def demand(self, row_count: int, input_count: int, target_count: int) -> Demand:
        memory = row_count * (32 * input_count + 1e4 * target_count)
        if self.regressor.endswith(("GaussianProcessRegressor", "KernelRidge")):
            if row_count > MAX_KERNEL_ROWS:
                raise EmulithError(
                    f"{self.regressor} would be fitted to {row_count:,} rows, and the limit is "
                    f"{MAX_KERNEL_ROWS:,}. Use `select` to take fewer scenarios."
                )
            memory += 8 * row_count**2 * (target_count + 2)
        return Demand(target_count * (0.01 + row_count * input_count * 3e-5), memory)

    def fit(
        self, training_sets: Sequence[TrainingSet], context: FitContext
    ) -> list[list[FittedRegressors]]:
        from sklearn.base import clone

        prototype, models = self._build_regressor(context.seed), []
        for training_set in training_sets:
            inputs, outputs, weights = training_set.get_observed_rows()
            inputs = _project_inputs(training_set, inputs)
            fit_options = {} if weights is None else {"sample_weight": weights}
            regressors = []
            for target_outputs in outputs.T:
                context.raise_if_cancelled()
                try:
                    regressors.append(clone(prototype).fit(inputs, target_outputs, **fit_options))
                except ValueError as error:
                    raise EmulithError(f"{self.regressor}: {error}") from error
            models.append([FittedRegressors(training_set, regressors)])
        return models
