"""Any form as a scikit-learn regressor, for a `Pipeline` or a `GridSearchCV`."""

import math
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from emulators.data.ensemble import UNNAMED, Column, Drivers, Ensemble, Target
from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.model.forward import FittedModel, ForwardPass
from emulators.model.inputs import YEAR
from emulators.model.stack import ModelStack
from training.config.sweep import SweepConfig
from training.forms.trainer import FitContext
from training.sweeps.feature_spec import build_feature_spec
from training.sweeps.jobs import Job
from training.sweeps.validation_plan import find_groups

_SPLIT_HINT = "Split by run, as `GroupKFold` does with `groups=np.arange(len(X)) // run_length`."


class EmulatorRegressor(RegressorMixin, BaseEstimator):
    """A scikit-learn regressor whose rows are consecutive runs, each in time order.

    Rows that are not complete runs are rejected. This is detected from their number, and from the
    `year` column or else the integer index of X or y. Without either, shuffled rows of a plain
    array cannot be detected.

    Args:
        form: The name of a form, as in a configuration.
        run_length: The number of rows (time steps) in each run.
        year: The name or index of the column of X that has the year. The default is the column
            named `year`, if there is one.
        seed: The seed of the fit.
        **settings: The form's settings, as in a configuration. Each is an attribute and a
            parameter of `get_params` and `set_params`. `memory` counts rows.

    Attributes:
        forward_pass_: The fitted models.
        output_shape_: The shape of one row of y.
    """

    def __init__(
        self,
        form: str = "auto",
        *,
        run_length: int,
        year: str | int | None = None,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        self.form = form
        self.run_length = run_length
        self.year = year
        self.seed = seed
        self._settings = settings

    def __getattr__(self, name: str) -> Any:
        # `_settings` does not exist yet during unpickling.
        settings = vars(self).get("_settings", {})
        if name not in settings:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return settings[name]

    def __setattr__(self, name: str, value: Any) -> None:
        # The settings depend on `form`, so the constructor's signature cannot list them.
        is_internal = name.startswith("_") or name.endswith("_") or hasattr(type(self), name)
        if is_internal or name in self._get_param_names():
            super().__setattr__(name, value)
        else:
            self._settings = self._settings | {name: value}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters.

        Args:
            deep: As in scikit-learn. No parameter is an estimator, so it has no effect.

        Returns:
            The constructor's arguments, including the form's settings.
        """
        return super().get_params(deep) | self._settings

    def set_params(self, **params: Any) -> Self:
        """Set parameters, which `fit` validates.

        Args:
            **params: Arguments of the constructor, including the form's settings.

        Returns:
            This estimator.
        """
        for name, value in params.items():
            if name in self._get_param_names():
                setattr(self, name, value)
            else:
                self._settings = self._settings | {name: value}
        return self

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the form to all rows.

        Args:
            X: The inputs, [row, input].
            y: The values, [row] or [row, target].

        Returns:
            This estimator.

        Raises:
            EmulithError: If a setting is invalid, the rows are not complete runs, or the fit
                diverges.
        """
        config = self._parse_config()
        rows, values = validate_data(self, X, y, dtype=float, multi_output=True, y_numeric=True)
        runs = self._split_runs(rows, X, y)
        ensemble = self._build_ensemble(runs, values.reshape(*runs.shape[:2], -1))
        forward_pass = ForwardPass(_fit_models(config, ensemble), len(ensemble.targets))
        if not np.isfinite(forward_pass.compute_runs(runs[:1].swapaxes(0, 1))).all():
            raise EmulithError(f"`{self.form}` diverged with {self._settings or 'its defaults'}.")
        self.forward_pass_, self.output_shape_ = forward_pass, values.shape[1:]
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the values of each row.

        Args:
            X: The inputs, [row, input]. They must be complete runs if the model has memory.

        Returns:
            The values, with the number of dimensions that y had in `fit`.

        Raises:
            EmulithError: If the model has memory and the rows are not complete runs.
        """
        check_is_fitted(self, "forward_pass_")
        rows = validate_data(self, X, dtype=float, reset=False)
        is_stateless = all(
            isinstance(model, ModelStack) and not model.lookback_steps
            for model in self.forward_pass_.models
        )
        runs = rows[None] if is_stateless else self._split_runs(rows, X)
        values = self.forward_pass_.compute_runs(runs.swapaxes(0, 1))
        return values.transpose(1, 2, 0).reshape(-1, *self.output_shape_)

    def _parse_config(self) -> SweepConfig:
        if invalid_names := self._settings.keys() & {"inputs", "grid"}:
            raise EmulithError(
                f"{type(self).__name__} does not accept {format_list(invalid_names)}. The inputs "
                "are the columns of X, and `GridSearchCV` searches a grid."
            )
        entry = {"form": self.form, "inputs": "*", **self._settings}
        content = {"emulators": {self.form: entry}, "seed": self.seed}
        return SweepConfig.parse(content, type(self).__name__)

    def _get_feature_names(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", ["x"] * self.n_features_in_))

    def _split_runs(self, rows: np.ndarray, *tables: ArrayLike) -> np.ndarray:
        """Validate and reshape `rows` to [run, step, input]. `tables` are X and y as passed."""
        length = self.run_length
        if not isinstance(length, Integral) or length < 1:
            raise EmulithError(f"`run_length` must be a positive integer, but got {length!r}.")
        if len(rows) % length:
            raise EmulithError(
                f"X has {len(rows)} rows; expected a multiple of `run_length` ({length}). "
                f"{_SPLIT_HINT}"
            )
        runs = rows.reshape(-1, length, rows.shape[1])
        indexes = [table.index for table in tables if isinstance(table, pd.DataFrame | pd.Series)]
        if (column := self._find_year_column()) is not None:
            years = runs[..., column]
            if (years != years[0]).any() or (np.diff(years) <= 0).any():
                raise EmulithError(
                    f"The runs of {length} rows do not all have the same increasing years. "
                    f"{_SPLIT_HINT}"
                )
        elif indexes and pd.api.types.is_integer_dtype(indexes[0]):
            steps = np.diff(indexes[0].to_numpy().reshape(-1, length))
            if (steps != steps[:1, :1]).any():
                raise EmulithError(
                    f"The index is not evenly spaced within each run of {length} rows. "
                    f"{_SPLIT_HINT} If the runs are complete, use `reset_index`."
                )
        return runs

    def _find_year_column(self) -> int | None:
        names, year = self._get_feature_names(), YEAR if self.year is None else self.year
        if year in names:
            return names.index(str(year))
        if year in range(-len(names), len(names)):
            return int(year)
        if self.year is None:
            return None
        raise make_unknown_name_error(
            "column in `year`", year, getattr(self, "feature_names_in_", range(len(names)))
        )

    def _build_ensemble(self, runs: np.ndarray, values: np.ndarray) -> Ensemble:
        steps = np.arange(runs.shape[1])
        # The index suffix makes the names unique.
        names = self._get_feature_names()
        columns = tuple(Column(f"{name}_{index}") for index, name in enumerate(names))
        drivers = Drivers(pd.DataFrame({"run": np.arange(len(runs))}), steps, columns, runs)
        targets = tuple(Target(str(index), UNNAMED) for index in range(values.shape[-1]))
        return Ensemble(drivers, targets, steps, values.transpose(2, 0, 1).astype(float))


def _fit_models(config: SweepConfig, ensemble: Ensemble) -> list[FittedModel]:
    """Fit the only emulator of `config` to all scenarios of `ensemble`."""
    [emulator_config] = config.emulator_configs
    trainer = emulator_config.trainer
    feature_spec = build_feature_spec(emulator_config, ensemble, config)
    job = Job(emulator_config.name, trainer, feature_spec, find_groups(config, ensemble).ids)
    target_count, row_count = len(ensemble.targets), math.prod(ensemble.values.shape[1:])
    # This raises if the size exceeds the trainer's limits.
    trainer.demand(row_count, feature_spec.input_maps[0].input_count, target_count)
    training_mask = np.ones((1, len(ensemble.scenarios)), bool)
    training_sets = list(job.build_training_sets(np.arange(target_count), training_mask))
    with np.errstate(all="ignore"):
        fits = trainer.fit(training_sets, FitContext(config.seed))
    return [model for models in fits for model in models]
