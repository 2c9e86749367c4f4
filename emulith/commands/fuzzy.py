"""Fit, validate and project the fuzzy climate model: emissions to CO2 to temperature."""

import argparse
from pathlib import Path

from emulith.options import add_force_option


def configure(parser: argparse.ArgumentParser) -> None:
    # Omitted options stay out of the namespace, so the defaults are defined only in `fuzzy`.
    parser.argument_default = argparse.SUPPRESS
    add_option = parser.add_argument
    add_option("--out", type=Path, required=True, metavar="DIR", help="output directory")
    add_option(
        "--history",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="annual emissions (GtC/yr), concentration (ppm) and temperature (default: built in)",
    )
    add_option(
        "--emissions", type=Path, metavar="FILE", help="pathways to project (default: the RCPs)"
    )
    add_option(
        "--method", metavar="NAME", help="physical (default), monotone, or paper (unconstrained)"
    )
    add_option("--until", type=int, metavar="YEAR", help="last year to project (default: 15 ahead)")
    add_option(
        "--extrapolate",
        action="store_true",
        help="allow more than 15 years, and inputs outside the validity range",
    )
    add_option(
        "--hindcasts",
        type=int,
        nargs="+",
        metavar="YEAR",
        help="first years of the hindcasts (default: 1961 1998)",
    )
    add_option(
        "--forecast",
        type=int,
        metavar="YEAR",
        help="first year of the plotted forecast (default: 2000)",
    )
    add_option("--seed", type=int, help="seed of the random draws (default: 0)")
    add_force_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from training.tracking import open_run_writer

    with open_run_writer():
        from training.workflows.fuzzy import fuzzy

        print(fuzzy(**vars(arguments)))
        print(f"Wrote the model, tables and plots to {arguments.out}")
