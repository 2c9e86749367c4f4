"""Training sets built directly from arrays, for the trainers' tests."""

import numpy as np

from emulators.model.forward import ForwardPass
from emulators.model.input_map import InputMap
from training.forms.trainer import FitContext
from training.forms.training_set import TrainingSet


def build_training_set(series, values, **fields):
    """Build a set from `series` [year, scenario, input] and `values` [year, scenario, target]."""
    year_count, scenario_count, input_count = series.shape
    target_count = values.shape[-1]
    defaults = {
        "input_map": InputMap(np.arange(input_count)[None], (), input_count),
        "observed_indices": np.arange(year_count),
        "labels": np.arange(scenario_count)[None],
        "group_ids": np.arange(scenario_count),
        "targets": np.arange(target_count),
        "sectors": np.full(target_count, "heat"),
        "bounds": np.repeat([[-np.inf], [np.inf]], target_count, axis=1),
        "time_step": 1,
        "fold": 0,
    }
    return TrainingSet(series=series, values=values, **(defaults | fields))


def fit_and_predict(trainer, training_set, series):
    """Return the predictions [year, scenario, target] for `series` [year, scenario, input]."""
    [models] = trainer.fit([training_set], FitContext())
    return ForwardPass(list(models), len(training_set.targets)).compute_runs(series).T
