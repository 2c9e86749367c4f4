"""The options that `sobol`, `constrain` and `design` share, and how they run."""

import argparse
from contextlib import nullcontext
from importlib.util import find_spec

from emulith.options import add_driver_options, add_force_option, read_driver_options

EMULATOR_HELP = "a .emu file, pretrained name or MLflow URI"


def add_analysis_options(parser: argparse.ArgumentParser) -> None:
    """Add the drivers and the shared options. An option that is omitted stays absent."""
    parser.argument_default = argparse.SUPPRESS
    parser.add_argument("drivers", nargs="*", help="tables with scenarios of the inputs")
    parser.add_argument(
        "--ranges", metavar="FILE", help="the inputs' distributions (default: the training ranges)"
    )
    parser.add_argument("--sectors", nargs="+", metavar="NAME", help="these sectors only")
    parser.add_argument("--regions", nargs="+", metavar="NAME", help="these regions only")
    parser.add_argument("--seed", type=int, help="seed of the random draws (default: 0)")
    add_driver_options(parser)
    parser.set_defaults(extrapolate=False)
    add_force_option(parser)


def run_analysis(name: str, arguments: argparse.Namespace) -> None:
    """Call the workflow `name` with `arguments`, and print its result."""
    from emulators.data.errors import import_optional
    from training.tracking import open_run_writer

    with open_run_writer() if find_spec("mlflow") else nullcontext():
        workflows = import_optional("training.workflows.analysis", "analysis")
        print(getattr(workflows, name)(**_collect_options(arguments), progress=True))
        print(f"Wrote {arguments.out}")


def _collect_options(arguments: argparse.Namespace) -> dict[str, object]:
    """Return the options that were given, under the workflow's names."""
    from emulators import load

    options = dict(vars(arguments))
    driver_values = [options.pop(name) for name in ("baseline", "units", "column", "extrapolate")]
    if any(driver_values):
        emulator = load(options.get("emulator") or options["source"])
        options |= read_driver_options(arguments, emulator)
    return options
