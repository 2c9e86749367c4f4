"""`emulith simulate`: synthetic ensembles from the models in `physics`."""

import logging
from pathlib import Path

import pydantic
import xarray as xr

from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.tables.output_writer import OutputWriter
from training.settings import Settings
from training.tracking import log_command, open_run_writer

logger = logging.getLogger(__name__)

SimulatedTables = tuple[xr.Dataset, xr.Dataset]


class Simulator(Settings):
    """A model's options. Each imports its model when run, so that the others are not loaded."""

    seed: pydantic.NonNegativeInt = 0

    def run(self) -> SimulatedTables:
        """Return the simulated drivers and impacts."""
        raise NotImplementedError


class EbmSimulator(Simulator):
    structures: tuple[str, ...] | None = None
    members: pydantic.PositiveInt | None = None
    sensitivity: Path | None = None
    design: Path | None = None

    @pydantic.field_validator("structures", mode="before")
    @classmethod
    def _wrap_single_name(cls, raw_value: object) -> object:
        return [raw_value] if isinstance(raw_value, str) else raw_value

    def run(self) -> SimulatedTables:
        from physics.ebm import designs, ensembles

        options = self.model_dump(exclude_none=True)
        if self.design:
            if other_names := sorted(options.keys() - {"design", "seed"}):
                raise EmulithError(f"`design` cannot be combined with {format_list(other_names)}.")
            return designs.simulate_design(self.design)
        if options.keys() == {"seed"}:
            return ensembles.simulate_gcm_ensemble()
        return ensembles.simulate_sampled_ensemble(**options)


class FuzzySimulator(Simulator):
    members: pydantic.PositiveInt | None = None
    method: str | None = None

    def run(self) -> SimulatedTables:
        from training.fuzzy import simulate

        return simulate(**self.model_dump(exclude_none=True))


class ImpactSimulator(Simulator):
    climate: Path | None = None
    socioeconomics: Path | None = None

    def run(self) -> SimulatedTables:
        from physics import impacts

        return impacts.simulate(**self.model_dump())


SIMULATORS: dict[str, type[Simulator]] = {
    "ebm": EbmSimulator,
    "fuzzy": FuzzySimulator,
    "impacts": ImpactSimulator,
}


def simulated(model: str, **options: object) -> SimulatedTables:
    """Run a simulator in memory.

    Args:
        model: `ebm`, `fuzzy` or `impacts`.
        **options: The simulator's options, as values or as text.

    Returns:
        The drivers and the impacts.

    Raises:
        EmulithError: If `model` is unknown, or an option is invalid.
    """
    return _parse_simulator(model, options).run()


@open_run_writer()
def simulate(model: str, out: str | Path, *, force: bool = False, **options: object) -> list[Path]:
    """Write a synthetic ensemble as `drivers.nc` and `impacts.nc`, and log it to MLflow.

    Args:
        model: `ebm`, `fuzzy` or `impacts`.
        out: The output directory.
        force: Whether to replace files that Emulith did not write. Inputs are never replaced.
        **options: The options of `emulith simulate MODEL`, such as `seed` or `members`.

    Returns:
        The paths of the drivers and the impacts.

    Raises:
        EmulithError: If `model` is unknown, an option is invalid, or a file cannot be written.
    """
    simulator = _parse_simulator(model, options)
    output_directory = Path(out).expanduser()
    files = [output_directory / "drivers.nc", output_directory / "impacts.nc"]
    inputs = [value for _, value in simulator if isinstance(value, Path)]
    writer = OutputWriter(files, inputs=inputs, force=force)
    logger.info("Running the %s simulator", model)
    drivers, impacts = simulator.run()
    for dataset, path in zip((drivers, impacts), files, strict=True):
        writer.write_table(dataset, path)
    parameters = {"model": model, "source": impacts.attrs["source"]}
    parameters |= simulator.model_dump(exclude_none=True)
    log_command(
        "simulate", parameters, {"values": int(impacts["value"].count())}, output_directory, files
    )
    return files


def _parse_simulator(model: str, options: dict[str, object]) -> Simulator:
    if model not in SIMULATORS:
        raise make_unknown_name_error("simulator", model, SIMULATORS)
    return SIMULATORS[model].parse(options, f"simulate {model}")
