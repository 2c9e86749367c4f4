"""Reading the ensemble that a configuration names."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from emulators.data.ensemble import Ensemble
from emulators.data.errors import EmulithError, make_unknown_name_error
from emulators.tables import read_ensemble
from training.config.sweep import SweepConfig

if TYPE_CHECKING:
    from training.workflows.simulate import SimulatedTables


def read_data(config: SweepConfig, config_directory: Path) -> Ensemble:
    """Read or simulate the ensemble that `config.data` describes.

    Args:
        config: The sweep's configuration.
        config_directory: The directory that its paths are relative to.

    Returns:
        The ensemble, with the drivers that the configuration refers to.

    Raises:
        EmulithError: If `config.data` is missing, or its tables or simulator options are invalid.
    """
    if (data := config.data) is None:
        raise EmulithError("The configuration needs `data`, with `impacts` and any `drivers`.")
    drivers, impacts = (
        _run_simulator(data.simulate, config_directory)
        if data.simulate
        else (
            [_resolve_path(config_directory, name) for name in data.drivers] or None,
            [_resolve_path(config_directory, name) for name in data.impacts],
        )
    )
    input_patterns = [
        entry.variable for emulator in config.emulator_configs for entry in emulator.inputs
    ]
    return read_ensemble(
        drivers,
        impacts,
        columns=data.columns,
        select=data.select,
        history=data.history,
        ignore_columns=data.ignore_columns,
        missing_rows=data.missing_rows,
        exclude=data.exclude,
        weight_column=config.weights.column if config.weights else None,
        regions=_resolve_path(config_directory, data.regions)
        if isinstance(data.regions, str)
        else data.regions,
        variables=None
        if "*" in input_patterns
        else list(dict.fromkeys([*input_patterns, *config.variables])),
    )


def _resolve_path(config_directory: Path, name: str | Path) -> Path:
    return config_directory / Path(name).expanduser()


def _run_simulator(specification: str | dict[str, Any], config_directory: Path) -> SimulatedTables:
    # Imported here, since the simulators load libraries that reading tables does not need.
    from training.workflows.simulate import SIMULATORS

    options = {"model": specification} if isinstance(specification, str) else dict(specification)
    if (model := str(options.pop("model", ""))) not in SIMULATORS:
        raise make_unknown_name_error("`model` in data.simulate", model, SIMULATORS)
    simulator = SIMULATORS[model].parse(options, "data.simulate")
    paths = {
        key: _resolve_path(config_directory, value)
        for key, value in simulator
        if isinstance(value, Path)
    }
    return simulator.model_copy(update=paths).run()
