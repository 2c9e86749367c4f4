"""Write a synthetic ensemble, as drivers.nc and impacts.nc, ready for a sweep."""

import argparse
from pathlib import Path

from emulith.options import add_force_option


def configure(parser: argparse.ArgumentParser) -> None:
    models = parser.add_subparsers(title="models", dest="model", metavar="MODEL", required=True)

    def add_model(name: str, description: str) -> argparse.ArgumentParser:
        # Omitted options stay out of the namespace, so each default is defined only once.
        options = models.add_parser(
            name, help=description, description=description, argument_default=argparse.SUPPRESS
        )
        options.add_argument(
            "--out", type=Path, required=True, metavar="DIR", help="output directory"
        )
        options.add_argument("--seed", type=int, help="seed of the random draws (default: 0)")
        add_force_option(options)
        return options

    ebm = add_model("ebm", "energy-balance models: forcing drives temperature (default: five GCMs)")
    ebm.add_argument("--members", type=int, metavar="N", help="sample N sets of parameters")
    ebm.add_argument(
        "--structures", nargs="+", metavar="NAME", help="one-layer structures, all, or two_layer"
    )
    ebm.add_argument(
        "--sensitivity", type=Path, metavar="FILE", help="samples of ecs, tcr and f2x to match"
    )
    ebm.add_argument(
        "--design",
        type=Path,
        metavar="FILE",
        help="a table of two-layer parameters, one run for each row",
    )

    fuzzy = add_model("fuzzy", "the fuzzy climate model: emissions drive CO2 and temperature")
    fuzzy.add_argument("--members", type=int, metavar="N", help="number of bootstrap refits")
    fuzzy.add_argument("--method", metavar="NAME", help="physical (default), monotone or paper")

    impacts = add_model(
        "impacts", "the reference simulator: climate and SSPs drive sectoral impacts"
    )
    impacts.add_argument("--climate", type=Path, metavar="FILE", help="your climate table")
    impacts.add_argument(
        "--socioeconomics", type=Path, metavar="FILE", help="your population and GDP table"
    )


def run(arguments: argparse.Namespace) -> None:
    from training.tracking import open_run_writer

    with open_run_writer():
        from training.workflows.simulate import simulate

        for path in simulate(**vars(arguments)):
            print(f"Wrote {path}")
