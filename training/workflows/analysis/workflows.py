"""Each analysis with its files and its MLflow run. `emulators.analysis` has the computations."""

from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from emulators import load
from emulators.analysis import (
    ConstraintResult,
    DesignResult,
    SobolResult,
    compute_sobol_indices,
    constrain_inputs,
    design_first_runs,
    design_next_runs,
)
from emulators.analysis.distributions import RangeSource
from emulators.analysis.observations import ObservationSource
from emulators.data.errors import EmulithError, format_list
from emulators.inference.features import DriverSource
from emulators.loading import MLFLOW_SCHEMES
from emulators.model.emulator_model import EmulatorModel
from emulators.pretrained import list_files
from emulators.tables.output_writer import OutputWriter
from emulators.tables.writing import get_table_suffix
from physics import datasets
from training.tracking import log_command
from training.workflows.files import list_output_paths, write_files

type EmulatorSource = EmulatorModel | str | Path
HADCRUT5 = "hadcrut5"
HADCRUT5_BASE_PERIOD = 1961, 1990
MAX_LOGGED_INPUTS = 20


def sobol(
    emulator: EmulatorSource,
    drivers: DriverSource | None = None,
    *,
    out: str | Path | None = None,
    force: bool = False,
    **options: Any,
) -> SobolResult:
    """Compute first-order and total Sobol indices.

    Args:
        emulator: An emulator, or a source for `emulators.load`.
        drivers: Scenarios of some or all inputs.
        out: The directory for `indices.csv` and the plots. If it is set and MLflow is installed,
            the analysis is logged as a run.
        force: Whether to replace files that Emulith did not write. Inputs are never replaced.
        **options: Those of `emulators.analysis.compute_sobol_indices`.

    Returns:
        The indices.

    Raises:
        EmulithError: If an argument is invalid, or `out` has a file that must not be replaced.
    """
    model = _load_emulator(emulator)
    if out is None:
        return compute_sobol_indices(model, drivers, **options)
    directory, arguments = Path(out).expanduser(), {"emulator": emulator, "drivers": drivers}
    figure_names = ["indices", "series"] if model.has_time_axis else ["indices"]
    paths = list_output_paths(directory, ["indices"], figure_names)
    writer = OutputWriter(paths, inputs=[emulator, drivers, options.get("ranges")], force=force)
    result = compute_sobol_indices(model, drivers, **options)
    figures = ((name, getattr(result, f"plot_{name}")()) for name in figure_names)
    write_files(directory, {"indices": result.indices}, figures, writer=writer)
    summary = result.summarize().head(MAX_LOGGED_INPUTS).stack()
    metrics = {f"{kind}_{name}": value for (name, kind), value in summary.items()}
    _track_run("sobol", arguments | options, metrics, directory, paths)
    return result


def constrain(
    emulator: EmulatorSource,
    observations: ObservationSource,
    drivers: DriverSource | None = None,
    *,
    out: str | Path | None = None,
    force: bool = False,
    **options: Any,
) -> ConstraintResult:
    """Constrain an emulator's static inputs and its projections by observations.

    Args:
        emulator: An emulator, or a source for `emulators.load`.
        observations: A table or its path, or `hadcrut5` for the built-in record of global
            temperature, with its own base period and errors.
        drivers: The time series, through the observed and the projected years.
        out: The directory for the tables and plots. If it is set and MLflow is installed, the
            analysis is logged as a run.
        force: Whether to replace files that Emulith did not write. Inputs are never replaced.
        **options: Those of `emulators.analysis.constrain_inputs`.

    Returns:
        The implausibility, the posterior sample and the projections.

    Raises:
        EmulithError: If an argument is invalid, no inputs match the observations, or `out` has a
            file that must not be replaced.
    """
    model = _load_emulator(emulator)
    arguments = {"emulator": emulator, "observations": observations, "drivers": drivers}
    if isinstance(observations, str) and observations.lower() == HADCRUT5:
        if options.get("base_period") or "interval_level" in options:
            raise EmulithError("`base_period` and `interval_level` do not apply to hadcrut5.")
        observations = _read_hadcrut5(model)
        options["base_period"] = HADCRUT5_BASE_PERIOD
    if out is None:
        return constrain_inputs(model, observations, drivers, **options)
    directory = Path(out).expanduser()
    table_names = "implausibility", "posterior", "fit", "projections"
    figure_names = "implausibility", "posterior", "projections"
    paths = [*list_output_paths(directory, table_names, figure_names), directory / "samples.nc"]
    inputs = [*arguments.values(), options.get("ranges")]
    writer = OutputWriter(paths, inputs=inputs, force=force)
    result = constrain_inputs(model, observations, drivers, **options)
    tables = {name: getattr(result, name) for name in table_names}
    figures = ((name, getattr(result, f"plot_{name}")()) for name in figure_names)
    write_files(directory, tables, figures, writer=writer)
    writer.write_table(result.to_xarray(), paths[-1])
    metrics = {
        "ruled_out_fraction": result.implausibility["ruled_out"].mean(),
        "misfit_ratio": result.misfit_ratio,
    }
    quantiles = result.posterior.quantile([0.05, 0.5, 0.95], numeric_only=True)
    for (level, name), value in quantiles.iloc[:, :MAX_LOGGED_INPUTS].stack().items():
        metrics[f"{name}_p{100 * level:02.0f}"] = value
    _track_run("constrain", arguments | options, metrics, directory, paths)
    return result


def design(
    source: RangeSource | EmulatorModel,
    run_count: int,
    drivers: DriverSource | None = None,
    *,
    out: str | Path | None = None,
    force: bool = False,
    seed: int = 0,
    progress: bool = False,
    **options: Any,
) -> DesignResult:
    """Create a space-filling first design, or select the next runs for an emulator.

    Args:
        source: Ranges, as a table, a path or a mapping; or an emulator, a `.emu` file, a
            pretrained name or an MLflow URI.
        run_count: The number of runs.
        drivers: For an emulator, scenarios of its time series.
        out: The file for the table of runs. If it is set and MLflow is installed, the design is
            logged as a run.
        force: Whether to replace a file that Emulith did not write. Inputs are never replaced.
        seed: The seed of the design.
        progress: Whether to show a progress bar.
        **options: For an emulator, those of `emulators.analysis.design_next_runs`.

    Returns:
        The runs.

    Raises:
        EmulithError: If an argument is invalid, or `out` must not be replaced.
    """
    paths = [] if out is None else [Path(out).expanduser()]
    if out is not None:
        get_table_suffix(out)
    inputs = [source, drivers, options.get("ranges"), options.get("existing")]
    writer = OutputWriter(paths, inputs=inputs, force=force)
    if isinstance(source, EmulatorModel) or _is_emulator_source(source):
        model = _load_emulator(source)
        result = design_next_runs(
            model, run_count, drivers, seed=seed, progress=progress, **options
        )
    elif drivers is not None or options:
        names = format_list([*options] or ["drivers"])
        raise EmulithError(f"{names} applies to an emulator's next runs, not to a first design.")
    else:
        result = design_first_runs(source, run_count, seed=seed)
    for path in paths:
        writer.write_table(result.runs, path)
        metrics = {"run_count": float(run_count)}
        if result.remaining_variance is not None:
            metrics["remaining_variance"] = result.remaining_variance[-1]
        arguments = {"source": source, "drivers": drivers, "seed": seed}
        _track_run("design", arguments | options, metrics, path.parent, paths)
    return result


def _is_emulator_source(source: object) -> bool:
    if isinstance(source, str) and (source in list_files() or source.startswith(MLFLOW_SCHEMES)):
        return True
    return isinstance(source, str | PathLike) and Path(source).suffix.lower() == ".emu"


def _load_emulator(source: object) -> EmulatorModel:
    if isinstance(source, EmulatorModel):
        return source
    if not isinstance(source, str | Path):
        raise EmulithError(
            f"`emulator` must be an emulator or a path, not {type(source).__name__}."
        )
    return load(source)


def _read_hadcrut5(model: EmulatorModel) -> pd.DataFrame:
    """Return HadCRUT5 for the sector `temperature`, or for the only sector if that has a unit."""
    sectors = model.outputs.sectors
    sector = next(iter(sectors)) if len(sectors) == 1 else "temperature"
    if sector != "temperature" and not sectors[sector].unit:
        raise EmulithError(
            f"hadcrut5 observes temperature, but the emulator's sector is {sector!r}, with no unit."
        )
    table = datasets.hadcrut5().rename(columns={"temperature": "value"})
    return table.assign(sector=sector, unit="K")


def _track_run(
    name: str,
    arguments: Mapping[str, object],
    metrics: Mapping[str, float],
    directory: Path,
    paths: Iterable[Path],
) -> None:
    if not find_spec("mlflow"):
        return
    parameters = {
        key: _describe_argument(value) for key, value in arguments.items() if value is not None
    }
    parameters.pop("progress", None)
    finite_metrics = {key: value for key, value in metrics.items() if np.isfinite(value)}
    log_command(name, parameters, finite_metrics, directory, paths)


def _describe_argument(value: object) -> object:
    """Return `value`, with a table in memory replaced by its type's name."""
    if isinstance(value, list | tuple):
        return list(map(_describe_argument, value))
    is_table = isinstance(value, pd.DataFrame) or hasattr(value, "data_vars")
    return type(value).__name__ if is_table else value
