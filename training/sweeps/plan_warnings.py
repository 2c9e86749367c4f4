"""The warnings about a sweep that its summary, its report and its cards repeat."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from emulators.data.ensemble import Column
from emulators.data.errors import format_list
from training.forms.failed_runs import find_failed_runs
from training.sweeps.plan import SweepPlan
from training.validation.outliers import describe_scenario


def list_warnings(plan: SweepPlan, emulator_names: Iterable[str]) -> list[str]:
    """List the warnings about the data and the schemes.

    Args:
        plan: The sweep.
        emulator_names: The emulators whose categorical inputs and excluded runs are reported.

    Returns:
        One or more sentences for each warning.
    """
    emulator_names = list(emulator_names)
    categorical_names = dict.fromkeys(
        variable.name
        for name in emulator_names
        for variable in plan.jobs[name].feature_spec.inputs.variables
        if variable.categories
    )
    unseen = (text for name in categorical_names for text in _describe_unseen_values(plan, name))
    return [*plan.validation.warnings, *unseen, *_describe_failed_runs(plan, emulator_names)]


def _describe_failed_runs(plan: SweepPlan, emulator_names: Iterable[str]) -> Iterator[str]:
    """Yield a warning if some of the emulators exclude failed runs, and the ensemble has any."""
    ensemble = plan.ensemble
    names = [name for name in emulator_names if plan.jobs[name].trainer.excludes_failed_runs]
    if names and len(indices := np.flatnonzero(find_failed_runs(ensemble.values).any(axis=0))):
        runs = format_list(describe_scenario(ensemble, index) for index in indices.tolist())
        yield (
            f"These runs appear to have failed, and are scored but not fitted by "
            f"{format_list(names)}: {runs}. Use `data.exclude` to remove them from the scores too."
        )


def _describe_unseen_values(plan: SweepPlan, name: str) -> Iterator[str]:
    """Yield a warning for each scheme in which all runs of some category are in one fold."""
    categories = pd.Series(plan.ensemble.drivers.get_static_values(Column(name)))
    for scheme in plan.validation.schemes:
        fold_counts = pd.Series(scheme.fold_indices).groupby(categories).transform("nunique")
        if run_count := np.count_nonzero(fold_counts == 1):
            yield (
                f"`{scheme.name}` leaves out values of the categorical input {name}: {run_count} "
                f"of {len(categories)} runs are predicted by a fit that never saw their {name}. "
                "Their errors are those of a new category, which the saved emulator refuses."
            )
