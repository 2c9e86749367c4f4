"""Fitting from Python, with nothing written or tracked."""

import warnings
from collections.abc import Mapping
from typing import Any

from emulators import Emulator
from emulators.data.ensemble import Ensemble
from emulators.data.errors import EmulithError, format_list
from training.config.sweep import SweepConfig
from training.sweeps.execution import execute_plan
from training.sweeps.plan import plan_sweep
from training.sweeps.results import SweepResult
from training.sweeps.runners import choose_device


def cross_validate(
    ensemble: Ensemble, config: Mapping[str, Any] | None = None, *, device: str = "cpu"
) -> SweepResult:
    """Run a sweep in memory, without writing files or logging to MLflow.

    Args:
        ensemble: The training data, from `read_ensemble`.
        config: Any keys of a sweep's configuration except `data`.
        device: `cpu`, `cuda`, `cuda:N` or `auto`.

    Returns:
        The scores, out-of-fold predictions and fitted emulators.

    Raises:
        EmulithError: If `config` or `device` is invalid, or `config` does not match `ensemble`.
    """
    settings = SweepConfig.parse(config or {}, "the configuration")
    if settings.data:
        raise EmulithError("`config` cannot have `data`: `ensemble` replaces it.")
    return execute_plan(
        plan_sweep(settings, ensemble, choose_device(device), defer_explanations=True)
    )


def fit(
    ensemble: Ensemble, form: str = "auto", *, device: str = "cpu", **settings: Any
) -> Emulator:
    """Fit one emulator on all scenarios, with cross-validated scores and intervals.

    Args:
        ensemble: The training data, from `read_ensemble`.
        form: The form's name, such as `ols2` or `mlp`.
        device: `cpu`, `cuda`, `cuda:N` or `auto`.
        **settings: The form's settings, and configuration keys such as `inputs`, `variables`,
            `targets`, `cv` and `seed`.

    Returns:
        The emulator. Targets that diverged are omitted, with a warning.

    Raises:
        EmulithError: If a setting is invalid, all targets diverged, or the form cannot be saved.
    """
    if settings.keys() & {"grid", "emulators"}:
        raise EmulithError("`fit` makes one emulator. For several, use `cross_validate`.")
    sweep_settings = {key: settings.pop(key) for key in SweepConfig.model_fields if key in settings}
    result = cross_validate(
        ensemble, {**sweep_settings, "emulators": {form: {"form": form, **settings}}}, device=device
    )
    if form not in result.emulators:
        raise EmulithError(f"`{form}` gave nothing to save: it diverged, or is only a comparison.")
    emulator = result.emulators[form]
    if failed_targets := sorted(map("/".join, set(ensemble.targets) - set(emulator.targets))):
        warnings.warn(
            f"`{form}` diverged for {format_list(failed_targets)}, which it omits.", stacklevel=2
        )
    return emulator
