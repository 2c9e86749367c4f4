"""Compute the fraction of each target's variance that is due to each input."""

import argparse

from emulith.analysis_options import EMULATOR_HELP, add_analysis_options, run_analysis


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("emulator", help=EMULATOR_HELP)
    parser.add_argument("--out", required=True, metavar="DIR", help="output directory")
    add_analysis_options(parser)
    parser.add_argument("--years", type=int, nargs="+", metavar="YEAR", help="these years only")
    parser.add_argument(
        "--samples", type=int, dest="sample_count", metavar="N", help="base points (default: 8192)"
    )


def run(arguments: argparse.Namespace) -> None:
    run_analysis("sobol", arguments)
