"""`emulith sweep`: cross-validate, refit, save, report and track emulators."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from emulators.data.ensemble import Ensemble
from emulators.data.errors import EmulithError
from training.config.sweep import SweepConfig, read_config
from training.report import write_report
from training.sweeps.execution import execute_plan
from training.sweeps.output_directory import (
    REPORT_FILE,
    check_output_directory,
    encode_file_name,
    lock_directory,
    write_results,
)
from training.sweeps.plan import SweepPlan, plan_sweep
from training.sweeps.progress import ProgressBar
from training.sweeps.results import SweepResult
from training.sweeps.runners import check_device_name, choose_device
from training.sweeps.store import TaskStore, make_write_error
from training.workflows.sweep.data import read_data
from training.workflows.sweep.tracking import open_sweep_logger

ConfigSource = str | Path | Mapping[str, Any]


def prepare_sweep(
    config: ConfigSource,
    device: str = "cpu",
    scheduler: str | None = None,
    ensemble: Ensemble | None = None,
) -> SweepPlan:
    """Read and validate a configuration and its data, without fitting.

    Args:
        config: A YAML file, the name of a built-in one, or a mapping with the same keys.
        device: `cpu`, `cuda`, `cuda:N` or `auto`.
        scheduler: A Dask address. If it is set, a CUDA device is not checked on this machine.
        ensemble: The data, in place of the configuration's `data`.

    Returns:
        The plan, for `sweep`.

    Raises:
        EmulithError: If the configuration, the data or the device is invalid.
    """
    settings, config_directory = read_config(config)
    check_device_name(device)
    # A cluster's GPUs need not be visible from this machine.
    device = device if scheduler and device.startswith("cuda") else choose_device(device)
    if ensemble is None:
        ensemble = read_data(settings, config_directory)
    elif not isinstance(ensemble, Ensemble):
        raise EmulithError(
            f"`ensemble` is a {type(ensemble).__name__}; expected the result of `read_ensemble`."
        )
    elif settings.data:
        raise EmulithError("`config` cannot have `data`: `ensemble` replaces it.")
    plan = plan_sweep(settings, ensemble, device)
    return replace(plan, input_paths=_list_input_paths(config, settings, config_directory))


def _list_input_paths(
    config: ConfigSource, settings: SweepConfig, config_directory: Path
) -> tuple[Path, ...]:
    """Return the configuration file, and the paths and patterns that its `data` names."""
    paths = [] if isinstance(config, Mapping) else [Path(config)]
    if data := settings.data:
        simulator_options = data.simulate.values() if isinstance(data.simulate, dict) else ()
        for source in (*data.drivers, *data.impacts, data.regions, *simulator_options):
            if isinstance(source, str | Path):
                paths.append(config_directory / Path(source).expanduser())
    return tuple(paths)


def resolve_output_directory(plan: SweepPlan, out: str | Path | None) -> Path:
    """Return `out` as a path, or by default `runs/NAME` for the name of `plan`.

    Raises:
        EmulithError: If the path is an existing file.
    """
    output_directory = (
        Path("runs", encode_file_name(plan.config.name)) if out is None else Path(out).expanduser()
    )
    if output_directory.is_file():
        raise EmulithError(f"{output_directory} is a file; `out` must be a directory.")
    return output_directory


def sweep(
    config: ConfigSource | SweepPlan | None = None,
    out: str | Path | None = None,
    *,
    ensemble: Ensemble | None = None,
    device: str = "cpu",
    scheduler: str | None = None,
    progress: bool = False,
    force: bool = False,
) -> SweepResult:
    """Cross-validate and refit emulators, write the results, and log them to MLflow.

    Args:
        config: A YAML file, the name of a built-in one, a mapping, or a prepared plan. With
            `ensemble`, it has no `data`, and the default fits `auto` on every driver.
        out: The output directory, by default `runs/NAME`. Fits stored there are not repeated.
        ensemble: Data in memory, from `read_ensemble`.
        device: `cpu`, `cuda`, `cuda:N` or `auto`. A prepared plan already has its device.
        scheduler: The address of a Dask scheduler. By default, tasks run on this machine.
        progress: Whether to show a progress bar.
        force: Whether to replace files in `out` that Emulith did not write, unless they are inputs.

    Returns:
        The scores, out-of-fold predictions and fitted emulators.

    Raises:
        EmulithError: If the configuration or data is invalid, or `out` cannot be written.
    """
    if not isinstance(config, SweepPlan):
        plan = prepare_sweep({} if config is None else config, device, scheduler, ensemble)
    elif ensemble is None:
        plan = config
    else:
        raise EmulithError("`config` is a prepared plan, which has its data; omit `ensemble`.")
    output_directory = resolve_output_directory(plan, out)
    with lock_directory(output_directory):
        writer = check_output_directory(output_directory, plan, force=force)
    store = TaskStore.from_output_directory(output_directory)
    pending = [task for task in plan.tasks if task.key not in store]
    with (
        open_sweep_logger() as log_sweep,
        ProgressBar(plan, pending, disable=not progress) as progress_bar,
    ):
        result = execute_plan(plan, store, scheduler, progress_bar.complete_task)
        progress_bar.start_output()
        with lock_directory(output_directory):
            try:
                files = write_results(result, output_directory, force=force)
                with writer.replace_file(output_directory / REPORT_FILE) as temporary_path:
                    write_report(result, temporary_path)
            except OSError as error:
                raise make_write_error(output_directory, error) from error
            log_sweep(result, output_directory, files)
        progress_bar.complete_output()
    return result
